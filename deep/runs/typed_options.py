"""An environment's options as JSON that keeps their types.

What JSON lacks is an object with one key, which starts with a dollar sign.

>>> saved = to_saved({"pay": {0: 5.0}, "range": (0.7, float("inf"))})
>>> saved
{'pay': {'$dict': [[0, 5.0]]}, 'range': {'$tuple': [0.7, {'$float': 'inf'}]}}
>>> from_saved(saved)
{'pay': {0: 5.0}, 'range': (0.7, inf)}
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from mdp_lab.validation import shown

COLLECTIONS: dict[str, Any] = {"$tuple": tuple, "$set": set, "$frozenset": frozenset}


def to_saved(value: Any, place: str = "env_options") -> Any:
    """Types are matched exactly: an enum or a named tuple would come back as something else."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"$float": str(value)}
    if kind is list:
        return [to_saved(item, place) for item in value]
    if kind in COLLECTIONS.values():
        return {
            f"${kind.__name__}": to_saved(list(value) if kind is tuple else sorted(value, key=repr), place)
        }
    if kind is dict:
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: to_saved(item, f"{place}[{key!r}]") for key, item in value.items()}
        return {"$dict": to_saved([list(pair) for pair in value.items()], place)}
    if kind is bytes:
        return {"$bytes": value.hex()}
    if isinstance(value, Path):
        return {"$path": str(value)}
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufSU":
        shape = list(value.shape) if kind is np.ndarray else None
        return {"$array": [str(value.dtype), shape, to_saved(value.tolist(), place)]}
    raise ValueError(
        f"{place} must be plain data to be saved, and {shown(value)} is a {kind.__name__}; "
        "pass a function as env"
    )


def from_saved(saved: Any) -> Any:
    match saved:
        case list():
            return [from_saved(item) for item in saved]
        case {"$float": text}:
            return float(text)
        case {"$dict": pairs}:
            return dict(from_saved(pairs))
        case {"$bytes": text}:
            return bytes.fromhex(text)
        case {"$path": text}:
            return Path(text)
        case {"$array": [dtype, shape, items]}:
            array = np.array(from_saved(items), dtype)
            return array[()] if shape is None else array.reshape(shape).copy()
        case dict():
            for tag in saved.keys() & COLLECTIONS.keys():
                return COLLECTIONS[tag](from_saved(saved[tag]))
            return {key: from_saved(item) for key, item in saved.items()}
    return saved


def may_have_lost_types(saved: Any, nested: bool = False) -> bool:
    """Version 1 wrote plain JSON, in which a number as a key became text, and infinity became null."""
    if isinstance(saved, dict):
        has_numbers = any(key.lstrip("-").replace(".", "", 1).isdecimal() for key in saved)
        return has_numbers or any(may_have_lost_types(item, True) for item in saved.values())
    if isinstance(saved, list):
        return any(may_have_lost_types(item, True) for item in saved)
    return nested and saved is None
