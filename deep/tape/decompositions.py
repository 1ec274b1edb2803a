"""Torch's compound operations, in terms of the simple ones that have instructions.

Each takes its operation's arguments, and returns NotImplemented for those that it leaves to torch.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MEAN = 1  # Torch's code for what a loss does with its terms.
MOST_WEIGHTS = 50_000  # For more, the one pass of torch's own Adam is quicker.
MOST_LOGITS = 2**20  # A recording holds every step of a softmax at once, and more would fill the memory.
MOST_PATCHED = 2**16  # Entries. More take longer to copy than torch takes to convolve.
RENORM_EPS = 1e-7


def _flat(x: Tensor) -> Tensor:
    return (x if x.is_contiguous() else x.clone(memory_format=torch.contiguous_format)).view(-1)


def _amax(x: Tensor, axes: list[int] | None = None, keepdim: bool = False) -> Any:
    if not axes or len(axes) > 1:
        return NotImplemented
    greatest = x.gather(axes[0], x.argmax(axes[0], keepdim=True))
    return greatest if keepdim else greatest.squeeze(axes[0])


def _if_few(decomposition: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda x, *others: decomposition(x, *others) if x.numel() <= MOST_LOGITS else NotImplemented


def _softmax(x: Tensor, axis: int, _: bool) -> Tensor:
    weights = (x - x.amax(axis, keepdim=True)).exp()
    return weights / weights.sum(axis, keepdim=True)


def _log_softmax(x: Tensor, axis: int, _: bool) -> Tensor:
    shifted = x - x.amax(axis, keepdim=True)
    return shifted - shifted.exp().sum(axis, keepdim=True).log()


def _log_softmax_backward(gradient: Tensor, y: Tensor, axis: int, _: torch.dtype) -> Tensor:
    return torch.addcmul(gradient, y.exp(), -gradient.sum(axis, keepdim=True))


def _softplus(x: Tensor, beta: float = 1, linear_from: float = 20) -> Tensor:
    scaled = x * beta
    return torch.where(scaled <= linear_from, scaled.exp().log1p() / beta, x)


def _softplus_backward(gradient: Tensor, x: Tensor, beta: float, linear_from: float) -> Tensor:
    return gradient / ((x * -beta).exp() + 1)


def _hardtanh_backward(gradient: Tensor, x: Tensor, low: float, high: float) -> Tensor:
    where_positive = torch.ops.aten.threshold_backward
    result: Tensor = where_positive(where_positive(gradient, x - low, 0), -x + high, 0)
    return result


def _mse_loss_backward(gradient: Tensor, x: Tensor, target: Tensor, reduction: int) -> Any:
    return (x - target) * (gradient * (2 / x.numel())) if reduction == MEAN else NotImplemented


def _addcmul(x: Tensor, a: Tensor, b: Tensor, value: float = 1) -> Any:
    return NotImplemented if value == 1 else torch.addcmul(x, a, b * value)


def _lerp_(x: Tensor, end: Tensor, weight: float) -> Tensor:
    return x.copy_(end) if weight == 1 else x.add_(end - x, alpha=weight)


def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, strides: list[int], *others: Any) -> Any:
    """As a product with each patch in a row, since torch takes longer to set up a small one than to do it."""
    if x.ndim != 4 or bias is None or others != ([0, 0], [1, 1], False, [0, 0], 1):  # No padding, and so on.
        return NotImplemented
    patches = x.unfold(2, weight.shape[2], strides[0]).unfold(3, weight.shape[3], strides[1]).movedim(1, -1)
    if patches.numel() > MOST_PATCHED:
        return NotImplemented
    rows, columns = _flat(patches), _flat(weight.permute(2, 3, 1, 0)).view(-1, len(weight))
    return bias.addmm(rows.view(-1, len(columns)), columns).view(*patches.shape[:3], -1).movedim(-1, 1)


def _renorm(x: Tensor, power: float, axis: int, most: float) -> Any:
    if (power, axis, len(x)) != (2, 0, 1):
        return NotImplemented
    norm = (flat := _flat(x)).dot(flat).sqrt()
    return x * torch.where(norm <= most, norm.new_ones(()), norm.new_full((), most) / (norm + RENORM_EPS))


def _adam(*lists: list[Tensor], lr: Tensor, beta1: float, beta2: float, eps: float, **others: Any) -> Any:
    if any(others.values()) or lists[0][0].numel() > MOST_WEIGHTS:
        return NotImplemented
    weights, gradients, means, squares, _, counts = lists
    for x, gradient, mean, square, steps in zip(weights, gradients, means, squares, counts, strict=True):
        mean.lerp_(gradient, 1 - beta1)
        square.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        mean_share, square_share = (-(steps * math.log(beta)).expm1() for beta in (beta1, beta2))
        root = square_share.sqrt()
        x.addcmul_(mean / (square.sqrt() + root * eps), -lr * root / mean_share)
    return None


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "amax.default": _amax,
    "sum.default": lambda x, dtype=None: NotImplemented if dtype else _flat(x).sum(0),
    "mean.default": lambda x, dtype=None: NotImplemented if dtype else x.sum() / x.numel(),
    "_softmax.default": _if_few(_softmax),
    "_log_softmax.default": _if_few(_log_softmax),
    "_log_softmax_backward_data.default": _if_few(_log_softmax_backward),
    "softplus.default": _softplus,
    "softplus_backward.default": _softplus_backward,
    "hardtanh_backward.default": _hardtanh_backward,
    "mse_loss_backward.default": _mse_loss_backward,
    "addcmul.default": _addcmul,
    "addcmul_.default": lambda x, a, b, value=1: NotImplemented if value == 1 else x.addcmul_(a, b * value),
    "lerp_.Scalar": _lerp_,
    "convolution.default": _convolution,
    "renorm.default": _renorm,
    "_fused_adam_.tensor_lr": _adam,
}
