"""A sampled figure with its 95% interval, and the ways to find one. scipy is imported when needed."""

import math
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mdp_lab.arrays import Floats
from mdp_lab.reporting.display import number
from mdp_lab.reporting.strict_json import plain_members

CONFIDENCE = 0.95
RESAMPLES = 2000
ENOUGH_CARRIERS = 10
AGREEMENT = 1e-9  # Seeds that differ by less than this share of their size differ by rounding.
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

    def times(self, factor: float) -> "Interval[float]":
        return Interval(*(factor * float(x) for x in self))

    def widened(self, margin: float, least: float = -math.inf) -> "Interval[float]":
        """By an error that sampling cannot show. The figure is known to be no less than `least`."""
        return Interval(float(self.mean), max(float(self.low) - margin, least), float(self.high) + margin)

    def to_json(self) -> dict[str, Any]:
        """An end that is unbounded is None."""
        parts = zip(("estimate", "low", "high"), self, strict=True)
        return plain_members({name: None if np.ndim(x) == 0 and np.isinf(x) else x for name, x in parts})

    def __str__(self) -> str:
        return repr(self) if np.ndim(self.mean) else "{} [{}, {}]".format(*(number(float(x)) for x in self))


def cautious_interval(samples: Floats, weights: Floats | None = None, unseen: float = 0.0) -> Interval[float]:
    """For the mean of independent samples, however skewed. With weights it is that of a ratio of means.

    Each end supposes one more sample, beyond the furthest on its side and at least `unseen` from the mean.
    It is a quantile of the mean under uniformly random weights. That is Gaffke's bound, which for
    successes and failures is Clopper and Pearson's. It is never inside Student's.

    >>> round(cautious_interval(np.zeros(100), unseen=1).high, 3)  # 1 - 0.025 ** (1 / 100)
    0.036
    """
    shares = np.full(len(samples), 1 / len(samples)) if weights is None else weights / weights.sum()
    mean, n = float(shares @ samples), len(samples)
    gaps = n * shares * (samples - mean)
    if (unit := max(float(np.abs(gaps).max()), unseen)) in (0, math.inf):
        return Interval(mean, mean - unit, mean + unit)
    gaps /= unit
    student = student_t(n) * float(np.linalg.norm(gaps / np.sqrt(1 - shares))) / n
    stretch = 1 + 3 / max(carriers(gaps), 1)  # The furthest of a few outliers says little about the next.
    below, above = (
        max(student, _upper_mean(np.append(side, max(stretch * side.max(), unseen / unit))))
        for side in (-gaps, gaps)
    )
    return Interval(mean, mean - unit * below, mean + unit * above)


def carriers(samples: Floats) -> float:
    """How many samples carry the variance: a third of normal ones, or the number of rare successes."""
    if (spread := np.ptp(samples)) == 0:
        return 0.0
    squares = np.square((samples - samples.mean()) / spread)
    return float(squares.sum() ** 2 / np.square(squares).sum())


def is_settled(samples: Floats) -> bool:
    """Whether the spread rests on more than a few samples."""
    return carriers(samples) >= ENOUGH_CARRIERS


def _upper_mean(points: Floats) -> float:
    """The upper quantile of their Dirichlet-weighted mean, from a gamma with the same three moments."""
    from scipy.special import gammaincinv

    n, gaps = len(points), points - points.mean()
    std = math.sqrt(np.mean(gaps**2) / (n + 1))
    if std == 0:
        return float(points[0])
    skew = max(2 * np.mean((gaps / std) ** 3) / ((n + 1) * (n + 2)), 1e-3)
    shape = 4 / skew**2
    return float(points.mean() + std * (gammaincinv(shape, (1 + CONFIDENCE) / 2) - shape) / math.sqrt(shape))


def student_t(samples: int) -> float:
    """How many standard errors an interval reaches on each side."""
    from scipy.special import stdtrit

    return float(stdtrit(samples - 1, (1 + CONFIDENCE) / 2))


def across_seeds(values: ArrayLike) -> Interval[Floats]:
    """The mean over the first axis of `values` [seeds, ...], with a 95% bootstrap interval.

    With few seeds, Efron's percentile interval is too narrow: it covers 75% with three. So it is stretched
    about the mean by sqrt(n / (n - 1)) t / z, the ratio of Student's interval to the normal one that it
    approximates. The resampling is seeded, so equal values give equal intervals. The ends are NaN for one
    seed, and for seeds that all agree: they show nothing of how far off another seed could be.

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
    ratio = math.sqrt(n / (n - 1)) * student_t(n) / stats.norm.ppf((1 + CONFIDENCE) / 2)
    stretch = np.where(np.ptp(sample, axis=0) > AGREEMENT * np.abs(sample).max(axis=0), ratio, math.nan)
    return Interval(mean, mean + stretch * ends.low, mean + stretch * ends.high)
