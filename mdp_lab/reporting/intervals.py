"""A sampled figure with its 95% interval, and the two ways to find one. scipy is imported when needed."""

import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mdp_lab.arrays import Floats
from mdp_lab.reporting.display import number

CONFIDENCE = 0.95
RESAMPLES = 2000
BATCH_NUMBERS = 2_000_000  # Resampled at a time, which bounds the memory.

Value = TypeVar("Value", bound=float | Floats)


class Interval(NamedTuple, Generic[Value]):
    """An estimate and its 95% confidence interval: three numbers, or three arrays."""

    mean: Value
    low: Value
    high: Value

    @property
    def estimate(self) -> Value:
        return self.mean

    def root(self) -> "Interval[float]":
        """From a mean square to an RMS. With noise taken off, a square may have come out below 0."""
        return Interval(*(math.sqrt(max(float(square), 0)) for square in self))

    def to_json(self) -> dict[str, Value]:
        return {"estimate": self.mean, "low": self.low, "high": self.high}

    def __str__(self) -> str:
        return repr(self) if np.ndim(self.mean) else "{} [{}, {}]".format(*(number(float(x)) for x in self))


def student_interval(samples: Floats, weights: Floats | None = None) -> Interval[float]:
    """For the mean of independent samples. With weights it is that of a ratio of means."""
    shares = np.full(len(samples), 1 / len(samples)) if weights is None else weights / weights.sum()
    mean = float(shares @ samples)
    error = np.linalg.norm(shares * (samples - mean) / np.sqrt(1 - shares))
    margin = float(student_t(len(samples)) * error)
    return Interval(mean, mean - margin, mean + margin)


def student_t(samples: int) -> float:
    """How many standard errors an interval reaches on each side."""
    from scipy.special import stdtrit

    return float(stdtrit(samples - 1, (1 + CONFIDENCE) / 2))


def across_seeds(values: ArrayLike) -> Interval[Floats]:
    """The mean over the first axis of `values` [seeds, ...], with a 95% bootstrap interval.

    With few seeds, Efron's percentile interval is too narrow: it covers 75% with three. So it is stretched
    about the mean by sqrt(n / (n - 1)) t / z, the ratio of Student's interval to the normal one that it
    approximates. One seed gives NaN ends. The resampling is seeded, so equal values give equal intervals.

    >>> mean, low, high = across_seeds([1.0, 2.0, 3.0, 4.0])
    >>> float(mean), bool(low < 1 and high > 4)
    (2.5, True)
    """
    from scipy import stats

    sample = np.asarray(values, dtype=np.float64)
    n, mean = len(sample), sample.mean(axis=0)
    if n < 2:
        return Interval(mean, mean * math.nan, mean * math.nan)
    ends = stats.bootstrap(
        (sample - mean,),
        np.mean,
        n_resamples=RESAMPLES,
        batch=max(1, BATCH_NUMBERS // max(1, sample.size)),
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    stretch = math.sqrt(n / (n - 1)) * student_t(n) / stats.norm.ppf((1 + CONFIDENCE) / 2)
    return Interval(mean, mean + stretch * ends.low, mean + stretch * ends.high)
