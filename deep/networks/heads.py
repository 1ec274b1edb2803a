"""Action distributions over a network's outputs, without the checks and objects of `torch.distributions`."""

import math

import torch
from torch import Tensor, nn

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


class Categorical(nn.Module):
    """The outputs [B, n] are logits."""

    def __init__(self, n: int) -> None:
        super().__init__()
        self.width = n

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        """The Gumbel-max trick."""
        noise = torch.rand(outputs.shape, generator=generator, dtype=outputs.dtype, device=outputs.device)
        return (outputs - noise.log_().neg_().log_()).argmax(-1)

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(-1)

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return -nn.functional.nll_loss(outputs.log_softmax(-1), actions, reduction="none")

    def entropy(self, outputs: Tensor) -> Tensor:
        log_probs = outputs.log_softmax(-1)
        return -(log_probs.exp() * log_probs).sum(-1)


class Gaussian(nn.Module):
    """The outputs [B, n] are means. The standard deviations are learned, and the same in every state."""

    def __init__(self, n: int, std: float = 1.0) -> None:
        super().__init__()
        self.width = n
        self.log_std = nn.Parameter(torch.full((n,), math.log(std)))

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        noise = torch.randn(outputs.shape, generator=generator, dtype=outputs.dtype, device=outputs.device)
        return torch.addcmul(outputs, noise, self.log_std.exp())

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        noise = (actions - outputs) * (-self.log_std).exp()
        return (noise * noise).sum(-1) * -0.5 - (self.log_std + HALF_LOG_TWO_PI).sum()

    def entropy(self, outputs: Tensor) -> Tensor:
        return (self.log_std + (0.5 + HALF_LOG_TWO_PI)).sum().expand(len(outputs))
