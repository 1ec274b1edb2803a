"""Environments small enough that the right answer can be read off."""

import gymnasium as gym
import numpy as np


class Counter(gym.Env):
    """Shows its step count, pays 1, and ends after `length` steps. `spoil(step, outcome)` may edit a step."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, length=3, spoil=None, action_space=None, info=None):
        self.length, self.spoil, self.total = length, spoil, 0
        self.action_space = action_space or gym.spaces.Discrete(2)
        self.taken, self.info = [], info or {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), self.info

    def step(self, action):
        self.taken.append(action)
        self.time += 1
        self.total += 1
        outcome = [np.full(1, self.time, np.float32), 1.0, self.time == self.length, False, self.info]
        if self.spoil:
            self.spoil(self.total, outcome)
        return tuple(outcome)


class Cue(gym.Env):
    """One step: pays 1 if the action is the hidden bit, which `show(bit)` puts in the observation."""

    action_space = gym.spaces.Discrete(2, start=-1)

    def __init__(self, observation_space, show):
        self.observation_space, self.show = observation_space, show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = int(self.np_random.integers(2))
        return self.show(self.bit), {}

    def step(self, action):
        return self.show(self.bit), float(action == self.bit - 1), True, False, {}


class Aim(gym.Env):
    """One step: the best action in Box(0, 10) is 8."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Box(0, 10, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        assert action in self.action_space
        return 0, -(float(action[0] - 8) ** 2), True, False, {}
