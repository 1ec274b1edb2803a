"""Between Gymnasium's observations and the arrays that networks and batches hold."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mdp_lab.model.space_descriptions import describe
from mdp_lab.validation import shown

SHORTEST_SIDE = 5


@dataclass(frozen=True)
class Picture:
    """Bytes as [H, W], [H, W, C], [C, H, W], or a stack of K of the last two. `row_axis` is that of H."""

    shape: tuple[int, ...]
    row_axis: int
    highest: int

    @staticmethod
    def of(space: spaces.Space[Any]) -> "Picture | None":
        """
        >>> [Picture.of(spaces.Box(0, 255, shape, np.uint8)).sides for shape in [(4, 84, 80), (7, 9, 3)]]
        [[84, 80], [7, 9]]
        """
        if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and 2 <= len(space.shape) <= 4):
            return None
        shape, row_axis = space.shape, len(space.shape) - 2
        if row_axis and shape[-1] != shape[-2] and (shape[-3] == shape[-2] or shape[-1] < shape[-3]):
            row_axis -= 1  # The channels are not one of two equal sides, and are otherwise the shorter end.
        picture = Picture(shape, row_axis, max(int(space.high.max()), 1))
        return picture if min(picture.sides) >= SHORTEST_SIDE else None

    @property
    def sides(self) -> list[int]:
        return list(self.shape[self.row_axis : self.row_axis + 2])

    @property
    def channels(self) -> int:
        return math.prod(self.shape) // math.prod(self.sides)

    @property
    def stack_axis(self) -> int:
        """Along which successive frames would be stacked."""
        return 0 if self.row_axis else 2


class Observations:
    """A Discrete observation is encoded as its index from 0, a picture as it is, and any other flattened.

    `n_states` is the number of rows that a table by state has, if there can be one.

    >>> Observations(spaces.Discrete(3, start=-1)).encode(-1)
    0
    >>> Observations(spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 9, (1,))])).encode((1, [7]))
    array([0., 1., 7.], dtype=float32)
    """

    def __init__(self, space: spaces.Space[Any], n_states: int | None = None) -> None:
        describe(space)  # Refuses what could not be flattened, or saved.
        self.space = space
        self.discrete = isinstance(space, spaces.Discrete)
        self.size = int(spaces.flatdim(space))
        self.shape: tuple[int, ...] = () if self.discrete else (self.size,)
        self.dtype: type[np.number[Any]] = np.int64 if self.discrete else np.float32
        self.picture = Picture.of(space)
        if self.picture is not None:
            self.shape, self.dtype = self.picture.shape, np.uint8
        self.n_states = n_states or (self.size if self.discrete else None)
        self._start = int(space.start) if isinstance(space, spaces.Discrete) else 0
        self._is_box = isinstance(space, spaces.Box)

    def encode(self, observation: Any) -> Any:
        try:
            if self._is_box and self.picture is None:
                return np.asarray(observation, np.float32).reshape(self.shape)
            if self._is_box:
                return self.cast(observation).reshape(self.shape)
            if self.discrete:
                index = int(observation)
                if index == observation and 0 <= index - self._start < self.size:
                    return index - self._start
            elif _indices_in_range(self.space, observation):
                return np.asarray(spaces.flatten(self.space, observation), np.float32).reshape(self.shape)
        except (ValueError, TypeError, LookupError, OverflowError):
            pass
        raise ValueError(f"the observation {shown(observation)} does not fit {self.space}")

    def encode_all(self, observations: Iterable[Any]) -> NDArray[Any]:
        if (
            self._is_box
            and isinstance(observations, np.ndarray)
            and observations.shape[1:] == self.space.shape
        ):
            encoded = self.cast(observations).copy()
        else:
            encoded = np.array([self.encode(one) for one in observations], self.dtype)
        if not np.isfinite(encoded).all():
            raise ValueError(f"an observation must be finite, got {encoded[~np.isfinite(encoded)][0]}")
        return encoded.reshape(-1, *self.shape)

    def cast(self, numbers: Any) -> NDArray[Any]:
        """As `dtype`. A picture's numbers must not change on the way."""
        if self.picture is None:
            return np.asarray(numbers, self.dtype)
        given = np.asarray(numbers)
        if given.dtype != np.uint8 and not np.isin(given, np.arange(256)).all():
            raise ValueError(f"a picture holds whole numbers from 0 to 255, got {shown(numbers)}")
        return given.astype(np.uint8, copy=False)

    def checked(self, encoded: Any) -> NDArray[Any]:
        """A copy of a batch of encoded observations, if it is one. A picture may come as a flat row."""
        batch = self.cast(encoded).copy()
        fits = batch.ndim > 0 and batch.shape[1:] in (self.shape, () if self.discrete else (self.size,))
        if not fits or (self.discrete and ((batch < 0) | (batch >= self.size)).any()):
            wanted = f"indices below {self.size}" if self.discrete else f"rows of {self.size} numbers"
            raise ValueError(f"expected a batch of {wanted}, as from agent.encode, got {shown(encoded)}")
        return batch.reshape(-1, *self.shape)


def read_alike(one: spaces.Space[Any], other: spaces.Space[Any]) -> bool:
    """Whether `one`'s values can be encoded as `other`'s. Dtypes, a Box's bounds and key order may differ."""
    match one, other:
        case spaces.Box(), spaces.Box():
            return one.shape == other.shape
        case spaces.MultiBinary(), spaces.MultiBinary():
            return one.shape == other.shape
        case (spaces.Discrete(), spaces.Discrete()) | (spaces.MultiDiscrete(), spaces.MultiDiscrete()):
            return describe(one) == describe(other)
        case spaces.Tuple(), spaces.Tuple():
            return len(one) == len(other) and all(map(read_alike, one, other))
        case spaces.Dict(), spaces.Dict():
            return set(one) == set(other) and all(read_alike(one[key], other[key]) for key in one)
    return False


def _indices_in_range(space: spaces.Space[Any], observation: Any) -> bool:
    """Gymnasium's flattening would quietly set another entry for an index that is out of range."""
    if isinstance(space, spaces.Tuple):
        return all(_indices_in_range(*pair) for pair in zip(space.spaces, observation, strict=True))
    if isinstance(space, spaces.Dict):
        return all(_indices_in_range(part, observation[key]) for key, part in space.spaces.items())
    if isinstance(space, spaces.Discrete):
        return bool(0 <= observation - space.start < space.n)
    if isinstance(space, spaces.MultiDiscrete):
        offsets = observation - space.start
        return bool(((offsets >= 0) & (offsets < space.nvec)).all())
    return True
