"""What a sweep found: a row for each run, and means across seeds with their intervals."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from deep.sweeps.job import CHECKED, Record
from mdp_lab.reporting.display import Displayed, printable
from mdp_lab.reporting.intervals import across_seeds
from mdp_lab.reporting.tables import ResultTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from deep.sweeps.expansion import Setting

Row: TypeAlias = dict[str, Any]

METRICS = ("return", *CHECKED)
HEADINGS = {
    "return": "return (undiscounted)",
    "j": "exact J",
    "critic_rmse": "exact critic RMSE",
    "sampled_j": "sampled J",
    "sampled_critic_rmse": "sampled critic RMSE",
}
ERRORS_SHOWN = 5


@dataclass(frozen=True, repr=False)
class SweepResults(Displayed):
    """`rows`, `summary` and `curves` are lists of dicts, which `pandas.DataFrame` takes as they are.

    `reused` counts the runs whose records were in the folder `out` already.
    """

    settings: Sequence["Setting"]
    seeds: Sequence[int]
    records: Mapping[str, Record]
    out: Path | None
    reused: int

    @cached_property
    def rows(self) -> list[Row]:
        """One for each run, in the grid's order. A figure that a run does not have is None."""
        rows = []
        for setting in self.settings:
            for seed in self.seeds:
                record = self.records.get(name := setting.run_name(seed), Record())
                status = "failed" if record.error else "finished" if name in self.records else "pending"
                head = {"seed": seed, "status": status, "trained_steps": record.trained_steps}
                figures = {metric: record.final.get(metric) for metric in METRICS}
                rows.append(_cells(setting) | head | figures | {"error": record.error, "run": name})
        return rows

    @property
    def failed(self) -> list[Row]:
        return [row for row in self.rows if row["status"] == "failed"]

    @cached_property
    def summary(self) -> list[Row]:
        """For each setting and metric, the final mean across the seeds that have it, and its interval."""
        return [_cells(setting) | row for setting, rows in self._summaries for row in rows]

    @cached_property
    def curves(self) -> list[Row]:
        """As `summary`, at each `step` along the way."""
        return [_cells(setting) | row for setting, rows in self._curves for row in rows]

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """The curves: a row of panels for each environment, and a line for each setting."""
        from deep.sweeps.curves_picture import draw_curves
        from mdp_lab.plots import save_figure

        lines = [(setting.columns["env"], self._label(setting), rows) for setting, rows in self._curves]
        return save_figure(draw_curves(lines, HEADINGS), path)

    def to_json(self) -> dict[str, Any]:
        out = self.out and str(self.out)
        return {"out": out, "reused": self.reused, "rows": self.rows, "summary": self.summary}

    def __str__(self) -> str:
        metrics = [name for name in HEADINGS if any(row["metric"] == name for row in self.summary)]
        table = []
        for setting, rows in self._summaries:
            seeds = len(self._finished(setting))
            cells = {row["metric"]: _interval(row, seeds) for row in rows}
            head = [setting.columns["env"], self._label(setting), f"{seeds}/{len(self.seeds)}"]
            table.append([*head, *(cells.get(name, "") for name in metrics)])
        lines = [str(ResultTable(["env", "agent", "seeds", *(HEADINGS[name] for name in metrics)], table))]
        counts = Counter(row["status"] for row in self.rows)
        tally = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        earlier = f" ({self.reused:,} from earlier)" if self.reused else ""
        lines.append(f"runs: {tally}{earlier}; means across seeds, with 95% intervals")
        for error, count in Counter(row["error"] for row in self.failed).most_common(ERRORS_SHOWN):
            lines.append(printable(f"{count:,} failed with: {error}"))
        return "\n".join(lines)

    @cached_property
    def _summaries(self) -> list[tuple["Setting", list[Row]]]:
        return [
            (setting, [row for _, row in _across([{0: run.final} for run in self._finished(setting)])])
            for setting in self.settings
        ]

    @cached_property
    def _curves(self) -> list[tuple["Setting", list[Row]]]:
        def rows(setting: "Setting") -> list[Row]:
            return [{"step": at} | row for at, row in _across([run.curve for run in self._finished(setting)])]

        return [(setting, rows(setting)) for setting in self.settings]

    def _finished(self, setting: "Setting") -> list[Record]:
        found = (self.records.get(setting.run_name(seed)) for seed in sorted(self.seeds))
        return [record for record in found if record is not None and record.error is None]

    @cached_property
    def _varied(self) -> dict[str, list[str]]:
        """For each agent, the columns that tell its settings on one environment apart."""
        values: dict[tuple[str, str, str], set[Any]] = defaultdict(set)
        for cells in map(_cells, self.settings):
            for name, value in cells.items():
                values[cells["agent"], cells["env"], name].add(value)
        varied = defaultdict(list)
        for agent, name in dict.fromkeys((key[0], key[2]) for key, seen in values.items() if len(seen) > 1):
            varied[agent].append(name)
        return varied

    def _label(self, setting: "Setting") -> str:
        cells = _cells(setting)
        return " ".join([cells["agent"], *(f"{name}={cells[name]}" for name in self._varied[cells["agent"]])])


def _cells(setting: "Setting") -> Row:
    """Widths as 64x64, and an option that is switched off as it is written in the grid."""

    def cell(value: object) -> object:
        text = "x".join(map(str, value)) if isinstance(value, tuple) else value
        return "none" if value is None or value == () else text

    return {name: cell(value) for name, value in setting.columns.items()}


def _across(curves: Sequence[Mapping[int, Mapping[str, float]]]) -> Iterator[tuple[int, Row]]:
    """Each step's and metric's interval. Those with equally many seeds are resampled in one call."""
    samples: dict[tuple[str, int], list[float]] = defaultdict(list)
    for curve in curves:
        for step, figures in curve.items():
            for metric, value in figures.items():
                samples[metric, step].append(value)
    found = {}
    for seeds in {len(sample) for sample in samples.values()}:
        keys = [key for key, sample in samples.items() if len(sample) == seeds]
        for key, *ends in zip(keys, *across_seeds(np.transpose([samples[key] for key in keys])), strict=True):
            mean, low, high = (float(end) if math.isfinite(end) else None for end in ends)
            found[key] = {"metric": key[0], "seeds": seeds, "mean": mean, "low": low, "high": high}
    return ((key[1], found[key]) for key in sorted(found))


def _interval(row: Row, seeds: int) -> str:
    ends = "" if row["low"] is None else f" [{row['low']:.3g}, {row['high']:.3g}]"
    return f"{row['mean']:.3g}{ends}" + ("" if row["seeds"] == seeds else f" of {row['seeds']} seeds")
