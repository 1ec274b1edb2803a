"""Between Gymnasium's spaces and the flat arrays that networks and batches hold."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mdp_lab.model.space_descriptions import describe
from mdp_lab.validation import shown


class Observations:
    """A Discrete observation is encoded as its index from 0, and any other by Gymnasium's own flattening.

    >>> Observations(spaces.Discrete(3, start=-1)).encode(-1)
    0
    >>> Observations(spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 9, (1,))])).encode((1, [7]))
    array([0., 1., 7.], dtype=float32)
    """

    def __init__(self, space: spaces.Space[Any]) -> None:
        describe(space)  # Refuses what could not be flattened, or saved.
        self.space = space
        self.discrete = isinstance(space, spaces.Discrete)
        self.size = int(spaces.flatdim(space))
        self.shape: tuple[int, ...] = () if self.discrete else (self.size,)
        self.dtype = np.int64 if self.discrete else np.float32
        self._start = int(getattr(space, "start", 0)) if self.discrete else 0
        self._is_box = isinstance(space, spaces.Box)

    def encode(self, observation: Any) -> Any:
        try:
            if self._is_box:
                return np.asarray(observation, np.float32).reshape(self.shape)
            if self.discrete:
                index = int(observation)
                if index == observation and 0 <= index - self._start < self.size:
                    return index - self._start
            elif _indices_in_range(self.space, observation):
                return np.asarray(spaces.flatten(self.space, observation), np.float32).reshape(self.shape)
        except (ValueError, TypeError, LookupError, OverflowError):
            pass
        raise ValueError(f"the observation {shown(observation)} does not fit {self.space}")

    def checked(self, encoded: Any) -> NDArray[Any]:
        """A copy of a batch of encoded observations, if it is one."""
        batch: NDArray[Any] = np.array(encoded, self.dtype)
        fits = batch.ndim > 0 and batch.shape[1:] == self.shape
        if not fits or (self.discrete and ((batch < 0) | (batch >= self.size)).any()):
            wanted = f"indices below {self.size}" if self.discrete else f"rows of {self.size} numbers"
            raise ValueError(f"expected a batch of {wanted}, as from agent.encode, got {shown(encoded)}")
        return batch


class Actions:
    """Networks deal in unit actions: an index from 0, or a flat vector in which [-1, 1] spans the bounds.

    A dimension that lacks a bound is not rescaled.

    >>> Actions(spaces.Box(0, 10, (1,))).decode(np.array([[0.0], [3.0]]))
    [array([5.], dtype=float32), array([10.], dtype=float32)]
    """

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space = space
        self.discrete = isinstance(space, spaces.Discrete)
        if isinstance(space, spaces.Discrete):
            self._start = int(space.start)
            self.bounded = True
        elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
            self._low, self._high = space.low.ravel(), space.high.ravel()
            finite = np.isfinite(self._low) & np.isfinite(self._high)
            low, high = np.where(finite, self._low, -1), np.where(finite, self._high, 1)
            self._centre, self._radius = low / 2 + high / 2, high / 2 - low / 2
            self.bounded = bool(finite.all())
        else:
            raise ValueError(
                f"cannot act in {space}; the action spaces accepted are Discrete and Box of floats"
            )
        self.size = int(spaces.flatdim(space))
        self.shape: tuple[int, ...] = () if self.discrete else (self.size,)
        self.dtype = np.int64 if self.discrete else np.float32

    def decode(self, actions: NDArray[Any]) -> list[Any]:
        """The environment's actions for a batch of unit actions, within its bounds."""
        if self.discrete:
            return list((actions + self._start if self._start else actions).tolist())
        scaled = np.minimum(np.maximum(self._centre + self._radius * actions, self._low), self._high)
        return list(
            scaled.astype(self.space.dtype, copy=False).reshape(len(actions), *(self.space.shape or ()))
        )

    def encode(self, actions: Any) -> NDArray[Any]:
        """The unit actions for a batch of the environment's actions."""
        if self.discrete:
            return np.asarray(actions, np.int64) - self._start
        offsets = np.reshape(actions, (-1, self.size)) - self._centre
        return np.asarray(offsets / np.where(self._radius > 0, self._radius, 1), np.float32)

    def random(self, rng: np.random.Generator, n: int) -> NDArray[Any]:
        """Uniform unit actions from `rng`, never from the space's own unseeded generator."""
        if self.discrete:
            return rng.integers(self.size, size=n)
        return rng.uniform(-1, 1, (n, self.size)).astype(np.float32)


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
