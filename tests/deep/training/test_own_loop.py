"""A loop of the user's own may edit the weights between reports."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, prune, vector_to_parameters

import deep
from deep.training import start
from tests.support.runs import small, weights


def in_place(networks):
    for parameter in networks.parameters():
        parameter.data.mul_(0.5)


def from_a_vector(networks):
    vector_to_parameters(parameters_to_vector(networks.parameters()) * 0.5, networks.parameters())


def by_assignment(networks):
    networks.load_state_dict({name: part * 0.5 for name, part in networks.state_dict().items()}, assign=True)


def edited(name, edit, **options):
    with start(name, "CartPole-v1", **options) as run:
        for progress in run.advance(80, every=40):
            if progress.steps == 40:
                edit(run.agent.networks)
    return weights(run.agent)


@pytest.mark.parametrize("case", ["ppo", "dqn", "a frozen actor", "no tape"])
def test_weights_that_are_replaced_go_on_learning(case):
    name = "dqn" if case == "dqn" else "ppo"
    options = small(name) | {"tape": case != "no tape"}
    if case == "a frozen actor":
        name, options = "a2c", {"policy": deep.train("a2c", "CartPole-v1", 20, **small("a2c")), "rollout": 5}
        options["n_envs"] = 4
    expected = edited(name, in_place, **options)
    for edit in from_a_vector, by_assignment:
        np.testing.assert_array_equal(edited(name, edit, **options), expected)


def test_a_layer_that_is_frozen_midway_is_not_silently_trained():
    with pytest.raises(ValueError, match="requires_grad"):
        edited("ppo", lambda networks: networks.critic.requires_grad_(False), **small("ppo"))


def test_a_users_layer_may_be_pruned():
    with start("a2c", "CartPole-v1", network=nn.Linear, n_envs=2, rollout=10) as run:
        layer = run.agent.networks.critic.module
        before = prune.l1_unstructured(layer, "weight", 2).weight.detach().clone()
        list(run.advance(40, every=20))
    assert torch.equal(layer.weight != before, layer.weight_mask.bool())
