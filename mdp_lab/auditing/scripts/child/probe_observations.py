"""Draw observations of any space, each with a signature that tells it from the others."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Space, Tuple, flatdim

from mdp_lab.auditing.scripts.record import SIGNATURE, Array, Mark


class Observations:
    """One part of the space bears the signature: a Box if there is one, or else a Discrete."""

    def __init__(self, space: Space[Any]) -> None:
        self._space, parts = space, list(_parts(space))
        sizes = [flatdim(part) if part.is_np_flattenable else 0 for _, part in parts]
        ranks = [
            (isinstance(part, Box), part.dtype.kind == "f", size, -place)
            for place, ((name, part), size) in enumerate(zip(parts, sizes, strict=True))
            if isinstance(part, Box | Discrete) and "mask" not in name
        ]
        self.size, self.mark = sum(sizes), None
        if ranks:
            is_box, _, size, place = max(ranks)
            self.mark = Mark(not is_box, size, sum(sizes[:-place]), -place, len(parts))
        self._parts = [(name, part, _span(part) if isinstance(part, Box) else None) for name, part in parts]

    def draw(self, rng: np.random.Generator, serial: int, digit: int) -> tuple[Any, Array]:
        """A Discrete has too few values to differ, so it shows one digit of the serial number in each run."""
        assert self.mark is not None
        drawn: list[Any] = []
        for name, part, span in self._parts:
            if "mask" in name or isinstance(part, MultiBinary):  # Every action is legal.
                drawn.append(np.ones(part.shape or (), part.dtype))
            elif span:
                drawn.append((span[0] + span[1] * rng.random(part.shape)).astype(part.dtype))
            else:
                drawn.append(int(part.sample()) if isinstance(part, Discrete) else part.sample())
        place, states = self.mark.place, self.mark.size
        if self.mark.is_discrete:
            shuffled = serial + scrambled(serial // states)
            signature = (shuffled + (serial // states**digit if digit else 0)) % states
            drawn[place] = int(self._parts[place][1].start) + signature  # type: ignore[attr-defined]
        else:
            signature = drawn[place]
        return _joined(self._space, iter(drawn)), np.ravel(signature)[:SIGNATURE].astype(np.float32)


def scrambled(number: int) -> int:
    """A permutation of the numbers of 23 bits that looks random."""
    for multiplier in (0x2C9277, 0x5D4E2B, 0x3A6F19):
        number = (number + 1) * multiplier % 2**23
        number ^= number >> 11
    return number


def _span(box: Box) -> tuple[Array, Array]:
    """Where a Box's numbers start, and how far they range."""
    middle, reach = np.clip(0, box.low, box.high).astype(float), 1 if box.low.dtype.kind == "f" else 255
    low = np.maximum(box.low, middle - reach)
    return low, np.minimum(box.high, middle + reach) - low


def _parts(space: Space[Any], name: str = "") -> Iterator[tuple[str, Space[Any]]]:
    if isinstance(space, Dict | Tuple):
        for key, part in space.items() if isinstance(space, Dict) else enumerate(space):
            yield from _parts(part, str(key))
    else:
        yield name, space


def _joined(space: Space[Any], parts: Iterator[Any]) -> Any:
    if isinstance(space, Dict):
        return {key: _joined(part, parts) for key, part in space.items()}
    return tuple(_joined(part, parts) for part in space) if isinstance(space, Tuple) else next(parts)
