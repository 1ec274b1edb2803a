"""Least squares within groups of rows, for relations that hold exactly or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints

RELATIVE_ERROR = 3e-4  # Of a number that float32 has carried through a network, a sum and a derivative.
LEAST_SPARE = 12  # Rows beyond the unknowns that must agree before a relation is believed.


@dataclass(frozen=True, eq=False)
class Fit:
    """Each row has its group's `weights`, and in `spare` its group's agreeing rows less its unknowns."""

    weights: Floats
    fitted: Floats
    agrees: Bools
    spare: Floats
    total_spare: int

    @property
    def is_exact(self) -> bool:
        return bool(self.agrees.all()) and self.total_spare >= LEAST_SPARE

    def typical(self, feature: int) -> float:
        return float(np.median(self.weights[self.spare >= min(1, self.spare.max()), feature]))


def allowance(actual: Floats) -> float:
    return RELATIVE_ERROR * float(np.sqrt(np.mean(actual**2))) if len(actual) else 0.0


def solve(
    actual: Floats,
    features: Sequence[Floats],
    groups: Ints | None = None,
    *,
    among: Bools | None = None,
    robust: bool = False,
) -> Fit:
    """Fit on the rows `among`. If `robust`, weigh the rows that do not fit ever less, until they drop out."""
    x = np.column_stack(features).astype(float)
    groups = np.zeros(len(actual), int) if groups is None else np.unique(groups, return_inverse=True)[1]
    count, width, allowed = int(groups.max(initial=0)) + 1, x.shape[1], allowance(actual)

    def sums(values: Floats) -> Floats:
        return np.stack([np.bincount(groups, column, count) for column in values.T], -1)

    sizes = np.sqrt(sums(x**2))[groups] + 1e-30
    x /= sizes
    products = (x[:, :, None] * x[:, None, :]).reshape(len(x), width**2)
    trust = base = np.ones(len(actual)) if among is None else among.astype(float)
    for reach in allowed * 2.0 ** np.arange(11, -3, -0.5) if robust else [0]:
        gram = sums(products * trust[:, None]).reshape(count, width, width) + 1e-12 * np.eye(width)
        weights = np.linalg.solve(gram, sums(x * (trust * actual)[:, None])[..., None])[groups, :, 0]
        fitted = (x * weights).sum(1)
        trust = base / (1 + ((actual - fitted) / (reach + 1e-30)) ** 2) ** 2
    agrees = np.abs(actual - fitted) <= allowed
    spare = np.bincount(groups, agrees, count) - (sums(x**2) > 0).sum(1)
    return Fit(weights / sizes, fitted, agrees, spare[groups], int(spare.clip(0).sum()))
