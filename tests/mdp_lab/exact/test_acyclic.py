"""Large models in which no state recurs, as a clock in the state makes them."""

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.exact.chain import Chain
from mdp_lab.exact.linear.iterative import Substitution
from tests.support.paths import assert_close, model


def layers(gamma, stay=False, depth=40, width=30):
    """Each step leads to the next layer, and the states are numbered at random."""
    rng, n = np.random.default_rng(0), depth * width
    state, action, outcome = (x.ravel() for x in np.indices((n, 3, 2)))
    after = (state // width + 1) * width + rng.integers(width, size=len(state))
    after = np.where(stay & (outcome == 0) & (state % 7 == 0), state, after)
    name = rng.permutation(n)
    return model(
        name[state], action, name[after % n], 0.5, rng.normal(size=len(state)), after >= n, gamma=gamma
    )


@pytest.mark.parametrize("gamma", [1, 0.99])
@pytest.mark.parametrize("stay", [False, True])
def test_one_pass_agrees_with_a_long_horizon(gamma, stay):
    mdp = layers(gamma, stay)
    policy = ml.uniform_policy(mdp)
    found, expected = ml.evaluate(mdp, policy), ml.evaluate(mdp, policy, horizon=150)
    assert_close(found.v, expected.v)
    assert_close(found.occupancy, expected.occupancy)
    best = ml.optimal(mdp)
    assert_close(best.v, ml.optimal(mdp, horizon=150).v)
    assert_close(best.v, ml.evaluate(mdp, best.policy).v)
    assert best.error_bound < 1e-8
    chain = Chain(mdp, policy, mdp.gamma)
    chain.solve(np.ones(mdp.n_states))
    assert isinstance(chain.series.methods.current, Substitution)


def test_a_wrong_order_cannot_pass_for_a_certificate(monkeypatch):
    mdp = layers(1)
    expected = ml.optimal(mdp).v
    monkeypatch.setattr(
        "mdp_lab.exact.linear.iterative.steps_left", lambda graph: np.ones(graph.shape[1], int)
    )
    assert_close(ml.optimal(mdp).v, expected)


def test_a_prize_that_underflows_is_still_sought():
    state, action = np.divmod(np.arange(4000), 2)
    ends = (action == 0) | (state == 1999)
    line = model(state, action, (state + 1) % 2000, 1, ends * action, ends, gamma=0.5)
    assert ml.optimal(line).actions.all()
