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
from deep.experience.collectors import Collector
from deep.tape.company import jointly
from deep.tape.stacking import Recording

FEWEST_COPIES, FEWEST_STEPS = 8, 4  # Of a rollout. Fewer are quicker one by one.


class NativeCollector(Collector):
    simulators: Simulators

    def rollout(self, steps: int) -> Steps:
        recording = self.agent.sampling.recording(self.agent.stored_inputs(*self.position))
        return jointly(_rollouts, (recording, steps, self.task.time_limit), (self, recording, steps))


def _rollouts(items: list[tuple[NativeCollector, Recording | None, int]]) -> list[Steps]:
    collectors, (_, recording, steps) = [item[0] for item in items], items[0]
    envs = [env for collector in collectors for env in collector.simulators.envs]
    if len(envs) < FEWEST_COPIES:
        return [Collector.rollout(collector, steps) for collector in collectors]
    copies, sample = NativeCopies(envs), _sampler([collector.agent for collector in collectors], recording)
    current, rows = np.concatenate([collector.position.observations for collector in collectors]), []
    for _ in range(steps):
        actions = sample(current.reshape(len(collectors), -1, *current.shape[1:])).ravel()
        outcomes = copies.step(actions)
        rows.append((current, actions, *outcomes[:4]))
        current = outcomes.observations
    copies.hand_back()
    columns = [np.array(column) for column in zip(*rows, strict=True)]
    columns[2] = columns[2].astype(np.float64)  # The rewards.
    batches = []
    for number, collector in enumerate(collectors):
        own = slice(number * collector.n_envs, (number + 1) * collector.n_envs)
        collector.position = collector.simulators.moved_to(Position(current[own], None), steps)
        batch = Steps(*(np.ascontiguousarray(column[:, own]) for column in columns))
        batches.append(collector.tally.add(batch, collector.n_envs))
    return batches


def _sampler(agents: Sequence[Agent], recording: Recording | None) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """From each agent's observations to its actions."""
    if recording is None:
        return lambda seen: np.array([agent.sample(own) for agent, own in zip(agents, seen, strict=True)])
    runs, scalers = [agent.sampling.holdings for agent in agents], [agent.standardiser for agent in agents]

    def sample(seen: NDArray[Any]) -> NDArray[Any]:
        if any(scalers):
            seen = np.array([scale(own) for scale, own in zip(filter(None, scalers), seen, strict=True)])
        actions: NDArray[Any] = recording.replay(runs, [torch.from_numpy(seen)]).numpy()
        return actions

    return sample
