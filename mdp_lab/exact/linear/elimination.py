"""The last resort, for episodes so long that 1 less the chance of going on is lost to rounding.

Gaussian elimination never subtracts if each pivot is taken as the sum of the ways out of its state
(Grassmann, Taksar and Heyman, 1985). Then every entry of the inverse is right to a few roundings for each
operation, however large it is (O'Cinneide, 1993).
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from mdp_lab.arrays import Bools, Floats
from mdp_lab.exact import graphs
from mdp_lab.exact.linear.series import ROUNDOFF

LARGEST = 1000  # States. The work is cubic, and not LAPACK's.
LONGEST = 1e250  # Steps of an episode. Beyond this, a chance that underflows could matter.


def closed_classes(matrix: csr_array, leak: Floats) -> Bools:
    """The states of each class with no way out at all, however unlikely."""
    labels, sources = graphs.classes(matrix), graphs.sources(matrix)
    stays = leak == 0
    stays[sources[labels[sources] != labels[matrix.indices]]] = False
    return graphs.throughout(labels, stays)


def eliminate(matrix: csr_array, leak: Floats, b: Floats, transpose: bool = False) -> Floats | None:
    """The sum of M^k b until a closed class is reached, or None past the limits.

    M has no negative entry, and `leak` is 1 less each row's sum, known to its own precision.
    """
    n = len(leak)
    if n > LARGEST:
        return None
    table = np.column_stack([matrix.toarray(), leak])
    table[closed_classes(matrix, leak)] = np.arange(n + 1) == n
    pivots = np.empty(n)
    with np.errstate(all="ignore"):
        for i in range(n):
            pivots[i] = table[i, i + 1 :].sum()
            table[i, i + 1 :] /= pivots[i]
            into = i + 1 + np.flatnonzero(table[i + 1 :, i])
            table[into, i + 1 :] += np.outer(table[into, i], table[i, i + 1 :])
    factors = -table[:, :n]
    np.fill_diagonal(factors, pivots)
    if not pivots.min() > 0 or not _substitute(factors, np.ones(n), False).max() < LONGEST:
        return None
    return _substitute(factors, b, transpose)


def relative_error(n: int, entry_error: float) -> float:
    """Bounds the error of `eliminate`, as a share of the sum for |b|, given that of each entry."""
    return (2 * n + 1) * entry_error + 2 * (n + 3) ** 3 * ROUNDOFF


def _substitute(factors: Floats, b: Floats, transpose: bool) -> Floats:
    """The pivots belong to the lower factor."""
    factors = factors.T if transpose else factors
    for lower in True, False:
        b = solve_triangular(factors, b, lower=lower, unit_diagonal=lower == transpose, check_finite=False)
    return b
