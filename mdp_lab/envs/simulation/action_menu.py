"""A simulator's actions by number, and which of them it allows just now."""

import itertools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mdp_lab.envs.fidelity import NoTableError
from mdp_lab.model.mdp import MDP

MOST_ACTIONS = 10_000


class ActionMenu:
    """`action_masks()` says what is legal, or else with `use_info` the step's `info["action_mask"]`."""

    def __init__(self, env: gym.Env[Any, Any], use_info: bool) -> None:
        self.space, self.use_info = env.action_space, use_info
        self._actions = _listed(self.space)
        self.all = tuple(range(len(self._actions)))
        self._masks = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None

    def __getitem__(self, number: int) -> Any:
        action = self._actions[number]
        return action if type(action) is int else action.copy()

    @property
    def names(self) -> tuple[str, ...] | None:
        return _names(self.space)

    def legal(self, info: dict[str, Any]) -> tuple[int, ...]:
        if self._masks is None and not self.use_info:
            return self.all
        if self._masks is None and "action_mask" not in info:
            raise NoTableError('mask_actions=True needs info["action_mask"] from every reset and step')
        mask = given = np.asarray(self._masks() if self._masks else info["action_mask"], bool).ravel()
        if (counts := _counts(self.space)).ndim and mask.size == counts.sum():
            parts = np.split(mask, counts.cumsum()[:-1])  # One mask for each part, end to end.
            mask = np.array(list(map(all, itertools.product(*parts))))
        if mask.size != len(self.all) or not mask.any():
            raise NoTableError(
                f"the action mask is {given.astype(int).tolist()}; until the episode ends it must have one "
                f"flag for each of the {len(self.all)} actions, and allow at least one"
            )
        return tuple(np.flatnonzero(mask).tolist())


def lists_actions(mdp: MDP, space: gym.Space[Any]) -> bool:
    """Whether the model's actions are those of `space`, numbered as `from_simulator` numbers them."""
    if mdp.n_actions != _counts(space).prod(dtype=float) or mdp.n_actions > MOST_ACTIONS:
        return False
    return _names(space) in (None, mdp.action_names)


def _names(space: gym.Space[Any]) -> tuple[str, ...] | None:
    """None if each action is its own number."""
    is_plain = isinstance(space, spaces.Discrete) and space.start == 0
    return None if is_plain else tuple(str(np.asarray(action).tolist()) for action in _listed(space))


def _counts(space: gym.Space[Any]) -> NDArray[Any]:
    """The number of choices in each part of an action."""
    if isinstance(space, spaces.MultiBinary):
        return np.full(space.shape, 2)
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec
    return np.array(space.n if isinstance(space, spaces.Discrete) else np.inf)


def _listed(space: gym.Space[Any]) -> list[Any]:
    if (counts := _counts(space)).prod(dtype=float) > MOST_ACTIONS:
        raise NoTableError(f"a table needs discrete actions, at most {MOST_ACTIONS:,}, and these are {space}")
    if isinstance(space, spaces.Discrete):
        return list(range(int(space.start), int(space.start + space.n)))
    start = space.start if isinstance(space, spaces.MultiDiscrete) else 0
    choices = itertools.product(*map(range, counts.ravel()))
    return [(np.reshape(one, counts.shape) + start).astype(space.dtype) for one in choices]
