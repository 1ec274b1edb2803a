"""Learn Q from replayed transitions, and a policy from Q."""

import copy
from itertools import groupby
from typing import Any, Generic

import numpy as np
import torch
from torch import Tensor

from deep.agent import Agent
from deep.configs.off_policy_configs import QConfig
from deep.experience.replay_buffer import Transitions
from deep.learners.learner import Learner, taped
from deep.learners.losses import value_loss
from deep.learners.optimisers import Adam, Optimisers, flatten
from deep.learners.q_losses import QActorLoss
from deep.learners.targets import NextValue, Q
from deep.networks.interface import Inputs
from deep.tape.arguments import rows_between


class QLearner(Learner, Generic[Q]):
    """Each critic regresses on r + discount * next_value(s'), and the actor descends `actor_loss`.

    The actor and the slow copies of the networks move in every `period`-th update. An update's gradients
    are all taken at the same weights. The loss is squared, not Huber's, whose minimum is not the mean.
    """

    def __init__(
        self,
        config: QConfig,
        agent: Agent[Q],
        next_value: NextValue[Q],
        actor_loss: QActorLoss[Q] | None = None,
        period: int = 1,
    ) -> None:
        self.config, self.agent, self.networks = config, agent, agent.networks
        self.next_value, self.actor_loss, self.period = (
            next_value,
            None if config.frozen else actor_loss,
            period,
        )
        self.slow = copy.deepcopy(agent.networks)
        rates = {role: config.rate(role) for role in (["critic", "actor"] if self.actor_loss else ["critic"])}
        self.optimisers = Optimisers(
            (role, Adam(self.networks.trained_as(role), rate, max_norm=config.max_norm))
            for role, rate in rates.items()
        )
        self.slow_weights = {role: flatten(self.slow.trained_as(role)) for role in rates}
        self.updates = 0
        self._latest: tuple[Transitions, int] | None = None  # With the size of its last batch.

    def update(self, transitions: Transitions, count: int = 1) -> None:
        """Make `count` updates, whose batches lie end to end."""
        rows, size, done = self._tensors(transitions), len(transitions.rewards) // count, 0
        self._latest = transitions, size
        # Consecutive updates of one kind are replayed together.
        for moves_all, alike in groupby(range(1, count + 1), lambda k: not (self.updates + k) % self.period):
            start, done = done, max(alike)
            own = rows if done - start == count else rows_between(rows, start * size, done * size)
            self._in_pieces(self._step_all if moves_all else self._step_critics, size, own)
        self.updates += count

    @taped
    def _step_critics(self, *rows: Any) -> None:
        self.apply(self.optimisers.gradients(self.losses(*rows, actor=False)))

    @taped
    def _step_all(self, *rows: Any) -> None:
        self.apply(self.optimisers.gradients(self.losses(*rows)))
        for role, slow in self.slow_weights.items():
            slow.lerp_(self.optimisers[role].weights, self.config.tau)

    @torch.enable_grad()
    def losses(self, x: Inputs, actions: Tensor, *outcomes: Any, actor: bool = True) -> dict[str, Tensor]:
        """What each optimiser descends."""
        targets = self._targets(self.agent.generator, *outcomes)
        losses = {
            "critic": torch.stack([value_loss(q, targets) for q in self.networks.each_q(x, actions)]).sum()
        }
        if actor and self.actor_loss is not None:
            losses["actor"] = self.actor_loss(self.networks, x, self.agent.generator)
        return losses

    @torch.no_grad()
    def _targets(
        self, generator: torch.Generator, rewards: Tensor, next_x: Inputs, discounts: Tensor
    ) -> Tensor:
        return torch.addcmul(rewards, discounts, self.next_value(self.networks, self.slow, next_x, generator))

    def gradients(self, transitions: Transitions) -> dict[str, Tensor]:
        """The gradients of the losses at the present weights, which do not change."""
        return self.optimisers.gradients(self.losses(*self._condensed(self._tensors(transitions))))

    @torch.no_grad()
    def metrics(self) -> dict[str, float]:
        if self._latest is None:
            return {}
        transitions, size = self._latest
        batch = rows_between(self._tensors(transitions), -size, None)
        x, actions, rewards, next_x, discounts = self._condensed(batch)
        generator, scale = torch.Generator(self.agent.device).manual_seed(0), self.agent.reward_scale
        q = self.networks.q(x, actions)
        metrics = {
            "q": q.mean() * scale,
            "critic_loss": value_loss(q, self._targets(generator, rewards, next_x, discounts)) * scale**2,
        }
        if (temperature := self.networks.temperature()) is not None:
            metrics["temperature"] = temperature * scale
            metrics["entropy"] = -self.networks.expectations(self.networks, x, generator)[1].mean()
        return {name: float(value) for name, value in metrics.items()}

    def tensors(self) -> list[Tensor]:
        return [*super().tensors(), *self.slow.parameters(), *self.slow.buffers()]

    def state_dict(self) -> dict[str, Any]:
        slow = dict(self.slow.state_dict())
        return {"optimisers": self.optimisers.state_dict(), "slow": slow, "updates": self.updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimisers.load_state_dict(state["optimisers"])
        self.slow.load_state_dict(state["slow"])
        self.updates = state["updates"]

    def _tensors(self, transitions: Transitions) -> tuple[Inputs, Tensor, Tensor, Inputs, Tensor]:
        agent = self.agent
        return (
            agent.stored_inputs(transitions.observations, transitions.legal),
            agent.tensor(transitions.actions),
            agent.tensor(np.divide(transitions.rewards, agent.reward_scale, dtype=np.float32)),
            agent.stored_inputs(transitions.next_observations, transitions.next_legal),
            agent.tensor(transitions.discounts.astype(np.float32)),
        )
