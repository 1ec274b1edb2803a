"""Rows under a header, for a terminal, a manual, a notebook or a spreadsheet. Users' text stays text."""

import csv
import html
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

from mdp_lab.reporting.atomic import replacing
from mdp_lab.reporting.display import Displayed, printable


@dataclass(frozen=True, repr=False)
class ResultTable(Displayed):
    """Cells hold values, and each format shows them in its own way: all but CSV round floats to `digits`.

    >>> ResultTable(["agent", "J"], [("ppo", 0.35649), ("a2c", math.nan)])
    agent       J
    ppo    0.3565
    a2c         -
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    digits: int = 4

    def __str__(self) -> str:
        """Columns of text are set left and the others right. No cell is cut, and the header may be empty."""
        columns = []
        for index, cells in enumerate(zip(*self._shown(), strict=True)):
            pad = str.ljust if all(isinstance(row[index], str) for row in self.rows) else str.rjust
            width = max(map(len, cells))
            columns.append([pad(cell, width) for cell in cells])
        lines = ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
        return "\n".join([printable(self.title), *lines] if self.title else lines)

    def markdown(self) -> str:
        header, *rows = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in self._shown())
        return "\n".join([f"| {header} |", "|---" * len(self.header) + "|", *(f"| {row} |" for row in rows)])

    def _repr_html_(self) -> str:
        lines = [f"<table><caption>{html.escape(printable(self.title))}</caption>"]
        for index, row in enumerate(self._shown()):
            tag = "td" if index else "th"
            lines.append(f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>")
        return "\n".join([*lines, "</table>"])

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerows(map(_for_spreadsheets, row) for row in (self.header, *self.rows))

    def _shown(self) -> list[list[str]]:
        def cell(value: object) -> str:
            if isinstance(value, float):
                return "-" if math.isnan(value) else f"{value + 0:.{self.digits}g}"
            return "-" if value is None else printable(value)

        return [list(map(cell, row)) for row in (self.header, *self.rows) if row]


def _for_spreadsheets(value: object) -> object:
    """Text that would be taken for a formula gets an apostrophe, which marks it as text."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
