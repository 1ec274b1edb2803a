"""The critic's error against the best function of the observation, where observations come again.

That function is the mean return over the steps that show the observation, as training meets them:
undiscounted, and within the time limit. If the observation hides nothing, it is V. The critic minus a
return is a noisy sample of the error, and the product of two such residuals from different lanes has the
squared error as its mean, whatever the noise and whatever is hidden.
"""

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.reporting.intervals import Interval, cautious_interval

ENOUGH_LANES = 16  # With fewer meeting it within the limit, an observation may count its later steps too.
SECOND_ORDER = 1.96**2


class Tallies:
    """Sums [lanes, observations], from arrays with one entry per step, and the `critic` of each observation.

    Residuals are in multiples of `unit`, so that their squares neither overflow nor vanish.
    """

    def __init__(
        self, lane: Ints, place: Ints, critic: Floats, returns: Floats, discount: Floats, is_trained: Bools
    ) -> None:
        shape = lane.max() + 1, len(critic)

        def summed(x: Floats | Bools) -> Floats:
            return np.bincount(lane * shape[1] + place, x, shape[0] * shape[1]).reshape(shape).astype(float)

        self.critic, self.unit = critic, float(np.abs(critic[place] - returns).max()) or 1.0
        residuals = (critic[place] - returns) / self.unit
        within, ever = (np.count_nonzero(summed(x), axis=0) for x in (is_trained, np.ones(len(lane))))
        counted = is_trained | (within < np.clip(ever / 2, 2, ENOUGH_LANES))[place]
        self.counts, self.sums, self.visits = summed(counted), summed(counted * residuals), summed(discount)
        self.shares = self.visits.sum(axis=0) / self.visits.sum()
        self.is_matched = ever > 1
        self.unmatched = float(self.shares[~self.is_matched].sum())
        self._unmatched_square = float(discount @ (residuals**2 * ~self.is_matched[place]) / discount.sum())

    def errors(self) -> tuple[Floats, Floats]:
        """Each observation's error, and its square with the noise taken off."""
        return self._errors()[0], self._squares()[0][0]

    def rmse(self) -> Interval[float]:
        """An observation that only one lane met has an error between 0 and its residual."""
        mean, low, high = self._average(*self._squares())
        # Near 0 a square has no slope, so that the jackknife alone would overlook the noise.
        noise = (self.sums - self._errors()[0] * self.counts) / np.maximum(self.counts.sum(axis=0), 1)
        high += SECOND_ORDER * float(np.linalg.norm((noise * self.shares) @ noise.T))
        known = 1 - self.unmatched
        return Interval(mean, min(mean, known * low), high + self._unmatched_square).root().times(self.unit)

    def mean_error(self) -> Interval[float]:
        return self._average(self._errors(), _omitting(self.counts) > 0).times(self.unit)

    def mean_value(self) -> Interval[float]:
        return self._average(self.critic - self.unit * self._errors(), _omitting(self.counts) > 0)

    def _errors(self) -> Floats:
        return _omitting(self.sums) / np.maximum(_omitting(self.counts), 1)

    def _squares(self) -> tuple[Floats, Bools]:
        """The mean product over pairs of steps in different lanes, and where there is such a pair."""
        products, pairs = (_omitting(x) ** 2 - _omitting(x**2) for x in (self.sums, self.counts))
        return products * (pairs > 0) / np.maximum(pairs, 1), pairs > 0

    def _average(self, values: Floats, is_known: Bools) -> Interval[float]:
        """Over discounted visits, with the jackknife's interval."""
        weights = _omitting(self.visits) * is_known
        totals = weights.sum(axis=1)
        means = (weights * values).sum(axis=1) / np.where(totals > 0, totals, 1)
        return cautious_interval(means[0] + (len(means) - 2) * (means[1:].mean() - means[1:]))


def _omitting(by_lane: Floats) -> Floats:
    """The sum over all lanes, and below it the sum with each lane left out: [1 + lanes, observations]."""
    total = by_lane.sum(axis=0)
    return np.vstack([total, total - by_lane])
