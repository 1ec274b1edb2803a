"""Turn recorded operations into the shortest list of calls that repeats their effect."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from deep.tape_products import quicker_product

Memory = int  # The address of a storage, which all views of a tensor share.


class Operation:
    """One recorded call, with the memory that it reads, creates and changes in place."""

    def __init__(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        self.func, self.args, self.kwargs, self.result = func, args, kwargs, result
        self.tensors = _tensors((args, kwargs, result))
        schema = func._schema.arguments
        named = dict(zip((argument.name for argument in schema), args, strict=False)) | kwargs
        given = _memory((args, kwargs))
        self.creates = _memory(result) - given
        self.changes = _memory([named.get(a.name) for a in schema if a.alias_info and a.alias_info.is_write])
        self.name = func.overloadpacket.__name__
        self.reads = set() if self.name in _READ_ONLY_A_SHAPE else given
        self.is_random = torch.Tag.nondeterministic_seeded in func.tags


_ARITHMETIC = {"add", "sub", "mul", "div"}
_READ_ONLY_A_SHAPE = {"ones_like", "zeros_like", "full_like", "new_zeros", "new_ones", "new_full"}


def plan(operations: list[Operation], result: Any, quicker: bool) -> list[Callable[[], object]]:
    """Views, constants and unused values are dropped, and buffers are shared once their value is spent."""
    working = [operation for operation in operations if operation.creates or operation.changes]
    created = set().union(*(operation.creates for operation in working))
    working = _without_unused(_without_constants(working, _memory(result)), created, _memory(result))
    _share_buffers(working, _memory(result))
    return [_bind(operation, quicker) for operation in working]


def _without_constants(operations: list[Operation], returned: set[Memory]) -> list[Operation]:
    changed = returned.union(*(operation.changes for operation in operations))
    constant: set[Memory] = set()
    kept = []
    for operation in operations:
        if (
            operation.changes
            or operation.is_random
            or operation.creates & changed
            or operation.reads - constant
        ):
            kept.append(operation)
        else:
            constant |= operation.creates
    return kept


def _without_unused(
    operations: list[Operation], created: set[Memory], returned: set[Memory]
) -> list[Operation]:
    needed = set(returned)
    kept = []
    for operation in reversed(operations):
        # A random draw stays even if unused, because it moves its generator on.
        if (
            operation.is_random
            or operation.changes - created
            or (operation.creates | operation.changes) & needed
        ):
            kept.append(operation)
            needed |= operation.reads
    return kept[::-1]


def _share_buffers(operations: list[Operation], returned: set[Memory]) -> None:
    """Reuse memory as an allocator would, so that the working set stays in the processor's cache."""
    views: dict[Memory, list[Tensor]] = defaultdict(list)
    last_use: dict[Memory, Operation] = {}
    for operation in operations:
        for tensor in operation.tensors:
            views[_address(tensor)].append(tensor)
            last_use[_address(tensor)] = operation
    spare: dict[int, list[torch.UntypedStorage]] = defaultdict(list)
    held: dict[Memory, torch.UntypedStorage] = {}
    moves = []
    for operation in operations:
        spent = [memory for memory in held if last_use[memory] is operation]
        for memory in [memory for memory in spent if _can_overwrite(operation, memory)][:1]:
            spare[held[memory].nbytes()].append(held.pop(memory))
        for memory in operation.creates - returned:
            own = views[memory][0].untyped_storage()
            held[memory] = spare[own.nbytes()].pop() if spare[own.nbytes()] else own
            moves.append((views[memory], held[memory]))
        for memory in [memory for memory in held if last_use[memory] is operation]:
            spare[held[memory].nbytes()].append(held.pop(memory))
    for tensors, storage in moves:
        for view in tensors:
            view.set_(storage, view.storage_offset(), view.shape, view.stride())


def _can_overwrite(operation: Operation, memory: Memory) -> bool:
    """Whether each entry of the result needs, of this memory, only the entry that it would replace."""
    if torch.Tag.pointwise not in operation.func.tags or not isinstance(operation.result, Tensor):
        return False
    sharing = [tensor for tensor in operation.tensors if _address(tensor) == memory]
    return (
        len({(t.dtype, t.shape, t.stride(), t.storage_offset()) for t in (*sharing, operation.result)}) == 1
    )


def _bind(operation: Operation, quicker: bool) -> Callable[[], object]:
    """The quickest call with the operation's effect. Torch's own bindings cost a third of `torch.ops`."""
    func, name, kwargs, result = operation.func, operation.name, operation.kwargs, operation.result
    args = _with_tensors_for_numbers(operation)
    if not operation.creates:
        return partial(getattr(Tensor, name, None) or getattr(torch, name, func), *args, **kwargs)
    if quicker and (product := quicker_product(func, args, kwargs)):
        return product(result)
    if name in ("clone", "_to_copy"):
        return partial(result.copy_, args[0])
    if name == "relu":
        return partial(torch.clamp_min, args[0], 0, out=result)
    if name in ("rand", "randn"):
        return partial(
            result.uniform_ if name == "rand" else result.normal_, generator=kwargs.get("generator")
        )
    if name in _ARITHMETIC:
        return partial(getattr(torch, name), *args, **kwargs, out=result)
    if isinstance(result, Tensor) and (writer := _writing_version(func)):
        binding = getattr(torch._C._VariableFunctions, name, writer._op)
        return partial(binding, *args, **kwargs, **{writer._schema.arguments[-1].name: result})
    buffers = _tensors(result)

    def compute_and_copy() -> None:
        fresh = func._op(*args, **kwargs)
        parts = [fresh] if isinstance(fresh, Tensor) else [part for part in fresh if part is not None]
        for buffer, part in zip(buffers, parts, strict=True):
            buffer.copy_(part)

    return compute_and_copy


def _writing_version(func: Any) -> Any:
    """The overload that writes into a given output, unless it would only compute and copy."""
    inputs = [(argument.name, argument.type) for argument in func._schema.arguments]
    for name in func.overloadpacket.overloads():
        overload = getattr(func.overloadpacket, name)
        arguments = overload._schema.arguments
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
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _address(tensor: Tensor) -> Memory:
    return tensor.untyped_storage().data_ptr()


def _memory(tree: Any) -> set[Memory]:
    return {_address(tensor) for tensor in _tensors(tree) if tensor.numel()}
