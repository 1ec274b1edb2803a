"""The returns of an evaluation."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.reporting.intervals import Interval, cautious_interval
from mdp_lab.reporting.tabular import Sheet, Tabular


@dataclass(frozen=True, repr=False, eq=False)
class Score(Tabular):
    """Each episode's undiscounted return and length. `low` and `high` are the mean's 95% interval."""

    returns: Floats
    lengths: Ints
    notes: tuple[str, ...] = ()

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def low(self) -> float:
        return self.interval.low

    @property
    def high(self) -> float:
        return self.interval.high

    @cached_property
    def interval(self) -> Interval[float]:
        """Equal returns do not rule out others, so it allows for one that differs by their size."""
        if len(self.returns) == 1:
            return Interval(self.mean, -math.inf, math.inf)
        unseen = (abs(self.mean) or math.inf) if self._are_equal else 0.0
        return cautious_interval(self.returns, unseen=unseen)

    def _json(self) -> dict[str, Any]:
        ends = self.interval.to_json()
        episodes = {"returns": self.returns.tolist(), "lengths": self.lengths.tolist()}
        return {"mean": self.mean, "low": ends["low"], "high": ends["high"], **episodes, "notes": self.notes}

    def _sheets(self) -> dict[str, Sheet]:
        episodes = np.arange(len(self.returns))
        return {"episodes": Sheet({"episode": episodes, "return": self.returns, "length": self.lengths})}

    def _page(self) -> list[str | Sheet]:
        return [str(self), *self._sheets().values()]

    def __str__(self) -> str:
        count = len(self.returns)
        lines = [f"return {self.interval} (undiscounted mean of {count:,} episodes, with its 95% interval)"]
        if count > 1 and self._are_equal:
            lines.append("note: all returns were equal, and the interval allows for a rare one that is not")
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])

    @property
    def _are_equal(self) -> bool:
        return bool(np.ptp(self.returns) <= 1e-9 * abs(self.mean))
