"""The lecture's other gradients, each against its definition on every path."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings

from mdp_lab.estimators.descriptions import GAE, TD
from mdp_lab.exact.gradients.actor_critic import softmax_ascent
from mdp_lab.exact.gradients.batch_mean import batch_mean_gradient
from mdp_lab.exact.gradients.off_policy import importance_gradient, lagged_gradient, replay_gradient
from mdp_lab.exact.gradients.reinforce import best_baseline, reinforce_gradient
from mdp_lab.exact.gradients.whole_return import whole_return_gradient
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.values import evaluate
from tests.support.paths import (
    SHAPES,
    assert_close,
    assert_gradient,
    cases,
    enumerate_paths,
    episode_gradients,
    forward_estimates,
    model,
    returns_to_go,
    score_forms,
    small_case,
    softmax_scores,
    true_q,
)

BANDIT = model(0, [0, 1], 0, 1, [1, 0], True)
TREADMILL = model(0, [0, 1], 0, 1, [1, 0], gamma=0.9)


def signals(paths, policy):
    return {"to_go": returns_to_go(paths), "q": paths.at(true_q(paths.mdp, policy))}


@settings(max_examples=6)
@given(cases)
def test_reinforce_with_each_baseline_matches_enumeration(case):
    mdp, policy = case[:2]
    paths = enumerate_paths(mdp, policy)
    for (signal, values), (scores, table) in itertools.product(
        signals(paths, policy).items(), score_forms(case)
    ):
        for baseline, discounted in (None, False), (1.5, True), (case.critic, False), (case.q_critic, True):
            subtracted = paths.at(baseline) if np.ndim(baseline) else baseline or 0
            samples = episode_gradients(paths, values - subtracted, table, mdp.gamma**discounted)
            options = {"signal": signal, "scores": scores, "discount_visits": discounted}
            assert_gradient(reinforce_gradient(mdp, policy, baseline, **options), paths, samples)
        means = np.einsum("sa,sad->sd", policy * case.q_critic, table)[:, None].repeat(2, axis=1)
        restored = reinforce_gradient(mdp, policy, case.q_critic, add_back=True, **options)
        assert_gradient(restored, paths, samples + episode_gradients(paths, paths.real, means, mdp.gamma))
        assert_close(restored.bias, 0)
        assert reinforce_gradient(mdp, policy, case.q_critic, **options).bias > 1e-4


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("discounted", [True, False])
def test_the_best_baseline_is_the_least_squares_one(shape, discounted):
    case = small_case(1, shape)
    mdp, policy, kappa = case.mdp, case.policy, case.mdp.gamma**discounted
    paths = enumerate_paths(mdp, policy)
    root = np.sqrt(paths.probability)[:, None]
    for (signal, values), (scores, table) in itertools.product(
        signals(paths, policy).items(), score_forms(case)
    ):
        plain = (root * episode_gradients(paths, values, table, kappa)).ravel()
        for kind, basis in {"state": np.eye(3), "constant": np.ones((1, 3))}.items():
            controls = [(root * episode_gradients(paths, paths.at(b), table, kappa)).ravel() for b in basis]
            expected = np.linalg.lstsq(np.transpose(controls), plain)[0] @ basis
            options = {"signal": signal, "scores": scores, "discount_visits": discounted}
            assert_close(best_baseline(mdp, policy, kind, **options), expected)


def test_the_textbook_baseline_is_best_for_a_bandit_but_not_for_an_episode():
    assert_close([best_baseline(BANDIT, [[0.9, 0.1]], kind) for kind in ("state", "step")], [[0.1], [0.1]])
    mdp, policy, *_, scores = small_case(2, "ring")
    best, textbook = (
        reinforce_gradient(
            mdp, policy, best_baseline(mdp, policy, kind, scores=scores), scores=scores
        ).variance
        for kind in ("state", "step")
    )
    assert best < textbook - 1e-4


def test_the_v_baseline_can_raise_the_variance():
    assert_close(
        [reinforce_gradient(BANDIT, [[0.9, 0.1]], b).variance for b in (0, 0.9, 0.1)], [0.0018, 0.1152, 0]
    )


def test_the_true_q_can_raise_the_variance():
    rewards, ends = [0, 0, -1, -2, -2, -1], [0, 0, 1, 1, 1, 1]
    mdp = model([0, 0, 1, 1, 2, 2], [0, 1] * 3, [1, 2, 0, 0, 0, 0], 1, rewards, ends, gamma=1, initial=0)
    variances = [
        reinforce_gradient(mdp, [[0.5, 0.5]] * 3, signal=signal, scores=[[[-0.5], [0.5]]] * 3).variance
        for signal in ("to_go", "q")
    ]
    assert_close(variances, [0.5, 0.8125])


@settings(max_examples=12)
@given(cases)
def test_the_whole_return_matches_enumeration(case):
    paths = enumerate_paths(case.mdp, case.policy)
    for (scores, table), baseline in zip(score_forms(case), [0.7, 0, -2], strict=True):
        exact = whole_return_gradient(case.mdp, case.policy, baseline, scores=scores)
        assert_gradient(
            exact, paths, episode_gradients(paths, returns_to_go(paths)[:, :1] - baseline, table, 1)
        )
        assert_close(exact.bias, 0)


@pytest.mark.parametrize(("shape", "size"), [("acyclic", 2), ("acyclic", 3), ("ring", 2)])
@pytest.mark.parametrize(("signal", "discounted"), [("to_go", True), ("to_go", False), ("q", True)])
def test_the_batch_mean_matches_enumeration_of_whole_batches(shape, size, signal, discounted):
    mdp, policy, *_, scores = small_case(3, shape)
    mdp = mdp.with_initial(0)
    paths = enumerate_paths(mdp, policy)
    kappa = mdp.gamma**discounted
    values = returns_to_go(paths) if signal == "to_go" else paths.at(true_q(mdp.with_initial(None), policy))
    # crossed[i, j] is path i's scores with path j's signal.
    crossed = np.einsum("itd,jt->ijd", paths.at(scores), values * paths.discounts(kappa))
    batches = np.indices([len(values)] * size).reshape(size, -1)
    chance = paths.probability[batches].prod(axis=0)
    own = sum(crossed[i, i] for i in batches)
    everyone = sum(crossed[i, j] for i in batches for j in batches)
    for leave_out, total in {False: own - everyone / size, True: own - (everyone - own) / (size - 1)}.items():
        options = {"signal": signal, "leave_out": leave_out, "scores": scores, "discount_visits": discounted}
        exact = batch_mean_gradient(mdp, policy, size, **options)
        assert_close(exact.mean, chance @ total / size)
        assert_close(exact.mse(size), np.sum(chance @ (total / size - exact.truth) ** 2))


def test_a_batch_mean_that_includes_its_own_sample_shrinks_the_gradient():
    mdp, policy, *_ = small_case(4, "ring")
    g = batch_mean_gradient(mdp, policy, 8)
    assert_close(g.mean, 7 / 8 * g.truth)
    assert_close(g.variance, batch_mean_gradient(mdp, policy, 8, scores=softmax_scores(policy)).variance)
    assert batch_mean_gradient(mdp, policy, 1).variance == 0


@pytest.mark.parametrize("shape", SHAPES)
def test_importance_sampling_matches_enumeration_and_has_no_bias(shape):
    case = small_case(1, shape)
    mdp, policy, behaviour, baseline = case[:4]
    paths = enumerate_paths(mdp, behaviour)
    products = np.cumprod(paths.ratio(policy, behaviour), axis=1)
    signal = returns_to_go(paths, products * paths.reward) - products * paths.at(baseline)
    for scores, table in score_forms(case):
        exact = importance_gradient(mdp, policy, behaviour, baseline, scores=scores)
        assert_gradient(exact, paths, episode_gradients(paths, signal, table, mdp.gamma))
        assert_close(exact.bias, 0)


def test_importance_sampling_can_have_infinite_variance():
    assert importance_gradient(TREADMILL, [[0.9, 0.1]], [[0.5, 0.5]]).variance == math.inf
    assert importance_gradient(TREADMILL, [[0.6, 0.4]], [[0.5, 0.5]]).variance < math.inf


def test_a_divergence_where_the_policy_never_goes_leaves_the_variance_finite():
    """Only the behaviour enters state 1, a treadmill on which its ratios diverge."""
    rows = [0, 0, 0, 1, 1, 2, 2], [0, 0, 1, 0, 1, 0, 1], [0, 0, 1, 1, 1, 0, 0], [0.2, 0.8, 1, 1, 1, 1, 1]
    endless, ending = (
        model(*rows, [1, 2, 0, 1, 0, 0, 1], [0, 1, ends, 0, 0, 0, 0], gamma=0.9, initial=2) for ends in (0, 1)
    )
    arguments = [[1, 0], [0.9, 0.1], [0.5, 0.5]], [[0.5, 0.5]] * 3
    scores = [[[0], [2]], [[1], [-9]], [[1], [-1]]]
    ours, expected = (
        importance_gradient(mdp, *arguments, scores=scores).variance for mdp in (endless, ending)
    )
    assert 0 < expected < math.inf
    assert_close(ours, expected)


def test_lag_matches_enumeration_and_its_bias_grows():
    mdp, stale, _, critic, *_ = small_case(5, "ring")
    paths, policy = enumerate_paths(mdp, stale), softmax_ascent(mdp, stale, 3, 0.5)
    samples = episode_gradients(
        paths, forward_estimates(paths, GAE(0.8), critic, policy), softmax_scores(policy), 0.9
    )
    assert_gradient(lagged_gradient(mdp, policy, stale, GAE(0.8), critic), paths, samples)
    biases = [
        lagged_gradient(mdp, softmax_ascent(mdp, stale, lag, 0.1), stale, TD()).bias for lag in range(4)
    ]
    assert_close(biases[0], 0)
    assert np.all(np.diff(biases) > 0)


@pytest.mark.parametrize("action", ["fresh", "stored", "weighted"])
def test_a_replayed_sample_matches_enumeration(action):
    mdp, policy, behaviour, v, q, scores = small_case(6, "ring")
    stored, own = enumerate_paths(mdp, behaviour), enumerate_paths(mdp, policy)
    counts = np.array([stored.probability @ stored.at(state).sum(1) for state in np.eye(3)])
    pair = mdp.state, mdp.action
    chance = (
        (counts / counts.sum())[mdp.state]
        * (policy if action == "fresh" else behaviour)[pair]
        * mdp.probability
    )
    scale = (
        own.probability @ own.real @ own.discounts(0.9) * (policy / behaviour)[pair] ** (action == "weighted")
    )
    delta = mdp.reward + 0.9 * v[mdp.next_state] * ~mdp.terminated - v[mdp.state]
    for critic, baseline, signal in (
        (q, False, q[pair]),
        (q, True, q[pair] - (policy * q).sum(1)[mdp.state]),
        (v, False, delta),
    ):
        samples = (scale * signal)[:, None] * scores[pair]
        exact = replay_gradient(
            mdp, policy, behaviour, critic, action=action, baseline=baseline, scores=scores
        )
        assert_close(exact.mean, chance @ samples)
        assert_close(exact.variance, np.sum(chance @ (samples - chance @ samples) ** 2))


def test_fresh_actions_at_the_policys_own_states_have_no_bias():
    mdp, policy, behaviour, *_ = small_case(7, "ring")
    paths = enumerate_paths(mdp, policy)
    visits = [paths.probability @ paths.at(state) @ paths.discounts(0.9) for state in np.eye(3)]
    assert_close(replay_gradient(mdp, policy, behaviour, states=visits).bias, 0)
    assert replay_gradient(mdp, policy, behaviour).bias > 1e-3


def test_the_cost_of_no_baseline_grows_with_the_square_of_an_offset():
    variances = [
        replay_gradient(BANDIT, [[0.5, 0.5]], [0], [[1 + offset, offset]]).variance for offset in (0, 10, 20)
    ]
    assert_close(variances, [0.5 * (offset + 0.5) ** 2 for offset in (0, 10, 20)])


def test_a_large_reward_that_a_baseline_removes_changes_no_variance():
    """Every episode has two steps, so adding a constant to each reward changes none of these estimates."""

    def variances(offset, scores):
        rewards = np.array([1, 0, 2, -1, 3, 0]) + offset
        mdp = model(
            [0, 0, 1, 1, 2, 2], [0, 1] * 3, [1, 2, 0, 0, 0, 0], 1, rewards, [0, 0, 1, 1, 1, 1], initial=0
        )
        truth, options = evaluate(mdp, policy), {"scores": scores}
        return [
            reinforce_gradient(mdp, policy, truth.v, **options).variance,
            reinforce_gradient(mdp, policy, truth.q, add_back=True, **options).variance,
            reinforce_gradient(mdp, policy, best_baseline(mdp, policy, **options), **options).variance,
            whole_return_gradient(mdp, policy, truth.j, **options).variance,
            batch_mean_gradient(mdp, policy, 4, **options).variance,
        ]

    case = small_case(0)
    policy = case.policy
    for scores, _ in score_forms(case):
        np.testing.assert_allclose(variances(1e8, scores), variances(0, scores), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (reinforce_gradient, {"baseline": [1, 2]}, r"baseline has shape \(2,\)"),
        (reinforce_gradient, {"baseline": math.nan}, "baseline: state 0 has value nan"),
        (reinforce_gradient, {"signal": "a"}, "signal must be"),
        (reinforce_gradient, {"scores": [[[1], [1]]], "add_back": True}, "must average 0"),
        (best_baseline, {"kind": "pair"}, "kind must be"),
        (best_baseline, {"scores": [[[1], [1]]]}, "must average 0"),
        (reinforce_gradient, {"scores": [[[1], [0]]]}, "must average 0"),
        (whole_return_gradient, {"baseline": [1]}, "a finite number"),
        (whole_return_gradient, {}, "sum of the scores diverges at state 0"),
        (batch_mean_gradient, {"episodes": 1, "leave_out": True}, "at least 2"),
        (batch_mean_gradient, {"episodes": 4, "discount_visits": False}, "no last step"),
        (importance_gradient, {"behaviour": [1]}, "never takes action 0"),
        (replay_gradient, {"behaviour": [1], "action": "stored"}, "never takes action 0"),
        (replay_gradient, {"behaviour": [1], "action": "old"}, "action must be"),
        (replay_gradient, {"behaviour": [1], "states": [-1]}, "state 0 has weight -1"),
    ],
)
def test_bad_input_is_named(call, options, message):
    with pytest.raises(ValueError, match=message):
        call(TREADMILL, [[0.5, 0.5]], **options)


def test_a_batch_mean_that_is_too_much_work_is_refused_with_its_size():
    states = np.arange(4000) // 2
    mdp = model(states, np.arange(4000) % 2, (states + 1) % 2000, 1, np.arange(4000) % 2, gamma=0.99)
    with pytest.raises(TooLargeError, match="4,000 outcomes x 2,000 columns"):
        batch_mean_gradient(mdp, np.full((2000, 2), 0.5), 4, most_work=10**9)
