"""Our agents on models with observations or legal actions."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import deep
import mdp_lab as ml

MODEL = ml.zoo.random_model(states=12, actions=3, outcomes=3, termination=0.2, gamma=0.9)
LEGAL = (np.arange(36).reshape(12, 3) + np.arange(12)[:, None] // 2) % 4 > 0
MASKED = ml.MDP.from_outcomes(*MODEL.columns.values(), 0.9, MODEL.initial, legal=LEGAL)
PICTURES = np.random.default_rng(0).integers(256, size=(4, 8, 8, 3), dtype=np.uint8)
OBSERVED = {
    "indices": MASKED.with_observations(np.arange(12) % 4),
    "rows": MASKED.with_observations(np.eye(4, dtype=np.float32)[np.arange(12) % 4]),
    "pictures": MASKED.with_observations(
        PICTURES[np.arange(12) % 4], gym.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    ),
}


@pytest.mark.parametrize("kind", OBSERVED)
def test_scores_are_the_slopes_of_j_in_the_networks_weights(kind, monkeypatch):
    model = OBSERVED[kind]
    agent = deep.train("batch-ac", model, steps=1, hidden=(4,), advantage="gae")  # No rollout cuts its sums.
    report, scores = deep.check(agent), deep.network_scores(agent)
    gradient = ml.true_gradient(model, report.policy, scores)
    assert report.gradient_error.true_norm == pytest.approx(np.linalg.norm(gradient), rel=1e-4)
    monkeypatch.setattr("mdp_lab.checking.noise.MOST_WORK", 0)
    assert deep.check(agent).gradient_error.noise == pytest.approx(report.gradient_error.noise, rel=0.02)
    weights, js = torch.nn.utils.parameters_to_vector(agent.actor_parameters()).detach(), []
    for step in 0.01, -0.01:
        moved = weights + step * torch.tensor(gradient / np.linalg.norm(gradient)).float()
        torch.nn.utils.vector_to_parameters(moved, agent.actor_parameters())
        js.append(ml.evaluate(model, agent.probabilities()).j)
    assert (js[0] - js[1]) / 0.02 == pytest.approx(np.linalg.norm(gradient), rel=0.02)


@pytest.mark.parametrize("name", ["ppo", "dqn", "sac"])
def test_the_exact_and_the_sampled_check_agree(name):
    model = OBSERVED["rows"]
    agent = deep.train(name, model, steps=1, hidden=(4,))
    exact = deep.check(agent)
    sampled = deep.check(agent, lambda: gym.wrappers.TransformReward(ml.to_gym(model), float), states=8)
    assert not exact.policy[~LEGAL].any()
    assert "nan" not in str(exact)
    assert sampled.intervals["j"].low < exact.j < sampled.intervals["j"].high
    if name == "ppo":
        assert sampled.intervals["critic_rmse"].low < exact.rmse < sampled.intervals["critic_rmse"].high


def test_blackjack_is_exact_and_the_hidden_card_is_no_error_of_the_critics():
    agent = deep.train("ppo", "Blackjack-v1", steps=2_000, hidden=(8,))
    exact = deep.check(agent)
    sampled = deep.check(
        agent, lambda: gym.wrappers.TransformReward(gym.make("Blackjack-v1"), float), states=16
    )
    assert (exact.kind, sampled.kind) == ("exact", "monte-carlo")
    for name, truth in ("j", exact.j), ("critic_rmse", exact.rmse):
        assert sampled.intervals[name].low < truth < sampled.intervals[name].high


class Treadmill(gym.Env):
    """Pays 1 for each step, and truncates by itself after 10."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, 1.0, False, self.time == 10, {}


def test_an_agent_from_the_simulator_is_not_blamed_for_bootstrapping_when_time_runs_out():
    agent = deep.train(
        "a2c", Treadmill, steps=6_000, gamma=0.9, hidden=(), n_envs=1, rollout=8, critic_lr=0.1
    )
    report = deep.check(agent, ml.from_simulator(Treadmill))
    assert report.j == pytest.approx((1 - 0.9**10) / 0.1)
    assert report.critic[0] == pytest.approx(10, abs=0.2)
    assert report.lag < 0.2 < 5 < report.rmse
    assert (report.faults, report.time_limit) == ((), None)
    assert "from_simulator" in str(deep.check(agent, states=2))
