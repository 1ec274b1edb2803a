"""Agents whose actions have parts, checked against a simulator's table."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete

import deep
import mdp_lab as ml

SPACES = [MultiDiscrete([2, 3], start=[0, -1]), MultiBinary(2)]


class Dials(gym.Env):
    """One step, which pays the first part plus 10 times the second."""

    observation_space = Discrete(1)

    def __init__(self, space):
        self.action_space = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(np.ravel(action) @ [1, 10][: np.size(action)]), True, False, {}


class StuckDials(Dials):
    """The first part must be 1."""

    def action_masks(self):
        return np.arange(5 if isinstance(self.action_space, MultiDiscrete) else 4) > 0


def expected_reward(logits, space, is_stuck):
    first = 1 if is_stuck else logits[:2].softmax(0)[1]
    choices = [-1.0, 0, 1] if isinstance(space, MultiDiscrete) else [0.0, 1]
    return first + 10 * logits[2:].softmax(0) @ torch.tensor(choices)


@pytest.mark.parametrize("kind", [Dials, StuckDials])
@pytest.mark.parametrize("space", SPACES, ids=str)
def test_j_is_the_sum_over_the_parts(space, kind):
    make = partial(kind, space)
    agent, mdp = deep.train("a2c", make, 32, hidden=(), n_envs=2, rollout=2, lr=0.1), ml.from_simulator(make)
    (table,) = agent.actor_parameters()
    j = expected_reward(table[0], space, kind is StuckDials)
    report = deep.check(agent, mdp)
    assert (report.kind, report.j, report.optimal_j) == ("exact", pytest.approx(j.item()), 11)
    weights = (report.policy * report.truth.finite.advantage * mdp.initial[:, None])[..., None]
    gradient = (weights * deep.network_scores(agent, mdp=mdp)).sum((0, 1))
    np.testing.assert_allclose(gradient, torch.autograd.grad(j, table)[0][0], atol=1e-5)
    assert "gradient" in str(report)


@pytest.mark.parametrize("kind", [Dials, StuckDials])
@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_folder_loads_with_its_table_but_cannot_play_in_it(space, kind, tmp_path):
    make = partial(kind, space)
    agent, mdp = deep.train("a2c", make, 8, n_envs=2, rollout=2), ml.from_simulator(make)
    agent.save(tmp_path)
    loaded = deep.load(tmp_path, mdp)
    assert deep.check(loaded).j == deep.check(agent, mdp).j
    with pytest.raises(ValueError, match="was trained with"):
        deep.evaluate(loaded)


@pytest.mark.parametrize("space", [MultiDiscrete([3, 2]), Discrete(6)], ids=str)
def test_a_table_of_as_many_other_actions_is_refused(space):
    agent = deep.train("a2c", partial(Dials, MultiDiscrete([2, 3])), 1, n_envs=1, rollout=1)
    with pytest.raises(ValueError, match="was trained with"):
        deep.check(agent, ml.from_simulator(Dials(space)))


@pytest.mark.parametrize("kind", [Dials, StuckDials])
@pytest.mark.parametrize("space", [MultiDiscrete([2, 3]), MultiBinary(2)], ids=str)
def test_a_model_of_stable_baselines3_has_the_j_of_its_own_samples(space, kind):
    contrib, env = pytest.importorskip("sb3_contrib"), kind(space)
    model = (contrib.MaskablePPO if kind is StuckDials else contrib.TRPO)("MlpPolicy", env, seed=0)
    torch.nn.init.normal_(model.policy.action_net.bias)
    masks = {"action_masks": np.tile(env.action_masks(), (20_000, 1))} if kind is StuckDials else {}
    rewards = model.predict(np.zeros(20_000, int), **masks)[0] @ [1, 10]
    j = deep.check(model, ml.from_simulator(env)).j
    assert j == pytest.approx(rewards.mean(), abs=4 * rewards.std() / 20_000**0.5)
