"""The losses of a policy and a V critic. Every argument is [B], and advantages and targets are constants."""

from typing import Protocol

import torch
from torch import Tensor

from deep.networks.shortcuts import minimum_with_flat


class ActorLoss(Protocol):
    def __call__(self, log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor: ...


def score_loss(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
    """-mean(log pi(a | s) A), whose gradient is minus the policy gradient."""
    return torch.dot(log_probs, advantages) * (-1 / len(advantages))


def clipped_loss(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's objective, with the sign of a loss (Schulman et al., 2017)."""
    ratios = (log_probs - old_log_probs).exp()
    clipped = ratios.clamp(1 - clip, 1 + clip)
    return -minimum_with_flat(ratios * advantages, clipped * advantages).mean()


def value_loss(values: Tensor, targets: Tensor) -> Tensor:
    """mean((V - y)^2) / 2.

    >>> value_loss(torch.tensor([1.0, 2, 3]), torch.tensor([1.0, 2, 6]))
    tensor(1.5000)
    """
    if values.shape != targets.shape:  # They would broadcast to every pair, and still seem to learn.
        raise ValueError(f"values {list(values.shape)} and targets {list(targets.shape)} must have one shape")
    return torch.nn.functional.mse_loss(values, targets) * 0.5
