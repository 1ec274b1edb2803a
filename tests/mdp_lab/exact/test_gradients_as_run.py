"""An entropy bonus, a lambda for each state, and rollouts, alone and together."""

import numpy as np
import pytest
from scipy.sparse import random_array

import mdp_lab as ml
from mdp_lab.exact.gradients.shared_work import product, sharing_solves
from tests.support.paths import (
    SHAPES,
    assert_close,
    enumerate_paths,
    model,
    score_forms,
    small_case,
    softmax_scores,
)

LAMS = np.array([0.9, 0.0, 0.6])


def forward_gae(paths, critic, lams, lengths):
    """At each step t, the sum of `lengths[t]` TD errors, weighted by the lambdas of the states entered."""
    gamma, estimates = paths.mdp.gamma, np.zeros(paths.real.shape)
    delta = paths.reward + gamma * critic[paths.next_state] * paths.live - paths.at(critic)
    for t, length in enumerate(lengths):
        traces = gamma * lams[paths.state[:, t : t + length]]
        traces[:, 0] = 1
        estimates[:, t] = np.vecdot(np.cumprod(traces, axis=1), delta[:, t : t + length])
    return estimates


def entropy_slopes(policy, scores):
    """[S, D], by a complex step along each weight."""
    moved = policy[..., None] * np.exp(1e-30j * scores)
    return -(moved * np.log(moved)).sum(axis=1).imag / 1e-30


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("lam", "window", "rollout"),
    [(0.8, None, None), (LAMS, None, None), (LAMS, 3, None), (LAMS, None, 3), (LAMS, 3, 5), (0, None, 2)],
)
@pytest.mark.parametrize("off_policy", [False, True])
def test_the_gradient_matches_enumeration(shape, lam, window, rollout, off_policy):
    case = small_case(5, shape)
    mdp, policy, behaviour, critic, *_ = case
    acting, kappa = (behaviour, 1) if off_policy else (policy, mdp.gamma)
    paths, estimator = enumerate_paths(mdp, acting), ml.GAE(lam, window)
    t, period = np.arange(paths.real.shape[1]), rollout or 999
    signals = [
        paths.ratio(policy, acting)
        * forward_gae(paths, critic, lam * np.ones(3), np.minimum((last - t) % period + 1, window or 999))
        for last in (range(rollout) if rollout else [-1])
    ]
    every = paths._replace(probability=np.tile(paths.probability, len(signals)) / len(signals))
    options = {"behaviour": acting, "rollout": rollout, "entropy": 0.7, "discount_visits": not off_policy}
    weights = ml.gradient_weights(mdp, policy, estimator, critic, **options)
    for given, table in score_forms(case):
        bonus = np.einsum(
            "pt,ptd->pd", paths.real * kappa**t, 0.7 * entropy_slopes(policy, table)[paths.state]
        )
        scores = paths.at(table)
        mean, variance = every.moments(
            np.vstack([np.einsum("pt,ptd->pd", x * kappa**t, scores) + bonus for x in signals])
        )
        exact = ml.gradient_moments(mdp, policy, estimator, critic, given, **options)
        assert_close(exact.mean, mean)
        assert_close(exact.variance, variance)
        assert_close(np.einsum("sa,sad->d", weights, table), mean)


class OwnTrace(ml.Estimator):
    def rest(self, step):
        return ml.td_error(step), step.gamma * LAMS[step.next_state]


@pytest.mark.parametrize("estimator", [ml.GAE(LAMS), ml.VTrace(LAMS), OwnTrace()])
def test_one_description_serves_samples_and_moments(estimator):
    mdp, policy, _, critic, *_ = small_case(1, "ring")
    paths = enumerate_paths(mdp, policy)
    expected = forward_gae(paths, critic, LAMS, [999] * paths.real.shape[1])
    steps = paths.reward, paths.at(critic), critic[paths.next_state], ~paths.live, ~paths.real
    found = ml.estimate(
        estimator, *(x.T for x in steps), mdp.gamma, states=paths.state.T, next_states=paths.next_state.T
    )
    assert_close(found.T, expected)
    exact = ml.moments(mdp, policy, estimator, critic)
    assert_close((exact.mean, exact.variance), paths.given_start(expected[:, 0]))


def test_retrace_takes_the_lambda_of_the_state_that_it_enters():
    steps = [0, 0, 1], [0] * 3, [0] * 3, [0] * 3, [0] * 3, 1
    assert_close(ml.estimate(ml.Retrace([0.9, 0.5, 0.2]), *steps, states=[0, 1, 2]), [0.1, 0.2, 1])


def test_a_bonus_that_never_ends_diverges():
    idle = model(0, [0, 1], 0, 1, 0, False, gamma=0.9)
    with pytest.raises(ml.Divergent):
        ml.gradient_moments(idle, [[0.3, 0.7]], ml.TD(), discount_visits=False, entropy=0.1)


def test_lambdas_that_do_not_fit_are_refused():
    mdp, policy, *_ = small_case(1)
    with pytest.raises(ValueError, match="4 entries, but the model has 3"):
        ml.moments(mdp, policy, ml.GAE([0.5] * 4))
    with pytest.raises(ValueError, match=r"lam\[1\]"):
        ml.GAE([0.5, 1.5])
    with pytest.raises(ValueError, match="next_states="):
        ml.estimate(ml.GAE(LAMS), [1], [0], [0], [0], [0])


def test_shared_work_changes_no_gradient():
    """Wide enough for the compiled products, and against explicit scores, which share nothing."""
    mdp = ml.zoo.random_model(330, actions=2, outcomes=3, termination=0.1)
    policy, critic = ml.uniform_policy(mdp), np.random.default_rng(0).normal(size=330)
    table, curve = softmax_scores(policy), ml.best_n(mdp, policy, critic, ns=[2, 5, 3])
    with sharing_solves():
        found = [ml.gradient_moments(mdp, policy, ml.GAE(lam), critic) for lam in (1, 0.5, 1)]
    estimators = *map(ml.NStep, (2, 5, 3)), *map(ml.GAE, (1, 0.5, 1))
    for gradient, estimator in zip([*curve.gradients, *found], estimators, strict=True):
        assert_close(gradient.variance, ml.gradient_moments(mdp, policy, estimator, critic, table).variance)


def test_a_wide_product_is_that_of_scipy():
    rng = np.random.default_rng(0)
    matrix, x = random_array((400, 400), density=0.015, format="csr", rng=rng), rng.normal(size=(400, 300))
    assert_close(product(matrix, x), matrix @ x)
    assert_close(product(matrix, x, x.copy()), matrix @ x + x)


def test_a_comparison_leaves_slow_gradients_to_the_patient(monkeypatch):
    monkeypatch.setattr("mdp_lab.comparison.build.QUICK_CURVES", 3)
    mdp, policy, *_ = small_case(1, "ring")
    hasty, patient = (ml.compare_estimators(mdp, policy, patient=waits) for waits in (False, True))
    assert hasty.gradients
    assert not hasty.curves
    assert any("--patient" in reason for reason in hasty.left_out)
    assert set(patient.curves) == {"lambda", "n"}


def test_rollouts_on_many_small_classes_match_one_of_them():
    mdp, policy, _, critic, *_ = small_case(3, "ring")
    shift, rows = np.arange(12).repeat(mdp.n_outcomes) * 3, np.tile(np.arange(mdp.n_outcomes), 12)
    moves = mdp.state[rows] + shift, mdp.action[rows], mdp.next_state[rows] + shift
    outcomes = mdp.probability[rows], mdp.reward[rows], mdp.terminated[rows]
    copies = model(*moves, *outcomes, gamma=mdp.gamma, initial=np.pad(mdp.initial, (0, 33)))
    found = ml.gradient_moments(copies, np.tile(policy, (12, 1)), ml.GAE(0.8), np.tile(critic, 12), rollout=3)
    assert_close(found.variance, ml.gradient_moments(mdp, policy, ml.GAE(0.8), critic, rollout=3).variance)
