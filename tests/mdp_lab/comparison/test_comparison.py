"""Every sampled row runs the sampler and the scan, which share no code with the exact solves."""

import json

import numpy as np
import pytest

from mdp_lab.comparison import compare_estimators
from mdp_lab.estimators.descriptions import GAE, TD
from mdp_lab.estimators.scan import gae
from mdp_lab.exact.gradients.actor_critic import gradient_moments
from mdp_lab.exact.moments import moments
from mdp_lab.plots import new_figure
from mdp_lab.sampling.sampler import sample_episodes
from mdp_lab.zoo import chain
from tests.support.paths import assert_close, model, small_case


def standard_errors(figure):
    return abs(figure.sampled - figure.exact) / (figure.margin / 1.96 + 1e-12)


def test_sampled_gae_is_within_its_exact_standard_error():
    mdp, policy, _, critic, *_ = small_case(0, "ring")
    exact, other = (moments(mdp, policy, GAE(lam), critic) for lam in (0.9, 0.5))
    errors = np.zeros((2, 3, 2))
    for state, action in np.ndindex(3, 2):
        batch = sample_episodes(mdp, policy, 20_000, seed=2 * state + action, state=state, action=action)
        values = critic[batch.observations], critic[batch.next_observations]
        mean = gae(batch.rewards, *values, batch.terminated, batch.truncated, 0.9, 0.9)[batch.starts].mean()
        for index, m in enumerate((exact, other)):
            errors[index, state, action] = abs(mean - m.mean[state, action]) / np.sqrt(
                m.variance[state, action] / 20_000
            )
    assert errors[0].max() < 4 < errors[1].max()


@pytest.mark.parametrize("options", [{}, {"rollout": 3, "discount_visits": False}])
@pytest.mark.parametrize("off_policy", [False, True])
def test_every_row_agrees_with_sampling(off_policy, options):
    mdp, policy, behaviour, critic, *_ = small_case(1, "ring")
    found = compare_estimators(
        mdp, policy, critic, behaviour=behaviour if off_policy else None, sample=20_000, **options
    )
    rows = found.sampled_advantages + found.sampled_gradients
    assert len(rows) == (32 if off_policy else 24)
    assert not found.left_out
    for row in rows:
        assert max(map(standard_errors, row[1:])) < 4.5, row
    monte_carlo, td = found.sampled_gradients[:2]
    assert standard_errors(td.variance._replace(exact=monte_carlo.variance.exact)) > 4.5


def test_episodes_that_never_end_are_sampled_until_the_discount_fades():
    mdp = model([0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0], 1, [0, 1, 2, -1], gamma=0.7)
    found = compare_estimators(mdp, [[0.3, 0.7], [0.5, 0.5]], [1, -1], [GAE(0.9)], sample=3000)
    assert (
        max(standard_errors(x) for row in found.sampled_advantages + found.sampled_gradients for x in row[1:])
        < 4.5
    )
    assert list(found.left_out.values()) == [["gradient of whole return"]]
    assert "Left out, gradient of whole return: the sum of the scores diverges" in str(found)


def test_an_absorbing_state_leaves_out_only_what_cannot_be_sampled():
    mdp = model([0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 1], 1, [1, 2, 0, 0], gamma=1, initial=0)
    options = {"policy": [[0.5, 0.5]] * 2, "estimators": [GAE(0.9)], "sample": 500, "discount_visits": False}
    undiscounted, discounted = (compare_estimators(mdp.with_gamma(gamma), **options) for gamma in (1, 0.5))
    assert "Left out, sampling: an episode never ends at state 1" in str(undiscounted)
    assert undiscounted.gradients
    assert not undiscounted.sampled_advantages
    assert max(map(standard_errors, discounted.sampled_advantages[0][1:])) < 4.5
    assert not discounted.sampled_gradients


def test_sampling_that_would_take_hours_is_left_out_with_its_size():
    mdp = model(0, 0, 0, 1, 1, gamma=0.99)
    found = compare_estimators(mdp, [0], estimators=[TD()], sample=1_000_000)
    assert "Left out, sampling: 1,000,000 episodes need about 2,062,000,000 steps" in str(found)


def test_rows_and_drawings_hold_the_exact_figures():
    mdp, policy, _, critic, *_ = small_case(2, "ring")
    found = compare_estimators(mdp, policy, critic, [TD(), GAE(0.5)], episodes=8)
    summary, g = (
        moments(mdp, policy, GAE(0.5), critic).summary(),
        gradient_moments(mdp, policy, GAE(0.5), critic),
    )
    assert found.advantages[1][:4] == (
        "GAE(lam=0.5)",
        summary["bias"],
        summary["action_bias"],
        summary["std"],
    )
    assert found.gradients[1] == ("GAE(lam=0.5)", g.bias, g.cosine, g.variance, g.mse(8), g.alignment(8))
    axes = new_figure().subplots(1, 3)
    found.draw(axes)
    assert_close(
        [ax.lines[0].get_ydata()[10] for ax in axes],
        [summary["action_bias"], summary["std"], g.alignment(8)],
    )
    assert json.loads(json.dumps(found.to_json()))["best_lambda"]["mse"][10] == pytest.approx(g.mse(8))


@pytest.mark.parametrize("given", [GAE, lambda lam: map(GAE, [lam])], ids=["alone", "iterator"])
def test_estimators_need_not_be_a_list(given):
    found = compare_estimators(*small_case(3)[:2], None, given(0.5), gradients=False)
    assert [row.name for row in found.advantages] == ["GAE(lam=0.5)"]


def test_a_q_critic_serves_every_estimator():
    mdp, policy, behaviour, _, q, _ = small_case(3)
    with_q, with_v = (
        compare_estimators(mdp, policy, critic, behaviour=behaviour, gradients=False)
        for critic in (q, (policy * q).sum(1))
    )
    assert with_q.advantages[:-1] == with_v.advantages[:-1]
    assert with_q.advantages[-1] != with_v.advantages[-1]


def test_functions_give_what_their_tables_give():
    mdp, policy, behaviour, critic, *_ = small_case(1, "ring")
    tables = compare_estimators(mdp, policy, critic, TD(), behaviour=behaviour, gradients=False)
    functions = compare_estimators(
        mdp, lambda s: policy[s], lambda s: critic[s], TD(), behaviour=lambda s: behaviour[s], gradients=False
    )
    assert functions.to_json() == tables.to_json()


@pytest.mark.parametrize("episodes", [1, 1024, 10**6])
def test_a_gradient_whose_mean_is_0_has_no_alignment(episodes):
    mdp = chain(6, slip=0.1)
    found = compare_estimators(mdp, np.full(mdp.legal.shape, 0.5), estimators=TD(), episodes=episodes)
    assert {row.name: row.alignment for row in found.gradients}["to go - true Q"] == 0
