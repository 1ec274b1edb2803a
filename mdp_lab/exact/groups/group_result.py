"""What is known of one group's gradient."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.estimators.groups import Group
from mdp_lab.exact.gradients.episode import GradientMoments
from mdp_lab.model.mdp import MDP
from mdp_lab.reporting.display import number, printable
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet

SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupMoments(GradientMoments):
    """The moments of one group's gradient. So `alignment(n)` and `mse(n)` are those of n groups.

    The arrays have an entry for each of the states `starts`. `start_values` is the mean return of episodes
    played from there. `start_weights` is how much of that start's own true gradient the mean update holds:
    1 if it is unbiased, and NaN where that gradient is 0. `start_silent` is the share of its groups whose
    weights are all 0, or NaN if the returns cannot be listed.
    """

    mdp: MDP
    group: Group
    starts: Ints
    start_values: Floats
    start_weights: Floats
    start_silent: Floats

    @property
    def silent(self) -> float:
        """The share of all groups that give no signal."""
        return float(self.mdp.initial[self.starts] @ self.start_silent)

    def table(self, most: int | None = None) -> ResultTable:
        """A row for each start, or for the `most` that are evenly spread from the hardest to the easiest."""
        count, title = len(self.starts), ""
        kept = np.arange(count)
        if most is not None and most < count:
            kept = np.argsort(self.start_values)[np.linspace(0, count - 1, most).round().astype(int)]
            title = f"{most} of {count:,} starts"
        columns = self.mdp.initial[self.starts], self.start_values, self.start_weights, self.start_silent
        rows = [(self.mdp.state_label(self.starts[k]), *(float(x[k]) for x in columns)) for k in kept]
        return ResultTable(("start", "probability", "mean return", "weight", "silent"), rows, title)

    def _json(self) -> dict[str, Any]:
        starts = self.table()
        return {
            "estimator": self.group.name,
            "size": self.group.size,
            "mean": self.mean.tolist(),
            "truth": self.truth.tolist(),
            "variance": self.variance,
            "bias": self.bias,
            "cosine": self.cosine,
            "silent": self.silent,
            "starts": [dict(zip(starts.header, row, strict=True)) for row in starts.rows],
        }

    def _sheets(self) -> dict[str, Sheet]:
        starts = Sheet.of(self.table()).columns
        return {
            "starts": Sheet({**starts, "start": self.mdp.state_axis.take(self.starts)})
        } | super()._sheets()

    def _page(self) -> list[str | Sheet]:
        return [self._heading(), Sheet.of(self.table(SHOWN))]

    def _heading(self) -> str:
        heading = f"{printable(self.group.name)} in groups of {self.group.size}: silent {number(self.silent)}"
        return f"{heading}\n{super().__str__()}"

    def __str__(self) -> str:
        return f"{self._heading()}\n{self.table(SHOWN)}"
