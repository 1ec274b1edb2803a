import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mdp_lab as ml
from mdp_lab.envs import fidelity
from mdp_lab.envs.model_env import COLOURS, to_gym


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ml.zoo.names())
def test_every_zoo_model_passes_the_checker_and_comes_back(name):
    mdp = ml.zoo.make(name)
    check_env(to_gym(mdp, time_limit=5))
    assert ml.from_gym(to_gym(mdp)) is mdp
    assert ml.from_gym(gym.make(f"mdp_lab/{name}-v0")).same_as(mdp)


def test_ids_take_options_and_limits():
    mdp = ml.from_gym("mdp_lab/forest-v0", states=7, max_episode_steps=9)
    assert (mdp.n_states, mdp.gamma, mdp.time_limit) == (7, 0.9, 9)


def test_steps_and_starts_follow_the_table(monkeypatch):
    monkeypatch.setattr(fidelity, "TRIAL_STEPS", 8000)
    mdp = ml.zoo.random_model(3, 2, 3, termination=0.3).with_initial([0.8, 0, 0.2])
    fidelity.check_by_playing(to_gym(mdp), mdp)
    with pytest.raises(ValueError, match="reset gave"):
        fidelity.check_by_playing(to_gym(mdp), mdp.with_initial([0.6, 0, 0.4]))


def test_reset_to_any_state_and_truncate_on_time():
    env = to_gym(ml.zoo.death_state(), time_limit=2)
    for start in "s3", 2, np.int64(2):
        assert env.reset(options={"state": start}) == (2, {})
        assert [env.step(np.array(0))[:4] for _ in range(2)] == [
            (2, 0.2, False, False),
            (2, 0.2, False, True),
        ]
    assert ml.from_gym(env).time_limit == env.spec.max_episode_steps == 2


def test_misuse_is_refused():
    env = to_gym(ml.zoo.forest())
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset()
    for action in -1, 2, 0.5:
        with pytest.raises(ValueError, match="action"):
            env.step(action)
    for options in {"state": 3}, {"start": 0}:
        with pytest.raises(ValueError, match="state"):
            env.reset(options=options)


def test_a_pickled_environment_carries_on():
    env = to_gym(ml.zoo.random_model())
    env.reset(seed=0)
    twin = pickle.loads(pickle.dumps(env))
    assert [env.step(1) for _ in range(20)] == [twin.step(1) for _ in range(20)]


def test_the_toy_text_table_and_the_map():
    env = to_gym(ml.from_gym("FrozenLake-v1"), render_mode="ansi")
    assert env.P == gym.make("FrozenLake-v1").unwrapped.P
    env.reset(options={"state": 6})
    assert env.render() == "SFFF\nFH@H\nFFFH\nHFFG\n"


@pytest.mark.parametrize(("name", "state", "pixel"), [("gridworld", 3, (0, -1)), ("forest", 2, (-1, 0))])
def test_a_picture_shows_where_the_agent_is(name, state, pixel):
    env = gym.make(f"mdp_lab/{name}-v0", render_mode="rgb_array")
    env.reset(options={"state": state})
    is_agent = (env.render() == COLOURS["@"]).all(axis=2)
    assert is_agent[pixel]
    assert not is_agent[0, 0]
