"""Every linear solve: the sum x = b + M b + M^2 b + ..., with a proof of how far off it can be.

If t > 0 and (I - |M|) t >= m > 0, the series converges, and no entry of x is off by more than max(t) / m
times the largest residual. The proof never looks at how x was found, so the methods are free to be heuristic.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.exact import graphs
from mdp_lab.exact.linear.convergence import endless_classes, lifetime
from mdp_lab.exact.linear.methods import SMALL, Matrix, Methods

ROUNDOFF = 2.0**-53 * 1.01  # Of one operation, with room for the second-order terms of a long sum.
UNDERFLOW = 1e-305  # Below this, rounding errors stop being relative.
TOLERANCE = 1e-12  # The error bound to aim for, relative to the largest entry.
USELESS = 1e-3  # A relative bound above this is no answer.
CLEAR_LEAK = 1e-4  # When every row loses this much, t = 1 is a good certificate, and free.
PLAIN_END = 1e-9  # A sum that loses this much in each step, on average, is far from endless to rounding.
LOPSIDED = 1e5  # Beside an entry of b this many times the smaller ones, their sums need more rounds.
POLISHES = 30  # Each gains some ten digits.


@dataclass(frozen=True, eq=False)
class Solution:
    """`x` is inf where the sum diverges. `error_bound` covers the rest, and is inf if nothing was proved."""

    x: Floats
    error_bound: float


class Series:
    """Sums of M^k b for one square matrix, with no repeated entries, and any number of right-hand sides.

    Convergence means absolute convergence. `magnitude` is |M|, needed only if terms of both signs were merged
    into one entry. `entry_error` bounds the error already in each entry, relative to its magnitude.

    >>> Series(csr_array([[0.5, 0.0], [0.0, 1.0]])).solve(np.array([[1.0, 1.0], [0.0, 1.0]])).x
    array([[ 2.,  2.],
           [ 0., inf]])
    """

    def __init__(self, matrix: Matrix, magnitude: Matrix | None = None, entry_error: float = 0.0) -> None:
        magnitude = _absolute(matrix) if magnitude is None else magnitude
        self._matrix, self._magnitude, self._graph = matrix, magnitude, magnitude
        self.methods = Methods(matrix)
        self._rounding = entry_error + (int(_terms(magnitude, axis=1).max()) + 2) * ROUNDOFF
        self._leak = 1 - float((magnitude @ np.ones(matrix.shape[0])).max()) * (1 + self._rounding)
        self.endless = np.zeros(matrix.shape[0], dtype=bool)
        # For a small matrix, a proof that no class is endless costs less than a search for one.
        if self._leak <= 0 and not (isinstance(matrix, np.ndarray) and self.amplification < 1 / PLAIN_END):
            self._drop_endless(csr_array(matrix), csr_array(magnitude))

    def _drop_endless(self, matrix: csr_array, magnitude: csr_array) -> None:
        self.endless, signed = endless_classes(magnitude, self._rounding), self._magnitude is not self._matrix
        if self.endless.any():
            self._matrix = _without(matrix, self.endless)
            self._magnitude = _without(magnitude, self.endless) if signed else self._matrix
            self.methods = Methods(self._matrix)
            for of_the_whole in "amplification", "lifetime", "_absolute_methods":
                vars(self).pop(of_the_whole, None)

    def solve(self, b: Floats, transpose: bool = False, guess: Floats | None = None) -> Solution:
        """The sum for b, [n] or [n, K]. With `transpose`, the bound covers each column's total error."""
        b = np.asarray(b, dtype=np.float64)
        if not self.endless.any() and np.isfinite(b).all():
            return self._sum(b, transpose, guess)
        diverges = self._diverges(b.reshape(len(b), -1), transpose).reshape(b.shape)
        # A guess would leave rounding errors on the loops that pay nothing, which are worth exactly 0.
        solution = self._sum(np.where(diverges, 0.0, b), transpose, None)
        return Solution(np.where(diverges, np.inf, solution.x), solution.error_bound)

    @cached_property
    def amplification(self) -> float:
        """A proved bound on the norm of (I - |M|)^-1, leaving out the classes that diverge; or inf."""
        by_rows = 1 / self._leak if self._leak > 0 else np.inf
        if self._leak >= CLEAR_LEAK:
            return by_rows
        t, margin = self.lifetime
        return min(by_rows, float(t.max() / margin.min())) if t.min() > 0 and margin.min() > 0 else by_rows

    @cached_property
    def lifetime(self) -> tuple[Floats, Floats]:
        """t, roughly the sum of |M|^k 1, and a lower bound on (I - |M|) t."""
        return lifetime(self._magnitude, self._absolute_methods, self._rounding)

    @cached_property
    def _absolute_methods(self) -> Methods:
        return self.methods if self._magnitude is self._matrix else Methods(self._magnitude)

    def _sum(self, b: Floats, transpose: bool, guess: Floats | None) -> Solution:
        solution = self._refine(b, transpose, guess)
        if solution.error_bound == np.inf and self._leak < -0.01:
            return self._rescaled(b, transpose)
        if b.ndim == 1 and len(b) > SMALL and solution.error_bound < np.inf and _is_lopsided(b):
            return self._polished(b, transpose, solution.x) or solution
        return solution

    def _polished(self, b: Floats, transpose: bool, x: Floats) -> Solution | None:
        """Iterative methods stop at a share of the largest entry. Go on, for the sake of the small ones."""
        matrix, magnitude = (part.T if transpose else part for part in (self._matrix, self._magnitude))
        with np.errstate(all="ignore"):
            for _ in range(POLISHES):
                left = b + matrix @ x - x
                own = np.abs(b) + magnitude @ np.abs(x) + np.abs(x)
                left[np.abs(left) <= 4 * self._rounding * own] = 0
                if np.abs(left).max() <= TOLERANCE / self.amplification * _lower_decile(b):
                    break
                x = x + self.methods.solve(left, TOLERANCE, TOLERANCE, transpose)
        solution = self._refine(b, transpose, x)
        return solution if solution.error_bound < np.inf else None

    def _rescaled(self, b: Floats, transpose: bool) -> Solution:
        """Weights above 1 can make some entries of x vast. In units of its own rough size, each is tame."""
        given = np.abs(b.reshape(len(b), -1)).max(axis=1)
        given += given.max() * 1e-30
        with np.errstate(all="ignore"):
            rough = np.abs(self._absolute_methods.solve(given, TOLERANCE, TOLERANCE, transpose))
            unit = np.exp2(np.ceil(np.log2(np.maximum(rough, given))))  # Powers of 2 scale without rounding.
        if not np.isfinite(unit).all():
            return Solution(np.zeros_like(b), np.inf)
        matrix, magnitude = (
            csr_array(diags_array(1 / unit) @ csr_array(part.T if transpose else part) @ diags_array(unit))
            for part in (self._matrix, self._magnitude)
        )
        series = Series(matrix, magnitude, self._rounding)
        solution = series._refine((b.T / unit).T, False, None)
        bound = solution.error_bound * float(unit.sum() if transpose else unit.max())
        return Solution((solution.x.T * unit).T, np.inf if series.endless.any() else bound)

    def _refine(self, b: Floats, transpose: bool, guess: Floats | None) -> Solution:
        """Correct x by its residual until the bound is small, or is mostly rounding."""
        matrix = self._matrix.T if transpose else self._matrix
        norm = (np.add if transpose else np.maximum).reduce
        with np.errstate(all="ignore"):
            given = norm(np.abs(b))
            if not given.any() or self.amplification == np.inf:
                return Solution(np.zeros_like(b), np.inf if given.any() else 0.0)
            aim = TOLERANCE / self.amplification
            relative = max(aim, self._rounding) / 2
            x, residual, reduction = np.zeros_like(b), b, relative / 2
            trial = self.methods.solve(b, reduction, relative, transpose) if guess is None else guess
            bound, scale, least_excess = given + np.inf, given, np.inf
            while True:
                left = b + matrix @ trial - trial
                size, missed = norm(np.abs(trial)), norm(np.abs(left))
                noise = self._noise(trial, size, given, transpose)
                excess = float((missed / np.maximum(noise, aim * size)).max())
                if excess < least_excess / 2:
                    x, residual, least_excess, reduction = trial, left, excess, 0.25 / max(excess, 1)
                    bound, scale = self.amplification * (missed + noise), np.maximum(size, given)
                    if excess <= 1:
                        break
                elif least_excess < 8 or np.isinf(size).any() or not self.methods.escalate():
                    break
                trial = x + self.methods.solve(residual, reduction, relative, transpose)
            useful = (bound <= USELESS * scale + 2 * UNDERFLOW * self.amplification).all()
        return Solution(x, float(bound.max()) if useful else np.inf)

    def _noise(self, x: Floats, size: Floats, given: Floats, transpose: bool) -> Floats:
        """The most that rounding, in M and in the residual's own arithmetic, can hide of the residual."""
        if transpose:
            fan_in = _terms(self._magnitude, axis=0)
            carried = (self._rounding + ROUNDOFF * fan_in) @ (self._magnitude.T @ np.abs(x))
        elif self._leak > -1:
            carried = self._rounding * (1 - self._leak) * size
        else:
            carried = self._rounding * (self._magnitude @ np.abs(x)).max(axis=0)
        noise: Floats = carried + 2 * ROUNDOFF * (size + given) + UNDERFLOW
        return noise

    def _diverges(self, b: Floats, transpose: bool) -> Bools:
        """Where a path leads to an infinite b, or through an endless class to a b that is not 0."""
        forward, backward = csr_array(self._graph), csr_array(self._graph.T)
        if transpose:
            forward, backward = backward, forward
        diverges = ~np.isfinite(b)
        beyond = graphs.reaches(backward, self.endless)
        for k in np.flatnonzero(diverges.any(axis=0) | b[beyond].any(axis=0)):
            paying = self.endless & graphs.reaches(forward, b[:, k] != 0)
            diverges[:, k] = graphs.reaches(forward, paying | diverges[:, k])
        return diverges


def _absolute(matrix: Matrix) -> Matrix:
    if (matrix if isinstance(matrix, np.ndarray) else matrix.data).min(initial=0) >= 0:
        return matrix
    return np.abs(matrix) if isinstance(matrix, np.ndarray) else abs(matrix.copy())  # abs sorts in place.


def _terms(matrix: Matrix, axis: int) -> Ints:
    """How many entries each sum along that axis has. To add a 0 rounds nothing."""
    if isinstance(matrix, np.ndarray):
        return np.asarray((matrix != 0).sum(axis))
    return np.diff(matrix.indptr) if axis else np.bincount(matrix.indices, minlength=matrix.shape[0])


def _is_lopsided(b: Floats) -> bool:
    return bool(b.any() and np.abs(b).max() / LOPSIDED > _lower_decile(b))


def _lower_decile(b: Floats) -> float:
    """Roughly, of the sizes that are not 0."""
    paying = b[b != 0]
    sizes = np.sort(np.abs(paying[:: len(paying) // 100 + 1]))
    return float(sizes[len(sizes) // 10])


def _without(matrix: csr_array, states: Bools) -> csr_array:
    return graphs.keeping(matrix, ~(states[graphs.sources(matrix)] | states[matrix.indices]))
