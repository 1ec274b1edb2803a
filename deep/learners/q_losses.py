"""What an actor minimises, given a Q critic and states x from the buffer. Its actions are always fresh."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from torch import Generator, Tensor

from deep.learners.losses import score_loss
from deep.learners.targets import Q
from deep.networks.interface import Inputs
from deep.networks.q_networks import Critics, SoftActorAndCritics

QActorLoss: TypeAlias = Callable[[Q, Inputs, Generator], Tensor]  # (networks, x, generator)


def score(networks: Critics, x: Inputs, generator: Generator, baseline: bool = False) -> Tensor:
    """-mean(log pi(a | s) (Q(s, a) - b(s))).

    The baseline is the policy's mean of Q for Discrete actions, and Q at its central action for a Box.
    """
    outputs, q = networks.policy_outputs(x), partial(networks.least_q, x)
    actions, log_probs = networks.head.draw(outputs, generator, pathwise=False)
    weights = q(actions) - networks.head.typical_value(outputs, q) if baseline else q(actions)
    return score_loss(log_probs, log_probs, weights.detach())


def pathwise(networks: Critics, x: Inputs, generator: Generator) -> Tensor:
    """-mean(Q(s, a)), differentiated through a. Of two critics, the first."""
    return -networks.each_q(x, networks.act(x, generator))[0].mean()


def soft(networks: SoftActorAndCritics, x: Inputs, generator: Generator, target: float | None) -> Tensor:
    """-mean(Q(s, a) - temperature log pi(a | s)), and a term that moves only the temperature.

    That term lowers it while the entropy is above `target`, and raises it while it is below. By default
    that is the head's usual entropy, which is lower where fewer actions are legal.
    """
    values, log_probs = networks.soft_value(networks, x, generator)
    aim = networks.head.usual_entropy(x.legal) if target is None else target
    return -values.mean() - networks.log_temperature * (log_probs.detach().mean() + aim)
