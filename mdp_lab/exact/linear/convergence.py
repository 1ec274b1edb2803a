"""Whether the powers of a matrix with no negative entries have a sum, and the vector t that proves it."""

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Bools, Floats
from mdp_lab.exact import graphs
from mdp_lab.exact.linear.methods import Matrix, Methods


def endless_classes(matrix: csr_array, rounding: float) -> Bools:
    """The states of each strongly connected class whose spectral radius is 1 or more, to rounding."""
    labels = graphs.classes(matrix)
    within = graphs.keeping(matrix, labels[graphs.sources(matrix)] == labels[matrix.indices])
    kept = within @ np.ones(len(labels))
    endless = graphs.throughout(labels, kept >= 1 - rounding)
    # Row sums settle the matter unless some are above 1 and some below. Then the sign of t does.
    unsettled = ~endless & ~graphs.throughout(labels, kept <= 1 + rounding)
    if unsettled.any():
        # Inflated a little, so that a radius of exactly 1 is not a singular matrix.
        blocks = graphs.keeping(within, unsettled[within.indices]) * (1 + 1e-11)
        methods = Methods(blocks)
        t, margin = lifetime(blocks, methods, rounding)
        with np.errstate(all="ignore"):
            is_solved = margin > -4 * rounding * (np.abs(t) + blocks @ np.abs(t))  # A failure proves nothing.
        unsettled &= graphs.throughout(labels, is_solved) & ~graphs.throughout(labels, (t > 0) & (margin > 0))
        if (unsettled & graphs.throughout(labels, t > 0)).any():
            # A margin of 1 is lost in the rounding of a vast t. Summing again gives a margin of t itself.
            with np.errstate(all="ignore"):
                t = methods.solve(np.abs(t), rounding, rounding, False)
                unsettled &= ~graphs.throughout(labels, (t > 0) & (t > blocks @ t * (1 + rounding)))
    return endless | unsettled


def lifetime(matrix: Matrix, methods: Methods, rounding: float) -> tuple[Floats, Floats]:
    """t, roughly the sum of M^k 1, and a lower bound on (I - M) t."""
    t, residual, before = np.zeros(matrix.shape[0]), np.ones(matrix.shape[0]), 1.0
    with np.errstate(all="ignore"):
        while True:
            trial = t + methods.solve(residual, 0.01 / before, rounding, False)
            left = 1 + matrix @ trial - trial
            noise = rounding * (np.abs(trial) + matrix @ np.abs(trial))
            missed = np.abs(left).max()
            if missed <= max(0.1, noise.max()):
                return trial, 1 - left - noise
            if missed < before / 2:
                t, residual, before = trial, left, missed
            elif not methods.escalate():
                return trial, 1 - left - noise
