import numpy as np
import pytest

from mdp_lab import zoo
from mdp_lab.exact.chain import Chain, following, per_pair, reached
from mdp_lab.exact.errors import Divergent
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import uniform_policy

BANDIT = MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1, 1, gamma=0.9, state_names=["arm"])


@pytest.fixture(autouse=True, params=["dense", "sparse"])
def form(request, monkeypatch):
    if request.param == "sparse":
        monkeypatch.setattr("mdp_lab.exact.chain.MOST_DENSE", 0)


def test_the_states_that_are_reached_follow_the_actions_that_are_taken():
    fork = MDP.from_outcomes([0, 0, 1, 1, 2, 2], [0, 1] * 3, [1, 2, 1, 1, 2, 2], 1, initial=0)
    for row, expected in [
        ([1, 0], [0, 1]),
        ([0.5, 0.5], [0, 1, 2]),
        ([0.1, 0.9], [0, 1, 2]),
        ([0, 1], [0, 2]),
    ]:
        assert np.flatnonzero(reached(fork, np.array([row] * 3))).tolist() == expected


@pytest.mark.parametrize("kind", ["number", "negative", "rows", "pairs", "scaled"])
@pytest.mark.parametrize("is_deterministic", [False, True])
def test_sums_match_a_matrix_built_row_by_row(kind, is_deterministic):
    mdp, rng = zoo.random_model(5, 3, 4, termination=0.2), np.random.default_rng(0)
    policy = np.eye(3)[[0, 2, 1, 1, 0]] if is_deterministic else rng.dirichlet(np.ones(3), 5)
    weight = {"number": 0.9, "negative": -0.9}.get(kind, rng.uniform(-1.2, 1.2, mdp.n_outcomes))
    chain = Chain(mdp, policy, weight * 2).scaled(0.5) if kind == "scaled" else Chain(mdp, policy, weight)
    if kind == "pairs":
        table = rng.uniform(-1, 1, (5, 3))
        chain, weight = Chain(mdp, policy, table), table[mdp.state, mdp.action]
    chance, matrix, b = policy[mdp.state, mdp.action] * mdp.probability, np.zeros((5, 5)), np.zeros(5)
    np.add.at(matrix, (mdp.state, mdp.next_state), chance * weight * ~mdp.terminated)
    np.add.at(b, mdp.state, chance * mdp.reward)
    total = sum(np.linalg.matrix_power(matrix, k) for k in range(300))
    np.testing.assert_allclose(chain.solve(chain.expect(mdp.reward)), total @ b, atol=1e-12)
    np.testing.assert_allclose(chain.solve(np.eye(5), transpose=True), total.T, atol=1e-12)


def test_unclipped_ratios_give_an_infinite_second_moment_not_a_negative_one():
    chain = Chain(BANDIT, uniform_policy(BANDIT), (0.9 * np.array([1.8, 0.2])) ** 2)
    assert np.linalg.solve(np.eye(1) - chain.matrix.toarray(), [1])[0] < 0
    assert chain.solve_or_inf(np.ones(1))[0] == np.inf
    with pytest.raises(Divergent, match="the variance diverges at state arm"):
        chain.solve(np.ones(1), "variance")


@pytest.mark.parametrize("weight", [[2.0, -2.0], [[2.0, -2.0]]])
def test_weights_that_cancel_still_diverge(weight):
    chain = Chain(BANDIT, uniform_policy(BANDIT), np.array(weight))
    assert chain.solve_or_inf(np.ones(1))[0] == np.inf
    assert chain.scaled(0.25).solve(np.ones(1))[0] == 1


def test_an_infinity_on_a_row_that_is_never_taken_does_not_leak():
    assert Chain(BANDIT, np.array([[1.0, 0.0]]), 0.5).expect(np.array([3, np.inf]))[0] == 3
    coin = MDP.from_outcomes([0, 0], [0, 0], [0, 0], 0.5, 1, [True, False])
    assert following(coin, np.array([np.inf])).tolist() == [0, np.inf]
    assert per_pair(coin, np.array([[2.0, 0], [4, 1]])).tolist() == [[[3, 0.5]]]
