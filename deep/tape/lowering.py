"""The instructions that do a recorded operation."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import torch
from torch import Tensor

from deep.tape.calls import Operation
from deep.tape.instructions import Code, Instruction, Unsupported, over_depth

Value: TypeAlias = Tensor | float
Lowered: TypeAlias = Iterator[Instruction]

# From this many multiply-adds or entries on, torch's kernels are quicker: with one thread, and with more.
LARGE, WORTH_THREADS = 2**27, 2**21
MANY_SINGLY = 2**15  # Entries. Torch takes a vector at a time what an instruction takes one by one.
UNCACHED = 2**17  # Entries. A matrix that leaves the cache costs more to transpose than to multiply.
FEW = 4  # Columns. A product with no more leaves most of a vector idle.
SHORT = 16  # Entries. In a shorter row, so does anything else.
NOTHING = -0.0  # Adding it changes no number, not even the sign of a zero.


def lowered(operation: Operation) -> Sequence[Instruction | Operation]:
    """Its instructions, or else the operation itself, which is left to torch."""
    rule = RULES.get(operation.overload.replace("_.", "."))
    if rule and all(tensor.numel() and tensor.is_cpu for tensor in operation.tensors):
        with suppress(Unsupported):
            return list(rule(operation.result, *operation.args, **operation.kwargs))
    return [operation]


def _require(holds: object) -> None:
    if not holds:
        raise Unsupported


def _floats(*tensors: Tensor) -> None:
    _require(all(tensor.dtype == torch.float32 for tensor in tensors))


def _is_small(work: int) -> bool:
    return work < (LARGE if torch.get_num_threads() == 1 else WORTH_THREADS)


def _entries(code: Code, *operands: Tensor) -> Instruction:
    _require(_is_small(operands[0].numel()))
    return over_depth(code, *(operand[..., None] for operand in operands))


def _spare(like: Tensor) -> Tensor:
    return torch.empty(like.shape, dtype=torch.float32)


def _fits_vectors(view: Tensor) -> bool:
    """Whether a view of [rows, columns, ...] is of floats whose columns are adjacent."""
    return view.dtype == torch.float32 and (view.shape[1] == 1 or view.stride(1) == 1)


def _has_short_rows(instruction: Instruction) -> bool:
    rows, columns, _ = instruction.operands[0].shape
    return rows > 1 and columns < SHORT


def _copy(out: Tensor, source: Tensor) -> Lowered:
    codes = {(torch.float32, torch.bool): Code.FROM_BOOL, (torch.bool, torch.float32): Code.TO_BOOL}
    if code := codes.get((out.dtype, source.dtype)):
        yield _entries(code, out, source)
        return
    if out.dtype == source.dtype == torch.int64:  # A copy keeps the bits, whatever they stand for.
        yield _entries(Code.COPY, *(part.unsqueeze(-1).view(torch.float32) for part in (out, source)))
        return
    _floats(out, source)
    copy = _entries(Code.COPY, out, source)
    if all(map(_fits_vectors, copy.operands)) and not _has_short_rows(copy):
        yield from _formula(Code.MULTIPLY_ADD, out, source, 1, NOTHING)
    else:
        yield copy


def _formula(code: Code, out: Tensor, *values: Value) -> Lowered:
    """Operands that vectors cannot read or write as they are go through a copy."""
    inputs = [one if isinstance(one, Tensor) else torch.tensor(one, dtype=torch.float32) for one in values]
    direct = _entries(code, out, *inputs)
    out, *views = direct.operands
    for place, view in enumerate(views):
        if _has_short_rows(direct):  # As one long row, if it can be.
            fits = view.is_contiguous() or not any(view.stride()[:2])
        else:
            fits = view.stride(1) <= 1
        if not fits or view.dtype != torch.float32:
            views[place] = _spare(view)
            yield from _copy(views[place], view)
    target = out if _fits_vectors(out) else _spare(out)
    yield over_depth(code, target, *views)
    if target is not out:
        yield from _copy(out, target)


def _by(
    code: Code, operands: Callable[..., tuple[Value, ...]] = lambda *same: same
) -> Callable[..., Lowered]:
    """The rule for one formula, whose `operands` follow from the operation's arguments."""
    return lambda out, *args, **kwargs: _formula(code, out, *operands(*args, **kwargs))


def _singly(code: Code) -> Callable[..., Lowered]:
    def rule(out: Tensor, x: Tensor) -> Lowered:
        _floats(out, x)
        _require(x.numel() < MANY_SINGLY)
        yield _entries(code, out, x)

    return rule


def _product(out: Tensor, left: Tensor, right: Tensor, bias: Tensor | None = None) -> Lowered:
    bias = (torch.tensor(NOTHING, dtype=torch.float32) if bias is None else bias).expand_as(out)
    _floats(out, left, right, bias)
    (rows, depth), columns = left.shape, out.shape[1]
    _require(_is_small(rows * columns * depth))
    code, target = Code.PRODUCT, out
    if columns <= FEW and depth >= SHORT and left.stride(1) == 1:
        code, right = Code.DOTS, (yield from _with_adjacent_columns(right.T)).T
    elif columns <= FEW < rows and left.stride(0) == 1 and depth >= SHORT:
        yield from _product(out.T, right.T, left.T, bias.T)
        return
    else:
        right = yield from _with_adjacent_columns(right)
        bias = bias if bias.stride(1) == 0 else (yield from _with_adjacent_columns(bias))
        target = out if _fits_vectors(out) else _spare(out)
    views = torch.broadcast_tensors(target[..., None], left[:, None], right.T, bias[..., None])
    yield Instruction(code, list(views))
    if target is not out:
        yield from _copy(out, target)


def _with_adjacent_columns(matrix: Tensor) -> Generator[Instruction, None, Tensor]:
    if _fits_vectors(matrix):
        return matrix
    _require(matrix.numel() < UNCACHED or min(matrix.shape) < SHORT)
    yield from _copy(copy := _spare(matrix), matrix)
    return copy


def _biased_product(out: Tensor, bias: Tensor, left: Tensor, right: Tensor, **factors: float) -> Lowered:
    _require(not factors)
    return _product(out, left, right, bias)


def _along(out: Tensor, x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The operands of a reduction, with its axis last."""
    _require(x.ndim)
    return (out if out.ndim == x.ndim else out.unsqueeze(axis)).movedim(axis, -1), x.movedim(axis, -1)


def _sum(out: Tensor, x: Tensor, axes: list[int] | None, *_: bool, **__: Any) -> Lowered:
    """As a product with ones."""
    _require(axes and len(axes) == 1)
    sums, terms = over_depth(Code.PRODUCT, *_along(out, x, *axes or ())).operands
    _require(len(sums) == 1)
    ones = torch.ones(terms.shape[-1], 1, dtype=torch.float32)
    if terms.stride(1) == 1 and terms.shape[1] > 1:
        return _product(sums[..., 0], ones.T, terms[0].T)
    return _product(sums[..., 0].T, terms[0], ones)


def _argmax(out: Tensor, x: Tensor, axis: int | None = None, *_: bool) -> Lowered:
    _floats(x)
    _require(axis is not None)
    yield over_depth(Code.ARGMAX, *_along(out, x, axis or 0))


def _indexed(code: Code, table: Tensor, axis: int, index: Tensor, entries: Tensor) -> Lowered:
    """Each of `entries` goes with the entry of `table` in its own place, but at its `index` along `axis`."""
    _floats(table, entries)
    _require(index.dtype == torch.int64 and index.shape == entries.shape and table.ndim)
    lines = table.unsqueeze(-1).transpose(axis % table.ndim, -1)
    _require(all(size in (1, other) for size, other in zip(lines.shape, index.shape, strict=False)))
    pair = (entries[..., None], lines) if code == Code.TAKE else (lines, entries[..., None])
    yield over_depth(code, *pair, index[..., None])


def _spread(index: Tensor, axis: int, like: Tensor) -> Tensor:
    """An index of whole slices, as one for each of their entries."""
    _require(like.ndim and index.ndim == 1)
    _require(like.numel() < MANY_SINGLY or like.stride(axis) < SHORT)
    return index[(slice(None), *[None] * (like.ndim - 1))].movedim(0, axis).expand_as(like)


def _scatter_add(out: Tensor, x: Tensor, axis: int, index: Tensor, source: Tensor) -> Lowered:
    yield from _copy(out, x)
    yield from _indexed(Code.ADD_AT, out, axis, index, source)


def _index_add(out: Tensor, x: Tensor, axis: int, index: Tensor, source: Tensor, alpha: float = 1) -> Lowered:
    _require(alpha == 1)
    return _scatter_add(out, x, axis, _spread(index, axis, source), source)


def _cat(out: Tensor, parts: list[Tensor], axis: int = 0) -> Lowered:
    for place, part in zip(out.split([part.shape[axis] for part in parts], axis), parts, strict=True):
        yield from _copy(place, part)


def _bounds(x: Tensor, low: float | None = None, high: float | None = None) -> tuple[Value, ...]:
    return x, -math.inf if low is None else low, math.inf if high is None else high


def _added_product(x: Tensor, a: Tensor, b: Tensor, value: float = 1) -> tuple[Value, ...]:
    _require(value == 1)
    return a, b, x


def _positive_part(gradient: Tensor, x: Tensor, threshold: float) -> tuple[Value, ...]:
    _require(threshold == 0)
    return x, gradient, 0


_EITHER: dict[str, Callable[..., Lowered]] = {  # The second argument is a tensor or a number.
    "add": _by(Code.MULTIPLY_ADD, lambda a, b, alpha=1: (b, alpha, a)),
    "sub": _by(Code.MULTIPLY_ADD, lambda a, b, alpha=1: (b, -alpha, a)),
    "mul": _by(Code.MULTIPLY_ADD, lambda a, b: (a, b, NOTHING)),
    "div": _by(Code.DIVIDE),
    "lt": _by(Code.LESS),
    "le": _by(Code.AT_MOST),
}
# Each takes the result, and then the arguments. An operation in place has the rule of the plain one.
RULES: dict[str, Callable[..., Lowered]] = {
    **{f"{name}.{other}": rule for name, rule in _EITHER.items() for other in ("Tensor", "Scalar")},
    "neg.default": _by(Code.MULTIPLY_ADD, lambda a: (a, -1, NOTHING)),
    "addcmul.default": _by(Code.MULTIPLY_ADD, _added_product),
    "relu.default": _by(Code.CLAMP, lambda x: _bounds(x, 0)),
    "clamp.default": _by(Code.CLAMP, _bounds),
    "clamp_min.default": _by(Code.CLAMP, _bounds),
    "hardtanh.default": _by(Code.CLAMP, lambda x, low=-1, high=1: (x, low, high)),
    "where.self": _by(Code.WHERE_POSITIVE),
    "threshold_backward.default": _by(Code.WHERE_POSITIVE, _positive_part),
    "sqrt.default": _by(Code.SQRT),
    "exp.default": _by(Code.EXP),
    "expm1.default": _by(Code.EXPM1),
    "tanh.default": _by(Code.TANH),
    "tanh_backward.default": _by(Code.TANH_SLOPE),
    "log.default": _singly(Code.LOG),
    "log1p.default": _singly(Code.LOG1P),
    "clone.default": lambda out, x, **_: _copy(out, x),
    "copy.default": lambda out, _, x, *__: _copy(out, x),
    "cat.default": _cat,
    "dot.default": lambda out, a, b: _product(out[None, None], a[None], b[:, None]),
    "mm.default": _product,
    "addmm.default": _biased_product,
    "sum.dim_IntList": _sum,
    "argmax.default": _argmax,
    "gather.default": lambda out, x, axis, index, **_: _indexed(Code.TAKE, x, axis, index, out),
    "index_select.default": lambda out, x, axis, index: _indexed(
        Code.TAKE, x, axis, _spread(index, axis, out), out
    ),
    "scatter_add.default": _scatter_add,
    "index_add.default": _index_add,
}
