"""The scores of a tabular softmax, which need no table, and the choice among the forms of scores."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from mdp_lab.arrays import Bools, Floats, Ints, as_floats
from mdp_lab.exact import graphs
from mdp_lab.exact.bellman import largest
from mdp_lab.exact.chain import Chain
from mdp_lab.exact.gradients.score_tables import GramScores, Scores, powers_of
from mdp_lab.exact.gradients.shared_work import product, shared
from mdp_lab.exact.limits import MOST_ENTRIES, require_room
from mdp_lab.exact.terms import Setting
from mdp_lab.model.labelled import by_label

__all__ = ["GramScores", "Scores", "SoftmaxScores", "as_scores"]

OFF_CENTRE = 1e-4  # Relative to the largest score; float32 networks stay well within it.


class _Delays(NamedTuple):
    given: tuple[Floats, ...]
    powers: Iterator[list[Floats]]
    returns: list[list[Floats]]


class SoftmaxScores(GramScores):
    """One logit per pair. Scores of different states are orthogonal, so only returns to a state count.

    Those never leave the state's communicating class, so T need follow no row between classes, and all the
    classes can share one set of columns.
    """

    def __init__(self, setting: Setting) -> None:
        self.setting, self.softmax_of = setting, setting.mdp
        self._delays: _Delays | None = None

    def combine(self, weights: Floats) -> Floats:
        return self._centred(weights).ravel()

    @cached_property
    def squared_norms(self) -> Floats:
        policy = self.setting.policy
        rest = np.where(self._likeliest, 0.0, policy)  # Beside a probability near 1, these would round away.
        of_likeliest = rest.sum(axis=1, keepdims=True) ** 2 + (rest**2).sum(axis=1, keepdims=True)
        of_rest = 1 - 2 * policy + (policy**2).sum(axis=1, keepdims=True)
        return np.asarray(np.where(self._likeliest, of_likeliest, of_rest))

    @cached_property
    def rows(self) -> Bools:
        mdp = self.setting.mdp
        inside: Bools = self._classes[mdp.state] == self._classes[mdp.next_state]
        return inside & self.reached[mdp.state]

    def dot(self, left: csr_array, weights: Floats, carried: Floats) -> Floats:
        return self._returns(left, carried) * self._inner(weights)

    def dot_summed(
        self, left: csr_array, weights: Floats, chain: Chain, others: Floats, carried: Floats
    ) -> Floats:
        """The solve for the states' own columns is T itself, so it serves for `carried` too."""
        inverse = shared(chain.solve_or_inf, chain.matrix, self._columns)
        if not np.isfinite(inverse).all():
            return super().dot_summed(left, weights, chain, others, carried)
        n_actions, classes = weights.shape[1], self._classes
        inside = graphs.keeping(left, classes[graphs.sources(left) // n_actions] == classes[left.indices])
        back = carried[self._classmates, self._column[:, None]]  # Past a class's size, `inverse` holds 0.
        returns = [np.vecdot(product(inside[a::n_actions], inverse), back) for a in range(n_actions)]
        return np.asarray(self.dot(left, weights, inverse) + np.column_stack(returns) * self._inner(others))

    def dot_delayed(
        self, left: csr_array, weights: Sequence[Floats], step: csr_array, others: Floats, carried: Floats
    ) -> Floats:
        """The powers do not depend on the window, so a longer one goes on from where the last one stopped."""
        given = left.data, step.data, carried
        if self._delays is None or not all(map(np.array_equal, given, self._delays.given)):
            self._delays = _Delays(
                given, map(np.hsplit, powers_of(step, np.hstack([self._columns, carried])), repeat(2)), []
            )
        _, powers, returns = self._delays
        for pair in islice(powers, max(len(weights) - len(returns), 0)):
            returns.append([self._returns(left, power) for power in pair])
        own, later = np.array(returns[: len(weights)]).swapaxes(0, 1)
        return np.asarray(
            (own * [*map(self._inner, weights)]).sum(axis=0) + later.sum(axis=0) * self._inner(others)
        )

    def dot_by_source(self, left: csr_array, weights: Floats, carried: Floats) -> Floats:
        return np.asarray(self.dot(left, weights, carried).sum(axis=1))

    @property
    def width(self) -> int:
        return (int(self._column.max()) + 1) * self.setting.mdp.n_actions

    def written_out(self, weights: Floats, onto: Floats | None = None) -> Floats:
        x = np.zeros((len(weights), self.width)) if onto is None else np.ascontiguousarray(onto)
        x.reshape(len(x), -1, weights.shape[1])[np.arange(len(x)), self._column] += self._centred(weights)
        return x

    def dot_written_out(self, left: csr_array, carried: Floats) -> Floats:
        policy, pair = self.setting.policy, graphs.sources(left)
        state, action = np.divmod(pair, policy.shape[1])
        x = carried.reshape(len(policy), -1, policy.shape[1])[left.indices, self._column[state]]
        returns = (x[np.arange(len(x)), action] - np.vecdot(policy[state], x)) * left.data
        returns[self._classes[state] != self._classes[left.indices]] = 0
        return np.asarray(np.bincount(pair, returns, policy.size).reshape(policy.shape))

    def narrowed(self, weights: Floats) -> tuple[csr_array, Floats]:
        """One column for each state u: the direction of x(u)."""
        lengths = np.linalg.norm(self._centred(weights), axis=1) * self.reached
        states = np.flatnonzero(lengths)
        require_room("a column for each state", (len(lengths), len(states)), "pass narrower `scores`")
        along = self._inner(weights) / np.where(lengths > 0, lengths, 1)[:, None]
        pairs = np.arange(weights.size + 1)
        psi = csr_array((along.ravel(), pairs[:-1] // weights.shape[1], pairs))
        return psi[:, states], diags_array(lengths, format="csr")[:, states].toarray()

    def require_room(self) -> None:
        shape = len(self._column), int(self._column.max()) + 1
        advice = "pass narrower `scores`, or call gradient_weights for the mean alone"
        require_room("the variance of a tabular gradient", shape, advice)

    def _returns(self, left: csr_array, carried: Floats) -> Floats:
        """(L T)(s, a; s), [S, A]."""
        shape, pair = self.setting.policy.shape, graphs.sources(left)
        state = pair // shape[1]
        returns = carried[left.indices, self._column[state]] * left.data
        returns[self._classes[state] != self._classes[left.indices]] = 0
        return np.asarray(np.bincount(pair, returns, left.shape[0]).reshape(shape))

    def _inner(self, weights: Floats) -> Floats:
        """psi(s, a) . x(s), [S, A]."""
        x = self._centred(weights)
        return np.asarray(x - (self.setting.policy * x).sum(axis=1, keepdims=True))

    def _centred(self, weights: Floats) -> Floats:
        """Each row sums to 0, which gives the likeliest action's entry with no cancellation."""
        x = np.where(self._likeliest, 0.0, weights - self.setting.policy * weights.sum(axis=1, keepdims=True))
        return np.asarray(x - self._likeliest * x.sum(axis=1, keepdims=True))

    @cached_property
    def _likeliest(self) -> Bools:
        policy = self.setting.policy
        return np.asarray(policy.argmax(axis=1)[:, None] == np.arange(policy.shape[1]))

    @cached_property
    def _classes(self) -> Ints:
        return graphs.classes(self.setting.chain(1.0).matrix)

    @cached_property
    def _column(self) -> Ints:
        """Each reached state's place within its class."""
        order = np.argsort(self._classes, kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(len(order)) - np.searchsorted(self._classes[order], self._classes[order])
        return np.where(self.reached, place, 0)

    @cached_property
    def _classmates(self) -> Ints:
        """For each state, the states of its class by column, and then any others."""
        order = np.argsort(self._classes, kind="stable")
        first = np.searchsorted(self._classes[order], self._classes)
        return order.take(first[:, None] + np.arange(self._column.max() + 1), mode="clip")

    @cached_property
    def _columns(self) -> Floats:
        return np.equal.outer(self._column, np.arange(self._column.max() + 1)).astype(np.float64)


def as_scores(setting: Setting, scores: Any) -> Scores:
    """Check an [S, A, D] array. None is a tabular softmax, with D = S * A in row-major order."""
    if scores is None:
        return SoftmaxScores(setting)
    mdp = setting.mdp
    table = as_floats(by_label(scores, "scores", *mdp.axes), "scores")
    if table.ndim != 3 or table.shape[:2] != setting.policy.shape or not table.size:
        raise ValueError(f"scores has shape {table.shape}; expected ({mdp.n_states}, {mdp.n_actions}, D)")
    if not np.isfinite(largest(table)):
        state, action, weight = np.argwhere(~np.isfinite(table))[0]
        raise ValueError(
            f"scores: state {mdp.state_label(state)}, action {mdp.action_label(action)}, "
            f"weight {weight} is {table[state, action, weight]}"
        )
    means = np.abs(setting.policy[:, None] @ table).max(axis=(1, 2))
    if means.max() > OFF_CENTRE * largest(table):
        where = mdp.state_label(means.argmax())
        raise ValueError(
            f"scores must average 0 over the policy's actions, but in state {where} "
            f"one averages {means.max():.4g} in size: they are gradients of this policy's log probabilities"
        )
    is_wide = table.shape[2] > mdp.n_states and setting.policy.size**2 <= MOST_ENTRIES
    return (GramScores if is_wide else Scores)(setting, np.ascontiguousarray(table))
