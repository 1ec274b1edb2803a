import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mdp_lab import zoo
from mdp_lab.estimators.descriptions import GAE, TD, Estimator, MonteCarlo, NStep, Retrace, td_error
from mdp_lab.exact.fixed_points import fixed_point, time_limit_fixed_point
from mdp_lab.exact.moments import target_moments
from mdp_lab.exact.values import evaluate
from mdp_lab.model.policies import uniform_policy
from mdp_lab.sampling.batch import Batch
from mdp_lab.sampling.prediction import evaluate_by_resets, fit_values, td_lambda
from mdp_lab.sampling.sampler import sample_episodes, sample_rollout
from mdp_lab.zoo.classic import baird_features
from tests.support.paths import assert_close, model, small_case

FEATURES = np.array([[1.0, 0.0], [1.0, 1.0], [-0.5, 2.0]])
TREADMILL = model(0, 0, 0, 1, 1, gamma=0.99)


def transitions(states, rewards, next_states, terminated):
    states, terminated = np.array(states), np.array(terminated, dtype=bool)
    return Batch(states, 0 * states, np.array(rewards), np.array(next_states), terminated, terminated & False)


def errors_from(expected, fits):
    """How many standard errors the mean of independent fits is from `expected`, at the worst state."""
    return np.max(np.abs(np.mean(fits, axis=0) - expected) / np.std(fits, axis=0, ddof=1)) * math.sqrt(
        len(fits)
    )


def test_resets_find_v_within_the_exact_standard_error():
    mdp, policy, behaviour, *_ = small_case(0, "ring")
    exact = target_moments(mdp, policy, MonteCarlo())
    found = evaluate_by_resets(mdp, policy, 100_000, seed=0)
    error = np.sqrt(exact.variance / 100_000)
    assert np.max(np.abs(found - exact.truth) / error) < 4
    assert np.max(np.abs(found - evaluate(mdp, behaviour).v) / error) > 4


def test_resets_follow_an_endless_episode_until_its_discount_fades_or_its_limit():
    assert_close(evaluate_by_resets(TREADMILL, [0], 2), [100])
    assert_close(evaluate_by_resets(TREADMILL, [0], 2, time_limit=1500), [100 * (1 - 0.99**1500)])


def test_td_shares_across_a_crossing_what_monte_carlo_cannot():
    """White (0) and magenta (1) both lead to blue (2), which wins once and loses once."""
    batch = transitions([0, 2, 1, 2], [0, 1, 0, -1], [2, 3, 2, 3], [0, 1, 0, 1])
    assert_close(fit_values(batch, 4, MonteCarlo(), 1), [1, -1, 0, 0])
    assert_close(fit_values(batch, 4, TD(), 1), [0, 0, 0, 0])


def test_batch_td_is_the_value_of_the_empirical_model():
    mdp = zoo.random_model(states=30, actions=2, seed=0, termination=0.02, gamma=0.99)
    batch = sample_rollout(mdp, np.full((30, 2), 0.5), 2000, 3, seed=0)
    here, there, rewards, ends = (
        column.ravel()
        for column in (batch.observations, batch.next_observations, batch.rewards, batch.terminated)
    )
    empirical = model(here, 0, there, 1 / np.bincount(here)[here], rewards, ends, gamma=0.99)
    assert_allclose(fit_values(batch, 30, TD(), 0.99), evaluate(empirical, [0] * 30).v, atol=1e-8)


def test_td_reaches_the_start_of_a_long_undiscounted_episode():
    states = np.arange(20_000)
    batch = transitions(states, 1 + 0 * states, np.roll(states, -1), states == 19_999)
    assert_close(fit_values(batch, 20_000, TD(), 1), 20_000 - states)


@pytest.mark.parametrize("estimator", [TD(), NStep(2), GAE(0.6), MonteCarlo()])
def test_linear_fits_scatter_around_their_fixed_point(estimator):
    mdp, policy, *_ = small_case(1, "ring")
    fits = [
        fit_values(sample_episodes(mdp, policy, 5000, seed=seed), FEATURES, estimator, 0.9)
        for seed in range(20)
    ]
    assert errors_from(fixed_point(mdp, policy, estimator, features=FEATURES).values, fits) < 4
    assert errors_from(evaluate(mdp, policy).v, fits) > 10


def test_traces_scatter_around_the_fixed_point_of_their_own_lambda():
    mdp, policy, *_ = small_case(1, "ring")
    lr = 3 / (30 + np.arange(50_000))
    fits = [
        td_lambda(sample_rollout(mdp, policy, 50_000, seed=seed), FEATURES, 0.9, 0.9, lr)
        for seed in range(20)
    ]
    assert errors_from(fixed_point(mdp, policy, GAE(0.9), features=FEATURES).values, fits) < 4
    assert errors_from(fixed_point(mdp, policy, TD(), features=FEATURES).values, fits) > 4


def test_traces_by_hand_and_never_across_an_end():
    batch = transitions([0, 1, 2], [0, 4, 8], [1, 2, 0], [0, 1, 1])
    assert_close(td_lambda(batch, 3, gamma=0.5, lam=0.5, lr=0.5), [0.5, 2, 4])
    assert_close(td_lambda(batch, 3, 0.5, 0.5, 0.5, ratios=[3, 2, 1]), [3, 4, 4])
    side_by_side = transitions([[0, 1]], [[0, 4]], [[2, 2]], [[0, 0]])
    assert_close(td_lambda(side_by_side, 3, 0.5, 0.5, 0.5), [0, 2, 0])


@pytest.mark.parametrize(
    "features", [3, 2 * np.eye(3), [[1, 2], [0, 1], [3, 1]], np.arange(12).reshape(3, 4) / 9]
)
def test_traces_go_on_from_their_own_result(features):
    steps = [0, 1, 2], [1, 4, 8], [1, 2, 0], [0, 0, 1]
    once, twice = transitions(*steps), transitions(*(2 * column for column in steps))
    first = td_lambda(once, features, 0.9, 0.5, 0.05)
    assert td_lambda(once, features, 0.9, 0.5, 0, start=first).tolist() == first.tolist()
    second = td_lambda(once, features, 0.9, 0.5, 0.05, start=first)
    assert_close(second, td_lambda(twice, features, 0.9, 0.5, 0.05))


def test_a_limit_flagged_as_termination_leads_to_its_fixed_point():
    batch = sample_episodes(TREADMILL, [0], 3, time_limit=10)
    assert_close(fit_values(batch, 1, GAE(0.9), 0.99), [100])
    flagged = replace(batch, terminated=batch.truncated)
    assert_close(
        fit_values(flagged, 1, GAE(0.9), 0.99), time_limit_fixed_point(TREADMILL, [0], 10, GAE(0.9)).values
    )


def test_off_policy_td_diverges_on_bairds_example():
    batch = sample_rollout(zoo.baird(), [[6 / 7, 1 / 7]] * 7, 5000, seed=0)
    options = {"gamma": 0.99, "lam": 0, "lr": 0.01, "start": baird_features() @ [1, 1, 1, 1, 1, 1, 10, 1]}
    assert np.abs(td_lambda(batch, baird_features(), ratios=7 * batch.actions, **options)).min() > 1000
    assert np.abs(td_lambda(batch, baird_features(), **options)).max() < 10


ONE_STEP = transitions([1], [1], [1], [0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate_by_resets(TREADMILL.with_gamma(1), [0], 1), "state 0 never ends"),
        (lambda: fit_values(ONE_STEP, 1, TD(), 0.9), r"observations\[0\] is 1"),
        (lambda: fit_values(ONE_STEP, 2, Retrace(), 0.9), "takes a Q critic"),
        (lambda: fit_values(ONE_STEP, [1, 2], TD(), 0.9), r"features has shape \(2,\)"),
        (lambda: fit_values(ONE_STEP, 2, TD(), 1), "does not settle"),
        (lambda: fit_values(transitions([0.5], [1], [1], [0]), 2, TD(), 0.9), "as integers"),
        (lambda: td_lambda(ONE_STEP, 2, 0.9, 2, 0.1), "lam must be"),
        (lambda: td_lambda(ONE_STEP, 2, 0.9, 0, -0.1), r"lr\[0\] is -0.1"),
        (lambda: td_lambda(ONE_STEP, 2, 0.9, 0, 0.1, start=[1]), "start must be 2"),
        (lambda: td_lambda(ONE_STEP, [[1], [1]], 0.9, 0, 0.1, start=[1, 2]), "features can represent"),
        (lambda: td_lambda(sample_rollout(TREADMILL, [0], 500), 1, 0.5, 0, 100), "diverged"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_reward_changes_neither_the_fit_nor_its_cost(unit):
    calls = []

    class Counted(Estimator):
        def rest(self, step):
            calls.append(1)
            return td_error(step), 0.5 * step.gamma

    mdp = zoo.forest()
    batch = sample_rollout(mdp, uniform_policy(mdp), 200, seed=0)
    plain, cost = fit_values(batch, 3, Counted(), mdp.gamma), len(calls)
    scaled = fit_values(replace(batch, rewards=unit * batch.rewards), 3, Counted(), mdp.gamma)
    assert_allclose(scaled / unit, plain, rtol=1e-9)
    assert len(calls) - cost <= 2 * cost
