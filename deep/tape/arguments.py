"""The arguments of a taped function: tensors, and named tuples of tensors and None."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

from torch import Tensor

Argument: TypeAlias = Tensor | tuple[Tensor | None, ...]


def map_tensors(function: Callable[[Tensor], Tensor], tree: Any) -> Any:
    """The same tuples, lists and dictionaries, with `function` applied to each tensor in them."""
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, dict):
        return {name: map_tensors(function, part) for name, part in tree.items()}
    if isinstance(tree, tuple | list):
        parts = [part if part is None else map_tensors(function, part) for part in tree]
        return getattr(tree, "_make", type(tree))(parts)  # A named tuple has a maker of its own.
    return tree


def tensors_in(parts: Iterable[Any]) -> list[Tensor]:
    tensors: list[Tensor] = []
    for part in parts:
        if isinstance(part, tuple | list | dict):
            tensors += tensors_in(part.values() if isinstance(part, dict) else part)
        elif part is not None and isinstance(part, Tensor):  # The second test is slow to fail.
            tensors.append(part)
    return tensors


def rows_between(arguments: Sequence[Argument], start: int, end: int | None) -> list[Any]:
    return [map_tensors(itemgetter(slice(start, end)), argument) for argument in arguments]


def pieces(arguments: Sequence[Argument], size: int) -> Iterator[Sequence[Any]]:
    """Each `size` rows of the arguments. The last piece may have fewer."""
    rows = len(tensors_in(arguments)[0])
    if rows <= size:
        return iter([arguments])
    return (rows_between(arguments, start, start + size) for start in range(0, rows, size))
