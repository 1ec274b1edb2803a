"""The scores psi(s, a) = grad log policy(a | s), in the form that makes their inner products cheapest.

The steps of an episode are correlated, so a gradient's variance needs terms such as

    psi(s, a) . (L T x)(s, a),    x(u) = sum over b of weights(u, b) psi(u, b),

where T carries values back from state u to an earlier state, and L from there to the pair that led to it.
`source` gives the columns to put through T, and `dot` finishes the product. Narrow scores are their own
columns. Otherwise the columns stand for states, so that their number does not grow with the weights.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Bools, Floats
from mdp_lab.exact.chain import Chain, reached
from mdp_lab.exact.gradients.shared_work import product
from mdp_lab.exact.limits import require_room
from mdp_lab.exact.terms import Setting
from mdp_lab.model.mdp import MDP


class Scores:
    """An explicit [S, A, D] table, with one column per weight."""

    by_state = False  # Whether `source` is the same for any weights.
    softmax_of: MDP | None = None  # Set if the weights are the logits of its pairs.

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
        return reached(self.setting.mdp, self.setting.behaviour)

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

    def dot_summed(
        self, left: csr_array, weights: Floats, chain: Chain, others: Floats, carried: Floats
    ) -> Floats:
        """`dot` with T the sum of the chain's powers; plus the same for `others`, once already `carried`."""
        total = self.dot(left, weights, chain.solve_or_inf(self.source(weights)))
        return total + self.dot(left, others, chain.solve_or_inf(carried))

    def dot_delayed(
        self, left: csr_array, weights: Sequence[Floats], step: csr_array, others: Floats, carried: Floats
    ) -> Floats:
        """As `dot_summed`, over the first few powers of `step`, with weights[k] for step^k."""
        total = self.dot(left, others, reduce(np.add, islice(powers_of(step, carried), len(weights))))
        if self.by_state:
            return total + sum(map(partial(self.dot, left), weights, powers_of(step, self.source(others))))
        carried = self.source(weights[-1])
        for earlier in weights[-2::-1]:
            carried = self.source(earlier) + step @ carried
        return total + self.dot(left, weights[0], carried)

    def narrowed(self, weights: Floats) -> tuple[Floats | csr_array, Floats]:
        """psi, [S * A, K], and x, [S, K], in as few columns as keep every inner product with an x."""
        return self.table.reshape(weights.size, -1), Scores.source(self, weights)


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


def powers_of(step: csr_array, x: Floats) -> Iterator[Floats]:
    """x, step x, step^2 x, ..."""
    step = step.copy()
    step.sum_duplicates()
    step.eliminate_zeros()
    while True:
        yield x
        x = product(step, x)
