"""Polynomials in several variables, as vectors of coefficients that each carry a bound on their error."""

import math
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.exact.errors import Uncertified
from mdp_lab.exact.linear.series import ROUNDOFF, UNDERFLOW
from mdp_lab.lqg.lyapunov import Bounded

WIDENINGS = 20


class Polynomials:
    """Those of up to some degree. Monomials go by degree, so one of lower degree is a shorter vector."""

    def __init__(self, variables: int, degree: int) -> None:
        self.variables = variables
        factors = combinations_with_replacement(range(variables + 1), degree)  # Variable 0 is the constant 1.
        self.powers: Ints = (np.array(list(factors))[..., None] == np.arange(1, variables + 1)).sum(axis=1)
        self._codes = self.powers @ (degree + 1) ** np.arange(variables)  # A product's is their sum.
        self._order = np.argsort(self._codes)
        self._products = cache(self._places_of_products)

    def size(self, degree: int) -> int:
        return math.comb(self.variables + degree, degree)

    def degree(self, p: Bounded) -> int:
        return int(self.powers[len(p.x) - 1].sum())

    def times(self, p: Bounded, q: Bounded) -> Bounded:
        places, size = self._products(len(p.x), len(q.x)), self.size(self.degree(p) + self.degree(q))

        def product(left: Floats, right: Floats) -> Floats:
            return np.asarray(np.bincount(places, np.outer(left, right).ravel(), size))

        mine, theirs = np.abs(p.x), np.abs(q.x)
        rounding = min(len(p.x), len(q.x)) * ROUNDOFF * mine
        return Bounded(
            product(p.x, q.x), product(p.error + rounding, theirs + q.error) + product(mine, q.error)
        )

    def quadratic(self, form: Bounded, coordinates: Bounded) -> Bounded:
        """z . form z, where each row of `coordinates` is one entry of z as a polynomial of degree 1."""
        images = form @ coordinates
        return total(*(self.times(coordinates[i], images[i]) for i in range(len(form.x))))

    def gaussian_moments(self, monomials: Ints, means: Bounded, covariance: Bounded) -> Bounded:
        """E[y^k] for each row k of `monomials`, as rows of polynomials, where y ~ N(means, covariance).

        Each row of `means` is a polynomial of degree 1. By Stein's identity,
        E[y_i y^k] = mean_i E[y^k] + the sum over j of covariance_ij k_j E[y^k / y_j].
        """
        unit = np.eye(monomials.shape[1], dtype=int)
        found = {tuple(monomials[0]): Bounded.exactly([1.0])}
        for powers in monomials[1:]:
            i = int(np.argmax(powers > 0))
            k = powers - unit[i]
            lower = (
                self.times(covariance[i, [j]] * float(k[j]), found[tuple(k - unit[j])])
                for j in np.flatnonzero(k)
            )
            found[tuple(powers)] = total(self.times(means[i], found[tuple(k)]), *lower)
        return stacked(*found.values())

    def at(self, p: Bounded, points: Floats) -> Bounded:
        """The value at each of `points`, [..., variables]."""
        monomials = np.prod(points[..., None, :] ** self.powers[: len(p.x)], axis=-1)
        return Bounded(monomials, 2 * self.variables * ROUNDOFF * np.abs(monomials)) @ p

    def places(self, of: Ints) -> Ints:
        """The place of each of these monomials, once all but its first `variables` are dropped."""
        return self._find(of[:, : self.variables] @ self._codes[1 : self.variables + 1])

    def _places_of_products(self, left: int, right: int) -> Ints:
        return self._find((self._codes[:left, None] + self._codes[:right]).ravel())

    def _find(self, codes: Ints) -> Ints:
        return np.asarray(self._order[np.searchsorted(self._codes, codes, sorter=self._order)])


def stacked(*parts: Bounded) -> Bounded:
    """One polynomial to a row, padded to the highest degree."""
    table = np.zeros((2, len(parts), max(len(part.x) for part in parts)))
    for row, part in enumerate(parts):
        table[:, row, : len(part.x)] = part.x, part.error
    return Bounded(*table)


def total(*parts: Bounded) -> Bounded:
    return Bounded.exactly(np.ones(len(parts))) @ stacked(*parts)


def fixed_point_of(matrix: Bounded, b: Bounded) -> Bounded:
    """The x with x = b + matrix x, or `Uncertified`.

    With R near the inverse of I - matrix, the error e obeys e = R residual + (I - R (I - matrix)) e. Any
    y > 0 that the magnitudes of this map take to less than itself bounds e entry by entry (Rump, 1983).
    """
    identity = Bounded.exactly(np.eye(len(b.x)))
    system = identity + matrix * -1.0
    inverse = Bounded.exactly(np.linalg.inv(system.x))
    x = Bounded.exactly(inverse.x @ b.x)
    x = Bounded.exactly(x.x + inverse.x @ (b.x - system.x @ x.x))
    missed, leftover = inverse @ (b + system @ x * -1.0), identity + inverse @ system * -1.0
    first, carried = (np.abs(part.x) + part.error for part in (missed, leftover))
    error = first
    for _ in range(WIDENINGS):
        wider = 1.1 * error + UNDERFLOW
        error = 1.001 * (first + carried @ wider)
        if (error < wider).all():
            return Bounded(x.x, error)
    raise Uncertified(
        "the estimate's moments cannot be certified: the closed loop is too close to diverging, "
        "or its numbers too large, for double precision"
    )
