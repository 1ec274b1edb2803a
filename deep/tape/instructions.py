"""What the interpreter runs.

An instruction has a code, a shape [rows, columns, depth], and four operands: `out`, `a`, `b` and `c`. Each
is a view of that shape, given by its address and three strides in bytes. A stride of 0 repeats an entry.
"""

from enum import IntEnum, auto
from typing import NamedTuple

import torch
from torch import Tensor


class Code(IntEnum):
    # Entry by entry and a vector at a time, so the columns of each operand are adjacent, or all one entry.
    MULTIPLY_ADD = auto()  # a * b + c
    DIVIDE = auto()  # a / b
    CLAMP = auto()  # a, held between b and c
    WHERE_POSITIVE = auto()  # c where a <= 0, and else b
    LESS = auto()  # a < b
    AT_MOST = auto()  # a <= b
    SQRT = auto()
    EXP = auto()
    EXPM1 = auto()
    TANH = auto()
    TANH_SLOPE = auto()  # a * (1 - b * b)

    PRODUCT = auto()  # c + the sum over depth of a * b. The columns of all but a are adjacent.
    DOTS = auto()  # The same, where instead the depths of a and b are adjacent.

    # One entry at a time, with any strides.
    COPY = auto()
    FROM_BOOL = auto()
    TO_BOOL = auto()
    LOG = auto()
    LOG1P = auto()
    ARGMAX = auto()  # The depth at which a is greatest.
    TAKE = auto()  # a at depth b
    ADD_AT = auto()  # out at depth b gains a.


class Unsupported(Exception):
    """No instructions do this, so it is left to torch."""


class Instruction(NamedTuple):
    code: Code
    operands: list[Tensor]  # Each of the instruction's shape.

    def encoded(self) -> list[list[int]]:
        """[5, 4]: the code and the shape, then each operand. One that is not used repeats the last."""
        views = [[part.data_ptr(), *(step * part.itemsize for step in part.stride())] for part in self.padded]
        return [[self.code, *self.operands[0].shape], *views]

    @property
    def padded(self) -> list[Tensor]:
        return [*self.operands, *self.operands[-1:] * 3][:4]


def over_depth(code: Code, *operands: Tensor) -> Instruction:
    """The operands broadcast together, and their last axis is the depth. The rest are merged into two."""
    views = torch.broadcast_tensors(*operands)
    *shape, depth = views[0].shape
    axes = [(size, [view.stride(axis) for view in views]) for axis, size in enumerate(shape) if size != 1]
    merged: list[tuple[int, list[int]]] = []
    for size, strides in sorted(axes, key=lambda axis: -axis[1][0]):
        if merged and merged[-1][1] == [size * stride for stride in strides]:
            size *= merged.pop()[0]
        merged.append((size, strides))
    if len(merged) > 2:
        raise Unsupported
    (rows, down), (columns, across) = [(1, [0] * len(views))] * (2 - len(merged)) + merged
    return Instruction(
        code,
        [
            view.as_strided((rows, columns, depth), (down[k], across[k], view.stride(-1)))
            for k, view in enumerate(views)
        ],
    )
