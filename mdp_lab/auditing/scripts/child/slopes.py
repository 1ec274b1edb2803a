"""Differentiate a loss twice at the networks' outputs: a target is then value - slope / curvature."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor
from torch.autograd import grad  # The original: `torch.autograd.grad` is tapped later.

from mdp_lab.auditing.scripts.child.network_inputs import as_rows
from mdp_lab.auditing.scripts.child.network_taps import Tap
from mdp_lab.auditing.scripts.record import Array, Gradient


@torch.enable_grad()
def differentiate(loss: Tensor, taps: Sequence[Tap]) -> list[tuple[Tap, Gradient]]:
    """The gradient at each tap that the loss depends on. The graph is left as it was."""
    tensors = {id(t): t for tap in taps for t in tap.tensors if t.requires_grad}
    slopes = _gradients([loss], [torch.ones_like(loss)], tensors, create_graph=True)
    reached = [(tap, _gradient(tap, slopes)) for tap in taps if id(tap.tensors[0]) in slopes]
    by_net = defaultdict(list)
    for tap, gradient in reached:
        by_net[tap.call.net].append((tap, gradient))
    for own in by_net.values():
        if own[0][0].call.kind != "gaussian":
            with suppress(RuntimeError):  # Some operations have no second derivative.
                _curve(own, reached, slopes, tensors)
    return reached


def with_slopes(loss: Tensor, weights: Sequence[Tensor]) -> list[tuple[Array, Array]]:
    slopes = grad(loss, weights, retain_graph=True, materialize_grads=True) if weights else ()
    return [
        (as_rows(w, 1).ravel(), as_rows(slope, 1).ravel()) for w, slope in zip(weights, slopes, strict=True)
    ]


def _gradient(tap: Tap, slopes: dict[int, Tensor]) -> Gradient:
    gradient = Gradient(tap.call.number, _read(tap, slopes))
    if tap.scored:
        gradient.scored = tap.scored[-1].reshape(len(gradient.slope), -1)
    if tap.action_input and isinstance(given := tap.action_input[0], Tensor) and given.requires_grad:
        output = tap.tensors[0]
        (passed,) = grad(output, given, slopes[id(output)], retain_graph=True, materialize_grads=True)
        rows = (
            passed.detach()
            .reshape(-1, len(gradient.slope), passed.shape[-1] if passed.ndim > 1 else 1)
            .sum(0)
        )
        gradient.at_actions = rows[:, tap.action_input[1]].float().numpy(force=True)
    return gradient


def _curve(
    own: list[tuple[Tap, Gradient]],
    reached: list[tuple[Tap, Gradient]],
    slopes: dict[int, Tensor],
    tensors: dict[int, Tensor],
) -> None:
    """Move one network's outputs, all alike and then each by its own amount, and see the slopes change."""
    moving = [tap for tap, _ in own if slopes[id(tap.tensors[0])].requires_grad]
    rng = np.random.default_rng(0)
    amounts = {tap.call.number: rng.uniform(1, 2, (len(tap.call.outputs), 1)) for tap, _ in own}

    def change(is_even: bool) -> dict[int, Tensor]:
        directions = []
        for tap in moving:
            direction = tap.tensors[0].new_zeros(tap.tensors[0].shape)
            amount = 1.0 if is_even else torch.as_tensor(amounts[tap.call.number])
            direction.view(-1, tap.width)[tap.part] = amount
            directions.append(direction)
        return _gradients([slopes[id(tap.tensors[0])] for tap in moving], directions, tensors)

    even, uneven = (change(True), change(False)) if moving else ({}, {})
    coupled = {tap.call.net for tap, _ in reached if _read(tap, uneven).any()} - {own[0][0].call.net}
    for tap, gradient in own:
        gradient.curvature, gradient.coupled_nets = _read(tap, even), coupled
        changed = _read(tap, uneven)
        stray = np.abs(changed - gradient.curvature * amounts[tap.call.number])
        gradient.couples_rows = bool(stray.max() > 1e-3 * np.abs(changed).max())


def _gradients(
    outputs: list[Tensor], directions: list[Tensor], tensors: dict[int, Tensor], create_graph: bool = False
) -> dict[int, Tensor]:
    inputs = list(tensors.values())
    found = grad(outputs, inputs, directions, retain_graph=True, create_graph=create_graph, allow_unused=True)
    return {key: slope for key, slope in zip(tensors, found, strict=True) if slope is not None}


def _read(tap: Tap, slopes: dict[int, Tensor]) -> Array:
    return tap.read([slopes[id(t)] if id(t) in slopes else torch.zeros_like(t) for t in tap.tensors])
