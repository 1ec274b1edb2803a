"""What every check returns, whatever its source of truth."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from mdp_lab.checking.diagnosis import Diagnosis
from mdp_lab.reporting.display import printable
from mdp_lab.reporting.intervals import Interval
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet, Tabular

if TYPE_CHECKING:
    from matplotlib.figure import Figure

JSON_VERSION = 2
NO_FIGURES = "version", "diagnosis", "intervals", "update"
MARGIN = 9
UNKNOWN = Interval(math.nan, math.nan, math.nan)
AS_LOGGED = "undiscounted and within the limit, as logs show it"


class Findings(Protocol):
    """More lines for a report, as `str` gives them, from a check that is particular to one kind of agent."""

    def to_json(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CheckReport(Tabular, ABC):
    """A policy and a critic beside the truth. A part that cannot be had is None, and `left_out` says why.

    A subclass is one `kind` of truth. It gives its own lines, JSON keys and picture, and either `j` and
    `rmse` or their `intervals`.
    """

    kind: ClassVar[str]
    costly_points: ClassVar[tuple[str, ...]] = ()

    name: str
    gamma: float
    should_equal: str  # What the critic is compared with, such as "V" or "Q*".
    time_limit: int | None = None
    intervals: dict[str, Interval[float]] = field(default_factory=dict)  # Of the figures that have one.
    findings: Findings | None = None
    sample_update: Callable[[], Tabular] | None = None  # Its ValueError says why it cannot.
    notes: tuple[str, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def j(self) -> float:
        """The policy's expected discounted return from the start, with no time limit. NaN if unknown."""
        return self.intervals.get("j", UNKNOWN).mean

    @property
    def rmse(self) -> float:
        """The critic's error, weighted by visits. NaN if there is no critic, or it could not be checked."""
        return self.intervals.get("critic_rmse", UNKNOWN).mean

    @property
    def faults(self) -> tuple[str, ...]:
        """The names of the known faults at whose fixed point the critic sits."""
        return ()

    @property
    @abstractmethod
    def diagnosis(self) -> Diagnosis:
        """What limits the agent, the figure that shows it, and what to try."""

    @cached_property
    def update(self) -> Tabular | None:
        """What a copy of the agent's own learner does with fresh batches. It is sampled when first read."""
        try:
            return self.sample_update() if self.sample_update else None
        except ValueError as error:
            self.left_out["update"] = str(error)
            return None

    def __getstate__(self) -> dict[str, Any]:
        """The copy of the agent stays behind, as its environment may not pickle."""
        return vars(self) | {"update": self.update, "sample_update": None}

    def curve_points(self, kept: Container[str] | None = None) -> dict[str, float]:
        """The few figures that are cheap enough to follow during training, where they are defined.

        Those that cost a solve of their own are worked out only if they are to be `kept`. None is all.
        """
        costly = {name: getattr(self, name) for name in self.costly_points if kept is None or name in kept}
        found = self._followed() | costly
        return {name: x for name, x in found.items() if x is not None and math.isfinite(x)}

    def _json(self) -> dict[str, Any]:
        """Every figure of the report and the tables behind it, as dicts, lists and numbers."""
        return {
            "version": JSON_VERSION,
            "kind": self.kind,
            "model": self.name,
            "gamma": self.gamma,
            "time_limit": self.time_limit,
            "should_equal": self.should_equal,
            "j": None if math.isnan(self.j) else self.j,
            "rmse": None if math.isnan(self.rmse) else self.rmse,
            "diagnosis": self.diagnosis.to_json(),
            "faults": list(self.faults),
            "intervals": {name: interval.to_json() for name, interval in self.intervals.items()},
            "findings": self.findings and self.findings.to_json(),
            "update": self.update and self.update.to_json(),
            **self._own_json(),
            "notes": list(self.notes),
            "left_out": dict(self.left_out),  # Last, since working out a part may add to it.
        }

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The critic against the truth. The figure is saved if a path is given."""
        from mdp_lab.plots import save_figure

        return save_figure(self._picture(), path)

    def __str__(self) -> str:
        lines = [
            *str(self.diagnosis).splitlines(),
            "",
            *self._own_lines(),
            *str(self.update or "").splitlines(),
        ]
        lines += [*str(self.findings or "").splitlines(), *section("note", self.notes)]
        lines += section("left out", [f"{part}: {why}" for part, why in self.left_out.items()])
        return "\n".join(map(printable, lines))

    def _sheets(self) -> dict[str, Sheet]:
        """Every single number of `to_json`. Only a sampled one has `low` and `high`."""
        data = {key: part for key, part in self._json().items() if key not in NO_FIGURES}
        figures = {name: UNKNOWN._replace(mean=x) for name, x in _numbers(data)} | self.intervals
        rows = [(name, *figure) for name, figure in figures.items()]
        sheets = {"figures": Sheet.of(ResultTable(("figure", "value", "low", "high"), rows))}
        if self.update is not None:
            (sheets["update"],) = self.update._sheets().values()
        return sheets

    def _page(self) -> list[str | Sheet]:
        return [str(self), self._sheets()["figures"]]

    def _heading(self, policy: str, cut_share: float | None, clock: str = "no time limit") -> str:
        line = "   ".join(filter(None, [self.name, f"gamma {self.gamma:.10g}", policy, clock]))
        if self.time_limit is None or cut_share is None:
            return line
        return f"{line} (in play, {cut_share:.1%} of episodes reach the limit of {self.time_limit:,})"

    def _followed(self) -> dict[str, float | None]:
        return {"j": self.j, "critic_rmse": self.rmse}

    @abstractmethod
    def _own_lines(self) -> Iterable[str]: ...

    @abstractmethod
    def _own_json(self) -> dict[str, Any]: ...

    @abstractmethod
    def _picture(self) -> "Figure": ...


def _numbers(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, part in data.items():
        if isinstance(part, dict):
            yield from _numbers(part, f"{prefix}{key}.")
        elif isinstance(part, int | float) and not isinstance(part, bool):
            yield prefix + key, float(part)


def section(name: str, lines: Iterable[str]) -> list[str]:
    """The name in the margin of the first line."""
    return [f"{'' if index else name:<{MARGIN - 1}} {line}" for index, line in enumerate(lines)]
