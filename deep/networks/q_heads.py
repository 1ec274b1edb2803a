"""Distributions over Box actions for the agents that learn Q. Their samples can be differentiated.

`draw` gives actions with their log densities. With `pathwise`, the gradient flows through the action; without
it the action is a constant, and the gradient of the log density is the score.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deep.networks.heads import HALF_LOG_TWO_PI, Gaussian

LOG_STD_RANGE = -5.0, 2.0


class Squashed(nn.Module):
    """a = tanh(u), with u Gaussian. The outputs [B, 2n] are u's means, then its log standard deviations.

    Densities are of the environment's action, which is `radii` times a, plus a shift. A dimension whose
    radius is 0 offers no choice, so it has no part in them.
    """

    def __init__(self, radii: list[float]) -> None:
        super().__init__()
        self.width = 2 * len(radii)
        self.free = [index for index, radius in enumerate(radii) if radius]
        self.log_scale = sum(math.log(radii[index]) for index in self.free)
        self._constant = -len(self.free) * (HALF_LOG_TWO_PI + math.log(4)) - self.log_scale

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        return self.draw(outputs, generator)[0]

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs.chunk(2, -1)[0].tanh()

    def draw(
        self, outputs: Tensor, generator: torch.Generator, pathwise: bool = True
    ) -> tuple[Tensor, Tensor]:
        mean, log_std = outputs.chunk(2, -1)
        log_std = F.hardtanh(log_std, *LOG_STD_RANGE)
        noise = torch.randn(mean.shape, generator=generator, device=mean.device, dtype=mean.dtype)
        std = log_std.exp()
        u = torch.addcmul(mean, noise, std)
        if not pathwise:
            u = u.detach()
            noise = (u - mean) / std
        return u.tanh(), self.log_density(u, noise, log_std)

    def log_density(self, u: Tensor, noise: Tensor, log_std: Tensor) -> Tensor:
        """Of the action for u = mean + std * noise.

        log(1 - tanh(u)^2) is log 4 + 2u - 2 log(1 + exp(2u)), which stays exact where tanh rounds to 1.
        """
        terms = F.softplus(u, beta=2).mul(4).sub(u, alpha=2).sub(log_std).addcmul(noise, noise, value=-0.5)
        if len(self.free) < terms.shape[-1]:
            terms = terms[..., self.free]
        return terms.sum(-1) + self._constant


class Unsquashed(Gaussian):
    """The plain Gaussian. Over a linear layer, it is the policy whose values `mdp_lab.lqg` knows exactly."""

    log_scale = 0.0

    def __init__(self, n: int, min_std: float = 0.0) -> None:
        super().__init__(n)
        self.free, self.min_std = range(n), min_std

    def keep_noise(self) -> None:
        """Undo the part of a step that took a standard deviation below `min_std`."""
        if self.min_std:
            self.log_std.detach().clamp_min_(math.log(self.min_std))

    def draw(
        self, outputs: Tensor, generator: torch.Generator, pathwise: bool = True
    ) -> tuple[Tensor, Tensor]:
        actions = self.sample(outputs, generator)
        actions = actions if pathwise else actions.detach()
        return actions, self.log_prob(outputs, actions)


class Deterministic(nn.Module):
    """The outputs [B, n] are the action, through tanh if it is bounded."""

    def __init__(self, n: int, bounded: bool) -> None:
        super().__init__()
        self.width, self.bounded = n, bounded

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        return self.mode(outputs)

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs.tanh() if self.bounded else outputs

    def smoothed(self, outputs: Tensor, generator: torch.Generator, std: float, limit: float) -> Tensor:
        """The action plus Gaussian noise that is cut off at `limit`, and still within the bounds."""
        noise = torch.randn(outputs.shape, generator=generator, device=outputs.device, dtype=outputs.dtype)
        actions = self.mode(outputs) + (noise * std).clamp(-limit, limit)
        return actions.clamp(-1, 1) if self.bounded else actions
