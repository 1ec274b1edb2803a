"""Checks of soft critics, of extreme rewards, and of functions that are no functions of the state."""

import itertools
from dataclasses import astuple, replace

import numpy as np
import pytest

import mdp_lab as ml

LAKE = ml.from_gym("FrozenLake-v1")
UNIFORM = np.full((16, 4), 0.25)
POLICY = 0.8 * ml.optimal(LAKE).policy + 0.05


@pytest.mark.parametrize("kind", ["v", "q"])
def test_a_soft_critic_is_sound_and_one_without_the_entropy_is_named(kind):
    soft, plain = (getattr(ml.evaluate(LAKE, POLICY, temperature=t), kind) for t in (0.2, 0))
    sound, faulty = (ml.check(LAKE, POLICY, critic, temperature=0.2) for critic in (soft, plain))
    assert (sound.rmse, sound.advantage_error.action_bias) == pytest.approx((0, 0), abs=1e-9)
    assert (sound.faults, sound.gradient_cosine) == ((), pytest.approx(1))
    assert (faulty.faults, faulty.rmse > 1) == (("entropy-missing",), True)
    assert sound.j == ml.evaluate(LAKE, POLICY).j


def test_the_advice_on_lambda_goes_by_alignment():
    error = ml.check(LAKE, UNIFORM, np.zeros(16), estimator=ml.GAE(0.2), episodes=256).gradient_error
    assert (error.best_lambda, error.best_alignment, error.alignment) == pytest.approx(
        (0.8, 0.352, 0.267), abs=1e-3
    )


@pytest.mark.parametrize("scale", [1e160, 1e300, 1e-200])
@pytest.mark.parametrize("kind", ["v", "q"])
def test_extreme_rewards_give_the_same_relative_figures(scale, kind):
    def figures(scale):
        mdp = replace(LAKE, reward=scale * LAKE.reward)
        report = ml.check(mdp, POLICY, scale * getattr(ml.evaluate(LAKE.with_gamma(0.9), POLICY), kind))
        assert report.faults == ("wrong-gamma",)
        assert "inf" not in str(report)
        sizes = [report.j, report.optimal_j, report.rmse, *astuple(report.advantage_error)]
        shares = [report.gradient_cosine]
        if kind == "v":
            sizes.append(report.gradient_error.true_norm)
            shares += astuple(report.gradient_error)[2:] + astuple(report.explained_variance)
        return [size / scale for size in sizes] + shares

    assert figures(scale) == pytest.approx(figures(1))


def test_a_large_value_elsewhere_hides_no_small_advantage():
    mdp = ml.MDP.from_outcomes(
        [0, 0, 1, 1], [0, 1, 0, 1], [0] * 4, 1, [1, 0, 1e15, 1e15], True, initial=[0.5, 0.5]
    )
    report = ml.check(mdp, np.full((2, 2), 0.5), [0.25, 1e15])
    assert (report.rmse, report.advantage_error.truth) == pytest.approx((0.25 / 2**0.5, 0.5 / 2**0.5))
    assert report.gradient_cosine == pytest.approx(1)


@pytest.mark.parametrize("penalty", [-1e9, -1e160])
def test_a_penalty_that_is_never_played_changes_no_figure(penalty):
    def report(penalty):
        moves = [[(0.5, 0.5), (0, 1)], [(0, 1), (0.5, 0.5)]]
        mdp = ml.MDP.from_arrays(np.array(moves), np.array([[5, 10], [-1, penalty]]), gamma=0.95)
        return ml.check(mdp, [[0.5, 0.5], [1, 0]], [0, 0], estimator=ml.GAE(0.9))

    for part in "advantage_error", "gradient_error", "explained_variance":
        assert astuple(getattr(report(penalty), part)) == pytest.approx(astuple(getattr(report(2), part)))


def test_functions_that_remember_or_draw_noise_are_refused():
    rng, calls, last = np.random.default_rng(0), itertools.count(), [0]

    def recurrent(state):
        before, last[0] = last[0], state
        return np.eye(4)[before % 4]

    for policy, critic in [
        (recurrent, None),
        (lambda _: rng.dirichlet(np.ones(4)), None),
        (UNIFORM, lambda _: next(calls)),
        (UNIFORM, lambda state, action: rng.random()),
    ]:
        with pytest.raises(ValueError, match="second call"):
            ml.check(LAKE, policy, critic)


def test_a_comparisons_intervals_allow_for_a_reward_that_the_sample_lacks():
    options = {"estimators": [ml.MonteCarlo()], "sample": 20, "gradients": False}
    rows = [
        ml.compare_estimators(LAKE, UNIFORM, seed=seed, **options).sampled_advantages[0] for seed in range(10)
    ]
    assert np.mean([abs(x.sampled - x.exact) <= x.margin < 1 for row in rows for x in row[1:]]) >= 0.9
