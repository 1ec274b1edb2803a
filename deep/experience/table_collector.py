"""Gather an agent's experience straight from an explicit model's table."""

from typing import Any

import numpy as np

from deep.agent import Agent
from deep.envs.model_views import ModelView
from deep.experience.batches import Steps
from deep.experience.collectors import COLLECTING, FinishedEpisode, Tally, task_of
from deep.runs.parts import Part
from mdp_lab.arrays import Floats
from mdp_lab.model.mdp import MDP


class TableCollector(Part):
    """On an explicit model, one forward pass gives the whole policy, and a compiled loop does the rest."""

    def __init__(self, agent: Agent, n_envs: int, seed: int, mdp: MDP | None = None) -> None:
        from mdp_lab.sampling.sampler import Sampler, SharedRowsSampler

        task = task_of(agent)
        mdp = mdp or task.mdp
        assert mdp is not None
        rng = np.random.default_rng([seed, COLLECTING])
        self.agent, self.n_envs, self.tally = agent, n_envs, Tally(n_envs)
        self._encoded = self._legal = None  # With these, the policy is read for every state.
        if (model := acts_by_look(agent)) is None:
            self.sampler = Sampler(mdp, n_envs, seed=rng, time_limit=task.time_limit)
        else:
            states, rows = model.looks
            self._encoded, self._legal = model.encoded(states), model.legal(states)
            self.sampler = SharedRowsSampler(mdp, n_envs, rows, seed=rng, time_limit=task.time_limit)

    def rollout(self, steps: int) -> Steps:
        return self.tally.add(Steps.of(self.sampler.rollout(self._policy(), steps)), self.n_envs)

    def episodes(self) -> Steps:
        return self.tally.add(Steps.of(self.sampler.episodes(self._policy(), self.n_envs)), 1)

    def finished(self) -> list[FinishedEpisode]:
        return self.tally.drain()

    def state_dict(self) -> dict[str, Any]:
        return {
            "rng": self.sampler.rng.bit_generator.state,
            "tally": (self.tally.rewards, self.tally.lengths),
            "states": self.sampler.states,
            "clocks": self.sampler.clocks,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.sampler.rng.bit_generator.state = state["rng"]
        self.tally.rewards, self.tally.lengths = map(list, state["tally"])
        self.sampler.states[:], self.sampler.clocks[:] = state["states"], state["clocks"]

    def _policy(self) -> Floats:
        policy = self.agent.sampling_table(self._encoded, self._legal)
        if policy is None or not np.isfinite(policy).all():
            raise self.agent.diverged("the policy")
        return policy


def acts_by_look(agent: Agent) -> ModelView | None:
    """Its model, if its policy is the same in all the states that look alike."""
    return agent.model if agent.networks.policy_table() is None else None
