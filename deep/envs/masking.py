"""Where an environment says which actions are legal."""

import warnings
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from deep.actions.action_spaces import Actions
from mdp_lab.arrays import Bools
from mdp_lab.envs.model_env import MDPEnv

METHOD, KEY = "action_masks", "action_mask"


class UnusedMask(UserWarning):
    """The environment offers `info["action_mask"]`, and the run was not asked to obey it."""


@dataclass(frozen=True)
class Masking:
    """Whether `action_masks()` is obeyed, and `info["action_mask"]`. It is false if neither is."""

    asks: bool = False
    reads_info: bool = False

    def __bool__(self) -> bool:
        return self.asks or self.reads_info

    def legal(self, actions: Actions, asked: Any, info: dict[str, Any], rows: int = 1) -> Bools:
        """[rows, size], from what `action_masks()` gave, if it was asked, and the info."""
        if not self.reads_info or (self.asks and KEY not in info):
            return actions.masks(asked, rows)
        if KEY not in info:
            raise ValueError(f'mask_actions=True needs info["{KEY}"], and this info has {list(info)}')
        legal = actions.masks(info[KEY], rows)
        return legal & actions.masks(asked, rows) if self.asks else legal

    def of(self, env: gym.Env[Any, Any], actions: Actions, info: dict[str, Any]) -> Bools:
        """The mask [size] of an environment that has just returned `info`."""
        legal: Bools = self.legal(actions, ask(env) if self.asks else None, info)[0]
        return legal

    def allowed(self, actions: Actions, env: gym.Env[Any, Any], info: dict[str, Any], action: Any) -> Any:
        """`action`, or a legal one in its place. It is for experiments that play at random."""
        return made_legal(actions, action, self.of(env, actions, info)) if self else action

    def mention_unused(self, name: str, actions: Actions, info: dict[str, Any]) -> None:
        if not self and actions.maskable and KEY in info:
            message = f'{name} offers info["{KEY}"], which is ignored; mask_actions=True obeys it'
            warnings.warn(message, UnusedMask, stacklevel=2)


def made_legal(actions: Actions, action: Any, legal: Bools) -> Any:
    """`action` if the mask [size] allows it, and otherwise always the same legal one."""
    if actions.allows(actions.encode([action]), legal[None])[0]:
        return action
    return actions.decode(actions.random(np.random.default_rng(0), 1, legal[None]))[0]


def ask(env: gym.Env[Any, Any]) -> Any:
    masks = env.get_wrapper_attr(METHOD)
    return masks() if callable(masks) else masks


def offers_masks(env: gym.Env[Any, Any]) -> bool:
    """Whether it has `action_masks()`. That of a model in which all is legal has nothing to say."""
    if isinstance(env.action_space, gym.spaces.Box):
        return False
    while isinstance(env, gym.Wrapper) and METHOD not in dir(env):
        env = env.env
    return env.mdp.mask is not None if type(env) is MDPEnv else METHOD in dir(env)
