"""Statistics drop out of a simulator's state, and nothing that matters does."""

from collections import Counter, deque
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.envs.simulation.live_state import LiveState
from mdp_lab.envs.simulation.trial import Trial
from tests.support.own_simulators import Walk, walk_value


class Keeping(Walk):
    """A walk with `kept`, which `use` may change. What `use` returns is paid."""

    def __init__(self, begin, use):
        super().__init__()
        self.begin, self.use = begin, use

    def reset(self, **options):
        self.kept = self.begin(self)
        return super().reset(**options)

    def step(self, action):
        x, reward, *ends, _ = super().step(action)
        return x, reward + (self.use(self) or 0), *ends, {"kept": self.kept}


def add(env):
    env.kept += 0.5 * env.x


@dataclass
class Statistics:
    steps: int = 0
    distance: float = 0


def record(env):
    env.kept.steps += 1
    env.kept.distance += env.x


def count(env):
    env.kept[env.x] += 1


def count_from_nothing(env):
    env.kept[env.x] = env.kept.get(env.x, 0) + 1


def average(env):
    env.kept = np.float64(0.9) * env.kept + env.x


@pytest.mark.parametrize(
    ("begin", "use"),
    [
        (lambda _: 0, add),
        (lambda _: 0.0, average),
        (lambda _: Statistics(), record),
        (lambda _: Counter(), count),
        (lambda _: {}, count_from_nothing),
        (lambda _: np.zeros(4), count),
        (lambda _: [], lambda env: env.kept.append({"x": env.x})),
        (lambda _: deque(maxlen=100), lambda env: env.kept.append(env.x)),
    ],
)
def test_statistics_are_no_state(begin, use):
    mdp = ml.from_simulator(Keeping(begin, use), 0.9)
    assert (mdp.n_states, ml.optimal(mdp).j) == (4, pytest.approx(walk_value(0.9)))


def test_a_wrapper_may_keep_a_log():
    class Logging(gym.Wrapper):
        def __init__(self):
            super().__init__(Walk())
            self.log = []

        def step(self, action):
            self.log.append(action)
            return super().step(action)

    assert ml.from_simulator(env := Logging()).n_states == 4
    assert env.log == []


def mark(env):
    env.kept[env.x] = 1


def two_names(env):
    env.other = [0] * 4
    return env.other


def read_by_the_other_name(env):
    mark(env)
    return sum(env.other)


def none_at_first(env):
    is_new = env.kept[env.x] is None
    mark(env)
    return is_new


def forgotten(env):
    is_forgotten = env.kept is None
    env.kept = None if env.x == 2 else 1
    return is_forgotten


def read_at_the_end(env):
    mark(env)
    return env.kept[0] if env.x == 3 else 0


def read_under_a_bare_except(env):
    mark(env)
    try:
        return int(env.kept[0])
    except:  # noqa: E722
        return 0


def read_by_compiled_code(env):
    mark(env)
    return memoryview(env.kept)[0]


def read_from_a_record(env):
    env.kept.steps = min(env.kept.steps + 1, 3)
    return env.kept.steps


def missing_at_first(env):
    try:
        env.kept[env.x] *= 1
    except KeyError:
        mark(env)
        return 1


@pytest.mark.parametrize(
    ("begin", "use"),
    [
        (two_names, read_by_the_other_name),
        (lambda _: [None] * 4, none_at_first),
        (lambda _: 0, forgotten),
        (lambda _: np.zeros(4), read_at_the_end),
        (lambda _: [0] * 4, read_under_a_bare_except),
        (lambda _: np.zeros(4), read_by_compiled_code),
        (lambda _: Statistics(), read_from_a_record),
        (lambda _: {}, missing_at_first),
    ],
)
def test_what_matters_is_kept_without_the_help_of_real_play(begin, use, monkeypatch):
    monkeypatch.setattr(Trial, "play", lambda *_: None)
    found = ml.from_simulator(Keeping(begin, use), 0.9)
    monkeypatch.setattr(LiveState, "suspect_tallies", lambda *_: None)
    whole = ml.from_simulator(Keeping(begin, use), 0.9)
    assert found.n_states == whole.n_states > 4
    assert ml.optimal(found).j == pytest.approx(ml.optimal(whole).j)
