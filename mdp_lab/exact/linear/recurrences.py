"""Finitely many steps of x' = b + M x. They need no certificate, since nothing is solved.

For a small matrix, each call into NumPy costs more than its arithmetic. So the steps are taken 1, 2, 4, ...
at a time, with the squares of M.
"""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Floats
from mdp_lab.exact.linear.methods import Matrix

MOST_SQUARED = 64  # States, for a table of every step.


def unrolled(matrix: Matrix, terms: Floats, start: Floats) -> Floats:
    """A table whose column 0 is `start`, and whose column k + 1 is `terms[:, k]` + M times column k.

    >>> unrolled(np.array([[0.5]]), np.array([[1.0, 1.0, 0.0]]), start=np.array([4.0]))
    array([[4.  , 3.  , 2.5 , 1.25]])
    """
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(matrix, np.ndarray):
            x = (_by_squares if len(matrix) <= MOST_SQUARED else _in_turn)(matrix, _rows(start, terms))
            if np.isfinite(x).all():
                return x.T
            matrix = csr_array(matrix)  # In whose products an entry of 0 never meets an infinity.
        return _in_turn(matrix, _rows(start, terms)).T


def partial_sum(matrix: Floats, b: Floats, steps: int) -> tuple[Floats, Floats]:
    """The sum of M^k b for k below `steps`, and the first term that it leaves out. No power may overflow.

    >>> partial_sum(np.array([[0.5]]), np.array([8.0]), steps=3)
    (array([14.]), array([1.]))
    """
    total, term, stretch = np.zeros_like(b), b, b  # The stretch sums as many terms as the power spans.
    for bit in range(steps.bit_length()):
        if bit:
            stretch, matrix = stretch + matrix @ stretch, matrix @ matrix
        if steps >> bit & 1:
            total, term = stretch + matrix @ total, matrix @ term
    return total, term


def _rows(start: Floats, terms: Floats) -> Floats:
    rows = np.empty((terms.shape[1] + 1, len(start)))
    rows[0], rows[1:] = start, terms.T
    return rows


def _in_turn(matrix: Matrix, rows: Floats) -> Floats:
    for before, row in pairwise(rows):
        row += matrix @ before
    return rows


def _by_squares(matrix: Floats, rows: Floats) -> Floats:
    """The scan of Hillis and Steele: each round doubles how far back a row's sum reaches."""
    power = matrix.T
    for bit in range((len(rows) - 1).bit_length()):
        power = power @ power if bit else power
        rows[1 << bit :] += rows[: -(1 << bit)] @ power
    return rows
