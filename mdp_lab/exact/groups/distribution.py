"""The distribution of the return, where it has finitely many values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.groups.paths import Paths
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.model.policies import as_policy
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet, Tabular

SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class ReturnDistribution(Tabular):
    """The `values` that the discounted return takes, in rising order, and their `probabilities`."""

    values: Floats
    probabilities: Floats

    @property
    def mean(self) -> float:
        return float(self.probabilities @ self.values)

    @property
    def variance(self) -> float:
        return float(self.probabilities @ (self.values - self.mean) ** 2)

    def table(self, most: int | None = None) -> ResultTable:
        """Every value, or the `most` likely ones."""
        kept = np.sort(np.argsort(-self.probabilities, kind="stable")[:most])
        title = f"the return: mean {self.mean:.6g}   variance {self.variance:.6g}"
        if len(kept) < len(self.values):
            title += f"   the likeliest {len(kept)} of {len(self.values):,} values"
        rows = list(zip(self.values[kept].tolist(), self.probabilities[kept].tolist(), strict=True))
        return ResultTable(("return", "probability"), rows, title, digits=6)

    def _sheets(self) -> dict[str, Sheet]:
        return {"values": Sheet({"return": self.values, "probability": self.probabilities})}

    def _page(self) -> list[Sheet]:
        return [Sheet.of(self.table(SHOWN))]

    def _json(self) -> dict[str, Any]:
        return {"values": self.values.tolist(), "probabilities": self.probabilities.tolist()}

    def __str__(self) -> str:
        return str(self.table(SHOWN))


def return_distribution(mdp: MDP, policy: Any) -> ReturnDistribution:
    """The exact distribution of an episode's discounted return, from the model's start.

    >>> bandit = MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1, [1, 0], True)
    >>> return_distribution(bandit, [[0.9, 0.1]]).probabilities.tolist()
    [0.1, 0.9]
    """
    require_mdp(mdp)
    table = as_policy(mdp, policy)
    try:
        paths = Paths(mdp, table > 0, returns_only=True)
    except TooLargeError as error:
        raise TooLargeError(f"{error}. sample_returns gives estimates with intervals") from None
    values, index = np.unique(paths.returns, return_inverse=True)
    chances = paths.visits(table, mdp.initial[paths.starts])[paths.endings]
    return ReturnDistribution(values, np.asarray(np.bincount(index, chances), np.float64))
