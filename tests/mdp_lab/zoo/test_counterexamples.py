"""Each model breaks the rule of thumb that its docstring names. The numbers are worked by hand."""

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab import zoo
from mdp_lab.zoo.counterexamples import sine_actions


def shared_logit(policy):
    """The scores [S, 2, 1] of one logit, which favours the second action in every state."""
    return (np.array([0.0, 1.0]) - policy[:, 1:])[..., None]


def test_two_arms_a_v_baseline_adds_variance():
    mdp, policy = zoo.make("two-arms"), np.array([[0.9, 0.1]])
    without, baselined = (
        ml.gradient_moments(mdp, policy, ml.MonteCarlo(), [value], scores=shared_logit(policy)).variance
        for value in (0.0, 0.9)
    )
    assert without == pytest.approx(0.9 * 0.1**2 - 0.09**2)
    assert baselined == pytest.approx(0.9 * 0.01**2 + 0.1 * 0.81**2 - 0.09**2)
    assert baselined > without


def test_matching_steps_the_true_q_adds_variance():
    mdp = zoo.make("matching-steps")
    policy = ml.uniform_policy(mdp)
    sampled, true_q = (
        ml.reinforce_gradient(mdp, policy, signal=signal, scores=shared_logit(policy)).variance
        for signal in ("to_go", "q")
    )
    # The four episodes give 1, 0, 0 and -1 with their returns, and +-1.25 and +-0.25 with Q.
    assert (sampled, true_q) == pytest.approx((0.5, (1.25**2 + 0.25**2) / 2))


def test_equal_branches_bootstrapping_is_noisier_than_monte_carlo():
    mdp, critic = zoo.make("equal-branches"), [1, 2, 0]
    td, mc = (ml.moments(mdp, [0, 0, 0], one, critic).variance[0, 0] for one in (ml.TD(), ml.MonteCarlo()))
    assert (td, mc) == pytest.approx((1, 0))


def test_three_steps_looking_further_adds_bias():
    mdp, critic = zoo.make("three-steps"), [0.81, 0.9, 1 + 5]
    biases = [ml.moments(mdp, [0, 0, 0], ml.NStep(n), critic).bias[0, 0] for n in (1, 2)]
    assert biases == pytest.approx([0, 0.81 * 5])


def test_treadmill_the_death_state_keeps_the_mean_and_not_the_variance():
    mdp = zoo.make("treadmill")
    plain, mortal = (
        ml.return_moments(one, ml.uniform_policy(one)) for one in (mdp, ml.with_death_state(mdp))
    )
    assert (plain.mean[0], mortal.mean[0]) == pytest.approx((10, 10))
    assert (plain.variance[0], mortal.variance[0]) == pytest.approx((0, 90))


def test_pay_later_dropping_the_discount_turns_the_gradient():
    mdp = zoo.make("pay-later")
    policy = ml.uniform_policy(mdp)
    found = ml.gradient_moments(
        mdp, policy, ml.MonteCarlo(), [0, 0], scores=shared_logit(policy), discount_visits=False
    )
    assert (found.truth[0], found.mean[0]) == pytest.approx(((1 - 0.5 * 1.5) / 4, (1 - 1.5) / 4))


def test_side_room_the_buffers_states_turn_the_gradient():
    mdp, policy = zoo.make("side-room"), np.full((2, 2), [0.8, 0.2])
    found = ml.replay_gradient(mdp, policy, np.full((2, 2), [0.1, 0.9]), scores=shared_logit(policy))
    # Going on gains 0.4 - 1 in the hall and 2 in the room, which the policy enters a fifth of the time.
    assert found.truth[0] == pytest.approx(0.16 * (-0.6 + 0.2 * 2))
    assert found.mean[0] > 0


@pytest.mark.parametrize(("k", "is_noisier"), [(0.5, False), (3.0, True)])
def test_sine_bandit_the_reparameterised_gradient_is_noisier_at_a_high_frequency(k, is_noisier):
    actions = sine_actions()
    policy = np.exp(-(actions**2) / 2)[None] / np.exp(-(actions**2) / 2).sum()
    score = ml.reinforce_gradient(zoo.make("sine-bandit", k=k), policy, scores=actions[None, :, None])
    mean = k * np.exp(-(k**2) / 2)
    assert score.mean[0] == pytest.approx(mean)
    assert score.variance == pytest.approx((1 - (1 - 4 * k**2) * np.exp(-2 * k**2)) / 2 - mean**2)
    assert (k**2 * (1 + np.exp(-2 * k**2)) / 2 - mean**2 > score.variance) == is_noisier


@pytest.mark.parametrize("k", ["many", None, float("nan")])
def test_the_sine_bandit_checks_its_frequency(k):
    with pytest.raises(ValueError, match=r"^sine-bandit: k"):
        zoo.make("sine-bandit", k=k)
