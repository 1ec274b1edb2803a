"""Numbers, flags and names as a spreadsheet writes them."""

import ast
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mdp_lab.model.columns import RowError
from mdp_lab.model.naming import Name, plain
from mdp_lab.validation import shown

TRUE = "true", "t", "yes", "y", "1", "1.0", "1,0", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"
FALSE = "false", "f", "no", "n", "0", "0.0", "0,0", "falsch", "faux", "falso", "onwaar", ""
FLAGS = dict.fromkeys(TRUE, True) | dict.fromkeys(FALSE, False)
FORMULA = re.compile(r"'*[=+\-@]")  # A spreadsheet would run what starts so, unless it has a ' before it.
TRIMMINGS = str.maketrans({"\N{MINUS SIGN}": "-"} | dict.fromkeys("$€£¥"))
GROUPING = r" '\u2019\u00a0\u202f"
NUMBERS = {
    mark: re.compile(
        rf"([+-]?)([1-9]\d{{0,2}}(?:[{other}{GROUPING}]\d{{3}})+|\d*)(?:[{mark}](\d*))?(?:[eE]([+-]?\d+))?\s*(%?)"
    )
    for mark, other in (".,", ",.")
}
PLAIN = {mark: re.compile(rf"-?[0-9]+(?:[{mark}][0-9]+)?(?:[eE][+-]?[0-9]+)?") for mark in ".,"}


def number(cell: str, mark: str) -> float | None:
    """The number in a cell whose decimal mark is `mark`, or None.

    >>> number("1.234,5", ","), number("(2.5)", "."), number("12.5%", "."), number("0,5", ".")
    (1234.5, -2.5, 0.125, None)
    """
    if PLAIN[mark].fullmatch(cell):  # Nearly all are, and the rest takes ten times as long.
        return float(cell.replace(mark, "."))
    cell = re.sub(r"^\((.*)\)$", r"-\1", cell.translate(TRIMMINGS).strip())
    if ratio := re.fullmatch(r"([+-]?\d+) ?/ ?([1-9]\d*)", cell):
        return float(ratio[1]) / float(ratio[2])
    if not (parts := NUMBERS[mark].fullmatch(cell)) or not (parts[2] or parts[3]):
        return None
    sign, whole, decimals, exponent, percent = parts.groups("")
    digits = re.sub(r"\D", "", whole)
    return float(f"{sign}{digits}.{decimals}e{int(exponent or 0) - 2 * len(percent)}")


def decimal_marks(cells: Iterable[str], delimiter: str) -> str:
    """The marks that a file's numbers may be using: the one that reads more of them, or else both."""
    cells = set(cells)
    if not any("," in cell for cell in cells) and delimiter == ",":
        return "."
    point, comma = (sum(number(cell, mark) is not None for cell in cells) for mark in ".,")
    return "." if point > comma else "," if comma > point else ".,"


def numbers(cells: Sequence[str], title: str, marks: str, blank: float | None = None) -> Any:
    """A column of numbers. A cell that the `marks` read in two ways is refused."""

    def read(cell: str) -> float:
        if not cell and blank is not None:
            return blank
        readings = [value for mark in marks if (value := number(cell, mark)) is not None]
        if not readings:
            raise ValueError(f"is not a number with {' or '.join(map(repr, marks))} as its decimal mark")
        if readings[0] != readings[-1] or len(readings) < len(marks):
            raise ValueError('is unclear, as the decimal mark may be either; pass decimal="." or decimal=","')
        return readings[0]

    return np.array(_each(cells, title, read))


def booleans(cells: Sequence[str], title: str) -> Any:
    """A column of flags, where a blank is false."""

    def read(cell: str) -> bool:
        if cell.casefold() not in FLAGS:
            raise ValueError("is neither true nor false")
        return FLAGS[cell.casefold()]

    return np.array(_each(cells, title, read))


def labels(**columns: Sequence[str]) -> dict[str, Any]:
    """Columns of states, or of actions: whole numbers if every cell is one, and otherwise names."""
    distinct = set[str]().union(*columns.values()) - {""}
    wholes = {cell: re.fullmatch(r"(\d{1,15})(?:[.,]0{1,2})?", cell) for cell in distinct}
    values = {cell: int(match[1]) for cell, match in wholes.items() if match}
    # Codes such as 01 and 001 are names.
    is_numeric = len(values) == len(distinct) and not any(re.match(r"0\d", cell) for cell in distinct)

    def read(cell: str) -> int | Name:
        if not cell:
            raise ValueError("is missing")
        return values[cell] if is_numeric else _name(cell)

    read_columns = {title: _each(column, title, read) for title, column in columns.items()}
    return {title: np.array(column) if is_numeric else column for title, column in read_columns.items()}


def as_cell(name: Name) -> str:
    """A name as text that a spreadsheet keeps as text."""
    return f"'{name}" if FORMULA.match(str(name)) else str(name)


def _name(cell: str) -> Name:
    if cell.startswith("("):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            if isinstance(name := plain(ast.literal_eval(cell)), tuple):
                return name
    return cell.removeprefix("'") if FORMULA.match(cell) else cell


def _each(cells: Sequence[str], title: str, read: Callable[[str], Any]) -> list[Any]:
    values = dict.fromkeys(cells)
    for cell in values:
        try:
            values[cell] = read(cell)
        except ValueError as error:
            problem = f"{shown(cell)} {error}" if cell else "is missing"
            raise RowError(f"{title} {problem}", cells.index(cell)) from None
    return list(map(values.__getitem__, cells))
