"""Gather an agent's experience from copies of its environment."""

import sys
from collections.abc import Iterable
from itertools import cycle, repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from deep.agent import Agent
from deep.envs.learned_statistics import of_normalisers
from deep.envs.resuming import Changed
from deep.envs.simulator_pool import SimulatorPool
from deep.envs.simulators import Outcomes, Position, Simulators
from deep.envs.tasks import Task
from deep.experience.batches import Steps
from deep.runs.parts import Part
from mdp_lab.arrays import Bools
from mdp_lab.envs.object_kinds import Unsaveable

LONGEST_EPISODE = 200_000  # Past this, waiting for whole episodes is taken to be waiting for ever.
COLLECTING = 1  # Keeps these seeds apart from those that the agent draws from the same number.

Planned: TypeAlias = NDArray[Any] | None  # The normalised actions [N, ...], or None for the policy's own.
Plan: TypeAlias = Iterable[Planned]  # For each of the next steps.
Row: TypeAlias = tuple[NDArray[Any], ...]  # One step of every copy, as the fields of `Steps`.


class FinishedEpisode(NamedTuple):
    """A finished episode's undiscounted raw reward, and its steps."""

    reward: float
    length: int


class Tally:
    """Adds up the steps of N environments into episodes."""

    def __init__(self, n_envs: int) -> None:
        self.rewards, self.lengths = [0.0] * n_envs, [0] * n_envs
        self._finished: list[FinishedEpisode] = []

    def add(self, batch: Steps, n_envs: int) -> Steps:
        """Count a batch whose rows cycle through `n_envs` environments, or name theirs, and return it."""
        rewards, lengths = self.rewards, self.lengths
        ends = (batch.terminated | batch.truncated).ravel().tolist()
        copies = cycle(range(n_envs)) if batch.copies is None else batch.copies.tolist()
        for index, reward, ended in zip(copies, batch.rewards.ravel().tolist(), ends, strict=False):
            rewards[index] += reward
            lengths[index] += 1
            if ended:
                self._finished.append(FinishedEpisode(rewards[index], lengths[index]))
                rewards[index], lengths[index] = 0.0, 0
        return batch

    def drain(self) -> list[FinishedEpisode]:
        finished, self._finished = self._finished, []
        return finished


class Collector(Part):
    """N copies of the agent's environment, stepped here or by `workers` processes, with the same results.

    Batches hold encoded observations (of an explicit model, states), normalised actions and raw rewards.
    """

    def __init__(self, agent: Agent, n_envs: int, seed: int, workers: int = 0) -> None:
        self.agent, self.task, self.n_envs, self.workers = agent, task_of(agent).by_state(), n_envs, workers
        self.rng = np.random.default_rng([seed, COLLECTING])
        self._afresh: str | None = None
        self._start()

    @property
    def inexact(self) -> str | None:
        """Known once it has been resumed, since that is when a saved state is tested."""
        return self._afresh and f"the episodes of {self.task.name} start afresh: {self._afresh}"

    @property
    def hides_last_masks(self) -> bool:
        """Whether `next_legal` is unknown at the end of an episode."""
        return False

    def random_actions(self) -> NDArray[Any]:
        return self.agent.actions.random(self.rng, self.n_envs, self.position.legal)

    def wander(self, steps: int) -> Steps:
        """`follow`, with uniform actions."""
        return self.follow(self.random_actions() for _ in range(steps))

    def follow(self, plan: Plan) -> Steps:
        """The plan's steps, one of every copy at a time, [T * N]."""
        rows = self._rows(plan)
        columns = rows[0] if len(rows) == 1 else map(np.concatenate, zip(*rows, strict=True))
        return self.tally.add(Steps(*columns), self.n_envs)

    def rollout(self, steps: int) -> Steps:
        """The policy's next steps, [T, N]."""
        rows = self._rows(repeat(None, steps))
        return self.tally.add(Steps(*map(np.array, zip(*rows, strict=True))), self.n_envs)

    def episodes(self) -> Steps:
        """One whole episode of every copy, end to end, [T]."""
        rows: list[Row] = []
        masks = []
        active = np.ones(self.n_envs, bool)
        while active.any():
            if len(rows) == LONGEST_EPISODE:
                raise ValueError(
                    f"an episode of {self.task.name} is past {len(rows):,} steps: set time_limit"
                )
            rows.append(row := self._advance(self.agent.sample(*self.position), active))
            masks.append(active)
            active = active & ~(row[4] | row[5])  # Terminated, or truncated.
        return self.tally.add(self._end_to_end(rows, masks), 1)

    def finished(self) -> list[FinishedEpisode]:
        """The episodes that ended since the last call."""
        return self.tally.drain()

    def state_dict(self) -> dict[str, Any]:
        return {
            "rng": self.rng.bit_generator.state,
            "tally": (self.tally.rewards, self.tally.lengths),
            "environments": self.simulators.snapshots(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.agent.masked = bool(task_of(self.agent).masking)  # A released run ignored its masks.
        if isinstance(restored := self.simulators.restore(state["environments"]), Unsaveable):
            self._afresh = str(restored)
            # A user's wrapper may keep old parameters among its statistics.
            if isinstance(restored, Changed):
                self.agent.learned.latest = of_normalisers(self.agent.learned.latest()).copy
            self.simulators.close()
            self._start()  # With new seeds, so that the first episodes are not lived again.
        else:
            self.position = restored
            self._share_statistics()
            self.tally.rewards, self.tally.lengths = map(list, state["tally"])

    def close(self) -> None:
        """The agent outlives its environments, and keeps what their wrappers learned."""
        learned, latest = self.agent.learned, self.agent.learned.latest
        try:
            if latest == self.simulators.statistics:
                learned.latest = dict
                if not (self.workers and sys.exception()):  # They may be dead, or in the middle of a step.
                    learned.latest = latest().copy
        finally:
            self.simulators.close()

    def _share_statistics(self) -> None:
        if self.simulators.statistics():
            self.agent.learned.latest = self.simulators.statistics

    def _start(self) -> None:
        seeds = self.rng.integers(2**31, size=self.n_envs).tolist()
        self.simulators: Simulators | SimulatorPool
        if self.workers:
            self.simulators = SimulatorPool(self.task, seeds, self.workers)
        else:
            self.simulators = Simulators(self.task, seeds)
        self.tally = Tally(self.n_envs)
        try:
            self.position = self.simulators.reset(self.agent.learned.latest())
            self._share_statistics()
        except BaseException:
            self.close()
            raise

    @staticmethod
    def _end_to_end(rows: list[Row], real: list[Bools]) -> Steps:
        """The real steps of each copy in turn, [T]."""
        is_real = np.array(real).T
        return Steps(*(np.array(column).swapaxes(0, 1)[is_real] for column in zip(*rows, strict=True)))

    def _rows(self, plan: Plan) -> list[Row]:
        return [self._advance(self.agent.sample(*self.position) if one is None else one) for one in plan]

    def _step_copies(self, actions: NDArray[Any], active: Bools | None) -> Outcomes:
        return self.simulators.step(actions, active)

    def _advance(self, actions: NDArray[Any], active: Bools | None = None) -> Row:
        (before, legal), after = self.position, self._step_copies(actions, active)
        self.position = Position(after.observations, after.legal)
        fields = before, actions, *after[:4]
        return fields if legal is None or after.next_legal is None else (*fields, legal, after.next_legal)


def task_of(agent: Agent) -> Task:
    if agent.untrained_task is None:
        raise ValueError(f"this {agent.name} agent has no environment")
    return agent.untrained_task
