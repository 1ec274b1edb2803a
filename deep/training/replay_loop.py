"""The loop of every replay agent: act, store the step, and learn from steps drawn at random."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from deep.agent import Agent
from deep.configs.off_policy_configs import ReplayConfig
from deep.experience.collectors import Collector, Plan, task_of
from deep.experience.replay_buffer import ReplayBuffer
from deep.runs.parts import Part
from deep.training.rounds import Loop, learn_from
from mdp_lab.arrays import Ints

Explore: TypeAlias = Callable[[Collector, range], Plan]  # What to do in these steps of the run.
Learn: TypeAlias = Callable[[ReplayBuffer, Ints], object]  # An update from each batch of rows [K, B].

REPLAYING = 2  # Keeps these draws apart from the collector's, which come from the same seed.
LONGEST_ROUND = 128  # Steps. More would gain no speed, and pictures are large.
NUMBERS_AT_ONCE = 2**16  # Of the observations that are drawn for several updates together.


class Replay(Part):
    """A buffer, and the learner that draws from it."""

    def __init__(self, config: ReplayConfig, agent: Agent, learn: Learn) -> None:
        self.agent, self.config, self._learn = agent, config, learn
        self.buffer = ReplayBuffer(
            self.config.buffer, agent.stored, agent.actions, agent.masked and agent.model is None
        )
        self.rng = np.random.default_rng([agent.seed, REPLAYING])
        agent.replayed = self.buffer.summary
        # A normaliser learns from every step, and a vector environment's step may span several updates.
        self._longest_round = 1 if agent.normalisers or task_of(agent).vector else LONGEST_ROUND
        self.next_round = 1
        self._at_once = math.ceil(NUMBERS_AT_ONCE / (config.batch * math.prod(agent.observations.shape)))

    def pace(self, pause: int) -> int:
        """Let the next round go on to an update, the end of the warm-up or `pause`. Returns its last step."""
        steps, warmup, every = self.agent.steps, self.config.warmup, self.config.train_every
        due = warmup if steps < warmup else (steps // every + 1) * every
        self.next_round = min(due - steps, pause - steps, self._longest_round)
        return steps + self.next_round - 1

    def learn(self, updates: int) -> int:
        """Make that many updates, each from a batch drawn uniformly and with replacement."""
        for done in range(0, updates, self._at_once):
            shape = min(self._at_once, updates - done), self.config.batch
            self._learn(self.buffer, self.rng.integers(len(self.buffer), size=shape))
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
    """The first `warmup` actions are uniform, and learning waits for them."""
    agent = replay.agent
    if collector.hides_last_masks:
        raise ValueError("a target needs the mask where an episode is cut short: use another autoreset_mode")
    replay.buffer.resume_at(collector.position.observations[0])
    while True:
        steps = range(agent.steps, agent.steps + replay.next_round)
        if agent.steps < replay.config.warmup:
            batch = collector.wander(len(steps))
        else:
            batch = collector.follow(explore(collector, steps))
        for copy, own in batch.streams():
            replay.buffer.add(own)
            learn_from(agent, [(copy, own)], replay.learn_if_due)
        yield collector.finished()


def on_policy(collector: Collector, steps: range) -> Plan:
    """The policy's own randomness is all the exploration."""
    return [None] * len(steps)


def with_noise(collector: Collector, steps: range, std: float) -> Plan:
    """Gaussian noise on the policy's action, clipped so that the buffer holds what was really done."""
    for _ in steps:
        actions = collector.agent.sample(*collector.position)
        actions += std * collector.rng.standard_normal(actions.shape, np.float32)
        yield actions.clip(-1, 1) if collector.agent.actions.bounded else actions


def epsilon_greedy(collector: Collector, steps: range, epsilon: float, over: int) -> Plan:
    """A uniform action, with a chance that falls linearly from 1 to `epsilon` in the first `over` steps."""
    draw = collector.rng.random
    for step in steps:
        chance = epsilon + (1 - epsilon) * (1 - step / over) if step < over else epsilon
        yield collector.random_actions() if draw() < chance else None
