"""Observations as stable-baselines3 passes them: one, or a batch with the same nesting."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from mdp_lab.validation import shown


def each_observation(space: spaces.Space[Any], given: Any) -> tuple[Iterable[Any], bool]:
    """The observations in `given`, and whether it was a batch.

    >>> each_observation(spaces.Dict(cell=spaces.Discrete(9)), {"cell": [4, 5]})
    ([{'cell': 4}, {'cell': 5}], True)
    """
    try:
        return _split(space, given)
    except (ValueError, TypeError, LookupError):
        raise ValueError(f"expected one observation of {space}, or a batch, got {shown(given)}") from None


def _split(space: spaces.Space[Any], given: Any) -> tuple[Iterable[Any], bool]:
    if isinstance(space, spaces.Dict):
        rows, is_batch = _split(spaces.Tuple(space.values()), [given[key] for key in space])
        return [dict(zip(space, row, strict=True)) for row in rows], is_batch
    if isinstance(space, spaces.Tuple):
        columns, kinds = zip(*(_split(*pair) for pair in zip(space, given, strict=True)), strict=True)
        (is_batch,) = set(kinds)
        return list(zip(*columns, strict=True)), is_batch
    is_batch = [np.shape(given), np.shape(given)[1:]].index(space.shape or ()) == 1
    return given if is_batch else [given], is_batch
