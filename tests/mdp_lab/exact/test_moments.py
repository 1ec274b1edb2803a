import math
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

from mdp_lab.estimators.descriptions import GAE, TD, Estimator, MonteCarlo, NStep, Retrace, VTrace, td_error
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.moments import moments, target_moments
from mdp_lab.model.transforms import with_death_state
from tests.support.paths import (
    SHAPES,
    assert_close,
    cases,
    enumerate_paths,
    forward_estimates,
    model,
    small_case,
    true_q,
)

ON_POLICY = [MonteCarlo(), TD(), NStep(1), NStep(2), NStep(5), GAE(0.7), GAE(0.9, window=3)]
OFF_POLICY = [GAE(0.7), VTrace(), VTrace(0.8, 1.2, 0.9), VTrace(0.5, math.inf, math.inf), Retrace(0.9)]
TREADMILL = model([0, 0], [0, 1], [0, 0], 1, 1, gamma=0.9)


@settings(max_examples=15)
@given(cases)
def test_on_policy_moments_match_enumeration(case):
    mdp, policy, critic = case.mdp, case.policy, case.critic
    paths, q = enumerate_paths(mdp, policy), true_q(mdp, policy)
    v = (policy * q).sum(1)
    for estimator in ON_POLICY:
        estimates = forward_estimates(paths, estimator, critic, policy, start=0)
        mean, variance = paths.given_start(estimates)
        m = moments(mdp, policy, estimator, critic)
        assert_close(m.mean, mean)
        assert_close(m.variance, variance)
        assert_close(m.bias, mean - q + v[:, None])
        assert_close(m.mse(4), (mean - q + v[:, None]) ** 2 + variance / 4)
        mean, variance = paths.given_start(estimates + critic[paths.state[:, 0]], by_action=False)
        target = target_moments(mdp, policy, estimator, critic)
        assert_close(target.bias, mean - v)
        assert_close(target.variance, variance)


@settings(max_examples=15)
@given(cases)
def test_off_policy_moments_match_enumeration(case):
    mdp, policy, behaviour = case[:3]
    paths = enumerate_paths(mdp, behaviour)
    for estimator in OFF_POLICY:
        critic = case.q_critic if estimator.q_critic else case.critic
        estimates = forward_estimates(paths, estimator, critic, policy, behaviour, start=0)
        m = moments(mdp, policy, estimator, critic, behaviour)
        assert_close((m.mean, m.variance), paths.given_start(estimates))


@pytest.mark.parametrize("shape", SHAPES)
def test_vtrace_target_is_the_papers_sum(shape, monkeypatch):
    monkeypatch.setattr("mdp_lab.exact.terms.FEW_ROWS", 0)  # Take the large models' route.
    mdp, policy, behaviour, critic, *_ = small_case(1, shape)
    paths = enumerate_paths(mdp, behaviour)
    ratio = paths.ratio(policy, behaviour)
    delta = paths.reward + mdp.gamma * critic[paths.next_state] * paths.live - paths.at(critic)
    before = np.cumprod(np.column_stack([np.ones(len(ratio)), np.minimum(ratio, 0.9)[:, :-1]]), axis=1)
    targets = critic[paths.state[:, 0]] + (before * np.minimum(ratio, 1.1) * delta) @ paths.discounts(
        mdp.gamma
    )
    m = target_moments(mdp, policy, VTrace(1, 1.1, 0.9), critic, behaviour)
    assert_close((m.mean, m.variance), paths.given_start(targets, by_action=False))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("estimator", [GAE(0.8), NStep(2), NStep(9), TD(), Retrace()])
def test_a_rollout_mixes_its_positions(shape, estimator):
    case = small_case(2, shape)
    mdp, policy, behaviour = case[:3]
    critic = case.q_critic if estimator.q_critic else case.critic
    paths = enumerate_paths(mdp, behaviour, limit=4)
    cuts = [forward_estimates(paths, estimator, critic, policy, behaviour, cut, 0) for cut in (1, 2, 3, 4)]
    mean = np.mean([paths.given_start(cut)[0] for cut in cuts], axis=0)
    square = np.mean([paths.given_start(cut**2)[0] for cut in cuts], axis=0)
    m = moments(mdp, policy, estimator, critic, behaviour, rollout=4)
    assert_close((m.mean, m.variance), (mean, square - mean**2))


def test_the_oracle_tells_estimators_apart():
    mdp, policy, _, critic, *_ = small_case(3)
    paths = enumerate_paths(mdp, policy)
    m = moments(mdp, policy, GAE(0.7), critic)
    for other in GAE(0.7, window=4), GAE(0.7001):
        with pytest.raises(AssertionError):
            assert_close(
                m.variance, paths.given_start(forward_estimates(paths, other, critic, policy, start=0))[1]
            )


def test_a_users_estimator_with_negative_weights_and_a_window():
    @dataclass(frozen=True)
    class Alternating(Estimator):
        window: int | None

        def rest(self, step):
            return td_error(step), -0.8 * step.gamma

    mdp, policy, _, critic, *_ = small_case(4, "ring")
    paths = enumerate_paths(mdp, policy)
    delta = paths.reward + mdp.gamma * critic[paths.next_state] * paths.live - paths.at(critic)
    for window in None, 3:
        m = moments(mdp, policy, Alternating(window), critic)
        assert_close(
            (m.mean, m.variance), paths.given_start(delta[:, :window] @ paths.discounts(-0.72)[:window])
        )


def test_a_users_weight_may_depend_on_the_outcome(monkeypatch):
    monkeypatch.setattr("mdp_lab.exact.terms.FEW_ROWS", 0)

    class Wary(Estimator):
        def rest(self, step):
            return step.reward, 1 / (1 + abs(step.reward))

    mdp, policy, *_ = small_case(4, "acyclic")
    paths = enumerate_paths(mdp, policy)
    own = 1 / (1 + abs(paths.reward))
    m = moments(mdp, policy, Wary())
    assert_close(
        (m.mean, m.variance), paths.given_start((np.cumprod(own, axis=1) / own * paths.reward).sum(1))
    )


def test_gae_bias_has_its_closed_form_and_a_baseline_is_no_action_bias():
    mdp, policy, _, error, *_ = small_case(5, "ring")
    v = (policy * true_q(mdp, policy)).sum(1)
    live = mdp.live.toarray().reshape(3, 2, 3)
    carried = np.linalg.solve(np.eye(3) - 0.9 * 0.6 * np.einsum("sa,sat->st", policy, live), error)
    assert_close(moments(mdp, policy, GAE(0.6), v + error).bias, 0.9 * 0.4 * live @ carried - error[:, None])
    complete = moments(mdp, policy, MonteCarlo(), v + error)
    assert_close(complete.bias, np.repeat(-error[:, None], 2, axis=1))
    assert_close(complete.action_bias, np.zeros((3, 2)))


def test_the_exact_critic_leaves_no_bias():
    mdp, policy, behaviour, *_ = small_case(6, "ring")
    assert_close(moments(mdp, policy, GAE(0.3)).bias, np.zeros((3, 2)))
    assert_close(moments(mdp, policy, Retrace(), behaviour=behaviour).mean, true_q(mdp, policy))


def test_a_death_state_keeps_the_mean_and_adds_variance():
    plain = moments(TREADMILL, [0], MonteCarlo(), [0])
    mortal = moments(with_death_state(TREADMILL), [0, 0], MonteCarlo(), [0, 0])
    assert_close([plain.mean[0, 0], plain.variance[0, 0]], [10, 0])
    assert_close([mortal.mean[0, 0], mortal.variance[0, 0]], [10, 90])


@pytest.mark.parametrize("loop", [[1, 2], [2, 1]], ids=["absorbing", "swinging"])
def test_monte_carlo_ignores_the_critic_in_a_loop_that_never_ends(loop):
    mdp, arguments = (
        model([0, 1, 2], 0, [1, *loop], 1, [3, 0, 0], gamma=1),
        ([0, 0, 0], MonteCarlo(), [1, 5, 7]),
    )
    assert_close(moments(mdp, *arguments).mean, [[2], [-5], [-7]])
    assert_close(target_moments(mdp, *arguments).bias, 0)
    assert_close(moments(mdp, *arguments, rollout=1).mean[0], 3 + 5 - 1)


def test_unclipped_ratios_can_have_infinite_variance():
    unclipped, policy, uniform = VTrace(1, math.inf, math.inf), [[0.9, 0.1]], [[0.5, 0.5]]
    m = moments(TREADMILL, policy, unclipped, [0], uniform)
    assert_close(m.mean, [[10, 10]])
    assert (m.variance == math.inf).all()
    assert "std inf" in str(m)
    assert np.isfinite(moments(TREADMILL, policy, VTrace(), [0], uniform).variance).all()


def test_rounding_is_not_blown_up_into_infinite_variance():
    mdp = model([0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 0, 0], 1, [0.1, 0.1, 0.7, 0.7], gamma=0.97)
    m = moments(mdp, [[0.9, 0.1]] * 2, VTrace(1, math.inf, math.inf), behaviour=[[0.5, 0.5]] * 2)
    assert_close(m.variance, np.zeros((2, 2)))


def test_a_huge_variance_that_is_finite_is_found():
    """Only one run of 80 actions in 2^80 is on-policy, and it earns 1 with weight 2^80."""
    state, action = np.divmod(np.arange(162), 2)
    mdp = model(state, action, np.minimum(state + 1, 80), 1, 1.0 * (state == 80), state == 80, gamma=1)
    m = moments(mdp, [0] * 81, VTrace(1, math.inf, math.inf), np.zeros(81), np.full((81, 2), 0.5))
    assert_close([m.mean[0, 0], m.variance[0, 0]], [1, 2.0**80 - 1])


def test_infinite_variance_stays_with_the_pairs_that_lead_to_it():
    mdp = model([0, 0, 1, 1], [0, 1, 0, 1], 1, 1, 1, [True, False, False, False], gamma=0.9)
    m = moments(mdp, [[0.9, 0.1]] * 2, VTrace(1, math.inf, math.inf), [0, 0], [[0.5, 0.5]] * 2)
    assert m.variance.tolist() == [[0, math.inf], [math.inf, math.inf]]


def test_bootstrapping_can_add_variance():
    forks = model([0, 0, 1, 2], 0, [1, 2, 0, 0], [0.5, 0.5, 1, 1], 0, [0, 0, 1, 1], gamma=1)
    variances = [moments(forks, [0] * 3, GAE(lam), [0, 1, -1]).variance[0, 0] for lam in (0, 0.5, 1)]
    assert_close(variances, [1, 0.25, 0])


@settings(max_examples=10)
@given(cases)
def test_with_the_exact_critic_variance_rises_with_lambda(case):
    variances = [moments(case.mdp, case.policy, GAE(lam)).variance for lam in (0, 0.3, 0.7, 1)]
    assert np.diff(variances, axis=0).min() >= -1e-12


def test_bias_need_not_fall_with_n():
    chain = model([0, 1, 2, 3], 0, [1, 2, 3, 3], 1, 0, [0, 0, 0, 1], gamma=0.9)
    assert_close(
        [moments(chain, [0] * 4, NStep(n), [0, 0, 1, 0]).bias[0, 0] for n in (1, 2, 3)], [0, 0.81, 0]
    )


def test_a_small_variance_survives_a_large_mean():
    mdp = model([0, 0], 0, 0, 0.5, [1e8 - 1, 1e8 + 1], gamma=0.5)
    assert_allclose(moments(mdp, [0], MonteCarlo(), [0]).variance, 4 / 3, rtol=1e-6)


def test_summary_weights_by_visits():
    mdp = model([0, 1, 2], 0, [1, 1, 2], 1, 0, [0, 1, 1], gamma=0.5, initial=0)
    summary = moments(mdp, [0] * 3, MonteCarlo(), [3, 6, 100]).summary()
    assert_close(summary["bias"], math.sqrt((9 + 0.5 * 36) / 1.5))


class Broken(Estimator):
    def __init__(self, terms):
        self.terms = terms

    def rest(self, step):
        return self.terms


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((GAE(0.9), [1, 2]), {}, r"shape \(2,\)"),
        ((GAE(0.9), [[1, 2]]), {}, r"critic of GAE has shape \(1, 2\)"),
        ((Retrace(), [1]), {}, r"critic of Retrace has shape \(1,\)"),
        ((VTrace(), None, [[1, 0]]), {}, "never takes action 1 in state 0"),
        ((GAE,), {}, "expected an Estimator"),
        ((TD(),), {"rollout": 0}, "rollout must be"),
        ((Broken((math.nan, 0)),), {}, "Broken gives c = nan in state 0"),
        ((Broken(1.0),), {}, r"must return \(c, w\)"),
        ((Broken((1, 1)),), {}, "diverges at state 0"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        moments(TREADMILL, [[0.5, 0.5]], *arguments, **options)


def test_a_long_window_converges_and_an_absurd_one_is_refused():
    assert_close(moments(TREADMILL, [0], NStep(50_000), [0]).mean, [[10, 10]])
    with pytest.raises(TooLargeError, match="1,000,000,000 steps"):
        moments(TREADMILL, [0], NStep(10**9))
