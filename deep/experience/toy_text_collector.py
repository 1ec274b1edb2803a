"""Play one of Gymnasium's toy-text ids from its table, once that is verified."""

from contextlib import closing
from typing import Any

import gymnasium as gym

from deep.agent import Agent
from deep.envs.global_generators import borrowed
from deep.envs.tasks import Task
from deep.experience.batches import Steps
from deep.experience.collectors import Collector, FinishedEpisode
from deep.experience.table_collector import TableCollector
from deep.runs.parts import Part
from mdp_lab.envs.fidelity import NoTableError
from mdp_lab.model.mdp import MDP

_verified: dict[str, MDP] = {}  # The last table, for the next seed.


def toy_text_table(task: Task, gamma: float) -> MDP | None:
    """None for any other task, and for one that is to be watched or has no verified table."""
    spec = gym.registry.get(task.env_id or "")
    if spec is None or not str(spec.entry_point).startswith("gymnasium.envs.toy_text."):
        return None
    if (spec.kwargs | task.options).get("render_mode"):
        return None
    key = repr((spec, task.options, task.time_limit, task.masking, gamma))
    try:
        if (mdp := _verified.get(key)) is None or not _is_followed(mdp, task):
            mdp = task.table(gamma)
            _verified.clear()
            _verified[key] = mdp
        return mdp
    except NoTableError:
        return None


def _is_followed(mdp: MDP, task: Task) -> bool:
    """One more copy is enough to ask, where many have agreed on the table."""
    from mdp_lab.envs.gym_tables import from_gym

    with borrowed(0), closing(task.make()) as env:
        return from_gym(env, mdp.gamma).same_as(mdp)


class ToyTextCollector(Part):
    """A resumed run goes on as it began: from the table, or by stepping the environment."""

    def __init__(self, agent: Agent, n_envs: int, seed: int, workers: int, mdp: MDP) -> None:
        self._agent, self._mdp, self._copies, self._workers = agent, mdp, (n_envs, seed), workers
        if not workers:  # A copy would point out a mask that is offered and not obeyed.
            Collector(agent, 1, seed).close()
        self.source = self._open(stepping=bool(workers))

    @property
    def inexact(self) -> str | None:
        return self.source.inexact

    def rollout(self, steps: int) -> Steps:
        return self.source.rollout(steps)

    def episodes(self) -> Steps:
        return self.source.episodes()

    def finished(self) -> list[FinishedEpisode]:
        return self.source.finished()

    def state_dict(self) -> dict[str, Any]:
        return self.source.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if (stepping := "environments" in state) != bool(self._workers):
            self.source.close()
            self.source = self._open(stepping)
        self.source.load_state_dict(state)

    def close(self) -> None:
        self.source.close()

    def _open(self, stepping: bool) -> Collector | TableCollector:
        if stepping:
            return Collector(self._agent, *self._copies, self._workers)
        return TableCollector(self._agent, *self._copies, self._mdp)
