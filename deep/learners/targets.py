"""What a Q critic bootstraps from: the value [B] of the next states x, by each agent's own rule.

`online` holds the networks being trained, and `slow` their trailing averages. No rule looks at the action
that the buffer's policy took next, which is why stale data does no harm.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias, TypeVar

from torch import Generator, Tensor

from deep.networks.interface import Inputs
from deep.networks.q_networks import Critics, SoftActorAndCritics, at

Q = TypeVar("Q", bound=Critics)
NextValue: TypeAlias = Callable[[Q, Q, Inputs, Generator], Tensor]  # (online, slow, x, generator)


def sampled(online: Critics, slow: Critics, x: Inputs, generator: Generator) -> Tensor:
    """Q(s', a'), with a' drawn from the current policy."""
    return slow.least_q(x, online.act(x, generator))


def expected(online: Critics, slow: Critics, x: Inputs, generator: Generator) -> Tensor:
    """The sum over a' of pi(a' | s') Q(s', a')."""
    return online.head.typical_value(online.policy_outputs(x), partial(slow.least_q, x))


def greedy(online: Critics, slow: Critics, x: Inputs, generator: Generator) -> Tensor:
    """The maximum over the legal a' of Q(s', a') (Mnih et al., 2015)."""
    return slow.policy_outputs(x).amax(-1)


def double_greedy(online: Critics, slow: Critics, x: Inputs, generator: Generator) -> Tensor:
    """One network picks the action, and the other values it (van Hasselt et al., 2016)."""
    return at(slow.least_q(x), online.mode(x))


def deterministic(online: Critics, slow: Critics, x: Inputs, generator: Generator) -> Tensor:
    """Q(s', mu(s')) (Lillicrap et al., 2016)."""
    return slow.least_q(x, slow.mode(x))


def smoothed(
    online: Critics, slow: Critics, x: Inputs, generator: Generator, std: float, limit: float
) -> Tensor:
    """Q(s', mu(s') + noise), so that a narrow peak of the critic is worth little (Fujimoto et al., 2018)."""
    return slow.least_q(x, slow.head.smoothed(slow.policy_outputs(x), generator, std, limit))


def soft(online: SoftActorAndCritics, slow: Critics, x: Inputs, generator: Generator) -> Tensor:
    """Q(s', a') - temperature log pi(a' | s') (Haarnoja et al., 2018)."""
    return online.soft_value(slow, x, generator)[0]
