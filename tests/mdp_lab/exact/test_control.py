from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from mdp_lab import zoo
from mdp_lab.envs.gym_tables import from_gym
from mdp_lab.exact.control import approximate_rounds as control_sweeps
from mdp_lab.exact.control import optimum as control
from mdp_lab.exact.control.bounds import ceiling
from mdp_lab.exact.control.optimum import optimal
from mdp_lab.exact.errors import Divergent, Uncertified
from mdp_lab.exact.values import evaluate
from mdp_lab.model.mdp import MDP
from tests.support.rational import awkward_model, error, exact_optimum, exact_values, tables

SEEDS = st.integers(0, 10**6)


def model(*rows, gamma=1):
    """From rows of (state, action, next state, reward, terminated), each certain."""
    state, action, next_state, reward, terminated = zip(*rows, strict=True)
    return MDP.from_outcomes(state, action, next_state, 1, reward, terminated, gamma=gamma)


@pytest.mark.parametrize("small", [control.SMALL, 0], ids=["exact rounds", "sweeps"])
@settings(max_examples=100)
@given(SEEDS, st.sampled_from([0, 0.9, 1 - 1e-7, 1, 1, 1]))
@example(100700, 1)  # Ties between paths whose rewards cancel.
def test_optimal_is_the_best_of_all_deterministic_policies(small, seed, gamma):
    mdp = awkward_model(seed, gamma, states=5 if seed == 100700 else 4)
    truth = exact_optimum(mdp)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(control, "SMALL", small)
        if truth is None:
            with pytest.raises(Divergent):
                optimal(mdp)
            return
        top = optimal(mdp)
    assert error(top.v, truth) <= top.error_bound
    assert error(top.v, exact_values(*tables(mdp), top.policy)[0]) <= top.error_bound
    assert top.error_bound <= (1e-6 if 0.9 < gamma < 1 else 1e-9) * np.abs([*top.v, *mdp.reward]).max()


@settings(max_examples=15)
@given(SEEDS, st.sampled_from([0.5, 1]))
def test_with_a_horizon_it_is_the_best_of_all_schedules(seed, gamma):
    mdp = awkward_model(seed, gamma, states=2)
    schedules = np.array(list(product(range(2), repeat=3 * mdp.n_states))).reshape(-1, 3, mdp.n_states)
    truth = np.max([evaluate(mdp, np.eye(2)[schedule], 3).v for schedule in schedules], axis=0)
    top = optimal(mdp, horizon=3)
    assert np.abs(top.v - truth).max() <= top.error_bound
    assert np.abs(evaluate(mdp, top.schedule, 3).v - truth).max() <= top.error_bound


def test_the_best_action_can_depend_on_the_time_left():
    top = optimal(model((0, 0, 0, 1, False), (0, 1, 0, 5, True)), horizon=3)
    assert (top.j, top.occupancy[0]) == (7, 3)
    assert top.schedule.argmax(axis=2).ravel().tolist() == [0, 0, 1]


@pytest.mark.parametrize("gamma", [1, 1 - 1e-14])
def test_exiting_beats_staying_at_a_cost(gamma):
    top = optimal(model((0, 0, 0, -1, False), (0, 1, 0, -1, True), gamma=gamma))
    assert (top.j, top.actions[0]) == (-1, 1)


def test_a_loop_that_pays_nothing_beats_a_costly_exit_and_loses_to_a_prize():
    for prize, value, action in (-1, 0, 1), (1, 1, 0):
        top = optimal(model((0, 0, 0, prize, True), (0, 1, 0, 0, False)))
        assert (top.j, top.actions[0]) == (value, action)


def test_the_policy_itself_reaches_the_value_where_the_first_tied_action_does_not():
    lake = from_gym("FrozenLake8x8-v1", gamma=1)
    top = optimal(lake)
    assert abs(evaluate(lake, top.policy).j - 1) <= top.error_bound < 1e-10
    assert evaluate(lake, top.q.round(9).argmax(axis=1)).j == pytest.approx(0, abs=1e-12)


def test_divergence_names_the_states_either_way():
    safe = ("safe", 0, "safe", 0, True), ("safe", 1, "safe", 1, True)
    gaining = (
        ("a", 0, "b", 3, False),
        ("a", 1, "a", 0, True),
        ("b", 0, "a", -2, False),
        ("b", 1, "b", 0, True),
    )
    with pytest.raises(Divergent, match="states a, b: from there a policy can reach a loop"):
        optimal(model(*safe, *gaining))
    trap = (
        ("a", 0, "b", 0, False),
        ("a", 1, "b", 5, False),
        ("b", 0, "b", -1, False),
        ("b", 1, "b", -2, False),
    )
    with pytest.raises(Divergent, match="states a, b: from there every policy"):
        optimal(model(*safe, *trap))
    with pytest.raises(Divergent, match="state 0"):
        optimal(model((0, 0, 0, 1e-200, False), (0, 1, 0, 1, True)))


def test_shaping_shifts_the_values_by_the_potential():
    lake = from_gym("FrozenLake-v1", gamma=1)
    potential = np.random.default_rng(0).random(lake.n_states)
    reward = lake.reward + potential[lake.next_state] * ~lake.terminated - potential[lake.state]
    columns = lake.state, lake.action, lake.next_state, lake.probability, reward, lake.terminated
    top = optimal(MDP.from_outcomes(*columns, gamma=1))
    assert abs(top.v[0] + potential[0] - 14 / 17) <= top.error_bound < 1e-9


def test_a_plateau_on_which_a_policy_could_dawdle_for_ages_is_certified():
    top = optimal(zoo.chain(400, slip=0.1, gamma=1))
    assert np.abs(top.v[:-1] - 1).max() <= top.error_bound < 1e-10
    lake = from_gym("FrozenLake-v1", gamma=1, desc=generate_random_map(40, 0.9, seed=0))
    top = optimal(lake)
    assert np.abs(evaluate(lake, top.policy).v - top.v).max() <= top.error_bound < 1e-7
    assert (optimal(lake.with_gamma(0.9999)).v <= top.v + top.error_bound).all()


@pytest.mark.parametrize("seed", [3, 4, 13, 19])
def test_a_lake_is_solved_though_a_policy_on_the_way_dawdles_past_certifying(seed):
    env = gym.make("FrozenLake-v1", desc=generate_random_map(14, 0.9, seed))
    for outcomes in (outcomes for row in env.unwrapped.P.values() for outcomes in row.values()):
        if len(outcomes) == 3:
            outcomes[:] = [(p, *rest) for p, (_, *rest) in zip((0.05, 0.9, 0.05), outcomes, strict=True)]
    lake = from_gym(env, gamma=1)
    top = optimal(lake)
    assert np.abs(evaluate(lake, top.policy).v - top.v).max() <= top.error_bound < 1e-8
    assert (optimal(lake, horizon=2000).v <= top.v + top.error_bound + 1e-10).all()


def test_the_ceiling_exposes_values_that_are_not_optimal():
    lake = from_gym("FrozenLake-v1", gamma=1)
    top = optimal(lake)
    worse = evaluate(lake, 0.999 * top.policy + 0.00025)
    assert ceiling(lake, worse.v, worse.error_bound) >= (top.v - worse.v).max() > 1e-3


def test_a_name_in_place_of_a_model_is_refused():
    with pytest.raises(ValueError, match="FrozenLake-v1"):
        optimal("FrozenLake-v1")


def test_rewards_that_overflow_are_refused():
    mdp = model((0, 0, 0, 1e308, False), (0, 1, 0, 0, False), gamma=0.9)
    for horizon in None, 5:
        with pytest.raises(Uncertified, match="state 0"):
            optimal(mdp, horizon)


def rewarded(mdp, shuffled=False):
    """The same moves, with a normal reward for each pair, and perhaps with the states renumbered."""
    rng = np.random.default_rng(0)
    number = rng.permutation(mdp.n_states) if shuffled else np.arange(mdp.n_states)
    reward = rng.normal(size=mdp.n_states * mdp.n_actions)[mdp.pair]
    columns = number[mdp.state], mdp.action, number[mdp.next_state], mdp.probability, reward, mdp.terminated
    return MDP.from_outcomes(*columns, gamma=mdp.gamma)


def full_model():
    rng = np.random.default_rng(0)
    return MDP.from_arrays(rng.dirichlet(np.ones(260), (260, 2)), rng.normal(size=(260, 2)), gamma=0.9)


LARGE = {
    "random": lambda: zoo.random_model(1500, gamma=0.9),
    "deterministic": lambda: zoo.random_model(1500, outcomes=1, gamma=0.9),
    "small deterministic": lambda: zoo.random_model(500, outcomes=1, gamma=0.9),
    "episodic": lambda: zoo.random_model(600, termination=0.5, gamma=0.9),
    "dense": lambda: zoo.random_model(260, 2, outcomes=200, gamma=0.9),
    "full": lambda: full_model(),
    "grid": lambda: zoo.open_grid(50, gamma=0.9),
    "rough grid": lambda: rewarded(zoo.open_grid(50, gamma=0.9)),
    "shuffled grid": lambda: rewarded(zoo.open_grid(40, gamma=0.9), shuffled=True),
    "ring": lambda: zoo.cycle(2000, gamma=0.9),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_models_agree_with_plain_value_iteration(name):
    mdp = LARGE[name]()
    top, slow = optimal(mdp), optimal(mdp, horizon=350)  # 0.9^350 is 1e-16.
    assert np.abs(top.v - slow.v).max() <= top.error_bound + slow.error_bound < 1e-9
    assert np.abs(evaluate(mdp, top.policy).v - top.v).max() <= 2 * top.error_bound


@pytest.mark.parametrize("gamma", [0.9999, 1])
def test_the_border_between_two_prizes_does_not_creep_along_a_corridor(monkeypatch, gamma):
    n = 20_000
    state, action, slipped = (axis.ravel() for axis in np.indices((n, 2, 2)))
    target = state + np.where(action == slipped, -1, 1)
    reward, ends = (target == n) + 0.5 * (target < 0), (target < 0) | (target == n)
    mdp = MDP.from_outcomes(
        state, action, target.clip(0, n - 1), 0.9 - 0.8 * slipped, reward, ends, gamma=gamma
    )
    climbs, climb = [], control_sweeps.Sweeper.climb
    monkeypatch.setattr(control_sweeps.Sweeper, "climb", lambda *given: climbs.append(climb(*given)))
    top = optimal(mdp)
    assert (np.diff(top.actions) >= 0).all()
    assert top.error_bound < 1e-8
    assert len(climbs) <= 10


@pytest.mark.parametrize("temperature", [1e-3, 0.3, 50])
@pytest.mark.parametrize(("states", "gamma"), [(5, 0.9), (300, 0.9), (5, 1)])
def test_soft_optimum_is_the_fixed_point_of_soft_value_iteration(states, gamma, temperature):
    mdp = zoo.random_model(states, 2, outcomes=12, termination=0.8, gamma=gamma)
    v = np.zeros(states)
    for step in range(100):
        q = mdp.expected_reward + gamma * (mdp.live @ v).reshape(states, 2)
        v = temperature * logsumexp(q / temperature, axis=1)
        if step == 2:
            np.testing.assert_allclose(optimal(mdp, 3, temperature=temperature).v, v, rtol=1e-12)
    top = optimal(mdp, temperature=temperature)
    assert np.abs(top.v - v).max() <= top.error_bound < 1e-9
    np.testing.assert_allclose(top.policy, softmax(q / temperature, axis=1), atol=1e-9)


def test_undiscounted_soft_values_exist_only_while_the_cost_outweighs_the_entropy():
    two_ways_to_stay = model((0, 0, 0, -1, False), (0, 1, 0, -1, False), (0, 2, 0, 0, True))
    top = optimal(two_ways_to_stay, temperature=1)
    assert abs(top.j + np.log(1 - 2 / np.e)) <= top.error_bound < 1e-11
    for mdp, temperature in (two_ways_to_stay, 1.5), (model((0, 0, 0, 0, False), (0, 1, 0, 0, True)), 0.1):
        with pytest.raises(Divergent, match="soft optimal value diverges at state 0"):
            optimal(mdp, temperature=temperature)
