"""Checks on models with observations, legal actions or a clock."""

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.checking.noise import Learning
from mdp_lab.checking.own_target import OwnTarget

LAKE = ml.from_gym("FrozenLake-v1", gamma=0.9)
ROWS = np.arange(16) // 4
FOGGY = LAKE.with_observations(ROWS)
BLIND = np.array([[1, 5, 2, 2], [4, 3, 2, 1], [1, 4, 4, 1], [1, 2, 6, 1]])[ROWS] / 10


def treadmill(steps, gamma=0.99):
    """A reward of 1 at each step, and a clock that the agent does not see."""
    one = ml.MDP.from_outcomes([0], [0], [0], 1, 1, gamma=gamma, observations=[0])
    return ml.with_clock(one, steps)


def test_the_best_critic_weights_states_as_training_meets_them():
    values = (1 - 0.99 ** np.arange(200, 0, -1)) / 0.01
    report = ml.check(treadmill(200), lambda x: 0, lambda x: values.mean() + 2)
    assert values.mean() == pytest.approx(57.13, abs=0.005)
    assert report.rmse == pytest.approx(2)
    spread = np.sqrt(np.average((values - values.mean()) ** 2, weights=0.99 ** np.arange(200)))
    assert report.hidden_spread == pytest.approx(spread)
    assert "hidden spread" in str(report)


def test_a_critic_that_sees_the_state_is_compared_with_the_states_values():
    report = ml.check(FOGGY, BLIND, ml.evaluate(LAKE, BLIND).v)
    assert (report.rmse, report.hidden_spread) == pytest.approx((0, 0), abs=1e-12)
    assert "only an upper bound" in str(report)


@pytest.mark.parametrize("value", [100, 1 / (1 - 0.99 * 199 / 200)], ids=["bootstraps", "stops"])
def test_neither_way_of_treating_a_clock_is_blamed(value):
    report = ml.check(treadmill(200), lambda x: 0, lambda x: value, estimator=ml.TD())
    assert report.rmse > 5
    assert (report.lag, report.faults) == (pytest.approx(0, abs=1e-4), ())
    assert "the time limit is part of the task" in str(report)


def test_a_critic_that_sees_the_clock_may_bootstrap_too():
    seen = treadmill(20).with_observations(None)
    assert ml.check(seen, np.zeros(20, int), np.full(20, 100.0)).faults == ()


@pytest.mark.parametrize(("limit", "bootstrap"), [(None, True), (6, True), (6, False)])
@pytest.mark.parametrize("estimator", [ml.TD(), ml.GAE(0.7), ml.MonteCarlo(), ml.NStep(3)])
def test_the_fixed_point_is_that_of_one_feature_for_each_observation(estimator, limit, bootstrap):
    expected = ml.fixed_point(
        LAKE, BLIND, estimator, features=np.eye(4)[ROWS], time_limit=limit, bootstrap=bootstrap
    )
    own = OwnTarget(FOGGY, BLIND, np.zeros(16), ROWS, Learning(estimator, estimator), limit)
    np.testing.assert_allclose(own.fixed_point(FOGGY, None, not bootstrap), expected.values, atol=1e-6)


def test_a_rollout_of_one_step_makes_any_target_td():
    learning = Learning(ml.GAE(1), ml.GAE(1), rollout=1)
    found = OwnTarget(FOGGY, BLIND, np.zeros(16), ROWS, learning, None).fixed_point(FOGGY)
    np.testing.assert_allclose(found, ml.fixed_point(LAKE, BLIND, features=np.eye(4)[ROWS]).values, atol=1e-6)


def test_a_fault_is_named_against_the_critics_own_fixed_point():
    model = ml.zoo.random_model(30, 2, gamma=0.9, seed=1)
    ids, policy = np.arange(30) // 3, ml.uniform_policy(model)

    def checked(gamma):
        critic = ml.fixed_point(model.with_gamma(gamma), policy, features=np.eye(10)[ids]).values
        return ml.check(model.with_observations(ids), policy, critic, estimator=ml.TD())

    sound = checked(0.9)
    assert sound.lag < 1e-4 < sound.rmse
    assert (sound.faults, checked(0.5).faults) == ((), ("wrong-gamma",))


def test_the_gradient_is_that_of_a_softmax_for_each_observation():
    def j(logits):
        return ml.evaluate(LAKE, (np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True))[ROWS]).j

    logits = np.log(BLIND[::4])
    slopes = [(j(logits + step) - j(logits - step)) / 2e-5 for step in 1e-5 * np.eye(16).reshape(16, 4, 4)]
    report = ml.check(FOGGY, lambda row: BLIND[4 * row], lambda row: 0.1 * row)
    assert report.gradient_error.true_norm == pytest.approx(np.linalg.norm(slopes), rel=1e-6)


def test_the_noise_of_a_large_model_has_an_interval_that_holds_the_exact_one(monkeypatch):
    model = ml.zoo.random_model(60, 3, gamma=0.9, seed=0)
    arguments = model, ml.uniform_policy(model), np.zeros(60)
    exact = ml.check(*arguments).gradient_error
    monkeypatch.setattr("mdp_lab.checking.noise.MOST_WORK", 0)
    projected = ml.check(*arguments).gradient_error
    low, high = projected.noise_range
    assert 0.9 * exact.noise < low < exact.noise < high < 1.1 * exact.noise
    assert (projected.bias, projected.true_norm) == pytest.approx((exact.bias, exact.true_norm))


@pytest.mark.parametrize("is_q", [False, True])
@pytest.mark.parametrize("temperature", [0, 0.1])
def test_an_illegal_action_counts_for_nothing(is_q, temperature):
    """The model with a third action that is never legal is the model with two."""
    two = ml.zoo.random_model(6, 2, gamma=0.9, seed=0)
    three = ml.MDP.from_outcomes(
        *two.columns.values(), 0.9, two.initial, legal="listed", action_names=["a", "b", "c"]
    )
    critic = np.random.default_rng(0).random((6, 2) if is_q else 6)
    wide = np.column_stack([critic, np.full(6, 1e6)]) if is_q else critic
    plain = ml.check(two, ml.uniform_policy(two), critic, temperature=temperature).to_json()
    masked = ml.check(
        three, lambda state, legal: legal / legal.sum(), wide, temperature=temperature
    ).to_json()
    for name in "j", "rmse", "optimal_j", "gradient_cosine", "advantage_error", "gradient_error":
        assert masked[name] == pytest.approx(plain[name])
    assert masked["diagnosis"] == plain["diagnosis"]
    with pytest.raises(ValueError, match="illegal"):
        ml.check(three, lambda state: [0.2, 0.3, 0.5])


def test_j_says_what_it_is_over():
    model = ml.MDP.from_outcomes([0], [0], [0], 1, 1, True, j_over="200 sampled starts")
    assert "over 200 sampled starts" in str(ml.check(model, [0]))
