"""Simulators as users write them, each with a value that was worked out by hand."""

import gymnasium as gym
from gymnasium import spaces


class Bet(gym.Env):
    """One step, which pays `pay(env)`. `begin(env, seed)` runs at each reset, and `build(env)` once."""

    def __init__(self, pay, begin=None, build=None):
        self.action_space, self.observation_space = spaces.Discrete(1), spaces.Discrete(1)
        self.pay, self.begin = pay, begin
        if build:
            build(self)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.begin:
            self.begin(self, seed)
        return 0, {}

    def step(self, action):
        return 0, self.pay(self), True, False, {}


class Walk(gym.Env):
    """Action 1 moves right with probability 0.8, and action 0 moves left. The last cell pays 1 and ends."""

    def __init__(self, length=4):
        self.length = length
        self.action_space, self.observation_space = spaces.Discrete(2), spaces.Discrete(length)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.steps = 0
        return self.x, {}

    def step(self, action):
        self.x = self.x + int(self.np_random.random() < 0.8) if action else max(self.x - 1, 0)
        is_over = self.x == self.length - 1
        return self.x, float(is_over), is_over, False, {}


class CountingWalk(Walk):
    def step(self, action):
        self.steps += 1
        return super().step(action)


class TimedWalk(CountingWalk):
    """It truncates by itself, and pays `prize(steps)`."""

    def __init__(self, limit=30, prize=lambda steps: 1 - steps / 50):
        super().__init__()
        self.limit, self.prize = limit, prize

    def step(self, action):
        x, _, is_over, _, info = super().step(action)
        return x, self.prize(self.steps) if is_over else 0, is_over, self.steps >= self.limit, info


def walk_value(gamma, length=4):
    """Each cell takes a geometric number of steps, and the last step is not discounted."""
    return (0.8 * gamma / (1 - 0.2 * gamma)) ** (length - 1) / gamma
