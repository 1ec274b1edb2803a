"""An agent's deterministic policy as one torch module, from raw observations to the environment's actions."""

import copy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from deep.actions.action_spaces import Actions, BoxActions
from deep.envs.model_views import ModelView
from deep.envs.spaces import Observations
from deep.networks import shortcuts
from deep.networks.interface import Inputs, Networks
from deep.networks.normalisers import MOST_DEVIATIONS, Standardiser
from deep.networks.perceptrons import MLP
from deep.serving.wrapper_statistics import Normalisation


class ExportedPolicy(nn.Module):
    """A batch of observations is a tensor [B, ...], or a tuple or dict of them. It is a copy, on the CPU.

    `masks` [B, actions] mark the legal actions, and must be given if it `needs_masks`.
    """

    def __init__(
        self,
        networks: Networks,
        encoder: "Encoder",
        actions: Actions,
        masked: bool,
        model: ModelView | None,
    ) -> None:
        super().__init__()
        shows_states = model is None or model.mdp.observed is None
        if not shows_states and networks.policy_table() is not None:
            raise ValueError(
                "this policy is a table by state, and the model's observations are not its states"
            )
        legal_by_state = model.mdp.mask if model is not None and shows_states else None
        self.encoder, self.networks, space = encoder, copy.deepcopy(networks).cpu(), actions.space
        self.decoder = _Bounded(space) if isinstance(space, spaces.Box) else _Indices(actions)
        self.observation_space, self.mask_width = encoder.space, actions.size
        self.needs_masks = masked and legal_by_state is None
        self.legal_by_state = None if legal_by_state is None else _constant(legal_by_state)
        for part in self.networks.modules():
            if isinstance(part, MLP) and part.activation is shortcuts.tanh:
                part.activation = torch.tanh  # The shortcut branches on the batch's size.
        self.eval().requires_grad_(False)

    def forward(self, observations: Any, masks: Tensor | None = None) -> Tensor:
        seen = self.encoder(observations)
        if masks is not None:
            masks = torch.as_tensor(masks) != 0
        elif self.needs_masks:
            raise ValueError("this agent was trained with action masks: call policy(observations, masks)")
        elif self.legal_by_state is not None:
            masks = self.legal_by_state.index_select(0, seen)
        actions: Tensor = self.decoder(self.networks.mode(Inputs(seen, masks)))
        return actions


class Encoder(nn.Module):
    """In torch, what a normalising wrapper, `Observations.encode` and `Agent.inputs` do in NumPy."""

    def __init__(
        self,
        observations: Observations,
        wrapper: Normalisation | None,
        standardiser: Standardiser | None,
        convolves: bool,
    ) -> None:
        super().__init__()
        self.space = observations.space if wrapper is None else wrapper.space
        self.is_wrapped = wrapper is not None
        self.keeps_bytes = observations.picture is not None and convolves and standardiser is None
        self.scalings = nn.Sequential()
        if wrapper is not None:
            self.scalings.append(_Scaling(wrapper.mean, 1 / wrapper.std, wrapper.low, wrapper.high))
        if standardiser is not None:
            limit = MOST_DEVIATIONS
            self.scalings.append(_Scaling(standardiser.shift, standardiser.factor, -limit, limit))

    def forward(self, observations: Any) -> Tensor:
        if self.keeps_bytes:
            return _batch(self.space, observations).to(torch.uint8)
        if self.is_wrapped:
            rows = _flat(_batch(self.space, observations))
        elif isinstance(self.space, spaces.Discrete):
            return _batch(self.space, observations).long() - int(self.space.start)
        else:
            rows = _flattened(self.space, observations)
        scaled: Tensor = self.scalings(rows)
        return scaled


class _Scaling(nn.Module):
    def __init__(self, shift: Any, factor: Any, low: Any, high: Any) -> None:
        super().__init__()
        self.shift, self.factor = _constant(np.ravel(shift)), _constant(np.ravel(factor))
        self.low, self.high = (_constant(np.ravel(end).astype(np.float32)) for end in (low, high))

    def forward(self, rows: Tensor) -> Tensor:
        return ((rows - self.shift) * self.factor).float().maximum(self.low).minimum(self.high)


class _Indices(nn.Module):
    """`Actions.to_env` in torch, for actions that are counted from a start."""

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.start = _constant(actions.to_env(np.zeros((1, *actions.shape), actions.dtype)))

    def forward(self, actions: Tensor) -> Tensor:
        return (actions.reshape(-1, *self.start.shape[1:]) + self.start.long()).to(self.start.dtype)


class _Bounded(nn.Module):
    """`BoxActions.to_env` in torch."""

    def __init__(self, space: spaces.Box) -> None:
        super().__init__()
        actions = BoxActions(space)
        self.centre, self.radius = _constant(actions.centre), _constant(actions.radius)
        self.low, self.high = _constant(space.low), _constant(space.high)

    def forward(self, actions: Tensor) -> Tensor:
        scaled = (self.centre + self.radius * actions).to(self.low.dtype)
        return scaled.reshape(-1, *self.low.shape).maximum(self.low).minimum(self.high)


def _flattened(space: spaces.Space[Any], batch: Any) -> Tensor:
    """Gymnasium's `flatten`, for a batch."""
    if isinstance(space, spaces.Dict):
        return torch.cat([_flattened(part, batch[key]) for key, part in space.items()], 1)
    if isinstance(space, spaces.Tuple):
        return torch.cat([_flattened(*pair) for pair in zip(space, batch, strict=True)], 1)
    rows = _flat(_batch(space, batch))
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return rows.float()
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    parts = enumerate(zip(np.ravel(space.start).tolist(), counts, strict=True))
    hot = [rows[:, [at]].long() - start == torch.arange(n, device=rows.device) for at, (start, n) in parts]
    return torch.cat(hot, 1).float()


def _batch(space: spaces.Space[Any], given: Any) -> Tensor:
    batch, shape = torch.as_tensor(given), space.shape or ()
    if not batch.ndim or batch.shape[1:] != shape:
        raise ValueError(f"expected a batch of shape {['B', *shape]} for {space}, got {list(batch.shape)}")
    return batch


def _flat(batch: Tensor) -> Tensor:
    return batch.unsqueeze(-1).flatten(1)


def _constant(array: Any) -> Tensor:
    return nn.Buffer(torch.tensor(array))
