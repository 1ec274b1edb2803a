"""Take one step at many times at once.

A clock is an attribute that every step advances alike. In its place goes a `Timed`, which holds its value at
each time, and does arithmetic on all of them. When the simulator needs one answer, as an `if` does, it gets
that of the earliest time. The times that would have answered otherwise are left for another run.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from mdp_lab.arrays import Ints


class NoClock(BaseException):
    """Time does more than can be followed this way, so every state must be stepped at every time."""


class Times:
    """`now` has the times that this run stands for, and `later` those that it has left."""

    def __init__(self) -> None:
        self.now: Ints = np.arange(0)
        self.later: list[Ints] = []

    def settle(self, values: Any) -> Any:
        answers = values[self.now]
        agrees = answers == (first := answers[0])
        if not agrees.all():
            if not agrees[0]:  # It is not a number.
                raise NoClock
            self.later.append(self.now[~agrees])
            self.now = self.now[agrees]
        return first if values.dtype.hasobject else first.item()


class Timed:
    """A number that depends on the time. Each result is remembered, as every step asks for the same ones."""

    __slots__ = "results", "times", "values"

    def __init__(self, times: Times, values: Any) -> None:
        self.times, self.values = times, values  # Python's own numbers, so that its arithmetic holds.
        self.results: dict[Any, Any] = {}

    def apply(self, function: Callable[..., Any], other: Any, is_reflected: bool = False) -> Any:
        if not isinstance(other, int | float | np.number | np.bool_ | Timed):
            operands = self.settled(), other
            return function(*operands[:: -1 if is_reflected else 1])
        key = function, is_reflected, type(other), id(other) if isinstance(other, Timed) else other
        if key not in self.results:
            others = other.values if isinstance(other, Timed) else [other] * len(self.values)
            columns = (others, self.values) if is_reflected else (self.values, others)
            values = np.fromiter(map(function, *columns), object)
            values = values.astype(bool) if function in _COMPARISONS else values
            self.results[key] = Timed(self.times, values), other
        return self.results[key][0]

    def settled(self) -> Any:
        return self.times.settle(self.values)

    def __bool__(self) -> bool:
        return bool(self.apply(operator.ne, 0).settled())

    def __hash__(self) -> int:
        return hash(self.settled())

    def __neg__(self) -> Any:
        return self.apply(operator.mul, -1)

    def __abs__(self) -> Any:
        return -self if self.apply(operator.lt, 0).settled() else self

    def __deepcopy__(self, _: object) -> "Timed":
        return self

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.settled(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.settled(), name)


_COMPARISONS = operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne


def _arithmetic(function: Any, is_reflected: bool) -> Any:
    return lambda self, other: self.apply(function, other, is_reflected)


def _comparison(function: Any) -> Any:
    return lambda self, other: x.settled() if type(x := self.apply(function, other)) is Timed else x


def _conversion(function: Any) -> Any:
    return lambda self, *arguments: function(self.settled(), *arguments)


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor":
    setattr(Timed, f"__{_name}__", _arithmetic(getattr(operator, f"__{_name}__"), False))
    setattr(Timed, f"__r{_name}__", _arithmetic(getattr(operator, f"__{_name}__"), True))
for _function in _COMPARISONS:
    setattr(Timed, f"__{_function.__name__}__", _comparison(_function))
for _one in int, float, str, repr, format, round, operator.index, math.floor, math.ceil, math.trunc:
    setattr(Timed, f"__{_one.__name__}__", _conversion(_one))
