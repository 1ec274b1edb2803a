"""Quicker kernels for the matrix products that torch's default, MKL, does slowly on AMD processors.

There MKL leaves AVX-512 unused, and is slow to give a few columns. So a large product goes to oneDNN, which
torch also ships, and a smaller one to NumPy's BLAS, which works on the same memory and costs little to call.
The choice goes by shape, never by timing, because kernels round differently, and a resumed run must make the
same choices.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from deep.tape.torch_internals import onednn_product

Call: TypeAlias = Callable[[], object]

PRODUCTS = torch.ops.aten.mm.default, torch.ops.aten.addmm.default
FEW_COLUMNS = range(1, 13)
# The multiply-adds from which another kernel is worth its call.
THIN = 2**13  # NumPy, for few columns.
PLAIN = 2**16  # NumPy, with no bias.
BIASED = 2**19  # NumPy, with a bias: MKL adds it on the way, where the others need a second pass.
LARGE = 2**21  # oneDNN, which takes 10 microseconds to set up.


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
    work, is_thin = left.numel() * right.shape[1], right.shape[1] in FEW_COLUMNS
    if work >= LARGE and not is_thin:
        suits_onednn = min(right.shape) > FEW_COLUMNS.stop and _onednn_is_wider()
        return partial(_by_onednn, left, right, bias) if suits_onednn else None
    if work >= (THIN if is_thin else BIASED if bias else PLAIN):
        return partial(_by_numpy, left, right, bias)
    return None


def _by_numpy(left: Tensor, right: Tensor, bias: list[Tensor], out: Tensor) -> Call:
    """On one thread: a run holds NumPy to that, since a second pool of threads would fight with torch's."""
    multiply = partial(np.ndarray.dot, *(tensor.detach().numpy() for tensor in (left, right, out)))
    if not bias:
        return multiply
    add_bias = partial(out.add_, *bias)
    return lambda: (multiply(), add_bias())


def _by_onednn(left: Tensor, right: Tensor, bias: list[Tensor], out: Tensor) -> Call:
    # Any other layout would fall to oneDNN's slow reference code.
    weights, is_dense = right.T, right.is_contiguous() or right.T.is_contiguous()
    linear = onednn_product()

    def call() -> object:
        product = linear(left, weights if is_dense else weights.contiguous())
        return torch.add(product, *bias, out=out) if bias else out.copy_(product)

    return call


@cache
def _onednn_is_wider() -> bool:
    return bool(torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512")
