"""How observations, masks and a model's states become the inputs of an agent's networks."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from deep.actions.action_spaces import Actions
from deep.configs.base import Config
from deep.envs.model_views import ModelView
from deep.envs.spaces import Observations, read_alike
from deep.envs.tasks import Task
from deep.networks.interface import Inputs, Networks
from deep.networks.normalisers import Standardiser
from deep.networks.perceptrons import FEWEST_SPARED
from deep.tape.torch_modes import without_autocast
from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.envs.simulation.action_menu import lists_actions
from mdp_lab.model.mdp import MDP

Where: TypeAlias = NDArray[Any] | MDP | None

# Per forward pass, so that reading a large table takes little memory.
READ_OUT_ROWS, READ_OUT_NUMBERS = 8192, 2**22


class Rows(NamedTuple):
    """A batch to be read in pieces. Row `order[k]` is the k-th that was asked for."""

    size: int
    inputs: Callable[[slice], Inputs]
    order: Ints | None = None


class Feed:
    """The side of an agent that faces its spaces.

    `model` is set if it trains on an `MDP` with observations or legal actions. Its experience then holds
    states, which `stored` describes. An agent that is `masked` has never learned what illegal actions do.
    """

    networks: Networks

    def __init__(
        self,
        config: Config,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        task: Task | None,
    ) -> None:
        self.config, self.device = config, _device(config.device)
        mdp = None if task is None else task.mdp
        mdp = None if mdp is None or (mdp.observed is None and mdp.mask is None) else mdp
        self.observations = Observations(observation_space, None if mdp is None else mdp.n_states)
        self.actions, self.masked = Actions.of(action_space), bool(task and task.masking)
        self.model = None if mdp is None else ModelView(mdp, self.observations)
        self.stored = self.observations if mdp is None else Observations(gym.spaces.Discrete(mdp.n_states))
        if self.observations.discrete:
            config.refuse_ignored("a Discrete observation is an index", "normalise_observations")
        self.standardiser = Standardiser(self.observations.size) if config.normalise_observations else None
        self._last_view: ModelView | None = None

    def encode(self, observations: Iterable[Any]) -> NDArray[Any]:
        """A batch of the environment's observations as indices [B], flat rows [B, D] or pictures [B, ...]."""
        return self.observations.encode_all(observations)

    def tensor(self, array: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor if self.config.device == "cpu" else tensor.to(self.device)

    def inputs(self, encoded: NDArray[Any], legal: Bools | None = None, states: Ints | None = None) -> Inputs:
        """What the networks are fed. Only a convolutional one takes pictures as they are."""
        if self.observations.picture and (self.standardiser or not self.config.convolves):
            encoded = encoded.reshape(-1, self.observations.size).astype(np.float32)
        seen = self.tensor(encoded if self.standardiser is None else self.standardiser(encoded))
        return Inputs(
            seen,
            None if legal is None else self.tensor(legal),
            None if states is None else self.tensor(states),
        )

    def stored_inputs(self, stored: NDArray[Any], legal: Bools | None = None) -> Inputs:
        """`inputs`, from the observations of its own experience."""
        return self.inputs(stored, legal) if self.model is None else self._state_inputs(self.model, stored)

    def model_inputs(self, mdp: MDP, states: Ints) -> Inputs:
        """`inputs`, for those states of any model that it can act in."""
        return self._state_inputs(self._view(mdp), states)

    def distinct(self, x: Inputs) -> Inputs:
        """A batch of its model's states with each observation once, where that spares the networks work.

        They are padded to a power of two, so that few shapes need a recording.
        """
        if self.model is None or x.states is None or len(x.states) < 2 * FEWEST_SPARED:
            return x
        ids = self.model.mdp.observations.ids.take(x.states.numpy(force=True))
        _, firsts, rows = np.unique(ids, return_index=True, return_inverse=True)
        size = max(1 << (len(firsts) - 1).bit_length(), FEWEST_SPARED)
        if size + FEWEST_SPARED > len(ids):
            return x
        seen = x.seen.index_select(0, self.tensor(np.resize(firsts, size)))
        return x._replace(seen=seen, rows=self.tensor(rows))

    def policy_inputs(self, encoded: NDArray[Any], masks: Any = None) -> Inputs:
        """`inputs`, with the masks that a caller gives, or else those that its model has for what is seen."""
        legal = None
        if masks is not None:
            legal = self.actions.masks(masks, len(encoded))
            if not self.actions.has_choice(legal).all():
                raise ValueError("the mask allows no action")
        elif self.model is not None and (table := self.model.mdp.mask) is not None:
            legal = table[self.model.states_showing(encoded, table, "legal actions: pass a mask")]
        elif self.masked:
            raise ValueError(
                "this agent was trained with action masks, so pass the one that goes with each observation: "
                "agent.act(observation, mask=...)"
            )
        return self.inputs(encoded, legal, self._locate(encoded, self.networks.policy_table()))

    @torch.no_grad()
    def _read(
        self, function: Callable[..., Tensor | None], rows: Rows, *others: NDArray[Any]
    ) -> Floats | None:
        parts, most = [], min(READ_OUT_ROWS, -(-READ_OUT_NUMBERS // math.prod(self.observations.shape)))
        for start in range(0, max(rows.size, 1), most):
            piece = slice(start, start + most)
            with without_autocast(self.device.type):
                part = function(rows.inputs(piece), *(self.tensor(other[piece]) for other in others))
            if part is None:
                return None
            parts.append(part.numpy(force=True).astype(np.float64))
        table = np.concatenate(parts)
        return table if rows.order is None else table[rows.order]

    def _chances(
        self, policy: Callable[[Inputs], Tensor | None], encoded: Where, masks: Any
    ) -> Floats | None:
        if not (self.actions.discrete or isinstance(encoded, MDP)):
            return None
        table = self._read(policy, self._policy_rows(encoded, masks))
        return None if table is None else table / table.sum(-1, keepdims=True)

    def _policy_rows(self, where: Where, masks: Any, states: Ints | None = None) -> Rows:
        if masks is None:
            return self._rows(where, self.policy_inputs, self.networks.policy_table(), states)
        if isinstance(where, MDP) or (where is None and self.model is not None):
            raise ValueError("a model has its own legal actions, so masks go only with encoded observations")
        encoded = self._or_every_index(where, states)
        legal = self.actions.masks(masks, len(encoded))
        return Rows(len(encoded), lambda piece: self.policy_inputs(encoded[piece], legal[piece]))

    def _rows(
        self,
        where: Where,
        inputs: Callable[[NDArray[Any]], Inputs],
        table: Tensor | None = None,
        states: Ints | None = None,
    ) -> Rows:
        """States that look alike share a row, unless a `table` by state is to be read."""
        if isinstance(where, MDP):
            view = self._view(where)
        elif where is None and self.model is not None:
            view = self.model
        else:
            encoded = self._or_every_index(where, states)
            return Rows(len(encoded), lambda piece: inputs(encoded[piece]))
        if table is not None and len(table) != view.mdp.n_states:
            raise ValueError(f"this agent has a table of {len(table)} states, which does not fit {view.mdp}")
        order: Ints | None = None
        if states is None and table is None:
            chosen, order = view.looks
        else:
            chosen = np.arange(view.mdp.n_states) if states is None else np.array(states, np.int64)
        return Rows(len(chosen), lambda piece: self._state_inputs(view, chosen[piece]), order)

    def _view(self, mdp: MDP) -> ModelView:
        for view in self.model, self._last_view:
            if view is not None and view.is_of(mdp):
                return view
        actions = self.actions
        can_act = mdp.n_actions == actions.size if actions.discrete else lists_actions(mdp, actions.space)
        if not (can_act and read_alike(mdp.observation_space, self.observations.space)):
            raise ValueError(
                f"an agent for {self.observations.space} and {self.actions.space} cannot act in {mdp}"
            )
        self._last_view = ModelView(mdp, self.observations)
        return self._last_view

    def _state_inputs(self, view: ModelView, states: Ints) -> Inputs:
        return self.inputs(view.encoded(states), self.actions.from_listed(view.legal(states)), states)

    def _locate(self, encoded: NDArray[Any], table: Tensor | None) -> Ints | None:
        if table is None or self.model is None:
            return None
        return self.model.states_showing(encoded, table.numpy(force=True), "row of the agent's table")

    def _or_every_index(self, encoded: NDArray[Any] | None, states: Ints | None) -> NDArray[Any]:
        if encoded is None and not self.observations.discrete:
            raise ValueError(
                f"{self.observations.space} has no list of states: pass agent.encode(observations)"
            )
        batch = np.arange(self.observations.size) if encoded is None else self.observations.checked(encoded)
        return batch if states is None else batch[states]


def _device(name: str) -> torch.device:
    available = ["cpu"]
    if name != "cpu" and torch.cuda.is_available():
        available += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in available:
        raise ValueError(f"device {name!r} is not available; this machine has {', '.join(available)}")
    return torch.device(name)
