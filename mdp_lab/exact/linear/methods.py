"""Ways to solve (I - M) x = b approximately, and the choice among them.

The direct methods factorise the transpose. For a Markov chain its columns are diagonally dominant, so no rows
are swapped, and a state that nothing leads to keeps an exact 0.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csgraph, csr_array, eye_array

from mdp_lab.arrays import Floats, Ints
from mdp_lab.exact import graphs

Matrix: TypeAlias = Floats | csr_array  # A small one is dense, as scipy's overhead outweighs its work.

SMALL = 255  # Up to this many states, nothing is compiled and numba is never imported.
LARGEST_DENSE = 8000  # Half a gigabyte.
NARROW = 64  # A band this narrow is factorised at any length,
BAND_WORK = 2e7  # and a wider one while states * width^2 is below this.
DOUBLINGS = 50
MANY = 24  # Right-hand sides that repay an exact sparse factorisation.


class Method(Protocol):
    def solve(self, b: Floats, reduction: float, relative: float, transpose: bool) -> Floats | None:
        """An x whose residual aims at `reduction` times b's size or `relative` times x's; None on failure."""


class Methods:
    """The methods that suit a matrix, cheapest first. One that fails is dropped for good."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._ladder: Iterator[Method] | None = None
        self.current: Method | None = None

    def solve(self, b: Floats, reduction: float, relative: float, transpose: bool) -> Floats:
        """As `Method.solve`, with NaN when every method has failed."""
        if not isinstance(self.current, (Dense, Banded, Sparse)) and (
            direct := _for_many(self._matrix, b.size // len(b))
        ):
            self.current, self._ladder = direct, iter(())
        if self._ladder is None:
            self._ladder = ladder(self._matrix)
            self.escalate()
        while self.current:
            if (x := self.current.solve(b, reduction, relative, transpose)) is not None:
                return x
            if not self.escalate():
                break
        return np.full_like(b, np.nan)

    def escalate(self) -> bool:
        """Move on to the next method, if there is one."""
        following = next(self._ladder or iter(()), None)
        self.current = following or self.current
        return following is not None


def _for_many(matrix: Matrix, columns: int) -> Method | None:
    n = matrix.shape[0]
    if columns < MANY or n <= SMALL or isinstance(matrix, np.ndarray):
        return None
    if is_flat(matrix) or is_in_small_pieces(matrix):
        return Sparse(matrix)
    return Dense(matrix) if n <= LARGEST_DENSE and n * n < 25_000 * columns else None


def ladder(matrix: Matrix, is_renumbered: bool = False) -> Iterator[Method]:
    """Each method to try in turn. Only those that are reached get built."""
    n = matrix.shape[0]
    if isinstance(matrix, np.ndarray) or n <= SMALL:
        yield Dense(matrix)
        return
    if is_deterministic(matrix) and not is_renumbered:
        yield Doubling(matrix)
    if n <= 1000 or is_local(matrix):
        band = Banded(matrix)
        if band.width <= NARROW or n * band.width**2 <= BAND_WORK:
            yield band
            return
        del band

    from mdp_lab.exact.linear.iterative import Krylov, Substitution, Sweeps, steps_left

    if not is_renumbered and (steps := steps_left(matrix)) is not None:
        yield Substitution(matrix, steps)
    # Renumbering brings neighbours somewhat closer even in a random graph, so it has more to show.
    local = is_local(matrix, within=1 / 32) if is_renumbered else is_local(matrix)
    if not local and not is_renumbered:
        yield Sweeps(matrix)
    if n <= LARGEST_DENSE and matrix.nnz > n * n / 50:
        yield Dense(matrix)
    elif local:  # On a flat grid, the exact factors cost about as much as these steps.
        yield Krylov(
            matrix, drop=1e-2, put_back=0.95, patience=30 + int(n**0.5) // 4 if is_flat(matrix) else None
        )
        yield Sparse(matrix)
    elif not is_renumbered:  # Slow mixing may be a grid, a chain or a tree, numbered in no useful order.
        order = graphs.inward_order(matrix)
        yield from (Renumbered(method, order) for method in ladder(matrix[order][:, order], True))
    else:
        yield Krylov(matrix, drop=3e-2, put_back=0.0)  # Elimination fills in quickly, so keep little of it.
        yield Krylov(matrix, drop=1e-2, put_back=0.95)
        if n <= LARGEST_DENSE:
            yield Dense(matrix)
        elif matrix.nnz <= 3 * n:  # The exact factors of anything more tangled would take hours.
            yield Sparse(matrix)


def is_local(matrix: csr_array, within: float = 1 / 8) -> bool:
    """Whether steps mostly lead to states with nearby numbers, as on a grid or a chain.

    `matrix` is [S, S] or [S * A, S]. The mean jump must be `within` this share of S; at random it is a third.
    """
    sample = np.arange(0, matrix.nnz, matrix.nnz // 61 + 1, dtype=matrix.indptr.dtype)
    states = (matrix.indptr.searchsorted(sample, side="right") - 1) // (matrix.shape[0] // matrix.shape[1])
    return bool(np.abs(matrix.indices[sample] - states).sum() <= within * len(sample) * matrix.shape[1])


def is_flat(matrix: csr_array) -> bool:
    """Whether steps are as short as on a grid of two dimensions, where exact factors stay sparse."""
    return is_local(matrix, within=2 / matrix.shape[0] ** 0.5)


def is_in_small_pieces(matrix: csr_array) -> bool:
    """Whether it is many small systems side by side, whose exact factors are small however they fill in."""
    sizes = np.bincount(csgraph.connected_components(matrix, directed=False)[1])
    return bool(sizes.max() <= min(SMALL, matrix.shape[0] // 8))


def is_deterministic(matrix: csr_array) -> bool:
    """Whether no row has more than one entry."""
    return len(matrix.data) < len(matrix.indptr) and bool(np.diff(matrix.indptr).max() <= 1)


class Doubling:
    """With one next state for each state, M^2 is as sparse as M, so each round sums twice as many steps."""

    def __init__(self, matrix: csr_array) -> None:
        self._target, self._weight = np.arange(matrix.shape[0]), np.zeros(matrix.shape[0])
        moving = np.diff(matrix.indptr) > 0
        self._target[moving], self._weight[moving] = matrix.indices, matrix.data

    def solve(self, b: Floats, reduction: float, relative: float, transpose: bool) -> Floats | None:
        x, target, weight = b.copy(), self._target, self._weight
        for _ in range(DOUBLINGS):
            left = np.abs(weight).max()  # What is left must be small beside the least entry, too.
            if (
                left <= reduction
                and left * np.abs(x).max() <= reduction * np.abs(x).min() + np.finfo(float).tiny
            ):
                return x
            if transpose:
                np.add.at(x, target, (weight * x.T).T)
            else:
                x += (weight * x.take(target, axis=0).T).T
            target, weight = target.take(target), weight * weight.take(target)
        return None


class Renumbered:
    """A method for the matrix with its states put in another order."""

    def __init__(self, method: Method, order: Ints) -> None:
        self.method, self._order, self._back = method, order, np.argsort(order)

    def solve(self, b: Floats, reduction: float, relative: float, transpose: bool) -> Floats | None:
        x = self.method.solve(b[self._order], reduction, relative, transpose)
        return None if x is None else x[self._back]


class Dense:
    """LAPACK's LU."""

    def __init__(self, matrix: Matrix) -> None:
        system = matrix.copy() if isinstance(matrix, np.ndarray) else matrix.toarray()
        system *= -1
        system.flat[:: len(system) + 1] += 1
        self._lu, self._pivots, _ = lapack.dgetrf(system.T, overwrite_a=True)

    def solve(self, b: Floats, reduction: float, relative: float, transpose: bool) -> Floats:
        x: Floats = lapack.dgetrs(self._lu, self._pivots, b, trans=not transpose)[0]
        return x


class Banded:
    """LAPACK's LU for a matrix whose entries all lie near the diagonal."""

    def __init__(self, matrix: csr_array) -> None:
        self._matrix, self._states = matrix, graphs.sources(matrix)
        self._jumps = matrix.indices - self._states
        self._ahead, self._behind = int(self._jumps.max(initial=0)), -int(self._jumps.min(initial=0))
        self.width = self._ahead + self._behind

    def solve(self, b: Floats, reduction: float, relative: float, transpose: bool) -> Floats:
        lu, pivots, _ = self._factors
        x: Floats = lapack.dgbtrs(lu, self._ahead, self._behind, b, pivots, trans=not transpose)[0]
        return x

    @cached_property
    def _factors(self) -> tuple[Floats, Floats, int]:
        band = np.zeros((self._matrix.shape[0], self._ahead + self.width + 1))
        band[self._states, self.width + self._jumps] = -self._matrix.data
        band[:, self.width] += 1
        factors: tuple[Floats, Floats, int] = lapack.dgbtrf(
            band.T, self._ahead, self._behind, overwrite_ab=True
        )
        return factors


class Sparse:
    """SuperLU, in a minimum-degree order, pivoting only where the diagonal is tiny."""

    def __init__(self, matrix: csr_array) -> None:
        from scipy.sparse.linalg import splu

        system = (eye_array(matrix.shape[0]) - matrix).T.tocsc()
        self._lu: Any = None
        with suppress(RuntimeError):  # Singular to rounding.
            self._lu = splu(system, permc_spec="COLAMD", diag_pivot_thresh=0.01)

    def solve(self, b: Floats, reduction: float, relative: float, transpose: bool) -> Floats | None:
        return np.asarray(self._lu.solve(b, "N" if transpose else "T")) if self._lu else None
