"""Results as JSON that any parser reads."""

import json
import math
from collections.abc import Mapping
from typing import Any


def strict_json(data: object) -> str:
    """JSON has no infinity or NaN, so they become "inf", "-inf" and null. Arrays become lists.

    >>> strict_json({"variance": [1.5, math.inf, math.nan]})
    '{"variance": [1.5, "inf", null]}'
    """
    return json.dumps(plain_data(data), allow_nan=False)


def plain_data(data: Any) -> object:
    if isinstance(data, float):  # Numbers come first, as a table has millions.
        if math.isfinite(data):
            return float(data)
        return None if math.isnan(data) else str(data)
    if type(data) in (int, str, bool):
        return data
    if isinstance(data, Mapping):
        return plain_members(data)
    if isinstance(data, list | tuple):
        return list(map(plain_data, data))
    return plain_data(data.tolist()) if hasattr(data, "tolist") else data


def plain_members(data: Mapping[Any, object]) -> dict[str, Any]:
    return {str(key): plain_data(value) for key, value in data.items()}
