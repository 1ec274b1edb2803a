"""A copy of an agent that runs the agent's own recipe on fresh batches, always from the same weights."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pkgutil import resolve_name
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from deep.agent import Agent, OptimiserStates
from deep.configs.on_policy_configs import OnPolicyConfig
from deep.envs.global_generators import borrowed
from deep.envs.learned_statistics import TrainedMaker
from deep.envs.tasks import Task
from deep.experience.collectors import Collector, FinishedEpisode
from deep.experience.table_collector import TableCollector
from deep.learners.value_learner import ValueLearner
from deep.networks.feeding import Feed
from deep.tape.torch_modes import own_torch_settings
from mdp_lab.arrays import Floats

BLOCKS = 16  # Of batches in a row. Batches share episodes, so intervals rest on the blocks.
LEAST_BATCHES = BLOCKS + BLOCKS // 4  # With those that warm up.
STEPS_PER_STATE, BATCHES_PER_STATE, MOST_OVERRUN = 1024, 16, 8
USUAL_WEIGHTS, PICTURE_COST = 25_000, 8  # A dearer network gets fewer steps.


class Training(Protocol):
    """What the recipe of a synchronous agent returns."""

    learner: ValueLearner
    loop: Iterator[list[FinishedEpisode]]
    parts: Mapping[str, Collector | TableCollector]

    def close(self) -> None: ...


def understudy(agent: Agent, task: Task, seed: int) -> Agent:
    """As the agent is now, set to train on `task` in this process. It shares nothing that can change."""
    twin, config = copy.copy(agent), agent.config
    config = replace(config, workers=0) if isinstance(config, OnPolicyConfig) else config
    twin.learned, twin.seed = copy.copy(agent.learned), seed
    if isinstance(task.make, TrainedMaker):
        task = twin.with_statistics(replace(task, make=task.make.make))
    twin.untrained_task = replace(task, vector=None)  # A vector environment may be the user's own.
    Feed.__init__(twin, config, agent.observations.space, agent.actions.space, twin.untrained_task)
    twin.networks, twin.standardiser, twin.return_scale = copy.deepcopy(
        (agent.networks, agent.standardiser, agent.return_scale)
    )
    twin.optimiser_states = copy.deepcopy(agent.optimiser_states)
    twin.generator = torch.Generator(agent.device).manual_seed(seed)
    return twin


class Rehearsal:
    """`steps` and `episodes` count what has been played. `history` is the state of the agent's optimisers."""

    def __init__(self, twin: Agent, run: Training, states: int, history: OptimiserStates) -> None:
        self.twin, self.run, self.states = twin, run, states
        self.steps = self.episodes = 0
        self._saved = copy.deepcopy(twin.state_dict())
        self._weights = self._flat_weights()
        self._optimisers = history if history.keys() == run.learner.optimisers.keys() else None
        self.lacks_history = self._optimisers is None and run.learner.config.optimiser == "adam"

    def gradient(self) -> Floats:
        """Of the actor's loss on a fresh batch."""
        config, learner, collector = self.twin.config, self.run.learner, self.run.parts["collector"]
        is_episodic = config.batch_steps is None
        batch = collector.episodes() if is_episodic else collector.rollout(learner.config.cut_after or 1)
        self.steps += batch.rewards.size
        self.episodes += len(collector.finished())
        losses = learner.losses(learner.prepare(batch), actor=True, critic=False)
        (flat,) = learner.optimisers.gradients(losses).values()
        return flat.numpy(force=True).astype(np.float64)

    def update(self) -> Floats:
        """How far one round of training moves the actor's weights. They are then put back."""
        twin, before = self.twin, self.twin.steps
        if self._optimisers is not None:
            self._restore(self._optimisers)
        self.episodes += len(next(self.run.loop))
        self.steps += twin.steps - before
        change = self._flat_weights() - self._weights
        twin.networks.load_state_dict(self._saved["networks"])
        for normaliser, saved in zip(twin.normalisers, self._saved["normalisers"], strict=True):
            normaliser.load_state_dict(copy.deepcopy(saved))
        return change.numpy(force=True).astype(np.float64)

    def warm_up(self, draw: Callable[[], Floats]) -> int:
        """Leave the start states, and learn any scales that Adam lacks. Returns the batches in a block."""
        if (size := self.twin.config.batch_steps) is None:
            draw()
            size = self.steps
        per_block = self._affordable(size)
        for _ in range(per_block * (LEAST_BATCHES - BLOCKS)):
            draw()
        self._optimisers = self._optimisers or self.run.learner.state_dict()
        self.steps = self.episodes = 0
        return per_block

    def require_episodes(self) -> None:
        if self.episodes < BLOCKS:
            raise ValueError(
                f"only {self.episodes} episodes ended in {self.steps:,} steps, so the batches may not be "
                "typical: raise states"
            )

    def _restore(self, states: OptimiserStates) -> None:
        """Momentum belongs to earlier batches, and an annealed rate may have reached 0: both stay out."""
        for role, optimiser in self.run.learner.optimisers.items():
            kept = {name: part * (name != "mean") for name, part in states[role].items()}
            optimiser.load_state_dict(kept | {"lr": optimiser.lr})

    def _affordable(self, size: int) -> int:
        weights = sum(part.numel() for part in self.twin.networks.parameters())
        cost = max(1, weights / USUAL_WEIGHTS) * (PICTURE_COST if self.twin.config.convolves else 1)
        per_state = STEPS_PER_STATE / cost / size
        if self.states < (needed := math.ceil(LEAST_BATCHES / MOST_OVERRUN / per_state)):
            raise ValueError(f"batches of {size:,} steps are slow to sample: pass states={needed}")
        return max(1, int(self.states * min(per_state, BATCHES_PER_STATE) / BLOCKS))

    def _flat_weights(self) -> Tensor:
        return torch.cat([part.detach().reshape(-1) for part in self.twin.actor_parameters()])


@contextmanager
def rehearsing(twin: Agent, states: int) -> Iterator[Rehearsal]:
    config, history = twin.config, twin.optimiser_states
    with (
        own_torch_settings(config.threads),
        borrowed(twin.seed),
        closing(resolve_name(config.recipe)(config, twin)) as run,
    ):
        yield Rehearsal(twin, run, states, history)
