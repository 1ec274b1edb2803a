"""Matrices that carry a bound on the error of each entry, and the certified sum X = C + M^T X M.

If T > 0 and T - M^T T M >= m I > 0, the sum converges, and its error lies between -e T and e T, where e is
the norm of the residual over m. Each coordinate is first put in units of its own size, so that a small entry
is as accurate as a large one.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mdp_lab.arrays import Floats
from mdp_lab.exact.bellman import length
from mdp_lab.exact.errors import Uncertified
from mdp_lab.exact.linear.series import ROUNDOFF, USELESS

DOUBLINGS = 64


@dataclass(frozen=True, eq=False)
class Bounded:
    """No entry of `x` is further than that of `error` from what exact arithmetic would give."""

    x: Floats
    error: Floats

    @classmethod
    def exactly(cls, x: ArrayLike) -> Self:
        array = np.asarray(x, dtype=np.float64)
        return cls(array, np.zeros_like(array))

    @property
    def T(self) -> "Bounded":
        return Bounded(self.x.T, self.error.T)

    def __getitem__(self, index: Any) -> "Bounded":
        return Bounded(self.x[index], self.error[index])

    def __add__(self, other: "Bounded") -> "Bounded":
        total = self.x + other.x
        return Bounded(total, self.error + other.error + ROUNDOFF * np.abs(total))

    def __mul__(self, factor: float | Floats) -> "Bounded":
        """The factor may itself be a few roundings off."""
        return Bounded(self.x * factor, (self.error + 4 * ROUNDOFF * np.abs(self.x)) * np.abs(factor))

    def __matmul__(self, other: "Bounded") -> "Bounded":
        mine, theirs = np.abs(self.x), np.abs(other.x)
        rounding = self.x.shape[-1] * ROUNDOFF * mine
        return Bounded(
            self.x @ other.x, (self.error + rounding) @ (theirs + other.error) + mine @ other.error
        )

    def dot(self, other: "Bounded") -> "Bounded":
        """The sum of the products of the entries."""
        return Bounded(self.x.ravel(), self.error.ravel()) @ Bounded(other.x.ravel(), other.error.ravel())


def lyapunov(step: Bounded, each: Bounded, what: str) -> Bounded:
    """The sum over t of (step^T)^t each step^t, or `Uncertified`."""
    with np.errstate(all="ignore"):
        rough, reach = _doubling(step.x, each.x), np.abs(step.x) + step.error
        # An entry that cancels to 0 still has the rounding of its parts.
        sizes = (
            np.abs(np.diag(rough)) + np.diag(each.error) / ROUNDOFF + np.abs(np.diag(rough)) @ step.error**2
        )
        for _ in sizes:
            sizes = np.where(sizes > 0, sizes, sizes @ reach**2)
        used = np.flatnonzero(sizes != 0)  # Nothing leads from the others to any cost, so they are exactly 0.
        total, block = Bounded.exactly(np.zeros_like(rough)), np.ix_(used, used)
        if len(used):
            unit = np.exp2(np.round(np.log2(sizes[used]) / 2))
            found = _certified(
                step[block] * (unit[:, None] / unit), each[block] * (1 / unit) * (1 / unit[:, None])
            )
            is_useful = np.diag(found.error).max() <= USELESS
            found = found * unit * unit[:, None]
            if not (is_useful and np.isfinite(found.x).all()):
                raise Uncertified(
                    f"the {what} cannot be certified: the closed loop is too close to diverging, "
                    "or its numbers too large, for double precision"
                )
            total.x[block], total.error[block] = found.x, found.error
    return total


def _certified(step: Bounded, each: Bounded) -> Bounded:
    def solve(b: Bounded) -> tuple[Floats, float]:
        """The sum for b, and a bound on the norm of its residual."""
        x = Bounded.exactly(_doubling(step.x, b.x))
        residual = b + step.T @ x @ step + Bounded.exactly(-x.x)
        return x.x, length(np.abs(residual.x) + residual.error)

    (x, missed), (t, shortfall) = solve(each), solve(Bounded.exactly(np.eye(len(step.x))))
    if not (shortfall < 1 and np.linalg.eigvalsh(t)[0] > 0):
        return Bounded(x, np.full_like(x, np.inf))
    root = np.sqrt(np.diag(t))
    return Bounded(x, missed / (1 - shortfall) * np.outer(root, root))


def _doubling(step: Floats, total: Floats) -> Floats:
    """Each round sums twice as many terms (Smith, 1968)."""
    for _ in range(DOUBLINGS):
        longer = total + step.T @ total @ step
        if np.array_equal(longer, total) and np.abs(step).max() < 1:
            break
        total, step = longer, step @ step
    return (total + total.T) / 2
