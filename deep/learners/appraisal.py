"""What the networks make of a batch, before they learn from it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from deep.agent import Agent
from deep.experience.batches import Steps
from deep.networks.interface import Inputs
from deep.networks.v_networks import ActorCritic
from deep.tape.arguments import pieces
from mdp_lab.arrays import Floats

PIXELS_AT_ONCE = 2**21  # More would not stay in the processor's cache.


class Appraisal(NamedTuple):
    """The tensors are flat rows. The values, before and after each step, have the batch's shape."""

    inputs: Inputs
    actions: Tensor
    log_probs: Tensor
    values: Floats
    next_values: Floats


def appraise(
    agent: Agent[ActorCritic], batch: Steps, one_pass: Callable[[Inputs, Tensor], tuple[Tensor, Tensor]]
) -> Appraisal:
    """`one_pass` is `log_probs_and_values`, which a learner replays from a recording."""
    rows = batch.rewards.size
    actions = agent.tensor(batch.actions.reshape(-1, *agent.actions.shape))
    legal = None if batch.legal is None else batch.legal.reshape(rows, -1)
    if agent.config.convolves:
        inputs = agent.stored_inputs(batch.observations.reshape(-1, *agent.stored.shape), legal)
        log_probs, critic = _from_pictures(agent, batch, inputs, actions)
    else:
        both = np.concatenate((batch.observations, batch.next_observations))
        legal = None if legal is None else np.tile(legal, (2, 1))  # No value depends on a mask.
        inputs = agent.stored_inputs(both.reshape(-1, *agent.stored.shape), legal)
        log_probs, critic = one_pass(agent.distinct(inputs), actions)
        inputs = inputs.first(rows)
    values = critic.numpy(force=True).astype(np.float64).reshape(2, *batch.rewards.shape)
    if not math.isfinite(critic.sum()):
        raise agent.diverged("the critic")
    return Appraisal(inputs, actions, log_probs, values[0], values[1])


@torch.no_grad()
def log_probs_and_values(networks: ActorCritic, both: Inputs, actions: Tensor) -> tuple[Tensor, Tensor]:
    """`both` holds the observations and then the next ones, and so do the values."""
    outputs = networks.policy_outputs(both.first(len(actions)))
    values = networks.value(both)
    values = outputs.new_zeros(2 * len(actions)) if values is None else values
    return networks.head.log_prob(outputs, actions), values


@torch.no_grad()
def _from_pictures(
    agent: Agent[ActorCritic], batch: Steps, inputs: Inputs, actions: Tensor
) -> tuple[Tensor, Tensor]:
    """A picture is dear, so a next value is taken from the next step wherever there is one."""
    outputs, values = _forward_in_pieces(agent, inputs)
    following = values.view(batch.rewards.shape).roll(-1, 0)
    is_last = batch.terminated | batch.cut
    is_last[-1] = True
    after = agent.stored_inputs(batch.next_observations[is_last])
    following[agent.tensor(is_last)] = _forward_in_pieces(agent, after)[1]
    return agent.networks.head.log_prob(outputs, actions), torch.cat([values, following.view(-1)])


def _forward_in_pieces(agent: Agent[ActorCritic], inputs: Inputs) -> tuple[Tensor, Tensor]:
    most = -(-PIXELS_AT_ONCE // agent.observations.size)
    batches = (agent.distinct(piece) for (piece,) in pieces([inputs], most))
    outputs, values = zip(*map(agent.networks, batches), strict=True)
    return torch.cat(outputs), torch.cat(values)
