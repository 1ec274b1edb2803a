"""An agent: its networks and normalisers, how it acts, and what it believes, in the environment's units."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pkgutil import resolve_name
from typing import Any, Generic, TypeAlias

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from typing_extensions import TypeVar

from deep.configs.base import Config, Whole, checked
from deep.envs.learned_statistics import VERSION_1, Learned, TrainedMaker
from deep.envs.tasks import Task
from deep.networks.builder import Builder
from deep.networks.feeding import Feed, Where
from deep.networks.interface import Networks
from deep.networks.normalisers import ReturnScale, Standardiser
from deep.networks.perceptrons import NetworkFactory, refuse_common_weights, users_response
from deep.runs.description import Description, describe_run
from deep.runs.parts import Part
from deep.runs.run_folder import RunFolder
from deep.serving.batched_observations import each_observation
from deep.serving.exported_policy import Encoder, ExportedPolicy
from deep.serving.policy_files import write_policy
from deep.serving.wrapper_statistics import normalisation
from deep.tape.replays import Holdings
from deep.tape.taping import Shared
from deep.tape.torch_modes import usual_modes, without_autocast
from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.model.space_descriptions import describe

OptimiserStates: TypeAlias = Mapping[str, Mapping[str, Tensor]]
Result = TypeVar("Result")
Kind = TypeVar("Kind", bound=Networks, default=Networks, covariant=True)


class Agent(Feed, Part, Generic[Kind]):
    """What `deep.train` and `deep.load` return.

    `act` takes one of the environment's observations. The batch methods take encoded observations (see
    `encode`), or an `MDP` for a row per state, with that model's observations and legal actions. None stands
    for the states of the model that it trained on, or else for all of a Discrete space. Only `sample` affects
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
        self.name, self.network = config.name, network
        self.learned = Learned()
        if task is not None and isinstance(task.make, TrainedMaker):
            self.learned.latest = task.make.learned.latest().copy
            task = replace(task, make=task.make.make)
        self.untrained_task = task = task and task.obeying_info(config.mask_actions)
        self.seed: int = checked("seed", seed, Whole)
        super().__init__(config, observation_space, action_space, task)
        first, training, acting = np.random.SeedSequence(self.seed).generate_state(3).tolist()
        weights = torch.Generator().manual_seed(first)
        self.generator = torch.Generator(self.device).manual_seed(training)
        self._acting = torch.Generator(self.device).manual_seed(acting)
        networks = resolve_name(config.networks)(
            config, Builder(config, self.observations, self.actions, weights, network)
        )
        refuse_common_weights(networks)
        self.networks: Kind = networks.to(self.device, torch.float32).eval()
        self.return_scale = ReturnScale(config.gamma) if config.normalise_rewards else None
        self.steps = self.updates = 0
        self.optimiser_states: OptimiserStates = {}  # By role. A check of the real update starts from them.
        self.history: list[dict[str, Any]] = []
        self.replayed: Callable[[], dict[str, NDArray[Any]]] = dict  # A summary of its buffer, if it has one.

    def __repr__(self) -> str:
        return f"<{self.name} agent{f' on {self.task.name}' if self.task else ''}, {self.steps:,} steps>"

    def __getstate__(self) -> dict[str, Any]:
        """For `copy` and `pickle`. A recording belongs to one agent's tensors, and a buffer to its run."""
        state = vars(self) | {"replayed": self.replayed().copy}
        return {name: value for name, value in state.items() if not isinstance(value, Shared)}

    @property
    def task(self) -> Task | None:
        """Its environment, whose wrappers carry what they learned in training."""
        return self.untrained_task and self.with_statistics(self.untrained_task)

    def with_statistics(self, task: Task) -> Task:
        """`task`, with what this agent's wrappers learned given to any wrappers of the same classes."""
        return replace(task, make=TrainedMaker(task.make, self.learned))

    def act(self, observation: Any, deterministic: bool = False, mask: Any = None) -> Any:
        """An action for one observation, both as the environment has them. `mask` marks the legal actions."""
        return self.actions.decode(self.choose(self.encode([observation]), deterministic, masks=mask))[0]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """(actions, state) for one observation or a batch, as stable-baselines3's tools ask for them."""
        each, is_batch = each_observation(self.observations.space, observation)
        actions = self.actions.to_env(self.choose(self.encode(each), deterministic, masks=action_masks))
        return actions if is_batch else actions[0], state

    def export(self, path: str | PathLike[str] | None = None, *, wrappers: bool = True) -> ExportedPolicy:
        """A torch module from a batch of raw observations to the environment's deterministic actions.

        It is also written to `path`, which ends in .pt2 or .onnx. With `wrappers`, it includes what
        NormalizeObservation learned, and takes the observations from beneath that.
        """
        with usual_modes():
            wrapper = normalisation(self.untrained_task, self.learned) if wrappers else None
            encoder = Encoder(self.observations, wrapper, self.standardiser, self.config.convolves)
            policy = ExportedPolicy(self.networks, encoder, self.actions, self.masked, self.model)
            if path is not None:
                write_policy(policy, path)
        return policy

    @torch.no_grad()
    def choose(
        self,
        encoded: NDArray[Any],
        deterministic: bool = False,
        generator: torch.Generator | None = None,
        masks: Any = None,
    ) -> NDArray[Any]:
        """Normalised actions for a batch."""
        x = self.policy_inputs(encoded, masks)
        with without_autocast(self.device.type):
            chosen = (
                self.networks.mode(x) if deterministic else self.networks.act(x, generator or self._acting)
            )
        return chosen.numpy(force=True)

    def probabilities(self, encoded: Where = None, masks: Any = None) -> Floats | None:
        """The policy [B, A], for Discrete actions or those that a model lists. An illegal action has 0."""
        return self._chances(self.networks.probabilities, encoded, masks)

    def log_probabilities(
        self, encoded: Where = None, masks: Any = None, *, states: Ints | None = None
    ) -> Tensor | None:
        """The log of the policy [B, A], differentiable in `actor_parameters`. An illegal action has -1e30.

        `states` picks some of a model's states.
        """
        rows = self._policy_rows(encoded, masks, states)
        with without_autocast(self.device.type):
            table = self.networks.head.log_probabilities(
                self.networks.policy_outputs(rows.inputs(slice(None)))
            )
        return table if table is None or rows.order is None else table[self.tensor(rows.order)]

    def actor_parameters(self) -> list[nn.Parameter]:
        return self.networks.actor_parameters()

    def values(self, encoded: Where = None) -> Floats | None:
        """A V critic's values [B], in the environment's units of reward."""
        table = self.networks.value_table()
        rows = self._rows(encoded, lambda batch: self.inputs(batch, None, self._locate(batch, table)), table)
        values = self._read(self.networks.value, rows)
        return None if values is None else values * self.reward_scale

    def q_values(self, encoded: Where = None, actions: NDArray[Any] | None = None) -> Floats | None:
        """A Q critic's values: [B, A] for Discrete actions, and [B] at the given normalised actions."""
        rows = self._rows(encoded, self.inputs)
        if actions is None or rows.order is not None:
            values = self._read(self.networks.q, rows)
            values = values if values is None or actions is None else values[np.arange(len(values)), actions]
        else:
            values = self._read(self.networks.q, rows, np.asarray(actions, self.actions.dtype))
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

    @property
    def tapes(self) -> bool:
        """A user's network may branch on its inputs, so it is never replayed from a recording."""
        return self.config.tape and self.network is None and self.device.type == "cpu"

    @property
    def tapes_updates(self) -> bool:
        """Batches of whole episodes change their shape for ever, so they are never replayed either."""
        return self.tapes and self.config.batch_steps is not None

    def taped(
        self,
        function: Callable[..., Result],
        name: str,
        holds: Callable[[], list[Tensor]] = list,
        enabled: bool = True,
    ) -> Shared[Result]:
        """`holds` lists the tensors that it uses, apart from its arguments and this agent's networks."""

        def holdings() -> Holdings:
            networks = self.networks
            return Holdings([*networks.parameters(), *networks.buffers(), *holds()], self.generator)

        def kind() -> str:
            spaces = describe(self.observations.space), describe(self.actions.space)
            return repr((name, self.config.structure, spaces, self.observations.n_states))

        return Shared(function, self.tapes and enabled, self.config.bfloat16, kind, holdings)

    def sample(self, stored: NDArray[Any], legal: Bools | None = None) -> NDArray[Any]:
        """Normalised actions for training, from its own generator."""
        return self.sampling(self.stored_inputs(stored, legal)).cpu().numpy().copy()

    def sampling_table(self, encoded: Where = None, masks: Any = None) -> Floats | None:
        """`probabilities` to rounding, and quicker when it is asked for again and again."""
        return self._chances(self._tabulating, encoded, masks)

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
            "masked": self.masked,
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
        self.replayed, self.masked = state["replayed"].copy, state.get("masked", False)
        self.learned.latest = state.get("wrappers", VERSION_1).copy

    @property
    def normalisers(self) -> list[Standardiser | ReturnScale]:
        return [one for one in (self.standardiser, self.return_scale) if one is not None]

    @cached_property
    def sampling(self) -> Shared[Tensor]:
        return self.taped(torch.no_grad()(lambda x: self.networks.act(x, self.generator)), "sample")

    @cached_property
    def _tabulating(self) -> Shared[Tensor | None]:
        return self.taped(torch.no_grad()(self.networks.probabilities), "probabilities")
