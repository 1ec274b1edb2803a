"""The features of a linear critic."""

from typing import Any

import numpy as np

from mdp_lab.arrays import Floats, as_floats, is_labelled, require
from mdp_lab.model.labelled import by_label
from mdp_lab.model.naming import Axis


def as_features(features: Any, *axes: Axis) -> Floats:
    """A finite float64 table with one vector per state, or per state and action. No axes accept any S."""
    keys = tuple(axis.size for axis in axes)
    if is_labelled(features):
        features = by_label(features, "features", *(axes or [Axis("state", len(features), None)]))
    table = as_floats(by_label(features, "features", *axes), "features")
    if not table.size or (table.shape[:-1] != keys if keys else table.ndim != 2):
        expected = ", ".join(map(str, keys)) or "S"
        raise ValueError(f"features has shape {table.shape}; expected ({expected}, k)")
    require("features", table, np.isfinite(table), "finite")
    return table
