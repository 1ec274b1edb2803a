"""Turn a caller's arrays or tensors into checked [T, N] arrays, and a result back into the caller's kind."""

import sys
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints, is_labelled, read_only, require

FLOAT32, FLOAT64, BOOL = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.bool_)


class Experience(NamedTuple):
    """Arrays of one shape; the first three share one float type."""

    rewards: Floats
    values: Floats
    next_values: Floats
    terminated: Bools
    truncated: Bools


def is_ready(rewards: Any, values: Any, next_values: Any, terminated: Any, truncated: Any) -> bool:
    """Whether there is nothing to convert. A small batch takes less time to scan than to convert."""
    return bool(
        type(rewards)
        is type(values)
        is type(next_values)
        is type(terminated)
        is type(truncated)
        is np.ndarray
        and (dtype := rewards.dtype) is values.dtype is next_values.dtype
        and (dtype is FLOAT32 or dtype is FLOAT64)
        and terminated.dtype is truncated.dtype is BOOL
        and rewards.shape == values.shape == next_values.shape == terminated.shape == truncated.shape
        and rewards.ndim in (1, 2)
    )


def as_experience(*given: Any) -> Experience:
    """Check and convert the five arrays. Floats narrower than 64 bits give float32; all else float64."""
    _require_one_order(given)
    arrays = [as_array(name, array) for name, array in zip(Experience._fields, given, strict=True)]
    if is_ready(*arrays):
        return Experience(*arrays)
    shape = arrays[0].shape
    if len(shape) not in (1, 2):
        raise ValueError(f"rewards must be time-major, [T] or [T, N], got shape {shape}")
    for name, array in zip(Experience._fields, arrays, strict=True):
        require_shape(name, array, shape)
    widths = [array.itemsize for array in arrays[:3] if array.dtype.kind == "f"]
    dtype: Any = FLOAT32 if max(widths, default=8) < 8 else FLOAT64
    rewards, values, next_values = (np.ascontiguousarray(array, dtype) for array in arrays[:3])
    flags = _as_flags("terminated", arrays[3]), _as_flags("truncated", arrays[4])
    return Experience(rewards, values, next_values, *flags)


def as_array(name: str, given: Any) -> Any:
    """A NumPy array of real numbers, sharing memory with `given` where it can."""
    if _is_tensor(given):
        narrow = given.dtype.itemsize < 4 and given.is_floating_point()  # NumPy has no bfloat16.
        given = (given.float() if narrow else given).numpy(force=given.requires_grad or not given.is_cpu)
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got type {array.dtype}")
    return array


def as_states(name: str, given: Any, steps: Experience) -> Ints | None:
    """The index of a state for each step, if any are given."""
    if given is None:
        return None
    array = as_array(name, given)
    require_shape(name, array, steps.rewards.shape)
    require(
        name, array, np.isfinite(array) & (array >= 0) & (array == np.floor(array)), "the index of a state"
    )
    return read_only(np.array(array, dtype=np.intp))


def like(result: Floats, *given: Any) -> Any:
    """`result` as a tensor on the same device if any of `given` is a tensor, and otherwise as it is."""
    for array in given:
        if _is_tensor(array):
            tensor = sys.modules["torch"].from_numpy(result)
            return tensor if array.is_cpu else tensor.to(array.device)
    return result


def require_shape(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but rewards has shape {shape}")


def require_finite(steps: Experience) -> None:
    """Only the next value of a terminated step is free to be anything, since it is never used."""
    require("rewards", steps.rewards, np.isfinite(steps.rewards), "finite")
    require("values", steps.values, np.isfinite(steps.values), "finite")
    require("next_values", steps.next_values, np.isfinite(steps.next_values) | steps.terminated, "finite")


def _require_one_order(given: tuple[Any, ...]) -> None:
    """Rows are steps, in order. Other labels, as in `V[states]`, may differ; shuffled ones are ambiguous."""
    named = zip(Experience._fields, given, strict=True)
    labelled = [(name, array) for name, array in named if is_labelled(array)]
    for (first, one), (name, other) in pairwise(labelled):
        for mine, theirs in zip(one.axes, other.axes, strict=False):
            if not mine.equals(theirs) and mine.is_unique and set(mine) == set(theirs):
                raise ValueError(
                    f"{name} has the labels of {first} in another order; reindex it, or pass .to_numpy()"
                )


def _as_flags(name: str, array: Any) -> Bools:
    if array.dtype == BOOL:
        return np.ascontiguousarray(array)
    flags: Bools = np.ascontiguousarray(array, BOOL)
    require(name, array, array == flags, "0 or 1")
    return flags


def _is_tensor(given: Any) -> bool:
    # A caller with tensors has imported torch already, and nobody else should pay for it.
    return type(given) is not np.ndarray and isinstance(
        given, getattr(sys.modules.get("torch"), "Tensor", ())
    )
