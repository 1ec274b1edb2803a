"""Published values, and the small models on which other solvers have gone wrong."""

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab import zoo


def uniform(mdp):
    return ml.evaluate(mdp, ml.uniform_policy(mdp))


def printed(values, decimals):
    """Equal to `values`, as far as they were printed."""
    return pytest.approx(values, abs=0.5 * 10.0**-decimals, rel=0)


def test_sutton_and_barto_example_3_5():
    random, best = uniform(zoo.jump_grid()).v, ml.optimal(zoo.jump_grid()).v
    assert random[:5] == printed([3.3, 8.8, 4.4, 5.3, 1.5], 1)
    assert best[:5] == printed([22.0, 24.4, 22.0, 19.4, 17.5], 1)
    assert random[1] == printed(8.78929186, 8)
    assert best[1] == printed(24.4194281, 7)
    assert best[1] == pytest.approx(10 / (1 - 0.9**5))


def test_sutton_and_barto_figure_4_1():
    expected = [[0, 14, 20, 22], [14, 18, 20, 20], [20, 20, 18, 14], [22, 20, 14, 0]]
    assert -uniform(zoo.corner_grid()).v == printed(np.ravel(expected), 9)


def test_the_random_walks():
    assert uniform(zoo.random_walk()).v[:5] == printed(np.arange(1, 6) / 6, 9)
    assert uniform(zoo.random_walk(19, left=-1)).v[:19] == printed(np.arange(-9, 10) / 10, 9)


def test_the_gambler():
    assert ml.optimal(zoo.gambler()).v[[25, 50, 75]] == printed([0.16, 0.4, 0.64], 9)


def test_the_forest():
    assert ml.optimal(zoo.forest()).v == printed([26.244, 29.484, 33.484], 9)
    assert ml.optimal(zoo.forest(gamma=0.999)).v[0] == printed(3233.5, 1)


@pytest.mark.parametrize(
    ("name", "discounted", "undiscounted", "within_limit", "random"),
    [
        ("FrozenLake-v1", 0.54202593, 14 / 17, 0.74419029, 0.01235614),
        ("FrozenLake8x8-v1", 0.41464036, 1, 0.91322015, 0.00109961),
        ("CliffWalking-v1", -12.24789770, -13, None, -1072.23602668),
        ("Taxi", 6.32746431, 7.93, 7.93, -384.80403684),
    ],
)
def test_gymnasium(name, discounted, undiscounted, within_limit, random):
    mdp = ml.from_gym(name, gamma=0.99)
    assert ml.optimal(mdp).j == printed(discounted, 8)
    assert uniform(mdp).j == printed(random, 8)
    mdp = mdp.with_gamma(1)
    best = ml.optimal(mdp)
    assert best.j == printed(undiscounted, 8)
    assert ml.evaluate(mdp, best.policy).j == printed(undiscounted, 8)
    if within_limit is None:
        assert mdp.time_limit is None
    else:
        assert ml.optimal(mdp, horizon=mdp.time_limit).j == printed(within_limit, 8)


def test_taxi_without_its_terminations_is_another_problem():
    taxi = ml.from_gym("Taxi")
    columns = taxi.state, taxi.action, taxi.next_state, taxi.probability, taxi.reward
    assert ml.optimal(ml.MDP.from_outcomes(*columns, initial=taxi.initial)).j == printed(835.04, 2)


def test_values_converge_after_the_policy_has_settled():
    P = np.stack([[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]], axis=1)
    mdp = ml.MDP.from_arrays(P, [[5, 10], [-1, 2]], gamma=0.99)
    assert ml.optimal(mdp).v == printed([392.2991, 386.1607], 4)


def test_staying_for_ever_at_a_cost_is_an_error_that_names_the_state():
    mdp = ml.MDP.from_outcomes(["hall"] * 2, ["stay", "exit"], ["hall"] * 2, 1, -1, [False, True], gamma=1)
    assert ml.optimal(mdp).v == printed([-1], 12)
    with pytest.raises(ValueError, match="hall"):
        ml.evaluate(mdp, ["stay"])
