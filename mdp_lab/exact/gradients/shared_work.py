"""Speed for gradients with a column for each state: solves that several of them share, and wide products."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Floats, read_only

KEPT = 3  # Solutions, each with a column for each state.
WIDE = 100_000  # Entries of a table whose products repay loading numba.

_SOLVED: ContextVar[dict[tuple[bytes, ...], Floats] | None] = ContextVar("solved", default=None)


@contextmanager
def sharing_solves() -> Iterator[None]:
    """Within this, gradients on the same chain solve it once."""
    token = _SOLVED.set({})
    try:
        yield
    finally:
        _SOLVED.reset(token)


def shared(solve: Callable[[Floats], Floats], matrix: csr_array, columns: Floats) -> Floats:
    """`solve(columns)`, for columns of zeros and ones, unless it is known for an equal matrix."""
    if (solved := _SOLVED.get()) is None:
        return solve(columns)
    key = tuple(x.tobytes() for x in (matrix.indptr, matrix.indices, matrix.data, np.packbits(columns != 0)))
    x = solved.pop(key) if key in solved else read_only(solve(columns))
    if np.isfinite(x).all():  # Callers differ in what they make of a sum that diverges.
        solved[key] = x
    if len(solved) > KEPT:
        del solved[next(iter(solved))]
    return x


def product(matrix: csr_array, x: Floats, onto: Floats | None = None) -> Floats:
    """matrix @ x, added `onto` a table in place."""
    if x.size < WIDE:
        return np.asarray(matrix @ x) if onto is None else np.add(onto, matrix @ x, out=onto)

    from mdp_lab.exact.linear.iterative import rows
    from mdp_lab.exact.linear.solver_kernels import multiply

    out = np.empty((matrix.shape[0], x.shape[1])) if onto is None else onto
    multiply(rows(matrix), np.ascontiguousarray(x), out, onto is not None)
    return out
