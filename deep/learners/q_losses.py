"""What an actor minimises, given a Q critic and states x from the buffer. Its actions are always fresh."""

from collections.abc import Callable
from typing import Any, TypeAlias

from torch import Generator, Tensor

from deep.learners.losses import score_loss
from deep.learners.targets import expected, soft_value
from deep.networks.q_networks import ActorAndCritics

QActorLoss: TypeAlias = Callable[[Any, Tensor, Generator], Tensor]  # (networks, x, generator)


def score(networks: ActorAndCritics, x: Tensor, generator: Generator, baseline: bool = False) -> Tensor:
    """-mean(log pi(a | s) (Q(s, a) - b(s))).

    The baseline is the policy's mean of Q for Discrete actions, and Q at its central action for a Box.
    """
    actions, log_probs = networks.draw(x, generator, pathwise=False)
    weights = networks.least_q(x, actions)
    if baseline and networks.discrete:
        weights = weights - expected(networks, networks, x, generator)
    elif baseline:
        weights = weights - networks.least_q(x, networks.mode(x))
    return score_loss(log_probs, log_probs, weights.detach())


def pathwise(networks: ActorAndCritics, x: Tensor, generator: Generator) -> Tensor:
    """-mean(Q(s, a)), differentiated through a. Of two critics, the first."""
    return -networks.each_q(x, networks.act(x, generator))[0].mean()


def pathwise_with_entropy(
    networks: ActorAndCritics, x: Tensor, generator: Generator, target: float
) -> Tensor:
    """-mean(Q(s, a) - temperature log pi(a | s)), and a term that moves only the temperature.

    That term lowers it while the entropy is above `target`, and raises it while it is below.
    """
    values, log_probs = soft_value(networks, networks, x, generator)
    log_temperature: Tensor = networks.log_temperature
    return -values.mean() - log_temperature * (log_probs.detach().mean() + target)
