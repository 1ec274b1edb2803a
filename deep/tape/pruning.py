"""Turn recorded operations into the shortest list that repeats their effect."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from deep.tape.calls import Memory, Operation, address_of, memory_of


def pruned(operations: list[Operation], result: Any) -> list[Operation]:
    """Views, constants and unused values are dropped, and buffers are shared once their value is spent."""
    working = [operation for operation in operations if operation.creates or operation.changes]
    created = set().union(*(operation.creates for operation in working))
    working = _without_unused(_without_constants(working, memory_of(result)), created, memory_of(result))
    _share_buffers(working, memory_of(result))
    return working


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
            views[address_of(tensor)].append(tensor)
            last_use[address_of(tensor)] = operation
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
    sharing = [tensor for tensor in operation.tensors if address_of(tensor) == memory]
    return (
        len({(t.dtype, t.shape, t.stride(), t.storage_offset()) for t in (*sharing, operation.result)}) == 1
    )
