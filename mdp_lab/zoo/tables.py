"""Two short ways to write a model down."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mdp_lab.mdp import MDP


def from_rows(rows: Iterable[Sequence[Any]], **keywords: Any) -> MDP:
    """From tuples of (state, action, next_state, probability, reward, terminated)."""
    return MDP.from_outcomes(*zip(*rows, strict=True), **keywords)


def from_axes(columns: Sequence[Any], **keywords: Any) -> MDP:
    """From those six columns, as arrays that broadcast against each other."""
    return MDP.from_outcomes(*(column.ravel() for column in np.broadcast_arrays(*columns)), **keywords)
