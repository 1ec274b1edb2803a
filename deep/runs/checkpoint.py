"""Store nested state in one safetensors file: arrays as tensors, and the rest as compressed JSON.

All that is read is checked against a CRC-32. Nothing is pickled, so reading a file runs no code from it.
"""

import base64
import gzip
import json
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mdp_lab.reporting.atomic import replacing

# Dicts, lists and tuples of tensors, NumPy arrays and scalars, numbers, strings, bytes and None.
State: TypeAlias = Any

FORMAT = "mdp-lab checkpoint"
VERSION = 2
SECTION = "{}.json.gz"
LONG = 256  # From this length on, bytes and lists of numbers are stored as tensors.


def write_checkpoint(path: Path, sections: Mapping[str, State]) -> None:
    """Replace the file whole or not at all."""
    arrays: dict[str, NDArray[Any]] = {}
    for name, state in sections.items():
        writer = _Writer()
        encoded = writer.encode(state, name)
        checksums = {key: _checksum(array) for key, array in writer.arrays.items()}
        text = json.dumps({"state": encoded, "checksums": checksums}).encode()
        arrays |= writer.arrays
        arrays[SECTION.format(name)] = np.frombuffer(gzip.compress(text, 1, mtime=0), np.uint8)
    with replacing(path) as scratch:
        # Not `save_file`: it writes through a private scratch file, which a kill would leave behind.
        scratch.write_bytes(save(arrays, {"format": FORMAT, "version": str(VERSION)}))


def read_checkpoint(path: Path, sections: Iterable[str]) -> dict[str, State]:
    """Those of `sections` that the file has. The others, such as a replay buffer, stay on disk."""
    try:
        with safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            kind, version = header.get("format"), header.get("version")
            if (kind, version) == (FORMAT, "1"):  # Its sections are in the header, and it has no checksums.
                found = [name for name in sections if name in header]
                return {name: _decode(json.loads(header[name]), file.get_tensor) for name in found}
            if (kind, version) == (FORMAT, str(VERSION)):
                stored = set(file.keys())
                found = [name for name in sections if SECTION.format(name) in stored]
                return {name: _read_section(name, file.get_tensor) for name in found}
    except (
        SafetensorError,
        ValueError,
        TypeError,
        RecursionError,
        zlib.error,
        gzip.BadGzipFile,
        EOFError,
    ) as error:
        raise ValueError(f"{path} is damaged, or is not a checkpoint: {error}") from error
    if kind != FORMAT:
        raise ValueError(f"{path} is a safetensors file, but not an {FORMAT}")
    raise ValueError(f"{path} has format version {version}, and this mdp-lab reads versions 1 to {VERSION}")


def _read_section(name: str, tensor: Callable[[str], NDArray[Any]]) -> State:
    section = json.loads(gzip.decompress(tensor(SECTION.format(name)).tobytes()))

    def checked(key: str) -> NDArray[Any]:
        if _checksum(array := tensor(key)) != section["checksums"].get(key):
            raise ValueError(f"{key} does not match its checksum")
        return array

    return _decode(section["state"], checked)


def _checksum(array: NDArray[Any]) -> int:
    return zlib.crc32(array.data, zlib.crc32(f"{array.dtype.str}{array.shape}".encode()))


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self._blobs: dict[bytes, str] = {}

    def encode(self, state: State, place: str) -> object:
        match state:
            case torch.Tensor():
                return {"tensor": self._stored(state.numpy(force=True), place)}
            case np.ndarray() if state.dtype.kind in "biuf":
                return {"array": self._stored(state, place)}
            case np.number() | np.bool_():  # Before float, since a float64 is one.
                return {"number": [state.dtype.str, state.tobytes().hex()]}
            case None | bool() | int() | float() | str():
                return state
            case bytes() if len(state) < LONG:
                return {"base64": base64.b64encode(state).decode()}
            case bytes():
                return {"bytes": self._blob(state, place)}
            case Mapping():
                pairs = [[self.encode(k, place), self.encode(v, f"{place}/{k}")] for k, v in state.items()]
                return {"dict": pairs}
            case list() | tuple():
                items = self._items(state, place)
                return items if isinstance(state, list) else {"tuple": items}
        raise ValueError(f"cannot store {place}: a {type(state).__name__} is not plain data")

    def _items(self, items: Sequence[State], place: str) -> object:
        if len(items) >= LONG and set(map(type, items)) in ({int}, {float}):
            array = np.array(items)
            if array.dtype.kind == ("f" if type(items[0]) is float else "i"):  # Else they are too large.
                return {"numbers": [array.dtype.str, self._blob(array.tobytes(), place)]}
        return [self.encode(item, f"{place}/{index}") for index, item in enumerate(items)]

    def _blob(self, data: bytes, place: str) -> str:
        """Equal data is stored once."""
        if data not in self._blobs:
            self._blobs[data] = self._stored(np.frombuffer(data, np.uint8), place)
        return self._blobs[data]

    def _stored(self, array: NDArray[Any], place: str) -> str:
        key = place if place not in self.arrays else f"{place}#{len(self.arrays)}"
        self.arrays[key] = np.asarray(array, order="C")
        return key


def _decode(node: object, array: Callable[[str], NDArray[Any]]) -> State:
    match node:
        case {"tensor": key}:
            return torch.from_numpy(array(key))
        case {"array": key}:
            return array(key)
        case {"scalar": key}:
            return array(key)[()]
        case {"number": [dtype, digits]}:
            return np.frombuffer(bytes.fromhex(digits), dtype)[0]
        case {"numbers": [dtype, key]}:
            return np.frombuffer(array(key), dtype).tolist()
        case {"base64": text}:
            return base64.b64decode(text)
        case {"bytes": key}:
            return array(key).tobytes()
        case {"dict": pairs}:
            return {_decode(key, array): _decode(value, array) for key, value in pairs}
        case {"tuple": items}:
            return tuple(_decode(items, array))
        case list():
            return [_decode(item, array) for item in node]
        case dict():
            raise ValueError(f"unknown entry {list(node)}")
    return node
