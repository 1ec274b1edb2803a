"""Replay one run's recording for several runs at once.

Each buffer of the recording gets a lane for every run, and the weights are copied into theirs. What draws
random numbers or changes a run's own tensors, such as an optimiser's step, is done run by run, in that run's
memory. So no run's numbers reach another's, and between calls each is an ordinary run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deep.tape.calls import Memory, Operation, address_of, bind, memory_of
from deep.tape.lane_rules import for_all_lanes
from deep.tape.products import Call
from deep.tape.pruning import pruned
from deep.tape.recording import Argument, record
from deep.tape.torch_internals import inference_mode, map_leaves

LANE_BYTES = 2**22  # Of all the lanes of one replay. More would not stay in the processor's cache.


@dataclass(frozen=True, eq=False)
class Holdings:
    """All that a function reads or changes besides its arguments. Like runs list theirs in the same order."""

    tensors: list[Tensor]
    generator: torch.Generator


class Recording:
    """Of `function`, which leaves `holdings` as they were. It serves any run that is like this one."""

    def __init__(
        self, function: Callable[..., Any], arguments: Sequence[Argument], holdings: Holdings
    ) -> None:
        self.places = {address_of(tensor): place for place, tensor in enumerate(holdings.tensors)}
        before, drawn = (
            [tensor.detach().clone() for tensor in holdings.tensors],
            holdings.generator.get_state(),
        )
        self.inputs, operations, self.result = record(function, arguments, quicker=False)
        holdings.generator.set_state(drawn)
        for tensor, value in zip(holdings.tensors, before, strict=True):
            tensor.detach().copy_(value)
        known = memory_of(self.inputs).union(self.places, *(operation.creates for operation in operations))
        # Any other tensor might differ from run to run.
        self.is_whole = all(operation.reads <= known for operation in operations)
        self.operations = pruned(operations, self.result)
        written = [part for operation in self.operations if operation.creates for part in operation.results]
        self.buffers = {address_of(part): part for part in (*self.inputs, *written)}
        self._stacks: dict[int, _Stack] = {}
        size = sum(part.untyped_storage().nbytes() for part in self.buffers.values())
        self._most_lanes = max(LANE_BYTES // size, 1)

    @np.errstate(all="ignore")  # As in a single replay.
    def replay(self, runs: Sequence[Holdings], inputs: Sequence[Tensor]) -> Any:
        """The result for all the runs. It and the inputs have a first axis with an entry for each."""
        lanes = -(-len(runs) // -(-len(runs) // self._most_lanes))
        result = map_leaves(Tensor, lambda part: part.new_empty(len(runs), *part.shape), self.result)
        with inference_mode():
            for start in range(0, len(runs), lanes):
                some = slice(start, start + lanes)
                if (size := len(runs[some])) not in self._stacks:
                    self._stacks[size] = _Stack(self, size)
                self._stacks[size].replay(runs[some], [part[some] for part in inputs], result, some)
        return result


class _Stack:
    def __init__(self, recording: Recording, lanes: int) -> None:
        self.recording, self.size = recording, lanes
        self._lanes = {memory: self._room_for(part) for memory, part in recording.buffers.items()}
        self.inputs = [self._lift(part) for part in recording.inputs]
        self.results = [self._lift(part) for part in _listed(recording.result)]
        # A step is one call for all the lanes, or else the number of a call that each run has for itself.
        self._steps: list[Call | int] = []
        self._binders: list[Callable[[Holdings, int], Call]] = []
        self._own_calls: dict[tuple[Holdings, int], list[Call]] = {}
        self._copied: set[Memory] = set()
        for operation in recording.operations:
            changed = operation.changes & recording.places.keys()
            if changed or operation.is_random or not (call := for_all_lanes(operation, self._lift)):
                self._for_each_run(partial(self._bind, operation))
                self._copied -= changed
            else:
                self._steps.append(call)

    def replay(self, runs: Sequence[Holdings], inputs: list[Tensor], result: Any, rows: slice) -> None:
        for buffer, given in zip(self.inputs, inputs, strict=True):
            buffer.copy_(given)
        own = [self._calls_of(run, lane) for lane, run in enumerate(runs)]
        for step in self._steps:
            if isinstance(step, int):
                for calls in own:
                    calls[step]()
            else:
                step()
        for whole, part in zip(_listed(result), self.results, strict=True):
            whole[rows] = part

    def _calls_of(self, run: Holdings, lane: int) -> list[Call]:
        if (run, lane) not in self._own_calls:
            self._own_calls[run, lane] = [binder(run, lane) for binder in self._binders]
        return self._own_calls[run, lane]

    def _for_each_run(self, binder: Callable[[Holdings, int], Call]) -> None:
        self._steps.append(len(self._binders))
        self._binders.append(binder)

    def _room_for(self, tensor: Tensor) -> Tensor:
        return torch.zeros(self.size, tensor.untyped_storage().nbytes(), dtype=torch.uint8)

    def _lift(self, tensor: Tensor) -> Tensor:
        """[lanes, ...]. The runs' own tensors are copied in first, and a constant is the same in all."""
        memory = address_of(tensor)
        if memory in self.recording.places and memory not in self._copied:
            self._copied.add(memory)
            self._lanes.setdefault(memory, self._room_for(tensor))
            self._for_each_run(partial(self._bind_copy, memory))
        return self._in_lanes(tensor)

    def _in_lanes(self, tensor: Tensor) -> Tensor:
        if (room := self._lanes.get(address_of(tensor))) is None:
            return tensor.expand(self.size, *tensor.shape)
        shape, stride = (self.size, *tensor.shape), (room.shape[1] // tensor.itemsize, *tensor.stride())
        return tensor.new_empty(0).set_(room.untyped_storage(), tensor.storage_offset(), shape, stride)

    def _bind_copy(self, memory: Memory, run: Holdings, lane: int) -> Call:
        own = run.tensors[self.recording.places[memory]]
        whole = own.detach().new_empty(0).set_(own.untyped_storage())
        return partial(self._lanes[memory][lane].view(own.dtype).copy_, whole)

    def _bind(self, operation: Operation, run: Holdings, lane: int) -> Call:
        def own(tensor: Tensor) -> Tensor:
            if (place := self.recording.places.get(address_of(tensor))) is None:
                return self._in_lanes(tensor)[lane]
            storage = run.tensors[place].untyped_storage()
            return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())

        mine = operation.on(own)
        if "generator" in mine.kwargs:
            mine.kwargs["generator"] = run.generator
        return bind(mine, quicker=False)


def _listed(result: Tensor | tuple[Tensor, ...] | None) -> tuple[Tensor, ...]:
    return () if result is None else (result,) if isinstance(result, Tensor) else result
