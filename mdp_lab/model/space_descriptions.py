"""Gymnasium's spaces as data, for the files that hold one."""

from typing import Any

import numpy as np
from gymnasium import spaces

from mdp_lab.validation import shown

ACCEPTED_OBSERVATIONS = "Discrete, Box, MultiDiscrete, MultiBinary, and Tuple or Dict of those"


def describe(space: spaces.Space[Any], text: bool = False) -> dict[str, Any]:
    """A space as JSON-able data, from which `rebuild` makes it again. Text is refused without `text`."""
    match space:
        case spaces.Discrete():
            return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"kind": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Box():
            # Bounds are text, because JSON has no infinity.
            low, high = ((bound + 0).astype(str).tolist() for bound in (space.low, space.high))
            return {"kind": "Box", "low": low, "high": high, "dtype": str(space.dtype)}
        case spaces.Text() if text:
            letters = "".join(space.character_list)
            return {"kind": "Text", "least": space.min_length, "most": space.max_length, "letters": letters}
        case spaces.Tuple():
            return {"kind": "Tuple", "parts": [describe(part, text) for part in space.spaces]}
        case spaces.Dict():
            return {
                "kind": "Dict",
                "parts": [[key, describe(part, text)] for key, part in space.spaces.items()],
            }
    raise ValueError(f"cannot observe {space}; the observation spaces accepted are {ACCEPTED_OBSERVATIONS}")


def rebuild(description: dict[str, Any]) -> spaces.Space[Any]:
    """The space that `describe` described."""
    match description:
        case {"kind": "Discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start)
        case {"kind": "MultiDiscrete", "nvec": nvec, "start": start}:
            return spaces.MultiDiscrete(nvec, start=start)
        case {"kind": "MultiBinary", "n": n}:
            return spaces.MultiBinary(n)
        case {"kind": "Box", "low": low, "high": high, "dtype": dtype}:
            wide = np.float64 if np.dtype(dtype).kind in "fb" else dtype
            low, high = (np.array(bound).astype(wide).astype(dtype) for bound in (low, high))
            return spaces.Box(low, high, dtype=dtype)
        case {"kind": "Text", "least": least, "most": most, "letters": letters}:
            return spaces.Text(most, min_length=least, charset=letters)
        case {"kind": "Tuple", "parts": parts}:
            return spaces.Tuple(map(rebuild, parts))
        case {"kind": "Dict", "parts": parts}:
            return spaces.Dict([(key, rebuild(part)) for key, part in parts])
    raise ValueError(f"{shown(description)} does not describe a space")
