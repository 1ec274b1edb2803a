"""A result says what its columns are, and gets a data frame, JSON and a table in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdp_lab.reporting.display import Displayed, preformatted
from mdp_lab.reporting.strict_json import plain_members
from mdp_lab.reporting.tables import PAGE_ROWS, ResultTable
from mdp_lab.validation import one_of

Column: TypeAlias = Sequence[Any] | NDArray[Any]


@dataclass(frozen=True)
class Sheet:
    """Columns of equal length, by name. The first `labels` of them name the rows."""

    columns: Mapping[str, Column]
    title: str = ""
    labels: int = 1

    @staticmethod
    def of(table: ResultTable, labels: int = 1) -> "Sheet":
        columns = {name: [row[k] for row in table.rows] for k, name in enumerate(table.header)}
        return Sheet(columns, table.title, labels)

    @staticmethod
    def of_records(records: Sequence[Mapping[str, Any]], title: str = "", labels: int = 1) -> "Sheet":
        """A record that lacks a column has None there."""
        names = dict.fromkeys(name for record in records for name in record)
        return Sheet({name: [record.get(name) for record in records] for name in names}, title, labels)

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    def titled(self, title: str) -> "Sheet":
        return replace(self, title=title)

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self._rows(None)]

    def to_frame(self) -> Any:
        try:
            import pandas
        except ImportError:
            raise ImportError("to_frame() needs pandas: pip install pandas. to_json() does not") from None
        frame = pandas.DataFrame(dict(self.columns), copy=True)
        labels = list(self.columns)[: self.labels]
        return frame.set_index(labels) if labels else frame

    def html(self) -> str:
        return ResultTable(list(self.columns), self._rows(PAGE_ROWS), self.title, digits=6).html(len(self))

    def _rows(self, most: int | None) -> list[tuple[Any, ...]]:
        parts = (column[:most] for column in self.columns.values())
        return list(zip(*(x.tolist() if isinstance(x, np.ndarray) else x for x in parts), strict=True))


class Tabular(Displayed):
    """A subclass gives `_sheets`, and any `_figures` that are in none of them.

    >>> class Squares(Tabular):
    ...     def _sheets(self):
    ...         return {"squares": Sheet({"n": [2, 3], "square": [4, 9]})}
    >>> Squares().to_json()
    {'squares': [{'n': 2, 'square': 4}, {'n': 3, 'square': 9}]}
    """

    def to_frame(self, table: str | None = None) -> Any:
        """Its first table, or the one of that name, as a pandas DataFrame."""
        sheets = self._sheets()
        name = next(iter(sheets)) if table is None else table
        one_of(name, "table", *sheets)
        return sheets[name].to_frame()

    def to_json(self) -> dict[str, Any]:
        """Its figures, and each table as a list of rows, for `json.dump`. Infinity is "inf" and NaN None."""
        return plain_members(self._json())

    def _json(self) -> Mapping[str, object]:
        """What `to_json` gives, which may still hold arrays, infinities and NaN."""
        return {**self._figures(), **{name: sheet.records() for name, sheet in self._sheets().items()}}

    def _sheets(self) -> Mapping[str, Sheet]:
        raise NotImplementedError

    def _figures(self) -> Mapping[str, object]:
        return {}

    def _page(self) -> Iterable[str | Sheet]:
        """What a notebook shows, in order. Empty parts are passed over."""
        return self._sheets().values()

    def _repr_html_(self) -> str:
        parts = filter(None, self._page())
        return "\n".join(preformatted(part) if isinstance(part, str) else part.html() for part in parts)
