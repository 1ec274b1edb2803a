import numpy as np
import pytest
import torch

import deep
import mdp_lab as ml

RNG = np.random.default_rng(0)
LOOKS = {
    "states": None,
    "vectors": RNG.normal(size=(5, 3)).astype(np.float32)[np.arange(16) % 5],
    "pictures": RNG.integers(256, size=(16, 7, 7, 3), dtype=np.uint8),
}
AGENTS = {
    "ppo": {"n_envs": 8, "rollout": 16, "minibatch": 64, "epochs": 2},
    "sac": {"warmup": 120, "batch": 64},
}


@pytest.mark.parametrize("looks", LOOKS)
@pytest.mark.parametrize("name", AGENTS)
def test_running_each_observation_once_changes_only_the_work(name, looks, monkeypatch):
    mdp = ml.from_gym("FrozenLake-v1").with_observations(LOOKS[looks])
    addmm, rows = torch.addmm, []
    monkeypatch.setattr(torch, "addmm", lambda bias, x, weight: rows.append(len(x)) or addmm(bias, x, weight))
    options = AGENTS[name] | {"hidden": (8,), "lr": 1e-4}
    once = deep.train(name, mdp, 128, **options)
    shared = deep.train_many(name, mdp, 128, seeds=[1, 0], **options)[1]
    assert max(rows) <= 32
    for module in "perceptrons", "feeding":
        monkeypatch.setattr(f"deep.networks.{module}.FEWEST_SPARED", 10**6)
    every = deep.train(name, mdp, 128, **options)
    assert max(rows) >= 64
    for agent in once, shared:
        torch.testing.assert_close(agent.networks.state_dict(), every.networks.state_dict())
