"""Keep an environment's mask of legal actions as a part of its state."""

from typing import Any

import gymnasium as gym
import numpy as np

from deep.actions.action_spaces import Actions
from deep.envs.masking import Masking, made_legal
from deep.envs.tasks import Env
from mdp_lab.arrays import Bools


class MaskedLane(gym.Wrapper[Any, Any, Any, Any]):
    """`legal` is the current mask, so restoring a saved state restores that too.

    The experiments that test saving play at random. Their illegal actions become legal ones.
    """

    def __init__(self, env: Env, masking: Masking) -> None:
        super().__init__(env)
        self._masking, self._actions = masking, Actions.of(env.action_space)
        self.legal: Bools = np.ones(self._actions.size, bool)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self.legal = self._masking.of(self.env, self._actions, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        actions = self._actions
        observation, reward, terminated, truncated, info = self.env.step(
            made_legal(actions, action, self.legal)
        )
        if not terminated:
            legal = self._masking.of(self.env, actions, info)[None]
            if actions.has_choice(legal)[0]:
                self.legal = legal[0]
            elif not truncated:
                raise ValueError(f"{self.unwrapped} has no legal action, though its episode is not over")
        return observation, reward, terminated, truncated, info
