"""Test that a network gives each row a result that depends on that row alone, and the same one every time.

Training, acting and checks all batch rows differently, so any other network has no one policy to speak of.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from deep.envs.global_generators import borrowed

# Shares of the largest output. Batches of one shape round alike, and others may not: TF32 keeps 10 bits.
SAME_SHAPE, OTHER_SHAPE = 1e-5, 3e-3
SHAKE = 0.3  # Of a weight tensor's spread, or of 1 where its entries are all equal.


def require_row_by_row(network: nn.Module, draw: Callable[[torch.Generator], Tensor], name: str) -> None:
    """Raise a ValueError that says why not. `draw` makes a batch. No weight or generator is changed."""
    generator = torch.Generator().manual_seed(0)
    rows, others = draw(generator), draw(generator)
    with borrowed(0), torch.no_grad():
        fault = _fault(network, rows, others)
        if fault is None:
            weights = [weight for weight in network.parameters() if weight.requires_grad]
            # A layer that starts at zero hides all that is behind it.
            with _altered(weights, partial(_shaken, generator)):
                fault = _fault(network, rows, others)
    if fault is not None:
        raise ValueError(f"{name} {fault}")


def response(network: nn.Module, draw: Callable[[torch.Generator], Tensor]) -> list[float]:
    """A few outputs at fixed rows and fixed weights, which tell what it computes whatever it has learned."""
    generator = torch.Generator().manual_seed(0)
    rows, saved = draw(generator)[:4], network.state_dict(keep_vars=True).values()

    def fixed(tensor: Tensor) -> Tensor:
        noise: Tensor = torch.randn(tensor.shape, generator=generator) / math.prod(tensor.shape[1:]) ** 0.5
        return noise if isinstance(tensor, nn.Parameter) else noise.abs()  # A buffer may be a variance.

    numbers = [part for part in saved if isinstance(part, Tensor) and part.is_floating_point()]
    with borrowed(0), torch.no_grad(), _altered(numbers, fixed):
        return list(network(rows)[:, :2].nan_to_num(0, 0, 0).flatten().tolist())


def _fault(network: nn.Module, rows: Tensor, others: Tensor) -> str | None:
    first = network(rows).clone()  # The next call may write to the same memory.
    size = float(first.nan_to_num(0, 0, 0).abs().max())

    def agrees(result: Tensor, part: slice, share: float) -> bool:
        return torch.allclose(result, first[part], rtol=0, atol=share * size, equal_nan=True)

    with torch.enable_grad():  # Some layers then take other kernels.
        in_training = network(rows).detach().clone()
    everything = slice(None)
    if not (agrees(network(rows), everything, SAME_SHAPE) and agrees(in_training, everything, OTHER_SHAPE)):
        return (
            "gives another result on a second call with the same rows. It must keep no memory, and draw no "
            "noise in evaluation mode: look for a hidden state, a counter, or dropout that is always on"
        )

    def agrees_alone(row: slice) -> bool:
        try:
            return agrees(network(rows[row]), row, OTHER_SHAPE)
        except ValueError as error:
            raise ValueError(f"a network must take one row without the rest of the batch: {error}") from error

    even, odd = others.clone(), others.clone()
    even[::2], odd[1::2] = rows[::2], rows[1::2]
    if not (
        agrees(network(even)[::2], slice(0, None, 2), SAME_SHAPE)
        and agrees(network(odd)[1::2], slice(1, None, 2), SAME_SHAPE)
        and all(map(agrees_alone, (slice(1), slice(-1, None))))
    ):
        return (
            "gives a row a result that depends on the rest of the batch. Rows are not a sequence: "
            "look for an LSTM, a GRU or attention that runs across them, or for batch statistics"
        )
    return None


def _shaken(generator: torch.Generator, weight: Tensor) -> Tensor:
    """Another value, such as training might reach."""
    spread = float(weight.std(correction=0)) if weight.numel() else 0
    noise = torch.randn(weight.shape, generator=generator).to(weight)
    return weight + SHAKE * (spread if spread > 1e-2 else 1) * noise


@contextmanager
def _altered(tensors: Sequence[Tensor], change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Through `data`, so that a graph that holds one of them is still valid afterwards."""
    saved = [tensor.clone() for tensor in tensors]
    try:
        for tensor in tensors:
            tensor.data.copy_(change(tensor))
        yield
    finally:
        for tensor, before in zip(tensors, saved, strict=True):
            tensor.data.copy_(before)
