"""One episode's gradient when the estimates' sums are cut every T steps, as in A2C and PPO.

The episode is equally likely to start at any of a rollout's T places, so each of its steps is too. The
equations are those of `episode`, with a subscript k for the steps left in the rollout:

    g_k = E[eta psi A_k + kappa g'_(k-1)],  where g_0 is g_T, since a new rollout starts
    h_k = E[eta psi A_k G_k + kappa (c g'_(k-1) + w h'_(k-1))],  where h_0 is 0

Only their means over k are needed. That of g is an ordinary solve, for the mean estimate.
"""

from collections import deque
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csgraph, csr_array
from scipy.sparse.linalg import matrix_power

from mdp_lab.arrays import Floats
from mdp_lab.exact.bellman import precision
from mdp_lab.exact.chain import per_pair
from mdp_lab.exact.errors import Uncertified
from mdp_lab.exact.gradients.episode import LONGEST_WINDOW, EpisodeGradient, GradientMoments
from mdp_lab.exact.gradients.scores import Scores
from mdp_lab.exact.gradients.shared_work import product
from mdp_lab.exact.limits import require_room, require_steps
from mdp_lab.exact.linear.series import ROUNDOFF, Series
from mdp_lab.exact.tails import LONGEST_WINDOW as LONGEST_ROLLOUT
from mdp_lab.exact.tails import Spread, over_places, overlaps, require_squarable_terms, tail_table
from mdp_lab.exact.terms import PerRow, Terms, ahead, onward
from mdp_lab.validation import whole_number

DENSE_GAIN = 10  # A dense product is as quick as a sparse one whose rows are this many times shorter.


def episode_gradient(
    scores: Scores, discount_visits: bool, rollout: int | None, eta: PerRow = 1.0, carry: PerRow = 1.0
) -> EpisodeGradient:
    if rollout is None:
        return EpisodeGradient(scores, discount_visits, eta, carry)
    return CutGradient(scores, discount_visits, eta, carry, whole_number(rollout, "rollout"))


class CutGradient(EpisodeGradient):
    def __init__(
        self, scores: Scores, discount_visits: bool, eta: PerRow, carry: PerRow, rollout: int
    ) -> None:
        require_steps("a rollout", rollout, LONGEST_ROLLOUT)
        for shape in (scores.setting.policy.size, rollout), (scores.setting.policy.size, scores.width):
            require_room("the gradient of rollouts", shape, "call gradient_weights for the mean alone")
        super().__init__(scores, discount_visits, eta, carry)
        self.rollout, self._taken = rollout, self.setting.behaviour * self.eta
        self._forward = self._future_chain.matrix

    def moments(self, terms: Terms, added: Floats | None = None) -> GradientMoments:
        if terms.window == 1 or not np.any(terms.first.w):  # There is no sum to cut.
            return super().moments(terms._replace(window=1), added)
        mdp, setting, (c0, w0) = self.mdp, self.setting, terms.first
        longest = min(terms.window or self.rollout, self.rollout)
        if longest < self.rollout:
            require_steps("a gradient's window", longest, LONGEST_WINDOW)
        require_squarable_terms(terms)
        means, variances = tails = tail_table(setting, terms.rest, longest)
        cut = [Spread(means[:, 1:], variances[:, 1:])] if longest > 1 else []
        estimate = over_places(mdp, terms.first, cut, self.rollout)
        used = np.minimum(np.arange(self.rollout), longest - 1)
        by_place = self._taken[..., None] * (per_pair(mdp, c0)[..., None] + ahead(mdp, w0, means))[..., used]
        extra = np.zeros_like(self._taken) if added is None else added

        def covariances() -> Floats:
            with_g, _ = self._with_g(c0, self._taken * estimate.mean + extra, added)
            h = self._mean_h(terms, tails, by_place + extra[..., None], extra[..., None] * means[:, None, 1:])
            return with_g + self.scores.dot_written_out(onward(mdp, self._left * w0), h)

        self.require_an_end(terms, estimate, added)
        return self._total(self.weights(estimate.mean, added), estimate, covariances)

    def _mean_h(self, terms: Terms, tails: Spread, by_place: Floats, added_to_h: Floats) -> Floats:
        """The mean over a step's places of the h that follows it. `by_place[..., k - 1]` is g_k's term."""
        longest = tails.mean.shape[1]
        spare = self.rollout - longest  # The places from which the window ends before the rollout does.
        total = self.scores.written_out(0 * self._taken)
        products = self._products_of(terms, 1, tails, tails.mean, tails.square)
        for h in self._h(terms, by_place, products + added_to_h):
            total += h
        if spare:
            # The systems are linear, so one pass serves all those places, each shifted by its steps to spare.
            sums = np.cumsum(np.concatenate([by_place, by_place], axis=2), axis=2)
            shifted = sums[..., spare : spare + self.rollout] - sums[..., : self.rollout]
            products = self._products_of(terms, spare, tails, *self._shifted(terms, tails.mean, spare))
            total += deque(self._h(terms, shifted, products + spare * added_to_h), maxlen=1)[0]
        return total / self.rollout

    def _shifted(self, terms: Terms, means: Floats, spare: int) -> tuple[Floats, Floats]:
        """In column j, the sums of E[G_i] and E[G_i G_j] over i = j + 1, ..., j + spare, in the window."""
        last = means.shape[1] - 1
        longer, products = np.zeros((2, *means.shape))
        for i, overlap in enumerate(overlaps(self.setting, terms.rest, means[:, :last]), start=1):
            counts = np.clip(spare + 1 - (i - np.arange(i)), 0, 1 if i < last else spare)
            longer[:, :i] += counts * means[:, i, None]
            products[:, :i] += counts * overlap[:, :i]
        return longer, products

    def _products_of(
        self, terms: Terms, count: int, tails: Spread, longer: Floats, products: Floats
    ) -> Floats:
        """eta E[A G_j; a | s] for j = 1, 2, ..., summed over `count` lengths of A, [S, A, J]."""
        mdp, (c0, w0), (c, w) = self.mdp, terms.first, terms.rest
        own = count * (per_pair(mdp, c0 * c)[..., None] + ahead(mdp, c0 * w, tails.mean))
        later = ahead(mdp, w0 * c, longer) + ahead(mdp, w0 * w, products)
        return self._taken[..., None] * (own + later)[..., :-1]

    def _h(self, terms: Terms, to_g: Floats, to_h: Floats) -> Iterator[Floats]:
        """h_1, h_2, ..., given each place's own term of g and of h."""
        write, (c, w) = self.scores.written_out, terms.rest
        from_g, from_h = (onward(self.mdp, self._acting * x, by_state=True).copy() for x in (c, w))
        for matrix in from_g, from_h:
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        g = h = write(0 * self._taken)
        for k in range(self.rollout):
            g = write(to_g[..., k], product(self._forward, g))
        lap = self._laps.solve(g)
        if not np.isfinite(lap.error_bound + lap.x.max()):
            raise Uncertified(f"the gradient of rollouts cannot be certified: {Uncertified.reason}")
        g = lap.x
        for k in range(to_h.shape[2]):
            h = write(to_h[..., k], product(from_g, g, product(from_h, h)))
            g = write(to_g[..., k], product(self._forward, g))
            yield h

    @cached_property
    def _laps(self) -> Series:
        """The sum over whole rollouts."""
        forward, n = self._forward, self.mdp.n_states
        largest = int(np.bincount(csgraph.connected_components(forward, directed=False)[1]).max())
        is_sparse = largest * DENSE_GAIN < n  # A power links no states that the steps do not.
        shape = n, largest if is_sparse else n
        require_room("the gradient of rollouts", shape, "call gradient_weights for the mean alone")
        power = (
            matrix_power(forward, self.rollout)
            if is_sparse
            else np.linalg.matrix_power(forward.toarray(), self.rollout)
        )
        error = self.rollout * (precision(self.mdp).entry_error + largest * ROUNDOFF)
        return Series(csr_array(power), None, error)
