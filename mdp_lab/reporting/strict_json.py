"""Results as JSON that any parser reads."""

import json
import math
from collections.abc import Mapping


def strict_json(data: object) -> str:
    """JSON has no infinity or NaN, so they become "inf", "-inf" and null. Arrays become lists.

    >>> strict_json({"variance": [1.5, math.inf, math.nan]})
    '{"variance": [1.5, "inf", null]}'
    """
    return json.dumps(plain_data(data), allow_nan=False)


def plain_data(data: object) -> object:
    if hasattr(data, "tolist"):
        data = data.tolist()
    if isinstance(data, Mapping):
        return {str(key): plain_data(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [plain_data(value) for value in data]
    if isinstance(data, float) and not math.isfinite(data):
        return None if math.isnan(data) else str(data)
    return data
