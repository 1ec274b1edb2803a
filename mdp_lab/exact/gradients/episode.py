"""The first two moments of one episode's gradient, X = eta psi A + kappa X', with A = c0 + w0 G'.

With g = E[X | s] and h = E[G X | s], each the solution of a linear system,

    E[|X|^2 | s] = E[eta^2 |psi|^2 A^2 + 2 eta kappa psi . (c0 g' + w0 h') + kappa^2 |X'|^2].

The middle term is the covariance between a step and all those after it. A step may also add a vector that
depends on its state alone, such as the gradient of an entropy bonus.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Floats
from mdp_lab.exact.bellman import length
from mdp_lab.exact.chain import Chain, following, per_pair
from mdp_lab.exact.errors import Divergent
from mdp_lab.exact.gradients.scores import Scores
from mdp_lab.exact.gradients.shared_work import product, shared
from mdp_lab.exact.limits import require_room, require_steps
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.rounding import require_squarable, resolved
from mdp_lab.exact.tails import Spread, centred, estimate_spread, overlaps, tail_table
from mdp_lab.exact.terms import PerRow, Terms, ahead, onward, weighted
from mdp_lab.model.mdp import MDP
from mdp_lab.model.sheets import by_pair
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.validation import whole_number

LONGEST_WINDOW = 2048  # The work grows with its square.
CANCELLED = 1e-13  # A variance this far below the second moment is the rounding of their difference.


@dataclass(frozen=True, eq=False, repr=False)
class GradientMoments(Tabular):
    """One sample of a gradient: its `mean` [D], its `variance` summed over weights, and grad J, `truth`.

    If a batch's episodes are not independent, the moments hold for one `batch_size` only.
    """

    mean: Floats
    variance: float
    truth: Floats
    batch_size: int | None = None
    softmax_of: MDP | None = field(default=None, kw_only=True)  # Set if the weights are its pairs' logits.

    @property
    def bias(self) -> float:
        """The distance from the mean to the truth; 0 if they differ only by rounding."""
        distance = length(self.mean - self.truth)
        return 0.0 if distance <= CANCELLED * length(self.truth) else distance

    @property
    def cosine(self) -> float:
        """Of the angle between the mean and the truth; NaN if either is 0, to rounding."""
        lengths = length(self.mean), length(self.truth)
        if min(lengths) <= CANCELLED * max(lengths):
            return math.nan
        return float(np.clip((self.mean / lengths[0]) @ (self.truth / lengths[1]), -1, 1))

    def alignment(self, episodes: int = 1) -> float:
        """mean . truth / (|truth| sqrt(|mean|^2 + variance / episodes)): about a batch's mean cosine.

        Unlike `mse`, it ignores the gradient's length, which the step size absorbs. NaN if the truth is 0.
        """
        noise = math.sqrt(self._variance_of(episodes))
        if not self.truth.any():
            return math.nan
        along = float(self.mean @ (self.truth / length(self.truth)))
        if abs(along) <= CANCELLED * length(self.mean) or length(self.mean) <= CANCELLED * self.variance**0.5:
            return 0.0  # What is left of a sum that cancels.
        return float(np.clip(along / math.hypot(length(self.mean), noise), -1, 1))

    def mse(self, episodes: int = 1) -> float:
        """The squared error of the mean of that many independent samples."""
        return self.bias**2 + self._variance_of(episodes)

    def _variance_of(self, episodes: int) -> float:
        episodes = whole_number(episodes, "episodes")
        if self.batch_size not in (None, episodes):
            raise ValueError(f"this gradient is of a batch of {self.batch_size:,} episodes, not {episodes:,}")
        return self.variance / episodes

    def _sheets(self) -> dict[str, Sheet]:
        columns = {"mean": self.mean, "truth": self.truth, "bias": self.mean - self.truth}
        if (mdp := self.softmax_of) is None:
            return {"weights": Sheet({"weight": np.arange(len(self.mean)), **columns})}
        return {"weights": by_pair(mdp, {name: x.reshape(mdp.legal.shape) for name, x in columns.items()})}

    def _figures(self) -> dict[str, object]:
        sizes = {"bias": self.bias, "cosine": self.cosine, "variance": self.variance}
        return sizes | {"batch_size": self.batch_size, "mean": self.mean, "truth": self.truth}

    def _page(self) -> list[str | Sheet]:
        return [str(self), self._sheets()["weights"]]

    def __str__(self) -> str:
        return (
            f"gradient of {len(self.mean):,} weights: true norm {length(self.truth):.4g}   "
            f"bias {self.bias:.4g}   cosine {self.cosine:.4g}   variance {self.variance:.4g}"
        )


def true_gradient_of(scores: Scores) -> Floats:
    truth = scores.setting.truth
    # Where J is flat, rounding must not give its gradient a direction.
    advantage = resolved(truth.advantage, np.abs(truth.q) + np.abs(truth.v)[:, None])
    return scores.combine(finite_visits(truth)[:, None] * truth.policy * advantage)


def from_square(mean: Floats, square: float, truth: Floats, softmax_of: MDP | None = None) -> GradientMoments:
    """The moments, given E |X|^2."""
    require_squarable(max(length(mean), math.sqrt(square) if 0 < square < math.inf else 0), "gradients")
    variance = square - float(mean @ mean)
    return GradientMoments(
        mean, variance if variance >= CANCELLED * square else 0.0, truth, softmax_of=softmax_of
    )


class EpisodeGradient:
    """What no estimator changes: who acts, and each pair's `eta` and `kappa`, both [S, A].

    kappa is the discount on visits times `carry`, the part of a step's weight that later steps inherit.
    """

    def __init__(
        self,
        scores: Scores,
        discount_visits: bool,
        eta: PerRow = 1.0,
        carry: PerRow = 1.0,
        mean_only: bool = False,
    ) -> None:
        if not mean_only:
            scores.require_room()
        self.scores, self.setting, self.mdp = scores, scores.setting, scores.setting.mdp
        setting, discount = self.setting, self.mdp.gamma if discount_visits else 1.0
        ones = np.ones_like(setting.policy)
        self.eta, self.kappa = eta * ones, carry * discount * ones
        self.endless = np.zeros(self.mdp.n_states, dtype=bool)
        if setting.on_policy and setting.is_leaky and (self.kappa == self.mdp.gamma).all():
            self.visits = setting.truth.occupancy * scores.reached
            return
        chain = setting.chain(carry * discount)
        if chain.series.endless.any():
            # A class that is never left must add nothing (see `require_an_end`), so the sum may stop there.
            self.endless, self.kappa[chain.series.endless] = chain.series.endless & scores.reached, 0
            chain = setting.chain(self.kappa)
        self.visits = chain.solve(self.mdp.initial, "number of visits", transpose=True) * scores.reached
        _ = setting.truth  # A policy with no values has no gradient.

    @cached_property
    def truth(self) -> Floats:
        return true_gradient_of(self.scores)

    def weights(self, estimate: Floats, added: Floats | None = None) -> Floats:
        """The mean of X as a combination of the scores, [S, A], given the mean estimate."""
        step = self.setting.behaviour * self.eta * estimate
        return self.visits[:, None] * (step if added is None else step + added)

    def require_an_end(self, terms: Terms, estimate: Spread, added: Floats | None = None) -> None:
        """Refuse an X to which steps go on adding for ever."""
        if self.endless.any():
            taken, noise = self.setting.behaviour * self.eta, terms.noise(self.mdp, estimate.mean)
            adds = (taken * self.scores.squared_norms > 0) & (estimate.square > noise)
            if added is not None:
                adds |= added**2 * self.scores.squared_norms > 0
            if (stuck := self.endless & adds.any(axis=1)).any():
                reason = "an episode never ends there, and its steps are not discounted"
                raise Divergent.at(self.mdp, stuck, "the gradient diverges", reason)

    def moments(self, terms: Terms, added: Floats | None = None) -> GradientMoments:
        """With `added`, each step also adds the sum over b of added(s, b) psi(s, b)."""
        require_steps("a gradient's window", terms.window or 1, LONGEST_WINDOW)
        estimate, tail = estimate_spread(self.setting, terms)
        self.require_an_end(terms, estimate, added)
        weights = self.weights(estimate.mean, added)
        return self._total(weights, estimate, lambda: self._covariances(terms, estimate, tail, added))

    def _total(self, weights: Floats, estimate: Spread, covariances: Callable[[], Floats]) -> GradientMoments:
        """The covariances are worked out only if the steps' own squares have a finite sum."""
        mean = self.scores.combine(weights)
        own = weighted(self.setting.behaviour * self.eta**2 * self.scores.squared_norms, estimate.square)
        square = float(weighted(self.squared_visits, own.sum(axis=1)).sum())
        if square < math.inf:
            with np.errstate(invalid="ignore"):
                between = covariances().sum(axis=1)
            square += float(weighted(self.squared_visits, between).sum())
        return from_square(
            mean, square if math.isfinite(square) else math.inf, self.truth, self.scores.softmax_of
        )

    @cached_property
    def squared_visits(self) -> Floats:
        """The expected sum of (kappa_0 ... kappa_(t-1))^2 over the visits to each state."""
        visits = self.setting.chain(self.kappa**2).solve_or_inf(self.mdp.initial, transpose=True)
        return np.where(self.scores.reached, np.maximum(visits, 0), 0.0)

    @cached_property
    def followed(self) -> Floats:
        """kappa on each row that the scores need to follow."""
        return self.setting.rows(self.kappa) * self.scores.rows

    def future(self, weights: Floats) -> Floats:
        """g, in the columns of `scores.source`, for steps that each add `weights` of the scores."""
        if self.scores.by_state:
            return self._future_by_state
        return self._future_chain.solve(self.scores.source(weights), "gradient")

    @cached_property
    def _future_chain(self) -> Chain:
        return self.setting.chain(self.followed)

    @cached_property
    def _future_by_state(self) -> Floats:
        chain = self._future_chain
        return shared(partial(chain.solve, what="gradient"), chain.matrix, self.scores.source(self.eta))

    def _with_g(self, c0: Floats, to_g: Floats, added: Floats | None) -> tuple[Floats, Floats]:
        """The part of each pair's middle term that needs no h, with all that `added` brings; and g."""
        mdp, scores = self.mdp, self.scores
        g = self.future(to_g)
        total = scores.dot(onward(mdp, self._left * c0), to_g, g)
        if added is not None:
            # The added vector meets itself, the step's own term, and the future of any action.
            own_state = np.arange(added.size) // mdp.n_actions
            here = csr_array((added.ravel(), own_state, np.arange(added.size + 1)))
            total += scores.dot(here, 2 * to_g - added, scores.source(2 * to_g - added))
            total += scores.dot(2 * here @ onward(mdp, self._acting, by_state=True), to_g, g)
        return total, g

    @cached_property
    def _left(self) -> Floats:
        """Each row's weight in the middle term."""
        return 2 * self.setting.rows(self.setting.behaviour * self.eta * self.kappa)

    @cached_property
    def _acting(self) -> Floats:
        return self.setting.rows(self.setting.behaviour) * self.followed

    def _covariances(self, terms: Terms, estimate: Spread, tail: Spread, added: Floats | None) -> Floats:
        """The middle term of each pair, times its probability, [S, A]."""
        mdp, scores = self.mdp, self.scores
        if terms.window is None:
            terms, tail = centred(mdp, terms, tail)
        (c0, w0), (c, w) = terms.first, terms.rest
        taken = self.setting.behaviour * self.eta
        to_g = taken * estimate.mean + (0 if added is None else added)
        total, g = self._with_g(c0, to_g, added)
        if terms.window == 1 or not np.any(w0):
            return total
        products, means = self._products(terms, tail)
        to_h = taken[..., None] * products
        if added is not None:
            to_h += added[..., None] * means[:, None]
        left_h = onward(mdp, self._left * w0)
        through_g = product(onward(mdp, self._acting * c, by_state=True), g)
        if terms.window is None:
            # Where G is 0, so is h; where its square diverges, h is not needed. Neither must upset the solve.
            square = following(mdp, tail.square)
            chain = self.setting.chain(self.followed * w * ((square > 0) & (square < math.inf)))
            return total + scores.dot_summed(left_h, to_h[..., 0], chain, to_g, through_g)
        step, delayed = onward(mdp, self._acting * w, by_state=True), list(np.moveaxis(to_h, 2, 0))[::-1]
        return total + scores.dot_delayed(left_h, delayed, step, to_g, through_g)

    def _products(self, terms: Terms, tail: Spread) -> tuple[Floats, Floats]:
        """E[A G | s, a] and E[G | s], with a last axis for G cut after 1, ..., window - 1 steps, or uncut."""
        mdp, (c0, w0), (c, w) = self.mdp, terms.first, terms.rest
        if terms.window is None:
            # An infinite square matters only where it has already made the variance infinite.
            means, products = tail.mean[:, None], np.nan_to_num(tail.square, posinf=0)[:, None]
        else:
            means, products = self._overlaps(terms, terms.window - 1)
        fixed = per_pair(mdp, c * (c0 + w0 * following(mdp, tail.mean)))
        with_estimate = fixed[..., None] + ahead(mdp, c0 * w, means) + ahead(mdp, w0 * w, products)
        return with_estimate, np.column_stack([means[:, 1:], tail.mean])

    def _overlaps(self, terms: Terms, steps: int) -> tuple[Floats, Floats]:
        """E[G_k | s] and E[G_steps G_k | s] for k < steps, where G_k is cut after k steps."""
        mdp, setting = self.mdp, self.setting
        require_room("a windowed gradient", (mdp.n_states * mdp.n_actions, steps), "use a shorter window")
        means = tail_table(setting, terms.rest, steps).mean
        return means, deque(overlaps(setting, terms.rest, means), maxlen=1)[0]
