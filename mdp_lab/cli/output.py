"""Tables for people and JSON for programs, on stdout."""

from collections.abc import Iterable, Sequence
from typing import Annotated, TypeAlias

from cyclopts import Parameter

from mdp_lab.reporting.display import printable
from mdp_lab.reporting.strict_json import strict_json

JsonFlag: TypeAlias = Annotated[bool, Parameter(name="--json", negative="", help="Print JSON for programs.")]


def print_json(data: object) -> None:
    print(strict_json(data))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Print a table whose cells are never cut or read as markup. Floats get four significant digits."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: object) -> Text:
        return Text(f"{value:.4g}" if isinstance(value, float) else printable(value))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    body = list(rows)
    for column, name in enumerate(header):
        is_text = all(isinstance(row[column], str) for row in body)
        table.add_column(cell(name), justify="left" if is_text else "right", overflow="fold")
    for row in body:
        table.add_row(*map(cell, row))
    if title:
        print(printable(title))
    console = Console()
    (console if console.is_terminal else Console(width=10_000)).print(table)
