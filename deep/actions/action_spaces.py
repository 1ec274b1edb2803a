"""One class for each kind of action space: its encoding, its masks and its policy's distribution.

Networks deal in normalised actions: indices from 0, or flat vectors in which [-1, 1] spans the bounds.
"""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from deep.actions.heads import Categorical, Deterministic, Gaussian, Head, MultiCategorical, Squashed
from mdp_lab.arrays import Bools
from mdp_lab.validation import shown

_KINDS: list[type["Actions"]] = []


class Actions:
    """A subclass is all that a new kind of space needs.

    `size` is the width of a policy's outputs, and of a mask. One action has `shape` and `dtype`.
    """

    serves: ClassVar[type[spaces.Space[Any]]]
    discrete: ClassVar[bool] = False  # Whether an action is one index, so that all of them can be listed.
    maskable: ClassVar[bool] = True
    dtype: ClassVar[type[np.number[Any]]] = np.int64
    shape: tuple[int, ...]
    bounded = True

    def __init_subclass__(cls) -> None:
        _KINDS.append(cls)

    def __init__(self, space: Any) -> None:
        self.space: spaces.Space[Any] = space
        self.size = int(spaces.flatdim(space))

    @staticmethod
    def of(space: spaces.Space[Any]) -> "Actions":
        for kind in _KINDS:
            if isinstance(space, kind.serves):
                return kind(space)
        raise _unserved(space)

    def to_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        """The environment's actions for a batch of normalised ones, within its bounds."""
        raise NotImplementedError

    def decode(self, actions: NDArray[Any]) -> list[Any]:
        """`to_env`, with each action as a single environment takes it."""
        return list(self.to_env(actions))

    def encode(self, actions: Any) -> NDArray[Any]:
        """The normalised actions for a batch of the environment's."""
        raise NotImplementedError

    def random(self, rng: np.random.Generator, n: int, legal: Bools | None = None) -> NDArray[Any]:
        """Uniform normalised actions from `rng`, never from the space's own unseeded generator."""
        raise NotImplementedError

    def head(self, std: float = 1.0, min_std: float = 0.0) -> Head:
        """A policy that can score any stored action."""
        raise NotImplementedError

    def q_head(self, deterministic: bool, linear: bool, min_std: float) -> Head:
        """A policy to go with a Q critic, which only ever scores its own fresh actions."""
        return self.head()

    def allows(self, actions: NDArray[Any], legal: Bools | None = None) -> Bools:
        """Which of a batch of normalised actions are in the space, and legal, [B]."""
        return np.asarray(np.isfinite(actions).all(-1))

    def has_choice(self, legal: Bools) -> Bools:
        """Which masks [B, size] leave some action, [B]."""
        return np.asarray(legal.any(-1))

    def from_listed(self, legal: Bools | None) -> Bools | None:
        """Masks [B, size] from a model's, which have a flag for each whole action."""
        return legal

    def masks(self, given: Any, rows: int) -> Bools:
        """A new [rows, size] array from that many masks, in which anything but 0 marks a legal action."""
        if not self.maskable:
            raise ValueError(f"{self.space} has no actions to mask")
        try:
            flags = np.asarray(given)
        except ValueError:  # Its parts differ in length.
            flags = np.zeros(0)
        if flags.size == rows * self.size and flags.dtype.kind in "biuf":
            legal = flags.astype(bool)
            if flags.dtype.kind == "b" or (legal == flags).all():
                return legal.reshape(rows, self.size)
        raise ValueError(
            f"a mask for {self.space} is {self.size} booleans in one flat row, got {shown(given)}"
        )


class DiscreteActions(Actions):
    serves, discrete, shape = spaces.Discrete, True, ()

    def __init__(self, space: "spaces.Discrete[Any]") -> None:
        super().__init__(space)
        self._start = int(space.start)

    def to_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        return actions + self._start if self._start else actions

    def decode(self, actions: NDArray[Any]) -> list[Any]:
        return list(self.to_env(actions).tolist())

    def encode(self, actions: Any) -> NDArray[Any]:
        return np.asarray(actions, np.int64) - self._start

    def random(self, rng: np.random.Generator, n: int, legal: Bools | None = None) -> NDArray[Any]:
        if legal is not None:
            return _any_of(legal, rng)
        # The same draw either way, but a size costs NumPy more than a draw does.
        return np.array([rng.integers(self.size)]) if n == 1 else rng.integers(self.size, size=n)

    def head(self, std: float = 1.0, min_std: float = 0.0) -> Head:
        return Categorical(self.size)

    def allows(self, actions: NDArray[Any], legal: Bools | None = None) -> Bools:
        chosen = actions[:, None] == np.arange(self.size)
        return self.has_choice(chosen if legal is None else chosen & legal)


class MultiDiscreteActions(Actions):
    """An index for each part. A mask has the parts end to end."""

    serves: ClassVar[type[spaces.Space[Any]]] = spaces.MultiDiscrete

    def __init__(self, space: Any) -> None:
        super().__init__(space)
        self._counts, self._start = self._parts(space)
        self.size, self.shape = int(self._counts.sum()), (len(self._counts),)
        self._offsets = self._counts.cumsum() - self._counts

    def _parts(self, space: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each part's number of choices, and its first."""
        return space.nvec.ravel().astype(np.int64), space.start.ravel().astype(np.int64)

    def to_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        return _as_members(actions + self._start, self.space)

    def encode(self, actions: Any) -> NDArray[Any]:
        return np.asarray(np.asarray(actions, np.int64).reshape(-1, *self.shape) - self._start)

    def random(self, rng: np.random.Generator, n: int, legal: Bools | None = None) -> NDArray[Any]:
        if legal is None:
            return rng.integers(self._counts, size=(n, *self.shape))
        return np.stack([_any_of(part, rng) for part in np.split(legal, self._offsets[1:], -1)], -1)

    def head(self, std: float = 1.0, min_std: float = 0.0) -> Head:
        return MultiCategorical(self._counts.tolist())

    def allows(self, actions: NDArray[Any], legal: Bools | None = None) -> Bools:
        allowed = (actions >= 0) & (actions < self._counts)
        if legal is not None:
            allowed &= np.take_along_axis(legal, actions * allowed + self._offsets, -1)
        return np.asarray(allowed.all(-1))

    def has_choice(self, legal: Bools) -> Bools:
        return np.asarray(np.logical_or.reduceat(legal, self._offsets, -1).all(-1))

    def from_listed(self, legal: Bools | None) -> Bools | None:
        if legal is None:
            return None
        grid, axes = legal.reshape(-1, *self._counts), range(1, 1 + len(self._counts))
        return np.concatenate([grid.any(tuple(set(axes) - {axis})) for axis in axes], -1)


class MultiBinaryActions(MultiDiscreteActions):
    """Each switch is a part with two choices, off and on."""

    serves = spaces.MultiBinary

    def _parts(self, space: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        return np.full(self.size, 2), np.zeros(self.size, np.int64)


class BoxActions(Actions):
    """A dimension that lacks a bound is not rescaled.

    >>> Actions.of(spaces.Box(0, 10, (1,))).decode(np.array([[0.0], [3.0]]))
    [array([5.], dtype=float32), array([10.], dtype=float32)]
    """

    serves, maskable, dtype = spaces.Box, False, np.float32

    def __init__(self, space: spaces.Box) -> None:
        if not np.issubdtype(space.dtype, np.floating):
            raise _unserved(space)
        super().__init__(space)
        self._low, self._high = space.low.ravel(), space.high.ravel()
        finite = np.isfinite(self._low) & np.isfinite(self._high)
        low, high = np.where(finite, self._low, -1), np.where(finite, self._high, 1)
        self.centre, self.radius = low / 2 + high / 2, high / 2 - low / 2
        self.shape, self.bounded = (self.size,), bool(finite.all())

    def to_env(self, actions: NDArray[Any]) -> NDArray[Any]:
        scaled = np.minimum(np.maximum(self.centre + self.radius * actions, self._low), self._high)
        return _as_members(scaled, self.space)

    def encode(self, actions: Any) -> NDArray[Any]:
        offsets = np.reshape(actions, (-1, self.size)) - self.centre
        return np.asarray(offsets / np.where(self.radius > 0, self.radius, 1), np.float32)

    def random(self, rng: np.random.Generator, n: int, legal: Bools | None = None) -> NDArray[Any]:
        return rng.uniform(-1, 1, (n, self.size)).astype(np.float32)

    def head(self, std: float = 1.0, min_std: float = 0.0) -> Head:
        return Gaussian(self.size, std, min_std)

    def q_head(self, deterministic: bool, linear: bool, min_std: float) -> Head:
        if deterministic:
            return Deterministic(self.size, bounded=not linear)
        return self.head(min_std=min_std) if linear else Squashed(self.radius.tolist())


def _any_of(legal: Bools, rng: np.random.Generator) -> NDArray[Any]:
    return np.asarray(np.where(legal, rng.random(legal.shape), -1).argmax(-1))


def _as_members(rows: NDArray[Any], space: spaces.Space[Any]) -> NDArray[Any]:
    return rows.astype(space.dtype, copy=False).reshape(len(rows), *(space.shape or ()))


def _unserved(space: spaces.Space[Any]) -> ValueError:
    names = ", ".join(kind.serves.__name__ for kind in _KINDS)
    return ValueError(f"cannot act in {space}; the action spaces accepted are {names} (of floats)")
