"""Critics are planted at known values, so every figure of a replay agent's check has a right answer."""

import json

import numpy as np
import pytest
import torch
from gymnasium.wrappers import TransformReward

import deep
import mdp_lab as ml
from deep.checking import replay_findings as checking_q
from deep.checking.lqg_check import LQGReport, _visited_states
from deep.training import start
from deep.training.offline import fit
from mdp_lab import lqg
from tests.support.buffers import BEHAVIOUR, MODEL, POLICY, ExactCritic, exact_buffer

SYSTEM = lqg.double_integrator(gamma=0.6)
GAIN = [[-0.5, -1.0]]


def plant(network, table):
    next(network.parameters()).data.copy_(torch.tensor(table).reshape(3, -1))


def test_dqn_is_set_against_q_star_with_its_overestimation_and_its_buffer():
    agent, best = fit("dqn", MODEL, exact_buffer(), 1, hidden=()), ml.optimal(MODEL)
    plant(agent.networks.critics[0], best.q + 0.5 * best.policy)
    report, visits = deep.check(agent), best.occupancy / best.occupancy.sum()
    expected = {"overestimation": 0.5, "overestimation_anywhere": 0.25, "unseen": 0}
    expected["buffer_distance"] = np.abs(visits - 1 / 3).sum() / 2
    assert report.to_json()["findings"] == pytest.approx(expected, abs=1e-6)
    assert "Q*" in str(report)
    assert "overestimation 0.5" in str(report)


def test_the_naive_critic_is_set_against_the_buffers_policy_after_loading(tmp_path):
    agent = fit("naive-replay-ac", MODEL, exact_buffer(), 1, hidden=(), policy=POLICY)
    stale, own = ml.evaluate(MODEL, BEHAVIOUR), ml.evaluate(MODEL, POLICY)
    plant(agent.networks.critic, stale.v)
    agent.save(tmp_path / "run")
    report = deep.check(deep.load(tmp_path / "run"))
    assert report.rmse < 1e-6
    assert report.findings.staleness**2 == pytest.approx(
        np.average((stale.v - own.v) ** 2, weights=own.occupancy)
    )
    assert "broken on purpose" in str(report)


def test_discrete_sac_is_set_against_its_own_policys_soft_q():
    agent = fit("sac", MODEL, exact_buffer(), 1, hidden=(), policy=POLICY, temperature=0.5)
    for critic in agent.networks.critics:
        plant(critic, ml.evaluate(MODEL, POLICY, temperature=0.5).q)
    assert deep.check(agent).rmse < 1e-6
    for critic in agent.networks.critics:
        plant(critic, ml.evaluate(MODEL, POLICY).q)
    assert deep.check(agent).findings.overestimation < -0.5
    assert deep.check(agent).faults == ("entropy-missing",)


def linear_agent(name, critic, gain=GAIN, **options):
    """With a buffer of its own policy's steps, and no learning."""
    with start(
        name,
        SYSTEM,
        linear=True,
        network=lambda *_: ExactCritic(critic),
        warmup=0,
        train_every=10**6,
        **options,
    ) as run:
        next(run.agent.networks.actor.parameters()).data.copy_(torch.tensor(gain).T)
        list(run.advance(20))
    return run.agent


def test_an_exact_critic_passes_and_a_tilted_one_shows_its_slope_error():
    truth = lqg.evaluate(SYSTEM, lqg.LinearGaussian(GAIN, std=1))
    agent = linear_agent("reparam-ac", truth)
    report = deep.check(agent)
    assert max(report.rmse, report.slope_rmse) < 1e-5
    assert report.intervals["gradient_cosine"] == pytest.approx((1, 1, 1))
    assert report.j == pytest.approx(truth.j)
    agent.networks.critics[0].module.matrix.data[2, 2:] += torch.tensor([2.0, 0.3])  # Q + 2 + 0.3 a
    report = deep.check(agent)
    assert report.slope_rmse == pytest.approx(0.3)
    assert report.findings.overestimation == pytest.approx(2, abs=0.03)
    assert report.gradient_cosine < 0.9
    assert json.loads(json.dumps(report.to_json()))["slope_rmse"] == report.slope_rmse
    assert "slope dQ/da: RMSE 0.3" in str(report)
    assert len(report.plot().axes) == 2


@pytest.mark.parametrize("tilt", [0, 1])
def test_monte_carlo_finds_the_same_slope_error(tilt):
    agent = linear_agent("reparam-ac", lqg.evaluate(SYSTEM, lqg.LinearGaussian(GAIN, std=1)))
    agent.networks.critics[0].module.matrix.data[2, 2:] += torch.tensor([5.0, tilt])
    report = deep.check(agent, lambda: TransformReward(lqg.to_gym(SYSTEM), float), states=16, rollouts=16)
    slope = report.to_json()["findings"]["slope"]
    assert slope["low"] <= tilt <= slope["high"]
    assert not slope["low"] <= 1 - tilt <= slope["high"]
    assert "slope of Q along the action" in str(report)


@pytest.mark.parametrize(
    ("name", "options"), [("sac", {"temperature": 1}), ("td3", {"smoothing": 2, "smoothing_limit": 1.5})]
)
def test_the_closed_form_of_each_agents_truth_agrees_with_monte_carlo(name, options):
    plain = lqg.evaluate(SYSTEM, lqg.LinearGaussian(GAIN, std=float(name == "sac")))
    agent = linear_agent(name, plain, **options)
    exact = deep.check(agent)
    assert isinstance(exact, LQGReport)
    # This wrapper might change the system, so this one is checked by sampling.
    sampled = deep.check(agent, lambda: TransformReward(lqg.to_gym(SYSTEM), float), states=32, rollouts=12)
    error = sampled.intervals["critic_mean_error"]
    margin = error.high - error.low  # Four standard errors.
    assert abs(exact.findings.overestimation - error.estimate) < margin < abs(error.estimate) / 4


def test_a_policy_with_no_finite_value_is_an_error():
    agent = linear_agent("ddpg", lqg.optimal(SYSTEM), gain=[[0.5, 0.5]])
    with pytest.raises(ValueError, match="no finite value"):
        deep.check(agent)


def test_the_buffers_distance_is_in_its_own_deviations_and_skips_constant_features():
    agent = linear_agent("ddpg", lqg.optimal(SYSTEM))
    agent.replayed = {"observations": np.array([[-2.0, 7], [2, 7]])}.copy
    found = checking_q.sampled_findings(agent, np.array([[5.0, 0], [7, 0]]), np.ones(2), 1)
    assert found.to_json() == {"overestimation": 1, "buffer_shift": 3, "buffer_spread": 0.5}


def test_lqg_points_follow_the_discounted_visits_in_their_tails_too():
    system = lqg.LQG([[0.5]], [[1.0]], state_cost=1, action_cost=1, noise=0, gamma=0.9)
    states = _visited_states(system, lqg.LinearGaussian([[0.0]]), np.random.default_rng(0))
    start = system.initial_covariance.item()
    second, fourth, eighth = (
        k * start ** (n // 2) * 0.1 / (1 - 0.9 * 0.5**n) for n, k in [(2, 1), (4, 3), (8, 105)]
    )
    error = np.sqrt((eighth - fourth**2) / len(states))
    # A Gaussian would give 3 * second**2.
    assert abs(np.mean(states**4) - fourth) < 4 * error < fourth - 3 * second**2
