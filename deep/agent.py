"""An agent: its networks and normalisers, how it acts, and what it believes, in the environment's units."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pkgutil import resolve_name
from typing import Any, Generic

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from typing_extensions import TypeVar

from deep.configs.base import Config, Whole, checked
from deep.envs.learned_statistics import VERSION_1, Learned, TrainedMaker
from deep.envs.spaces import Actions, Observations
from deep.envs.tasks import Task
from deep.networks.interface import Networks
from deep.networks.normalisers import ReturnScale, Standardiser
from deep.networks.perceptrons import NetworkFactory, refuse_common_weights, users_response
from deep.runs.description import Description, describe_run
from deep.runs.parts import Part
from deep.runs.run_folder import RunFolder
from deep.tape.recording import Taped
from mdp_lab.arrays import Floats

Result = TypeVar("Result")
Kind = TypeVar("Kind", bound=Networks, default=Networks, covariant=True)

READ_OUT_ROWS = 8192  # Rows per forward pass, so that reading a large table takes little memory.


class Agent(Part, Generic[Kind]):
    """What `deep.train` and `deep.load` return.

    `act` takes one of the environment's observations. The batch methods take encoded observations (see
    `encode`), and None stands for every state of a Discrete space. Only `sample` affects
    training. The networks stay in evaluation mode, so that the policy that acts is the one that is trained.
    """

    def __init__(
        self,
        config: Config,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        *,
        seed: int = 0,
        task: Task | None = None,
        network: NetworkFactory | None = None,
    ) -> None:
        self.config, self.name, self.network = config, config.name, network
        self.learned = Learned()
        if task is not None and isinstance(task.make, TrainedMaker):
            self.learned.latest = task.make.learned.latest().copy
            task = replace(task, make=task.make.make)
        self.untrained_task = task
        self.seed: int = checked("seed", seed, Whole)
        self.observations, self.actions = Observations(observation_space), Actions(action_space)
        if self.observations.discrete:
            config.refuse_ignored("a Discrete observation is an index", "normalise_observations")
        self.device = _device(config.device)
        first, training, acting = np.random.SeedSequence(self.seed).generate_state(3).tolist()
        weights = torch.Generator().manual_seed(first)
        self.generator = torch.Generator(self.device).manual_seed(training)
        self._acting = torch.Generator(self.device).manual_seed(acting)
        networks = resolve_name(config.networks)(config, self.observations, self.actions, weights, network)
        refuse_common_weights(networks)
        self.networks: Kind = networks.to(self.device, torch.float32).eval()
        self.standardiser = Standardiser(self.observations.size) if config.normalise_observations else None
        self.return_scale = ReturnScale(config.gamma) if config.normalise_rewards else None
        self.steps = self.updates = 0
        self.history: list[dict[str, Any]] = []
        self.replayed: Callable[[], dict[str, NDArray[Any]]] = dict  # A summary of its buffer, if it has one.

    def __repr__(self) -> str:
        return f"<{self.name} agent{f' on {self.task.name}' if self.task else ''}, {self.steps:,} steps>"

    def __getstate__(self) -> dict[str, Any]:
        """For `copy` and `pickle`. A recording belongs to one agent's tensors, and a buffer to its run."""
        state = vars(self) | {"replayed": self.replayed().copy}
        return {name: value for name, value in state.items() if name != "_sample"}

    @property
    def task(self) -> Task | None:
        """Its environment, whose wrappers carry what they learned in training."""
        return self.untrained_task and self.with_statistics(self.untrained_task)

    def with_statistics(self, task: Task) -> Task:
        """`task`, with what this agent's wrappers learned given to any wrappers of the same classes."""
        return replace(task, make=TrainedMaker(task.make, self.learned))

    def act(self, observation: Any, deterministic: bool = False) -> Any:
        """An action for one observation, both as the environment has them."""
        return self.actions.decode(self.choose(self.encode([observation]), deterministic))[0]

    def encode(self, observations: Iterable[Any]) -> NDArray[Any]:
        """A batch of the environment's observations as indices [B], or as flat rows [B, D]."""
        encoded = np.array([self.observations.encode(one) for one in observations], self.observations.dtype)
        if not np.isfinite(encoded).all():
            raise ValueError(f"an observation must be finite, got {encoded[~np.isfinite(encoded)][0]}")
        return encoded.reshape(-1, *self.observations.shape)

    @torch.no_grad()
    def choose(
        self, encoded: NDArray[Any], deterministic: bool = False, generator: torch.Generator | None = None
    ) -> NDArray[Any]:
        """Unit actions for a batch."""
        x = self.inputs(encoded)
        chosen = self.networks.mode(x) if deterministic else self.networks.act(x, generator or self._acting)
        return chosen.numpy(force=True)

    def probabilities(self, encoded: NDArray[Any] | None = None) -> Floats | None:
        """The policy [B, A], for Discrete actions."""
        table = self._read(self.networks.probabilities, encoded)
        return None if table is None else table / table.sum(-1, keepdims=True)

    def log_probabilities(self, encoded: NDArray[Any] | None = None) -> Tensor | None:
        """The log of the policy [B, A], differentiable in `actor_parameters`."""
        outputs = self.networks.policy_outputs(self.inputs(self._or_every_state(encoded)))
        return self.networks.head.log_probabilities(outputs)

    def actor_parameters(self) -> list[nn.Parameter]:
        return self.networks.actor_parameters()

    def values(self, encoded: NDArray[Any] | None = None) -> Floats | None:
        """A V critic's values [B], in the environment's units of reward."""
        values = self._read(self.networks.value, encoded)
        return None if values is None else values * self.reward_scale

    def q_values(
        self, encoded: NDArray[Any] | None = None, actions: NDArray[Any] | None = None
    ) -> Floats | None:
        """A Q critic's values: [B, A] for Discrete actions, and [B] at the given unit actions for a Box."""
        given = () if actions is None else (np.asarray(actions, self.actions.dtype),)
        values = self._read(self.networks.q, encoded, *given)
        return None if values is None else values * self.reward_scale

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write a folder that `deep.load` reads. Only `deep.train(out=...)` keeps enough to resume."""
        folder, description = RunFolder(path), self.description()
        with folder.locked():
            if not overwrite:
                folder.require_unused()
            folder.write(description, self.state_dict(), self.history)
            with folder.logging(description, self.task, self.history):
                pass

    def description(self) -> Description:
        """Of the agent as it stands, with no training ahead of it."""
        spaces = self.observations.space, self.actions.space
        response = None if self.network is None else users_response(self.networks)
        return describe_run(self.config, self.untrained_task, *spaces, self.seed, self.steps, response)

    @property
    def reward_scale(self) -> float:
        """What a learner divides rewards by."""
        return 1.0 if self.return_scale is None else self.return_scale.scale

    def tensor(self, array: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor if self.config.device == "cpu" else tensor.to(self.device)

    def inputs(self, encoded: NDArray[Any]) -> Tensor:
        """What the networks are fed."""
        return self.tensor(encoded if self.standardiser is None else self.standardiser(encoded))

    def taped(self, function: Callable[..., Result]) -> Taped[Result]:
        """A user's network may branch on its inputs, so it is never replayed from a recording."""
        enabled = self.config.tape and self.network is None and self.device.type == "cpu"
        return Taped(function, enabled, steady=self.config.batch_steps is not None)  # Episodes vary.

    def sample(self, encoded: NDArray[Any]) -> NDArray[Any]:
        """Unit actions for training, from its own generator."""
        return self._sample(self.inputs(encoded)).cpu().numpy().copy()

    def diverged(self, part: str) -> ValueError:
        return ValueError(f"training diverged by step {self.steps:,}: {part} is not finite; try a lower lr")

    def state_dict(self) -> dict[str, Any]:
        return {
            "networks": dict(self.networks.state_dict()),
            "normalisers": [normaliser.state_dict() for normaliser in self.normalisers],
            "generator": self.generator.get_state(),
            "steps": self.steps,
            "updates": self.updates,
            "replayed": self.replayed(),
            "wrappers": self.learned.latest(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        try:
            self.networks.load_state_dict(state["networks"])
        except RuntimeError as error:
            raise ValueError(f"the saved weights do not fit this agent's networks: {error}") from None
        for normaliser, saved in zip(self.normalisers, state["normalisers"], strict=True):
            normaliser.load_state_dict(saved)
        if state["generator"].shape == self.generator.get_state().shape:  # Else it is another device's.
            self.generator.set_state(state["generator"])
        self.steps, self.updates = state["steps"], state["updates"]
        self.replayed = state["replayed"].copy
        self.learned.latest = state.get("wrappers", VERSION_1).copy

    @property
    def normalisers(self) -> list[Standardiser | ReturnScale]:
        return [one for one in (self.standardiser, self.return_scale) if one is not None]

    @cached_property
    def _sample(self) -> Taped[Tensor]:
        return self.taped(torch.no_grad()(lambda x: self.networks.act(x, self.generator)))

    @torch.no_grad()
    def _read(
        self, function: Callable[..., Tensor | None], encoded: NDArray[Any] | None, *others: NDArray[Any]
    ) -> Floats | None:
        encoded = self._or_every_state(encoded)
        parts = []
        for start in range(0, max(len(encoded), 1), READ_OUT_ROWS):
            rows = slice(start, start + READ_OUT_ROWS)
            part = function(self.inputs(encoded[rows]), *(self.tensor(other[rows]) for other in others))
            if part is None:
                return None
            parts.append(part.numpy(force=True))
        return np.concatenate(parts, dtype=np.float64)

    def _or_every_state(self, encoded: NDArray[Any] | None) -> NDArray[Any]:
        if encoded is not None:
            return self.observations.checked(encoded)
        if not self.observations.discrete:
            raise ValueError(
                f"{self.observations.space} has no list of states: pass agent.encode(observations)"
            )
        return np.arange(self.observations.size)


def _device(name: str) -> torch.device:
    available = ["cpu"]
    if name != "cpu" and torch.cuda.is_available():
        available += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in available:
        raise ValueError(f"device {name!r} is not available; this machine has {', '.join(available)}")
    return torch.device(name)
