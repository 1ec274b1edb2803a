"""An agent's actor for the checks along a run, which make the same small backward passes again and again."""

from dataclasses import dataclass

import torch
from torch import Tensor

from deep.agent import Agent
from deep.checking.actor_scores import Actor, flat_gradients
from deep.networks.interface import Inputs
from deep.tape.company import has_company
from deep.tape.taping import Taped
from mdp_lab.arrays import Ints

MOST_VIEWS = 256  # Beyond this the arithmetic takes the time, and a recording would only hold memory.


@dataclass(frozen=True)
class TapedActor(Actor):
    agent: Agent
    replayed: Taped[Tensor]

    def _backward(self, places: Ints, several: Tensor) -> Tensor:
        return self.replayed(
            self.agent.model_inputs(self.views.mdp, self.views.states[places]), several.float()
        )


def taped_actor(agent: Agent, actor: Actor) -> Actor:
    """The same gradients to rounding. Only runs that share a recording check often enough to repay it."""
    is_small = actor.n_views <= MOST_VIEWS and not agent.config.convolves
    if not (has_company() and agent.tapes and is_small) or agent.config.bfloat16:
        return actor

    @torch.enable_grad()
    def backward(x: Inputs, several: Tensor) -> Tensor:
        log_policy = agent.networks.head.log_probabilities(agent.networks.policy_outputs(x))
        assert log_policy is not None
        return flat_gradients(log_policy, actor.parameters, several)

    replayed = agent.taped(backward, "a check's gradients")
    return TapedActor(actor.log_policy, actor.parameters, actor.views, agent, replayed)
