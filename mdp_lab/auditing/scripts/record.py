"""What the script's processes write down, and the audit reads. Times are of the monotonic clock."""

import os
import pickle
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
Event = TypeVar("Event")
SIGNATURE = 32  # An observation is known by its first numbers, up to this many.
VALUE = " value"  # Ends the name of the value that a layer gives after the policy.


class Mark(NamedTuple):
    """The part of an observation that bears its signature: `size` numbers from `start`, once flattened."""

    is_discrete: bool
    size: int
    start: int
    place: int  # Among the parts of a Dict or a Tuple.
    parts: int


class Spaces(NamedTuple):
    """A probe's spaces. `low` and `high` bound Box actions, and are None for Discrete ones."""

    name: str
    observation_size: int
    mark: Mark
    action_size: int
    low: Array | None
    high: Array | None
    time_limit: int | None


class Emitted(NamedTuple):
    """An observation that a probe gave, and the step that led to it. After a reset, `action` is None."""

    time: int
    probe: int
    observation: Array
    action: Array | None = None
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False


class Rewrapped(NamedTuple):
    """What the wrappers of one environment, or of a vector of them, made of some rewards."""

    rewards: dict[float, float]
    is_vector: bool


class Call(NamedTuple):
    """One output [B, width] of a network. A Gaussian's is its means and then its deviations."""

    time: int
    number: int
    net: str
    kind: Literal["layer", "module", "gaussian"]
    observations: Array
    actions: Array | None
    outputs: Array


@dataclass
class Gradient:
    """Of one loss, at one call's outputs."""

    call: int
    slope: Array
    curvature: Array | None = None
    couples_rows: bool = False  # A row's slope changes with the same network's output on another row.
    coupled_nets: set[str] = field(default_factory=set)  # Whose slopes change with these outputs.
    at_actions: Array | None = None  # What a critic passes on to its action input.
    is_followed: bool = False  # Its layer's weights are known, so an optimiser's step on them would be seen.
    scored: Array | None = None  # The actions whose density a Gaussian was asked for.


class Backward(NamedTuple):
    """One backward pass, made after `steps` steps of all probes, and `kicks` random moves of the weights."""

    time: int
    number: int
    steps: int
    kicks: int
    gradients: list[Gradient]
    # Weights with one number for each action, as a log deviation; their slopes.
    loose: list[tuple[Array, Array]]


class Delivery(NamedTuple):
    """An optimiser's step: the passes whose gradients a network then held, and those it had used before."""

    net: str
    passes: tuple[int, ...]
    reused: tuple[int, ...]
    sign: int  # 1 if the step goes down those gradients, -1 if up, and 0 if they were altered.


class Declared(NamedTuple):
    """The numbers that the script's own variables call a discount, and a lambda."""

    gammas: set[float]
    lams: set[float]


class Ending(NamedTuple):
    why: Literal["enough", "finished", "crashed", "unreadable"]
    detail: str = ""


class Journal:
    """Each process appends to a file of its own, unbuffered, since it may be killed at any time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._open()
        os.register_at_fork(after_in_child=self._open)

    def _open(self) -> None:
        self._file = (self.folder / f"{os.getpid()}.events").open("ab", buffering=0)

    def write(self, event: object) -> None:
        self._file.write(pickle.dumps(event))

    def read_back(self) -> "Record":
        return Record(self.folder)


class Record:
    def __init__(self, folder: Path) -> None:
        self._events: dict[type, list[Any]] = {}
        for file in sorted(folder.glob("*.events")):
            for event in _read(file):
                self._events.setdefault(type(event), []).append(event)

    def all(self, kind: type[Event]) -> list[Event]:
        return self._events.get(kind, [])

    def replace(self, kind: type[Event], events: list[Event]) -> None:
        self._events[kind] = events


def _read(path: Path) -> Iterator[object]:
    with path.open("rb") as file, suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(file)


def is_value(gradient: Gradient) -> bool:
    """Whether a lone output is being regressed on something."""
    curvature = gradient.curvature
    return curvature is not None and curvature.shape[1] == 1 and curvature.min() >= 0 < curvature.max()


def is_q(call: Call, gradient: Gradient) -> bool:
    """Whether the value of an action is being regressed: of one that is passed in, or of one column."""
    if call.actions is not None:
        return is_value(gradient)
    if gradient.curvature is None or call.outputs.shape[1] == 1:
        return False
    moved = abs(gradient.slope) > 1e-4 * abs(gradient.slope).max()
    return bool(moved.sum(1).max() == 1 and gradient.curvature.min() >= 0 < gradient.curvature[moved].max())
