"""A function of tensors that is recorded once, and replayed from then on."""

import os
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from deep.tape.arguments import Argument, map_tensors, pieces, tensors_in
from deep.tape.company import common_tapes
from deep.tape.replays import Holdings, Replay, Tape

Result = TypeVar("Result")

MOST_REPLAYS = 64  # Of one function, for different shapes. Each holds its buffers.
MOST_PIECES = 32  # Of one replay.


class Taped(Generic[Result]):
    """`function`, replayed from a recording for its arguments' shapes. They should be few.

    The function must make the same operations every time: it reads no tensor's value in Python, and whatever
    varies between calls is an argument or a tensor that is changed in place. It leaves its arguments
    unchanged. The tensors that a call returns carry no gradient, and the next call may overwrite them.

    >>> double = Taped(lambda x: 2 * x)
    >>> [double(torch.tensor(float(k))).item() for k in range(4)]
    [0.0, 2.0, 4.0, 6.0]
    """

    def __init__(self, function: Callable[..., Result], enabled: bool = True, bfloat16: bool = False) -> None:
        self.function, self._bfloat16 = function, bfloat16
        self._enabled = enabled and os.environ.get("DEEP_TAPE") != "0"  # For tools that watch each update.
        self._tapes: dict[Hashable, Tape] = {}
        self._replays: dict[Hashable, Replay] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Recordings hold addresses, which would be wrong for a copy."""
        return vars(self) | {"_tapes": {}, "_replays": {}}

    @property
    def enabled(self) -> bool:
        return self._enabled and not torch.is_anomaly_enabled()  # That mode reads every gradient's values.

    def __call__(self, *arguments: Argument) -> Result:
        result: Result
        if self.enabled:
            result = self._play(arguments, 1).first_result
        else:
            result = map_tensors(Tensor.detach, self.function(*arguments))
        return result

    def in_pieces(self, size: int, arguments: Sequence[Argument]) -> None:
        """Call it on each `size` rows of the arguments in turn, with no Python between the calls."""
        rows = len(tensors_in(arguments)[0])
        if not self.enabled or rows < size:
            for piece in pieces(arguments, size):
                self(*piece)
        elif rows % size or rows > size * MOST_PIECES:
            for part in pieces(arguments, size * min(rows // size, MOST_PIECES)):
                self.in_pieces(size, part)
        else:
            self._play(arguments, rows // size)

    def _play(self, arguments: Sequence[Argument], count: int) -> Replay:
        tensors = tensors_in(arguments)
        key = count, _shapes(tensors)
        replay = self._replays.get(key)
        if replay is None or replay.is_stale:
            if replay is not None or len(self._replays) == MOST_REPLAYS:
                self._tapes, self._replays = {}, {}
            first = arguments if count == 1 else next(pieces(arguments, len(tensors[0]) // count))
            replay = self._replays[key] = Replay(self._tape(first), [self._holdings] * count)
        replay.play(tensors)
        return replay

    @cached_property
    def _holdings(self) -> Holdings | None:
        return None

    def _tape(self, arguments: Sequence[Argument]) -> Tape:
        if (key := _shapes(tensors_in(arguments))) not in self._tapes:
            self._tapes[key] = self._record(arguments)
        return self._tapes[key]

    def _record(self, arguments: Sequence[Argument]) -> Tape:
        return Tape(self.function, arguments, self._holdings, self._bfloat16)


class Shared(Taped[Result]):
    """A taped function that the runs of a company record once between them.

    Functions of the same `kind` must make the same operations, each on its own holdings.
    """

    def __init__(
        self,
        function: Callable[..., Result],
        enabled: bool,
        bfloat16: bool,
        kind: Callable[[], Hashable],
        holdings: Callable[[], Holdings],
    ) -> None:
        super().__init__(function, enabled, bfloat16)
        self._find_kind, self._find_holdings = kind, holdings

    @cached_property
    def kind(self) -> Hashable:
        return self._find_kind()

    def together(self, functions: Sequence["Shared[Result]"], *arguments: Argument) -> Replay | None:
        """One replay for all of `functions`, which are of this kind. None if there can be none."""
        if not self.enabled or not (tape := self._tape(arguments)).serves_others:
            return None
        return Replay(tape, [function._holdings for function in functions])

    @cached_property
    def _holdings(self) -> Holdings:
        return self._find_holdings()

    def _record(self, arguments: Sequence[Argument]) -> Tape:
        tapes, key = common_tapes(), (self.kind, _shapes(tensors_in(arguments)))
        if (tape := tapes.get(key)) is None or not tape.serves_others:
            tape = tapes[key] = super()._record(arguments)
        return tape


def _shapes(tensors: list[Tensor]) -> Hashable:
    return tuple([(tensor.shape, tensor.dtype) for tensor in tensors])
