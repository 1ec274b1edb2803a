"""The scores psi(s, a) = grad log policy(a | s), in the form that makes their inner products cheapest.

The steps of an episode are correlated, so a gradient's variance needs terms such as

    psi(s, a) . (L T x)(s, a),    x(u) = sum over b of weights(u, b) psi(u, b),

where T carries values back from state u to an earlier state, and L from there to the pair that led to it.
`source` gives the columns to put through T, and `dot` finishes the product. Narrow scores are their own
columns. Otherwise the columns stand for states, so that their number does not grow with the weights.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from mdp_lab.arrays import Bools, Floats, Ints, as_floats
from mdp_lab.exact import graphs
from mdp_lab.exact.bellman import largest
from mdp_lab.exact.limits import MOST_ENTRIES, require_room
from mdp_lab.exact.terms import Setting
from mdp_lab.model.labelled import by_label

OFF_CENTRE = 1e-4  # Relative to the largest score; float32 networks stay well within it.


class Scores:
    """An explicit [S, A, D] table, with one column per weight."""

    by_state = False  # Whether `source` is the same for any weights.

    def __init__(self, setting: Setting, table: Floats) -> None:
        self.setting, self.table = setting, table

    def combine(self, weights: Floats) -> Floats:
        """The sum of weights(s, a) psi(s, a), [D]."""
        return weights.ravel() @ self.table.reshape(weights.size, -1)

    @cached_property
    def squared_norms(self) -> Floats:
        norms: Floats = np.einsum("sad,sad->sa", self.table, self.table)
        return norms

    @cached_property
    def reached(self) -> Bools:
        """The states that an episode can visit."""
        return graphs.reaches(self._graph.T.tocsr(), self.setting.mdp.initial > 0)

    @cached_property
    def rows(self) -> Bools:
        """The rows that T must follow."""
        return self.reached[self.setting.mdp.state]

    def require_room(self) -> None:
        """Refuse scores whose columns would not fit. These are no larger than the table that was given."""

    def source(self, weights: Floats) -> Floats:
        return (weights[:, None] @ self.table)[:, 0]

    def dot(self, left: csr_array, weights: Floats, carried: Floats) -> Floats:
        """psi . (L T x), [S, A], where `carried` is T source(weights)."""
        return self.dot_written_out(left, carried)

    @property
    def width(self) -> int:
        """The columns of `written_out`."""
        return int(self.table.shape[2])

    def written_out(self, weights: Floats, onto: Floats | None = None) -> Floats:
        """x itself, [S, width], added `onto` a table. Unlike `source`, it lets weights change in time."""
        x = Scores.source(self, weights)
        return x if onto is None else np.add(onto, x, out=onto)

    def dot_written_out(self, left: csr_array, carried: Floats) -> Floats:
        """As `dot`, where `carried` is T written_out(weights)."""
        products: Floats = np.einsum("sad,sad->sa", (left @ carried).reshape(self.table.shape), self.table)
        return products

    def dot_delayed(self, left: csr_array, weights: Sequence[Floats], step: csr_array) -> Floats:
        """The sum over k of `dot`, with weights[k] and T = step^k."""
        if not self.by_state:
            carried = self.source(weights[-1])
            for earlier in weights[-2::-1]:
                carried = self.source(earlier) + step @ carried
            return self.dot(left, weights[0], carried)
        carried = self.source(weights[0])
        total = self.dot(left, weights[0], carried)
        for later in weights[1:]:
            carried = step @ carried
            total += self.dot(left, later, carried)
        return total

    def narrowed(self, weights: Floats) -> tuple[Floats | csr_array, Floats]:
        """psi, [S * A, K], and x, [S, K], in as few columns as keep every inner product with an x."""
        return self.table.reshape(weights.size, -1), Scores.source(self, weights)

    @cached_property
    def _graph(self) -> csr_array:
        return self.setting.chain(1.0).matrix


class GramScores(Scores):
    """A wide table, used only through the inner products of its rows."""

    by_state = True

    def require_room(self) -> None:
        pairs = int(self.reached.sum()) * self.table.shape[1]
        require_room("the Gram matrix of the scores", (pairs, pairs), "use a smaller model")
        require_room(
            "a solve for each state",
            (self.setting.policy.size, int(self.reached.sum())),
            "use a smaller model",
        )

    def source(self, weights: Floats) -> Floats:
        return self._columns

    def dot(self, left: csr_array, weights: Floats, carried: Floats) -> Floats:
        products = np.zeros(weights.shape)
        products[self.reached] = (
            self._products(left, weights, carried).sum(axis=1).reshape(-1, weights.shape[1])
        )
        return products

    def dot_by_source(self, left: csr_array, weights: Floats, carried: Floats) -> Floats:
        """The same total as `dot`, split by the state u of the later score, [S]."""
        products = np.zeros(len(weights))
        products[self.reached] = self._products(left, weights, carried).sum(axis=0)
        return products

    def _products(self, left: csr_array, weights: Floats, carried: Floats) -> Floats:
        states, actions = (weights := weights[self.reached]).shape
        inner = (weights[:, None] @ self._gram.reshape(states, actions, -1))[:, 0]
        products: Floats = (left @ carried)[np.repeat(self.reached, actions)] * inner.T
        return products

    @cached_property
    def _gram(self) -> Floats:
        flat = (self.table if self.reached.all() else self.table[self.reached]).reshape(
            -1, self.table.shape[2]
        )
        gram: Floats = flat @ flat.T
        return gram

    @cached_property
    def _columns(self) -> Floats:
        states = np.flatnonzero(self.reached)
        return np.equal.outer(np.arange(len(self.reached)), states).astype(np.float64)


class SoftmaxScores(GramScores):
    """One logit per pair. Scores of different states are orthogonal, so only returns to a state count.

    Those never leave the state's communicating class, so T need follow no row between classes, and all the
    classes can share one set of columns.
    """

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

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
        pair = graphs.sources(left)
        state = pair // weights.shape[1]
        returns = carried[left.indices, self._column[state]] * left.data
        returns[self._classes[state] != self._classes[left.indices]] = 0
        return np.asarray(
            np.bincount(pair, returns, weights.size).reshape(weights.shape) * self._inner(weights)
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
        return graphs.classes(self._graph)

    @cached_property
    def _column(self) -> Ints:
        """Each reached state's place within its class."""
        order = np.argsort(self._classes, kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(len(order)) - np.searchsorted(self._classes[order], self._classes[order])
        return np.where(self.reached, place, 0)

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
