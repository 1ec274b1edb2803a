"""Record a function's tensor operations once, and replay them.

Small networks are bound by dispatch, not arithmetic, and compiling an update takes longer than most runs do.
So an update is written in plain torch, autograd included, and what reaches the kernels is recorded. A replay
makes the same kernel calls into fixed buffers, with no graph to build, no modules and no views to take.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor

from deep.tape.calls import Operation, bind
from deep.tape.products import mkl_is_slow, quicker_product
from deep.tape.pruning import pruned
from deep.tape.torch_internals import DispatchMode, inference_mode, map_leaves

Result = TypeVar("Result")
Argument: TypeAlias = Tensor | tuple[Tensor | None, ...]  # The tuple is a named one.

MOST_TAPES = 8  # Batches of whole episodes differ in shape for ever, and each tape holds its buffers.


class Taped(Generic[Result]):
    """`function`, replayed from a recording once its arguments' shapes have been seen twice.

    The function must make the same operations every time: it reads no tensor's value in Python, and whatever
    varies between calls is an argument or a tensor that is changed in place. It leaves its arguments
    unchanged. The tensors that a call returns carry no gradient, and the next call may overwrite them.

    `steady` says that the shapes repeat. Only then are quicker products chosen, because a call that is not
    replayed must choose the same ones, and that slows each of its operations.

    >>> double = Taped(lambda x: 2 * x)
    >>> [double(torch.tensor(float(k))).item() for k in range(4)]
    [0.0, 2.0, 4.0, 6.0]
    """

    def __init__(self, function: Callable[..., Result], enabled: bool = True, steady: bool = True) -> None:
        enabled = enabled and os.environ.get("DEEP_TAPE") != "0"  # For tools that watch each update.
        self.function, self.enabled = function, enabled
        self._quicker = enabled and steady and mkl_is_slow()
        self._tapes: dict[tuple[Any, ...], _Tape] = {}
        self._seen: set[tuple[Any, ...]] = set()

    def __call__(self, *arguments: Argument) -> Result:
        tensors = tensors_in(arguments)
        key = tuple([(tensor.shape, tensor.dtype) for tensor in tensors])
        result: Result
        may_tape = not torch.is_anomaly_enabled()  # That mode reads every gradient's values.
        if may_tape and (tape := self._tapes.get(key)) is not None:
            result = tape.replay(tensors)
        elif may_tape and key in self._seen and len(self._tapes) < MOST_TAPES:
            tape = self._tapes[key] = _Tape(self.function, arguments, self._quicker)
            result = tape.result
        else:
            if self.enabled and len(self._tapes) < MOST_TAPES:
                self._seen.add(key)
            # The same layout and kernels as a tape's, so that both ways round alike.
            with _Products(quicker=True) if self._quicker else nullcontext():
                result = self.function(*(map_tensors(Tensor.contiguous, one) for one in arguments))
            result = _aliases(result)
        return result


class _Tape:
    def __init__(self, function: Callable[..., Any], arguments: tuple[Argument, ...], quicker: bool) -> None:
        self.inputs, operations, self.result = record(function, arguments, quicker)
        self.calls = [bind(operation, quicker) for operation in pruned(operations, self.result)]

    @np.errstate(all="ignore")  # NumPy's products would warn of an overflow, where torch's do not.
    def replay(self, arguments: list[Tensor]) -> Any:
        with inference_mode():
            for buffer, argument in zip(self.inputs, arguments, strict=True):
                buffer.copy_(argument)
            for call in self.calls:
                call()
        return self.result


class _Products(DispatchMode):
    def __init__(self, quicker: bool) -> None:
        super().__init__()
        self.quicker = quicker

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self.quicker or (product := quicker_product(func, args, kwargs or {})) is None:
            return func(*args, **(kwargs or {}))
        result = args[-1].new_empty(len(args[-2]), args[-1].shape[1])
        with np.errstate(all="ignore"):
            product(result)()
        return result


class _Recorder(_Products):
    def __init__(self, quicker: bool) -> None:
        super().__init__(quicker)
        self.operations: list[Operation] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.lift_fresh.default:  # torch.tensor(...) must be new in every replay.
            func = torch.ops.aten.clone.default
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if _depends_on_values(func, args):
            raise RuntimeError(
                f"a taped function cannot use {func}: what follows depends on a tensor's values"
            )
        if torch.Tag.inplace_view not in func.tags:
            self.operations.append(Operation(func, *_aliases((args, kwargs or {}, result))))
        return result


def record(
    function: Callable[..., Any], arguments: Iterable[Argument], quicker: bool
) -> tuple[list[Tensor], list[Operation], Any]:
    """Call it on copies of the arguments. Returns their tensors, the operations and the result."""
    fixed = [map_tensors(_fixed_copy, argument) for argument in arguments]
    with _Recorder(quicker) as recorder:
        result = function(*fixed)
    return tensors_in(fixed), recorder.operations, _aliases(result)


def map_tensors(function: Callable[[Tensor], Tensor], argument: Any) -> Any:
    """An `Argument` like this one, with `function` applied to each tensor."""
    if isinstance(argument, tuple):
        kind: Any = type(argument)
        return kind(*[None if part is None else function(part) for part in argument])
    return function(argument)


def tensors_in(arguments: Iterable[Argument]) -> list[Tensor]:
    tensors: list[Tensor] = []
    for argument in arguments:
        if isinstance(argument, tuple):
            tensors += [part for part in argument if part is not None]
        else:
            tensors.append(argument)
    return tensors


def _fixed_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def _depends_on_values(func: Any, args: Any) -> bool:
    if func is torch.ops.aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return torch.Tag.data_dependent_output in func.tags or torch.Tag.dynamic_output_shape in func.tags


def _aliases(tree: Any) -> Any:
    """The same memory with its present shape, and no tie to autograd."""
    return map_leaves(Tensor, Tensor.detach, tree)
