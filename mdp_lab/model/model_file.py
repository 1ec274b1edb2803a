"""The model file: JSON, with one row of `transitions` per outcome."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from mdp_lab.model.columns import RowError
from mdp_lab.model.grid import Grid
from mdp_lab.model.json_file import MAX_BYTES, read_json
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.reporting.atomic import replacing
from mdp_lab.validation import shown

VERSION = 1
ROWS_PER_WRITE = 10_000


class Row(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    state: int | float | str
    action: int | float | str
    next_state: int | float | str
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
    states: list[str] | None = None
    actions: list[str] | None = None
    initial: Any = None
    time_limit: Any = None
    grid: Layout | None = None


def load(path: str | os.PathLike[str]) -> MDP:
    """Read a model file. A fault is a ValueError that names the file, and the row if it lies in one."""
    try:
        document = _document(read_json(path, _compact))
        state, action, next_state, probability, reward, terminated = (
            [getattr(row, column) for row in document.transitions] for column in Row.__struct_fields__
        )
        return MDP.from_outcomes(
            *(state, action, next_state, probability, reward, terminated),
            gamma=document.gamma,
            initial=document.initial,
            state_names=document.states,
            action_names=document.actions,
            name=Path(path).stem if document.name is None else document.name,
            time_limit=document.time_limit,
            grid=None if document.grid is None else Grid(document.grid.rows, document.grid.moves),
        )
    except RowError as error:
        raise ValueError(f"{path}, row {error.row + 1} (transitions[{error.row}]): {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def save(mdp: MDP, path: str | os.PathLike[str]) -> None:
    """Write a model file from which `load` gives back every bit. If this fails, an old file stays whole."""
    require_mdp(mdp)
    with replacing(path) as scratch, scratch.open("wb") as file:
        for piece in _pieces(mdp):
            file.write(piece.encode())
            if file.tell() > MAX_BYTES:
                raise ValueError(f"{path}: this model is past a model file's limit of {MAX_BYTES:,} bytes")


def _compact(members: dict[str, Any]) -> Any:
    """Turn each valid row into a struct as it is parsed: a quarter of the memory of a dict."""
    try:
        return msgspec.convert(members, Row)
    except msgspec.ValidationError:
        return members


def _document(data: Any) -> Document:
    if not isinstance(data, dict):
        raise ValueError('a model file is one JSON object, with "gamma" and "transitions"')
    if data.get("version", VERSION) != VERSION:
        raise ValueError(
            f"this mdp-lab reads version {VERSION} of the model file, not {shown(data['version'])}"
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
        return json.dumps(value, ensure_ascii=False)

    header = {
        "version": VERSION,
        "name": mdp.name,
        "gamma": mdp.gamma,
        "time_limit": mdp.time_limit,
        "states": mdp.state_names,
        "actions": mdp.action_names,
        "grid": mdp.grid and {"rows": mdp.grid.rows, "moves": mdp.grid.moves},
        "initial": mdp.initial.tolist(),
    }
    yield "{\n" + "".join(
        f'  "{key}": {text(value)},\n' for key, value in header.items() if value is not None
    )
    yield '  "transitions": ['
    states = [text(name) for name in mdp.state_names] if mdp.state_names else range(mdp.n_states)
    actions = [text(name) for name in mdp.action_names] if mdp.action_names else range(mdp.n_actions)
    columns = [getattr(mdp, column) for column in Row.__struct_fields__]
    for first in range(0, mdp.n_outcomes, ROWS_PER_WRITE):
        rows = zip(*(column[first : first + ROWS_PER_WRITE].tolist() for column in columns), strict=True)
        yield ("," if first else "") + ",".join(
            f'\n    {{"state": {states[s]}, "action": {actions[a]}, "next_state": {states[following]}, '
            f'"probability": {p!r}, "reward": {r!r}, "terminated": {"true" if ends else "false"}}}'
            for s, a, following, p, r, ends in rows
        )
    yield "\n  ]\n}\n"
