"""Read the columns of an outcome table from what a caller has: lists, names, or dense or sparse arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints, as_floats
from mdp_lab.model.naming import Axis, Names, checked_names, plain
from mdp_lab.validation import shown

MAX_PAIRS = 50_000_000
MAX_OUTCOMES = 250_000_000


class RowError(ValueError):
    """A fault in one row of the outcomes, counted from 0 in the order given."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def check_size(n_states: int, n_actions: int, n_outcomes: int = 0) -> None:
    """Refuse a model that is past the limits. Call this before allocating it."""
    if n_states * n_actions > MAX_PAIRS:
        raise ValueError(
            f"{n_states:,} states x {n_actions:,} actions is past the limit of "
            f"{MAX_PAIRS:,} state-action pairs"
        )
    if n_outcomes > MAX_OUTCOMES:
        raise ValueError(f"{n_outcomes:,} outcomes is past the limit of {MAX_OUTCOMES:,}")


def index_columns(kind: str, names: Names, **columns: Any) -> tuple[list[Ints], Names]:
    """Columns of states or of actions as int32, and their names: those given, or those that they hold."""
    if names is None and all(isinstance(next(iter(column)), str | tuple) for column in columns.values()):
        cells = (cell for column in columns.values() for cell in column)
        names = tuple(dict.fromkeys(plain(cell) for cell in cells if isinstance(cell, str | tuple)))
        _refuse_mixture(kind, columns, named=True)
        numbers = [name for name in names if isinstance(name, str) and name.isdecimal()]
        if len(numbers) == len(names):  # Quoted numbers keep their order, whatever the order of the rows.
            names = tuple(sorted(numbers, key=int))
        checked_names(names, kind)
    return [_indices(column, title, kind, names) for title, column in columns.items()], names


def float_column(column: Any, title: str, length: int) -> Floats:
    """A private copy of a column of numbers. A single number stands for every row."""
    values = as_floats(column, title)
    if values.shape not in ((), (length,)):
        raise ValueError(f"{title} has shape {values.shape}, but there are {length} rows")
    return np.full(length, values)


def flags(values: Any, title: str) -> Bools:
    """An array of true and false, or of 1 and 0."""
    if isinstance(values, np.ndarray) and values.dtype == bool:
        return values
    numbers = as_floats(values, title)
    wrong = np.flatnonzero((numbers != 0) & (numbers != 1))
    if wrong.size:
        raise RowError(f"{title} must be true or false, not {numbers.flat[wrong[0]]:g}", int(wrong[0]))
    return np.asarray(numbers == 1)


def _refuse_mixture(kind: str, columns: dict[str, Any], named: bool) -> None:
    for title, column in columns.items():
        for row, cell in enumerate(column):
            if isinstance(cell, str | tuple) != named:
                raise RowError(
                    f"{title} is {shown(cell)}, but other {kind}s are {'names' if named else 'indices'}; "
                    f"use one or the other, or list the {kind}s' names",
                    row,
                )


def _indices(column: Sequence[Any], title: str, kind: str, names: Names) -> Ints:
    is_numeric = isinstance(column, np.ndarray) and column.dtype.kind in "iuf"
    if not is_numeric and any(issubclass(held, str | tuple) for held in set(map(type, column))):
        if names is None:
            _refuse_mixture(kind, {title: column}, named=False)
        return _looked_up(column, title, Axis(kind, len(names or ()), names))
    values = np.asarray(column)
    if values.dtype.kind not in "iu":
        values = as_floats(values, title)
    if values.ndim != 1:
        raise ValueError(f"{title} must be a flat list, not one of shape {values.shape}")
    limit = len(names) if names else MAX_PAIRS
    valid = (values >= 0) & (values < limit)
    if values.dtype.kind == "f":
        valid &= values == np.floor(values)
    if not valid.all():
        row = int(np.argmin(valid))
        reason = f"{limit} {kind}s are named" if names else f"the limit is {MAX_PAIRS:,} state-action pairs"
        problem = f"too large: {reason}" if values[row] >= limit else "not an index (a whole number from 0)"
        raise RowError(f"{title} {values[row]:.15g} is {problem}", row)
    return values.astype(np.int32)


def _looked_up(column: Sequence[Any], title: str, axis: Axis) -> Ints:
    indices: list[int] = []
    try:
        indices.extend(map(axis.index, column))
    except ValueError as error:
        raise RowError(f"{title}: {error}", len(indices)) from None
    return np.array(indices, dtype=np.int32)
