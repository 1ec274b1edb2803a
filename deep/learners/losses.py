"""The losses of a policy and a V critic. Every argument is [B], and advantages and targets are constants."""

from typing import Protocol, TypeAlias

import torch
from torch import Tensor

from deep.networks.shortcuts import minimum_with_flat

Figures: TypeAlias = dict[str, Tensor]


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


def clipping_figures(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, clip: float) -> Figures:
    """The share of steps whose ratio is outside the clip, and the loss."""
    is_outside = (log_probs - old_log_probs).expm1().abs() > clip
    loss = clipped_loss(log_probs, old_log_probs, advantages, clip)
    return {"clip_fraction": is_outside.float().mean(), "policy_loss": loss}


def kl_estimate(log_probs: Tensor, old_log_probs: Tensor) -> Tensor:
    """KL(old || new), as the mean of r - 1 - log r over the old policy's actions."""
    change = log_probs - old_log_probs
    return (change.expm1() - change).mean()


def value_loss(values: Tensor, targets: Tensor) -> Tensor:
    """mean((V - y)^2) / 2.

    >>> value_loss(torch.tensor([1.0, 2, 3]), torch.tensor([1.0, 2, 6]))
    tensor(1.5000)
    """
    if values.shape != targets.shape:  # They would broadcast to every pair, and still seem to learn.
        raise ValueError(f"values {list(values.shape)} and targets {list(targets.shape)} must have one shape")
    return torch.nn.functional.mse_loss(values, targets) * 0.5
