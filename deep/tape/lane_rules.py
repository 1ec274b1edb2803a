"""How one call can do a recorded operation for several runs, whose tensors lie along a new first axis.

A rule only saves time. An operation that has none is repeated for each run.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from deep.tape.calls import Operation, bind
from deep.tape.products import Call, mkl_is_slow
from deep.tape.torch_internals import parameters_of

Lift: TypeAlias = Callable[[Tensor], Tensor]  # One run's tensor -> [runs, ...]

ENTRY_BY_ENTRY = {"clone", "_to_copy", "copy_", "fill_", "zero_", "threshold_backward", "hardtanh_backward"}
ALONG_AXES = {
    *("sum", "mean", "amax", "argmax", "gather", "scatter", "scatter_add", "cat", "stack"),
    *("_softmax", "_log_softmax", "_softmax_backward_data", "_log_softmax_backward_data"),
}
MEAN, UNREDUCED = 1, 0  # Torch's codes for what a loss does with its terms.


def for_all_lanes(operation: Operation, lift: Lift) -> Call | None:
    name, result = operation.name, operation.result
    if name in RULES and not operation.kwargs:
        return RULES[name](operation, lift)
    if not isinstance(result, Tensor):
        return None
    if torch.Tag.pointwise in operation.func.tags or name in ENTRY_BY_ENTRY:
        return bind(operation.on(lambda part: lift(part[(None,) * (result.ndim - part.ndim)])), quicker=False)
    return _along_axes(operation, lift) if name in ALONG_AXES and result.is_contiguous() else None


def _along_axes(operation: Operation, lift: Lift) -> Call | None:
    names = [parameter.name for parameter in parameters_of(operation.func)]
    if operation.kwargs or not (operation.tensors[0].ndim or operation.name == "stack"):
        return None
    lifted = operation.on(lift)
    if "dim" not in names:
        reduce = torch.sum if operation.name == "sum" else torch.mean
        return partial(reduce, lifted.args[0], [*range(1, lifted.args[0].ndim)], out=lifted.result)
    place = names.index("dim")
    axes = lifted.args[place] if place < len(lifted.args) else parameters_of(lifted.func)[place].default_value
    if axes in (None, []):
        return None
    shifted = axes + (axes >= 0) if isinstance(axes, int) else [axis + (axis >= 0) for axis in axes]
    lifted.args = *lifted.args[:place], shifted, *lifted.args[place + 1 :]
    return bind(lifted, quicker=False)


def _product(operation: Operation, lift: Lift) -> Call:
    *bias, left, right = operation.args
    left, right, out = lift(left), lift(right), lift(operation.result)
    multiply: Call = partial(torch.bmm, left, right, out=out)
    if left.shape[-1] == 1:
        multiply = partial(torch.mul, left, right, out=out)
    elif mkl_is_slow():
        multiply = partial(np.matmul, left.numpy(), right.numpy(), out.numpy())
    if not bias:
        return multiply
    add_bias = partial(out.add_, lift(torch.atleast_2d(bias[0])))
    return lambda: (multiply(), add_bias())


def _dot(operation: Operation, lift: Lift) -> Call:
    left, right = map(lift, operation.args)
    return partial(torch.linalg.vecdot, left, right, out=lift(operation.result))


def _picked(operation: Operation, lift: Lift) -> Call | None:
    """-table[b, index[b]]"""
    table, index, weights, reduction, _ = operation.args
    if weights is not None or reduction != UNREDUCED or table.ndim != 2:
        return None
    table, index, out = lift(table), lift(index)[..., None], lift(operation.result[0])[..., None]
    return lambda: torch.gather(table, -1, index, out=out).neg_()


def _picked_backward(operation: Operation, lift: Lift) -> Call | None:
    gradient, table, index, weights, reduction, *_ = operation.args
    if weights is not None or reduction != UNREDUCED or table.ndim != 2:
        return None
    gradient, index, out = lift(gradient)[..., None], lift(index)[..., None], lift(operation.result)
    return lambda: out.zero_().scatter_(-1, index, -gradient)


def _squared_error_backward(operation: Operation, lift: Lift) -> Call | None:
    gradient, values, targets, reduction = operation.args
    if reduction != MEAN or values.ndim != 1:
        return None
    factor, out = 2 / len(values), lift(operation.result)
    gradient, values, targets = lift(gradient.view(1)), lift(values), lift(targets)
    return lambda: torch.mul(values - targets, gradient * factor, out=out)


def _clipped(operation: Operation, lift: Lift) -> Call | None:
    rows, power, axis, most = operation.args
    if axis or len(rows) != 1:
        return None
    return partial(torch.renorm, lift(rows)[:, 0], power, 0, most, out=lift(operation.result)[:, 0])


RULES: dict[str, Callable[[Operation, Lift], Call | None]] = {
    "mm": _product,
    "addmm": _product,
    "dot": _dot,
    "nll_loss_forward": _picked,
    "nll_loss_backward": _picked_backward,
    "mse_loss_backward": _squared_error_backward,
    "renorm": _clipped,
}
