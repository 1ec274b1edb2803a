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
    agent = deep.train("a2c", model, steps=1, hidden=(4,))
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
