"""Large matrix products on AMD processors, where torch's default, MKL, leaves AVX-512 unused."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from deep.tape.torch_internals import onednn_product

PRODUCTS = torch.ops.aten.mm.default, torch.ops.aten.addmm.default
FEWEST_COLUMNS = 14


def by_onednn(func: Any, args: tuple[Any, ...], kwargs: Any, out: Tensor) -> Callable[[], object] | None:
    """A call that writes bias + left @ right to `out`. None for anything else, or if MKL's is best."""
    if func not in PRODUCTS or kwargs or not _onednn_is_wider():
        return None
    *bias, left, right = args
    if left.dtype != torch.float32 or min(right.shape) < FEWEST_COLUMNS:
        return None
    # Any other layout would fall to oneDNN's slow reference code.
    weights, is_dense = right.T, right.is_contiguous() or right.T.is_contiguous()
    linear = onednn_product()

    def call() -> object:
        product = linear(left, weights if is_dense else weights.contiguous())
        return torch.add(product, *bias, out=out) if bias else out.copy_(product)

    return call


@cache
def _onednn_is_wider() -> bool:
    is_amd = torch.cpu.get_capabilities().get("sse4a", False)
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return bool(is_amd and has_both and torch.backends.cpu.get_cpu_capability() == "AVX512")
