"""Test that a network gives each row a result that depends on that row alone, and the same one every time.

Training, acting and checks all batch rows differently, so any other network has no one policy to speak of.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
            with _shaken(network, generator):  # A layer that starts at zero hides all that is behind it.
                fault = _fault(network, rows, others)
    if fault is not None:
        raise ValueError(f"{name} {fault}")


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


@contextmanager
def _shaken(network: nn.Module, generator: torch.Generator) -> Iterator[None]:
    """Other weights for the block, such as training might reach."""
    saved = [(weight, weight.clone()) for weight in network.parameters() if weight.requires_grad]
    try:
        for weight, before in saved:
            spread = float(before.std(correction=0)) if before.numel() else 0
            noise = torch.randn(weight.shape, generator=generator).to(weight)
            # Through `data`, so that a graph that holds the weight is still valid afterwards.
            weight.data.add_(noise, alpha=SHAKE * (spread if spread > 1e-2 else 1))
        yield
    finally:
        for weight, before in saved:
            weight.data.copy_(before)
