"""Small settings for every agent, and a way to compare two of them."""

import numpy as np
import pytest
import torch

from deep.configs import CONFIGS

CONTINUOUS = ("reparam-ac", "ddpg", "td3", "sac")
ASYNCHRONOUS = ("async-ac", "a3c")
SMALL = {"hidden": (8,), "n_envs": 2, "rollout": 10, "episodes": 2, "warmup": 30, "batch": 8, "buffer": 150}
SMALL |= {"minibatch": 10, "epochs": 2, "critic_steps": 2, "train_every": 4, "group": 2, "groups": 1}


def small(name):
    return {key: value for key, value in SMALL.items() if hasattr(CONFIGS[name], key)}


def weights(agent):
    return torch.cat([part.reshape(-1).double() for part in agent.networks.state_dict().values()]).numpy()


def same_weights(one, other):
    return np.array_equal(weights(one), weights(other))


@pytest.fixture
def blank_curves(monkeypatch):
    """Drawing takes longer than these runs do."""
    monkeypatch.setattr("deep.runs.run_folder.learning_curve", lambda *_: None)
    monkeypatch.setattr("mdp_lab.plots.save_figure", lambda _, path: path.touch())
