import pickle
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from mdp_lab import zoo
from mdp_lab.exact.control.optimum import optimal
from mdp_lab.exact.errors import Divergent, Uncertified
from mdp_lab.exact.returns import return_moments
from mdp_lab.exact.values import evaluate
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import uniform_policy
from tests.support.rational import awkward_model, error, exact_values, fractions, tables

SEEDS = st.integers(0, 10**6)
STAY_OR_EXIT = MDP.from_outcomes(["door"] * 2, ["stay", "exit"], ["door"] * 2, 1, -1, [False, True], gamma=1)


def some_policy(mdp, seed):
    rng = np.random.default_rng(seed)
    sure = np.eye(mdp.n_actions)[rng.integers(mdp.n_actions, size=mdp.n_states)]
    mixed = rng.dirichlet(np.ones(mdp.n_actions), mdp.n_states)
    return np.where(rng.random((mdp.n_states, 1)) < 0.5, sure, mixed)


@settings(max_examples=150)
@given(SEEDS, st.sampled_from([0, 0.5, 0.99, 1 - 1e-9, 1, 1]))
def test_the_true_error_never_exceeds_the_bound(seed, gamma):
    mdp = awkward_model(seed, gamma, states=5)
    policy = some_policy(mdp, seed)
    step, reward = tables(mdp)
    v, _ = exact_values(step, reward, policy)
    if None in v:
        with pytest.raises(Divergent) as caught:
            evaluate(mdp, policy)
        assert caught.value.states.tolist() == [state for state, value in enumerate(v) if value is None]
        return
    truth = evaluate(mdp, policy)
    assert error(truth.v, v) <= truth.error_bound
    assert error([truth.j], [fractions(mdp.initial) @ v]) <= truth.error_bound
    assert error(truth.q, reward + step @ v) <= truth.error_bound + 1e-15 * np.abs(mdp.reward).max()
    assert truth.error_bound <= (1e-4 if gamma > 0.99 else 1e-9) * np.abs([*truth.v, *mdp.reward]).max()


@given(SEEDS, st.sampled_from([0.5, 1]), st.integers(1, 6))
def test_a_horizon_sums_the_rewards_of_each_step_forwards(seed, gamma, horizon):
    mdp = awkward_model(seed, gamma)
    schedule = np.array([np.round(some_policy(mdp, seed + t) * 64) / 64 for t in range(horizon)])
    step, reward = tables(mdp)
    here, v, visits = fractions(np.eye(mdp.n_states)), 0, 0
    for policy in fractions(schedule):
        v, visits = v + here @ (policy * reward).sum(axis=1), visits + here
        here = here @ (policy[:, :, None] * step).sum(axis=1)
    truth = evaluate(mdp, schedule.tolist() if seed % 2 else schedule, horizon)
    assert error(truth.v, v) <= truth.error_bound <= 1e-11 * np.abs(mdp.reward).max()
    assert error(truth.occupancy, fractions(mdp.initial) @ visits) < 1e-13


@pytest.mark.parametrize("states", [6, 2000])
def test_occupancy_gives_j_from_the_other_end(states):
    mdp = zoo.random_model(states, termination=0.01).with_initial(0)
    truth = evaluate(mdp, some_policy(mdp, 0))
    assert truth.occupancy @ (truth.policy * mdp.expected_reward).sum(axis=1) == pytest.approx(
        truth.j, abs=1e-9
    )
    assert np.abs((truth.policy * truth.advantage).sum(axis=1)).max() < 1e-11


def test_a_loop_that_pays_nothing_is_worth_zero_and_is_visited_for_ever():
    mdp = MDP.from_outcomes([0, 1, 2, 3], [0] * 4, [1, 2, 1, 3], 1, [5, 0, 0, 0], gamma=1, initial=0)
    truth = evaluate(mdp, [0] * 4)
    assert truth.v.tolist() == [5, 0, 0, 0]
    assert truth.occupancy.tolist() == [1, np.inf, np.inf, 0]


def test_a_state_entered_only_by_terminated_rows_has_no_occupancy():
    mdp = zoo.gridworld("S..H/.#.G", slip=0.3)
    truth = evaluate(mdp, uniform_policy(mdp))
    assert np.flatnonzero(truth.occupancy == 0).tolist() == [3, 6]


def test_staying_for_ever_at_a_cost_is_an_error_that_names_the_state():
    assert evaluate(STAY_OR_EXIT, ["exit"]).j == -1
    with pytest.raises(Divergent, match="the value diverges at state door"):
        evaluate(STAY_OR_EXIT, ["stay"])
    with pytest.raises(Divergent, match=r"states 0, 1, .*, 7 and 992 more"):
        evaluate(zoo.cycle(1000, gamma=1), np.ones(1000))


def test_a_long_random_walk_is_certified():
    n = 20_000
    truth = evaluate(zoo.chain(n, gamma=1), np.full((n, 2), 0.5))
    assert np.abs(truth.v[:-1] - 1).max() <= truth.error_bound < 1e-5


@pytest.mark.parametrize(
    "mdp",
    [
        zoo.chain(400, slip=0.1, gamma=1),  # Walking left, the end is 9^399 steps away.
        zoo.random_model(1001, gamma=1 - 1e-16),
        MDP.from_outcomes([0], [0], [0], 1, 1e308, gamma=0.9),
    ],
)
def test_what_double_precision_cannot_settle_is_refused(mdp):
    with pytest.raises(Uncertified, match="cannot be certified at state"):
        evaluate(mdp, np.zeros(mdp.n_states))


def test_a_walk_against_the_drift_still_arrives():
    truth = evaluate(zoo.chain(60, slip=0.1, gamma=1), np.zeros(60))  # After some 9^59 steps.
    assert np.abs(truth.v[:-1] - 1).max() <= truth.error_bound < 1e-9


@pytest.mark.parametrize("chance", [1e-13, 1e-17, 1e-200])
def test_a_rare_exit_is_not_an_endless_loop(chance):
    truth = evaluate(STAY_OR_EXIT, [[1 - chance, chance]])
    assert (truth.j, truth.occupancy[0]) == pytest.approx((-1 / chance, 1 / chance), rel=1e-12)
    with pytest.raises(Uncertified):
        return_moments(STAY_OR_EXIT, truth.policy)


@settings(max_examples=150)
@given(SEEDS, st.sampled_from([1, 1, 1 - 2e-16]))
@example(423862, 1)
def test_a_saturated_softmax_policy_is_evaluated_within_the_bound(seed, gamma):
    mdp = awkward_model(seed, gamma)
    policy = softmax(np.random.default_rng(seed).normal(0, 40, (mdp.n_states, 2)), axis=1)
    exact, _ = exact_values(*tables(mdp), policy)
    if None in exact:
        with pytest.raises(Divergent) as refusal:
            evaluate(mdp, policy)
        assert refusal.value.states.tolist() == [state for state, v in enumerate(exact) if v is None]
        return
    try:
        truth = evaluate(mdp, policy)
    except Uncertified:  # Allowed only where gains and losses cancel over an enormous episode.
        gross, _ = exact_values(*tables(replace(mdp, reward=abs(mdp.reward))), policy)
        if max(gross) > 1e11 * max(map(abs, exact)):
            return
        raise
    assert error(truth.v, exact) <= truth.error_bound
    paid = (policy * mdp.expected_reward).sum(axis=1)
    collected = truth.occupancy[paid != 0] * paid[paid != 0]
    assert abs(collected.sum() - truth.j) <= 1e-3 * np.abs(collected).sum() + truth.error_bound


@pytest.mark.parametrize("horizon", [None, 5])
def test_a_penalty_on_an_unused_action_does_not_spoil_the_bound(horizon):
    mdp = MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1, [1, -1e30], gamma=0.5)
    assert evaluate(mdp, [0], horizon).error_bound < 1e-12
    assert optimal(mdp, horizon).error_bound < 1e-12


def test_the_bound_covers_rewards_that_cancel():
    mdp = MDP.from_outcomes([0] * 3, [0] * 3, [0] * 3, [0.1, 0.3, 0.6], [3e15, -1e15, 1], gamma=0.5)
    truth = evaluate(mdp, [0])
    assert Fraction(1, 1000) < error(truth.v, exact_values(*tables(mdp), [[1]])[0]) <= truth.error_bound


def test_soft_values_add_the_entropy_of_every_step():
    bandit, policy = (
        MDP.from_outcomes([0] * 3, [0, 1, 2], [0] * 3, 1, [1, 0, 7], gamma=0.9),
        [[0.25, 0.75, 0]],
    )
    step = 0.25 - 2 * (0.25 * np.log(0.25) + 0.75 * np.log(0.75))
    truth = evaluate(bandit, policy, temperature=2)
    np.testing.assert_allclose(truth.q, [np.array([1, 0, 7]) + 9 * step])
    assert truth.j == pytest.approx(10 * step)
    assert evaluate(bandit, policy, 2, temperature=2).j == pytest.approx(1.9 * step)


def test_a_state_where_the_episode_is_over_earns_no_entropy():
    corridor = zoo.gridworld("SG", gamma=0)
    for soft in evaluate(corridor, uniform_policy(corridor), temperature=1), optimal(corridor, temperature=1):
        assert soft.v[0] > np.log(4)
        assert soft.v[1] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon must be a whole number"),
        ({"horizon": 2.5}, "got 2.5"),
        ({"horizon": 10**12}, "past the limit"),
        ({"temperature": -1}, "temperature must be a finite number, at least 0"),
        ({"temperature": np.nan}, "temperature must be a finite number"),
        ({"policy": [0.5, 0.5]}, r"shape \(2,\)"),
        ({"policy": [[[0, 1]]] * 2, "horizon": 3}, "2 steps, but the horizon is 3"),
        ({"policy": [[[0, 1]], [[1, 1]]], "horizon": 2}, r"policy\[1\].*door"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(STAY_OR_EXIT, **{"policy": [1]} | options)


def test_values_print_pickle_and_cannot_be_changed():
    truth = pickle.loads(pickle.dumps(evaluate(STAY_OR_EXIT, ["exit"], horizon=3)))
    heading, summary, *table = repr(truth).splitlines()
    assert heading == "model   gamma 1   horizon 3   given policy"
    assert summary.startswith("J -1   error bound")
    assert [line.split() for line in table] == [
        ["state", "V", "Q(stay)", "Q(exit)"],
        ["door", "-1", "-2", "-1"],
    ]
    large = optimal(zoo.random_model(40, actions=9))
    assert str(large).endswith("24 more states\n... and 3 more actions")
    with pytest.raises(ValueError, match="read-only"):
        large.v[0] = 0


def test_small_models_never_import_numba():
    script = (
        "import sys, mdp_lab as ml\n"
        "lake = ml.from_gym('FrozenLake8x8-v1', gamma=1)\n"
        "top = ml.optimal(lake)\n"
        "top.occupancy, ml.return_moments(lake, top.policy), ml.optimal(lake, 9, temperature=1)\n"
        "ml.optimal(ml.from_gym('Taxi')).occupancy\n"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
