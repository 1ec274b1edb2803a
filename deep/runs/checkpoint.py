"""Store nested state in one safetensors file: arrays as tensors, the rest as JSON in its header.

Nothing is pickled, so reading a file runs no code from it.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mdp_lab.reporting.atomic import replacing

# Dicts, lists and tuples of tensors, NumPy arrays and scalars, numbers, strings and None.
State: TypeAlias = Any

FORMAT = "mdp-lab checkpoint"
VERSION = 1


def write_checkpoint(path: Path, sections: Mapping[str, State]) -> None:
    """Replace the file whole or not at all."""
    arrays: dict[str, NDArray[Any]] = {}
    header = {name: json.dumps(_encode(state, name, arrays)) for name, state in sections.items()}
    with replacing(path) as scratch:
        # Not `save_file`: it writes through a private scratch file, which a kill would leave behind.
        scratch.write_bytes(save(arrays, {**header, "format": FORMAT, "version": str(VERSION)}))


def read_checkpoint(path: Path, sections: Iterable[str]) -> dict[str, State]:
    """Those of `sections` that the file has. The others, such as a replay buffer, stay on disk."""
    try:
        with safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            kind, version = header.get("format"), header.get("version")
            if (kind, version) == (FORMAT, str(VERSION)):
                found = (name for name in sections if name in header)
                return {name: _decode(json.loads(header[name]), file.get_tensor) for name in found}
    except (SafetensorError, ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not a checkpoint: {error}") from error
    if kind != FORMAT:
        raise ValueError(f"{path} is a safetensors file, but not an {FORMAT}")
    raise ValueError(f"{path} has format version {version}, and this mdp-lab reads version {VERSION}")


def _encode(state: State, place: str, arrays: dict[str, NDArray[Any]]) -> object:
    def stored(array: NDArray[Any] | np.generic) -> str:
        key = place if place not in arrays else f"{place}#{len(arrays)}"
        arrays[key] = np.asarray(array, order="C")
        return key

    match state:
        case torch.Tensor():
            return {"tensor": stored(state.numpy(force=True))}
        case np.ndarray() if state.dtype.kind in "biuf":
            return {"array": stored(state)}
        case np.number() | np.bool_():  # Before float, since a float64 is one.
            return {"scalar": stored(state)}
        case None | bool() | int() | float() | str():
            return state
        case Mapping():
            return {
                "dict": [
                    [_encode(k, place, arrays), _encode(v, f"{place}/{k}", arrays)] for k, v in state.items()
                ]
            }
        case list() | tuple():
            items = [_encode(item, f"{place}/{index}", arrays) for index, item in enumerate(state)]
            return items if isinstance(state, list) else {"tuple": items}
    raise ValueError(f"cannot store {place}: a {type(state).__name__} is not plain data")


def _decode(node: object, array: Callable[[str], NDArray[Any]]) -> State:
    match node:
        case {"tensor": key}:
            return torch.from_numpy(array(key))
        case {"array": key}:
            return array(key)
        case {"scalar": key}:
            return array(key)[()]
        case {"dict": pairs}:
            return {_decode(key, array): _decode(value, array) for key, value in pairs}
        case {"tuple": items}:
            return tuple(_decode(items, array))
        case list():
            return [_decode(item, array) for item in node]
        case dict():
            raise ValueError(f"unknown entry {list(node)}")
    return node
