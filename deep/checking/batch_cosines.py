"""With no table there is no true gradient, but a batch's gradient can be compared with an endless batch's.

If one batch's gradient has mean m and variance v, that of a batch n times as large has a cosine of about

    |m| / sqrt(|m|^2 + v / n)

with m: its `alignment`. The squared norm of a large batch's gradient overstates |m|^2 by its own noise. The
product of two independent gradients does not.
"""

import math
from dataclasses import dataclass

import numpy as np

from deep.agent import Agent
from deep.checking.understudy import BLOCKS, rehearsing
from deep.configs.on_policy_configs import ActorCriticConfig
from mdp_lab.arrays import Floats
from mdp_lab.checking.check_report import section
from mdp_lab.reporting.intervals import Interval, cautious_interval, student_t
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.validation import whole_number

MULTIPLES = 1, 4, 16, 64


@dataclass(frozen=True, repr=False)
class BatchCosines(Tabular):
    """From `batches` of the agent's own `size`, in steps or episodes. `signal` is |m|^2 / (|m|^2 + v)."""

    signal: Interval[float]
    size: int
    unit: str
    batches: int

    @property
    def cosine(self) -> Interval[float]:
        """At the agent's own batch size."""
        return self.at(self.size)

    def at(self, size: int) -> Interval[float]:
        """The cosine of a batch of that size, made of more or fewer rollouts or episodes."""
        times = whole_number(size, "size") / self.size
        return Interval(*(math.sqrt(share / (share + (1 - share) / times)) for share in self.signal))

    def _sheets(self) -> dict[str, Sheet]:
        sizes = [self.size * times for times in MULTIPLES]
        columns = zip(("cosine", "low", "high"), zip(*map(self.at, sizes), strict=True), strict=True)
        return {"sizes": Sheet({self.unit: sizes, **dict(columns)}, self._title())}

    def _figures(self) -> dict[str, object]:
        return {"batches": self.batches}

    def _title(self) -> str:
        return f"cosine of a batch's gradient with an endless batch's, sampled from {self.batches:,} batches"

    def __str__(self) -> str:
        lines = [f"{self.size * times:,} {self.unit}: {self.at(self.size * times)}" for times in MULTIPLES]
        return "\n".join(section("gradient", [self._title(), f"{lines[0]}   (its own batch)", *lines[1:]]))


def batch_cosines(twin: Agent, states: int) -> BatchCosines:
    means, squares = [], np.zeros(BLOCKS)
    with rehearsing(twin, states) as rehearsal:
        per_block = rehearsal.warm_up(rehearsal.gradient)
        for block in range(BLOCKS):
            gradients = np.array([rehearsal.gradient() for _ in range(per_block)])
            means.append(gradients.mean(axis=0))
            squares[block] = np.vecdot(gradients, gradients).mean()
        rehearsal.require_episodes()
    if not 0 < squares.sum() < math.inf:
        raise ValueError("every batch's gradient was 0" if not squares.any() else "a gradient was not finite")
    config = twin.config
    assert isinstance(config, ActorCriticConfig)
    size = (config.batch_steps, "steps") if config.batch_steps else (config.batch_episodes, "episodes")
    return BatchCosines(signal_share(np.array(means), squares), *size, BLOCKS * per_block)


def signal_share(means: Floats, squares: Floats) -> Interval[float]:
    """|m|^2 / E|g|^2, from independent blocks' means of g, [K, D], and of |g|^2, [K].

    The mean product of two blocks has variance (4 m.Cm + 2 tr C^2 / (K - 1)) / K, where C is a block's
    covariance. The interval holds every |m|^2 that is near enough by its own variance, as Wilson's does,
    with m taken to lie along the noisiest direction.
    """
    count, mean = len(means), means.mean(axis=0)
    spectrum = np.linalg.eigvalsh((means - mean) @ (means - mean).T) / (count - 1)
    signal = max(float(mean @ mean - spectrum.sum() / count), 0.0)
    scale = student_t(count) ** 2 / count
    slope, floor = 4 * scale * spectrum[-1], 2 * scale * (spectrum @ spectrum) / (count - 1)
    reach = math.sqrt(slope**2 / 4 + slope * signal + floor)
    low, high = max(signal + slope / 2 - reach, 0.0), signal + slope / 2 + reach
    about_mean = cautious_interval(squares - 2 * means @ mean + mean @ mean)
    noise, least, most = (max(x + spectrum.sum() / count, 0.0) for x in about_mean)
    pairs = (signal, noise), (low, most), (high, least)
    return Interval(*(float(part and part / (part + rest)) for part, rest in pairs))
