import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import mdp_lab as ml
from mdp_lab.model.grid import Grid

P = np.array([[[0.5, 0.5], [0, 1]], [[0.8, 0.2], [0.1, 0.9]]])
R = np.array([[5.0, 10], [-1, 2]])
build = ml.MDP.from_outcomes


def rows_of(mdp):
    columns = mdp.state, mdp.action, mdp.next_state, mdp.probability, mdp.reward, mdp.terminated
    return list(zip(*(column.tolist() for column in columns), strict=True))


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@given(st.integers(1, 5), st.integers(1, 3), st.integers(1, 4), st.integers(0, 999))
def test_rows_in_any_order_give_the_table_that_a_loop_gives(states, actions, outcomes, seed):
    rows = rows_of(ml.zoo.random_model(states, actions, outcomes, termination=0.3, seed=seed))
    mdp = build(*zip(*(rows[k] for k in np.random.default_rng(seed).permutation(len(rows))), strict=True))
    live, reward = np.zeros((states, actions, states)), np.zeros((states, actions))
    for s, a, following, p, r, ends in rows:
        live[s, a, following] += p * (not ends)
        reward[s, a] += p * r
    assert [row[:3] + row[4:] for row in sorted(rows_of(mdp))] == [row[:3] + row[4:] for row in sorted(rows)]
    assert mdp.offsets.tolist() == list(range(0, len(rows) + 1, outcomes))
    np.testing.assert_allclose(mdp.live.toarray(), live.reshape(-1, states), atol=1e-15)
    np.testing.assert_allclose(mdp.expected_reward, reward, atol=1e-14)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.coo_matrix, sparse.csc_array, sparse.lil_matrix])
def test_dense_and_sparse_arrays_give_one_model(layout):
    dense = ml.MDP.from_arrays(P, R, 0.9)
    by_next_state = np.repeat(R[:, :, None], 2, axis=2)
    assert rows_of(dense)[:3] == [(0, 0, 0, 0.5, 5, False), (0, 0, 1, 0.5, 5, False), (0, 1, 1, 1, 10, False)]
    for reward in R, by_next_state, layout(by_next_state.reshape(4, 2)):
        assert ml.MDP.from_arrays(layout(P.reshape(4, 2)), reward, 0.9).same_as(dense)
    assert not dense.same_as(ml.MDP.from_arrays(P, R + 1, 0.9))


def test_termination_by_state_or_by_step():
    by_state = ml.MDP.from_arrays(P, R, terminated=[False, True])
    assert (by_state.terminated == (by_state.next_state == 1)).all()
    assert ml.MDP.from_arrays(P, R, terminated=np.broadcast_to([0, 1], P.shape)).same_as(by_state)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0.25, 0.25], "sum to 0.5"),
        ([0.9, 0.9], "sum to 1.8"),
        ([0.5, 0.4999], "sum to 0.9999"),
        ([0, 0], "sum to 0,"),
        ([1.2, -0.2], "probability is -0.2"),
        ([np.nan, 1], "probability is nan"),
        ([np.inf, 1], "probability is inf"),
    ],
)
@pytest.mark.parametrize("layout", [np.asarray, lambda table: sparse.csr_array(table.reshape(4, 2))])
def test_bad_probabilities_name_state_action_and_value(row, message, layout):
    table = P.copy()
    table[1, 0] = row
    with pytest.raises(ValueError, match=f"state 1, action 0: .*{message}"):
        ml.MDP.from_arrays(layout(table), R)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bad_reward_is_refused_even_where_it_cannot_happen(value):
    with pytest.raises(ValueError, match="state hot, action go: the reward is nan"):
        ml.MDP.from_arrays(P, [[0, 0], [0, np.nan]], state_names=["cold", "hot"], action_names=["wait", "go"])
    reward = np.zeros(P.shape)
    reward[0, 1, 0] = value
    with pytest.raises(ValueError, match=f"state 0, action 1: the reward is {value}"):
        ml.MDP.from_arrays(P, reward)


@pytest.mark.parametrize("shares", [[0.1] * 10, np.full(3, 1 / 3, np.float32), [0.166667] * 6])
def test_rounded_probabilities_are_accepted_and_leak_nothing(shares):
    zeros = [0] * len(shares)
    assert ml.evaluate(build(zeros, zeros, zeros, shares, 1, gamma=0.999), [0]).j == pytest.approx(
        1000, 1e-11
    )


def test_a_sparse_model_stays_sparse():
    n = 100_000
    ring = sparse.csr_array((np.ones(n), (np.arange(n), (np.arange(n) + 1) % n)))
    assert peak_bytes(lambda: ml.MDP.from_arrays(ring, np.ones((n, 1))).live) < 150 * n


def test_a_random_model_is_built_in_about_three_times_its_own_size():
    assert peak_bytes(lambda: ml.zoo.random_model(20_000).live) < 70 * 20_000 * 4 * 5


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: build([0], [0], [10**12], 1), "1000000000000 is too large"),
        (lambda: build([0], [0], [10**30], 1), "too large"),
        (lambda: build([0], [0], [40_000_000], 1, 0, True), "state 1 has no outcomes and is never entered"),
        (lambda: build([0], [40_000_000], [0], 1), "state 0, action 0 has no outcomes"),
        (lambda: build([0], [9_999_999], [1], 1, 0, True), "state 0, action 0 has no outcomes"),
        (lambda: build([10**6], [10**6], [0], 1), "past the limit"),
        (lambda: ml.MDP.from_arrays(np.broadcast_to(0.0, (10**6, 100, 10**6)), 0), "past the limit"),
        (lambda: ml.MDP.from_arrays(sparse.coo_array((10**12, 10**12)), 0), "past the limit"),
        (lambda: ml.zoo.random_model(10**6, 4, 10**4), "past the limit"),
    ],
)
def test_huge_indices_are_refused_before_allocating(job, message):
    def refused():
        with pytest.raises(ValueError, match=message):
            job()

    assert peak_bytes(refused) < 10**6


@pytest.mark.parametrize(
    ("columns", "keywords", "message"),
    [
        (([], [], [], []), {}, "at least one outcome"),
        ((0, 0, 0, 1), {}, "must be lists"),
        (([0, 0], [0], [0], 1), {}, "state has 2, action has 1"),
        (([0, 0], [0, 1], [0, 0], [1]), {}, r"probability has shape \(1,\)"),
        (([0, 0], [0, 1], [0, 0], 1, [[1], [2]]), {}, r"reward has shape \(2, 1\)"),
        (([0], [0], [0], ["1"]), {}, r"probability\[0\] must be a number, not '1'"),
        (([0], [0], [0], 1, [None]), {}, "not None"),
        (([0], [0], [0], 1, [1j]), {}, "not 1j"),
        (([0], [0], [0], 1, 0, [0.5]), {}, "terminated must be true or false, not 0.5"),
        (([0], [0], [-1], 1), {}, "next_state -1 is not an index"),
        (([0.5], [0], [0], 1), {}, "state 0.5 is not an index"),
        (([np.nan], [0], [0], 1), {}, "state nan is not an index"),
        (([0], [0], [1], 1), {}, "state 1 has no outcomes, but is entered without terminating"),
        (([0, 0, 1], [0, 1, 0], [0, 0, 0], 1), {}, "state 1, action 1 has no outcomes"),
        ((["a", 1], [0, 0], ["a", "a"], 1), {}, "state is 1, but other states are names"),
        (([0], [0], ["a"], 1), {}, "next_state is 'a', but other states are indices"),
        ((["home"], [0], ["hom"], 1), {"state_names": ["home"]}, "no state 'hom'; did you mean 'home'"),
        (([0], [0], [0], 1), {"state_names": ["a", "a"]}, "more than one state is named 'a'"),
        (([0], [0], [0], 1), {"state_names": []}, "names of the states"),
        (([0], [0], [0], 1), {"action_names": "go"}, "names of the actions"),
        (([0], [0], [0], 1), {"action_names": ["a", "b"]}, "action b has no outcomes"),
        (([0], [0], [0], 1), {"gamma": 1.5}, "gamma .* got 1.5"),
        (([0], [0], [0], 1), {"gamma": np.nan}, "gamma .* got nan"),
        (([0], [0], [0], 1), {"initial": [0.5]}, "initial sums to 0.5"),
        (([0], [0], [0], 1), {"initial": [1, 0]}, r"initial has shape \(2,\)"),
        (([0], [0], [0], 1), {"initial": 3}, "initial: there is no state 3"),
        (([0, 1], [0, 0], [0, 0], 1), {"initial": [2, -1]}, "state 1 has probability -1"),
        (([0], [0], [0], 1), {"time_limit": 0}, "time_limit"),
        (([0], [0], [0], 1), {"grid": Grid(("..",), "<")}, "does not fit"),
    ],
)
def test_bad_columns_are_explained(columns, keywords, message):
    with pytest.raises(ValueError, match=message):
        build(*columns, **keywords)


def test_arrays_of_the_wrong_shape_are_never_guessed_at():
    with pytest.raises(ValueError, match=r"P.transpose\(1, 0, 2\)"):
        ml.MDP.from_arrays(np.full((2, 3, 3), 1 / 3), np.zeros((3, 2)))
    with pytest.raises(ValueError, match=r"R must have shape \(2, 2\) or \(2, 2, 2\)"):
        ml.MDP.from_arrays(P, [1, 2])


def test_arrays_keep_their_size_when_the_last_state_is_never_entered():
    assert ml.MDP.from_arrays([[[1, 0]], [[1, 0]]], [[0], [0]]).n_states == 2
    with pytest.raises(ValueError, match=r"3 state names .* 2 states"):
        ml.MDP.from_arrays(P, R, state_names=["a", "b", "c"])


def test_a_final_state_needs_no_rows_and_impossible_rows_are_dropped():
    mdp = build(["in"] * 3, ["a", "b", "b"], ["out", "in", "out"], [1, 1, 0], 2, [1, 0, 0], initial="in")
    assert (mdp.state_names, mdp.action_names, mdp.initial.tolist()) == (("in", "out"), ("a", "b"), [1, 0])
    assert rows_of(mdp) == [
        (0, 0, 1, 1, 2, True),
        (0, 1, 0, 1, 2, False),
        (1, 0, 1, 1, 0, True),
        (1, 1, 1, 1, 0, True),
    ]


def test_quoted_numbers_keep_their_order():
    assert build(["10", "2"], [0, 0], ["2", "10"], 1).state_names == ("2", "10")


def test_names_cannot_steer_the_terminal():
    with pytest.raises(ValueError, match=r"state \\x1b\[2J, action 0"):
        build(["\x1b[2J"], [0], ["\x1b[2J"], 0.5)


def test_a_model_cannot_change_and_leaves_its_inputs_alone():
    shares, initial = np.array([0.5, 0.500001]), np.array([1.0])
    mdp = build([0, 0], [0, 0], [0, 0], shares, initial=initial)
    assert shares.tolist() == [0.5, 0.500001]
    shares[0] = initial[0] = 7
    assert mdp.probability.max() < 1
    assert mdp.initial[0] == 1
    for model in mdp, pickle.loads(pickle.dumps(mdp)), copy.deepcopy(mdp), mdp.with_gamma(0.99):
        assert model.same_as(mdp)
        for array in model.reward, model.pair, model.initial, model.expected_reward, model.live.data:
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0


def test_columns_are_read_by_position_whatever_their_index():
    pandas = pytest.importorskip("pandas")
    rows = [("a", "go", "a", 0.5, 1, False), ("a", "go", "b", 0.5, 2, True)]
    table = pandas.DataFrame(rows, index=[7, 3])
    mdp = ml.MDP.from_outcomes(*(table[column] for column in table), gamma=1, initial="a")
    assert ml.evaluate(mdp, [0, 0]).j == pytest.approx(3)


def test_among_numbered_names_a_wrong_number_is_not_an_index():
    with pytest.raises(ValueError, match="no state '1'"):
        ml.MDP.from_outcomes(["10", "20"], [0, 0], ["20", "1"], 1, state_names=["10", "20"])


@pytest.mark.parametrize(
    "call",
    [
        ml.to_gym,
        ml.with_death_state,
        ml.with_clock,
        ml.uniform_policy,
        lambda mdp: ml.evaluate(mdp, [0]),
        lambda mdp: ml.save(mdp, "unused.json"),
        lambda mdp: ml.sample_rollout(mdp, [0], 1),
    ],
)
def test_an_id_in_place_of_its_model_is_refused(call):
    with pytest.raises(ValueError, match="must be an MDP"):
        call("FrozenLake-v1")
