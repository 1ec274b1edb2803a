"""The closed forms against sampling, finite differences, quadrature and iteration."""

import itertools
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from mdp_lab import lqg
from mdp_lab.exact.errors import Uncertified, Unsolvable
from tests.support.rational import fractions, solve_exactly

SIZES = [(1, 1), (3, 2), (2, 3)]


def random_problem(n, m, gamma=0.8):
    """Nothing is symmetric, diagonal or centred unless it must be, so a transposed matrix shows."""
    rng = np.random.default_rng([n, m])

    def spread(size):
        root = rng.normal(size=(size, size))
        return root @ root.T / size + 0.1 * np.eye(size)

    system = lqg.LQG(
        0.3 * rng.normal(size=(n, n)),
        0.5 * rng.normal(size=(n, m)),
        spread(n),
        spread(m),
        gamma=gamma,
        noise=0.2 * spread(n),
        initial_mean=rng.normal(size=n),
        initial_covariance=spread(n),
    )
    policy = lqg.LinearGaussian(0.2 * rng.normal(size=(m, n)), rng.uniform(0.3, 1, m), rng.normal(size=m))
    return system, policy, rng


def sampled_returns(system, policy, states, rng, first_action=None):
    total = 0
    for t in range(70):
        actions = states @ policy.gain.T + policy.offset
        actions += policy.std * rng.normal(size=actions.shape)
        if t == 0 and first_action is not None:
            actions[:] = first_action
        cost = (states @ system.state_cost * states).sum(1) + (actions @ system.action_cost * actions).sum(1)
        total -= system.gamma**t * cost
        noise = rng.multivariate_normal(np.zeros(system.state_size), system.noise, len(states))
        states = states @ system.dynamics.T + actions @ system.control.T + noise
    return total


def errors_off(samples, value):
    return abs(samples.mean() - value) / (samples.std() / np.sqrt(len(samples)))


@pytest.mark.parametrize(("n", "m"), SIZES)
def test_v_q_and_j_agree_with_sampling(n, m):
    system, policy, rng = random_problem(n, m)
    truth, quiet = lqg.evaluate(system, policy), lqg.LinearGaussian(policy.gain, 0, policy.offset)
    state, action = rng.normal(size=n), rng.normal(size=m)
    here = np.tile(state, (8000, 1))
    starts = rng.multivariate_normal(system.initial_mean, system.initial_covariance, len(here))
    returns = sampled_returns(system, policy, starts, rng)
    assert errors_off(returns, truth.j) < 4 < errors_off(returns, lqg.evaluate(system, quiet).j)
    assert errors_off(sampled_returns(system, policy, here, rng), truth.v(state)) < 4
    after_action = sampled_returns(system, policy, here, rng, action)
    assert errors_off(after_action, truth.q(state, action)) < 4
    assert errors_off(after_action - truth.v(state), truth.advantage(state, action)) < 4


def test_the_environment_earns_the_exact_j():
    system, policy, rng = random_problem(3, 2, gamma=0.5)
    env, returns = lqg.to_gym(system, time_limit=14), np.zeros(1000)
    for episode in range(len(returns)):
        state, _ = env.reset(seed=episode)
        for t in range(14):
            action = policy.gain @ state + policy.offset + policy.std * rng.normal(size=2)
            state, reward, terminated, truncated, _ = env.step(action)
            returns[episode] += 0.5**t * reward
            assert (terminated, truncated) == (False, t == 13)
    assert errors_off(returns, lqg.evaluate(system, policy).j) < 4
    assert errors_off(returns, lqg.evaluate(system.with_gamma(0.6), policy).j) > 4


@pytest.mark.filterwarnings("ignore:.*Box")
def test_the_registered_environment_follows_gymnasiums_rules():
    env = gym.make("mdp_lab.lqg.env:LQG-v0").unwrapped
    check_env(env, skip_render_check=True)
    assert env.system.state_size == 2


def central_differences(function, point, h=1e-5):
    return [(function(point + step) - function(point - step)) / (2 * h) for step in h * np.eye(len(point))]


def parameters(policy):
    return np.concatenate([policy.gain.ravel(), policy.offset, np.log(policy.std)])


def policy_of(theta, n, m):
    return lqg.LinearGaussian(theta[: m * n].reshape(m, n), np.exp(theta[-m:]), theta[m * n : -m])


@pytest.mark.parametrize(("n", "m"), SIZES)
def test_gradient_and_slope_agree_with_finite_differences(n, m):
    system, policy, rng = random_problem(n, m)
    truth = lqg.evaluate(system, policy)
    expected = central_differences(lambda x: lqg.evaluate(system, policy_of(x, n, m)).j, parameters(policy))
    np.testing.assert_allclose(truth.gradient.flat, expected, rtol=1e-6)
    state, action = rng.normal(size=n), rng.normal(size=m)
    expected = central_differences(lambda a: truth.q(state, a), action)
    np.testing.assert_allclose(truth.slope(state, action), expected, rtol=1e-6)


@pytest.mark.parametrize(("n", "m"), SIZES)
def test_estimator_moments_agree_with_quadrature(n, m):
    """Five Gauss-Hermite nodes a coordinate are exact for these polynomials, of degree 8 at most."""
    system, policy, rng = random_problem(n, m)
    truth, theta, states = lqg.evaluate(system, policy), parameters(policy), rng.normal(size=(3, 1, n))
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    noise = np.array(list(itertools.product(nodes, repeat=m)))
    chance = np.prod(list(itertools.product(weights / weights.sum(), repeat=m)), axis=1) / len(states)
    actions = policy.mean(states) + policy.std * noise

    def log_density(x):
        moved = policy_of(x, n, m)
        return -(0.5 * ((actions - moved.mean(states)) / moved.std) ** 2 + np.log(moved.std)).sum(-1)

    def q_along_the_noise(x):
        moved = policy_of(x, n, m)
        return truth.q(states, moved.mean(states) + moved.std * noise)

    scores = np.array(central_differences(log_density, theta))
    estimates = {
        "score": scores * truth.q(states, actions),
        "score_with_baseline": scores * truth.advantage(states, actions),
        "reparameterised": np.array(central_differences(q_along_the_noise, theta)),
    }
    moments = lqg.estimator_moments(system, policy, states)
    for name, values in estimates.items():
        mean = (values * chance).sum((1, 2))
        np.testing.assert_allclose(moments.mean.flat, mean, rtol=1e-6)
        variance = (values**2 * chance).sum((1, 2)) - mean**2
        np.testing.assert_allclose(getattr(moments, name).flat, variance, rtol=1e-6)
    assert f"{moments.reparameterised.flat.sum():.6g}" in str(moments)


@pytest.mark.parametrize(("n", "m"), SIZES)
def test_policy_iteration_ends_at_the_riccati_gain(n, m):
    system, policy, _ = random_problem(n, m)
    best, truth = lqg.optimal(system), lqg.evaluate(system, policy)
    assert truth.j < best.j
    for _ in range(10):
        truth = lqg.evaluate(system, -np.linalg.solve(truth.curvature, truth.q_matrix[-m:, :n]))
    np.testing.assert_allclose(best.policy.gain, truth.policy.gain, atol=1e-10)
    np.testing.assert_allclose(best.gradient.flat, 0, atol=1e-9)


def test_the_unit_regulator_costs_the_golden_ratio():
    best = lqg.optimal(lqg.LQG(1, 1, gamma=1 - 1e-9))
    assert best.v([1.0]) == pytest.approx(-(1 + 5**0.5) / 2)
    assert best.policy.gain == pytest.approx((1 - 5**0.5) / 2)


def test_growth_is_refused_exactly_where_the_discount_stops_offsetting_it():
    system = lqg.LQG(1, 1, action_cost=0, gamma=0.25)
    assert lqg.evaluate(system, 0.9).v([1.0]) == pytest.approx(-1 / (1 - 0.25 * 1.9**2))
    for gain in (1.0, 1.5, -3.5):
        with pytest.raises(ValueError, match=r"no finite value.*below 2"):
            lqg.evaluate(system, gain)


MASS = lqg.double_integrator()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lqg.LQG(1, 1, gamma=1), r"gamma must be in \[0, 1\)"),
        (lambda: lqg.LQG([[1, np.nan], [0, 1]], [[0], [1]], gamma=0.9), r"dynamics\[0, 1\] is nan"),
        (lambda: lqg.LQG(np.eye(2), [[0, 1]], gamma=0.9), r"got \(2, 2\) and \(1, 2\)"),
        (lambda: lqg.LQG(np.eye(2), [0, 1], gamma=0.9), "control must be a matrix"),
        (lambda: lqg.LQG(1j, 1, gamma=0.9), "dynamics must be a number, not 1j"),
        (lambda: lqg.LQG(1, 1, -2, gamma=0.9), "state_cost .* eigenvalue -2"),
        (lambda: lqg.LQG(np.eye(2), np.eye(2), noise=[[1, 1], [0, 1]], gamma=0.9), "noise must be symmetric"),
        (lambda: lqg.optimal(lqg.LQG(2, 0, gamma=0.9)), "has no optimum"),
        (lambda: lqg.LinearGaussian(1, std=-1), r"std\[0\] is -1"),
        (lambda: lqg.evaluate(MASS, [[0], [0]]), r"here \(1, 2\), got \(2, 1\)"),
        (lambda: lqg.optimal(MASS).v([1, 2, 3]), r"states must have shape \[..., 2\]"),
        (lambda: lqg.estimator_moments(MASS, lqg.optimal(MASS).policy, [0, 0]), r"std\[0\] is 0"),
        (lambda: lqg.to_gym(MASS, time_limit=0), "time_limit"),
        (lambda: lqg.LQGEnv(MASS).step([np.inf]), "action must be finite"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def rational_j(system, gain):
    """By solving for the n^2 entries of V in fractions. No noise, and the start's covariance is I."""
    a, b, q, r, k = map(
        fractions, (system.dynamics, system.control, system.state_cost, system.action_cost, gain)
    )
    loop = (a + b @ k).T
    v = solve_exactly(Fraction(system.gamma) * np.kron(loop, loop), -(q + k.T @ r @ k).ravel())
    return sum(v[:: len(a) + 1])


@pytest.mark.parametrize("seed", range(12))
def test_j_is_within_its_bound_for_lopsided_systems(seed):
    rng = np.random.default_rng(seed)
    dynamics = np.triu(rng.normal(size=(3, 3)) * 10.0 ** (seed % 4), 1) + np.diag(rng.uniform(-1, 1, 3))
    turn = (
        np.linalg.qr(rng.normal(size=(3, 3)))[0] if seed % 4 < 2 else np.diag(10.0 ** rng.integers(-6, 6, 3))
    )
    cost = np.diag(10.0 ** rng.integers(-8, 8, 3))
    system = lqg.LQG(turn @ dynamics @ np.linalg.inv(turn), turn @ rng.normal(size=(3, 1)), cost, gamma=0.99)
    for found in lqg.evaluate(system, np.zeros((1, 3))), lqg.optimal(system):
        assert (
            abs(Fraction(found.j) - rational_j(system, found.policy.gain))
            <= found.error_bound
            < -1e-4 * found.j
        )


def test_a_state_that_swells_before_it_fades():
    dynamics, gain = -0.99 * np.eye(10) + np.eye(10, k=1), np.zeros((1, 10))
    power, j = np.eye(10), 0.0
    for t in range(5000):
        power, j = power @ dynamics, j - 0.99**t * np.sum(power**2)
    found = lqg.evaluate(lqg.LQG(dynamics, np.ones((10, 1)), gamma=0.99), gain)
    assert abs(found.j - j) <= found.error_bound < 1e-6 * -j
    assert found.j == pytest.approx(-4.04e33, rel=2e-3)
    assert np.trace(found.occupancy[:10, :10]) == pytest.approx(-j)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(10, 10)))[0]
    with pytest.raises(Unsolvable):
        lqg.evaluate(lqg.LQG(turn @ dynamics @ turn.T, np.ones((10, 1)), gamma=0.99), gain)


@pytest.mark.parametrize("scale", [1e-300, 1e-100, 1e100, 1e160, 1e300])
def test_scaled_costs_scale_every_figure_or_are_refused(scale):
    plain, scaled = (
        lqg.LQG([[1, 0.5], [0, 1]], [[0.1], [0.5]], c, c, noise=0.1, gamma=0.9) for c in (1, scale)
    )
    policy = lqg.LinearGaussian([[-0.3, -0.8]], 0.5, 0.1)
    ours, expected = lqg.evaluate(scaled, policy), lqg.evaluate(plain, policy)
    assert ours.j / scale == pytest.approx(expected.j)
    assert (abs(ours.gradient.flat - scale * expected.gradient.flat) <= ours.gradient_error_bound.flat).all()
    assert ours.gradient_error_bound.flat.max() < 1e-9 * scale
    assert lqg.optimal(scaled).policy.gain == pytest.approx(lqg.optimal(plain).policy.gain)
    if 1e-140 < scale < 1e140:
        found, expected = (lqg.estimator_moments(system, policy, [1, 2]) for system in (scaled, plain))
        assert found.score.flat / scale**2 == pytest.approx(expected.score.flat, rel=found.error_bound)
    else:
        with pytest.raises(Uncertified):
            lqg.estimator_moments(scaled, policy, [1, 2])


def test_a_direction_that_costs_nothing_is_worth_exactly_nothing():
    system = lqg.LQG(np.diag([0.5, 0.9]), [[1], [0]], np.diag([1, 0]), gamma=0.8)
    assert lqg.evaluate(system, [[0, 0]]).v([[0, 3], [1, 3]]) == pytest.approx([0, -1.25], rel=1e-12, abs=0)
    assert lqg.optimal(system).policy.gain[0, 1] == pytest.approx(0)
    assert lqg.evaluate(lqg.LQG(0.5, 1, 0, 0, gamma=0.9), 0).j == 0
