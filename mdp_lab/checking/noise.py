"""What a critic's error does to the advantages, and to the policy gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.checking.lesson import Lesson
from mdp_lab.checking.visits import mean, rms
from mdp_lab.estimators.descriptions import GAE, Estimator
from mdp_lab.exact.bellman import length
from mdp_lab.exact.chain import following, per_pair
from mdp_lab.exact.gradients.actor_critic import gradient_moments, gradient_weights
from mdp_lab.exact.gradients.tuning import LAMBDAS, best_lambda
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.moments import finite_visits, moments
from mdp_lab.exact.values import Values

# [S, A, D], or a function that makes them when they are needed. None is a tabular softmax.
Scores: TypeAlias = Floats | Callable[[], Floats] | None
Pullback: TypeAlias = Callable[[Floats], Floats]

MOST_WORK = 2e7  # Outcomes times right-hand sides, for the gradient's variance at every lambda: some seconds.


@dataclass(frozen=True, eq=False)
class Learning:
    """How the policy and the critic are trained, as far as a check needs to know.

    A batch is `batch_steps` steps if that is given, or else `episodes` episodes. `pullback` takes weights
    [S, A] to the weighted sum of the scores: for a network that is one backward pass. It is None if
    the policy follows no gradient, as DQN's does not.
    """

    estimator: Estimator
    target_estimator: Estimator
    episodes: int = 1
    batch_steps: int | None = None
    rollout: int | None = None
    scores: Scores = None
    pullback: Pullback | None = None
    caveat: str | None = None


@dataclass(frozen=True)
class AdvantageError:
    """Root mean squares over visits: the bias that differs by action, the noise, and the true advantages."""

    action_bias: float
    std: float
    truth: float


@dataclass(frozen=True)
class GradientError:
    """One batch's gradient against the gradient of J. Errors are shares of the true gradient's length.

    `alignment` is about the mean cosine of a batch to the truth. It is highest at `best_lambda`, where
    it is `best_alignment` and the error is `best_error`.
    """

    episodes: int
    true_norm: float
    bias: float
    noise: float
    error: float
    alignment: float
    best_lambda: float | None
    best_alignment: float | None
    best_error: float | None


def advantage_error(lesson: Lesson, learning: Learning, weights: Floats) -> AdvantageError:
    """For a V critic. `weights` are by state and action."""
    truth = lesson.truth
    found = moments(truth.mdp, truth.policy, learning.estimator, lesson.critic, rollout=learning.rollout)
    std = float(np.sqrt(mean(found.variance, weights)))
    sizes = rms(found.action_bias, weights), std, rms(_centred(truth, truth.q), weights)
    return AdvantageError(*(size * lesson.unit for size in sizes))


def q_advantage_error(lesson: Lesson, weights: Floats) -> AdvantageError:
    """A Q critic's advantages are read off it, so they have no noise."""
    bias, advantages = (_centred(lesson.truth, q) for q in (lesson.critic - lesson.target, lesson.target))
    return AdvantageError(rms(bias, weights) * lesson.unit, 0.0, rms(advantages, weights) * lesson.unit)


def gradient_cosine(
    truth: Values, critic: Floats, estimator: Estimator, pullback: Pullback, discount_visits: bool
) -> float:
    """Between the mean gradient and the gradient of J. NaN if either is 0."""
    mdp, policy = truth.mdp, truth.policy
    visits = finite_visits(truth)[:, None] * policy
    if critic.ndim == 2:
        estimated: Floats = visits * _centred(truth, critic)
    else:
        estimated = gradient_weights(mdp, policy, estimator, critic, discount_visits=discount_visits)
    ours, true = pullback(estimated), pullback(visits * truth.advantage)
    if not (ours.any() and true.any()):
        return np.nan
    return float(np.clip((ours / length(ours)) @ (true / length(true)), -1, 1))


def gradient_error(lesson: Lesson, learning: Learning, episodes: int, has_critic: bool) -> GradientError:
    """With no critic there is no lambda to choose."""
    mdp, policy, critic = lesson.truth.mdp, lesson.truth.policy, lesson.critic
    columns = min([mdp.n_states, *getattr(learning.scores, "shape", ())[2:]])
    if columns * mdp.n_outcomes > MOST_WORK:
        raise TooLargeError(
            f"its variance is slow on {mdp.n_states:,} states; ml.best_lambda has a higher limit"
        )
    scores = learning.scores() if callable(learning.scores) else learning.scores
    curve = best_lambda(mdp, policy, critic, episodes, scores=scores) if has_critic else None
    on_curve = dict(zip(map(GAE, LAMBDAS), curve.gradients, strict=True)) if curve else {}
    if isinstance(learning.estimator, GAE) and learning.estimator in on_curve:
        found = on_curve[learning.estimator]
    else:
        found = gradient_moments(mdp, policy, learning.estimator, critic, scores)
    norm = np.float64(length(found.truth))
    with np.errstate(divide="ignore", invalid="ignore"):
        return GradientError(
            episodes=episodes,
            true_norm=float(norm) * lesson.unit,
            bias=float(found.bias / norm),
            noise=float(np.sqrt(found.variance / episodes) / norm),
            error=float(np.sqrt(found.mse(episodes)) / norm),
            alignment=found.alignment(episodes),
            best_lambda=None if curve is None else float(curve.best),
            best_alignment=None if curve is None else float(curve.alignment[curve.best_index]),
            best_error=None if curve is None else float(np.sqrt(curve.mse[curve.best_index]) / norm),
        )


def is_flat(truth: Values) -> bool:
    """Whether the actions taken are all as good as each other, to rounding, so that J has no gradient."""
    taken = (truth.policy > 0) & (truth.occupancy > 0)[:, None]
    # Each state is held to the size of its own sums, so that large values elsewhere hide nothing.
    mdp = truth.mdp
    sums = per_pair(mdp, np.abs(mdp.reward) + mdp.gamma * following(mdp, np.abs(truth.v)))
    rounding = 1e-13 * np.where(taken, sums, 0).max(axis=1, keepdims=True)
    return bool((np.abs(_centred(truth, truth.q)) <= rounding)[taken].all())


def _centred(truth: Values, q: Floats) -> Floats:
    centred: Floats = q - (truth.policy * q).sum(axis=1, keepdims=True)
    return centred
