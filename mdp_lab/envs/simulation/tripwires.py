"""Find the attributes that no step reads before it writes them, such as a last action kept for drawing.

Every attribute is taken to be one, and is left out of saved states. A restored object then lacks it, so a
read falls through to its class, where a tripwire waits. A search that trips none has shown the guess right.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import Any

import gymnasium as gym

from mdp_lab.envs.simulation.surroundings import functions_of, names_in


class Revised(BaseException):
    """The state holds more than was thought. It passes through the simulator's own `except Exception`."""


class Tripwires:
    """`is_read[cls][name]` for every attribute seen so far. `cleanup` takes the wires off the classes."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.is_read: dict[type, dict[str, bool]] = {}
        self.has_tripped = False  # In case a bare `except` has caught the alarm.
        self._tripped: set[tuple[type, str]] = set()
        self._cleanup = cleanup

    def read_attributes(self, holder: Any) -> dict[str, Any]:
        cls, held = type(holder), vars(holder)
        is_read = self.is_read.setdefault(cls, {})
        if not held.keys() <= is_read.keys():
            for name in [name for name in held if name not in is_read]:
                is_read[name] = (_family(cls), name) in self._tripped or not self._wire(cls, name)
        return {name: value for name, value in held.items() if is_read[name]}

    def _wire(self, cls: type, name: str) -> bool:
        """Whether a tripwire could be set, and would catch every read."""
        for base in cls.__mro__:
            if _reads_its_dict(base) or (name in vars(base) and type(vars(base)[name]) is not _Tripwire):
                return False

        def remove() -> None:
            if vars(cls).get(name) is wire:
                delattr(cls, name)

        def trip() -> None:
            remove()
            self._tripped.add((_family(cls), name))
            for kin, is_read in self.is_read.items():
                if name in is_read and _family(kin) is _family(cls):
                    is_read[name] = self.has_tripped = True

        try:
            setattr(cls, name, wire := _Tripwire(trip))
        except (TypeError, AttributeError):  # The class cannot be changed.
            return False
        self._cleanup.callback(remove)
        return True


class _Tripwire:
    def __init__(self, trip: Callable[[], None]) -> None:
        self.trip = trip

    def __get__(self, holder: object, cls: type | None = None) -> Any:
        if holder is None:
            raise AttributeError
        self.trip()
        raise Revised


def _family(cls: type) -> type:
    """What is read of one kind of tile is soon read of the others, and each alarm restarts the search."""
    if issubclass(cls, gym.Env):
        return cls
    return next(base for base in reversed(cls.__mro__) if base.__module__ == cls.__module__)


@cache
def _reads_its_dict(cls: type) -> bool:
    uses = (names_in(function.__code__) for function in functions_of(cls))
    return cls.__module__ != "typing" and any(names & {"vars", "__dict__"} for names in uses)
