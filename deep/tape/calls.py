"""A recorded operation, and the call of torch's that repeats it."""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from deep.tape.arguments import map_tensors, tensors_in
from deep.tape.products import PRODUCTS, by_onednn
from deep.tape.torch_internals import parameters_of, quickest_binding

Memory = int  # The address of a storage, which all views of a tensor share.

_READ_ONLY_A_SHAPE = {"ones_like", "zeros_like", "full_like", "new_zeros", "new_ones", "new_full"}


class Operation:
    """One recorded call, with the memory that it reads, creates and changes in place."""

    def __init__(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        self.func, self.args, self.kwargs, self.result = func, args, kwargs, result
        self.tensors = tensors_in((args, kwargs, result))
        given = memory_of((args, kwargs))
        self.creates, self.changes = memory_of(result) - given, memory_of(changed_by(func, args, kwargs))
        self.name, self.overload = func.overloadpacket.__name__, name_of(func)
        self.reads = set() if self.name in _READ_ONLY_A_SHAPE else given
        self.is_random = torch.Tag.nondeterministic_seeded in func.tags

    def on(self, other: Callable[[Tensor], Tensor]) -> "Operation":
        """The same call on other tensors, to be bound."""
        twin = copy.copy(self)
        twin.args, twin.kwargs, twin.result = map_tensors(other, (self.args, self.kwargs, self.result))
        return twin


def bind(operation: Operation) -> Callable[[], object]:
    """The quickest call with the operation's effect."""
    func, name, result = operation.func, operation.name, operation.result
    args, kwargs = operation.args, operation.kwargs
    if not operation.creates:
        return partial(func, *args, **kwargs)
    if product := by_onednn(func, args, kwargs, result):
        return product
    if name in ("clone", "_to_copy"):
        return partial(result.copy_, args[0])
    if name in ("rand", "randn"):
        return partial(
            result.uniform_ if name == "rand" else result.normal_, generator=kwargs.get("generator")
        )
    # Others may resize their output on the way, as a mean loss does, and so move its memory.
    keeps_size = torch.Tag.pointwise in func.tags or func in PRODUCTS
    if keeps_size and isinstance(result, Tensor) and (writer := _writing_version(func)):
        output = {parameters_of(writer)[-1].name: result}
        return partial(quickest_binding(writer, name), *args, **kwargs, **output)
    buffers, compute = tensors_in([result]), quickest_binding(func)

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


@cache
def name_of(func: Any) -> str:
    """Such as "add.Tensor"."""
    return str(func).removeprefix("aten.")


def changed_by(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
    parameters = parameters_of(func)
    named = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
    return tensors_in(
        [named.get(one.name) for one in parameters if one.alias_info and one.alias_info.is_write]
    )


def address_of(tensor: Tensor) -> Memory:
    return tensor.untyped_storage().data_ptr()


def memory_of(tree: Any) -> set[Memory]:
    return {address_of(tensor) for tensor in tensors_in([tree]) if tensor.numel()}
