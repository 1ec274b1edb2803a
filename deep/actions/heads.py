"""Action distributions over a network's outputs [..., width]. Both learners see only `Head`.

They skip the checks and the objects of `torch.distributions`, which cost more than a small network does.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional as F

# A critic at fixed states: [B] at the given actions or, given None, [B, A] at every Discrete action.
QOfActions: TypeAlias = Callable[[Tensor | None], Tensor]

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2
LOG_STD_RANGE = -5.0, 2.0
DISCRETE_ENTROPY_SHARE = 0.25
# The output for an illegal action. Its chance is 0, and unlike -inf it can be multiplied by that.
ILLEGAL = -1e30
LEAST_UNIFORM = 1e-30


class Entropies(NamedTuple):
    """The entropies that a head can reach lie between `low` and `high`. SAC aims at `usual`."""

    low: float
    high: float
    usual: float


class Head(nn.Module):
    """The defaults are those of a policy that plays its mode, and has no density."""

    width: int
    entropies = Entropies(0.0, 0.0, 0.0)

    def mode(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError

    def sample(self, outputs: Tensor, generator: Generator) -> Tensor:
        return self.mode(outputs)

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        raise NotImplementedError

    def entropy(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError

    def probabilities(self, outputs: Tensor) -> Tensor | None:
        """[B, A], if the actions can be listed."""
        return None

    def log_probabilities(self, outputs: Tensor) -> Tensor | None:
        probabilities = self.probabilities(outputs)
        return None if probabilities is None else probabilities.log()

    def draw(self, outputs: Tensor, generator: Generator, pathwise: bool = True) -> tuple[Tensor, Tensor]:
        """Actions and their log probabilities. With `pathwise`, a gradient flows through the action too."""
        actions = self.sample(outputs, generator)
        actions = actions if pathwise else actions.detach()
        return actions, self.log_prob(outputs, actions)

    def expectations(self, outputs: Tensor, q: QOfActions, generator: Generator) -> tuple[Tensor, Tensor]:
        """Unbiased, differentiable estimates of E[Q(a)] and E[log pi(a)]."""
        actions, log_probs = self.draw(outputs, generator)
        return q(actions), log_probs

    def typical_value(self, outputs: Tensor, q: QOfActions) -> Tensor:
        """E[Q(a)] if the actions can be listed, and otherwise Q at the mode."""
        probabilities = self.probabilities(outputs)
        return q(self.mode(outputs)) if probabilities is None else (probabilities * q(None)).sum(-1)

    def smoothed(self, outputs: Tensor, generator: Generator, std: float, limit: float) -> Tensor:
        """The mode plus Gaussian noise that is cut off at `limit`."""
        return self.mode(outputs) + (_normal_like(outputs, generator) * std).clamp(-limit, limit)

    def usual_entropy(self, legal: Tensor | None) -> Tensor | float:
        """`entropies.usual`, on average over states with these masks. It must stay within their reach."""
        return self.entropies.usual if legal is None else DISCRETE_ENTROPY_SHARE * legal.sum(-1).log().mean()

    def constrain(self) -> None:
        """Bring the head's own weights back into their range, after a step."""


class Greedy(Head):
    """The outputs are the values of the actions, and the best one is played."""

    def __init__(self, n: int) -> None:
        super().__init__()
        self.width = n

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(-1)

    def probabilities(self, outputs: Tensor) -> Tensor:
        return torch.zeros_like(outputs).scatter_(-1, outputs.argmax(-1, keepdim=True), 1)


class Categorical(Greedy):
    """The outputs are logits."""

    def __init__(self, n: int) -> None:
        super().__init__(n)
        self.entropies = Entropies(0.0, math.log(n), DISCRETE_ENTROPY_SHARE * math.log(n))

    def sample(self, outputs: Tensor, generator: Generator) -> Tensor:
        """The Gumbel-max trick. A draw of exactly 0 would rule out an action, perhaps the only legal one."""
        noise = torch.rand(outputs.shape, generator=generator, dtype=outputs.dtype, device=outputs.device)
        return (outputs - noise.clamp_min_(LEAST_UNIFORM).log_().neg_().log_()).argmax(-1)

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return self.log_probabilities(outputs).gather(-1, actions[..., None]).squeeze(-1)

    def entropy(self, outputs: Tensor) -> Tensor:
        log_probs = self.log_probabilities(outputs)
        return -(log_probs.exp() * log_probs).sum(-1)

    def probabilities(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def log_probabilities(self, outputs: Tensor) -> Tensor:
        return outputs.log_softmax(-1)

    def expectations(self, outputs: Tensor, q: QOfActions, generator: Generator) -> tuple[Tensor, Tensor]:
        """Exact, as sums over the actions."""
        log_probs = self.log_probabilities(outputs)
        chances = log_probs.exp()
        return (chances * q(None).detach()).sum(-1), (chances * log_probs).sum(-1)


class MultiCategorical(Head):
    """Independent choices, whose logits lie end to end. Actions are [..., parts]."""

    slots: Tensor
    is_real: Tensor

    def __init__(self, counts: list[int]) -> None:
        super().__init__()
        self.counts, self.width, self.part = counts, sum(counts), Categorical(max(counts))
        is_real = torch.arange(max(counts)) < torch.tensor(counts)[:, None]
        self.register_buffer("is_real", is_real, persistent=False)
        self.register_buffer("slots", is_real.flatten().cumsum(0) - 1, persistent=False)

    def mode(self, outputs: Tensor) -> Tensor:
        return self.part.mode(self._parts(outputs))

    def sample(self, outputs: Tensor, generator: Generator) -> Tensor:
        return self.part.sample(self._parts(outputs), generator)

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return self.part.log_prob(self._parts(outputs), actions).sum(-1)

    def entropy(self, outputs: Tensor) -> Tensor:
        return self.part.entropy(self._parts(outputs)).sum(-1)

    def probabilities(self, outputs: Tensor) -> Tensor:
        return self.log_probabilities(outputs).exp()

    def log_probabilities(self, outputs: Tensor) -> Tensor:
        return joint([part.log_softmax(-1) for part in outputs.split(self.counts, -1)])

    def _parts(self, outputs: Tensor) -> Tensor:
        """[..., parts, the most choices], where a shorter part is filled up with illegal ones."""
        if len(self.slots) == self.width:
            return torch.unflatten(outputs, -1, self.is_real.shape)
        return masked(outputs.index_select(-1, self.slots).unflatten(-1, self.is_real.shape), self.is_real)


class Gaussian(Head):
    """The outputs are means. The standard deviations are learned, and the same in every state.

    Over a linear layer, it is the policy whose values `mdp_lab.lqg` knows exactly.
    """

    def __init__(self, n: int, std: float = 1.0, min_std: float = 0.0) -> None:
        super().__init__()
        self.width, self.min_std, self.entropies = n, min_std, Entropies(-math.inf, math.inf, -n)
        self.log_std = nn.Parameter(torch.full((n,), math.log(std)))

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs

    def sample(self, outputs: Tensor, generator: Generator) -> Tensor:
        return torch.addcmul(outputs, _normal_like(outputs, generator), self.log_std.exp())

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        noise = (actions - outputs) * (-self.log_std).exp()
        return (noise * noise).sum(-1) * -0.5 - (self.log_std + HALF_LOG_TWO_PI).sum()

    def entropy(self, outputs: Tensor) -> Tensor:
        return (self.log_std + (0.5 + HALF_LOG_TWO_PI)).sum().expand(outputs.shape[:-1])

    def constrain(self) -> None:
        if self.min_std:
            self.log_std.detach().clamp_min_(math.log(self.min_std))


class Squashed(Head):
    """a = tanh(u), with u Gaussian. The outputs are u's means, then its log standard deviations.

    Densities are of the environment's action, which is `radii` times a, plus a shift. A dimension whose
    radius is 0 offers no choice, so it has no part in them.
    """

    def __init__(self, radii: list[float]) -> None:
        super().__init__()
        self.width = 2 * len(radii)
        self.free = [index for index, radius in enumerate(radii) if radius]
        n, log_scale = len(self.free), sum(math.log(radii[index]) for index in self.free)
        self.entropies = Entropies(-math.inf, log_scale + n * math.log(2), log_scale - n)
        self._constant = -n * (HALF_LOG_TWO_PI + math.log(4)) - log_scale

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs.chunk(2, -1)[0].tanh()

    def sample(self, outputs: Tensor, generator: Generator) -> Tensor:
        return self.draw(outputs, generator)[0]

    def draw(self, outputs: Tensor, generator: Generator, pathwise: bool = True) -> tuple[Tensor, Tensor]:
        mean, log_std = outputs.chunk(2, -1)
        log_std = F.hardtanh(log_std, *LOG_STD_RANGE)
        noise, std = _normal_like(mean, generator), log_std.exp()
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


class Deterministic(Head):
    """The outputs are the action, through tanh if it is bounded."""

    def __init__(self, n: int, bounded: bool) -> None:
        super().__init__()
        self.width, self.bounded = n, bounded

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs.tanh() if self.bounded else outputs

    def smoothed(self, outputs: Tensor, generator: Generator, std: float, limit: float) -> Tensor:
        actions = super().smoothed(outputs, generator, std, limit)
        return actions.clamp(-1, 1) if self.bounded else actions


def joint(parts: Sequence[Tensor]) -> Tensor:
    """Log probabilities [B, A] of all combinations of independent choices. The last varies fastest."""
    return reduce(lambda so_far, part: (so_far[..., None] + part[..., None, :]).flatten(-2), parts)


def masked(outputs: Tensor, legal: Tensor | None) -> Tensor:
    """Logits or values with which no illegal action is drawn or preferred, and none gets a gradient."""
    return outputs if legal is None else torch.where(legal, outputs, ILLEGAL)


def _normal_like(tensor: Tensor, generator: Generator) -> Tensor:
    return torch.randn(tensor.shape, generator=generator, dtype=tensor.dtype, device=tensor.device)
