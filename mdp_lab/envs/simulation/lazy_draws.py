"""A continuous draw that has no value, only an interval. Each comparison narrows it, and is a branch."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from mdp_lab.envs.simulation.branching import MOST_RUNS, Script, Unfollowable

CONTINUOUS = "it uses a continuous draw as a number, and not only against thresholds"
SLIVER = 3e-16  # Between two thresholds that differ only by rounding, such as 0.3 and 0.1 + 0.2.
SHORTFALL = 1e-13  # Of a running sum of probabilities from 1.
_MIRRORED = {
    np.less: operator.gt,
    np.less_equal: operator.ge,
    np.greater: operator.lt,
    np.greater_equal: operator.le,
}


@dataclass(slots=True)
class Interval:
    """What is known of one draw: its quantile lies between `low` and `high`."""

    script: Script
    cdf: Callable[[Any], Any]
    support: tuple[float, float]
    low: float = 0.0
    high: float = 1.0

    def is_below(self, thresholds: Any) -> Any:
        quantiles = self.cdf(thresholds)
        top = 1 - SHORTFALL if self.high == 1 else self.high - SLIVER
        if isinstance(quantiles, np.ndarray):
            cuts = np.unique(quantiles[(quantiles > self.low + SLIVER) & (quantiles < top)]).tolist()
        else:
            cuts = [float(quantiles)] if self.low + SLIVER < quantiles < top else []
        if cuts:
            edges = [self.low, *cuts, self.high]
            cell = self.script.weighted(list(map(operator.sub, edges[1:], edges)))
            self.low, self.high = edges[cell : cell + 2]
        return quantiles > (self.low + self.high) / 2


class Draw:
    """`shift + scale * x`, for a draw x."""

    __slots__ = "interval", "scale", "shift"

    def __init__(self, interval: Interval, scale: float = 1.0, shift: float = 0.0) -> None:
        self.interval, self.scale, self.shift = interval, scale, shift

    def __lt__(self, other: Any) -> Any:
        if isinstance(other, Draw):
            return self - other < 0
        is_many = isinstance(other, np.ndarray | list | tuple)
        threshold = np.asarray(other, float) if is_many else float(other)
        return self.interval.is_below((threshold - self.shift) / self.scale) == (self.scale > 0)

    def __gt__(self, other: Any) -> Any:
        return other < self if isinstance(other, Draw) else (self < other) ^ True

    def __le__(self, other: Any) -> Any:
        return (self > other) ^ True

    def __ge__(self, other: Any) -> Any:
        return (self < other) ^ True

    def __add__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return np.add(self, other)  # type: ignore[call-overload]
        if isinstance(other, Draw) and other.interval is self.interval:
            scale, shift = self.scale + other.scale, self.shift + other.shift
            return Draw(self.interval, scale, shift) if scale else shift
        return Draw(self.interval, self.scale, self.shift + float(other))

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return np.multiply(self, other)  # type: ignore[call-overload]
        factor = float(other)
        return Draw(self.interval, self.scale * factor, self.shift * factor) if factor else 0.0

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + other * -1.0

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / other)

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __floor__(self) -> int:
        low, high = sorted(self.shift + self.scale * end for end in self.interval.support)
        if high - low > MOST_RUNS:
            self.__float__()
        return math.floor(low) + int(np.sum(self > np.arange(math.floor(low) + 1, math.ceil(high))))

    def __ceil__(self) -> int:
        return math.floor(self) + 1

    def __int__(self) -> int:
        return math.ceil(self) if self < 0 else math.floor(self)

    __trunc__ = __int__

    def __round__(self, digits: int | None = None) -> float:
        whole: int = math.floor(self * 10 ** (digits or 0) + 0.5)
        return whole if digits is None else round(whole / 10**digits, digits)

    def rint(self) -> float:
        """What NumPy calls to round an object."""
        return float(round(self))

    def __floordiv__(self, other: Any) -> float:
        return float(math.floor(self / other))

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __format__(self, _: str) -> str:
        return "a draw"

    def __deepcopy__(self, _: object) -> "Draw":
        return self

    def __float__(self, *_: object) -> NoReturn:
        raise Unfollowable(CONTINUOUS)

    __pow__ = __rpow__ = __rtruediv__ = __float__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in _MIRRORED and inputs[1] is self:
            return np.bool_(1) & _MIRRORED[ufunc](self, inputs[0])
        plain = [one.item() if isinstance(one, np.generic) else one for one in inputs]
        try:
            return getattr(ufunc, method)(*(np.asarray(one, object) for one in plain), **options)
        except TypeError:
            self.__float__()


Real.register(Draw)


def uniform(script: Script) -> Draw:
    return Draw(Interval(script, lambda x: x, (0, 1)))


def normal(script: Script) -> Draw:
    from scipy.special import ndtr

    return Draw(Interval(script, ndtr, (-9, 9)))


def exponential(script: Script) -> Draw:
    return Draw(Interval(script, lambda x: -np.expm1(-np.maximum(x, 0)), (0, 40)))
