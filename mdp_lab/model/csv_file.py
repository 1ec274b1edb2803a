"""A model as a CSV file, with one line per outcome."""

import csv
import math
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from mdp_lab.model import cells
from mdp_lab.model.columns import RowError
from mdp_lab.model.frames import COLUMNS, LAYOUTS, REQUIRED, arguments, column_of, located
from mdp_lab.model.legality import LISTED
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import one_of, shown

SUFFIXES = ".csv", ".tsv"
DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 50
MAX_BYTES = 1_000_000_000
NUMERIC = {"probability": None, "reward": None, "gamma": math.nan, "initial": math.nan}  # What a blank is.


def read_csv(path: Path, encoding: str = "utf-8-sig", decimal: str | None = None, **keywords: Any) -> MDP:
    """The model in a file. `keywords` are those of `MDP.from_outcomes`. Errors name the file and the line."""
    lines: list[int] = []
    try:
        one_of(decimal, "decimal", None, ".", ",")
        if (size := path.stat().st_size) > MAX_BYTES:
            raise ValueError(f"{size:,} bytes is past a CSV file's limit of {MAX_BYTES:,}")
        with path.open(encoding=encoding, newline="") as file:
            delimiter, headings, n_above = _header(file)
            table = _body(file, delimiter, headings, n_above, lines)
        places = located(headings, lambda place: _holds_flags(table[place]))
        columns = _parsed({column: table[place] for column, place in places.items()}, delimiter, decimal)
        return MDP.from_outcomes(
            **arguments(columns, headings[places["state"]], {"name": path.stem, **keywords})
        )
    except RowError as error:
        raise ValueError(f"{path}, line {lines[error.row]}: {error}") from None
    except UnicodeError:
        raise ValueError(
            f'{path}: not {encoding.removesuffix("-sig")} text; save it as "CSV UTF-8", or name its '
            'encoding, as in encoding="cp1252" or "utf-16" (to a command, -o encoding=cp1252)'
        ) from None
    except (ValueError, LookupError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def write_csv(mdp: MDP, path: Path) -> None:
    """Write the rows, gamma and the start, and refuse a model that would come back as another."""
    advice = "a CSV file cannot hold this model's {}; save it as .json"
    if mdp.observed is not None or mdp.has_clock or mdp.j_over:
        raise ValueError(advice.format("observations, its clock, or what its J is over"))
    states, actions = ([*map(cells.as_cell, axis.names or ())] or range(axis.size) for axis in mdp.axes)
    rows = zip(*(column.tolist() for column in mdp.columns.values()), strict=True)
    gamma, initial = repr(mdp.gamma), list(map(repr, mdp.initial.tolist()))
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the byte-order mark.
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow([*COLUMNS, "gamma", "initial"])
        writer.writerows(
            (states[s], actions[a], states[following], *rest, gamma, initial[s])
            for s, a, following, *rest in rows
        )
    try:
        copy = read_csv(path, legal=LISTED)
    except ValueError:
        copy = None
    if copy is None or copy.axes != mdp.axes or not np.array_equal(copy.legal, mdp.legal):
        raise ValueError(advice.format("states and actions with their names and in their order"))


def _header(file: TextIO) -> tuple[str, list[str], int]:
    """The delimiter, the headings and their line's number: of the line that names most of our columns."""
    best: tuple[int, str, list[str], int] = 0, ",", [], 0
    for number, line in enumerate(islice(file, MOST_TITLE_LINES), 1):
        for delimiter in DELIMITERS:
            row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            count = len(set(map(column_of, row)) & set(REQUIRED))
            if count > best[0]:
                best = count, delimiter, [heading.strip() for heading in row], number
        if best[0] == len(REQUIRED):
            return best[1:]
    found = f"line {best[3]} has only {shown(best[2])}; " if best[0] else ""
    missing = next(column for column in REQUIRED if column not in map(column_of, best[2]))
    raise ValueError(f"no line of headings has a column {missing}; {found}the columns are {LAYOUTS}")


def _body(
    file: TextIO, delimiter: str, headings: list[str], n_above: int, lines: list[int]
) -> list[list[str]]:
    """The cells of each column, without empty rows. Each row's line number is added to `lines`."""
    table: list[str] = []  # Row after row.
    width = max(place for place, heading in enumerate(headings) if heading) + 1
    known: dict[str, str] = {}  # Most cells are repeats, which then take no memory.
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    for given in reader:
        row = list(map(str.strip, given))
        if not any(row) or row == headings:
            continue
        lines.append(n_above + reader.line_num)
        if any(row[width:]):
            problem = f"there are more cells than headings; put quotes round a cell that holds {delimiter!r}"
            raise RowError(problem, len(lines) - 1)
        if len(row) != len(headings):
            row = (row + [""] * len(headings))[: len(headings)]
        table += map(known.setdefault, row, row)
    return [table[place :: len(headings)] for place in range(len(headings))]


def _holds_flags(column: list[str]) -> bool:
    return any(column) and all(cell.casefold() in cells.FLAGS for cell in set(column))


def _parsed(texts: dict[str, list[str]], delimiter: str, decimal: str | None) -> dict[str, Any]:
    numeric = [title for title in NUMERIC if title in texts]
    marks = decimal or cells.decimal_marks(chain.from_iterable(map(texts.__getitem__, numeric)), delimiter)
    columns = cells.labels(state=texts["state"], next_state=texts["next_state"])
    columns |= cells.labels(action=texts["action"])
    columns |= {title: cells.numbers(texts[title], title, marks, NUMERIC[title]) for title in numeric}
    if "terminated" in texts:
        columns["terminated"] = cells.booleans(texts["terminated"], "terminated")
    return columns
