"""Loading and saving, and the model file: JSON, with one row of `transitions` per outcome."""

import codecs
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mdp_lab.model import csv_file
from mdp_lab.model.columns import RowError
from mdp_lab.model.grid import Grid
from mdp_lab.model.json_file import MAX_BYTES, read_json
from mdp_lab.model.legality import LISTED
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.model.naming import plain, suggestion
from mdp_lab.model.observations import ObservationTable
from mdp_lab.reporting.atomic import replacing
from mdp_lab.validation import shown

VERSION = 2
OPTIONS = "initial", "legal", "name", "time_limit", "state_names", "action_names"
CSV_OPTIONS = "encoding", "decimal"
ROWS_PER_WRITE = 10_000


class Row(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    state: int | float | str | list[Any]
    action: int | float | str
    next_state: int | float | str | list[Any]
    probability: float
    reward: float = 0.0
    terminated: bool | float = False


class Layout(msgspec.Struct, forbid_unknown_fields=True):
    rows: tuple[str, ...]
    moves: str


class Document(msgspec.Struct, forbid_unknown_fields=True):
    gamma: float
    transitions: list[Row]
    version: float = VERSION
    name: str | None = None
    states: list[str | list[Any]] | None = None
    actions: list[str] | None = None
    initial: Any = None
    time_limit: Any = None
    grid: Layout | None = None
    legal: Any = None
    observations: list[Any] | None = None
    observation_ids: list[int] | None = None
    observation_space: dict[str, Any] | None = None
    has_clock: bool = False
    j_over: str | None = None


def load(path: str | os.PathLike[str], gamma: float | None = None, **options: Any) -> MDP:
    """Read a model file, or a .csv or .tsv table. A fault is a ValueError that names the file and the row.

    `gamma` and the options, such as `initial` and `legal`, are as in `MDP.from_outcomes`, and win over what
    the file says. A table also takes `encoding` and `decimal`.
    """
    is_text = Path(path).suffix.lower() == ".txt"  # As Excel names "Unicode Text" and "Tab delimited".
    is_table = (is_text or _is_table(path)) and not _starts_as_json(path)
    known = OPTIONS + CSV_OPTIONS * is_table
    for key in sorted(set(options) - set(known)):
        hint = suggestion(key, known) or f"; it takes gamma, {', '.join(known)}"
        raise ValueError(f"{path}: a file has no option {shown(key)}{hint}")
    given = {key: value for key, value in {"gamma": gamma, **options}.items() if value is not None}
    if is_table:
        return csv_file.read_csv(Path(path), **given)
    try:
        return MDP.from_outcomes(**_arguments(_document(read_json(path, _compact)), Path(path).stem) | given)
    except RowError as error:
        raise ValueError(f"{path}, row {error.row + 1} (transitions[{error.row}]): {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def save(mdp: MDP, path: str | os.PathLike[str]) -> None:
    """Write a model file from which `load` gives back every bit. If this fails, an old file stays whole.

    A name that ends in .csv or .tsv gets a table of the rows, with gamma and the start.
    """
    require_mdp(mdp)
    with replacing(path) as scratch:
        if _is_table(path):
            csv_file.write_csv(mdp, scratch)
            return
        with scratch.open("wb") as file:
            for piece in _pieces(mdp):
                file.write(piece.encode())
                if file.tell() > MAX_BYTES:
                    raise ValueError(
                        f"{path}: this model is past a model file's limit of {MAX_BYTES:,} bytes"
                    )


def _is_table(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in csv_file.SUFFIXES


def _starts_as_json(path: str | os.PathLike[str]) -> bool:
    """A model file of version 1 may have any name."""
    with Path(path).open("rb") as file:
        return file.read(100).lstrip(codecs.BOM_UTF8 + codecs.BOM_UTF32 + b" \t\r\n").startswith(b"{")


def _arguments(document: Document, stem: str) -> dict[str, Any]:
    columns = {
        title: [getattr(row, title) for row in document.transitions] for title in Row.__struct_fields__
    }
    for title in "state", "next_state":
        if list in set(map(type, columns[title])):  # JSON writes a tuple as a list.
            columns[title] = list(map(plain, columns[title]))
    return columns | {
        "gamma": document.gamma,
        "initial": document.initial,
        "legal": document.legal,
        "observations": _observations(document),
        "state_names": document.states and list(map(plain, document.states)),
        "action_names": document.actions,
        "name": stem if document.name is None else document.name,
        "time_limit": document.time_limit,
        "grid": None if document.grid is None else Grid(document.grid.rows, document.grid.moves),
        "has_clock": document.has_clock,
        "j_over": document.j_over,
    }


def _observations(document: Document) -> ObservationTable | None:
    if not document.observations:
        if document.observations is None and not (document.observation_ids or document.observation_space):
            return None
        raise ValueError('"observations" must list what the states show')
    from mdp_lab.model.space_descriptions import rebuild

    try:
        space = None if document.observation_space is None else rebuild(document.observation_space)
    except (TypeError, AssertionError) as error:  # Gymnasium checks its arguments with assertions.
        raise ValueError(f'"observation_space" does not describe a space: {error}') from None
    table = ObservationTable.of(document.observations, space)
    if document.observation_ids is None:
        return table
    if not all(0 <= number < len(table) for number in document.observation_ids):
        raise ValueError(f'"observation_ids" must be places in "observations", from 0 to {len(table) - 1}')
    return table.take(np.array(document.observation_ids, dtype=int))


def _compact(members: dict[str, Any]) -> Any:
    """Turn each valid row into a struct as it is parsed: a quarter of the memory of a dict."""
    try:
        return msgspec.convert(members, Row)
    except msgspec.ValidationError:
        return members


def _document(data: Any) -> Document:
    if not isinstance(data, dict):
        raise ValueError('a model file is one JSON object, with "gamma" and "transitions"')
    if data.get("version", VERSION) not in range(1, VERSION + 1):
        raise ValueError(
            f"this mdp-lab reads versions 1 to {VERSION} of the model file, not {shown(data['version'])}"
        )
    try:
        return msgspec.convert(data, Document)
    except msgspec.ValidationError as error:
        place = re.fullmatch(r"(.*) - at `\$\.transitions\[(\d+)\](?:\.(\w+))?`", str(error), re.DOTALL)
        if place is None:
            raise
        problem, row, key = place[1], int(place[2]), place[3]
        found = data["transitions"][row]
        raise RowError(f"{key} is {shown(found[key])}: {problem}" if key else problem, row) from None


def _pieces(mdp: MDP) -> Iterator[str]:
    def text(value: object) -> str:
        return json.dumps(value, ensure_ascii=False, default=lambda array: array.tolist())

    added: dict[str, Any] = {
        "legal": None if mdp.mask is None else LISTED,
        "has_clock": mdp.has_clock or None,
        "j_over": mdp.j_over,
    }
    if (seen := mdp.observed) is not None:
        from mdp_lab.model.observation_spaces import portable
        from mdp_lab.model.space_descriptions import describe

        space = describe(portable(seen.space, seen.distinct), text=True)
        added |= {"observation_space": space, "observation_ids": seen.ids}
    has_tuples = any(isinstance(name, tuple) for name in mdp.state_names or ())
    is_plain = not has_tuples and all(value is None for value in added.values())
    header = {
        "version": 1 if is_plain else VERSION,  # The lowest that holds the model, which more readers open.
        "name": mdp.name,
        "gamma": mdp.gamma,
        "time_limit": mdp.time_limit,
        "states": mdp.state_names,
        "actions": mdp.action_names,
        "grid": mdp.grid and {"rows": mdp.grid.rows, "moves": mdp.grid.moves},
        "initial": mdp.initial.tolist(),
        **added,
    }
    yield "{\n" + "".join(
        f'  "{key}": {text(value)},\n' for key, value in header.items() if value is not None
    )
    if seen is not None:
        for number, observation in enumerate(seen.distinct):
            yield ("," if number else '  "observations": [') + f"\n    {text(observation)}"
        yield "\n  ],\n"
    yield '  "transitions": ['
    states = [text(name) for name in mdp.state_names] if mdp.state_names else range(mdp.n_states)
    actions = [text(name) for name in mdp.action_names] if mdp.action_names else range(mdp.n_actions)
    columns = list(mdp.columns.values())
    for first in range(0, len(columns[0]), ROWS_PER_WRITE):
        rows = zip(*(column[first : first + ROWS_PER_WRITE].tolist() for column in columns), strict=True)
        yield ("," if first else "") + ",".join(
            f'\n    {{"state": {states[s]}, "action": {actions[a]}, "next_state": {states[following]}, '
            f'"probability": {p!r}, "reward": {r!r}, "terminated": {"true" if ends else "false"}}}'
            for s, a, following, p, r, ends in rows
        )
    yield "\n  ]\n}\n"
