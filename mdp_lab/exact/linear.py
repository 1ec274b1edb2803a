"""Every linear solve: the sum x = b + M b + M^2 b + ..., with a proof of how far off it can be.

If t > 0 and (I - |M|) t >= m > 0, the series converges, and no entry of x is off by more than max(t) / m times
the largest residual. The proof never looks at how x was found, so the methods are free to be heuristic.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Bools, Floats
from mdp_lab.exact import graphs
from mdp_lab.exact.linear_methods import Methods

ROUNDOFF = 2.0**-53 * 1.01  # Of one operation, with room for the second-order terms of a long sum.
UNDERFLOW = 1e-300  # Below this, rounding errors stop being relative.
TOLERANCE = 1e-12  # The error bound to aim for, relative to the largest entry.
USELESS = 1e-3  # A relative bound above this is no answer.
CLEAR_LEAK = 1e-4  # When every row loses this much, t = 1 is a good certificate, and free.


@dataclass(frozen=True, eq=False)
class Solution:
    """`x` is inf where the sum diverges. `error_bound` covers the rest, and is inf if nothing was proved."""

    x: Floats
    error_bound: float


class Series:
    """Sums of M^k b for one square matrix and any number of right-hand sides.

    Convergence means absolute convergence. `magnitude` is |M|, needed only if terms of both signs were merged
    into one entry. `terms` is the most products that were summed to make one row of M.

    >>> Series(csr_array([[0.5, 0.0], [0.0, 1.0]])).solve(np.array([[1.0, 1.0], [0.0, 1.0]])).x
    array([[ 2.,  2.],
           [ 0., inf]])
    """

    def __init__(self, matrix: csr_array, magnitude: csr_array | None = None, terms: int = 0) -> None:
        if magnitude is None:
            magnitude = matrix if matrix.data.min(initial=0) >= 0 else abs(matrix)
        self._graph = magnitude
        self._terms = terms or int(np.diff(matrix.indptr).max())
        self._rounding = rounding(self._terms)
        self._row_sums = magnitude @ np.ones(matrix.shape[0])
        self._leak = 1 - float(self._row_sums.max()) * (1 + self._rounding)
        self.endless = self._endless_classes()
        if self.endless.any():
            signed = magnitude is not matrix
            matrix = self._without_endless(matrix)
            magnitude = self._without_endless(magnitude) if signed else matrix
        self._matrix, self._magnitude = matrix, magnitude
        self.methods = Methods(matrix)

    def solve(self, b: Floats, transpose: bool = False, guess: Floats | None = None) -> Solution:
        """The sum for b, [n] or [n, K]. With `transpose`, the bound covers each column's total error."""
        b = np.asarray(b, dtype=np.float64)
        if not self.endless.any() and np.isfinite(b).all():
            return self._refine(b, transpose, guess)
        diverges = self._diverges(b.reshape(len(b), -1), transpose).reshape(b.shape)
        solution = self._refine(np.where(diverges, 0.0, b), transpose, guess)
        return Solution(np.where(diverges, np.inf, solution.x), solution.error_bound)

    @cached_property
    def amplification(self) -> float:
        """A proved bound on the norm of (I - |M|)^-1, or inf."""
        if self._leak >= CLEAR_LEAK:
            return 1 / self._leak
        t, margin = self.lifetime
        proved = t.min() > 0 and margin.min() > 0
        return min(float(t.max() / margin.min()) if proved else np.inf, 1 / self._leak if self._leak > 0 else np.inf)

    @cached_property
    def lifetime(self) -> tuple[Floats, Floats]:
        """t, roughly the sum of |M|^k 1, and a lower bound on (I - |M|) t."""
        methods = self.methods if self._magnitude is self._matrix else Methods(self._magnitude)
        return _lifetime(self._magnitude, methods, self._rounding)

    def _refine(self, b: Floats, transpose: bool, guess: Floats | None) -> Solution:
        """Correct x by its residual until the bound is small, or is mostly rounding."""
        if not b.any():
            return Solution(np.zeros_like(b), 0.0)
        if self.amplification == np.inf:
            return Solution(np.zeros_like(b), np.inf)
        matrix = self._matrix.T if transpose else self._matrix
        norm = np.sum if transpose else np.max
        x = np.zeros_like(b) if guess is None else guess
        residual = b if guess is None else b + matrix @ x - x
        reduction = max(TOLERANCE / self.amplification, ROUNDOFF)
        given, worst = norm(np.abs(b), axis=0), np.inf
        with np.errstate(all="ignore"):
            while True:
                trial = x + self.methods.solve(residual, reduction, transpose)
                left = b + matrix @ trial - trial
                size, missed = norm(np.abs(trial), axis=0), norm(np.abs(left), axis=0)
                noise = self._noise(trial, size, given, transpose)
                excess = float(np.max(missed / np.maximum(noise, TOLERANCE * size / self.amplification)))
                if excess < worst / 2:
                    x, residual, worst, reduction = trial, left, excess, 0.25 / max(excess, 1)
                    if excess <= 1:
                        break
                elif not self.methods.escalate():
                    break
            bound = self.amplification * (missed + noise)
            useful = np.all(bound <= USELESS * np.maximum(size, given) + UNDERFLOW * self.amplification * 2)
        return Solution(trial, float(bound.max())) if useful else Solution(np.zeros_like(b), np.inf)

    def _noise(self, x: Floats, size: Floats, given: Floats, transpose: bool) -> Floats:
        """The most that rounding, in M and in the residual's own arithmetic, can hide of the residual."""
        if transpose:
            fan_in = np.bincount(self._magnitude.indices, minlength=len(x))
            carried = (self._rounding + ROUNDOFF * fan_in) @ (self._magnitude.T @ np.abs(x))
        elif self._leak >= -2 * self._rounding:
            carried = self._rounding * (1 - self._leak) * size
        else:
            carried = self._rounding * (self._magnitude @ np.abs(x)).max(axis=0)
        noise: Floats = carried + 2 * ROUNDOFF * (size + given) + UNDERFLOW
        return noise

    def _endless_classes(self) -> Bools:
        """The states of each class in which |M| has spectral radius 1 or more, to rounding."""
        n = len(self._row_sums)
        if self._leak > 0:
            return np.zeros(n, dtype=bool)
        labels = graphs.classes(self._graph)
        inside = labels[graphs.sources(self._graph)] == labels[self._graph.indices]
        within = graphs.keeping(self._graph, inside)
        kept = within @ np.ones(n)
        endless = graphs.throughout(labels, kept >= 1 - self._rounding)
        # Row sums settle the matter unless some are above 1 and some below. Then the sign of t does.
        unsettled = ~endless & ~graphs.throughout(labels, kept <= 1 + self._rounding)
        if unsettled.any():
            # Inflated a little, so that a radius of exactly 1 is not a singular matrix.
            blocks = graphs.keeping(within, unsettled[within.indices]) * (1 + 1e-11)
            t, margin = _lifetime(blocks, Methods(blocks), self._rounding)
            endless |= unsettled & ~graphs.throughout(labels, (t > 0) & (margin > 0))
        return endless

    def _without_endless(self, matrix: csr_array) -> csr_array:
        return graphs.keeping(matrix, ~(self.endless[graphs.sources(matrix)] | self.endless[matrix.indices]))

    def _diverges(self, b: Floats, transpose: bool) -> Bools:
        """Where a path leads to an infinite b, or through an endless class to a b that is not 0."""
        forward, backward = self._graph, self._graph.T.tocsr()
        if transpose:
            forward, backward = backward, forward
        diverges = ~np.isfinite(b)
        fed = graphs.reaches(backward, self.endless)
        for k in np.flatnonzero(diverges.any(axis=0) | b[fed].any(axis=0)):
            paying = self.endless & graphs.reaches(forward, b[:, k] != 0)
            diverges[:, k] = graphs.reaches(forward, paying | diverges[:, k])
        return diverges


def rounding(terms: int) -> float:
    """The relative error of a sum of this many products, with room for the few roundings in each factor.

    Counted twice over, because probabilities that sum to 1 only to rounding stand for ones that do so exactly.
    """
    return (2 * terms + 6) * ROUNDOFF


def _lifetime(magnitude: csr_array, methods: Methods, relative: float) -> tuple[Floats, Floats]:
    ones = np.ones(magnitude.shape[0])
    with np.errstate(all="ignore"):
        while True:
            t = methods.solve(ones, 1e-2, False)
            margin = t - magnitude @ t - relative * (np.abs(t) + magnitude @ np.abs(t))
            if margin.min() > 0.5 or not methods.escalate():
                return t, margin
