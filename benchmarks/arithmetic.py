"""The least time that an update's matrix products could take."""

import timeit
from functools import cache

import torch

from deep.tape.taping import Taped

CHAIN = 20  # Products in one replay, so that the call costs nothing beside them.


@cache
def seconds_per_row(rows: int, width: int) -> float:
    """Of a [rows, width] by [width, width] product, by the quicker of torch's kernel and ours."""
    x, weights = torch.ones(rows, width), torch.eye(width)

    def chain() -> torch.Tensor:
        y = x
        for _ in range(CHAIN):
            y = y @ weights
        return y

    return min(min(timeit.repeat(call, number=1, repeat=20)) for call in (chain, Taped(chain))) / CHAIN / rows
