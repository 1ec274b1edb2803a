"""Put a pandas Series or DataFrame in a model's order, by its labels."""

import sys
from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, Ints, is_labelled
from mdp_lab.model.naming import Axis
from mdp_lab.validation import shown

BY_POSITION = "pandas input is read by its labels; pass .to_numpy() to read it by position"


def by_label(values: Any, name: str, *axes: Axis, optional: Bools | bool = False) -> Any:
    """Labelled `values` as an array whose leading dimensions follow `axes`. Other values pass unchanged.

    The levels of the index, and then the columns, stand for the axes in turn; columns past the last axis keep
    their order. Entries that are left out are 0 where `optional`, a flag or a mask of the first axis.
    """
    if isinstance(values, list | tuple) and len(axes) > 1 and "pandas" in sys.modules:
        return [by_label(row, name, *axes[1:], optional=optional is True) for row in values]
    if not is_labelled(values):
        return values
    if values.index.nlevels > 1 and axes and all(map(axes[0].has_name, values.index)):
        values = values.set_axis(values.index.to_flat_index())  # pandas has taken tuples for levels.
    depth = values.index.nlevels
    if depth > len(axes):
        raise ValueError(f"{name} has {depth} levels of labels; expected at most {len(axes)}")
    rows = [_positions(values.index.get_level_values(k), axes[k], name) for k in range(depth)]
    places, data = rows, values.to_numpy()
    if data.ndim == 2 and depth < len(axes):
        places = [*(row[:, None] for row in rows), _positions(values.columns, axes[depth], name)]
    shape = tuple(axis.size for axis in axes[: len(places)])
    counts = np.zeros(shape, dtype=np.int32)
    np.add.at(counts, tuple(places), 1)
    is_missing = (counts == 0) & ~np.reshape(optional, (-1,) + (1,) * (len(shape) - 1))
    for wrong, problem in (counts > 1, "more than one entry"), (is_missing, "no entry"):
        if wrong.any():
            at = zip(axes, np.argwhere(wrong)[0], strict=False)
            raise ValueError(
                f"{name} has {problem} for " + ", ".join(f"{x.kind} {x.label(i)}" for x, i in at)
            )
    table = np.zeros(shape + (data.shape[1:] if places is rows else ()), dtype=data.dtype)
    table[tuple(places)] = data
    return table


def aligned(**columns: Any) -> list[Any]:
    """The columns of one table, with every Series among them as an array in the order of the first."""
    labelled = [title for title, column in columns.items() if is_labelled(column)]
    arrays = dict(columns)
    for title in labelled:
        column, index = columns[title], columns[labelled[0]].index
        if not column.index.equals(index):
            is_shuffled = index.is_unique and len(column) == len(index) and index.isin(column.index).all()
            if not is_shuffled:
                raise ValueError(f"the index of {title} does not match that of {labelled[0]} ({BY_POSITION})")
            column = column.reindex(index)
        arrays[title] = column.to_numpy()
    return list(arrays.values())


def _positions(labels: Any, axis: Axis, name: str) -> Ints:
    if labels.name in ("state", "action") and labels.name != axis.kind:
        raise ValueError(f"{name} has labels called {labels.name!r} where the {axis.kind}s belong")
    codes, distinct = labels.factorize(use_na_sentinel=False)
    keys = distinct.tolist()
    # A CSV file turns the name "10" into a number.
    if axis.names and all(type(key) is int for key in keys) and set(map(str, keys)) <= set(axis.names):
        if all(0 <= key < axis.size for key in keys) and any(axis.names[key] != str(key) for key in keys):
            raise ValueError(
                f"{name}: the labels {shown(keys)} may be the {axis.kind}s' names or their indices; "
                "write names as text"
            )
        keys = list(map(str, keys))
    try:
        return np.asarray(np.array([axis.index(key) for key in keys], dtype=np.intp)[codes])
    except ValueError as error:
        raise ValueError(f"{name}: {error} ({BY_POSITION})") from None
