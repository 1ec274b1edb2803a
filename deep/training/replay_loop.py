"""The loop of every replay agent: act, store the step, and learn from steps drawn at random."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from deep.agent import Agent
from deep.configs.off_policy_configs import ReplayConfig
from deep.experience.collectors import Collector
from deep.experience.replay_buffer import ReplayBuffer
from deep.runs.parts import Part
from deep.training.rounds import Loop, learn_from
from mdp_lab.arrays import Ints

Explore: TypeAlias = Callable[[Collector], NDArray[Any]]  # The normalised actions to take next.
Learn: TypeAlias = Callable[[ReplayBuffer, Ints], object]  # One update, from these rows.

REPLAYING = 2  # Keeps these draws apart from the collector's, which come from the same seed.


class Replay(Part):
    """A buffer, and the learner that draws from it."""

    def __init__(self, config: ReplayConfig, agent: Agent, learn: Learn) -> None:
        self.agent, self.config, self._learn = agent, config, learn
        self.buffer = ReplayBuffer(
            self.config.buffer, agent.stored, agent.actions, agent.masked and agent.model is None
        )
        self.rng = np.random.default_rng([agent.seed, REPLAYING])
        agent.replayed = self.buffer.summary

    def learn(self, updates: int) -> int:
        """Make that many updates, each from a batch drawn uniformly and with replacement."""
        for _ in range(updates):
            self._learn(self.buffer, self.rng.integers(len(self.buffer), size=self.config.batch))
        return updates

    def learn_if_due(self) -> int:
        config, steps = self.config, self.agent.steps
        return self.learn(config.updates) if steps > config.warmup and not steps % config.train_every else 0

    def state_dict(self) -> dict[str, Any]:
        return {"buffer": self.buffer.state_dict(), "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.buffer.load_state_dict(state["buffer"])
        self.rng.bit_generator.state = state["rng"]
        self.agent.replayed = self.buffer.summary

    def close(self) -> None:
        """The agent outlives the run, and must not keep the whole buffer alive."""
        self.agent.replayed = self.buffer.summary().copy


def replaying(replay: Replay, collector: Collector, explore: Explore) -> Loop:
    """A step of each copy a round. The first `warmup` actions are uniform, and learning waits for them."""
    agent = replay.agent
    if collector.hides_last_masks:
        raise ValueError("a target needs the mask where an episode is cut short: use another autoreset_mode")
    replay.buffer.resume_at(collector.position.observations[0])
    while True:
        actions = collector.random_actions() if agent.steps < replay.config.warmup else explore(collector)
        for copy, step in collector.step(actions).streams():
            replay.buffer.add(step)
            learn_from(agent, [(copy, step)], replay.learn_if_due)
        yield collector.finished()


def on_policy(collector: Collector) -> NDArray[Any]:
    """The policy's own randomness is all the exploration."""
    return collector.agent.sample(*collector.position)


def with_noise(collector: Collector, std: float) -> NDArray[Any]:
    """Gaussian noise on the policy's action, clipped so that the buffer holds what was really done."""
    actions = on_policy(collector)
    actions += std * collector.rng.standard_normal(actions.shape, np.float32)
    return actions.clip(-1, 1) if collector.agent.actions.bounded else actions


def epsilon_greedy(collector: Collector, epsilon: float, over: int) -> NDArray[Any]:
    """A uniform action, with a chance that falls linearly from 1 to `epsilon` in the first `over` steps."""
    remaining = max(0, 1 - collector.agent.steps / over)
    if collector.rng.random() < epsilon + (1 - epsilon) * remaining:
        return collector.random_actions()
    return on_policy(collector)
