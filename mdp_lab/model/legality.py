"""Which actions a state allows, from what a caller has."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, Ints
from mdp_lab.model.columns import flags
from mdp_lab.model.labelled import by_label
from mdp_lab.model.naming import Axis
from mdp_lab.validation import shown

LISTED = "listed"
ADVICE = f'if it is illegal there, pass legal="{LISTED}" (to a command, -o legal={LISTED})'


def is_listed(legal: Any) -> bool:
    return isinstance(legal, str) and legal == LISTED


def legal_pairs(legal: Any, listed: Ints, states: Axis, actions: Axis) -> Bools:
    """A new [S, A] table: of the `listed` pairs for "listed", or else from [S, A] booleans."""
    shape = states.size, actions.size
    if is_listed(legal):
        table = np.zeros(shape, dtype=bool)
        table.reshape(-1)[listed] = True
        return table
    if isinstance(legal, str | Mapping):
        raise ValueError(f'legal must be "{LISTED}" or [S, A] booleans, not {shown(legal)}')
    try:
        table = flags(by_label(legal, "legal", states, actions), "legal")
    except ValueError as error:
        raise ValueError(str(error)) from None  # The fault lies in no row of the outcomes.
    if table.shape != shape:
        raise ValueError(f"legal has shape {table.shape}; expected {shape}, for the states and the actions")
    return table.copy()
