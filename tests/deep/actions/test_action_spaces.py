from itertools import product

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import deep
from deep.actions.action_spaces import Actions
from deep.actions.heads import MultiCategorical, masked


class Lock(gym.Env):
    """One step, which pays for each part of the action that matches the code."""

    observation_space = spaces.Discrete(1)

    def __init__(self, space, code):
        self.action_space, self.code = space, np.array(code)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert action in self.action_space
        return 0, float((action == self.code).sum()), True, False, {}


class MaskedLock(Lock):
    def action_masks(self):
        return [1, 1, 0, 0, 1]

    def step(self, action):
        assert action[0] != 2 and action[1] == 1  # noqa: PT018
        return super().step(action)


@pytest.mark.parametrize(
    ("space", "code"),
    [
        (spaces.MultiDiscrete([4, 2, 3], start=[-1, 0, 5]), [2, 0, 6]),
        (spaces.MultiDiscrete([[2, 3], [3, 2]], np.int32), [[1, 2], [0, 1]]),
        (spaces.MultiBinary(3), [1, 0, 1]),
        (spaces.MultiBinary([2, 2]), [[1, 0], [0, 1]]),
    ],
)
def test_an_agent_finds_every_part_of_an_action(space, code):
    agent = deep.train("a2c", lambda: Lock(space, code), steps=1500, rollout=4, lr=0.01, hidden=(8,))
    assert agent.act(0, deterministic=True).tolist() == code
    assert agent.actions.decode(agent.actions.encode([code]))[0].tolist() == code


@pytest.mark.parametrize("name", ["ppo", "reinforce", "a3c", "naive-replay-ac"])
def test_one_flat_mask_serves_all_the_parts(name):
    agent = deep.train(name, lambda: MaskedLock(spaces.MultiDiscrete([3, 2]), [2, 0]), steps=520)
    assert agent.act(0, mask=[0, 0, 1, 1, 0]).tolist() == [2, 0]
    with pytest.raises(ValueError, match="allows no action"):
        agent.act(0, mask=[1, 1, 1, 0, 0])


def test_the_joint_distribution_is_that_of_enumeration_under_any_leading_axes():
    logits, legal = (
        torch.randn(2, 1, 5, generator=torch.Generator().manual_seed(0)),
        torch.tensor([1, 0, 1, 1, 1]),
    )
    actions = torch.tensor(list(product([0, 2], [0, 1])))
    joint = (logits[..., actions[:, 0]] + logits[..., 3 + actions[:, 1]])[:, 0].log_softmax(-1)
    head, outputs = MultiCategorical([3, 2]), masked(logits, legal.bool())
    torch.testing.assert_close(head.log_prob(outputs.expand(2, 4, 5), actions.expand(2, 4, 2)), joint)
    torch.testing.assert_close(head.entropy(outputs)[:, 0], -(joint.exp() * joint).sum(-1))


def test_uniform_actions_cover_the_legal_ones_evenly():
    legal = np.tile([True, False, True, True], (3000, 1))
    drawn = Actions.of(spaces.Discrete(4)).random(np.random.default_rng(0), 3000, legal)
    np.testing.assert_allclose(np.bincount(drawn), 1000 * legal[0], atol=4 * np.sqrt(3000 * 2 / 9))


def test_a_q_agent_names_those_that_serve():
    with pytest.raises(ValueError, match="the on-policy agents"):
        deep.train("sac", lambda: Lock(spaces.MultiBinary(2), [0, 1]), steps=1)
