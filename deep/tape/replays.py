"""A recording, and its replay in the memory of one run or of several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from deep.tape.arguments import Argument, map_tensors, tensors_in
from deep.tape.calls import Memory, Operation, address_of, bind, memory_of
from deep.tape.instructions import Instruction
from deep.tape.lowering import lowered
from deep.tape.pruning import pruned
from deep.tape.recording import record
from deep.tape.torch_internals import inference_mode
from mdp_lab.arrays import Ints

Call: TypeAlias = Callable[[], object]
Homes: TypeAlias = dict[Memory, tuple[torch.UntypedStorage, int]]  # Where recorded memory is, and its offset.


@dataclass(frozen=True, eq=False)
class Holdings:
    """All that a function reads or changes besides its arguments. Like runs list theirs in the same order."""

    tensors: list[Tensor]
    generator: torch.Generator


class _Program:
    """Consecutive instructions, encoded."""

    def __init__(self, instructions: list[Instruction]) -> None:
        self._instructions = instructions  # They keep their tensors alive.
        self._lines = np.array([instruction.encoded() for instruction in instructions], np.int64)
        memories = [[address_of(operand) for operand in instruction.padded] for instruction in instructions]
        distinct, places = np.unique(memories, return_inverse=True)
        self._memories, self._places = distinct.tolist(), places.reshape(len(memories), -1)

    def moved(self, shifts: dict[Memory, int]) -> Ints:
        """Its lines, with the addresses in each of those memories shifted by so many bytes."""
        lines = self._lines.copy()
        lines[:, 1:, 0] += np.array([shifts.get(memory, 0) for memory in self._memories])[self._places]
        return lines


class Tape:
    """What `function` does to such arguments. With `holdings`, it may serve like runs too."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Argument],
        holdings: Holdings | None = None,
        bfloat16: bool = False,
    ) -> None:
        self.inputs, operations, self.result = record(function, arguments, bfloat16)
        inside = memory_of(self.inputs).union(*(operation.creates for operation in operations))
        tensors = {address_of(tensor): tensor for operation in operations for tensor in operation.tensors}
        self._outside = {memory: tensors[memory] for one in operations for memory in one.reads - inside}
        listed = enumerate(holdings.tensors if holdings else ())
        self._places = {address_of(tensor): place for place, tensor in listed}
        # What is not listed may differ between runs, and nothing says where theirs is.
        self.serves_others = self._outside.keys() <= self._places.keys()
        steps = [step for operation in pruned(operations, self.result) for step in lowered(operation)]
        self.steps: list[_Program | Operation] = []
        for is_compiled, stretch in _stretches(steps, Instruction):
            self.steps += [_Program(stretch)] if is_compiled else stretch

    def storages(self, run: Holdings | None) -> dict[Memory, torch.UntypedStorage]:
        """What that run has in place of the memory that the function found."""
        theirs = {memory: run.tensors[place] for memory, place in self._places.items()} if run else {}
        return {memory: theirs.get(memory, own).untyped_storage() for memory, own in self._outside.items()}


class Replay:
    """A tape for each of `runs` in turn. One may have several turns, and None is the run that made it.

    Each turn has its own row of `inputs` and `result`. All other buffers are the tape's, and serve every
    turn, so that they stay in the processor's cache.
    """

    def __init__(self, tape: Tape, runs: Sequence[Holdings | None]) -> None:
        from deep.tape.interpreter import interpret

        ends = tape.inputs, tape.result
        self.inputs, self.result = map_tensors(lambda one: one.new_zeros(len(runs), *one.shape), ends)
        self.first_result = map_tensors(itemgetter(0), self.result)
        self._buffers = [rows.flatten(0, 1) if len(runs) > 1 else rows[0] for rows in self.inputs]
        self._tape, self._storages = tape, dict[Memory, torch.UntypedStorage]()
        pairs = list(zip(tensors_in(ends), tensors_in((self.inputs, self.result)), strict=True))
        steps: list[Ints | Call] = []
        for turn, run in enumerate(runs):
            homes = {memory: (storage, 0) for memory, storage in tape.storages(run).items()}
            self._storages |= {storage.data_ptr(): storage for storage, _ in homes.values()}
            homes |= {address_of(one): (rows.untyped_storage(), turn * one.nbytes) for one, rows in pairs}
            shifts = {old: storage.data_ptr() + offset - old for old, (storage, offset) in homes.items()}
            for step in tape.steps:
                steps.append(step.moved(shifts) if isinstance(step, _Program) else _bound(step, homes, run))
        self._calls: list[Call] = []
        for is_compiled, stretch in _stretches(steps, np.ndarray):
            self._calls += [partial(interpret, np.concatenate(stretch))] if is_compiled else stretch

    def play(self, arguments: Sequence[Tensor] = ()) -> None:
        """On these arguments, with the turns' rows end to end, or else on what `inputs` holds."""
        with inference_mode():
            for buffer, argument in zip(self._buffers, arguments, strict=False):
                buffer.copy_(argument)
            for call in self._calls:
                call()

    @property
    def is_stale(self) -> bool:
        """Whether memory that it uses has moved, as sharing a tensor with another process makes it."""
        return list(map(torch.UntypedStorage.data_ptr, self._storages.values())) != list(self._storages)


def _stretches(steps: Sequence[object], kind: type) -> list[tuple[bool, list[Any]]]:
    """Consecutive steps that are all of that kind, or all not."""
    return [(is_so, list(some)) for is_so, some in groupby(steps, lambda step: isinstance(step, kind))]


def _bound(operation: Operation, homes: Homes, run: Holdings | None) -> Call:
    """Torch's call, on that run's memory and generator."""

    def at_home(tensor: Tensor) -> Tensor:
        if (home := homes.get(address_of(tensor))) is None:
            return tensor
        start = home[1] // tensor.itemsize + tensor.storage_offset()
        return tensor.new_empty(0).set_(home[0], start, tensor.shape, tensor.stride())

    own = operation.on(at_home)
    if run is not None and own.kwargs.get("generator") is not None:
        own.kwargs["generator"] = run.generator
    return bind(own)
