"""A table with headings, from a data frame or a CSV file, as arguments for `MDP.from_outcomes`."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mdp_lab.arrays import as_floats, is_labelled
from mdp_lab.model.columns import RowError
from mdp_lab.model.legality import is_listed
from mdp_lab.validation import shown

HEADINGS = {
    "state": ("state", "idstatefrom"),
    "action": ("action", "idaction"),
    "next_state": ("nextstate", "idstateto"),
    "probability": ("probability", "prob"),
    "reward": ("reward",),
    "terminated": ("terminated",),
    "gamma": ("gamma", "discount"),
    "initial": ("initial",),
}
COLUMNS = tuple(HEADINGS)[:6]
REQUIRED = COLUMNS[:5]
LAYOUTS = f"{', '.join(COLUMNS)}; or idstatefrom, idaction, idstateto, probability, reward"


def column_of(heading: object) -> str | None:
    """The column that a heading stands for, whatever its case and spacing."""
    return next((column for column, forms in HEADINGS.items() if _bare(heading) in forms), None)


def located(headings: Sequence[Any], holds_flags: Callable[[int], bool]) -> dict[str, int]:
    """Where each column is. Others are passed over, unless one may be `terminated` under another name."""
    places: dict[str, int] = {}
    for place, heading in enumerate(headings):
        if (column := column_of(heading)) and places.setdefault(column, place) != place:
            raise ValueError(f"both {shown(headings[places[column]])} and {shown(heading)} give the {column}")
    if missing := [column for column in REQUIRED if column not in places]:
        raise ValueError(
            f"there is no column {missing[0]} in {shown(list(headings))}; the columns are {LAYOUTS}"
        )
    for place, heading in enumerate(headings):
        is_other = place not in places.values() and not re.fullmatch(r"(unnamed\d+)?", _bare(heading))
        if is_other and "terminated" not in places and holds_flags(place):
            raise ValueError(
                f"there is no column terminated, but {shown(heading)} holds flags; rename or remove it"
            )
    return places


def frame_arguments(frame: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """The arguments for a DataFrame, whose index may hold some of the columns."""
    if not is_labelled(frame) or frame.ndim != 2:
        raise ValueError(f"frame must be a pandas DataFrame, not {type(frame).__name__}")
    if any(column_of(level) and level not in frame for level in frame.index.names):
        frame = frame.reset_index()

    places = located(frame.columns.tolist(), lambda place: _holds_flags(frame.iloc[:, place].dropna()))
    for column in COLUMNS:
        if column in places and (gaps := frame.iloc[:, places[column]].isna()).any():
            raise RowError(f"{column} is missing", int(gaps.argmax()))
    columns = {column: frame.iloc[:, place].to_numpy() for column, place in places.items()}
    return arguments(columns, frame.columns[places["state"]], keywords)


def arguments(columns: dict[str, Any], state_heading: object, keywords: dict[str, Any]) -> dict[str, Any]:
    """The arguments for columns by name. The caller's `keywords` win over what the table says."""
    found = dict(columns)
    if not len(found["state"]):
        raise ValueError("there are no rows under the headings")
    for kind, titles in ("state", ("state", "next_state")), ("action", ("action",)):
        if keywords.get(f"{kind}_names") is None:
            found |= _numbers_as_names({title: found[title] for title in titles})
    if "gamma" in found:
        found["gamma"] = _one_each([None] * len(found["gamma"]), found["gamma"], "gamma").get(None)
    if "initial" in found:
        found["initial"] = _one_each(found["state"], found["initial"], "initial")
    # The layout has no flag: by its convention, an episode ends in a state that has no actions.
    if (
        _bare(state_heading) == "idstatefrom"
        and is_listed(keywords.get("legal"))
        and "terminated" not in found
    ):
        acting = set(found["state"])
        found["terminated"] = [state not in acting for state in found["next_state"]]
    return {key: value for part in (found, keywords) for key, value in part.items() if value is not None}


def _holds_flags(column: Any) -> bool:
    return bool(len(column) and column.isin([0, 1]).all())


def _bare(heading: object) -> str:
    return re.sub(r"[\W_]", "", str(heading)).casefold()


def _numbers_as_names(columns: dict[str, Any]) -> dict[str, Any]:
    """Whole numbers that do not count up from 0, as where ids start at 1, are names."""
    if not all(isinstance(column, np.ndarray) and column.dtype.kind in "iuf" for column in columns.values()):
        return {}
    used = np.unique(np.concatenate(list(columns.values())))
    if (used[0] == 0 and used[-1] == used.size - 1) or not (np.isfinite(used) & (used == used.round())).all():
        return {}
    return {title: [str(int(number)) for number in column.tolist()] for title, column in columns.items()}


def _one_each(keys: Sequence[Any], values: Any, title: str) -> dict[Any, float]:
    """The value for each key, which its rows may repeat or leave blank."""
    found: dict[Any, float] = {}
    for row, (key, value) in enumerate(zip(keys, as_floats(values, title).tolist(), strict=True)):
        if not math.isnan(value) and found.setdefault(key, value) != value:
            raise RowError(f"{title} is {value:.10g} here, but {found[key]:.10g} in an earlier row", row)
    return found
