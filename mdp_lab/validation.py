"""Turn what a caller passed into numbers, or say what is wrong with it."""

import math
import sys
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats, Ints

# Wide enough for float32 and for six printed decimals. What passes is rescaled to sum to 1.
SUM_TOLERANCE = 5e-6
EPSILON = sys.float_info.epsilon


def whole_number(value: Any, name: str, least: int = 1, most: int | None = None) -> int:
    """`value` as an int. 3.0 is accepted; 2.5 and True are not."""
    is_whole = type(value) is int or (
        isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0
    )
    if not is_whole or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {shown(value)}")
    if most is not None and value > most:
        raise ValueError(f"{name} is {value}, past the limit of {most:,}")
    return int(value)


def fraction(value: Any, name: str) -> float:
    """`value` as a float from 0 to 1."""
    if isinstance(value, bool) or not isinstance(value, Real) or value < 0 or not value <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {shown(value)}")
    return float(value)


def finite(value: Any, name: str) -> float:
    """`value` as a finite float."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {shown(value)}")
    return float(value)


def as_floats(values: Any, name: str) -> Floats:
    """A float64 array from nested lists, an array or a tensor. It may share the caller's memory."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().double()
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biuf" or all(isinstance(item, Real) for item in array.flat):
            return array.astype(np.float64, copy=False)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    given = np.asarray(values, dtype=object)  # As typed: one string has turned all of `array` into strings.
    place = next((at for at in np.ndindex(given.shape) if not isinstance(given[at], Real)), ())
    raise ValueError(f"{name}{list(place) or ''} must be a number, not {shown(given[place])}")


def rescale(probability: Floats, offsets: Ints, refuse: Callable[[int, float], ValueError]) -> None:
    """Make each group `offsets[k]:offsets[k + 1]` sum to 1, in place, or raise `refuse(k, its sum)`.

    A group that already sums to 1 up to rounding keeps its bits, so doing this twice changes nothing.
    """
    with np.errstate(over="ignore"):
        sums = np.add.reduceat(probability, offsets[:-1])
    gaps = np.abs(sums - 1)
    if gaps.max() > SUM_TOLERANCE:
        group = int(np.argmax(gaps > SUM_TOLERANCE))
        raise refuse(group, float(sums[group]))
    sizes = np.diff(offsets)
    inexact = gaps > EPSILON * sizes
    if inexact.any():
        probability /= np.repeat(np.where(inexact, sums, 1.0), sizes)


def shown(value: object) -> str:
    """A value as an error message quotes it: short, and without numpy's type names."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 80 else f"{text[:77]}..."
