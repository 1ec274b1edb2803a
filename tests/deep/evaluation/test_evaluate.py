import json
import math

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import deep
import mdp_lab as ml
from deep.envs.global_generators import global_state
from deep.evaluation.score import Score
from tests.support.masked_envs import AskedDoors, Doors
from tests.support.runs import blank_curves, small  # noqa: F401
from tests.support.toy_envs import Counter

pytestmark = pytest.mark.usefixtures("blank_curves")


def untrained(env, **options):
    return deep.train("a2c", env, 1, **small("a2c") | options)


@pytest.mark.parametrize("deterministic", [True, False])
def test_the_mean_is_near_the_exact_return(deterministic):
    arrays = np.random.default_rng(0).dirichlet(np.ones(3), (3, 2)), [[0, 1], [2, 3], [4, 6]]
    mdp = ml.MDP.from_arrays(*arrays, gamma=0.9)
    agent = untrained(mdp, time_limit=4)
    policy = agent.probabilities()
    policy = np.eye(2)[policy.argmax(1)] if deterministic else policy
    chain, pay = np.einsum("sa,sat->st", policy, arrays[0]), (policy * arrays[1]).sum(1)
    exact = sum(mdp.initial @ np.linalg.matrix_power(chain, step) @ pay for step in range(4))
    score = deep.evaluate(agent, episodes=1003, deterministic=deterministic)
    assert score.lengths.tolist() == [4] * 1003
    assert abs(score.mean - exact) < 4 * stats.sem(score.returns)
    assert 1.96 < (score.high - score.mean) / stats.sem(score.returns) < 2.5


@pytest.mark.parametrize("chance", [0.01, 0.05, 0.2, 0.5, 0.9, 0.99])
def test_the_interval_covers_a_chance_of_success(chance):
    scores = [Score(1.0 * (np.arange(20) < wins), np.ones(20)) for wins in range(21)]
    covers = [score.low <= chance <= score.high for score in scores]
    assert stats.binom.pmf(range(21), 20, chance) @ covers >= 0.95


def test_one_episode_gives_no_interval():
    score = deep.evaluate(untrained(Counter), episodes=1)
    assert (score.low, score.mean, score.high) == (-math.inf, 3, math.inf)


def test_it_is_seeded_and_leaves_every_generator_alone():
    agent, twin, before = untrained("CartPole-v1"), untrained("CartPole-v1"), global_state()
    returns = [deep.evaluate(agent, deterministic=False, seed=seed).returns.tolist() for seed in (0, 0, 1)]
    assert returns[0] == returns[1] != returns[2]
    assert global_state() == before
    assert [agent.act(np.zeros(4)) for _ in range(20)] == [twin.act(np.zeros(4)) for _ in range(20)]


def test_returns_are_not_normalised():
    assert deep.evaluate(untrained(lambda: gym.wrappers.NormalizeReward(Counter()))).mean == 3


def test_an_environment_without_the_agents_normaliser_is_refused():
    agent = untrained(lambda: gym.wrappers.NormalizeObservation(Counter()))
    with pytest.raises(ValueError, match="behind NormalizeObservation"):
        deep.evaluate(agent, Counter)


def test_an_endless_episode_is_cut_and_that_is_said():
    agent = untrained(lambda: Counter(length=0))
    score = deep.evaluate(agent, episodes=1)
    assert (score.mean, len(score.notes)) == (10_000, 1)
    assert deep.evaluate(agent, time_limit=7).mean == 7


@pytest.mark.parametrize(("env", "options"), [(AskedDoors, {}), (Doors, {"mask_actions": True})])
def test_masks_are_obeyed(env, options):
    agent = untrained(env, **options)
    for given in None, env:  # The environment refuses an illegal action.
        assert len(deep.evaluate(agent, given, deterministic=False).returns) == 20


def test_the_command_keeps_the_runs_options_and_takes_others(cli, tmp_path):
    untrained("FrozenLake-v1", env_options={"is_slippery": False, "desc": ["GSG"]}, out=tmp_path)
    command = "evaluate", tmp_path, "--json", "--stochastic", "--episodes", 3
    assert json.loads(cli(*command).out)["returns"] == [1] * 3
    assert json.loads(cli(*command, "-o", 'desc=["HSH"]').out)["returns"] == [0] * 3


def test_a_video_has_a_frame_for_each_step_of_the_first_episode(tmp_path):
    moviepy = pytest.importorskip("moviepy")
    agent = untrained("CartPole-v1")
    score = deep.evaluate(agent, episodes=12, video=tmp_path / "pole.mp4")
    assert score.returns.tolist() == deep.evaluate(agent, episodes=12).returns.tolist()
    with moviepy.VideoFileClip(tmp_path / "pole.mp4") as clip:
        assert round(clip.duration * clip.fps) == score.lengths[0] + 1
    with pytest.raises(ValueError, match="cannot be filmed"):
        deep.evaluate(untrained(Counter), video=tmp_path / "none.mp4")
    assert [path.name for path in tmp_path.iterdir()] == ["pole.mp4"]


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("deep.serving.extras.find_spec", lambda _: None)
    with pytest.raises(ValueError, match=r"mdp-lab\[video\]"):
        deep.evaluate(untrained(Counter), video=tmp_path / "a.mp4")
    with pytest.raises(ValueError, match=r"mdp-lab\[onnx\]"):
        untrained(Counter).export(tmp_path / "a.onnx")
