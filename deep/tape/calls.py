"""A recorded operation, and the quickest call that repeats it."""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from deep.tape.products import quicker_product
from deep.tape.torch_internals import leaves, map_leaves, parameters_of, quickest_binding

Memory = int  # The address of a storage, which all views of a tensor share.

_ARITHMETIC = {"add", "sub", "mul", "div"}
_READ_ONLY_A_SHAPE = {"ones_like", "zeros_like", "full_like", "new_zeros", "new_ones", "new_full"}


class Operation:
    """One recorded call, with the memory that it reads, creates and changes in place."""

    def __init__(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        self.func, self.args, self.kwargs, self.result = func, args, kwargs, result
        self.tensors = _tensors((args, kwargs, result))
        schema = parameters_of(func)
        named = dict(zip((argument.name for argument in schema), args, strict=False)) | kwargs
        given = memory_of((args, kwargs))
        self.creates = memory_of(result) - given
        self.changes = memory_of(
            [named.get(a.name) for a in schema if a.alias_info and a.alias_info.is_write]
        )
        self.name = func.overloadpacket.__name__
        self.reads = set() if self.name in _READ_ONLY_A_SHAPE else given
        self.is_random = torch.Tag.nondeterministic_seeded in func.tags

    @property
    def results(self) -> list[Tensor]:
        return _tensors(self.result)

    def on(self, other: Callable[[Tensor], Tensor]) -> "Operation":
        """The same call on other tensors, to be bound."""
        twin = copy.copy(self)
        twin.args, twin.kwargs, twin.result = map_leaves(Tensor, other, (self.args, self.kwargs, self.result))
        return twin


def bind(operation: Operation, quicker: bool) -> Callable[[], object]:
    """The quickest call with the operation's effect."""
    func, name, kwargs, result = operation.func, operation.name, operation.kwargs, operation.result
    args = _with_tensors_for_numbers(operation)
    if not operation.creates:
        return partial(getattr(Tensor, name, None) or getattr(torch, name, func), *args, **kwargs)
    if quicker and (product := quicker_product(func, args, kwargs)):
        return product(result)
    if name in ("clone", "_to_copy"):
        return partial(result.copy_, args[0])
    if name == "relu":
        if result.is_set_to(args[0]):
            return partial(torch.relu_, result)
        return partial(torch.clamp_min, args[0], 0, out=result)
    if name in ("rand", "randn"):
        return partial(
            result.uniform_ if name == "rand" else result.normal_, generator=kwargs.get("generator")
        )
    if name in _ARITHMETIC:
        return partial(getattr(torch, name), *args, **kwargs, out=result)
    if isinstance(result, Tensor) and (writer := _writing_version(func)):
        output = {parameters_of(writer)[-1].name: result}
        return partial(quickest_binding(writer, name), *args, **kwargs, **output)
    buffers, compute = _tensors(result), quickest_binding(func)

    def compute_and_copy() -> None:
        fresh = compute(*args, **kwargs)
        parts = [fresh] if isinstance(fresh, Tensor) else [part for part in fresh if part is not None]
        for buffer, part in zip(buffers, parts, strict=True):
            buffer.copy_(part)

    return compute_and_copy


@cache
def _writing_version(func: Any) -> Any:
    """The overload that writes into a given output, unless it would only compute and copy."""
    inputs = [(argument.name, argument.type) for argument in parameters_of(func)]
    for name in func.overloadpacket.overloads():
        overload = getattr(func.overloadpacket, name)
        arguments = parameters_of(overload)
        matches = [(argument.name, argument.type) for argument in arguments if not argument.is_out] == inputs
        if matches and len(arguments) == len(inputs) + 1 and torch.Tag.generated not in overload.tags:
            return overload
    return None


def _with_tensors_for_numbers(operation: Operation) -> tuple[Any, ...]:
    """Torch would wrap the number in `x * 2` into a tensor on every call."""
    args = operation.args
    if operation.name.rstrip("_") in _ARITHMETIC and len(args) == 2:
        tensor, number = args
        if isinstance(tensor, Tensor) and tensor.dtype.itemsize >= 4 and tensor.is_floating_point():
            return tensor, number if isinstance(number, Tensor) else tensor.new_tensor(number)
    return args


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Tensor)]


def address_of(tensor: Tensor) -> Memory:
    return tensor.untyped_storage().data_ptr()


def memory_of(tree: Any) -> set[Memory]:
    return {address_of(tensor) for tensor in _tensors(tree) if tensor.numel()}
