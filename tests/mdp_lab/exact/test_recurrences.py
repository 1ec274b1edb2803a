import numpy as np
import pytest
from scipy.sparse import csr_array

import mdp_lab as ml
from mdp_lab.exact import chain, tails
from mdp_lab.exact.linear import recurrences
from mdp_lab.exact.linear.recurrences import partial_sum, unrolled
from mdp_lab.exact.terms import Link, Setting
from tests.support.paths import assert_close, small_case

RNG = np.random.default_rng(0)
MATRIX, START = RNG.uniform(-0.5, 0.5, (5, 5)), RNG.normal(size=5)


def power(k):
    return np.linalg.matrix_power(MATRIX, k)


@pytest.mark.parametrize("steps", [1, 2, 7, 8, 33])
@pytest.mark.parametrize(("form", "most_squared"), [(np.array, 5), (np.array, 4), (csr_array, 5)])
def test_each_column_sums_the_earlier_terms_times_powers(monkeypatch, steps, form, most_squared):
    monkeypatch.setattr(recurrences, "MOST_SQUARED", most_squared)
    terms = np.random.default_rng(steps).normal(size=(5, steps))
    for k, column in enumerate(unrolled(form(MATRIX), terms, START).T):
        assert_close(column, power(k) @ START + sum(power(k - 1 - j) @ terms[:, j] for j in range(k)))
    assert k == steps


@pytest.mark.parametrize("steps", [1, 2, 7, 8, 100])
def test_a_partial_sum_is_that_of_a_geometric_series(steps):
    total, rest = partial_sum(MATRIX, START, steps)
    assert_close(rest, power(steps) @ START)
    assert_close(total, np.linalg.solve(np.eye(5) - MATRIX, START - rest))


def test_an_overflow_stays_in_the_states_that_lead_to_it():
    table = unrolled(np.diag([1e100, 1.0, 1e100]), np.array([[1.0], [1], [0]]).repeat(9, axis=1), np.zeros(3))
    assert table[:, -1].tolist() == [np.inf, 9, 0]


@pytest.mark.parametrize("estimator", [ml.GAE(0.8), ml.GAE(0.9, window=6), ml.NStep(1), ml.VTrace(0.9)])
@pytest.mark.parametrize("rollout", [None, 1, 11])
@pytest.mark.parametrize("steps_at_once", [1, 4])
def test_a_large_models_methods_agree_with_a_small_ones(monkeypatch, estimator, rollout, steps_at_once):
    """Enumeration checks the small ones. These are sparse, and take a window in pieces."""
    case = small_case(3)
    given = case.mdp, case.policy, estimator, case.critic

    def figures():
        options = {"behaviour": case.behaviour, "rollout": rollout}
        found, gradient = ml.moments(*given, **options), ml.gradient_moments(*given, **options)
        setting = Setting(case.mdp, case.policy, case.behaviour)
        terms = setting.terms(estimator, setting.step(case.critic))
        assert_close(tails.rollout_mean(setting, terms, rollout), found.mean)
        return found.mean, found.variance, gradient.mean, gradient.variance

    small = figures()
    monkeypatch.setattr(chain, "MOST_DENSE", 0)
    monkeypatch.setattr(tails, "AT_ONCE", steps_at_once * case.mdp.n_outcomes)
    for one, other in zip(small, figures(), strict=True):
        assert_close(one, other)


@pytest.mark.parametrize("steps_at_once", [1, 3])
def test_a_window_longer_than_every_episode_cuts_nothing(monkeypatch, steps_at_once):
    mdp = ml.MDP.from_outcomes(
        [0, 0, 1, 2], 4 * [0], [1, 2, 2, 2], [0.5, 0.5, 1, 1], [1, 0, 2, 3], [0, 0, 0, 1]
    )
    monkeypatch.setattr(tails, "AT_ONCE", steps_at_once * mdp.n_outcomes)
    found = ml.moments(mdp.with_gamma(1), [0] * 3, ml.NStep(40), [0, 0, 0])
    assert_close([found.mean[0, 0], found.variance[0, 0]], [4.5, 2.25])
    setting = Setting(mdp.with_gamma(1), [0] * 3)
    table = tails.tail_table(setting, Link(mdp.reward, 1.0), columns=9)
    assert_close(table.mean[0], [0, 0.5, 3, *[4.5] * 6])
