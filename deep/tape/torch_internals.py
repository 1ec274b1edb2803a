"""Every private part of torch that we use. A new release of torch can break only this module."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.utils import _python_dispatch

Kernel: TypeAlias = Any  # One overload of an operator, such as `torch.ops.aten.add.Tensor`.

fused_adam = torch._fused_adam_
active_mode = _python_dispatch._get_current_dispatch_mode
inference_mode = partial(torch._C._InferenceMode, True)  # The public one costs more than a small replay.


class DispatchMode(_python_dispatch.TorchDispatchMode):
    """Inside its block, `__torch_dispatch__` sees each call that reaches a kernel."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # The guard against torch.compile would import it, which takes seconds.


@cache
def parameters_of(kernel: Kernel) -> list[Any]:
    return list(kernel._schema.arguments)


def own_parameters(module: nn.Module) -> dict[str, Any]:
    """The module's live table of them. Its attributes of the same names may be computed."""
    return module._parameters


def quickest_binding(kernel: Kernel, name: str = "") -> Callable[..., Any]:
    """Torch's own function of that name, if it has one: it costs a third of `torch.ops` to call."""
    binding: Callable[..., Any] = getattr(torch._C._VariableFunctions, name, kernel._op)
    return binding


def onednn_product() -> Callable[[Tensor, Tensor], Tensor]:
    """(x, weights) -> x @ weights.T"""
    linear = torch.ops.mkldnn._linear_pointwise.default
    return lambda x, weights: linear(x, weights, None, "none", [], "")
