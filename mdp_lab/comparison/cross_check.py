"""Sampled figures beside exact ones. Each is a mean over independent episodes.

A sample may lack a rare episode altogether. Intervals allow for one as large as the model permits.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import block_diag, csr_array

from mdp_lab.arrays import Floats
from mdp_lab.comparison.entries import Entry
from mdp_lab.comparison.question import Play, Question
from mdp_lab.estimators.descriptions import Estimator
from mdp_lab.exact.chain import Chain, following
from mdp_lab.exact.errors import Divergent
from mdp_lab.exact.gradients.actor_critic import GradientMoments
from mdp_lab.exact.graphs import reaches
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.moments import Moments
from mdp_lab.exact.terms import weighted
from mdp_lab.reporting.intervals import cautious_interval
from mdp_lab.sampling.sampler import MAX_STEPS, Sampler

FADED = 1e-9  # An episode is cut, with a bootstrap, once its discount is this small.
STEPS_AT_ONCE = 1_000_000


class Sampled(NamedTuple):
    """`margin` is half the width of a 95% interval around `sampled`."""

    exact: float
    sampled: float
    margin: float


class SampledRow(NamedTuple):
    name: str
    mean: Sampled
    variance: Sampled


class Measure(NamedTuple):
    """`per_episode` gives [2, episodes]: samples whose means are `mean` and `variance`.

    `reach` is how far from the mean a rare episode might lie.
    """

    name: str
    mean: float
    variance: float
    per_episode: Callable[[Play], Floats | None]
    off_policy: bool
    reach: float


Rows: TypeAlias = list[SampledRow | None]


def estimate_measure(question: Question, estimator: Estimator, exact: Moments) -> Measure:
    """The error, and the squared distance from the exact mean, averaged over discounted visits."""
    setting = question.setting
    visits = _visits(question, setting.mdp.gamma)[:, None] * setting.behaviour
    total = visits.sum() or 1.0

    def per_episode(play: Play) -> Floats:
        estimates = play.estimate(estimator, question.critic(estimator), play.cut)
        errors = np.stack([estimates - play.at(exact.truth), (estimates - play.at(exact.mean)) ** 2])
        sums: Floats = np.add.reduceat(errors * play.discounts, play.batch.starts, axis=1) / total
        return sums

    mean, variance = (float(weighted(visits, table).sum() / total) for table in (exact.bias, exact.variance))
    reach = _surprise(question, not setting.on_policy)
    return Measure(exact.label, mean, variance, per_episode, not setting.on_policy, reach)


def gradient_measures(
    question: Question, found: Sequence[tuple[Entry, GradientMoments]]
) -> Iterator[Measure]:
    """The gradient's length along the truth, and its squared distance from the exact mean."""
    policy = question.setting.policy
    scores = csr_array(block_diag(np.eye(policy.shape[1]) - policy[:, None]))
    steps = _visits(question, question.setting.mdp.gamma if question.discount_visits else 1.0).sum()

    def measure(entry: Entry, exact: GradientMoments) -> Measure:
        direction = exact.truth / (np.linalg.norm(exact.truth) or 1)

        def per_episode(play: Play) -> Floats | None:
            signal = entry.signal(play) if entry.signal else None
            if signal is None or (play.batch.truncated.any() and not question.discount_visits):
                return None
            pairs = play.batch.observations * policy.shape[1] + play.batch.actions
            offsets = np.append(play.batch.starts, len(pairs))
            x = csr_array((signal, pairs, offsets), shape=(len(offsets) - 1, policy.size)) @ scores
            return np.stack(
                [x @ direction, x.power(2).sum(axis=1) - 2 * (x @ exact.mean) + exact.mean @ exact.mean]
            )

        # A surprise multiplies the scores of all the steps before it, which add up as independent noise.
        reach = _surprise(question, entry.off_policy) * math.sqrt(steps)
        mean = float(exact.mean @ direction)
        return Measure(entry.name, mean, exact.variance, per_episode, entry.off_policy, reach)

    return (measure(*pair) for pair in found)


def sample(question: Question, measures: Sequence[Measure], episodes: int, rng: np.random.Generator) -> Rows:
    """One row per measure, all from the same episodes, or None where samples cannot show it."""
    parts: list[list[Floats | None]] = [[] for _ in measures]
    for off_policy in sorted({measure.off_policy for measure in measures}):
        for play in _plays(question, off_policy, episodes, rng):
            for measure, kept in zip(measures, parts, strict=True):
                if measure.off_policy == off_policy:
                    kept.append(measure.per_episode(play))
    return [_row(measure, kept) for measure, kept in zip(measures, parts, strict=True)]


def _visits(question: Question, discount: float) -> Floats:
    """The behaviour's, [S], with none counted where they never stop."""
    setting = question.setting
    occupancy = setting.chain(discount).solve_or_inf(setting.mdp.initial, transpose=True)
    return np.nan_to_num(occupancy, posinf=0).clip(0)


def _surprise(question: Question, off_policy: bool) -> float:
    """The most by which one outcome that can be played changes what an episode is worth, or seems to be."""
    setting, mdp = question.setting, question.setting.mdp
    player = setting.behaviour if off_policy else setting.policy
    is_reached = reaches(Chain(mdp, player, 1.0).matrix.T.tocsr(), mdp.initial > 0)
    rows = (is_reached[:, None] * player).ravel()[mdp.pair] > 0
    worth = [
        x[rows]
        for v in (setting.truth.v, question.v)
        for x in (mdp.reward + mdp.gamma * following(mdp, v), v[mdp.state])
    ]
    ratio = setting.ratio.ravel()[mdp.pair][rows].max() if off_policy else 1
    return float(np.ptp(np.concatenate(worth)) * max(ratio, 1))


def _plays(question: Question, off_policy: bool, episodes: int, rng: np.random.Generator) -> Iterator[Play]:
    setting, gamma = question.setting, question.setting.mdp.gamma
    player = setting.behaviour if off_policy else setting.policy
    chain = Chain(setting.mdp, player, 1.0)
    endless = np.isinf(chain.solve_or_inf(setting.mdp.initial, transpose=True))
    if gamma == 1 and endless.any():
        raise Divergent.at(setting.mdp, endless, "an episode never ends", "at gamma 1 it cannot be cut short")
    fades = gamma < 1 and (question.discount_visits or endless.any())
    limit = math.ceil(math.log(FADED) / math.log(max(gamma, FADED))) if fades else None
    sampler, count = Sampler(setting.mdp, seed=rng, time_limit=limit), 16
    while episodes:
        batch = sampler.episodes(player, min(count, episodes))
        if (steps := int(episodes * batch.lengths.mean())) > MAX_STEPS:
            raise TooLargeError(
                f"{episodes:,} episodes need about {steps:,} steps, past the limit of {MAX_STEPS:,}"
            )
        yield Play(question, batch, rng)
        episodes -= len(batch.starts)
        count = max(min(16 * count, int(STEPS_AT_ONCE / batch.lengths.mean())), 1)


def _row(measure: Measure, parts: Sequence[Floats | None]) -> SampledRow | None:
    kept = [part for part in parts if part is not None]
    if len(kept) < len(parts):
        return None
    samples, squares = np.concatenate(kept, axis=1)
    # With no finite variance, no interval follows from a sample's spread.
    reach = math.inf if math.isinf(measure.variance) else measure.reach if measure.variance else 0.0
    return SampledRow(
        measure.name,
        _sampled(measure.mean, samples, reach),
        _sampled(measure.variance, squares, reach * reach),
    )


def _sampled(exact: float, samples: Floats, unseen: float) -> Sampled:
    mean, low, high = cautious_interval(samples, unseen=unseen)
    return Sampled(exact, mean, max(high - mean, mean - low))
