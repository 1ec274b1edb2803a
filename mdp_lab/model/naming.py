"""States and actions by index or by name."""

import difflib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mdp_lab.reporting.display import printable
from mdp_lab.validation import shown, whole_number


@dataclass(frozen=True)
class Axis:
    """The states, or the actions, of one model."""

    kind: str
    size: int
    names: tuple[str, ...] | None

    def label(self, index: int) -> str:
        """The name, safe to print, or else the index."""
        return printable(self.names[index]) if self.names and index < len(self.names) else str(index)

    def index(self, key: Any) -> int:
        """The index of a name, of an index, or of an index written as text, as JSON keys are."""
        if isinstance(key, str):
            if key in self._positions:
                return self._positions[key]
            if not key.isdecimal() or self._has_numbers_as_names:
                hint = (
                    suggestion(key, self.names[:1000]) if self.names else f": the {self.kind}s have no names"
                )
                raise ValueError(f"there is no {self.kind} {shown(key)}{hint}")
            key = int(key)
        index = whole_number(key, self.kind, least=0)
        if index >= self.size:
            raise ValueError(f"there is no {self.kind} {index}: the {self.kind}s are 0 to {self.size - 1}")
        return index

    @cached_property
    def _has_numbers_as_names(self) -> bool:
        """Then a number that is no name is a slip, and must not pass for an index."""
        return any(map(str.isdecimal, self.names or ()))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names or ())}


def checked_names(names: Iterable[str] | None, kind: str) -> tuple[str, ...] | None:
    """Names as a tuple of distinct, non-empty strings."""
    if names is None:
        return None
    listed = tuple(names) if isinstance(names, Iterable) else ()
    if isinstance(names, str) or not listed:
        raise ValueError(f"the names of the {kind}s must be a list with one for each, not {shown(names)}")
    for index, name in enumerate(listed):
        if not isinstance(name, str) or not name:
            raise ValueError(f"the name of {kind} {index} must be some text, not {shown(name)}")
    if len(set(listed)) < len(listed):
        raise ValueError(f"more than one {kind} is named {shown(Counter(listed).most_common(1)[0][0])}")
    return tuple(map(str, listed))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of an error message that offers the nearest choice, if one is near.

    >>> suggestion("lefft", ["left", "right"])
    "; did you mean 'left'?"
    """
    near = difflib.get_close_matches(word[:100], [choice for choice in choices if len(choice) < 100], n=1)
    return f"; did you mean {near[0]!r}?" if near else ""
