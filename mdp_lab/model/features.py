"""The features of a linear critic."""

from typing import Any

import numpy as np

from mdp_lab.arrays import Floats, as_floats, require


def as_features(features: Any, keys: tuple[int, ...] | None = None) -> Floats:
    """A finite float64 table with one vector per key. `keys` is (S,) or (S, A); None accepts any S."""
    table = as_floats(features, "features")
    if not table.size or (table.ndim != 2 if keys is None else table.shape[:-1] != keys):
        expected = "S" if keys is None else ", ".join(map(str, keys))
        raise ValueError(f"features has shape {table.shape}; expected ({expected}, k)")
    require("features", table, np.isfinite(table), "finite")
    return table
