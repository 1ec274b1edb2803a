import inspect

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

import mdp_lab as ml
from mdp_lab.envs import fidelity
from mdp_lab.envs.gym_tables import NoTableError


@pytest.fixture(autouse=True)
def short_trials(monkeypatch):
    monkeypatch.setattr(fidelity, "TRIAL_STEPS", 3000)


class Coin(gym.Env):
    """A class that is not Gymnasium's, with a table of its own and knobs that make `step` stray from it."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)
    initial_state_distrib = (1, 0)

    def __init__(self, heads=0.5, prize=0.1, start=0):
        self.P = {0: {0: [(0.5, 0, 0, False), (0.5, 1, 0.1, True)]}, 1: {0: [(1, 1, 0, True)]}}
        self.heads, self.prize, self.start, self.steps = heads, prize, start, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.start, {}

    def step(self, action):
        self.steps += 1
        won = self.np_random.random() < self.heads
        return int(won), np.float32(self.prize * won), won, False, {}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FrozenLake-v1", {"desc": ["SFH", "SFG"], "success_rate": 0.8, "reward_schedule": (5, -3, -1)}),
        ("FrozenLake8x8-v1", {"is_slippery": False}),
        ("CliffWalkingSlippery-v1", {}),
        ("Taxi", {"is_rainy": True, "fickle_passenger": True, "fickle_probability": 0}),
    ],
)
def test_the_table_is_what_the_environment_does(name, options):
    known = inspect.signature(type(gym.make(name).unwrapped)).parameters
    if options.keys() - known.keys():  # Early releases of Gymnasium 1.2 have fewer options.
        options = {key: options[key] for key in options.keys() & {"desc", "is_rainy"}}
    fidelity.check_by_playing(gym.make(name, **options).unwrapped, ml.from_gym(name, **options))


class Lock(gym.Env):
    """Thirty right answers in a row open it, which random play never gives."""

    observation_space, action_space = gym.spaces.Discrete(30), gym.spaces.Discrete(2)
    initial_state_distrib = np.eye(30)[0]

    def __init__(self, prize):
        self.P = [[[(1, 0, 0, False)], [(1, (s + 1) % 30, s == 29, s == 29)]] for s in range(30)]
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        [(_, self.state, reward, opened)] = self.P[self.state][action]
        return self.state, reward * self.prize, opened, False, {}


def test_playing_goes_where_chance_does_not():
    assert ml.optimal(ml.from_gym(Lock(prize=1), gamma=1)).j == pytest.approx(1)
    with pytest.raises(NoTableError, match="state 29, action 1"):
        ml.from_gym(Lock(prize=5))


def test_playing_notices_another_lake():
    with pytest.raises(NoTableError, match="not the truth"):
        fidelity.check_by_playing(FrozenLakeEnv(is_slippery=False), ml.from_gym("FrozenLake-v1"))


def test_the_fickle_passenger_is_refused():
    with pytest.raises(NoTableError, match="fickle_passenger"):
        ml.from_gym("Taxi", fickle_passenger=True)


def test_a_next_state_listed_twice_counts_twice():
    lake = ml.from_gym("FrozenLake-v1")
    assert lake.next_state[: lake.offsets[1]].tolist() == [0, 0, 4]
    assert lake.live[0, 0] == pytest.approx(2 / 3)


def test_two_rewards_on_the_way_to_one_state_keep_their_variance():
    cliff = ml.from_gym("CliffWalking-v1", gamma=0, is_slippery=True)
    assert ml.return_moments(cliff, ml.uniform_policy(cliff)).action_variance[36, 0] == pytest.approx(2178)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1"])
def test_names_and_arrows_match_the_moves(name):
    mdp = ml.from_gym(name, is_slippery=False)
    steps = {"left": ("<", 0, -1), "right": (">", 0, 1), "up": ("^", -1, 0), "down": ("v", 1, 0)}
    state = 6 if name == "FrozenLake-v1" else 14
    for action, label in enumerate(mdp.action_names):
        target = mdp.next_state[mdp.offsets[state * 4 + action]]
        assert (mdp.grid.moves[action], *(mdp.grid.cells[target] - mdp.grid.cells[state])) == steps[label]


class Doubled(gym.Wrapper):
    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, 2 * reward, *rest


class Lenient(wrappers.TimeLimit):
    def step(self, action):
        return self.env.step(0)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: wrappers.TransformReward(env, lambda reward: reward - 1),
        lambda env: wrappers.TransformAction(env, lambda action: 3 - action, env.action_space),
        lambda env: wrappers.TransformObservation(env, lambda state: 15 - state, env.observation_space),
        lambda env: wrappers.RecordEpisodeStatistics(wrappers.StickyAction(env, 0.01)),
        wrappers.NormalizeReward,
        wrappers.Autoreset,
        Doubled,
        lambda env: Lenient(env, 5),
    ],
)
def test_a_wrapper_that_may_change_a_step_is_refused(wrap):
    with pytest.raises(NoTableError, match="FrozenLake-v1 is wrapped in"):
        ml.from_gym(wrap(gym.make("FrozenLake-v1")))


def test_wrappers_that_only_watch_are_accepted_and_the_shortest_limit_is_kept():
    env = wrappers.TimeLimit(wrappers.RecordEpisodeStatistics(gym.make("FrozenLake-v1")), 500)
    assert ml.from_gym(env).same_as(ml.from_gym("FrozenLake-v1"))
    assert ml.from_gym("FrozenLake-v1", max_episode_steps=7).time_limit == 7
    assert ml.from_gym(env.unwrapped).time_limit is None


@pytest.mark.parametrize("method", ["step", "reset"])
def test_an_override_is_refused_in_a_subclass_or_on_the_instance(method):
    subclass, patched = type("Mine", (FrozenLakeEnv,), {method: print})(), FrozenLakeEnv()
    setattr(patched, method, print)
    for env in subclass, patched:
        with pytest.raises(NoTableError, match=f"overrides {method}"):
            ml.from_gym(env)


def test_a_subclass_may_edit_the_table():
    env = type("Mine", (FrozenLakeEnv,), {})()
    env.P[0][0] = [(1.0, 15, 7, True)]
    assert ml.optimal(ml.from_gym(env)).j == pytest.approx(7)


def test_an_unknown_class_is_tested_on_a_copy():
    env = Coin()
    assert ml.evaluate(ml.from_gym(env, gamma=1), [0, 0]).j == pytest.approx(0.1)
    assert env.steps == 0


@pytest.mark.parametrize(
    ("knob", "message"),
    [({"heads": 0.65}, "probability 0.5"), ({"prize": 2}, r"\(1, 2.0, True\)"), ({"start": 1}, "reset gave")],
)
def test_an_unknown_class_that_strays_from_its_table_is_refused(knob, message):
    with pytest.raises(NoTableError, match=message):
        ml.from_gym(Coin(**knob))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("CartPole-v1", {}, "has no transition table.*from_simulator"),
        ("Nowhere-v0", {}, "cannot make Nowhere-v0"),
        ("FrozenLake-v1", {"slippery": True}, "slippery=True"),
        ("FrozenLake-v1", {"map_name": "5x5"}, "map_name='5x5'"),
        ("FrozenLake-v1", {"is_slippery": "no"}, "is_slippery must be true or false"),
        ("FrozenLake-v1", {"desc": ["FF", "FG"]}, "initial: state 0 has probability nan"),
    ],
)
def test_a_bad_id_or_option_is_a_value_error(name, options, message):
    with pytest.raises(ValueError, match=message):
        ml.from_gym(name, **options)
