"""Gather the rollouts of a whole company of runs from one native vector environment."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from deep.agent import Agent
from deep.envs.native_copies import NativeCopies
from deep.envs.simulators import Position, Simulators
from deep.experience.batches import Steps
from deep.experience.collectors import Collector, Plan
from deep.tape.company import jointly
from deep.tape.stacking import Recording

FEWEST_COPIES, FEWEST_STEPS = 8, 4  # Of a rollout. Fewer are quicker one by one.


class NativeCollector(Collector):
    """It reads a plan before the first step, so no action in it may depend on where the copies stand."""

    simulators: Simulators

    def follow(self, plan: Plan) -> Steps:
        plan = list(plan)
        batch = self._with_others(plan, (len(plan) * self.n_envs,), None)
        return batch or super().follow(plan)

    def rollout(self, steps: int) -> Steps:
        recording = self.agent.sampling.recording(self.agent.stored_inputs(*self.position))
        return self._with_others([None] * steps, (steps, self.n_envs), recording) or super().rollout(steps)

    def _with_others(self, plan: Plan, shape: tuple[int, ...], recording: Recording | None) -> Steps | None:
        """The plan's steps in that shape, or None if there are too few copies."""
        kind = recording, shape, self.n_envs, self.task.time_limit
        return jointly(_rollouts, kind, (self, plan, shape, recording))


def _rollouts(
    items: list[tuple[NativeCollector, Plan, tuple[int, ...], Recording | None]],
) -> Sequence[Steps | None]:
    collectors, plans, (shape, *_), (recording, *_) = zip(*items, strict=True)
    envs = [env for collector in collectors for env in collector.simulators.envs]
    if len(envs) < FEWEST_COPIES:
        return [None] * len(items)
    copies, sample = NativeCopies(envs), _sampler([collector.agent for collector in collectors], recording)
    current, rows = np.concatenate([collector.position.observations for collector in collectors]), []
    by_run = len(collectors), -1, *current.shape[1:]
    for planned in zip(*plans, strict=True):
        actions = sample(current.reshape(by_run), planned).ravel()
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


def _dealt(column: NDArray[Any], runs: int, shape: tuple[int, ...]) -> NDArray[Any]:
    """[runs, *shape, ...], from [T, all copies, ...]."""
    by_run = column.reshape(len(column), runs, -1).swapaxes(0, 1)
    return np.ascontiguousarray(by_run).reshape(runs, *shape, *column.shape[2:])


def _sampler(agents: Sequence[Agent], recording: Recording | None) -> Callable[..., NDArray[Any]]:
    """From each agent's observations and planned actions to its actions. A recording serves no plan."""
    if recording is None:
        return lambda seen, planned: np.array(
            [
                agent.sample(own) if given is None else given
                for agent, own, given in zip(agents, seen, planned, strict=True)
            ]
        )
    runs, scalers = [agent.sampling.holdings for agent in agents], [agent.standardiser for agent in agents]

    def sample(seen: NDArray[Any], planned: Plan) -> NDArray[Any]:
        if any(scalers):
            seen = np.array([scale(own) for scale, own in zip(filter(None, scalers), seen, strict=True)])
        actions: NDArray[Any] = recording.replay(runs, [torch.from_numpy(seen)]).numpy()
        return actions

    return sample
