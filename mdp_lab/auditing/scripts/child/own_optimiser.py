"""Follow gradients that a script takes with `torch.autograd.grad`, and applies by its own code.

It gets zeros, which holds its weights still. At the end it gets the true ones, to see which way it steps.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from mdp_lab.auditing.scripts.record import Delivery

MOST_TRIAL_PASSES = 12


class OwnOptimiser:
    def __init__(self) -> None:
        self.passes: dict[str, list[int]] = defaultdict(list)  # For each network.
        self.is_on_trial = False
        self._given: dict[Tensor, tuple[Tensor, Tensor]] = {}  # A weight as it was, and its gradient.
        self._trial_passes = 0

    def hand_over(
        self, weights: Sequence[Tensor], gradients: Sequence[Tensor | None]
    ) -> tuple[Tensor | None, ...]:
        if not self.is_on_trial:
            return tuple(None if part is None else torch.zeros_like(part) for part in gradients)
        self._trial_passes += 1
        for weight, part in zip(weights, gradients, strict=True):
            if part is not None:
                self._given.setdefault(weight, (weight.detach().clone(), part.clone()))
        return tuple(gradients)

    def is_decided(self, heads: dict[str, list[Tensor]]) -> bool:
        return self._trial_passes > MOST_TRIAL_PASSES or all(self._sign(heads[net]) for net in self.passes)

    def deliveries(self, heads: dict[str, list[Tensor]]) -> Iterator[Delivery]:
        for net, numbers in self.passes.items():
            yield Delivery(net, tuple(numbers), (), self._sign(heads[net]))

    def _sign(self, weights: Iterable[Tensor]) -> int:
        """1 if the weights went down their gradient, -1 if up, and 0 if they have not moved."""
        given = [(weight.detach(), *self._given[weight]) for weight in weights if weight in self._given]
        gain = sum(float(((before - now) * gradient).sum()) for now, before, gradient in given)
        return (gain > 0) - (gain < 0)
