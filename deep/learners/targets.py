"""What a Q critic bootstraps from: the value [B] of the next states x, by each agent's own rule.

`online` holds the networks being trained, and `slow` their trailing averages. No rule looks at the action
that the buffer's policy took next, which is why stale data does no harm.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Generator, Tensor

from deep.networks.q_networks import ActorAndCritics, Critics, at

NextValue: TypeAlias = Callable[[Any, Any, Tensor, Generator], Tensor]  # (online, slow, x, generator)


def sampled(online: ActorAndCritics, slow: Critics, x: Tensor, generator: Generator) -> Tensor:
    """Q(s', a'), with a' drawn from the current policy."""
    return slow.least_q(x, online.act(x, generator))


def expected(online: ActorAndCritics, slow: Critics, x: Tensor, generator: Generator) -> Tensor:
    """The sum over a' of pi(a' | s') Q(s', a')."""
    return torch.sum(online.actor(x).softmax(1) * slow.least_q(x), 1)


def greedy(online: Critics, slow: Critics, x: Tensor, generator: Generator) -> Tensor:
    """The maximum over a' of Q(s', a') (Mnih et al., 2015)."""
    return slow.least_q(x).amax(1)


def double_greedy(online: Critics, slow: Critics, x: Tensor, generator: Generator) -> Tensor:
    """One network picks the action, and the other values it (van Hasselt et al., 2016)."""
    return at(slow.least_q(x), online.mode(x))


def deterministic(online: Critics, slow: ActorAndCritics, x: Tensor, generator: Generator) -> Tensor:
    """Q(s', mu(s')) (Lillicrap et al., 2016)."""
    return slow.least_q(x, slow.mode(x))


def smoothed(
    online: Critics, slow: ActorAndCritics, x: Tensor, generator: Generator, std: float, limit: float
) -> Tensor:
    """Q(s', mu(s') + noise), so that a narrow peak of the critic is worth little (Fujimoto et al., 2018)."""
    return slow.least_q(x, slow.head.smoothed(slow.actor(x), generator, std, limit))


def soft(online: ActorAndCritics, slow: Critics, x: Tensor, generator: Generator) -> Tensor:
    """Q(s', a') - temperature log pi(a' | s') (Haarnoja et al., 2018)."""
    return soft_value(online, slow, x, generator)[0]


def soft_value(
    policy: ActorAndCritics, critic: Critics, x: Tensor, generator: Generator
) -> tuple[Tensor, Tensor]:
    """The soft value and the log pi in it: of one fresh action, or the exact mean over Discrete ones."""
    if policy.discrete:
        table = policy.actor(x).log_softmax(1)
        chances = table.exp()
        q, log_probs = (chances * critic.least_q(x).detach()).sum(1), (chances * table).sum(1)
    else:
        actions, log_probs = policy.draw(x, generator)
        q = critic.least_q(x, actions)
    return torch.addcmul(q, log_probs, -policy.log_temperature.detach().exp()), log_probs
