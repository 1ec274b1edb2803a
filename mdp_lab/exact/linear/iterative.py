"""Iterative methods for large sparse systems, one right-hand side at a time. Importing this imports numba."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Floats, Ints
from mdp_lab.exact.linear import solver_kernels
from mdp_lab.exact.linear.solver_kernels import Rows

STEPS = 300  # Of BiCGSTAB, before it restarts from the true residual.
LINGERING = 0.3  # A chance of staying put above this slows the sweeps down.
FILL = 16  # The entries that a row of each incomplete factor may gain, on average.


class Iterative:
    """What the iterative methods share: taking columns in turn, each scaled to a size of 1."""

    def __init__(self, matrix: csr_array) -> None:
        self.matrix = matrix

    def solve(self, b: Floats, reduction: float, relative: float, transpose: bool) -> Floats | None:
        x = np.zeros(b.shape[::-1])
        for column, given in zip(x.reshape(-1, len(b)), b.reshape(len(b), -1).T, strict=True):
            if size := np.abs(given).max():
                if not self._column(given / size, column, reduction, relative, transpose):
                    return None
                column *= size
        return x.T

    def _column(self, b: Floats, x: Floats, goal: float, relative: float, transpose: bool) -> bool:
        raise NotImplementedError

    @cached_property
    def _transposed(self) -> csr_array:
        return self.matrix.T.tocsr()


class Substitution(Iterative):
    """For a chain that never returns to a state that it has left: one pass, from the last states back."""

    def __init__(self, matrix: csr_array, steps_left: Ints) -> None:
        super().__init__(matrix)
        self._order = np.argsort(steps_left, kind="stable").astype(np.uint32)

    def _column(self, b: Floats, x: Floats, goal: float, relative: float, transpose: bool) -> bool:
        matrix, order = (
            (self._transposed, self._order[::-1].copy()) if transpose else (self.matrix, self._order)
        )
        solver_kernels.substitute(rows(matrix), order, b, x)
        return True


class Sweeps(Iterative):
    """Gauss-Seidel without its constant error: no set-up, and quick when the chain mixes quickly."""

    def _column(self, b: Floats, x: Floats, goal: float, relative: float, transpose: bool) -> bool:
        if not transpose:
            matrix, laps = self._without_lingering
            return solver_kernels.relax(matrix, self._leak * laps, b * laps, x, goal, relative)
        # Transposed, the slow error lies along the long-run distribution, so x is rescaled towards the one
        # thing known of it: all that goes in leaks out, leak . x = sum(b). Each sign of b goes by itself.
        for sign in (1, -1):
            part = np.maximum(sign * b, 0)
            if part.any():
                visits = self._visits(part, goal, relative)
                if visits is None:
                    return False
                x += sign * visits
        return True

    def _visits(self, b: Floats, goal: float, relative: float) -> Floats | None:
        x, total, before = b, b.sum(), np.inf
        while True:
            for _ in range(10):
                previous = x * (total / (self._leak @ x))
                x = b + self._transposed @ previous
            change = np.abs(x - previous).max()
            if change <= max(goal, relative * np.abs(x).max()):
                return x
            if not change < before * solver_kernels.SLOW**10:
                return None
            before = change

    @cached_property
    def _without_lingering(self) -> tuple[Rows, Floats]:
        """A state that mostly stays put would hold every sweep up, so its laps are summed exactly."""
        indptr, indices, data = rows(self.matrix)
        stay = self.matrix.diagonal()
        lingers = (stay > LINGERING) & (stay < 1)
        laps = 1 / (1 - stay * lingers)
        if lingers.any():
            lengths = np.diff(self.matrix.indptr)
            at = np.flatnonzero(np.repeat(lingers, lengths))
            states, data = np.repeat(np.flatnonzero(lingers), lengths[lingers]), data.copy()
            data[at] *= laps[states] * (indices[at] != states)
        return (indptr, indices, data), laps

    @cached_property
    def _leak(self) -> Floats:
        leak: Floats = 1 - self.matrix @ np.ones(self.matrix.shape[0])
        return leak


class Krylov(Iterative):
    """BiCGSTAB (van der Vorst, 1992), preconditioned by an incomplete LU factorisation.

    With `patience`, it fails if that many steps are not enough.
    """

    def __init__(self, matrix: csr_array, drop: float, put_back: float, patience: int | None = None) -> None:
        super().__init__(matrix)
        self._patience = patience
        n = matrix.shape[0]
        space = min(matrix.nnz + FILL * n, 2**31 - 1)  # Pages that are never written cost nothing.
        lower, upper = (
            (np.zeros(n + 1, np.uint32), np.empty(space, np.uint32), np.empty(space)) for _ in range(2)
        )
        self._system, self._scale = (rows(matrix), lower, upper), np.empty(n)
        solver_kernels.factorise(rows(matrix), drop, put_back, lower, upper, self._scale)

    def _column(self, b: Floats, x: Floats, goal: float, relative: float, transpose: bool) -> bool:
        matrix, lower, upper = self._transposed_system if transpose else self._system
        r, p = b, b.copy()
        z, v, t = np.empty((3, len(b)))
        # The usual shadow, b itself, breaks down when b is one state's indicator.
        shadow = np.random.default_rng(0).random(len(b)) - 0.5
        rho = np.dot(shadow, r)
        for _ in range(self._patience or STEPS):
            solver_kernels.precondition(matrix, lower, upper, self._scale, p, z, v)
            alpha = rho / np.dot(shadow, v)
            if solver_kernels.advance(alpha, z, v, x, r, goal, relative):
                break
            solver_kernels.precondition(matrix, lower, upper, self._scale, r, z, t)
            omega = np.dot(t, r) / np.dot(t, t)
            if solver_kernels.advance(omega, z, t, x, r, goal, relative):
                break
            before, rho = rho, np.dot(shadow, r)
            v *= omega
            p -= v
            p *= rho / before * alpha / omega
            p += r
        else:
            if self._patience:
                return False
        return bool(np.abs(r).max() < max(0.5, relative * np.abs(x).max()))

    @cached_property
    def _transposed_system(self) -> tuple[Rows, Rows, Rows]:
        def transposed(factor: Rows) -> Rows:
            indptr, indices, data = factor
            parts = data[: indptr[-1]], indices[: indptr[-1]].view(np.int32), indptr.view(np.int32)
            return rows(csr_array(parts, shape=self.matrix.shape).T.tocsr())

        _, lower, upper = self._system
        return rows(self._transposed), transposed(upper), transposed(lower)


def steps_left(matrix: csr_array) -> Ints | None:
    """The most states on a path from each state of an [S, S] or [S * A, S] graph; None if one can return."""
    steps = solver_kernels.steps_left(rows(matrix), matrix.shape[0] // matrix.shape[1])
    return steps if len(steps) else None


def rows(matrix: csr_array) -> Rows:
    """A matrix as the kernels take it."""
    indptr, indices = (np.asarray(part, np.int32).view(np.uint32) for part in (matrix.indptr, matrix.indices))
    return indptr, indices, matrix.data
