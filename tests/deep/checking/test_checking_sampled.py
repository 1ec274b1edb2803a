"""Monte Carlo checks, on models whose table is hidden from the check and known to the test."""

import itertools

import gymnasium as gym
import numpy as np
import pytest

import deep
import mdp_lab as ml
from mdp_lab.reporting.intervals import student_interval
from tests.support.runs import small

MDP = ml.zoo.random_model(states=4, actions=2, outcomes=2, termination=0.25, seed=2, gamma=0.7).with_initial(
    0
)
TREADMILL = ml.MDP.from_outcomes([0], [0], [0], 1.0, 1, gamma=0.9)


class Hidden(gym.RewardWrapper):
    def reward(self, reward):
        return reward


def hidden(mdp, limit, opaque=False):
    def make():
        env = Hidden(gym.wrappers.TimeLimit(ml.to_gym(mdp), limit))
        env.engine = object() if opaque else None
        return env

    return make


@pytest.mark.parametrize(("name", "opaque"), [("a2c", False), ("a2c", True), ("q-ac", False)])
def test_estimates_agree_with_the_exact_report(name, opaque):
    agent = deep.train(name, MDP, 60, time_limit=30, **small(name))
    exact, sampled = deep.check(agent), deep.check(agent, hidden(MDP, 30, opaque), states=500, rollouts=2)
    truths = {"j": exact.j, "critic_rmse": exact.rmse, "critic_mean_error": exact.critic_error.mean_error}
    truths |= {"return": exact.episode.reward, "greedy_return": exact.greedy_episode.reward}
    for key, truth in truths.items():
        found = sampled.intervals[key]
        assert abs(found.estimate - truth) < found.high - found.low, key  # Four standard errors.
    rmse = sampled.intervals["critic_rmse"]
    assert rmse.high - rmse.low < exact.rmse / 2
    assert "Monte Carlo, not exact" in str(sampled)
    assert "wrapped in Hidden" in str(sampled)


def test_the_noise_of_rollouts_is_not_blamed_on_a_perfect_critic():
    agent = deep.train("a2c", MDP, 20, critic="oracle", **small("a2c"))
    report = deep.check(agent, hidden(MDP, 30), states=300, rollouts=2)
    rmse = report.intervals["critic_rmse"]
    assert rmse.low == 0
    assert rmse.high < np.sqrt(np.mean(report.states.errors**2))


def test_intervals_cover_95_percent():
    rng = np.random.default_rng(0)
    weights = rng.uniform(0, 1, (2000, 32))
    found = [student_interval(rng.normal(row, 1), row) for row in weights]
    covered = np.mean([one.low < 2 / 3 < one.high for one in found])  # E[w^2] / E[w]
    assert covered == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 / 2000))


def test_values_run_past_the_time_limit_and_returns_stop_at_it(tmp_path):
    agent = deep.train("a2c", TREADMILL, 20, **small("a2c"))
    report = deep.check(agent, hidden(TREADMILL, 3), states=2)
    assert (report.intervals["return"].estimate, report.cut_share) == (3, 1)
    assert report.j == pytest.approx(10, rel=1e-3)
    assert report.rmse == pytest.approx(10 - agent.values()[0], abs=0.01)
    assert "all returns were equal: the intervals miss events rarer than 77.6%" in report.notes
    assert report.to_json()["kind"] == "monte-carlo"
    assert report.plot().axes[0].lines[0].get_xydata()[0] == pytest.approx([report.j, agent.values()[0]])


def test_an_environment_that_truncates_itself_is_not_stepped_again():
    agent = deep.train("a2c", TREADMILL, 20, **small("a2c"))
    report = deep.check(agent, lambda: Hidden(ml.to_gym(TREADMILL, time_limit=2)), states=2)
    assert np.isnan(report.j)  # Most of it would be the critic's guess.
    left = agent.values()[0] * np.array([0.81, 0.9]) + [1.9, 1]  # With two steps to go, or one.
    assert np.isclose(report.states.returns[..., None], left).any(axis=-1).all()
    assert "up to the truncation" in report.should_equal
    assert "truncates by itself" in str(report)
    late = deep.check(agent, lambda: Hidden(ml.to_gym(TREADMILL, time_limit=60)), states=2)
    assert late.j == pytest.approx(10, abs=0.05)


def test_the_training_environment_is_never_played():
    only = gym.make("CartPole-v1")
    with pytest.raises(ValueError, match="must make a new one"):
        deep.train("online-ac", lambda: only, 10, check_every=5)
    assert only.get_wrapper_attr("_max_episode_steps") == 500


def test_an_endless_undiscounted_return_is_left_out(monkeypatch):
    monkeypatch.setattr("deep.checking.rollouts.LONGEST", 50)
    agent = deep.train("a2c", hidden(TREADMILL, 3), 20, gamma=1, **small("a2c"))
    report = deep.check(agent, states=2)
    assert np.isnan([report.j, report.rmse]).all()
    assert "still going after 50 steps" in str(report)


def test_an_environment_that_cannot_be_rewound_gets_no_critic_figures():
    class Drifting(gym.ObservationWrapper):
        def observation(self, observation):
            return observation + next(self.clock) / 1e3

    def make():
        env = Drifting(gym.make("CartPole-v1"))
        env.clock = itertools.count()
        return env

    report = deep.check(deep.train("a2c", make, 20, **small("a2c")), states=2)
    assert np.isnan(report.rmse)
    assert "a seed and actions do not repeat it" in str(report)
