"""Environments that raise on an illegal action, and pay most for one."""

import gymnasium as gym
import numpy as np


class Doors(gym.Env):
    """Door k pays k, and all from the one that is shown are locked. Episodes are cut at 3 steps."""

    observation_space = gym.spaces.Discrete(3, start=1)
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._show()

    def step(self, action):
        assert action < self.locked
        self.time += 1
        observation, info = self._show()
        return observation, float(action), False, self.time == 3, info

    def _show(self):
        self.locked = int(self.np_random.integers(1, 4))
        return self.locked, {"action_mask": open_doors(self.locked).astype(np.int8)}


class AskedDoors(Doors):
    def action_masks(self):
        return open_doors(self.locked)


def open_doors(locked):
    return np.arange(4) < locked
