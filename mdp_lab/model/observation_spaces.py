"""Gymnasium's spaces: finding one for some observations, and putting an observation in one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces


def space_for(observations: Sequence[Any]) -> spaces.Space[Any]:
    """A small space that holds them all: whole numbers are Discrete, and other numbers and arrays a Box."""
    try:
        return _space_for(observations)
    except (ValueError, TypeError, LookupError):
        raise ValueError("the observations must be of one kind and one shape, one for each state") from None


def fitted(observation: Any, space: spaces.Space[Any]) -> Any:
    """The observation in the space's own types, or an error. As in Gymnasium, a Box's bounds are advice."""
    match space:
        case spaces.Tuple():
            return tuple(fitted(*pair) for pair in zip(observation, space.spaces, strict=True))
        case spaces.Dict() if isinstance(observation, Mapping) and len(observation) == len(space):
            given = {str(key): part for key, part in observation.items()}  # JSON makes every key text.
            return {key: fitted(given[str(key)], part) for key, part in space.spaces.items()}
        case spaces.Discrete():
            if (index := int(observation)) == observation and 0 <= index - int(space.start) < space.n:
                return index
        case spaces.Box() | spaces.MultiDiscrete() | spaces.MultiBinary():
            array = np.asarray(observation, space.dtype)
            is_float = array.dtype.kind == "f"
            is_kept = not np.isnan(array).any() if is_float else np.array_equal(array, observation)
            if is_kept and array.shape == space.shape and (isinstance(space, spaces.Box) or array in space):
                return np.asarray(array + 0) if is_float else array  # Adding 0 makes -0 and 0 one number.
        case _ if observation in space:
            return observation
    raise ValueError


def portable(space: spaces.Space[Any], observations: Sequence[Any]) -> spaces.Space[Any]:
    """The space, with a standard one in place of each part that a file cannot describe, such as a mission."""
    match space:
        case spaces.Tuple():
            return spaces.Tuple(map(portable, space.spaces, zip(*observations, strict=True)))
        case spaces.Dict():
            parts = space.spaces.items()
            return spaces.Dict([(k, portable(part, [each[k] for each in observations])) for k, part in parts])
        case spaces.Discrete() | spaces.Box() | spaces.MultiDiscrete() | spaces.MultiBinary() | spaces.Text():
            return space
    return space_for(observations)


def _space_for(observations: Sequence[Any]) -> spaces.Space[Any]:
    first = observations[0]
    if isinstance(first, Mapping):
        return spaces.Dict({key: _space_for([each[key] for each in observations]) for key in first})
    if isinstance(first, tuple):
        return spaces.Tuple(map(_space_for, zip(*observations, strict=True)))
    if isinstance(first, str):
        letters = "".join(sorted(set("".join(observations))))
        return spaces.Text(max(map(len, observations)), min_length=0, charset=letters)
    arrays = [np.asarray(each) for each in observations]
    (shape,), dtype = {array.shape for array in arrays}, np.result_type(*{array.dtype for array in arrays})
    low, high = min(array.min() for array in arrays).item(), max(array.max() for array in arrays).item()
    if not shape and dtype.kind in "biu":
        return spaces.Discrete(high - min(low, 0) + 1, start=min(int(low), 0))
    if dtype.kind == "b":
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    if dtype == np.uint8:  # A picture, which libraries know by these bounds.
        low, high = 0, 255
    return spaces.Box(low, high if high > low else low + 1, shape, dtype.type)
