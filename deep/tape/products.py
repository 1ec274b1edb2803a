"""Large matrix products are torch's: in bfloat16 if that is asked for, and else by its quickest kernel."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from deep.tape.torch_internals import onednn_product

PRODUCTS = torch.ops.aten.mm.default, torch.ops.aten.addmm.default
FEWEST_COLUMNS = 14  # A thinner product is left as it is.
WORTH_ROUNDING = 2**23  # Multiply-adds. Fewer are quicker in float32 than their operands are to convert.


def has_bfloat16() -> bool:
    """Whether this processor multiplies such numbers itself."""
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))


def _rounded_product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Any:
    if left.numel() * right.shape[1] < WORTH_ROUNDING or min(right.shape) < FEWEST_COLUMNS:
        return NotImplemented
    product = left.bfloat16().mm(right.bfloat16()).float()
    return product if bias is None else product + bias


IN_BFLOAT16: dict[str, Callable[..., Any]] = {
    "mm.default": _rounded_product,
    "addmm.default": lambda bias, a, b, **factors: (
        NotImplemented if factors else _rounded_product(a, b, bias)
    ),
}


def by_onednn(func: Any, args: tuple[Any, ...], kwargs: Any, out: Tensor) -> Callable[[], object] | None:
    """A call that writes bias + left @ right to `out`. None for anything else, or if MKL's is best.

    On AMD processors MKL, which is torch's default, leaves AVX-512 unused.
    """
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
