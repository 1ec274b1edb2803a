"""Names for the array types that the signatures use, and a caller's values as such arrays."""

import sys
from collections.abc import Callable
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from mdp_lab.validation import shown

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Array = TypeVar("Array", bound=np.ndarray[Any, Any])

# Wide enough for float32. What passes is rescaled to sum to 1.
SUM_TOLERANCE = 5e-6
PRINTING_ERROR = 5e-7  # Of one number with six decimals.
EPSILON = sys.float_info.epsilon


def is_labelled(values: Any) -> bool:
    """Whether this is a pandas Series or DataFrame. A caller who has one has imported pandas already."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, (pandas.Series, pandas.DataFrame))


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


def require(name: str, array: Any, valid: Any, rule: str) -> None:
    """Name the first entry of `array` that is not `valid`."""
    if not valid.all():
        place = tuple(map(int, np.unravel_index(np.argmin(valid), valid.shape)))
        raise ValueError(f"{name}{list(place) or ''} is {array[place]}, but must be {rule}")


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def rescale(probability: Floats, offsets: Ints, refuse: Callable[[int, float], ValueError]) -> None:
    """Make each group `offsets[k]:offsets[k + 1]` sum to 1, in place, or raise `refuse(k, its sum)`.

    A group that already sums to 1 up to rounding keeps its bits, so doing this twice changes nothing.
    """
    with np.errstate(over="ignore"):
        sums = np.add.reduceat(probability, offsets[:-1])
    gaps = np.abs(sums - 1)
    if (widest := gaps.max()) <= EPSILON:
        return
    if widest > SUM_TOLERANCE:
        # Printing errors add up, but never excuse as much as half of an average entry.
        entries = np.add.reduceat(probability != 0, offsets[:-1], dtype=np.int64).clip(1)
        allowed = np.minimum(entries * (PRINTING_ERROR + EPSILON), 0.5 / entries).clip(SUM_TOLERANCE)
        if (gaps > allowed).any():
            group = int(np.argmax(gaps > allowed))
            raise refuse(group, float(sums[group]))
    sizes = np.diff(offsets)
    inexact = gaps > EPSILON * sizes
    if inexact.any():
        probability /= np.repeat(np.where(inexact, sums, 1.0), sizes)
