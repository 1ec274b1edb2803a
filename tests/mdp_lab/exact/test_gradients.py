import math

import numpy as np
import pytest
from hypothesis import given, settings

from mdp_lab import from_gym, zoo
from mdp_lab.estimators.descriptions import GAE, TD, MonteCarlo, NStep, Retrace, VTrace
from mdp_lab.estimators.scan import estimate
from mdp_lab.exact.gradients.actor_critic import (
    gradient_moments,
    gradient_weights,
    softmax_ascent,
    true_gradient,
)
from mdp_lab.exact.gradients.tuning import best_lambda, best_n
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.values import evaluate
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import uniform_policy
from tests.support.paths import (
    SHAPES,
    assert_close,
    assert_gradient,
    cases,
    enumerate_paths,
    episode_gradients,
    forward_estimates,
    model,
    score_forms,
    small_case,
    softmax_scores,
)

TREADMILL = model([0, 0], [0, 1], [0, 0], 1, [1, 0], gamma=0.9)


@settings(max_examples=6)
@given(cases)
def test_gradient_moments_match_enumeration(case):
    mdp, policy, critic = case.mdp, case.policy, case.critic
    paths = enumerate_paths(mdp, policy)
    for estimator in MonteCarlo(), TD(), GAE(0.7), NStep(2), GAE(0.9, window=4):
        estimates = forward_estimates(paths, estimator, critic, policy)
        for (scores, table), discounted in zip(score_forms(case) * 2, [True, False] * 3, strict=True):
            exact = gradient_moments(mdp, policy, estimator, critic, scores, discounted)
            assert_gradient(exact, paths, episode_gradients(paths, estimates, table, mdp.gamma**discounted))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("estimator", [VTrace(0.9, 1.1, 0.8), Retrace(0.8), NStep(3)])
def test_off_policy_gradients_match_enumeration(shape, estimator):
    case = small_case(1, shape)
    mdp, policy, behaviour = case[:3]
    critic = case.q_critic if estimator.q_critic else case.critic
    paths = enumerate_paths(mdp, behaviour)
    estimates = forward_estimates(paths, estimator, critic, policy, behaviour)
    ratio = np.minimum(paths.ratio(policy, behaviour), getattr(estimator, "rho_max", math.inf))
    for correction, weight in {"none": 1, "action": ratio, "trajectory": np.cumprod(ratio, axis=1)}.items():
        for scores, table in score_forms(case)[:2]:
            exact = gradient_moments(
                mdp, policy, estimator, critic, scores, behaviour=behaviour, correction=correction
            )
            assert_gradient(exact, paths, episode_gradients(paths, weight * estimates, table, mdp.gamma))


def test_treating_the_steps_as_independent_is_caught():
    mdp, policy, _, critic, _, scores = small_case(2, "ring")
    paths = enumerate_paths(mdp, policy)
    signal = forward_estimates(paths, GAE(0.7), critic, policy) * paths.discounts(mdp.gamma)
    steps = (signal[..., None] * paths.at(scores)).reshape(len(signal), -1)
    assert (
        abs(gradient_moments(mdp, policy, GAE(0.7), critic, scores).variance - paths.moments(steps)[1]) > 0.01
    )


@pytest.mark.parametrize("estimator", [GAE(0.8), NStep(4)])
def test_shared_columns_agree_with_the_full_table_across_classes(estimator):
    """Two loops, one feeding the other, and a third that is never reached."""
    rng = np.random.default_rng(0)
    state, action = np.divmod(np.arange(36) // 2, 2)
    next_state = state // 3 * 3 + rng.integers(3, size=36)
    next_state[[1, 10]] = 4
    mdp = model(state, action, next_state, 0.5, rng.normal(size=36), gamma=0.9, initial=0)
    policy, critic = rng.dirichlet([2, 2], 9), rng.normal(size=9)
    table = softmax_scores(policy)
    halves = [gradient_moments(mdp, policy, estimator, critic, half) for half in np.split(table, 2, axis=2)]
    for scores in None, table:
        whole = gradient_moments(mdp, policy, estimator, critic, scores)
        assert_close(whole.variance, sum(half.variance for half in halves))
        assert_close(whole.mean, np.concatenate([half.mean for half in halves]))


def test_the_truth_is_the_derivative_of_j():
    mdp, policy, *_ = small_case(3, "ring")

    def j(shift):
        moved = policy * np.exp(shift.reshape(3, 2))
        return evaluate(mdp, moved / moved.sum(1, keepdims=True)).j

    slopes = [(j(shift) - j(-shift)) / 2e-5 for shift in 1e-5 * np.eye(6)]
    np.testing.assert_allclose(true_gradient(mdp, policy), slopes, atol=1e-9)
    assert_close(evaluate(mdp, softmax_ascent(mdp, policy, 1, 0.5)).j, j(0.5 * true_gradient(mdp, policy)))


def test_a_wrong_critic_biases_the_gradient_except_at_lambda_one():
    mdp, policy, _, critic, _, scores = small_case(4, "ring")
    complete, short = (gradient_moments(mdp, policy, GAE(lam), critic, scores) for lam in (1, 0.5))
    assert_close([complete.bias, complete.cosine], [0, 1])
    assert short.bias > 0.01
    assert_close(short.mse(8), np.sum((short.mean - short.truth) ** 2) + short.variance / 8)
    assert_close(np.einsum("sa,sad->d", gradient_weights(mdp, policy, GAE(0.5), critic), scores), short.mean)


def test_dropping_the_discount_on_visits_can_flip_the_gradient():
    mdp = model([0, 0, 1, 1], [0, 1, 0, 1], 1, 1, [0, 1, 0, -1.5], [0, 0, 1, 1], gamma=0.5, initial=0)
    g = gradient_moments(
        mdp, [[0.5, 0.5]] * 2, MonteCarlo(), None, [[[-0.5], [0.5]]] * 2, discount_visits=False
    )
    assert_close([g.truth[0], g.mean[0], g.cosine], [0.0625, -0.125, -1])


def test_a_variance_that_cancels_is_zero_and_never_negative():
    bandit = model([0, 0], [0, 1], 0, 1, [1, 0], True)
    assert gradient_moments(bandit, [[0.9, 0.1]], TD(), [0.1]).variance == 0


@pytest.mark.parametrize("gamma", [1, 0.9])
@pytest.mark.parametrize("estimator", [GAE(0.9), MonteCarlo(), NStep(3)])
def test_an_absorbing_state_that_pays_nothing_is_as_good_as_an_end(gamma, estimator):
    rows = [0, 0, 0, 1, 1], [0, 0, 1, 0, 1], [0, 1, 1, 1, 1], [0.5, 0.5, 1, 1, 1], [1, 0, 3, 0, 0]
    endless, ending = (model(*rows, ends, gamma=gamma, initial=0) for ends in (False, [0, 1, 1, 1, 1]))
    ours, expected = (
        gradient_moments(mdp, [[0.3, 0.7]] * 2, estimator, [1, 0], discount_visits=False)
        for mdp in (endless, ending)
    )
    assert_close(
        [*ours.mean, *ours.truth, ours.variance], [*expected.mean, *expected.truth, expected.variance]
    )


def test_an_undiscounted_sum_that_never_ends_is_an_error():
    with pytest.raises(ValueError, match="gradient diverges at state 0"):
        gradient_moments(TREADMILL, [[0.5, 0.5]], TD(), discount_visits=False)


def test_an_estimators_own_first_weight_is_the_same_on_samples_and_in_the_exact_gradient():
    class Rooted(TD):
        def first_weight(self, step):
            return step.ratio**0.5

    bandit = MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1, [1, 3], True)
    expected = np.array([1 * 1.6**0.5, 3 * 0.4**0.5])
    steps = [1, 3], [0, 0], [0, 0], [1, 1], [0, 0]
    assert_close(estimate(Rooted(), *steps, ratios=[1.6, 0.4], weighted=True), expected)
    assert_close(estimate(Rooted(), *steps, ratios=[1.6, 0.4]), [1, 3])
    exact = gradient_weights(bandit, [[0.8, 0.2]], Rooted(), [0], behaviour=[[0.5, 0.5]])
    assert_close(exact[0], expected / 2)


def test_a_first_weight_that_depends_on_the_outcome_is_refused():
    class Greedy(TD):
        def first_weight(self, step):
            return step.reward

    coin = MDP.from_outcomes([0, 0], [0, 0], [0, 0], 0.5, [1, 3], True)
    with pytest.raises(ValueError, match="not on the outcome"):
        gradient_moments(coin, [0], Greedy())


def test_infinite_variance_is_infinite():
    off_policy = {"behaviour": [[0.5, 0.5]], "correction": "trajectory"}
    g = gradient_moments(TREADMILL, [[0.9, 0.1]], VTrace(1, math.inf, math.inf), [0], **off_policy)
    assert g.variance == g.mse(100) == math.inf
    assert_close(g.mean, g.truth)


def test_ten_thousand_weights_equal_their_rotation_into_few():
    mdp = zoo.random_model(states=64, actions=4, seed=0, termination=0.1)
    rng = np.random.default_rng(0)
    narrow, rotation = rng.normal(size=(64, 4, 5)), np.linalg.qr(rng.normal(size=(10_000, 5)))[0].T
    narrow -= narrow.mean(axis=1, keepdims=True)
    few, many = (
        gradient_moments(mdp, uniform_policy(mdp), GAE(0.9), np.zeros(64), scores)
        for scores in (narrow, narrow @ rotation)
    )
    assert_close(many.variance, few.variance)
    assert_close(many.mean, few.mean @ rotation)


def test_a_large_model_is_refused_with_its_size_but_keeps_its_mean():
    states = np.arange(40_000) // 2
    mdp = model(states, np.arange(40_000) % 2, (states + 1) % 20_000, 1, np.arange(40_000) % 2, gamma=0.5)
    with pytest.raises(TooLargeError, match=r"20,000 x 20,000 table \(2.98 GiB\)"):
        gradient_moments(mdp, uniform_policy(mdp), TD())
    assert_close(gradient_weights(mdp, uniform_policy(mdp), TD()).sum(axis=0), [-0.5, 0.5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": np.zeros((1, 2))}, r"scores has shape \(1, 2\)"),
        ({"scores": np.zeros((2, 1, 3))}, r"expected \(1, 2, D\)"),
        ({"scores": [[[0], [math.nan]]]}, "state 0, action 1, weight 0 is nan"),
        ({"correction": "full"}, "correction must be"),
        ({"ratio_max": 0}, "ratio_max must be"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        gradient_moments(TREADMILL, [[0.5, 0.5]], TD(), **options)


@pytest.mark.parametrize(
    ("tune", "make", "values"),
    [(best_lambda, GAE, {"lams": [0, 0.3, 0.6, 0.9, 1]}), (best_n, NStep, {"ns": [1, 2, 3, 6]})],
)
def test_the_curve_and_its_best_point_match_enumeration(tune, make, values):
    mdp, policy, _, critic, _, scores = small_case(5, "ring")
    paths, (grid,) = enumerate_paths(mdp, policy), values.values()
    samples = [
        episode_gradients(paths, forward_estimates(paths, make(x), critic, policy), scores, 0.9) for x in grid
    ]
    truth = true_gradient(mdp, policy, scores)
    curve = tune(mdp, policy, critic, scores=scores, **values)
    for episodes in 1, 10**6:
        errors = [
            np.sum((mean - truth) ** 2) + variance / episodes
            for mean, variance in map(paths.moments, samples)
        ]
        assert_close(curve.for_batch(episodes).mse, errors)
        # The least relative error that any rescaling of a batch's gradient reaches is 1 - alignment^2.
        steps = np.linspace(0, 3, 30_001)[:, None]
        least = [
            np.min(np.sum((steps * mean - truth) ** 2, axis=1) + steps[:, 0] ** 2 * variance / episodes)
            for mean, variance in map(paths.moments, samples)
        ]
        alignment = curve.for_batch(episodes).alignment
        np.testing.assert_allclose(1 - alignment.clip(0) ** 2, least / (truth @ truth), atol=1e-6)
        assert curve.for_batch(episodes).best == grid[np.argmin(least)]


def test_the_best_lambda_does_not_reward_shrinking_the_gradient():
    lake = from_gym("FrozenLake-v1", gamma=0.99)
    curve = best_lambda(lake, uniform_policy(lake), np.zeros(16), 256)
    assert curve.alignment[::4].round(3).tolist() == [0.238, 0.267, 0.296, 0.328, 0.352, 0.287]
    assert (curve.best, curve.values[curve.mse.argmin()]) == (0.8, 0.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"lams": [1.5]}, "lam must be"), ({"lams": []}, "no values"), ({"episodes": 0}, "episodes")],
)
def test_bad_curves_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        best_lambda(TREADMILL, [[0.5, 0.5]], **options)


def test_scores_of_another_policy_are_refused():
    mdp, policy, other, *_ = small_case(0, "ring")
    with pytest.raises(ValueError, match="must average 0"):
        gradient_moments(mdp, policy, TD(), scores=softmax_scores(other))
