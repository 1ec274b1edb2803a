"""Monte Carlo checks, on models whose table is hidden from the check and known to the test."""

import itertools
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch

import deep
import mdp_lab as ml
from mdp_lab.reporting.intervals import cautious_interval
from tests.support import simulators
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
    exact, sampled = deep.check(agent), deep.check(agent, hidden(MDP, 30, opaque), rollouts=2)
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
    report = deep.check(agent, hidden(MDP, 30), rollouts=2)
    rmse = report.intervals["critic_rmse"]
    assert rmse.low == 0
    assert rmse.high < np.sqrt(np.mean(report.states.errors**2))


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng: rng.normal(size=32), 0),
        (lambda rng: rng.normal(size=32) ** 2, 1),
        (lambda rng: rng.lognormal(0, 1.5, 32), np.exp(1.125)),
        (lambda rng: 1.0 * (rng.random(32) < 0.022), 0.022),
    ],
)
def test_intervals_cover_however_skewed_the_samples(draw, truth):
    rng = np.random.default_rng(0)
    found = [cautious_interval(draw(rng), unseen=1) for _ in range(500)]
    assert np.mean([one.low < truth < one.high for one in found]) > 0.9


def test_weighted_intervals_cover_a_ratio_of_means():
    rng = np.random.default_rng(0)
    found = [cautious_interval(rng.normal(row, 1), row) for row in rng.uniform(0, 1, (500, 32))]
    assert 0.93 < np.mean([one.low < 2 / 3 < one.high for one in found]) < 1  # E[w^2] / E[w]


def assert_near(found, truth):
    """Within twice the interval's reach, which is about four standard errors."""
    assert 2 * found.low - found.mean <= truth <= 2 * found.high - found.mean


@pytest.mark.parametrize("name", ["LAKE", "BLURRED_LAKE", "JACKPOT", "HIDDEN_COIN", "WALK"])
def test_each_sampled_figure_is_the_exact_one(name):
    simulator = getattr(simulators, name)
    agent = deep.train("a2c", simulator.make, 60, gamma=simulator.mdp.gamma, **small("a2c"))
    report, truths = deep.check(agent), simulator.truths(agent)
    for key, truth in truths.items():
        assert_near(report.intervals[key], truth)
    assert 0 < report.intervals["j"].low < report.intervals["j"].high < 3 * truths["j"]


def tabular(make, values, **options):
    """An agent whose critic is this table."""
    options |= {"hidden": (), "normalise_rewards": False}
    agent = deep.train("a2c", make, 1, **options)
    table, *biases = agent.networks.critic.parameters()
    table.data.copy_(torch.tensor(values).reshape(table.shape))
    for bias in biases:
        bias.data.zero_()
    return agent


def test_what_the_observation_hides_is_not_the_critics_error():
    found = deep.check(tabular(simulators.HIDDEN_COIN.make, [0.9, 2, 0], gamma=0.9)).intervals
    assert found["critic_rmse"].low == 0 < found["critic_rmse"].high < 0.15
    assert_near(found["hidden_spread"], 0.9 / np.sqrt(1.9))
    assert found["hidden_spread"].low > 0.4


def test_a_hidden_clock_is_averaged_over_undiscounted_steps():
    rows = [(step, (step + 1) % 200, 1, 1, step == 199) for step in range(200)]
    clock = simulators.Simulator(simulators.model(rows, 0.99, 0), 1000, looks=(0,) * 200)
    assert deep.check(tabular(clock.make, [50.0]), states=2).rmse == pytest.approx(7.13, abs=0.005)


def test_blackjacks_hidden_card_is_reported_apart():
    def make():  # The wrapper hides its table.
        return gym.wrappers.TransformReward(gym.make("Blackjack-v1"), float)

    found = deep.check(deep.train("ppo", make, 1), rollouts=32).intervals
    assert "state_rmse" not in found
    assert found["hidden_spread"].low > 0.1


class Veiled(gym.Env):
    """Shows a number that says nothing, and pays a coin that was tossed at the reset."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.coin = float(self.np_random.choice([-1, 1]))
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.coin, True, False, {}


def test_observations_that_never_repeat_bound_the_error_on_both_sides():
    report = deep.check(tabular(Veiled, [0.0]), states=16, rollouts=2)
    assert report.intervals["critic_rmse"].low == 0
    assert report.rmse < 0.5
    assert report.intervals["state_rmse"].mean == pytest.approx(1)


class Drift(gym.Env):
    """A random walk of five steps, which pays its first coordinate. Its noise may be drawn `ahead`."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, size, ahead):
        self.size, self.ahead = size, ahead
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size + 1,))

    def reset(self, *, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.left, self.place = 5, self.rng.normal(size=self.size)
        self.noise = self.rng.normal(size=(5 * self.ahead, self.size))
        return np.float32([*self.place, self.left]), {}

    def step(self, action):
        self.left -= 1
        self.place = self.place + (self.noise[self.left] if self.ahead else self.rng.normal(size=self.size))
        return np.float32([*self.place, self.left]), self.place[0], not self.left, False, {}


@pytest.mark.parametrize(("size", "ahead"), [(2, True), (2, False), (40, False)])
def test_noise_drawn_at_reset_is_not_the_critics_error(size, ahead):
    steps = np.arange(5)  # After t steps the place has variance 1 + t, and V is a multiple of it.
    truth = np.sqrt(np.average((1 + steps) * ((1 - 0.9 ** (5 - steps)) / 0.1) ** 2, weights=0.9**steps))
    agent = tabular(lambda: Drift(size, ahead), [0.0] * (size + 1), gamma=0.9)
    report = deep.check(agent, rollouts=2)
    assert report.rmse == pytest.approx(truth, rel=0.12)
    assert (report.intervals["state_rmse"].low > truth) == ahead
    assert "cannot tell" in str(report)


class Game:
    def __init__(self, seed):
        self.rng, self.turns = np.random.default_rng(seed), 0


class Coins(gym.Env):
    """Fair coins, from a generator that each reset makes anew inside another object. V is 0."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.game = Game(seed)
        return 0, {}

    def step(self, action):
        self.game.turns += 1
        return 0, self.game.rng.choice([-1.0, 1.0]), self.game.turns == 10, False, {}


def test_a_generator_inside_the_game_is_not_taken_for_state():
    found = deep.check(tabular(Coins, [0.305])).intervals
    assert_near(found["critic_rmse"], 0.305)
    assert found["critic_rmse"].high < 0.6
    assert found["hidden_spread"].low == 0


def test_no_reward_seen_is_no_bound():
    never = simulators.Simulator(
        simulators.model([(0, 0, 1 - 1e-9, 0, True), (0, 0, 1e-9, 1e9, True)], 0.9, 0), 5
    )
    report = deep.check(tabular(never.make, [0.0]), states=2)
    assert report.intervals["j"].high == report.intervals["critic_rmse"].high == np.inf
    assert report.to_json()["intervals"]["j"] == {"estimate": 0, "low": None, "high": None}


@pytest.mark.parametrize("scale", [1e160, 1e300, 1e-200])
@pytest.mark.parametrize("is_blurred", [False, True])
def test_extreme_rewards_give_the_same_relative_figures(scale, is_blurred):
    coin = simulators.HIDDEN_COIN

    def make(scale):
        mdp = replace(coin.mdp, reward=scale * coin.mdp.reward)
        return replace(coin, mdp=mdp, is_blurred=is_blurred).make

    agent = tabular(make(1), [0.0] * 3, gamma=0.9, normalise_observations=False)
    plain, scaled = (deep.check(agent, make(x), states=4) for x in (1, scale))
    for key, figure in plain.intervals.items():
        assert scaled.intervals[key].times(1 / scale) == pytest.approx(figure, abs=1e-6), key


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("scale", [1, 1e160, 1e-200])
@pytest.mark.parametrize(("noise", "name"), [(0.1, "critic-lag"), (4, "undecided")])
def test_extreme_rewards_give_the_same_diagnosis(scale, noise, name):
    def make(scale):  # V is 1, and the critic says 0.
        rows = [(0, 0, 0.5, scale * (1 + side * noise), True) for side in (-1, 1)]
        return simulators.Simulator(simulators.model(rows, 0.9, 0), 5).make

    assert deep.check(tabular(make(1), [0.0]), make(scale), states=8).diagnosis.name == name


def test_a_check_uses_the_agents_threads_and_gives_the_callers_back():
    seen, before = set(), torch.get_num_threads()

    def make():
        return gym.wrappers.TransformReward(
            gym.make("Pendulum-v1"), lambda r: seen.add(torch.get_num_threads()) or r
        )

    agent = deep.train("sac", make, 1, gamma=0.3, time_limit=5, **small("sac"))
    torch.set_num_threads(2)
    try:
        deep.check(agent, states=2)
        assert (seen, torch.get_num_threads()) == ({1}, 2)
    finally:
        torch.set_num_threads(before)


def test_values_run_past_the_time_limit_and_returns_stop_at_it(tmp_path):
    agent = deep.train("a2c", TREADMILL, 20, **small("a2c"))
    report = deep.check(agent, hidden(TREADMILL, 3), states=2)
    assert (report.intervals["return"].estimate, report.cut_share) == (3, 1)
    assert report.j == pytest.approx(10, rel=1e-3)
    assert report.rmse == pytest.approx(10 - agent.values()[0], abs=0.01)
    assert report.intervals["j"].low < 10 < report.intervals["j"].high
    assert "all returns were equal" in str(report)
    assert report.to_json()["kind"] == "monte-carlo"
    assert report.plot().axes[0].lines[0].get_xydata()[0] == pytest.approx(
        [10 * (1 - 0.9**66), agent.values()[0]]
    )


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
