"""The evidence on a claim: one comparison, a tally of many, or paired runs with an interval."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from mdp_lab.reporting.intervals import Interval, across_seeds
from mdp_lab.studies.claims import Relation, Sides

TIED = 1e-8  # Entries this close, relatively, differ by rounding.
NOISE = 1e-12  # So do those within the solver's error: this share of the largest entry, or of the values.


@dataclass(frozen=True)
class Outcome:
    """The entry of the two sides that decides a comparison, and the gap that counts as a tie."""

    left: float
    relation: Relation
    right: float
    tolerance: float = 0.0

    @classmethod
    def of(cls, sides: Sides, relation: Relation, size: float = 1.0) -> Self:
        """An order or an equation must hold at every entry, and ≠ at one.

        >>> Outcome.of(([1, 5], [2, 3]), "≤").left
        5.0
        """
        return cls.each(sides, relation, [size])[0]

    @classmethod
    def each(cls, sides: Sides, relation: Relation, scales: Sequence[float]) -> list[Self]:
        """The outcome of each model of a stack, whose values have those `scales`."""
        left, right = both = np.array(np.broadcast_arrays(*sides), float).reshape(2, len(scales), -1)
        if np.isnan(both).any():
            raise ValueError("one side of the comparison is not a number")
        gap = np.subtract(left, right, out=np.zeros(left.shape), where=left != right)
        sizes = np.where(np.isinf(both), 0, np.abs(both)).max(axis=0)
        floor = sizes.max(axis=1) + [min(scale, scale * scale) for scale in scales]
        tolerance = TIED * sizes + NOISE * floor[:, None]
        excess = {"<": gap + tolerance, "≤": gap - tolerance}.get(relation, np.abs(gap) - tolerance)
        return [
            cls(float(left[at]), relation, float(right[at]), float(tolerance[at]))
            for at in enumerate(np.argmax(excess, axis=1))
        ]

    @property
    def holds(self) -> bool:
        tied = self.left == self.right or abs(self.left - self.right) <= self.tolerance
        less = self.left < self.right and not tied
        return {"<": less, "≤": less or tied, "=": tied, "≠": not tied}[self.relation]


@dataclass(frozen=True, eq=False)
class Tally:
    """One trial's outcomes on the random models, on the hard ones by name, and on the user's.

    `own` is an outcome, or why there is none.
    """

    setting: str
    outcomes: tuple[Outcome, ...]
    own: Outcome | str | None = None
    hard: Mapping[str, Outcome] = field(default_factory=dict)

    @property
    def held(self) -> int:
        return sum(outcome.holds for outcome in self.outcomes)

    @property
    def rate(self) -> float:
        return self.held / (len(self.outcomes) or 1)

    @property
    def broken_by(self) -> list[str]:
        """The hard models on which the claim fails."""
        return [name for name, outcome in self.hard.items() if not outcome.holds]

    @property
    def hard_share(self) -> str:
        return f"{len(self.hard) - len(self.broken_by)} of {len(self.hard)}"

    @property
    def always(self) -> bool:
        return bool(self.outcomes or self.hard) and self.held == len(self.outcomes) and not self.broken_by

    @property
    def medians(self) -> tuple[float, float]:
        left, right = np.median([(outcome.left, outcome.right) for outcome in self.outcomes], axis=0)
        return float(left), float(right)

    @property
    def ratio(self) -> float:
        """The median of left / right."""
        return float(np.median([outcome.left / outcome.right for outcome in self.outcomes]))

    @property
    def share(self) -> str:
        return f"{self.held} of {len(self.outcomes)}"


@dataclass(frozen=True)
class Experiment:
    """A claim that left is below right on average, with both measured once for each seed."""

    setting: str
    left: tuple[float, ...]
    right: tuple[float, ...]

    @cached_property
    def gap(self) -> Interval[float]:
        """The mean of right - left, and its interval."""
        return Interval(*map(float, across_seeds(np.subtract(self.right, self.left))))

    @property
    def means(self) -> tuple[float, float]:
        return math.fsum(self.left) / len(self.left), math.fsum(self.right) / len(self.right)

    @property
    def share(self) -> str:
        return f"{np.less(self.left, self.right).sum()} of {len(self.left)}"
