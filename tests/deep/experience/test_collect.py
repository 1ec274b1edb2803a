import numpy as np
import pytest

import deep
import mdp_lab as ml
from deep.experience import collectors
from deep.experience.collectors import FinishedEpisode
from deep.networks.normalisers import ReturnScale, Standardiser
from deep.training import start
from tests.support.toy_envs import Counter


def test_there_is_no_filler_step_and_an_episodes_last_observation_is_kept():
    with start("a2c", Counter, n_envs=2) as run:
        collector = run.parts["collector"]
        batch = collector.rollout(7)
        assert batch.observations[:, 1, 0].tolist() == [0, 1, 2, 0, 1, 2, 0]
        assert batch.next_observations[:, 1, 0].tolist() == [1, 2, 3, 1, 2, 3, 1]
        assert batch.terminated[:, 1].tolist() == [0, 0, 1, 0, 0, 1, 0]
        collector.rollout(2)
        assert collector.finished() == [FinishedEpisode(3.0, 3)] * 6


def test_whole_episodes_lie_end_to_end_however_their_lengths_differ():
    lengths = iter([9, 2, 1, 3])  # The first copy is made only to read its spaces.
    with start("reinforce", lambda: Counter(next(lengths)), episodes=3) as run:
        for _ in range(2):
            batch = run.parts["collector"].episodes()
            assert batch.observations[:, 0].tolist() == [0, 1, 0, 0, 1, 2]
            assert [episode.length for episode in run.parts["collector"].finished()] == [2, 1, 3]


def test_an_endless_episode_asks_for_a_time_limit(monkeypatch):
    monkeypatch.setattr(collectors, "LONGEST_EPISODE", 50)
    with pytest.raises(ValueError, match="past 50 steps: set time_limit"):
        deep.train("reinforce", lambda: Counter(length=None), steps=10)
    assert deep.train("reinforce", lambda: Counter(length=None), steps=10, time_limit=5).steps == 40


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("field", "words"), [(0, "observation"), (1, "reward")])
def test_a_value_that_is_not_finite_names_the_environment_and_the_step(field, words, value):
    def spoil(step, outcome):
        if step == 50:
            outcome[field] *= value

    with pytest.raises(ValueError, match=rf"Counter \(copy 0\), step 50: .*{words} is {value}"):
        deep.train("ppo", lambda: Counter(spoil=spoil), steps=1000)


def test_a_reward_that_is_no_number_is_refused():
    with pytest.raises(ValueError, match="step 1: the reward is None"):
        deep.train("a2c", lambda: Counter(spoil=lambda step, outcome: outcome.__setitem__(1, None)))


def test_one_environment_cannot_stand_for_several():
    env = Counter()
    with pytest.raises(ValueError, match="a new environment at each call"):
        deep.train("a2c", lambda: env, steps=10)
    assert deep.train("a2c", env, steps=10).steps > 0
    assert env.taken == []


def test_a_table_and_its_environment_give_the_same_returns():
    mdp, policy = ml.from_gym("FrozenLake-v1"), ml.optimal(ml.from_gym("FrozenLake-v1")).policy
    truth = ml.evaluate(mdp.with_gamma(1), policy, horizon=30).j
    for env in (mdp, "FrozenLake-v1"):
        with start("reinforce", env, policy=policy, episodes=100, time_limit=30) as run:
            rewards = [episode.reward for report in run.advance(10_000) for episode in report.episodes]
        assert np.mean(rewards) == pytest.approx(truth, abs=4 * np.sqrt(truth * (1 - truth) / len(rewards)))


def test_observation_statistics_are_those_of_all_the_rows():
    rows = np.random.default_rng(0).normal([1000, 0], [0.1, 5], (101, 2))
    standardiser = Standardiser(2)
    for part in np.split(rows, [1, 30]):
        standardiser.update(part)
    np.testing.assert_allclose([standardiser.mean, standardiser.variance], [rows.mean(0), rows.var(0)])


def test_the_reward_scale_follows_episodes_across_batches():
    scale = ReturnScale(0.5)
    for rewards, ended in ([1, 2], [0, 0]), ([4, 8], [1, 0]), ([2], [1]), ([3], [0]):
        ended = np.array(ended, bool)
        scale.update(ml.Batch(None, None, np.array(rewards), None, ended, np.zeros_like(ended)))
    assert scale.scale == pytest.approx(np.sqrt(np.mean(np.square([1, 2.5, 5.25, 8, 6, 3]))))
