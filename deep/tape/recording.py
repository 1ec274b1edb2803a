"""Record the operations that a function makes, autograd's included, and leave no trace of them."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from deep.tape.arguments import Argument, map_tensors, tensors_in
from deep.tape.calls import Memory, Operation, address_of, changed_by, memory_of, name_of
from deep.tape.decompositions import DECOMPOSITIONS
from deep.tape.products import IN_BFLOAT16, has_bfloat16
from deep.tape.torch_internals import DispatchMode, active_mode


class _Recorder(DispatchMode):
    def __init__(self, undo: ExitStack, bfloat16: bool) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self._undo, self._created = undo, set[Memory]()
        self._simpler = DECOMPOSITIONS | (IN_BFLOAT16 if bfloat16 and has_bfloat16() else {})

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.aten.lift_fresh.default:  # torch.tensor(...) must be new in every replay.
            func = torch.ops.aten.clone.default
        if func.is_view or torch.Tag.inplace_view in func.tags:
            view = func(*args, **kwargs)
            if memory_of(view) <= memory_of(args):  # Else it had to copy, as a reshape may.
                return view
        if _depends_on_values(func, args):
            raise RuntimeError(
                f"a taped function cannot use {func}: what follows depends on a tensor's values"
            )
        if (simpler := self._simpler.get(name_of(func))) and all(map(_is_plain, tensors_in(args))):
            with self:
                if (result := simpler(*args, **kwargs)) is not NotImplemented:
                    return result
        self._keep_to_undo(func, args, kwargs)
        result = func(*args, **kwargs)
        self.operations.append(operation := Operation(func, *_aliases((args, kwargs, result))))
        self._created |= operation.creates
        return result

    def _keep_to_undo(self, func: Any, args: Any, kwargs: Any) -> None:
        for tensor in changed_by(func, args, kwargs):
            if address_of(tensor) not in self._created:
                self._undo.callback(tensor.detach().copy_, tensor.detach().clone())
        if torch.Tag.nondeterministic_seeded in func.tags:
            generator = kwargs.get("generator") or torch.default_generator
            self._undo.callback(generator.set_state, generator.get_state())


def record(
    function: Callable[..., Any], arguments: Iterable[Argument], bfloat16: bool
) -> tuple[list[Tensor], list[Operation], Any]:
    """The copies of the arguments that it was given, the operations, and a copy of the result."""
    fixed = [map_tensors(_own_copy, argument) for argument in arguments]
    with ExitStack() as undo, _Recorder(undo, bfloat16) as recorder:
        result = map_tensors(_own_copy, function(*fixed))
    return tensors_in(fixed), recorder.operations, result


def is_recording() -> bool:
    return isinstance(active_mode(), _Recorder)


def _own_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def _is_plain(tensor: Tensor) -> bool:
    return tensor.dtype == torch.float32 and tensor.numel() > 0


def _depends_on_values(func: Any, args: Any) -> bool:
    if func is torch.ops.aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return torch.Tag.data_dependent_output in func.tags or torch.Tag.dynamic_output_shape in func.tags


def _aliases(tree: Any) -> Any:
    """The same memory with its present shape, and no tie to autograd."""
    return map_tensors(Tensor.detach, tree)
