"""One rule and one wording for each kind of number. `--help` reads this, so it does not import numpy."""

import math
import sys
from collections.abc import Callable
from numbers import Real
from typing import Any


def whole_number(value: Any, name: str, least: int = 1, most: int | None = None) -> int:
    """`value` as an int. 3.0 is accepted; 2.5 and True are not."""
    if not (type(value) is int or _as_float(value).is_integer()) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, got {shown(value)}")
    if most is not None and value > most:
        raise ValueError(f"{name} is {value}, past the limit of {most:,}")
    return int(value)


def _rule(words: str, holds: Callable[[float], bool]) -> Callable[[Any, str], float]:
    def check(value: Any, name: str) -> float:
        if not holds(number := _as_float(value)):
            raise ValueError(f"{name} must be {words}, got {shown(value)}")
        return number

    return check


# Each takes a value and its name, and returns the value as a float.
finite = _rule("a finite number", math.isfinite)
positive = _rule("a finite number above 0", lambda x: 0 < x < math.inf)
non_negative = _rule("a finite number, at least 0", lambda x: 0 <= x < math.inf)
fraction = _rule("a number from 0 to 1", lambda x: 0 <= x <= 1)
share = _rule("a number above 0, at most 1", lambda x: sys.float_info.min <= x <= 1)
clip_limit = _rule("above 0 (math.inf for no clip)", lambda x: x > 0)


def one_of(value: Any, name: str, *choices: str | None) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {shown(value)}")


def shown(value: Any) -> str:
    """A value as an error message quotes it: short, and without numpy's type names."""
    is_numpy = "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].generic)
    text = repr(value.item() if is_numpy else value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def _as_float(value: Any) -> float:
    """NaN, which every rule refuses, for a bool and for whatever else a float cannot stand for."""
    try:
        return float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    except OverflowError:
        return math.nan
