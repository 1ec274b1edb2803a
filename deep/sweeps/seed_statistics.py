"""Figures across seeds that a mean hides."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np

from mdp_lab.reporting.intervals import (
    AGREEMENT,
    RESAMPLES,
    Interval,
    across_seeds,
    cautious_interval,
    student_t,
)

TRIMMED = 0.25  # Of the seeds, at each end.


def interquartile_mean(values: Sequence[float]) -> Interval[float]:
    """The mean without the lowest and highest quarter, rounded down (Agarwal et al., 2021).

    Its interval spans two. Tukey and McLaughlin's is right for few seeds but misses a second mode that is
    trimmed away, and the percentile bootstrap, at Hesterberg's wider level, does the opposite. Where the
    seeds agree, so that it would have no width, there is none.

    >>> interquartile_mean([-100, 1, 2, 3, 4, 5, 6, 1000]).mean
    3.5
    """
    ordered, n = np.sort(np.asarray(values, np.float64)), len(values)
    cut = int(TRIMMED * n)
    kept = slice(cut, n - cut)
    mean, size = float(ordered[kept].mean()), n - 2 * cut
    if n < 2:
        return Interval(mean, math.nan, math.nan)
    winsorised = ordered.clip(ordered[cut], ordered[n - cut - 1])
    margin = student_t(size) * math.sqrt(n * winsorised.var() / (size * (size - 1)))
    rng = np.random.default_rng(0)
    resampled = [np.sort(rng.choice(ordered, (100, n)))[:, kept].mean(1) for _ in range(RESAMPLES // 100)]
    tail = NormalDist().cdf(-math.sqrt(n / (n - 1)) * student_t(n))
    low, high = np.quantile(resampled, [tail, 1 - tail]).tolist()
    low, high = min(low, mean - margin), max(high, mean + margin)
    if high - low <= AGREEMENT * abs(mean):
        return Interval(mean, math.nan, math.nan)
    return Interval(mean, low, high)


def paired_difference(one: Mapping[int, float], other: Mapping[int, float]) -> Interval[float]:
    """The mean of one - other over the seeds that both have. Runs from one seed need not be independent.

    Seeds that agree do not rule out one that does not, so it then allows for a gap of the scores' own size.
    """
    scores = np.array([(one[seed], other[seed]) for seed in sorted(one.keys() & other.keys())])
    gaps, size = scores[:, 0] - scores[:, 1], float(np.abs(scores).max())
    if len(gaps) > 1 and np.ptp(gaps) <= AGREEMENT * size:
        return cautious_interval(gaps, unseen=size or math.inf)
    return Interval(*map(float, across_seeds(gaps)))
