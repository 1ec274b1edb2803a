"""Two short ways to write a model down."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mdp_lab.model.mdp import MDP


def from_rows(rows: Iterable[Sequence[Any]], **keywords: Any) -> MDP:
    """From tuples of (state, action, next_state, probability, reward, terminated)."""
    columns: list[Any] = list(zip(*rows, strict=True))
    return MDP.from_outcomes(*columns, **keywords)


def from_axes(columns: Sequence[Any], **keywords: Any) -> MDP:
    """From those six columns, as arrays that broadcast against each other."""
    flat: list[Any] = [column.ravel() for column in np.broadcast_arrays(*columns)]
    return MDP.from_outcomes(*flat, **keywords)
