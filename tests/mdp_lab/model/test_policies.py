import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.model.policies import as_critic, as_policy, final_states

MDP = ml.MDP.from_outcomes(
    ["home", "home", "work", "work"], ["rest", "go"] * 2, ["home", "work", "work", "end"], 1, 1, [0, 0, 0, 1]
)


@pytest.mark.parametrize(
    "policy",
    [
        [[0, 1], [1, 0], [0, 1]],
        [1, 0, 1],
        np.array([1.0, 0.0, 1.0]),
        ["go", "rest", "go"],
        np.array(["go", "rest", "go"]),
        [{"go": 1}, [1, 0], 1],
        {"work": "rest", "home": {"go": 1}},
        {"0": 1, 1: [1, 0]},
    ],
)
def test_every_way_to_write_a_policy(policy):
    assert as_policy(MDP, policy)[:2].tolist() == [[0, 1], [1, 0]]


def test_float32_rows_are_rescaled_in_a_copy():
    given = np.array([[0.1, 0.9]] * 3, dtype=np.float32).T.copy().T
    table = as_policy(MDP, given)
    np.testing.assert_allclose(table.sum(axis=1), 1, rtol=0, atol=3e-16)
    assert not np.shares_memory(table, given)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0.5, 0.5], r"shape \(2,\); expected \(3, 2\)"),
        ([[0.5, 0.5]], r"shape \(1, 2\)"),
        ([[1], [1], [1]], r"shape \(3, 1\)"),
        (np.full((2, 3), 0.5), r"shape \(2, 3\)"),
        (0, r"shape \(\)"),
        (None, "not None"),
        ([[1, 0], [1], [1, 0]], "rectangular"),
        ([0, 2, 0], "state work has action 2"),
        ([0, -1, 0], "state work has action -1"),
        ([0.5, 0, 0], "state home has action 0.5"),
        ([[1, 0], [0.3, 0.3], [1, 0]], "state work sum to 0.6"),
        ([[1, 0], [1.5, -0.5], [1, 0]], "state work, action go has probability -0.5"),
        ([[np.nan, 1], [1, 0], [1, 0]], "state home, action rest has probability nan"),
        (["go", "go"], "2 entries, but there are 3 states"),
        ({"home": "go"}, "no entry for state work"),
        ({"home": "go", "work": "res"}, "state work: there is no action 'res'; did you mean 'rest'"),
        ({"home": "go", "0": "go", "work": "go"}, "state home is given twice"),
        ({"home": [1], "work": "go"}, "state home needs one number for each of 2 actions"),
    ],
)
def test_a_bad_policy_is_explained(policy, message):
    with pytest.raises(ValueError, match=f"behaviour.*{message}"):
        as_policy(MDP, policy, "behaviour")


def test_critics_by_name():
    assert as_critic(MDP, {"work": 2, "home": 1}).tolist() == [1, 2, 0]
    assert as_critic(MDP, {"work": [3, 4], "home": {"go": 2, "rest": 1}}).tolist() == [[1, 2], [3, 4], [0, 0]]


@pytest.mark.parametrize(
    ("critic", "ndim", "message"),
    [
        (0.0, None, r"shape \(\)"),
        ([[1], [2], [3]], 2, r"shape \(3, 1\); expected \(3, 2\)"),
        ([1, 2, 3], 2, r"expected \(3, 2\)$"),
        ([1, np.inf, 3], None, "state work has value inf"),
        ({"home": {"go": 1}, "work": [1, 2]}, None, "state home has no entry for action rest"),
        ({"home": 1, "work": [1, 2]}, None, "state home needs one number for each"),
    ],
)
def test_a_bad_critic_is_explained(critic, ndim, message):
    with pytest.raises(ValueError, match=message):
        as_critic(MDP, critic, ndim=ndim)


def test_final_states_are_the_lakes_holes_and_goal():
    assert np.flatnonzero(final_states(ml.from_gym("FrozenLake-v1"))).tolist() == [5, 7, 11, 12, 15]
