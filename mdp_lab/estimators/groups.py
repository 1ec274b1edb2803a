"""Estimators with no critic, which compare several episodes from one start state."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mdp_lab.arrays import Floats, as_floats, require
from mdp_lab.validation import non_negative, one_of, whole_number


@dataclass(frozen=True)
class Group:
    """One group's gradient is the mean of w_i Z_i, where Z_i sums the scores of episode i, and

        w_i = (R_i - b_i) / (s l_i)

    baseline, b: "none", the "mean" return of the group, or the mean of the "others".
    scale, s: "none", or "std": the whole group's standard deviation over size - 1, plus `eps`.
    length, l: "none", the "episode"'s own steps, or the "group"'s mean steps.

    The defaults are Dr. GRPO. DAPO is `Group(size, "mean", "std", "group")`.

    >>> Group(4).weights([1, 0, 0, 0]).tolist()
    [0.75, -0.25, -0.25, -0.25]
    """

    size: int
    baseline: Literal["none", "mean", "others"] = "mean"
    scale: Literal["none", "std"] = "none"
    length: Literal["none", "episode", "group"] = "none"
    eps: float = 1e-6

    def __post_init__(self) -> None:
        one_of(self.baseline, "baseline", "none", "mean", "others")
        one_of(self.scale, "scale", "none", "std")
        one_of(self.length, "length", "none", "episode", "group")
        compares = (self.baseline, self.scale) != ("none", "none")
        vars(self)["size"] = whole_number(self.size, "size", least=2 if compares else 1)
        vars(self)["eps"] = non_negative(self.eps, "eps")

    def weights(self, returns: ArrayLike, lengths: ArrayLike | None = None) -> Floats:
        """w, from each episode's return and number of steps. All three are [..., size].

        With `eps` 0, a group whose returns are all equal has weights of 0.
        """
        returns = self._per_episode(returns, "returns")
        require("returns", returns, np.isfinite(returns), "finite")
        # Equal returns then cancel exactly, so the scale cannot magnify a rounding of their mean.
        shifted = returns - returns[..., :1]
        centred = shifted - shifted.mean(axis=-1, keepdims=True)
        weights = returns.copy() if self.baseline == "none" else centred
        if self.baseline == "others":
            weights = centred * self.size / (self.size - 1)
        if self.scale == "std":
            spread = shifted.std(axis=-1, ddof=1, keepdims=True) + self.eps
            weights = weights / np.where(spread > 0, spread, np.inf)
        if self.length == "none":
            return weights
        if lengths is None:
            raise ValueError(f"length={self.length!r} needs the lengths of the episodes")
        steps = self._per_episode(lengths, "lengths")
        require("lengths", steps, steps >= 1, "at least 1")
        return np.asarray(weights / (steps if self.length == "episode" else steps.mean(-1, keepdims=True)))

    def _per_episode(self, values: ArrayLike, name: str) -> Floats:
        array = as_floats(values, name)
        if array.shape[-1:] != (self.size,):
            raise ValueError(f"{name} must have shape [..., {self.size}], got {array.shape}")
        return array


def RLOO(size: int) -> Group:
    """Each return less the mean of the others, which leaves the gradient unbiased."""
    return Group(size, "others")


def GRPO(size: int) -> Group:
    """Returns standardised within the group, and divided by each episode's length."""
    return Group(size, "mean", "std", "episode")
