"""States and actions by index or by name."""

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdp_lab.arrays import Ints
from mdp_lab.reporting.display import printable
from mdp_lab.validation import shown, whole_number

Name: TypeAlias = str | tuple[Any, ...]  # Only a state's may be a tuple.
Names: TypeAlias = tuple[Name, ...] | None


@dataclass(frozen=True)
class Axis:
    """The states, or the actions, of one model."""

    kind: str
    size: int
    names: Names

    def label(self, index: int) -> str:
        """The name, safe to print, or else the index."""
        return printable(str(self.names[index])) if self.names and index < len(self.names) else str(index)

    def take(self, indices: Ints | None = None) -> NDArray[Any]:
        """The names at `indices`, or all of them, as a table's column. Without names, the indices."""
        indices = np.arange(self.size) if indices is None else indices
        return np.fromiter(self.names, object)[indices] if self.names else indices

    def index(self, key: Any) -> int:
        """The index of a name, of an index, or of an index written as text, as JSON keys are."""
        if isinstance(key, str | tuple):
            if self.has_name(key):
                return self._positions[key]
            if isinstance(key, tuple) or not key.isdecimal() or self._has_numbers_as_names:
                hint = f": the {self.kind}s have no names"
                if self.names:
                    hint = suggestion(str(key), map(str, self.names[:1000]))
                raise ValueError(f"there is no {self.kind} {shown(key)}{hint}")
            key = int(key)
        index = whole_number(key, self.kind, least=0)
        if index >= self.size:
            raise ValueError(f"there is no {self.kind} {index}: the {self.kind}s are 0 to {self.size - 1}")
        return index

    def has_name(self, key: Any) -> bool:
        """Whether `key` is a name. A tuple may also be written as text, as it prints."""
        try:
            return key in self._positions
        except TypeError:
            return False

    def indexed(self, entries: Mapping[Any, Any], place: str) -> dict[int, Any]:
        """The same entries, by index."""
        indexed: dict[int, Any] = {}
        for key, entry in entries.items():
            try:
                index = self.index(key)
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from None
            if index in indexed:
                raise ValueError(f"{place}: {self.kind} {self.label(index)} is given twice")
            indexed[index] = entry
        return indexed

    @cached_property
    def _has_numbers_as_names(self) -> bool:
        """Then a number that is no name is a slip, and must not pass for an index."""
        return any(isinstance(name, str) and name.isdecimal() for name in self.names or ())

    @cached_property
    def _positions(self) -> dict[Name, int]:
        positions = {name: index for index, name in enumerate(self.names or ())}
        return {str(name): index for name, index in positions.items() if isinstance(name, tuple)} | positions


def checked_names(names: Iterable[Name] | None, kind: str) -> Names:
    """Distinct names: non-empty text or, for states, tuples of numbers, text and tuples."""
    if names is None:
        return None
    listed = tuple(names) if isinstance(names, Iterable) else ()
    if isinstance(names, str) or not listed:
        raise ValueError(f"the names of the {kind}s must be a list with one for each, not {shown(names)}")
    kinds, words = (str | tuple, "some text or a tuple") if kind == "state" else (str, "some text")
    for index, name in enumerate(listed):
        if not isinstance(name, kinds) or name == "":
            raise ValueError(f"the name of {kind} {index} must be {words}, not {shown(name)}")
    listed = tuple(map(plain, listed))
    if len(set(listed)) < len(listed):
        raise ValueError(f"more than one {kind} is named {shown(Counter(listed).most_common(1)[0][0])}")
    return listed


def plain(part: Any) -> Any:
    """A name, or a part of one, in Python's own types, so that it prints and saves as it was meant."""
    if isinstance(part, tuple | list):
        return tuple(map(plain, part))
    if isinstance(part, str):
        return str(part)
    if isinstance(part, np.generic):
        part = part.item()
    if part is None or (isinstance(part, int | float) and part - part == 0):
        return part
    raise ValueError(f"a tuple that names a state holds finite numbers, text and tuples, not {shown(part)}")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of an error message that offers the nearest choice, if one is near.

    >>> suggestion("lefft", ["left", "right"])
    "; did you mean 'left'?"
    """
    near = difflib.get_close_matches(word[:100], [choice for choice in choices if len(choice) < 100], n=1)
    return f"; did you mean {near[0]!r}?" if near else ""
