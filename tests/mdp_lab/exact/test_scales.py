"""Figures that are tiny, or vast, or small beside others."""

import numpy as np
import pytest
from scipy.sparse import csgraph, csr_array

import mdp_lab as ml
from mdp_lab.studies.evidence import Outcome
from tests.support.paths import model, small_case


def corridor(cells, gamma, step=0.0, left=0.0, right=1.0, slip=0.0):
    """Action 1 heads right. Leaving by an end pays `left` or `right`, and an end that pays 0 is a wall."""
    state, action, slipped = (x.ravel() for x in np.indices((cells, 2, 2)))
    to = state + 2 * (action ^ slipped) - 1
    prize = np.select([to < 0, to == cells], [left, right])
    chance = np.where(slipped, slip, 1 - slip)
    columns = state, action, to.clip(0, cells - 1), chance, step + prize, prize != 0
    return model(*(column[chance > 0] for column in columns), gamma=gamma, initial=0)


@pytest.mark.parametrize(
    ("cells", "gamma"), [(300, 0.9), (200, 0.5), (900, 0.3), (25_000, 0.9), (5000, 0.99)]
)
@pytest.mark.parametrize(
    "options", [{}, {"step": -1}, {"step": -0.1, "slip": 0.1}, {"slip": 0.2}, {"right": 1e-200}]
)
def test_the_optimal_policy_walks_the_whole_corridor(cells, gamma, options):
    assert ml.optimal(corridor(cells, gamma, **options)).actions.all()


@pytest.mark.parametrize(("gamma", "step"), [(0.9, -1), (0.1, 0)])
def test_so_does_the_schedule_of_a_long_horizon(gamma, step):
    best = ml.optimal(corridor(400, gamma, step), horizon=400)
    assert best.actions[0] == 1
    assert best.schedule[np.arange(400), np.arange(400), 1].all()


def test_a_tiny_value_is_not_zero():
    for cells in 300, 2000:
        assert ml.optimal(corridor(cells, 0.9)).j / 0.9 ** (cells - 1) == pytest.approx(1)


def test_the_border_between_two_faint_prizes_is_where_they_are_worth_the_same():
    actions = ml.optimal(corridor(4000, 0.5, left=1, right=2.0**200)).actions
    assert (actions == (np.arange(4000) > 1899.5)).all()


def test_a_distant_pit_is_fled():
    assert ml.optimal(corridor(200, 0.5, left=-1, right=0, slip=0.1)).actions[:-1].all()


def test_a_faint_prize_is_sought_without_a_discount():
    state = np.repeat(np.arange(200), 3)
    action, chance, dies = (np.tile(x, 200) for x in ([0, 1, 1], [1, 0.5, 0.5], [False, False, True]))
    wins = (state == 199) & (action == 1) & ~dies
    best = ml.optimal(
        model(state, action, np.minimum(state + action, 199), chance, wins, wins | dies, gamma=1)
    )
    assert best.actions.all()


@pytest.mark.parametrize(("side", "step"), [(15, 0), (15, -1), (50, 0), (50, -1)])
def test_a_maze_is_left_by_a_shortest_path(side, step):
    rng, n = np.random.default_rng(side), side * side
    state, action = np.divmod(np.arange(4 * n), 4)
    moved = np.column_stack(np.divmod(state, side)) + np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])[action]
    to = np.where(rng.random(4 * n) < 0.2, state, moved.clip(0, side - 1) @ [side, 1])
    goal = n // 2 + 3
    best = ml.optimal(model(state, action, to, 1, step + (to == goal), to == goal, gamma=0.1))
    steps = csgraph.dijkstra(csr_array((np.ones(4 * n), (to, state))), indices=goal, unweighted=True)
    away = np.isfinite(steps) & (steps > 0)
    assert steps[away].max() > 13
    assert (steps[to.reshape(n, 4)[np.arange(n), best.actions]] == steps - 1)[away].all()


def penalised(penalty):
    p = [[(0.5, 0.5), (0, 1)], [(0, 1), (0.5, 0.5)]]
    return ml.MDP.from_arrays(np.array(p), np.array([[5, 10], [-1, penalty]]), gamma=0.95)


NEVER = [[0.5, 0.5], [1, 0]]


@pytest.mark.parametrize("penalty", [-1e9, -1e30])
def test_an_action_that_is_never_played_changes_no_figure(penalty):
    ours, plain = (
        ml.compare_estimators(penalised(x), NEVER, [0, 0], ml.GAE(0.9), time_limit=5) for x in (penalty, -1)
    )
    assert (round(ours.advantages[0].action_bias, 3), round(ours.true_advantage, 4)) == (0.061, 0.0267)
    for table in "advantages", "gradients", "by_lambda", "fixed_points":
        for row, expected in zip(getattr(ours, table), getattr(plain, table), strict=True):
            assert row[1:] == pytest.approx(expected[1:], nan_ok=True), row
    ours, plain = (
        ml.fixed_point(penalised(x), NEVER, ml.GAE(0.9), time_limit=5, bootstrap=False) for x in (penalty, -1)
    )
    assert ours.values == pytest.approx(plain.values)


@pytest.mark.parametrize("fortune", [-1e9, 1e15, 1e60])
def test_a_state_that_is_never_reached_changes_no_figure_of_a_large_model(fortune):
    base = ml.zoo.random_model(1500, actions=2)

    def figures(reward):
        columns = base.state, base.action, base.next_state, base.probability, base.reward
        extra = [1500] * 2, [0, 1], [0, 0], [1, 1], [reward] * 2
        mdp = model(*map(np.append, columns, extra), gamma=0.95, initial=0)
        found = ml.moments(mdp, ml.uniform_policy(mdp), ml.GAE(0.9), np.zeros(1501))
        return [found.values.j, *found.summary().values()]

    assert figures(fortune) == pytest.approx(figures(1), rel=1e-8)


def test_a_coin_keeps_its_variance_beside_a_fortune():
    mdp = model([0, 0, 1], 0, [0, 0, 1], [0.5, 0.5, 1], [0, 1, 1e16], True, initial=0)
    for horizon in None, 3:
        assert ml.return_moments(mdp, [0, 0], horizon).variance.tolist() == [0.25, 0]


def test_a_divergent_variance_is_not_hidden_by_a_fortune():
    mdp = model([0, 0, 1, 1], [0, 1, 0, 1], [0, 0, 1, 1], 1, [1, 0, 1e15, 1e15], [0, 0, 1, 1], gamma=0.9)
    unclipped, fair = ml.VTrace(1, np.inf, np.inf), [[0.5, 0.5]] * 2
    assert np.isinf(ml.moments(mdp, [[0.9, 0.1]] * 2, unclipped, [0, 0], fair).variance[0]).all()
    with pytest.raises(ml.Divergent):
        ml.gradient_moments(mdp, fair, ml.TD(), discount_visits=False)


def test_a_saturated_softmax_keeps_its_tiny_gradient():
    bandit, rare = model(0, [0, 1], 0, 1, [1, 0], True), 1e-20
    g = ml.reinforce_gradient(bandit, [[1, rare]])
    assert np.array([g.mean, g.truth]) / rare == pytest.approx(np.array([[1, -1]] * 2))


def test_a_flat_j_has_no_best_lambda():
    mdp, policy, _, critic, *_ = small_case(0)
    flat = model(mdp.state, mdp.action, mdp.next_state, mdp.probability, 0.1, gamma=0.9)
    assert np.isnan(ml.best_lambda(flat, policy, critic).alignment).all()


def scaled(scale):
    mdp, policy, _, critic, *_ = small_case(0, "ring")
    columns = mdp.state, mdp.action, mdp.next_state, mdp.probability, scale * mdp.reward, mdp.terminated
    return model(*columns, gamma=0.9), policy, scale * critic


FIGURES = [
    lambda m, p, c, scale: ml.best_lambda(m, p, c, 8).alignment,
    lambda m, p, c, scale: ml.best_n(m, p, c, 8, ns=[1, 3], rollout=4).alignment,
    lambda m, p, c, scale: ml.moments(m, p, ml.GAE(0.5), c, rollout=3).summary()["std"] / scale,
    lambda m, p, c, scale: ml.return_moments(m, p).start_variance ** 0.5 / scale,
    lambda m, p, c, scale: ml.whole_return_gradient(m, p).alignment(),
    lambda m, p, c, scale: ml.batch_mean_gradient(m, p, 4).alignment(4),
    lambda m, p, c, scale: ml.replay_gradient(m, p, p).alignment(),
    lambda m, p, c, scale: (
        np.array(ml.compare_estimators(m, p, c, gradients=False).advantages[4][1:]) / scale
    ),
]


@pytest.mark.parametrize("figure", FIGURES)
def test_extreme_rewards_give_the_same_relative_figures_or_a_refusal(figure):
    for scale in 1e-130, 1e130:
        assert figure(*scaled(scale), scale) == pytest.approx(figure(*scaled(1), 1))
    for scale in 1e-300, 1e-160, 1e160, 1e300:
        with pytest.raises(ml.Uncertified, match="rescale"):
            figure(*scaled(scale), scale)


@pytest.mark.parametrize("scale", [1e-300, 1e160])
def test_figures_with_no_square_hold_at_any_scale(scale):
    ours, plain = (ml.fixed_point(*scaled(x)[:2], features=np.ones((3, 1))) for x in (scale, 1))
    assert ours.rmse / scale == pytest.approx(plain.rmse)
    assert ml.true_gradient(*scaled(scale)[:2]) / scale == pytest.approx(ml.true_gradient(*scaled(1)[:2]))


def test_a_batch_mean_is_refused_at_another_batch_size():
    with pytest.raises(ValueError, match="batch of 4"):
        ml.batch_mean_gradient(*scaled(1)[:2], 4).mse(32)


def test_a_claim_is_broken_by_a_small_entry_beside_a_large_one():
    assert not Outcome.of(([1e9, 2], [1e9, 1]), "≤").holds
    assert not Outcome.of(([1e9 + 5, 2], [1e9, 1]), "=").holds


@pytest.mark.parametrize("temperature", [0, 0.1])
@pytest.mark.parametrize("vast", [1e9, 1e15, -1e15, -1e100])
def test_a_vast_value_that_is_never_met_leaves_the_optimum_alone(vast, temperature):
    """A prize is out of reach. A penalty is behind a third action."""
    rng, states = np.random.default_rng(0), 400
    moves, rewards = np.zeros((states + 1, 3, states + 1)), rng.random((states + 1, 3))
    for state, action in np.ndindex(states, 3):
        moves[state, action, rng.choice(states, 3, replace=False)] = rng.dirichlet(np.ones(3))
    moves[-1, :, -1], rewards[-1] = 1, vast
    if vast < 0:
        moves[:, 2] = moves[-1, 2]
    kept = np.s_[:-1, : 2 if vast < 0 else 3]
    whole, plain = (
        ml.optimal(ml.MDP.from_arrays(p, r, gamma=0.95, initial=0), temperature=temperature)
        for p, r in ((moves, rewards), (moves[kept][..., :-1], rewards[kept]))
    )
    np.testing.assert_allclose(whole.v[:-1], plain.v, rtol=1e-10)
    np.testing.assert_allclose(whole.policy[kept], plain.policy, atol=1e-8)
    assert whole.v[-1] == pytest.approx(vast / 0.05)
