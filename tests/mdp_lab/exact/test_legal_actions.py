"""Models with illegal actions, against enumeration and against twins in which every action is legal."""

import itertools

import numpy as np
import pytest
import sympy
from scipy.special import logsumexp

import mdp_lab as ml
import proofs
from mdp_lab.studies.claim_cases import own_case
from mdp_lab.studies.replay_critic import q_learning


def arrays(seed, states=4, actions=3):
    """Every reward is negative, so that an illegal action's idle row would be the best if it counted."""
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.ones(states), (states, actions))
    R = -rng.random((states, actions, states))
    ends = rng.random(P.shape) < 0.2
    ends[:, :, 0] = True
    legal = rng.random((states, actions)) < 0.5
    legal[np.arange(states), rng.integers(actions, size=states)] = True
    legal[0] = np.arange(actions) > 0
    return P, R, ends, legal


def twins(seed, gamma=0.9):
    """A model, the same with every action legal, and two policies that play only the legal ones."""
    P, R, ends, legal = arrays(seed)
    odds = np.random.default_rng(seed).uniform(0.5, 1, (2, *legal.shape)) * legal
    free = ml.MDP.from_arrays(P, R, gamma, 1, terminated=ends)
    return (
        ml.MDP.from_arrays(P, R, gamma, 1, terminated=ends, legal=legal),
        free,
        *(odds / odds.sum(axis=2, keepdims=True)),
    )


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("seed", range(5))
def test_the_optimum_is_the_best_legal_policy(seed, gamma):
    mdp, free, *_ = twins(seed, gamma)
    choices = itertools.product(*map(np.flatnonzero, mdp.legal))
    top = ml.optimal(mdp)
    assert top.v == pytest.approx(np.max([ml.evaluate(free, choice).v for choice in choices], axis=0))
    assert ml.evaluate(mdp, top.policy).v == pytest.approx(top.v)
    assert np.array_equal(np.isneginf(top.q), ~mdp.legal)
    assert np.array_equal(top.q.argmax(axis=1), top.actions)
    assert (top.policy * top.finite.q).sum(axis=1) == pytest.approx(top.v)


@pytest.mark.parametrize("temperature", [0, 0.3])
@pytest.mark.parametrize(("gamma", "horizon"), [(0.9, None), (1, None), (1, 3), (0.1, 30)])
def test_soft_and_finite_optima_match_value_iteration(gamma, horizon, temperature):
    P, R, ends, legal = arrays(7)
    v = np.zeros(len(P))
    for _ in range(horizon or 500):
        q = np.where(legal, (P * (R + gamma * ~ends * v)).sum(axis=2), -np.inf)
        v = temperature * logsumexp(q / temperature, axis=1) if temperature else q.max(axis=1)
    mdp = twins(7, gamma)[0]
    top = ml.optimal(mdp, horizon, temperature=temperature)
    assert top.v == pytest.approx(v)
    played = ml.evaluate(mdp, top.schedule if horizon else top.policy, horizon, temperature=temperature)
    assert played.v == pytest.approx(v)


@pytest.mark.parametrize("gamma", [0.95, 1])
def test_a_large_model_matches_its_ruinous_twin(gamma):
    grid = ml.zoo.gridworld(["S" + "." * 39, *["." * 40] * 38, "." * 39 + "G"], slip=0.2, gamma=gamma)
    legal = np.random.default_rng(0).random(grid.legal.shape) < 0.7
    legal[:, grid.action_index("down")] = legal[:, grid.action_index("right")] = True
    columns = grid.columns | {"reward": -1.0 * ~grid.terminated}
    mdp = ml.MDP.from_outcomes(**columns, gamma=gamma, legal=legal)
    columns["reward"] = columns["reward"] - 1e3 * ~legal[grid.state, grid.action]
    top = ml.optimal(mdp)
    assert top.v == pytest.approx(ml.optimal(ml.MDP.from_outcomes(**columns, gamma=gamma)).v)
    assert not top.policy[~legal].any()


def test_an_illegal_action_is_no_way_out_of_a_loop():
    trap = ml.MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1, -1, [False, True], gamma=1, legal=[[True, False]])
    with pytest.raises(ml.Divergent):
        ml.optimal(trap)


def test_a_loop_with_no_choice_collects_no_entropy():
    mdp = ml.MDP.from_outcomes([0, 0, 1], [0, 1, 0], [1, 1, 1], 1, [1, 2, 0], gamma=1, legal="listed")
    assert ml.optimal(mdp, temperature=1).v == pytest.approx([np.logaddexp(1, 2), 0])


V, Q = np.arange(4.0), np.arange(12.0).reshape(4, 3) / 5
BY_PAIR = {
    "gae": lambda m, p, b: ml.moments(m, p, ml.GAE(0.8), V),
    "cut v-trace": lambda m, p, b: ml.moments(m, p, ml.VTrace(), V, b, rollout=3),
    "retrace": lambda m, p, b: ml.target_moments(m, p, ml.Retrace(0.7), Q, b),
}
GRADIENTS = {
    "actor-critic": lambda m, p, b: ml.gradient_moments(m, p, ml.GAE(0.8), V),
    "reinforce": lambda m, p, b: ml.reinforce_gradient(m, p, V),
    "best baseline": lambda m, p, b: ml.reinforce_gradient(m, p, ml.best_baseline(m, p)),
    "importance": lambda m, p, b: ml.importance_gradient(m, p, b),
    "lagged": lambda m, p, b: ml.lagged_gradient(m, p, b, ml.TD(), V),
    "replay": lambda m, p, b: ml.replay_gradient(m, p, b, Q, baseline=True),
}
FIGURES = {
    "return": lambda m, p, b: ml.return_moments(m, p).variance,
    "ascent": lambda m, p, b: ml.softmax_ascent(m, p, 3, 1.0),
    "occupancy": lambda m, p, b: ml.evaluate(m, p).occupancy,
    "entropy": lambda m, p, b: ml.evaluate(m, p, temperature=0.5).v,
    "replayed Q": lambda m, p, b: ml.replay_fixed_point(m, p, b, q_critic=True).values * (p > 0),
    "limit": lambda m, p, b: ml.time_limit_fixed_point(m, p, 3).values,
    "death": lambda m, p, b: ml.evaluate(ml.with_death_state(m), np.vstack([p, p[:1]])).v,
    "clock": lambda m, p, b: ml.evaluate(ml.with_clock(m, 3), np.tile(p, (3, 1))).v,
}


@pytest.mark.parametrize("name", BY_PAIR)
def test_moments_do_not_depend_on_what_is_never_played(name):
    mdp, free, *policies = twins(1)
    ours, theirs = (BY_PAIR[name](model, *policies) for model in (mdp, free))
    for table in "mean", "variance", "bias", "action_bias":
        assert getattr(ours, table) == pytest.approx(getattr(theirs, table) * mdp.legal)
    assert ours.summary() == pytest.approx(theirs.summary())


@pytest.mark.parametrize("name", GRADIENTS)
def test_nor_do_gradients(name):
    mdp, free, *policies = twins(2)
    ours, theirs = (GRADIENTS[name](model, *policies) for model in (mdp, free))
    for figure in "mean", "variance", "truth":
        assert getattr(ours, figure) == pytest.approx(getattr(theirs, figure))


@pytest.mark.parametrize("name", FIGURES)
def test_nor_do_other_figures(name):
    mdp, free, *policies = twins(3)
    assert FIGURES[name](mdp, *policies) == pytest.approx(FIGURES[name](free, *policies))


def test_transforms_keep_the_optimum():
    mdp = twins(4)[0]
    assert ml.optimal(ml.with_death_state(mdp)).j == pytest.approx(ml.optimal(mdp).j)
    assert ml.optimal(ml.with_clock(mdp, 3)).j == pytest.approx(ml.optimal(mdp, 3).j)


@pytest.mark.parametrize(
    "call",
    [
        ml.evaluate,
        ml.true_gradient,
        lambda mdp, bad: ml.evaluate(mdp, [0] * 4),
        lambda mdp, bad: ml.evaluate(mdp, np.stack([ml.uniform_policy(mdp), bad]), 2),
        lambda mdp, bad: ml.importance_gradient(mdp, ml.uniform_policy(mdp), bad),
        lambda mdp, bad: ml.sample_rollout(mdp, bad, 5),
        lambda mdp, bad: ml.sample_episodes(mdp, ml.uniform_policy(mdp), 5, state=0, action=0),
    ],
)
def test_playing_an_illegal_action_is_an_error(call):
    with pytest.raises(ValueError, match="action 0 is illegal in state 0"):
        call(twins(0)[0], np.full((4, 3), 1 / 3))


def test_the_uniform_policy_samples_just_the_legal_pairs():
    mdp = twins(0)[0].with_initial(None)
    batch = ml.sample_rollout(mdp, ml.uniform_policy(mdp), 2000, seed=0)
    assert set(zip(batch.observations, batch.actions, strict=True)) == set(map(tuple, np.argwhere(mdp.legal)))


def test_the_books_gambler():
    mdp = ml.zoo.gambler(masked=True)
    assert mdp.legal[1:100].sum(axis=1).tolist() == [min(s, 100 - s) for s in range(1, 100)]
    assert ml.optimal(mdp).v[[25, 50, 75]] == pytest.approx([0.16, 0.4, 0.64])


def test_a_comparison_is_that_of_the_twin():
    mdp, free, policy, behaviour = twins(5)
    ours, theirs = (ml.compare_estimators(m, policy, critic=V, behaviour=behaviour) for m in (mdp, free))
    assert str(ours).splitlines()[1:] == str(theirs).splitlines()[1:]


def test_the_study_of_q_learning_maximises_over_legal_actions():
    mdp = twins(6)[0]
    learned, truth = q_learning(own_case(mdp))
    assert learned == pytest.approx(truth)


def test_closed_forms_keep_to_legal_actions():
    mdp = ml.MDP.from_outcomes([0, 0, 1], [0, 1, 0], [0, 1, 1], 1, [5, 10, -1], gamma=0.5, legal="listed")
    q = np.array(proofs.closed_form(mdp, gamma=0.5).q, dtype=float)
    assert q == pytest.approx(ml.evaluate(mdp, ml.uniform_policy(mdp)).q)
    p = sympy.Symbol("p")
    with pytest.raises(ValueError, match="illegal"):
        proofs.closed_form(mdp, [[p, 1 - p]] * 2)
