"""Find the observations in what a module is given: as they are, stacked, joined to others, or one-hot."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch._C import _functorch

from mdp_lab.auditing.scripts.child.probe_env import Stage
from mdp_lab.auditing.scripts.record import SIGNATURE, Array, Spaces

TRIES, ROWS_TRIED = 3, 16


class Found(NamedTuple):
    """Each row's signature. `is_joined`: the row holds an action. `is_seen`: known by more than a width."""

    signatures: Array
    rows: Array
    is_joined: bool = False
    is_seen: bool = False

    def action_columns(self, signatures: Array, size: int) -> slice:
        """The action comes last, unless the observation is seen to follow it."""
        length = signatures.shape[1]
        places = self.rows[:, size : size + length], self.rows[:, -length:]
        is_first = any(np.array_equal(part, signatures) for part in places) and not np.array_equal(
            self.rows[:, -size - length : -size], signatures
        )
        return slice(size) if is_first else slice(-size, None)


class Inputs:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self._starts: dict[int, int] = {}  # For a layer, the column at which its signatures were seen.
        self._misses: Counter[int] = Counter()
        self._widths: dict[int, bool] = {}  # Of such a layer's input: whether it holds an action.
        self._is_first = True  # The first layer to act cannot have been given an action.

    def find(self, module: nn.Module, given: Tensor | Array, spaces: Spaces) -> Found | None:
        mark, size, shape = spaces.mark, spaces.observation_size, given.shape
        if mark.is_discrete:
            return _states(module, given, spaces)
        if not shape:
            return None
        extra, width = 0 if spaces.low is None else spaces.action_size, shape[-1]
        is_whole = mark.parts == 1 and width == size
        start = self._start(module, given) if isinstance(module, nn.Linear) and not is_whole else -1
        if is_seen := start >= 0:
            if width not in self._widths:
                is_acting = math.prod(shape[:-1]) <= self.stage.probes and self._is_first
                self._widths[width] = (
                    not is_acting and width != size and width - extra in (size, *self._widths)
                )
            is_joined = bool(extra) and self._widths[width]
        elif mark.parts > 1 and self._starts:
            return None
        else:  # The script may have rescaled them, so only the width tells.
            widths = width, math.prod(shape[-2:]), math.prod(shape[-3:])
            is_joined = bool(extra) and width == size + extra and self._widths.get(width, True)
            if is_joined or size in widths:
                width, start = size + extra * is_joined, mark.start
            elif mark.size in widths:
                width, start = mark.size, 0
            else:
                return None
        self._is_first &= not isinstance(module, nn.Linear)
        rows = _own_rows(given, width)
        return Found(rows[:, start : start + min(mark.size, SIGNATURE)], rows, is_joined, is_seen)

    def _start(self, layer: nn.Linear, given: Tensor | Array) -> int:
        """Look in a layer's first inputs for a probe's numbers. Of stacked frames, the latest counts."""
        if (key := id(layer)) in self._starts or self._misses[key] >= TRIES:
            return self._starts.get(key, -1)
        serials, start = self.stage.recent_signatures(), -1
        length = len(next(iter(serials), b"")) // 4
        for row in _own_rows(given, given.shape[-1])[:ROWS_TRIED] if 0 < length <= given.shape[-1] else ():
            found = np.array([serials.get(part.tobytes(), -1) for part in sliding_window_view(row, length)])
            if found.max() >= 0:
                start = int(found.argmax())
                if np.count_nonzero(found == found.max()) == 1:  # A stack may begin as copies of one frame.
                    self._starts[key] = start
                    break
        self._misses[key] += start < 0
        return start


def _states(module: nn.Module, given: Tensor | Array, spaces: Spaces) -> Found | None:
    mark, extra = spaces.mark, 0 if spaces.low is None else spaces.action_size
    is_index = isinstance(given, Tensor) and not given.is_floating_point()
    if is_index and _is_table(module, mark.size):
        return Found(rows := _own_rows(given, 1), rows)
    if not isinstance(module, nn.Linear):
        return None
    if (width := given.shape[-1]) in (spaces.observation_size, spaces.observation_size + extra):
        rows = _own_rows(given, width)
        hot = rows[:, mark.start : mark.start + mark.size]
        if ((hot == 0) | (hot == 1)).all() and hot.sum(1).max(initial=0) == 1:
            states = np.where(hot.any(1), hot.argmax(1), -1).astype(np.float32)
            return Found(states[:, None], rows, width > spaces.observation_size)
    elif width == mark.parts and not ((rows := _own_rows(given, width)) % 1).any():
        return Found(rows[:, [mark.place]], rows)
    return None


def _is_table(module: nn.Module, states: int) -> bool:
    """Whether its first weights have a row for each state, as an embedding's do."""
    holds_layers = any(not isinstance(child, nn.ParameterList) for child in module.children())
    first = next(module.parameters(), None)
    return not holds_layers and first is not None and first.ndim == 2 and len(first) == states


def _own_rows(given: Tensor | Array, width: int) -> Array:
    """Under vmap, each of several networks may get a copy."""
    whole = plain(given)
    rows = as_rows(whole, width)
    if whole is not given and whole.ndim > 2:
        copies = rows.reshape(len(whole), -1)
        return rows[: len(rows) // len(whole)] if (copies == copies[0]).all() else rows
    return rows


def plain(tensor: Any) -> Any:
    """What a tensor under `torch.vmap` stands for."""
    while isinstance(tensor, Tensor) and _functorch.is_batchedtensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return tensor


def as_rows(values: Tensor | Array, width: int) -> Array:
    if isinstance(values, Tensor):
        with torch._C._DisableFuncTorch():
            values = values.detach().float().numpy(force=True)
    return np.array(values, np.float32).reshape(-1, width)
