"""Gather the rollouts of a whole company of runs from one native vector environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deep.envs.native_copies import NativeCopies
from deep.envs.simulators import Position, Simulators
from deep.experience.batches import Steps
from deep.experience.collectors import Collector, Plan
from deep.experience.joint_sampler import JointSampler
from deep.tape.company import jointly

FEWEST_COPIES, FEWEST_STEPS = 4, 4  # Fewer are quicker one by one. Runs in company gain on a single step too.


class NativeCollector(Collector):
    """It reads a plan before the first step, so no action in it may depend on where the copies stand.

    The policy is asked even where the plan overrules it, so only one that draws nothing may be overruled.
    """

    simulators: Simulators
    sampler: JointSampler | None = None

    def wander(self, steps: int) -> Steps:
        return self._follow([self.random_actions() for _ in range(steps)], asks=False)

    def follow(self, plan: Plan) -> Steps:
        return self._follow(list(plan), asks=True)

    def rollout(self, steps: int) -> Steps:
        return self._with_others([None] * steps, (steps, self.n_envs), True) or super().rollout(steps)

    def _follow(self, plan: Sequence[NDArray[Any] | None], asks: bool) -> Steps:
        return self._with_others(plan, (len(plan) * self.n_envs,), asks) or super().follow(plan)

    def _with_others(self, plan: Plan, shape: tuple[int, ...], asks: bool) -> Steps | None:
        """The plan's steps in that shape, or None if there are too few copies."""
        kind = self.agent.sampling.kind, shape, asks, self.n_envs, self.task.time_limit
        return jointly(_rollouts, kind, (self, plan, shape, asks))


def _rollouts(items: list[tuple[Any, ...]]) -> Sequence[Steps | None]:
    collectors: list[NativeCollector] = [item[0] for item in items]
    plans, (first, _, shape, asks) = [item[1] for item in items], items[0]
    envs = [env for collector in collectors for env in collector.simulators.envs]
    if len(envs) < FEWEST_COPIES:
        return [None] * len(items)
    agents = [collector.agent for collector in collectors]
    if not (first.sampler and first.sampler.serves(agents)):
        first.sampler = JointSampler(agents, first.position.observations)
    copies, sample = NativeCopies(envs), first.sampler
    current, rows = np.concatenate([collector.position.observations for collector in collectors]), []
    by_run = len(collectors), -1, *current.shape[1:]
    for planned in zip(*plans, strict=True):
        actions = _overruled(sample(current.reshape(by_run)), planned) if asks else np.concatenate(planned)
        *outcomes, following = copies.step(actions)
        rows.append((current, actions, *outcomes))
        current = following
    copies.hand_back()
    columns = [_dealt(np.array(column), len(collectors), shape) for column in zip(*rows, strict=True)]
    columns[2] = columns[2].astype(np.float64)  # The rewards.
    batches = []
    for collector, seen, *own in zip(collectors, current.reshape(by_run), *columns, strict=True):
        collector.position = collector.simulators.moved_to(Position(seen, None), len(rows))
        batches.append(collector.tally.add(Steps(*own), collector.n_envs))
    return batches


def _overruled(actions: NDArray[Any], planned: Plan) -> NDArray[Any]:
    for run, given in enumerate(planned):
        if given is not None:
            actions[run] = given
    return actions.ravel()


def _dealt(column: NDArray[Any], runs: int, shape: tuple[int, ...]) -> NDArray[Any]:
    """[runs, *shape, ...], from [T, all copies, ...]."""
    by_run = column.reshape(len(column), runs, -1).swapaxes(0, 1)
    return np.ascontiguousarray(by_run).reshape(runs, *shape, *column.shape[2:])
