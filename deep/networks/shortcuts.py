"""Quicker forms of plain functions. They are kept here so that the equations can read as they are printed."""

import torch
from torch import Tensor

from deep.tape.recording import is_recording

SMALL = 2048  # Entries below which the number of calls matters more than their speed.
MINUS_ONE = torch.tensor(-1.0)


def tanh(x: Tensor) -> Tensor:
    """As 2 sigmoid(2x) - 1, since on some processors torch's own takes nine times as long as its sigmoid."""
    if x.numel() < SMALL or is_recording():
        return x.tanh()
    return torch.add(MINUS_ONE, torch.sigmoid(x * 2), alpha=2)


def minimum(a: Tensor, b: Tensor) -> Tensor:
    """The gradient of `torch.minimum` takes four times as many operations, to share out ties."""
    return torch.where(a < b, a, b)


def minimum_with_flat(a: Tensor, flat: Tensor) -> Tensor:
    """min(a, flat), where `flat` has no gradient wherever it is the lower."""
    # Releases of torch differ on a clamp's gradient at a tie.
    return torch.where(a <= flat, a, flat.detach())
