import numpy as np
import pytest
import torch

import deep
from deep.learners.losses import clipping_figures
from tests.support.runs import same_weights

PPO = {"agent": "ppo", "env": "CartPole-v1", "steps": 256, "n_envs": 2, "minibatch": 64, "hidden": (16,)}


def test_the_clip_fraction_and_the_loss_by_hand():
    ratios, advantages = torch.tensor([0.5, 0.9, 1.1, 1.5]), torch.tensor([-1.0, 1, 1, 2])
    found = clipping_figures(ratios.log(), torch.zeros(4), advantages, clip=0.2)
    assert found == pytest.approx({"clip_fraction": 0.5, "policy_loss": -np.mean([-0.8, 0.9, 1.1, 2.4])})


def test_target_kl_stops_the_epochs_and_holds_the_policy_near():
    free, held = (deep.train(**PPO, lr=0.01, clip=10, target_kl=target) for target in (None, 0.005))
    assert 1 <= held.updates < free.updates == 40
    assert held.history[-1]["kl"] < 0.02 < free.history[-1]["kl"]
    assert held.history[-1]["clip_fraction"] == 0
    assert held.history[-1]["policy_loss"] < 0


def test_a_target_that_is_never_reached_changes_nothing():
    assert same_weights(deep.train(**PPO, target_kl=100), deep.train(**PPO))
