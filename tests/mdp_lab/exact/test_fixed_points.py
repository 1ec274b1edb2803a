"""A fixed point is checked by its definition: at it, the forward targets of every path ask for no change."""

import math
import pickle

import numpy as np
import pytest

from mdp_lab import zoo
from mdp_lab.estimators.descriptions import GAE, TD, Estimator, MonteCarlo, NStep, Retrace, VTrace, td_error
from mdp_lab.exact.buffer_states import buffer_states
from mdp_lab.exact.fixed_points import fixed_point, replay_fixed_point, time_limit_fixed_point
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.zoo.classic import baird_features
from tests.support.paths import (
    SHAPES,
    assert_close,
    enumerate_paths,
    forward_estimates,
    model,
    small_case,
    true_q,
)

TREADMILL = model(0, 0, 0, 1, 1, gamma=0.99)
ESTIMATORS = [TD(), MonteCarlo(), NStep(2), GAE(0.6), GAE(0.8, window=3), Retrace(0.7)]


def expected_update(paths, estimator, critic, policy, behaviour):
    """The sum of target - critic over an episode's visits to each key."""
    changes = forward_estimates(paths, estimator, critic, policy, behaviour) - estimator.q_critic * paths.at(
        critic
    )
    keys = paths.state * 2 + paths.action if estimator.q_critic else paths.state
    return np.bincount(keys.ravel(), (paths.probability[:, None] * changes * paths.real).ravel(), critic.size)


@pytest.mark.parametrize("shape", ["acyclic", "ring"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("limit", [None, 1, 5])
def test_no_feature_is_asked_to_move(shape, estimator, limit):
    mdp, policy, behaviour, *_ = small_case(1, shape)
    features = np.random.default_rng(0).normal(size=(3, 2, 2) if estimator.q_critic else (3, 2))
    paths = enumerate_paths(mdp, behaviour, limit)
    point = fixed_point(mdp, policy, estimator, behaviour=behaviour, features=features, time_limit=limit)
    update = expected_update(paths, estimator, point.values, policy, behaviour)
    assert_close(update @ features.reshape(-1, 2), [0, 0])
    assert_close(features @ point.coefficients, point.values)
    assert np.abs(update).max() > 1e-3  # Two features cannot satisfy every state.


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("limit", [1, 2, 6])
def test_a_limit_treated_as_termination(estimator, limit):
    mdp, policy, *_ = small_case(2, "ring")
    paths = enumerate_paths(mdp, policy, limit)
    cut = paths._replace(live=paths.live & (np.arange(limit) < limit - 1))
    point = time_limit_fixed_point(mdp, policy, limit, estimator)
    assert_close(expected_update(cut, estimator, point.values, policy, policy), 0)
    assert point.rmse > 1e-5
    assert_close(fixed_point(mdp, policy, estimator, time_limit=limit).rmse, 0)


@pytest.mark.parametrize("bootstrap", ["reset", "current"])
def test_a_limit_that_bootstraps_from_the_wrong_state(bootstrap):
    mdp, policy, *_ = small_case(3, "ring")
    mdp = mdp.with_initial(1)
    paths = enumerate_paths(mdp, policy, 4)
    paths.next_state[:, -1] = 1 if bootstrap == "reset" else paths.state[:, -1]
    point = fixed_point(mdp, policy, GAE(0.5), time_limit=4, bootstrap=bootstrap)
    assert_close(expected_update(paths, GAE(0.5), point.values, policy, policy), 0)
    assert point.rmse > 1e-3


@pytest.mark.parametrize(("limit", "value"), [(200, 66.89), (10, 9.17)])
def test_the_treadmill_falls_short_of_100(limit, value):
    point = time_limit_fixed_point(TREADMILL, [0], limit)
    assert (point.values[0], point.truth[0]) == (pytest.approx(value, abs=0.005), pytest.approx(100))


def test_a_state_beyond_the_limit_keeps_its_first_value():
    chain = model([0, 1, 2], 0, [1, 2, 2], 1, 1, gamma=0.5, initial=0)
    assert_close(fixed_point(chain, [0] * 3, time_limit=2).values, [1.5, 1, 0])
    assert_close(fixed_point(chain, [0] * 3, states=[1, 1, 0]).values, [1.5, 1, 0])


@pytest.mark.parametrize("shape", SHAPES)
def test_replay_breaks_a_v_critic_and_not_a_q_critic(shape):
    mdp, policy, behaviour, *_ = small_case(4, shape)
    v, q = (replay_fixed_point(mdp, policy, behaviour, q_critic) for q_critic in (False, True))
    assert_close(v.values, (behaviour * true_q(mdp, behaviour)).sum(1))
    assert_close(q.values, true_q(mdp, policy))
    assert v.rmse > 1e-3
    assert v.stable
    assert q.stable


def test_vtrace_goes_to_the_value_of_the_clipped_policy():
    mdp, policy, behaviour, *_ = small_case(5, "ring")
    clipped = np.minimum(policy, behaviour) / np.minimum(policy, behaviour).sum(1, keepdims=True)
    assert_close(
        fixed_point(mdp, policy, VTrace(), behaviour=behaviour).values,
        (clipped * true_q(mdp, clipped)).sum(1),
    )


def test_bairds_example_is_unstable_only_off_policy():
    mdp, policy, behaviour = zoo.baird(), [1] * 7, [[6 / 7, 1 / 7]] * 7
    options = {"estimator": VTrace(0, math.inf, math.inf), "behaviour": behaviour}
    point = fixed_point(mdp, policy, features=baird_features(), **options)
    assert not point.stable
    assert "unstable" in str(point)
    assert fixed_point(mdp, policy, **options).stable
    assert fixed_point(mdp, behaviour, features=baird_features()).stable


@pytest.mark.parametrize("features", [None, [[2.0]]])
@pytest.mark.parametrize("reward", [1e-20, 1e9 / 7, 1e20])
def test_the_size_of_the_rewards_costs_no_digits(reward, features):
    point = fixed_point(model(0, 0, 0, 1, reward, gamma=0.99), [0], features=features)
    assert_close(pickle.loads(pickle.dumps(point)).values / reward, 100)


def test_repeated_features_share_their_weight():
    assert_close(fixed_point(TREADMILL, [0], features=[[1, 1]]).coefficients, [50, 50])


def test_a_target_that_is_not_a_sum_of_td_errors():
    class Returns(Estimator):
        def first(self, step):
            return step.reward - step.value, step.gamma

        def rest(self, step):
            return step.reward, step.gamma

    mdp, policy, *_ = small_case(6, "ring")
    assert_close(fixed_point(mdp, policy, Returns()).values, (policy * true_q(mdp, policy)).sum(1))


def test_a_stream_that_never_ends_settles_in_its_closed_classes():
    """From state 0: end, or a swing between 1 and 2, or a lopsided pair 3 and 4."""
    probability, ends = [0.5, 0.1, 0.4, 1, 1, 0.5, 0.5, 1], [True] + [False] * 7
    mdp = model([0, 0, 0, 1, 2, 3, 3, 4], 0, [0, 2, 4, 2, 1, 3, 4, 3], probability, 0, ends, initial=0)
    assert_close(buffer_states(mdp, [0] * 5), [0, 0.1, 0.1, 0.8 * 2 / 3, 0.8 / 3])


class Squared(Estimator):
    def rest(self, step):
        return td_error(step) ** 2, 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": [1]}, r"features has shape \(1,\); expected \(1, k\)"),
        ({"features": [[math.inf]]}, r"features\[0, 0\] is inf"),
        ({"features": [[0]]}, "features are 0"),
        ({"bootstrap": False}, "needs a time_limit"),
        ({"bootstrap": "next", "time_limit": 3}, "bootstrap must be"),
        ({"time_limit": 3, "states": [1]}, "not both"),
        ({"time_limit": 10**12}, "past the limit"),
        ({"states": [0]}, "every weight is 0"),
        ({"estimator": Squared()}, "Squared is not linear"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fixed_point(TREADMILL, [0], **options)


@pytest.mark.parametrize("bootstrap", [False, "reset", "current"])
@pytest.mark.parametrize("estimator", [TD(), Retrace(0)])
def test_one_step_tables_need_no_dense_solve(bootstrap, estimator, monkeypatch):
    mdp, policy, *_ = small_case(7, "ring")
    one_hot = np.eye(6).reshape(3, 2, 6) if estimator.q_critic else np.eye(3)
    dense = fixed_point(mdp, policy, estimator, features=one_hot, time_limit=3, bootstrap=bootstrap)
    monkeypatch.setattr("mdp_lab.exact.limits.MOST_ENTRIES", 9)
    assert_close(fixed_point(mdp, policy, estimator, time_limit=3, bootstrap=bootstrap).values, dense.values)


def test_a_large_table_is_solved_sparsely_or_refused_with_its_size():
    states = np.arange(20_000)
    mdp = model(states, 0, (states + 1) % 20_000, 1, 1, gamma=0.5)
    assert_close(fixed_point(mdp, 0 * states, GAE(0.5)).values, 2)
    with pytest.raises(TooLargeError, match="20,000 x 20,000"):
        time_limit_fixed_point(mdp, 0 * states, 5, GAE(0.5))


def test_a_state_that_only_stays_put_for_nothing_ends_the_buffers_episode():
    """Arrays have no terminal flags. Episodes are 0, 2 and 0, 1, 2."""
    mdp = model([0, 0, 1, 2], [0] * 4, [1, 2, 2, 2], [0.5, 0.5, 1, 1], [0, 1, 3, 0], gamma=0.9, initial=0)
    assert_close(buffer_states(mdp, [0] * 3), [0.4, 0.2, 0.4])
    assert_close(fixed_point(mdp, [0] * 3, TD()).values, [1.85, 3, 0])
