"""How a group that an older policy played is weighted: importance ratios, and their clips."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.validation import clip_limit, fraction, one_of


@dataclass(frozen=True)
class Ratios:
    """Each score in a group's gradient is multiplied by a clipped ratio of the policy to the behaviour.

    level: "none", the "token"'s own ratio, the product over the "sequence", or its "geometric" mean.
    clip: "none"; "ppo" drops a term whose ratio has passed 1 + high with a weight above 0, or 1 - low with
    a weight below 0; "cispo" keeps every term, and holds its ratio within those bounds.

    >>> Ratios("token", "ppo").factors(np.array([0.5, 1.1, 1.5]), True).tolist()
    [0.5, 1.1, 0.0]
    """

    level: Literal["none", "token", "sequence", "geometric"] = "token"
    clip: Literal["none", "ppo", "cispo"] = "none"
    low: float = 0.2
    high: float = 0.2

    def __post_init__(self) -> None:
        one_of(self.level, "level", "none", "token", "sequence", "geometric")
        one_of(self.clip, "clip", "none", "ppo", "cispo")
        vars(self).update(low=fraction(self.low, "low"), high=clip_limit(self.high, "high"))

    @property
    def signs(self) -> tuple[bool, ...]:
        """The values of `is_gain` that `factors` tells apart."""
        return (True, False) if self.clip == "ppo" else (True,)

    @property
    def is_per_episode(self) -> bool:
        return self.level in ("sequence", "geometric")

    def factors(self, ratios: Floats, is_gain: Bools | bool) -> Floats:
        """The clipped ratios. `is_gain` is whether the episode's weight is above 0."""
        low, high = 1 - self.low, 1 + self.high
        if self.clip == "ppo":
            return np.where(np.where(is_gain, ratios > high, ratios < low), 0.0, ratios)
        return ratios.clip(low, high) if self.clip == "cispo" else ratios

    def of_episodes(self, log_ratios: Floats, lengths: Ints) -> Floats:
        """Each episode's ratio, from the sum of its log ratios."""
        return np.exp(log_ratios / lengths if self.level == "geometric" else log_ratios)

    def step_weights(self, weights: Floats, ratios: Floats, lengths: Ints) -> Floats:
        """What multiplies each score, [T], for episodes [E] that lie end to end with these ratios, [T]."""
        weights = np.repeat(weights, lengths)
        if self.level == "none":
            return weights
        if self.is_per_episode:
            with np.errstate(divide="ignore"):
                sums = np.add.reduceat(np.log(ratios), lengths.cumsum() - lengths)
            ratios = np.repeat(self.of_episodes(sums, lengths), lengths)
        return weights * self.factors(ratios, weights > 0)


NAMED = {
    "none": Ratios("none"),
    "token": Ratios("token"),
    "sequence": Ratios("sequence"),
    "ppo": Ratios("token", "ppo"),
    "cispo": Ratios("token", "cispo", low=1),
    "gspo": Ratios("geometric", "ppo"),
}


def as_ratios(ratios: "Ratios | str") -> Ratios:
    if isinstance(ratios, Ratios):
        return ratios
    one_of(ratios, "ratios", *NAMED)
    return NAMED[ratios]
