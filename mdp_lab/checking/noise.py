"""What a critic's error does to the advantages, and to the policy gradient."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.checking.diagnosis import Remedies
from mdp_lab.checking.lesson import Lesson
from mdp_lab.checking.policy_weights import PolicyWeights
from mdp_lab.checking.visits import mean, rms
from mdp_lab.estimators.descriptions import GAE, Estimator
from mdp_lab.estimators.groups import Group
from mdp_lab.exact.bellman import length
from mdp_lab.exact.chain import following, per_pair
from mdp_lab.exact.gradients.actor_critic import GradientMoments, gradient_moments, gradient_weights
from mdp_lab.exact.gradients.tuning import LAMBDAS, Curve, best_lambda
from mdp_lab.exact.groups.group_gradient import group_moments
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.moments import finite_visits, moments
from mdp_lab.exact.values import Values
from mdp_lab.reporting.intervals import student_t

MOST_WORK = 2e7  # Outcomes times right-hand sides, for the gradient's variance at every lambda: some seconds.
MOST_OUTCOMES = 3_000_000  # For its variance along a few directions.
MOST_CUT_WORK, STEP_WORK = 2e8, 20_000  # A rollout's steps times the entries that each moves: a second.
FEW_PAIRS = 512  # Up to here, it pays to turn the scores into as many columns as there are pairs.
A_BATCH = "a batch's figures"
LEADING, GROUPS, GROUP = 24, 6, 4  # Those directions: the noisiest, and groups of random ones.


@dataclass(frozen=True, eq=False)
class Learning:
    """How the policy and the critic are trained, as far as a check needs to know.

    A batch is `batch_steps` steps if that is given, or else `episodes` episodes. `weights` is None if the
    policy follows no gradient, as DQN's does not.
    """

    estimator: Estimator
    target_estimator: Estimator
    episodes: int = 1
    batch_steps: int | None = None
    rollout: int | None = None
    weights: PolicyWeights | None = None
    remedies: Remedies = field(default_factory=Remedies)
    caveat: str | None = None
    group: Group | None = None  # If there is one, it gives the gradient, and `estimator` does not.
    entropy: float = 0.0  # The bonus's weight, in units of reward or, if it `normalises`, of advantages' std.
    normalises: bool = False


class Shaping(NamedTuple):
    """The keywords of `gradient_moments` that make it the agent's own gradient."""

    rollout: int | None
    entropy: float


@dataclass(frozen=True)
class AdvantageError:
    """Root mean squares over visits: the bias that differs by action, the noise, and the true advantages."""

    action_bias: float
    std: float
    truth: float


@dataclass(frozen=True)
class GradientError:
    """One batch's gradient against the gradient of J. Errors are shares of the true gradient's norm.

    `alignment` is about the mean cosine of a batch to the truth. It is highest at `best_lambda`, where
    it is `best_alignment` and the error is `best_error`. In a batch of `episodes_needed`, the noise is as
    large as the mean. `noise_range` is a 95% interval where the noise is not exact, on a large model.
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
    episodes_needed: int | None
    noise_range: tuple[float, float] | None
    uncut: str | None = None  # Which figures leave out the cut at the end of a rollout, for speed.


def advantage_error(lesson: Lesson, learning: Learning, weights: Floats) -> AdvantageError:
    """For a V critic. `weights` are by state and action."""
    truth = lesson.truth
    found = moments(truth.mdp, truth.policy, learning.estimator, lesson.critic, rollout=learning.rollout)
    std = float(np.sqrt(mean(found.variance, weights)))
    sizes = rms(found.action_bias, weights), std, rms(centred(truth, truth.q), weights)
    return AdvantageError(*(size * lesson.unit for size in sizes))


def q_advantage_error(lesson: Lesson, weights: Floats) -> AdvantageError:
    """A Q critic's advantages are read off it, so they have no noise."""
    bias, advantages = (centred(lesson.truth, q) for q in (lesson.critic - lesson.target, lesson.target))
    return AdvantageError(rms(bias, weights) * lesson.unit, 0.0, rms(advantages, weights) * lesson.unit)


def gradient_error(
    lesson: Lesson,
    estimator: Estimator | Group,
    weights: PolicyWeights,
    episodes: int,
    has_critic: bool,
    how: Shaping,
) -> GradientError:
    """With no critic there is no lambda to choose."""
    exact = curve = None
    uncut = A_BATCH if how.rollout else None
    if isinstance(estimator, Group):
        group = group_moments(lesson.truth.mdp, lesson.truth.policy, estimator, weights.table())
        found, doubt = GradientMoments(group.mean, group.variance * estimator.size, group.truth), 0.0
    else:
        with suppress(TooLargeError):
            exact, curve, uncut = _exact_moments(lesson, estimator, weights, episodes, has_critic, how)
        found, doubt = (exact, 0.0) if exact else _projected_moments(lesson, estimator, weights, how.entropy)
    needed = found.variance / (length(found.mean) ** 2 or math.nan)
    norm = np.float64(length(found.truth))

    def noise_of(variance: float) -> float:
        return float(np.sqrt(max(variance, 0) / episodes) / norm)

    with np.errstate(divide="ignore", invalid="ignore"):
        return GradientError(
            episodes=episodes,
            true_norm=float(norm) * lesson.unit,
            bias=float(found.bias / norm),
            noise=noise_of(found.variance),
            error=float(np.sqrt(found.mse(episodes)) / norm),
            alignment=found.alignment(episodes),
            best_lambda=None if curve is None else float(curve.best),
            best_alignment=None if curve is None else float(curve.alignment[curve.best_index]),
            best_error=None if curve is None else float(np.sqrt(curve.mse[curve.best_index]) / norm),
            episodes_needed=math.ceil(needed) if math.isfinite(needed) else None,
            noise_range=(noise_of(found.variance - doubt), noise_of(found.variance + doubt))
            if doubt
            else None,
            uncut=uncut,
        )


def _exact_moments(
    lesson: Lesson,
    estimator: Estimator,
    weights: PolicyWeights,
    episodes: int,
    has_critic: bool,
    how: Shaping,
) -> tuple[GradientMoments, Curve | None, str | None]:
    """Also the figures whose sums are not cut at the rollout's end, since that would be slow."""
    mdp, policy, critic = lesson.truth.mdp, lesson.truth.policy, lesson.critic
    if min(mdp.n_states, len(weights.pullback(policy))) * mdp.n_outcomes > MOST_WORK:
        raise TooLargeError
    scores = weights.table()
    if how.rollout and scores is not None and policy.size <= min(FEW_PAIRS, scores.shape[2]):
        factor = np.asarray(np.linalg.qr(scores.reshape(policy.size, -1).T, mode="r"))
        scores = factor.T.reshape(*policy.shape, -1)
    width = policy.size if scores is None else scores.shape[2]
    work = (how.rollout or 0) * (mdp.n_states * max(width, mdp.n_states) + STEP_WORK)
    own = how if work <= MOST_CUT_WORK else how._replace(rollout=None)
    each = how if work * len(LAMBDAS) <= MOST_WORK else how._replace(rollout=None)
    uncut = A_BATCH if own != how else "the best lambda" if has_critic and each != how else None
    curve = (
        best_lambda(mdp, policy, critic, episodes, scores=scores, **each._asdict()) if has_critic else None
    )
    on_curve = dict(zip(map(GAE, LAMBDAS), curve.gradients, strict=True)) if curve and own == each else {}
    if isinstance(estimator, GAE) and estimator in on_curve:
        return on_curve[estimator], curve, uncut
    return gradient_moments(mdp, policy, estimator, critic, scores, **own._asdict()), curve, uncut


def _projected_moments(
    lesson: Lesson, estimator: Estimator, weights: PolicyWeights, entropy: float
) -> tuple[GradientMoments, float]:
    """The exact mean, a variance, and the half width of that variance's interval.

    The variance is a trace, found as in Hutch++ (Meyer et al., 2021): exactly along the noisiest directions
    of the weights, and from the exact variance along random directions for the rest.
    """
    truth, critic, rng = lesson.truth, lesson.critic, np.random.default_rng(0)
    mdp, policy = truth.mdp, truth.policy
    if mdp.n_outcomes > MOST_OUTCOMES:
        raise TooLargeError(f"its variance is slow on {mdp.n_outcomes:,} outcomes")

    def variance(directions: Floats) -> float:
        # Centred again, since along a direction that changes nothing they are all rounding.
        scores = np.stack([centred(truth, weights.along(direction)) for direction in directions], axis=2)
        return gradient_moments(mdp, policy, estimator, critic, scores, entropy=entropy).variance

    visits, estimate = finite_visits(truth)[:, None] * policy, moments(mdp, policy, estimator, critic)
    own = gradient_weights(mdp, policy, estimator, critic, entropy=entropy)
    average, true = weights.pullbacks([own, visits * truth.advantage])
    squares = visits * np.nan_to_num(estimate.variance + estimate.mean**2, posinf=0)
    probes = rng.standard_normal((LEADING, len(true)))
    leading = np.linalg.qr(np.column_stack(weights.pullbacks([squares * weights.along(z) for z in probes]))).Q
    groups = rng.choice([-1.0, 1.0], (GROUPS, GROUP, len(true)))
    rest = np.array([variance(group - group @ leading @ leading.T) for group in groups]) / GROUP
    total = variance(leading.T) + float(rest.mean())
    doubt = student_t(GROUPS) * float(rest.std(ddof=1)) / math.sqrt(GROUPS) if total < math.inf else 0.0
    return GradientMoments(average, total, true), doubt


def is_flat(truth: Values) -> bool:
    """Whether the actions taken are all as good as each other, to rounding, so that J has no gradient."""
    taken = (truth.policy > 0) & (truth.occupancy > 0)[:, None]
    # Each state is held to the size of its own sums, so that large values elsewhere hide nothing.
    mdp = truth.mdp
    sums = per_pair(mdp, np.abs(mdp.reward) + mdp.gamma * following(mdp, np.abs(truth.v)))
    rounding = 1e-13 * np.where(taken, sums, 0).max(axis=1, keepdims=True)
    return bool((np.abs(centred(truth, truth.q)) <= rounding)[taken].all())


def centred(truth: Values, q: Floats) -> Floats:
    return np.asarray(q - (truth.policy * q).sum(axis=1, keepdims=True))
