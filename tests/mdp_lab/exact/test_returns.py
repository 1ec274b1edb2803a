import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdp_lab import zoo
from mdp_lab.envs.gym_tables import from_gym
from mdp_lab.exact.control.optimum import optimal
from mdp_lab.exact.returns import return_moments
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import uniform_policy
from mdp_lab.model.transforms import with_death_state
from tests.support.rational import awkward_model


def returns(mdp, schedule, state):
    """Each way that the episode can go from a state: its probability and its return."""
    for row in np.flatnonzero(mdp.state == state):
        chance = schedule[0][state, mdp.action[row]] * mdp.probability[row]
        is_over = mdp.terminated[row] or len(schedule) == 1
        for rest, later in [(1, 0)] if is_over else returns(mdp, schedule[1:], mdp.next_state[row]):
            yield chance * rest, mdp.reward[row] + mdp.gamma * later


def mean_and_variance(ways):
    chance, total = np.array(list(ways)).T
    return chance @ total, chance @ (total - chance @ total) ** 2


@given(st.integers(0, 10**6), st.sampled_from([0.7, 1]))
def test_moments_match_enumeration_of_every_path(seed, gamma):
    mdp = awkward_model(2 * seed, gamma, states=3)
    schedule = np.random.default_rng(seed).dirichlet([1, 1], (3, mdp.n_states))
    found = return_moments(mdp, schedule, horizon=3)
    for s in range(mdp.n_states):
        assert (found.mean[s], found.variance[s]) == pytest.approx(
            mean_and_variance(returns(mdp, schedule, s))
        )
        forced = [np.eye(2)[[1] * mdp.n_states], *schedule[1:]]
        expected = mean_and_variance(returns(mdp, forced, s))
        assert (found.action_mean[s, 1], found.action_variance[s, 1]) == pytest.approx(expected)
    ways = [(p * mdp.initial[s], g) for s in range(mdp.n_states) for p, g in returns(mdp, schedule, s)]
    assert (found.start_mean, found.start_variance) == pytest.approx(mean_and_variance(ways))


def test_no_horizon_is_the_limit_of_a_long_one():
    mdp = zoo.random_model(6, termination=0.1, gamma=0.8)
    endless, long = (return_moments(mdp, uniform_policy(mdp), horizon) for horizon in (None, 200))
    np.testing.assert_allclose(endless.variance, long.variance, rtol=1e-12)
    np.testing.assert_allclose(endless.action_variance, long.action_variance, rtol=1e-12)


def test_a_death_state_keeps_the_mean_and_changes_the_variance():
    steady = MDP.from_outcomes([0], [0], [0], 1, 1, gamma=0.9)
    discounted, mortal = return_moments(steady, [0]), return_moments(with_death_state(steady), [0, 0])
    assert (discounted.start_mean, discounted.start_variance) == (pytest.approx(10), 0)
    assert (mortal.start_mean, mortal.start_variance) == pytest.approx((10, 90))
    assert "from the start: mean 10   variance 90" in str(mortal)


def test_two_rewards_on_the_way_to_one_state_keep_their_variance():
    cliff = from_gym("CliffWalking-v1", is_slippery=True)
    assert return_moments(cliff, uniform_policy(cliff), horizon=1).action_variance[36, 0] == pytest.approx(
        2178
    )


def test_a_certain_return_has_no_variance():
    taxi = from_gym("Taxi", gamma=0.9)
    assert not return_moments(taxi, optimal(taxi).policy).variance.any()


def test_a_large_mean_does_not_swamp_a_small_variance():
    mdp = MDP.from_outcomes([0, 0], [0, 0], [0, 0], 0.5, [1e8 - 1, 1e8 + 1], gamma=0.5)
    assert return_moments(mdp, [0]).start_variance == pytest.approx(4 / 3)


def test_a_fair_bet_for_ever_has_mean_zero_and_infinite_variance():
    mdp = MDP.from_outcomes([0, 0, 1], [0] * 3, [0, 0, 1], [0.5, 0.5, 1], [1, -1, 0], gamma=1, initial=1)
    found = return_moments(mdp, [0, 0])
    assert (found.mean.tolist(), found.variance.tolist(), found.start_variance) == ([0, 0], [np.inf, 0], 0)
