"""Estimators with no critic, which compare several episodes from one start state."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mdp_lab.arrays import Floats, as_floats, require
from mdp_lab.validation import non_negative, one_of, shown, whole_number

SAME_RETURN = 5e-14  # Of the rewards' sizes. Returns this close differ by the rounding of their sums.

NAMES = {
    ("none", "none", "none"): "REINFORCE",
    ("others", "none", "none"): "RLOO",
    ("mean", "none", "none"): "Dr. GRPO",
    ("mean", "std", "none"): "mean and std",
    ("mean", "std", "episode"): "GRPO",
    ("mean", "std", "group"): "DAPO",
}


@dataclass(frozen=True)
class Group:
    """One group's gradient is the mean of w_i Z_i, where Z_i sums the scores of episode i, and

        w_i = (R_i - b_i) / (s l_i)

    baseline, b: "none", the "mean" return of the group, or the mean of the "others".
    scale, s: "none", or "std": the whole group's standard deviation over size - 1, plus `eps`.
    length, l: "none", the "episode"'s own steps, or the "group"'s mean steps.

    The defaults are Dr. GRPO. DAPO is `Group(size, "mean", "std", "group")`.
    A `rule(returns, lengths)` of your own, which gives the weights of one group, replaces those options.

    >>> Group(4).weights([1, 0, 0, 0]).tolist()
    [0.75, -0.25, -0.25, -0.25]
    """

    size: int
    baseline: Literal["none", "mean", "others"] = "mean"
    scale: Literal["none", "std"] = "none"
    length: Literal["none", "episode", "group"] = "none"
    eps: float = 1e-6
    rule: Callable[[Floats, Floats], ArrayLike] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        one_of(self.baseline, "baseline", "none", "mean", "others")
        one_of(self.scale, "scale", "none", "std")
        one_of(self.length, "length", "none", "episode", "group")
        compares = self.rule is None and (self.baseline, self.scale) != ("none", "none")
        vars(self)["size"] = whole_number(self.size, "size", least=2 if compares else 1)
        vars(self)["eps"] = non_negative(self.eps, "eps")
        if self.rule is not None and not callable(self.rule):
            raise ValueError(f"rule must be a function of returns and lengths, got {shown(self.rule)}")
        if self.rule is not None and self._options != ("mean", "none", "none"):
            raise ValueError("a rule gives the whole weight, so it takes no baseline, scale or length")

    @property
    def is_built_in(self) -> bool:
        """Whether the options say all about the weights."""
        return self.rule is None and type(self).weights is Group.weights

    @property
    def name(self) -> str:
        if not self.is_built_in:
            return str(getattr(self.rule, "__name__", type(self.rule or self).__name__))
        return NAMES.get(self._options, ", ".join(self._options))

    @property
    def _options(self) -> tuple[str, str, str]:
        return self.baseline, self.scale, self.length

    def weights(self, returns: ArrayLike, lengths: ArrayLike | None = None) -> Floats:
        """w, from each episode's return and number of steps. All three are [..., size].

        With `eps` 0, a group whose returns are all equal has weights of 0.
        """
        returns = self._per_episode(returns, "returns")
        require("returns", returns, np.isfinite(returns), "finite")
        if self.rule is not None:
            return self._by_rule(self.rule, returns, self._steps(lengths))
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
        steps = self._steps(lengths)
        return np.asarray(weights / (steps if self.length == "episode" else steps.mean(-1, keepdims=True)))

    def _by_rule(self, rule: Callable[[Floats, Floats], ArrayLike], returns: Floats, steps: Floats) -> Floats:
        """One group at a time, and on copies: the rule need know nothing of axes, and may work in place."""
        weights, steps = np.empty(returns.shape), np.broadcast_to(steps, returns.shape)
        for at in np.ndindex(returns.shape[:-1]):
            with np.errstate(all="ignore"):
                found = as_floats(rule(returns[at].copy(), steps[at].copy()), "the rule's weights")
            if found.shape != (self.size,) or not np.isfinite(found).all():
                raise ValueError(
                    f"the rule must give {self.size} finite weights, but gives {shown(found.tolist())} for "
                    f"returns {shown(returns[at].tolist())} and lengths {shown(steps[at].tolist())}"
                )
            weights[at] = found
        return weights

    def _steps(self, lengths: ArrayLike | None) -> Floats:
        if lengths is None:
            raise ValueError(f"{self.name} needs the lengths of the episodes")
        steps = self._per_episode(lengths, "lengths")
        require("lengths", steps, steps >= 1, "at least 1")
        return steps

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


def without_rounding(returns: Floats, gross: Floats) -> Floats:
    """Make returns equal where only rounding parts them, lest a scale or a rank magnify it into a signal.

    `gross` is each episode's sum of |discounted reward|. The return of least `gross` stands for its kind.

    >>> without_rounding(np.array([0.1 + 0.2 - 0.3, 0.0, 1e-9]), np.array([0.6, 0.0, 1e-9])).tolist()
    [0.0, 0.0, 1e-09]
    """
    values, index = np.unique(returns, return_inverse=True)
    slack = np.zeros(len(values))
    np.maximum.at(slack, index, SAME_RETURN * gross)
    kind = np.append(0, np.diff(values) > np.maximum(slack[1:], slack[:-1])).cumsum()
    surest = np.lexsort((slack, kind))[kind.searchsorted(kind)]
    return np.asarray(values[surest][index])


def check_group(group: object) -> None:
    if not isinstance(group, Group):
        raise ValueError(f"expected a Group, such as GRPO(8) or Group(8, rule=...), got {shown(group)}")
