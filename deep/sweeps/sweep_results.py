"""What a sweep found: a row for each run, and means across seeds with their intervals."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from deep.configs.rate_schedules import as_saved, checked_rate
from deep.sweeps.job import CHECKED, Record
from deep.sweeps.seed_statistics import interquartile_mean, paired_difference
from mdp_lab.reporting.display import printable
from mdp_lab.reporting.intervals import Interval, across_seeds
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.validation import one_of, shown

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
RATES = "lr", "critic_lr"
ERRORS_SHOWN = 5
SEEDS_SHOWN = 11
SCORES = "j", "sampled_j", "return"  # Settings are compared by the first that all on an environment have.


@dataclass(frozen=True, repr=False)
class SweepResults(Tabular):
    """`rows`, `summary`, `differences`, `curves` and `seed_curves` are lists of dicts, as pandas takes them.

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
        """For each setting and metric, the final mean and interquartile mean across seeds, with intervals."""
        found = []
        for setting, rows in self._summaries:
            for row in rows:
                values = list(self._finals(setting, row["metric"]).values())
                iqm = _ends(interquartile_mean(values), "iqm", "iqm_low", "iqm_high")
                found.append(_cells(setting) | row | iqm | {"min": min(values), "max": max(values)})
        return found

    @cached_property
    def differences(self) -> list[Row]:
        """For each setting and metric, its mean less that of the first setting on the same environment."""
        found = []
        for first, *others in self._by_env:
            for setting, metric in itertools.product(others, METRICS):
                finals = self._finals(setting, metric), self._finals(first, metric)
                if seeds := len(finals[0].keys() & finals[1].keys()):
                    head = {"baseline": self._label(first), "metric": metric, "seeds": seeds}
                    found.append(_cells(setting) | head | _ends(paired_difference(*finals)))
        return found

    def difference(self, one: Row, other: Row, metric: str | None = None) -> Interval[float]:
        """The final mean of one setting less another's. Each is picked by some cells, as {"lr": 0.01}."""
        settings = [self._picked(one), self._picked(other)]
        metric = metric or self._score(settings)
        one_of(metric, "metric", *METRICS)
        first, second = (self._finals(setting, metric) for setting in settings)
        if not first.keys() & second.keys():
            raise ValueError(f"no seed has a {metric} in both settings")
        return paired_difference(first, second)

    @cached_property
    def curves(self) -> list[Row]:
        """As `summary`, at each `step` along the way."""
        return [_cells(setting) | row for setting, rows in self._curves for row in rows]

    @cached_property
    def seed_curves(self) -> list[Row]:
        """Each run's `value` of each metric, at each `step`."""
        return [
            _cells(setting) | {"seed": seed, "metric": metric, "step": step, "value": value}
            for setting in self.settings
            for seed, run in self._finished(setting).items()
            for step, figures in run.curve.items()
            for metric, value in figures.items()
        ]

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """The curves: a row of panels for each environment, with a line for each setting and each seed."""
        from deep.sweeps.curves_picture import Curves, draw_curves
        from mdp_lab.plots import save_figure

        lines = []
        for setting, rows in self._curves:
            seeds = [run.curve for run in self._finished(setting).values()]
            lines.append((setting.columns["env"], self._label(setting), Curves(rows, seeds)))
        return save_figure(draw_curves(lines, HEADINGS), path)

    def _json(self) -> dict[str, Any]:
        out = self.out and str(self.out)
        tables = {"rows": self.rows, "summary": self.summary, "differences": self.differences}
        return {"out": out, "reused": self.reused, **tables}

    def _sheets(self) -> dict[str, Sheet]:
        names = "rows", "summary", "differences", "curves", "seed_curves"
        return {name: Sheet.of_records(getattr(self, name), labels=0) for name in names}

    def _page(self) -> list[str | Sheet]:
        return [*map(Sheet.of, self._tables()), self._tally()]

    def __str__(self) -> str:
        gap = "\n\n" if len(self.seeds) > 1 else "\n"
        return gap.join([*map(str, self._tables()), self._tally()])

    def _tables(self) -> list[ResultTable]:
        metrics = [name for name in HEADINGS if any(row["metric"] == name for row in self.summary)]
        table = []
        for setting, rows in self._summaries:
            seeds = len(self._finished(setting))
            cells = {row["metric"]: _interval(row, seeds) for row in rows}
            head = [setting.columns["env"], self._label(setting), f"{seeds}/{len(self.seeds)}"]
            table.append([*head, *(cells.get(name, "") for name in metrics)])
        means = ResultTable(["env", "agent", "seeds", *(HEADINGS[name] for name in metrics)], table)
        comparisons = map(self._comparison, self._by_env if len(self.seeds) > 1 else [])
        return [means, *(table for table in comparisons if table.rows)]

    def _tally(self) -> str:
        counts = Counter(row["status"] for row in self.rows)
        tally = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        earlier = f" ({self.reused:,} from earlier)" if self.reused else ""
        lines = [f"runs: {tally}{earlier}; means across seeds, with 95% intervals"]
        if any(row["seeds"] > 1 and None in (row["low"], row["iqm_low"]) for row in self.summary):
            lines.append("seeds that agree give no interval: they do not show how far off another could be")
        for error, count in Counter(row["error"] for row in self.failed).most_common(ERRORS_SHOWN):
            lines.append(printable(f"{count:,} failed with: {error}"))
        return "\n".join(lines)

    def _comparison(self, settings: list["Setting"]) -> ResultTable:
        metric, rows = self._score(settings), []
        first = self._finals(settings[0], metric)
        for setting in settings:
            if finals := self._finals(setting, metric):
                is_paired = setting is not settings[0] and finals.keys() & first.keys()
                gap = _text(_ends(paired_difference(finals, first))) if is_paired else ""
                values = sorted(finals.values())
                rows.append(
                    [self._label(setting), _text(_ends(interquartile_mean(values))), gap, _each(values)]
                )
        seeds = "each seed" if len(self.seeds) <= SEEDS_SHOWN else "the seeds' deciles"
        header = ["agent", "interquartile mean", f"mean, less that of {self._label(settings[0])}", seeds]
        return ResultTable(header, rows, f"{HEADINGS[metric]} on {settings[0].columns['env']}")

    def _score(self, settings: list["Setting"]) -> str:
        ran = [setting for setting in settings if self._finished(setting)]
        return next((name for name in SCORES if all(self._finals(one, name) for one in ran)), SCORES[-1])

    def _picked(self, cells: Row) -> "Setting":
        wanted = {name: _cell(_as_in_column(name, value)) for name, value in cells.items()}
        found = [setting for setting in self.settings if wanted.items() <= _cells(setting).items()]
        if len(found) != 1:
            columns = ", ".join(self.settings[0].columns)
            raise ValueError(f"{shown(cells)} fits {len(found)} settings, not one; the columns are {columns}")
        return found[0]

    def _finals(self, setting: "Setting", metric: str) -> dict[int, float]:
        runs = self._finished(setting).items()
        return {seed: run.final[metric] for seed, run in runs if metric in run.final}

    @cached_property
    def _by_env(self) -> list[list["Setting"]]:
        groups = defaultdict(list)
        for setting in self.settings:
            groups[setting.columns["env"]].append(setting)
        return list(groups.values())

    @cached_property
    def _summaries(self) -> list[tuple["Setting", list[Row]]]:
        def rows(setting: "Setting") -> list[Row]:
            return [row for _, row in _across([{0: run.final} for run in self._finished(setting).values()])]

        return [(setting, rows(setting)) for setting in self.settings]

    @cached_property
    def _curves(self) -> list[tuple["Setting", list[Row]]]:
        def rows(setting: "Setting") -> list[Row]:
            curves = [run.curve for run in self._finished(setting).values()]
            return [{"step": at} | row for at, row in _across(curves)]

        return [(setting, rows(setting)) for setting in self.settings]

    def _finished(self, setting: "Setting") -> dict[int, Record]:
        found = ((seed, self.records.get(setting.run_name(seed))) for seed in sorted(self.seeds))
        return {seed: record for seed, record in found if record is not None and record.error is None}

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
    return {name: _cell(value) for name, value in setting.columns.items()}


def _as_in_column(name: str, value: object) -> object:
    """A schedule has many spellings, and its column holds the one that is saved."""
    return as_saved(checked_rate(value, name)) if name in RATES and value not in (None, "none") else value


def _cell(value: object) -> object:
    """Widths as 64x64, and an option that is switched off as it is written in the grid."""
    if isinstance(value, tuple | list):
        return "x".join(map(str, value)) or "none"
    return "none" if value is None else value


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
            found[key] = {"metric": key[0], "seeds": seeds} | _ends(ends)
    return ((key[1], found[key]) for key in sorted(found))


def _ends(interval: Sequence[float], *names: str) -> Row:
    values = (float(end) if math.isfinite(end) else None for end in interval)
    return dict(zip(names or Interval._fields, values, strict=True))


def _each(ordered: list[float]) -> str:
    if len(ordered) > SEEDS_SHOWN:
        ordered = np.quantile(ordered, np.linspace(0, 1, SEEDS_SHOWN), method="nearest").tolist()
    return " ".join(f"{value:.3g}" for value in ordered)


def _text(row: Row) -> str:
    return f"{row['mean']:.3g}" + ("" if row["low"] is None else f" [{row['low']:.3g}, {row['high']:.3g}]")


def _interval(row: Row, seeds: int) -> str:
    return _text(row) + ("" if row["seeds"] == seeds else f" of {row['seeds']} seeds")
