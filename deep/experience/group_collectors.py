"""Whole episodes in groups, where the episodes of a group share their start and nothing else."""

import numpy as np

from deep.agent import Agent
from deep.envs.simulators import Simulators
from deep.experience.batches import Steps
from deep.experience.collectors import Collector, task_of
from deep.experience.table_collector import TableCollector


class GroupCollector(Collector):
    """The copies in a group are reset with one seed, and then each gets random numbers of its own."""

    def __init__(self, agent: Agent, groups: int, size: int) -> None:
        super().__init__(agent, groups * size, agent.seed)
        self.groups, self.size = groups, size

    def episodes(self) -> Steps:
        simulators = self.simulators
        assert isinstance(simulators, Simulators)  # There are no workers.
        simulators.seeds = np.repeat(self.rng.integers(2**31, size=self.groups), self.size).tolist()
        self.position = simulators.reset()
        starts = self.position.observations.reshape(self.groups, self.size, -1)
        if (starts != starts[:, :1]).any():
            raise ValueError(
                f"a group needs one start, but copies of {self.task.name} that are reset with one seed give "
                "different observations. Draw the start from self.np_random, and use no wrapper that learns "
                "statistics: normalise_observations does that"
            )
        for env, seed in zip(simulators.envs, self.rng.integers(2**63, size=self.n_envs), strict=True):
            env.unwrapped.np_random.bit_generator.state = np.random.default_rng(seed).bit_generator.state
        return super().episodes()


class TableGroupCollector(TableCollector):
    def __init__(self, agent: Agent, groups: int, size: int) -> None:
        super().__init__(agent, groups * size, agent.seed)
        self.groups, self.size = groups, size

    def episodes(self) -> Steps:
        return self.tally.add(Steps.of(self.sampler.groups(self._policy(), self.groups, self.size)), 1)


def open_group_collector(agent: Agent, groups: int, size: int) -> Collector | TableCollector:
    task = task_of(agent)
    if task.vector is not None:
        raise ValueError(f"{agent.name} resets each copy by itself, so it takes no vector environment")
    return (GroupCollector if task.mdp is None else TableGroupCollector)(agent, groups, size)
