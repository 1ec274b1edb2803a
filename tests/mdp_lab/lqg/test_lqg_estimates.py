"""Advantage estimates and their gradients on LQG systems, against samples and closed forms."""

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss

import mdp_lab as ml
from mdp_lab import lqg

SYSTEM = lqg.LQG(
    [[0.6, 0.3], [-0.2, 0.5]],
    [[0.4, 0.1], [0.0, 0.5]],
    [[1, 0.2], [0.2, 0.5]],
    0.3,
    gamma=0.6,
    noise=[[0.1, 0.03], [0.03, 0.2]],
    initial_mean=[0.5, -0.2],
    initial_covariance=0.2,
)
POLICY = lqg.LinearGaussian([[-0.3, 0.1], [0.2, -0.4]], std=[0.5, 0.8], offset=[0.2, -0.1])
CRITIC = np.array([[-0.7, 0.3, 0.2], [0.1, -1.2, -0.3], [0.2, 0.0, 0.4]])


def play(system, policy, critic, s, noises, shocks):
    """TD errors, [T, N], and scores, [T, N, D], for given standard noises of the action and state shocks."""

    def value(s):
        x = np.column_stack([s, np.ones(len(s))])
        return np.vecdot(x @ critic, x)

    deltas, scores = [], []
    for e, shock in zip(noises, shocks, strict=True):
        a = policy.mean(s) + policy.std * e
        after = s @ system.dynamics.T + a @ system.control.T + shock
        cost = np.vecdot(s @ system.state_cost, s) + np.vecdot(a @ system.action_cost, a)
        deltas.append(system.gamma * value(after) - value(s) - cost)
        pull = e / policy.std
        scores.append(np.hstack([(pull[:, :, None] * s[:, None]).reshape(len(s), -1), pull, e**2 - 1]))
        s = after
    return np.array(deltas), np.array(scores)


def gradients(deltas, scores, gamma, lam):
    t = np.arange(len(deltas))
    advantages = np.triu((gamma * lam) ** np.abs(t - t[:, None])) @ deltas
    return np.einsum("t,tn,tnd->nd", gamma**t, advantages, scores)


def draws(count, steps=24):
    rng = np.random.default_rng(0)
    starts = rng.multivariate_normal(SYSTEM.initial_mean, SYSTEM.initial_covariance, count)
    return (
        starts,
        rng.normal(size=(steps, count, 2)),
        rng.multivariate_normal([0, 0], SYSTEM.noise, (steps, count)),
    )


def assert_sampled(samples, exact):
    assert (np.abs(samples.mean(axis=0) - exact) <= 4.5 * samples.std(axis=0) / len(samples) ** 0.5).all()


@pytest.mark.parametrize(
    ("estimator", "lam", "window"), [(ml.GAE(0.8), 0.8, 24), (ml.TD(), 0, 1), (ml.NStep(3), 1, 3)]
)
def test_an_estimate_has_the_moments_of_its_samples(estimator, lam, window):
    starts, noises, shocks = draws(40_000, window)
    starts[:], noises[0] = [1.0, -0.5], [0.7, -1.1]
    deltas, _ = play(SYSTEM, POLICY, CRITIC, starts, noises, shocks)
    samples = (SYSTEM.gamma * lam) ** np.arange(window) @ deltas
    at = starts[0], POLICY.mean(starts[0]) + POLICY.std * noises[0, 0]
    exact = ml.moments(SYSTEM, POLICY, estimator, CRITIC)
    assert_sampled(samples, exact.mean(*at))
    assert_sampled((samples - exact.mean(*at)) ** 2, exact.variance(*at))
    assert max(exact.error_bound(*at)) < 1e-9


def test_a_gradient_has_the_moments_of_its_samples():
    samples = gradients(*play(SYSTEM, POLICY, CRITIC, *draws(60_000)), SYSTEM.gamma, 0.8)
    exact = ml.gradient_moments(SYSTEM, POLICY, ml.GAE(0.8), CRITIC)
    assert_sampled(samples, exact.mean)
    assert_sampled(np.sum((samples - exact.mean) ** 2, axis=1), exact.variance)
    assert exact.variance_error_bound < 1e-8 * exact.variance


@pytest.mark.parametrize("lam", [0, 0.7, 1])
def test_a_gradient_matches_quadrature_where_late_steps_do_not_matter(lam):
    """Five nodes are exact up to degree 9. The seventh step is left out, and weighs gamma^6."""
    system = lqg.LQG(0.9, 0.7, 1, 0.4, gamma=0.02, initial_mean=0.8, initial_covariance=0)
    policy, critic = lqg.LinearGaussian(-0.5, 0.6, 0.3), np.array([[-2.0, 0.4], [0.4, 1.0]])
    nodes, weights = hermegauss(5)
    grid = np.indices((5,) * 6).reshape(6, -1)
    chance = np.prod(weights[grid] / weights.sum(), axis=0)
    steps = play(system, policy, critic, np.full((5**6, 1), 0.8), nodes[grid][..., None], np.zeros(6))
    samples = gradients(*steps, system.gamma, lam)
    exact = ml.gradient_moments(system, policy, ml.GAE(lam), critic)
    np.testing.assert_allclose(exact.mean, chance @ samples, rtol=1e-8)
    assert exact.variance == pytest.approx(chance @ np.sum((samples - exact.mean) ** 2, axis=1), rel=1e-8)


@pytest.mark.parametrize("gamma", [0, 0.9, 0.999])
@pytest.mark.parametrize(("estimator", "critic"), [(ml.GAE(0.9), None), (ml.MonteCarlo(), CRITIC)])
def test_an_exact_critic_or_whole_returns_leave_no_bias(gamma, estimator, critic):
    system = SYSTEM.with_gamma(gamma)
    found = ml.gradient_moments(system, POLICY, estimator, critic)
    slack = np.linalg.norm(lqg.evaluate(system, POLICY).gradient_error_bound.flat)
    assert found.bias <= found.mean_error_bound + slack < 1e-5 * np.linalg.norm(found.truth)
    assert ml.moments(system, POLICY, estimator, critic).summary()["action_bias"] < 1e-6


def test_the_td_error_of_a_scalar_system_has_its_closed_form():
    system = lqg.LQG(0.9, 0.5, gamma=0.8, noise=0.3)
    exact, s, a = ml.moments(system, -0.4, ml.TD(), critic=-2), np.array([[1.5], [0.0]]), np.array([0.2])
    after = 0.9 * s[:, 0] + 0.5 * 0.2
    np.testing.assert_allclose(exact.mean(s, a), s[:, 0] ** 2 - 0.04 - 1.6 * (after**2 + 0.3))
    np.testing.assert_allclose(exact.variance(s, a), 1.6**2 * (4 * after**2 * 0.3 + 2 * 0.3**2))
    assert "TD()" in str(exact)


def test_an_entropy_bonus_pulls_on_log_std_alone():
    plain, bonus = (ml.gradient_moments(SYSTEM, POLICY, ml.TD(), entropy=weight) for weight in (0, 0.2))
    np.testing.assert_allclose(bonus.mean - plain.mean, [0] * 6 + [0.5] * 2, atol=1e-12)
    assert bonus.variance == plain.variance


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"critic": np.zeros(2)}, "quadratic form"),
        ({"estimator": ml.Retrace()}, "takes GAE"),
        ({"estimator": ml.NStep(3)}, "no window"),
        ({"rollout": 8}, "rollout"),
        ({"discount_visits": False}, "never ends"),
        ({"policy": POLICY.gain}, "random action"),
        ({"mdp": lqg.LQG(1.2 * np.eye(2), np.zeros((2, 2)), gamma=0.6)}, "may diverge"),
        (
            {
                "mdp": lqg.LQG(np.eye(30), np.ones((30, 1)), gamma=0.5),
                "policy": lqg.LinearGaussian(np.zeros((1, 30)), 1),
            },
            "limit",
        ),
    ],
)
def test_what_has_no_certified_answer_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        ml.gradient_moments(**{"mdp": SYSTEM, "policy": POLICY, "estimator": ml.GAE(0.9)} | change)
