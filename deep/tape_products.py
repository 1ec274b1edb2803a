"""Quicker kernels for the matrix products that torch's default, MKL, does slowly on AMD processors.

There MKL leaves AVX-512 unused, so oneDNN, which torch also ships, does a large product in half the time, and
a result with few columns comes several times quicker as its transpose. The choice goes by shape, never
by timing, because kernels round differently, and a resumed run must make the same choices.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

Call: TypeAlias = Callable[[], object]

PRODUCTS = torch.ops.aten.mm.default, torch.ops.aten.addmm.default
LARGE = 2**21  # Multiply-adds. Below this, oneDNN's 10 microseconds of setting up eat the gain.
FEW_COLUMNS = range(2, 13)
TALL = 2**12  # Entries of the left factor.


@cache
def mkl_is_slow() -> bool:
    is_amd = torch.cpu.get_capabilities().get("sse4a", False)
    return bool(is_amd and torch.backends.mkl.is_available())


def quicker_product(
    func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[[Tensor], Call] | None:
    """For bias + left @ right: a function that binds the product to its output. None if MKL's is best."""
    if func not in PRODUCTS or kwargs or not mkl_is_slow():
        return None
    *bias, left, right = args
    if left.dtype != torch.float32 or not left.is_cpu:
        return None
    if right.shape[1] in FEW_COLUMNS and left.numel() >= TALL:
        return partial(_transposed, left, right, bias)
    if left.numel() * right.shape[1] >= LARGE and min(right.shape) > FEW_COLUMNS.stop and _onednn_is_wider():
        return partial(_by_onednn, left, right, bias)
    return None


def _transposed(left: Tensor, right: Tensor, bias: list[Tensor], out: Tensor) -> Call:
    scratch = out.new_empty(out.shape[::-1])
    multiply = partial(torch.mm, right.T, left.T, out=scratch)
    store = partial(torch.add, scratch.T, *bias, out=out) if bias else partial(out.copy_, scratch.T)
    return lambda: (multiply(), store())


def _by_onednn(left: Tensor, right: Tensor, bias: list[Tensor], out: Tensor) -> Call:
    # Any other layout would fall to oneDNN's slow reference code.
    weights, is_dense = right.T, right.is_contiguous() or right.T.is_contiguous()
    linear = torch.ops.mkldnn._linear_pointwise.default

    def call() -> object:
        product = linear(left, weights if is_dense else weights.contiguous(), None, "none", [], "")
        return torch.add(product, *bias, out=out) if bias else out.copy_(product)

    return call


@cache
def _onednn_is_wider() -> bool:
    return bool(torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512")
