"""The forward definition that audited code is held to, and how closely.

Each estimate is summed forwards from its own step. Nothing here comes from `mdp_lab.estimators.scan` or
`mdp_lab.estimators.descriptions`, so the audit can judge those too.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdp_lab.arrays import Bools, Floats
from mdp_lab.auditing.cases import Case

# What a function may return. The last two differ from "advantages" only off-policy.
KINDS = ("advantages", "targets", "reward_to_go", "weighted_advantages", "target_errors")
FLOAT32_EPS = 2.0**-23
NEGLIGIBLE_WEIGHT = 1e-7  # Code may drop the terms below this on purpose.


class Precision(NamedTuple):
    """The limits of the coarsest float type among a call's inputs and outputs."""

    eps: float = 2.0**-52
    smallest: float = 1e-12
    largest: float = 1e300


@dataclass
class Reading:
    """What each step contributes. `Reading.of` is the right one, and a known fault is an edit of it."""

    case: Case
    rewards: Floats
    baseline: Floats
    next_values: Floats
    terminated: Bools
    truncated: Bools
    bootstraps: Bools  # The step's TD error includes its next value.
    carries: Bools  # The step's estimate includes later steps.
    added: Floats | float = 0.0  # Goes straight into each estimate.
    skipped: Bools | None = None  # The step has no TD error, and hands on the later ones undiscounted.
    bonus: Floats | None = None  # What a soft target adds to each next value.

    @classmethod
    def of(cls, case: Case) -> "Reading":
        flags = case.terminated, case.truncated
        reading = cls(
            case, case.rewards, case.critic, case.next_values, *flags, ~case.terminated, ~case.ended
        )
        if case.next_entropies is not None:
            reading.bonus = case.temperature * case.next_entropies
        if case.masked is not None:
            reading.skip(case.masked)
        return reading

    def skip(self, masked: Bools) -> None:
        """Join each token to the next one that is not masked. After the last, the value is 0."""
        steps = len(masked)
        place = np.where(masked, steps, np.arange(steps)[:, None])
        following = np.minimum.accumulate(np.vstack([place[1:], np.full_like(place[:1], steps)])[::-1])[::-1]
        values = np.vstack([self.case.values, np.zeros(masked.shape[1])])
        self.next_values = np.take_along_axis(values, following, axis=0)
        self.skipped, self.carries = masked, following < steps

    def set_flags(self, terminated: Bools, truncated: Bools) -> None:
        self.terminated, self.truncated = terminated, truncated
        self.bootstraps, self.carries = ~terminated, ~(terminated | truncated)

    @property
    def bootstrap(self) -> Floats:
        soft = self.next_values if self.bonus is None else self.next_values + self.bonus
        return np.where(self.bootstraps, soft, 0)


def forward(reading: Reading, kind: str) -> Floats:
    """The sum over k < n of (gamma lam)^k c_t ... c_(t+k-1) rho_(t+k) delta_(t+k), to the episode's end.

    That plus `values` is V-trace's target. An advantage leaves out step t's own rho and c. With ratios of 1
    it is GAE, and with lam = 1 as well it telescopes into the n-step estimate. Retrace is the advantage
    of a Q critic with one clip for rho and c, and its target adds that critic. Masked tokens get 0.
    """
    case = reading.case
    delta = reading.rewards + case.gamma * reading.bootstrap - reading.baseline
    decay = case.gamma * (1.0 if kind == "reward_to_go" else case.lam) * reading.carries
    if reading.skipped is not None:
        delta, decay = np.where(reading.skipped, 0, delta), np.where(reading.skipped, reading.carries, decay)
    rho, c = np.minimum(case.ratios, case.rho_max), np.minimum(case.ratios, case.c_max)
    later_delta, later_decay = rho * delta, c * decay
    is_advantage = kind in ("advantages", "weighted_advantages") or case.q_values is not None
    total = (delta if is_advantage else later_delta) + reading.added
    weight = decay if is_advantage else later_decay
    for lag in range(1, min(case.steps, case.n or case.steps)):
        total[:-lag] += weight[:-1] * later_delta[lag:]
        weight = weight[:-1] * later_decay[lag:]
        if lag % 16 == 0 and weight.max() < 1e-12:
            break
    if kind == "weighted_advantages":
        total = rho * total
    elif includes_values(kind):
        total = total + case.critic
    return np.asarray(total if case.masked is None else np.where(case.masked, 0, total))


def includes_values(kind: str) -> bool:
    return kind in ("targets", "reward_to_go")


def tolerance(case: Case, expected: Floats, precision: Precision, kind: str) -> float:
    """The most that rounding can explain: a few eps of the largest number, for each step that feeds a sum.

    float64 gets float32's allowance wherever float32 would round, because one float32 mask or buffer inside
    a function is a change of width that its output does not show.
    """
    size = float(np.abs(expected).max() + sum(np.abs(x).max() for x in case.numbers.values()))
    decay = case.gamma * (1.0 if kind == "reward_to_go" else case.lam)
    terms = min(case.steps, 1 / (1 - decay)) if decay < 1 else case.steps
    if size * terms > precision.largest:
        return np.inf
    eps = max(precision.eps, 1e-10 if _exact_in_float32(case) else FLOAT32_EPS)
    dropped = NEGLIGIBLE_WEIGHT / decay if decay and decay**case.steps < NEGLIGIBLE_WEIGHT else 0
    amplification = max(1.0, min(case.ratios.max(), case.rho_max)) ** 2
    return float(size * (2 * eps * terms * amplification + dropped) + precision.smallest)


def _exact_in_float32(case: Case) -> bool:
    if case.steps > 1 or (case.ratios != 1).any():
        return False
    numbers = np.concatenate([[case.gamma, case.lam], *(x[0] for x in case.numbers.values())])
    if case.next_entropies is not None:
        numbers = np.append(numbers, case.temperature)
    return bool((numbers % 0.5 == 0).all() and np.abs(numbers).max() < 100)
