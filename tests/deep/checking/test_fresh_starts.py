"""Environments whose episodes are not independent and alike unless the check sees to it."""

import math

import gymnasium as gym
import numpy as np
import pytest

import deep

GAMMA, LENGTH = 0.5, 60
WORTH = 1 / (1 - GAMMA)  # Of 1 at every step.


class Wage(gym.Env):
    """Each episode pays one wage at every step."""

    observation_space, action_space = gym.spaces.Box(0, LENGTH, (1,)), gym.spaces.Discrete(2)
    episodes = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.episodes = 0, self.episodes + 1
        self.wage = self.draw()
        return np.zeros(1, np.float32), {}

    def draw(self):
        return 1.0

    def step(self, action):
        self.time += 1
        return np.full(1, self.time, np.float32), self.wage, self.time == LENGTH, False, {}


class OneSeed(Wage):
    def __init__(self):
        self.rng = np.random.default_rng(42)

    def draw(self):
        return self.rng.normal()


class InTurn(Wage):
    def draw(self):
        return self.episodes % 10


class SlowlyHarder(Wage):
    def draw(self):
        return -(self.episodes // 12)


class Chooser(gym.Wrapper):
    """Holding this still would pin one level."""

    level = 0

    def reset(self, **options):
        start, self.level = self.env.reset(**options), self.level + 1
        self.unwrapped.wage = self.level % 10
        return start


class Goals(Chooser):
    """So would holding this, though it leaves the environment inside alone."""

    def reset(self, **options):
        self.level += 1
        return self.env.reset(**options)

    def step(self, action):
        observation, _, *rest = self.env.step(action)
        return observation, self.level % 10, *rest


class Centred(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.count, self.total, self.rng = 500, 0.0, np.random.default_rng(0)

    def reward(self, reward):
        self.count, self.total = self.count + 1, self.total + reward
        return reward - self.total / self.count + 0.05 * self.rng.normal()


def trained(make):
    return deep.train("a2c", make, 1, gamma=GAMMA)


def test_copies_made_with_one_seed_are_sampled_apart():
    j = deep.check(trained(OneSeed), states=16).intervals["j"]
    assert j.low < 0 < j.high
    assert j.high - j.low > 2 * WORTH / math.sqrt(16 * 16)


@pytest.mark.parametrize(
    "make", [InTurn, SlowlyHarder, lambda: Chooser(Wage()), lambda: Goals(Wage()), lambda: Centred(InTurn())]
)
def test_episodes_that_change_the_later_ones_give_no_figure(make):
    report = deep.check(trained(make), states=4)
    assert not report.intervals
    assert "no one value" in str(report)
    assert report.to_json()["j"] is None


def test_a_wrapper_stops_learning_but_keeps_its_noise():
    agent = trained(lambda: Centred(Wage()))
    wrapper, steps = agent.task.make(), np.arange(1, LENGTH + 1)
    expected = GAMMA ** (steps - 1) @ (1 - (wrapper.total + steps) / (wrapper.count + steps))
    report = deep.check(agent, states=16)
    assert report.j == pytest.approx(expected, abs=0.02)
    assert "put back" in str(report)
    assert "all returns were equal" not in str(report)


def test_a_physics_engines_order_of_contacts_is_no_drift():
    pytest.importorskip("Box2D")
    from deep.envs.fresh_starts import FreshStarts

    envs = [gym.make("BipedalWalker-v3") for _ in range(2)]
    assert not FreshStarts(envs, np.random.default_rng(0)).have_drifted()


class Outside(gym.Wrapper):
    """Around a limit of 4 steps."""

    def __init__(self, ends=False, prize=0, repeats=1):
        super().__init__(gym.wrappers.TimeLimit(Wage(), 4))
        self.ends, self.prize, self.repeats = ends, prize, repeats

    def step(self, action):
        for _ in range(self.repeats):
            observation, reward, terminated, truncated, info = self.env.step(action)
        return (
            observation,
            reward + self.prize * truncated,
            terminated or (self.ends and truncated),
            truncated,
            info,
        )


@pytest.mark.parametrize(
    ("options", "logged", "j"),
    [
        ({}, 4, WORTH),
        ({"ends": True}, 4, 1.875),
        ({"prize": 100}, 104, math.nan),
        ({"repeats": 2}, 2, math.nan),
    ],
)
def test_a_limit_stays_if_a_wrapper_outside_it_heeds_it(options, logged, j):
    report = deep.check(trained(lambda: Outside(**options)), states=2)
    assert report.intervals["return"].mean == logged
    assert report.j == pytest.approx(j, rel=1e-3, nan_ok=True)
