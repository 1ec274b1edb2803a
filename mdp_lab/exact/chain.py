"""The weighted Markov chain of a policy, and expectations over the table of outcomes."""

from copy import copy
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Bools, Floats, Ints, read_only
from mdp_lab.exact import graphs
from mdp_lab.exact.bellman import precision
from mdp_lab.exact.errors import Divergent, Uncertified
from mdp_lab.exact.linear.methods import Matrix
from mdp_lab.exact.linear.series import ROUNDOFF, Series, Solution
from mdp_lab.model.mdp import MDP

MOST_DENSE = 128  # States.

_PAIR_MEANS: WeakKeyDictionary[MDP, csr_array] = WeakKeyDictionary()
_ONWARD: WeakKeyDictionary[MDP, Ints] = WeakKeyDictionary()  # Past the last state, for a row that terminates.
# For each entry of `mdp.live`, its pair, and its place in a dense matrix.
_CELLS: WeakKeyDictionary[MDP, tuple[Ints, Ints]] = WeakKeyDictionary()
_REACHED: WeakKeyDictionary[MDP, tuple[bytes, Bools]] = WeakKeyDictionary()  # With the actions taken.


class Chain:
    """M[s, s'] = E[weight; s' | s] over the rows that do not terminate, and sums of M^k b.

    `policy` is a checked [S, A] table. `weight` is a number, an [S, A] table or one per row, of any sign and
    size. Right-hand sides are [S] or [S, K], and all of them share one factorisation. `step` is M in the
    form that is quickest to multiply by, and `matrix` is M as a sparse matrix.
    """

    def __init__(self, mdp: MDP, policy: Floats, weight: float | Floats) -> None:
        self.mdp, self.policy = mdp, policy
        entry_error, magnitude = precision(mdp).entry_error, None
        self.step: Matrix
        is_large = mdp.n_states > MOST_DENSE
        if is_large and isinstance(weight, float) and weight and np.count_nonzero(policy) == mdp.n_states:
            self.step = mdp.live[np.flatnonzero(policy > 0)]  # One action for each state: nothing to add.
            self.step.data *= weight
        elif np.ndim(weight) != 1:
            shares = policy * (np.where(policy > 0, weight, 0.0) if np.ndim(weight) else weight)
            self.step = _mixture(mdp, shares)
            magnitude = _mixture(mdp, np.abs(shares)) if np.ndim(weight) and shares.min() < 0 else None
        else:
            chance = np.where(mdp.terminated, 0.0, self._chance)
            rows = chance * np.where(chance > 0, weight, 0.0)
            self.step = _gather(mdp, rows)
            magnitude = _gather(mdp, np.abs(rows)) if rows.min() < 0 else None
            entry_error += ROUNDOFF * int(np.diff(mdp.offsets[:: mdp.n_actions]).max())
        self._magnitude, self._entry_error = magnitude, entry_error

    @cached_property
    def matrix(self) -> csr_array:
        return graphs.sparse(self.step)

    @cached_property
    def series(self) -> Series:
        return Series(self.step, self._magnitude, self._entry_error)

    def scaled(self, factor: float) -> "Chain":
        """The chain with every weight multiplied by `factor`, for less than building it costs."""
        chain = copy(self)
        for derived in "matrix", "series":
            vars(chain).pop(derived, None)
        chain.step = _times(self.step, factor)
        chain._magnitude = None if self._magnitude is None else _times(self._magnitude, abs(factor))
        chain._entry_error += ROUNDOFF
        return chain

    def expect(self, x: Floats) -> Floats:
        """E[x | s], for x with one entry or one vector per row."""
        return np.asarray(self._expectation @ x)

    def solve(self, b: Floats, what: str = "value", transpose: bool = False) -> Floats:
        """The sum of M^k b. Where it diverges, the error calls it `what`."""
        return self.certified(b, what, transpose).x

    def solve_or_inf(self, b: Floats, transpose: bool = False) -> Floats:
        """The sum of M^k b, with inf where it diverges."""
        return self.bounded(b, "sum", transpose).x

    def certified(
        self, b: Floats, what: str = "value", transpose: bool = False, guess: Floats | None = None
    ) -> Solution:
        """As `solve`, with the bound on the error."""
        solution = self.bounded(b, what, transpose, guess)
        diverges = np.isinf(solution.x)
        if diverges.any():
            where = np.asarray(diverges.reshape(len(b), -1).any(axis=1))
            raise Divergent.at(self.mdp, where, f"the {what} diverges")
        return solution

    def bounded(self, b: Floats, what: str, transpose: bool = False, guess: Floats | None = None) -> Solution:
        """As `solve_or_inf`, with the bound on the error."""
        solution = self.series.solve(b, transpose, guess)
        if solution.error_bound == np.inf:
            t = np.nan_to_num(np.abs(self.series.lifetime[0]), nan=np.inf)
            raise Uncertified.at(self.mdp, t >= t.max() / 2, f"the {what} cannot be certified")
        return solution

    @property
    def _chance(self) -> Floats:
        """The probability of each row, given its state."""
        return np.repeat(self.policy.ravel(), np.diff(self.mdp.offsets)) * self.mdp.probability

    @cached_property
    def _expectation(self) -> csr_array:
        return _run_sums(self._chance, self.mdp.offsets[:: self.mdp.n_actions])


def reached(mdp: MDP, policy: Floats) -> Bools:
    """The states that an episode can visit. A softmax keeps its actions, so the last answer is kept."""
    is_taken = policy > 0
    key = np.packbits(is_taken).tobytes()
    if (known := _REACHED.get(mdp)) is None or known[0] != key:
        backward = graphs.sparse(_mixture(mdp, 1.0 * is_taken).T)
        known = _REACHED[mdp] = key, read_only(graphs.reaches(backward, mdp.initial > 0))
    return known[1]


def following(mdp: MDP, f: Floats) -> Floats:
    """f at each row's next state, and 0 on terminated rows. f is [S] or [S, K]."""
    if mdp not in _ONWARD:
        _ONWARD[mdp] = np.where(mdp.terminated, mdp.n_states, mdp.next_state).astype(np.intp)
    return np.concatenate([f, np.zeros_like(f[:1])]).take(_ONWARD[mdp], axis=0)


def per_pair(mdp: MDP, x: Floats) -> Floats:
    """E[x | s, a], for x with one entry or one vector per row."""
    if mdp not in _PAIR_MEANS:
        _PAIR_MEANS[mdp] = _run_sums(mdp.probability.copy(), mdp.offsets)
    means: Floats = _PAIR_MEANS[mdp] @ x
    return means.reshape(mdp.n_states, mdp.n_actions, *x.shape[1:])


def _run_sums(weights: Floats, offsets: Ints) -> csr_array:
    """The matrix that takes weighted sums over runs. It drops zeros from `weights`, so 0 * inf is 0."""
    parts = weights, np.arange(len(weights), dtype=np.int32), offsets.astype(np.int32)
    matrix = csr_array(parts, shape=(len(offsets) - 1, len(weights)))
    matrix.eliminate_zeros()
    return matrix


def _times(matrix: Matrix, factor: float) -> Matrix:
    if factor:
        return matrix * factor
    # Stored zeros would count as paths.
    return np.zeros_like(matrix) if isinstance(matrix, np.ndarray) else csr_array(matrix.shape)


def _mixture(mdp: MDP, shares: Floats) -> Matrix:
    """The rows of `mdp.live`, summed over actions with the weights `shares`, [S, A]."""
    if mdp.n_states > MOST_DENSE:
        return csr_array(_run_sums(shares.ravel(), np.arange(0, shares.size + 1, mdp.n_actions)) @ mdp.live)
    if mdp not in _CELLS:
        pairs: Ints = graphs.sources(mdp.live).astype(np.intp)
        _CELLS[mdp] = pairs, pairs // mdp.n_actions * mdp.n_states + mdp.live.indices
    pairs, cells = _CELLS[mdp]
    return _dense(mdp, cells, shares.take(pairs) * mdp.live.data)


def _gather(mdp: MDP, rows: Floats) -> Matrix:
    if mdp.n_states <= MOST_DENSE:
        return _dense(mdp, mdp.state * mdp.n_states + mdp.next_state, rows)
    shape = (mdp.n_states, mdp.n_states)
    matrix = csr_array((rows, mdp.next_state, mdp.offsets[:: mdp.n_actions]), shape=shape, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _dense(mdp: MDP, cells: Ints, entries: Floats) -> Floats:
    sums = np.bincount(cells, entries, mdp.n_states**2).astype(np.float64, copy=False)
    return sums.reshape(mdp.n_states, mdp.n_states)
