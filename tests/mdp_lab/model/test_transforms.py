import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdp_lab as ml

seeds = st.integers(0, 999)


def model_and_policy(seed, gamma):
    mdp = ml.zoo.random_model(4, 2, 3, termination=0.2, seed=seed, gamma=gamma)
    return mdp, np.random.default_rng(seed).dirichlet([1, 1], 4)


@given(seeds, st.sampled_from([0, 0.5, 0.99]))
def test_a_death_state_is_the_discount(seed, gamma):
    mdp, policy = model_and_policy(seed, gamma)
    mortal = ml.with_death_state(mdp)
    discounted, undiscounted = ml.evaluate(mdp, policy), ml.evaluate(mortal, [*policy, [1, 0]])
    assert (mortal.gamma, mortal.n_states) == (1, 5)
    np.testing.assert_allclose(undiscounted.q, [*discounted.q, [0, 0]], atol=1e-9)
    assert undiscounted.j == pytest.approx(discounted.j, abs=1e-9)


def test_a_death_state_keeps_the_mean_and_not_the_variance():
    mdp = ml.MDP.from_outcomes(["death"], [0], ["death"], 1, 1, gamma=0.9)
    mortal = ml.with_death_state(mdp)
    before, after = ml.return_moments(mdp, [0]), ml.return_moments(mortal, [0, 0])
    assert (before.start_mean, before.start_variance) == pytest.approx((10, 0), abs=1e-9)
    assert (after.start_mean, after.start_variance) == pytest.approx((10, 90))
    assert mortal.state_names == ("death", "death'")


@given(seeds, st.sampled_from([0.9, 1]), st.integers(1, 5))
def test_a_clock_in_the_state_is_a_horizon(seed, gamma, horizon):
    mdp, policy = model_and_policy(seed, gamma)
    timed = ml.evaluate(ml.with_clock(mdp, horizon), np.tile(policy, (horizon, 1)))
    for elapsed, values in enumerate(timed.v.reshape(horizon, 4)):
        np.testing.assert_allclose(values, ml.evaluate(mdp, policy, horizon - elapsed).v, atol=1e-9)
    assert timed.j == pytest.approx(ml.evaluate(mdp, policy, horizon).j, abs=1e-9)


def test_the_clock_defaults_to_the_time_limit_and_keeps_names():
    assert ml.optimal(ml.with_clock(ml.from_gym("FrozenLake-v1", 1))).j == pytest.approx(0.74419029, abs=1e-8)
    assert ml.with_clock(ml.zoo.death_state(), 3).state_label(6) == "s3@1"
    for horizon, message in (None, "needs a horizon"), (0, "horizon must be"), (10**12, "past the limit"):
        with pytest.raises(ValueError, match=message):
            ml.with_clock(ml.zoo.forest(), horizon)
