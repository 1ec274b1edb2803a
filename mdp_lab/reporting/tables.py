"""Rows under a header, for a terminal, a manual, a notebook or a spreadsheet. Users' text stays text."""

import csv
import html
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mdp_lab.reporting.atomic import replacing
from mdp_lab.reporting.display import Displayed, printable

PAGE_ROWS, PAGE_COLUMNS, PAGE_CHARACTERS = 40, 20, 300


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

    def html(self, count: int | None = None) -> str:
        """Its first rows and columns. `count` is the number of rows in all, if these are only the first."""
        count = len(self.rows) if count is None else count
        rows = [row[:PAGE_COLUMNS] for row in self.rows[:PAGE_ROWS]]
        part = replace(self, header=self.header[:PAGE_COLUMNS], rows=rows)
        # The classes keep a notebook from typesetting whatever lies between two dollar signs.
        lines = ['<table class="tex2jax_ignore mathjax_ignore">']
        lines.append(f"<caption>{_for_pages(printable(self.title))}</caption>")
        for index, row in enumerate(part._shown()):
            tag = "td" if index or not self.header else "th"
            lines.append(f"<tr>{''.join(f'<{tag}>{_for_pages(cell)}</{tag}>' for cell in row)}</tr>")
        lines.append("</table>")
        hidden = {"row": count - len(rows), "column": len(self.header) - len(part.header)}
        if more := " and ".join(f"{n:,} more {noun}{'s' * (n > 1)}" for noun, n in hidden.items() if n):
            lines.append(f"<p>... and {more}</p>")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return self.html()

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


def _for_pages(text: str) -> str:
    return html.escape(text if len(text) <= PAGE_CHARACTERS else f"{text[:PAGE_CHARACTERS]}...")


def _for_spreadsheets(value: object) -> object:
    """Text that would be taken for a formula gets an apostrophe, which marks it as text."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
