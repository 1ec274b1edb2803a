"""The mean of a figure across independent seeds, and its interval."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from mdp_lab.arrays import Floats

CONFIDENCE = 0.95
RESAMPLES = 2000
BATCH_NUMBERS = 2_000_000  # Resampled at a time, which bounds the memory.


class SeedInterval(NamedTuple):
    mean: Floats
    low: Floats
    high: Floats


def across_seeds(values: ArrayLike) -> SeedInterval:
    """The mean over the first axis of `values` [seeds, ...], with a 95% bootstrap interval.

    With few seeds, Efron's percentile interval is too narrow: it covers 75% with three. So it is stretched
    about the mean by sqrt(n / (n - 1)) t / z, the ratio of Student's interval to the normal one that it
    approximates. One seed gives NaN ends. The resampling is seeded, so equal values give equal intervals.

    >>> mean, low, high = across_seeds([1.0, 2.0, 3.0, 4.0])
    >>> float(mean), bool(low < 1 and high > 4)
    (2.5, True)
    """
    sample = np.asarray(values, dtype=np.float64)
    n, mean = len(sample), sample.mean(axis=0)
    if n < 2:
        return SeedInterval(mean, mean * math.nan, mean * math.nan)
    ends = stats.bootstrap(
        (sample - mean,),
        np.mean,
        n_resamples=RESAMPLES,
        batch=max(1, BATCH_NUMBERS // max(1, sample.size)),
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    level = (1 + CONFIDENCE) / 2
    stretch = math.sqrt(n / (n - 1)) * stats.t.ppf(level, n - 1) / stats.norm.ppf(level)
    return SeedInterval(mean, mean + stretch * ends.low, mean + stretch * ends.high)
