"""The environment beneath the wrappers starts afresh, and an evaluation says when that matters."""

import os
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import deep

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
STEPS = 40


def train(env, **options):
    return deep.train("a2c", env, STEPS, n_envs=1, rollout=5, **options)


class Days(gym.Env):
    """An episode is one step, which pays what `pay` makes of the environment."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, pay):
        self.pay, self.day, self.rng = pay, -1, np.random.default_rng()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day += 1
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(self.pay(self)), True, False, {}


@pytest.mark.parametrize("pay", [lambda env: range(STEPS)[env.day], lambda env: env.day % 3])
def test_data_is_read_from_its_start_again(pay):
    make = partial(Days, pay)
    agent = train(make, init=train(make))
    with pytest.warns(UserWarning, match="Days keeps something between episodes"):
        assert deep.evaluate(agent, episodes=20).returns.tolist() == [0] * 10 + [1] * 10


@pytest.mark.parametrize(
    "pay", [lambda env: 1, lambda env: env.rng.random(), lambda env: int.from_bytes(os.urandom(4)) / 2**32]
)
def test_an_idle_counter_and_chance_bring_no_warning(pay):
    assert 0 < deep.evaluate(train(partial(Days, pay))).mean <= 1
