"""Training loops, and the run that drives one.

A loop is an endless generator. Each round it collects, learns, adds to the agent's counters and yields the
episodes that ended. It keeps nothing in its locals from round to round, so a resumed run starts a new one.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from deep.agent import Agent
from deep.configs.base import Count, checked
from deep.experience.batches import Steps
from deep.experience.collector_choice import AnyCollector
from deep.experience.collectors import FinishedEpisode
from deep.learners.learner import Learner
from deep.networks.perceptrons import probe_users_networks
from deep.runs.parts import Part

Loop: TypeAlias = Generator[list[FinishedEpisode], None, None]


@dataclass(frozen=True)
class Progress:
    """Totals so far, the episodes that ended since the last report, and figures of the latest update."""

    steps: int
    updates: int
    episodes: list[FinishedEpisode]
    metrics: dict[str, float]


class Run:
    """An agent in training. `parts` holds all the state of training that the agent does not.

    `pace` serves a loop whose rounds vary in length. Before each, it is told the step at which the run will
    pause, and returns the step whose learning rate the round is to have.
    """

    def __init__(
        self,
        learner: Learner,
        loop: Loop,
        metrics: Callable[[], dict[str, float]] | None = None,
        pace: Callable[[int], int] | None = None,
        **parts: Part,
    ) -> None:
        self.agent, self.learner, self.loop = learner.agent, learner, loop
        self.metrics, self.parts = metrics or learner.metrics, {"learner": learner, **parts}
        self._pace, self._probed_at = pace or (lambda pause: learner.agent.steps), 0
        self.take_edits: Callable[[], None] = lambda: None  # Those that a user's loop made between reports.

    def anneal(self, remaining: float) -> None:
        """Set the learning rates for the fraction of the run that remains."""
        config = self.agent.config
        if config.anneal or config.has_schedule:
            for role, optimiser in self.learner.optimisers.items():
                optimiser.set_lr(config.rate(role, remaining))

    def advance(self, steps: int, every: int = 500) -> Iterator[Progress]:
        """Train in whole rounds until the agent has had `steps`, reporting every so many and at the end."""
        agent, steps, every = self.agent, checked("steps", steps, Count), checked("every", every, Count)
        while agent.steps < steps:
            self.take_edits()
            episodes = []
            pause = min(steps, (agent.steps // every + 1) * every)
            while agent.steps < pause:
                self.anneal(1 - self._pace(pause) / steps)
                episodes += next(self.loop)
            if not all(math.isfinite(one.weights.abs().max()) for one in self.learner.optimisers.values()):
                raise agent.diverged("a weight")
            if agent.steps >= min(steps, 2 * self._probed_at):
                probe_users_networks(agent.networks)
                self._probed_at = agent.steps
            yield Progress(agent.steps, agent.updates, episodes, self.metrics())

    @property
    def inexact(self) -> str | None:
        """Why a run resumed from `state_dict()` would differ from this one. None if it would not."""
        return "; ".join(filter(None, (part.inexact for part in self.parts.values()))) or None

    def state_dict(self) -> dict[str, Any]:
        """Nested arrays, tensors and plain values. They are not copies, so write them before training on."""
        return {name: part.state_dict() for name, part in {"agent": self.agent, **self.parts}.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in {"agent": self.agent, **self.parts}.items():
            part.load_state_dict(state[name])

    def close(self) -> None:
        self.loop.close()
        for part in self.parts.values():
            part.close()


def synchronous(
    agent: Agent, collector: AnyCollector, rollout: int | None, learn: Callable[[Steps], int]
) -> Loop:
    """Collect `rollout` steps of each environment, or whole episodes if that is None, and learn from them."""
    while True:
        batch = collector.episodes() if rollout is None else collector.rollout(rollout)
        learn_from(agent, [(0, batch)], partial(learn, batch))
        yield collector.finished()


def learn_from(agent: Agent, batches: Sequence[tuple[int, Steps]], learn: Callable[[], int]) -> None:
    """Count new batches, each with the number of its collector, and `learn`, which returns its updates.

    Rewards are scaled by statistics that include them, so that the first one is not huge. Observations are
    standardised as they were when the actions were chosen, so that the batch is still on-policy.
    """
    for stream, batch in batches:
        agent.steps += batch.rewards.size
        if agent.return_scale is not None:
            for number, part in batch.streams(stream):
                agent.return_scale.update(part, number)
    agent.updates += learn()
    # New statistics would change a frozen policy.
    if agent.standardiser is not None and not agent.config.frozen:
        for _, batch in batches:
            stored = batch.observations
            agent.standardiser.update(stored if agent.model is None else agent.model.encoded(stored))
