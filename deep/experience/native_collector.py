"""Gather the rollouts of a whole company of runs from one native vector environment."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deep.envs.native_copies import NativeCopies
from deep.envs.simulators import Position, Simulators
from deep.experience.batches import Steps
from deep.experience.collectors import Collector, Plan, Planned, Row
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
        return self._follow([self.random_actions() for _ in range(steps)], asks_policy=False)

    def follow(self, plan: Plan) -> Steps:
        return self._follow(list(plan), asks_policy=True)

    def rollout(self, steps: int) -> Steps:
        batch = self._with_others([None] * steps, (steps, self.n_envs), asks_policy=True)
        return batch or super().rollout(steps)

    def _follow(self, plan: Sequence[Planned], asks_policy: bool) -> Steps:
        return self._with_others(plan, (len(plan) * self.n_envs,), asks_policy) or super().follow(plan)

    def _with_others(self, plan: Plan, shape: tuple[int, ...], asks_policy: bool) -> Steps | None:
        """The plan's steps in that shape, or None if there are too few copies."""
        kind = self.agent.sampling.kind, shape, asks_policy, self.n_envs, self.task.time_limit
        return jointly(_rollouts, kind, _Order(self, plan, shape, asks_policy))


class _Order(NamedTuple):
    """Unless it `asks_policy`, the plan gives every action."""

    collector: NativeCollector
    plan: Plan
    shape: tuple[int, ...]
    asks_policy: bool


def _rollouts(orders: list[_Order]) -> Sequence[Steps | None]:
    """Orders of one kind differ only in their collectors and plans."""
    collectors, plans = [order.collector for order in orders], [order.plan for order in orders]
    first, _, shape, asks_policy = orders[0]
    envs = [env for collector in collectors for env in collector.simulators.envs]
    if len(envs) < FEWEST_COPIES:
        return [None] * len(orders)
    agents = [collector.agent for collector in collectors]
    if not (first.sampler and first.sampler.serves(agents)):
        first.sampler = JointSampler(agents, first.position.observations)
    start = np.concatenate([collector.position.observations for collector in collectors])
    rows, end = _played(NativeCopies(envs), start, plans, first.sampler if asks_policy else None)
    observations, actions, rewards, *others = (
        _dealt(np.array(column), len(collectors), shape) for column in zip(*rows, strict=True)
    )
    columns = observations, actions, rewards.astype(np.float64), *others
    batches = []
    for collector, seen, *own in zip(collectors, end, *columns, strict=True):
        collector.position = collector.simulators.moved_to(Position(seen, None), len(rows))
        batches.append(collector.tally.add(Steps(*own), collector.n_envs))
    return batches


def _played(
    copies: NativeCopies, current: NDArray[Any], plans: list[Plan], sample: JointSampler | None
) -> tuple[list[Row], NDArray[Any]]:
    """Each step of all the copies, and the observations [runs, N, ...] at which they end."""
    rows, by_run = [], (len(plans), -1, *current.shape[1:])
    for planned in zip(*plans, strict=True):
        actions = _overruled(sample(current.reshape(by_run)), planned) if sample else np.concatenate(planned)
        *outcomes, following = copies.step(actions)
        rows.append((current, actions, *outcomes))
        current = following
    copies.hand_back()
    return rows, current.reshape(by_run)


def _overruled(actions: NDArray[Any], planned: Sequence[Planned]) -> NDArray[Any]:
    for run, given in enumerate(planned):
        if given is not None:
            actions[run] = given
    return actions.ravel()


def _dealt(column: NDArray[Any], runs: int, shape: tuple[int, ...]) -> NDArray[Any]:
    """[runs, *shape, ...], from [T, all copies, ...]."""
    by_run = column.reshape(len(column), runs, -1).swapaxes(0, 1)
    return np.ascontiguousarray(by_run).reshape(runs, *shape, *column.shape[2:])
