"""Asynchronous workers: each acts with the weights that it last received, and never waits for another.

This process alone updates the weights, and sends them back to a worker in return for its batch. So no update
is torn or lost, and the policy lag is known exactly: the updates between those weights and their use.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.connection import wait
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from deep.agent import Agent
from deep.configs.on_policy_configs import RolloutConfig
from deep.envs.learned_statistics import Statistics
from deep.envs.processes import Workers
from deep.experience.batches import Steps
from deep.experience.collector_choice import open_collector
from deep.experience.collectors import FinishedEpisode
from deep.learners.value_learner import ValueLearner
from deep.networks.v_networks import ActorCritic
from deep.runs.parts import Part
from deep.training.rounds import Loop, learn_from
from mdp_lab.arrays import Floats


class Delivery(NamedTuple):
    """A rollout made after `version` updates, with its gradients or its actions' log probabilities."""

    version: int
    batch: Steps
    episodes: list[FinishedEpisode]
    log_probs: Floats | None
    gradients: dict[str, Floats]
    metrics: dict[str, float]
    statistics: Statistics


class Replica:
    """What runs in a worker: its own copy of the agent, and its own environments."""

    def __init__(
        self, config: RolloutConfig, make_agent: Callable[..., Agent[ActorCritic]], seed: int
    ) -> None:
        self.agent = make_agent(seed=seed)
        self.learner, self.rollout = ValueLearner(config, self.agent, critic_steps=0), config.rollout
        self.collector = open_collector(self.agent, config.n_envs, config.rollout, seed)
        self.weights = shared_weights(self.learner)

    def deliver(self, version: int, weights: list[Floats], normalisers: list[Any], wanted: str) -> Delivery:
        """Take on the given state, and collect. `wanted` is "transitions", "gradients" or "metrics" too."""
        for mine, given in zip(self.weights, weights, strict=True):
            mine.copy_(torch.from_numpy(given))
        for normaliser, state in zip(self.agent.normalisers, normalisers, strict=True):
            normaliser.load_state_dict(state)
        batch = self.collector.rollout(self.rollout)
        episodes, statistics = self.collector.finished(), self.agent.learned.latest()
        if wanted == "transitions":
            return Delivery(version, batch, episodes, self.learner.log_probs(batch), {}, {}, statistics)
        gradients = {name: flat.numpy(force=True) for name, flat in self.learner.gradients(batch).items()}
        metrics = self.learner.metrics() if wanted == "metrics" else {}
        return Delivery(version, batch, episodes, None, gradients, metrics, statistics)

    def close(self) -> None:
        self.collector.close()


class Team(Part):
    """The workers of one run. They start with its first round, from whatever state it has by then."""

    def __init__(self, config: RolloutConfig, learner: ValueLearner) -> None:
        self.config, self.learner, self.agent = config, learner, learner.agent
        self.weights = shared_weights(learner)
        self.workers: Workers | None = None
        self._ready: deque[int] = deque()
        self._lag_total = self._lag_count = 0
        self._reported: dict[str, float] = {}
        self._wants_metrics = True

    @property
    def inexact(self) -> str:
        """Nothing is saved: a resumed run starts new workers, with new seeds."""
        return "asynchronous workers deliver in an order that depends on timing"

    def start(self, wanted: str) -> None:
        agent = self.agent
        spaces = agent.observations.space, agent.actions.space
        make_agent = partial(
            Agent[ActorCritic], agent.config, *spaces, task=agent.task, network=agent.network
        )
        seeds = np.random.SeedSequence([agent.seed, agent.steps]).generate_state(self.config.workers).tolist()
        self.workers = Workers([partial(Replica, self.config, make_agent, one) for one in seeds], seeds)
        for index in range(self.config.workers):
            self.dispatch(index, wanted)

    def dispatch(self, index: int, wanted: str) -> None:
        """Send a worker the present weights, and ask for its next batch."""
        assert self.workers is not None
        if wanted == "gradients" and self._wants_metrics:
            wanted, self._wants_metrics = "metrics", False
        weights: list[NDArray[Any]] = [tensor.numpy(force=True) for tensor in self.weights]
        normalisers = [normaliser.state_dict() for normaliser in self.agent.normalisers]
        self.workers.request(index, "deliver", self.agent.updates, weights, normalisers, wanted)

    def receive(self) -> tuple[int, Delivery]:
        """The next delivery and its worker. All who are ready are served before any is served again."""
        assert self.workers is not None
        if not self._ready:
            self._ready.extend(map(self.workers.pipes.index, wait(self.workers.pipes)))  # type: ignore[arg-type]
        index = self._ready.popleft()
        delivery: Delivery = self.workers.receive(index)
        self._lag_total += self.agent.updates - delivery.version
        self._lag_count += 1
        self._reported = delivery.metrics or self._reported
        self.agent.learned.latest = delivery.statistics.copy
        return index, delivery

    def metrics(self) -> dict[str, float]:
        """The learner's figures, and the mean policy lag since the last call."""
        lag = {"policy_lag": self._lag_total / self._lag_count} if self._lag_count else {}
        self._lag_total = self._lag_count = 0
        self._wants_metrics = True
        # A worker never sees the update that its gradient leads to, so its kl is always 0.
        return self.learner.metrics() | {k: v for k, v in self._reported.items() if k != "kl"} | lag

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._ready.clear()

    def close(self) -> None:
        if self.workers is not None:
            self.workers.close()


def pooling_transitions(team: Team, batch_steps: int, learn: Callable[..., int]) -> Loop:
    """Update as soon as `batch_steps` transitions have come, whoever sent them."""
    team.start("transitions")
    while True:
        arrived: list[tuple[int, Delivery]] = []
        while len(arrived) * team.config.n_envs * team.config.rollout < batch_steps:
            arrived.append(team.receive())
            team.dispatch(arrived[-1][0], "transitions")
        deliveries = [delivery for _, delivery in arrived]
        behaviour = np.hstack([np.asarray(delivery.log_probs) for delivery in deliveries])
        pieces = [(index, delivery.batch) for index, delivery in arrived]
        pooled = _side_by_side([batch for _, batch in pieces])
        learn_from(team.agent, pieces, partial(learn, pooled, behaviour))
        yield [episode for delivery in deliveries for episode in delivery.episodes]


def pooling_gradients(team: Team, learn: Callable[..., int]) -> Loop:
    """Apply each worker's gradient as it comes, to weights that others may have moved since."""
    team.start("gradients")
    while True:
        index, delivery = team.receive()
        gradients = {name: team.agent.tensor(flat) for name, flat in delivery.gradients.items()}
        learn_from(team.agent, [(index, delivery.batch)], partial(learn, gradients))
        team.dispatch(index, "gradients")
        yield delivery.episodes


def shared_weights(learner: ValueLearner) -> list[Tensor]:
    """All that a replica needs of the networks, in as few tensors as there can be."""
    trained = {id(part) for optimiser in learner.optimisers.values() for part in optimiser.parameters}
    others = [part.detach() for part in learner.networks.parameters() if id(part) not in trained]
    flat = [optimiser.weights for optimiser in learner.optimisers.values()]
    return [*flat, *others, *learner.networks.buffers()]


def _side_by_side(batches: Sequence[Steps]) -> Steps:
    columns = zip(*(batch.columns.values() for batch in batches), strict=True)
    return Steps(*(np.concatenate(column, axis=1) for column in columns))
