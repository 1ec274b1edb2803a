"""A first-in, first-out ring of transitions, and the n-step returns that it holds."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deep.actions.action_spaces import Actions
from deep.configs.base import Count, checked
from deep.envs.spaces import Observations
from deep.experience.batches import Steps
from deep.experience.frame_columns import Frames
from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.sampling.batch import Batch

SUMMARY_ROWS, SUMMARY_NUMBERS = 2048, 2**21
SEEN = "observations", "next_observations"
MASKS = "legal", "next_legal"
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Transitions(NamedTuple):
    """The critic's target is rewards + discounts * value(next_observations). Each is [B, ...]."""

    observations: NDArray[Any]
    actions: NDArray[Any]
    rewards: Floats
    next_observations: NDArray[Any]
    discounts: Floats
    legal: Bools | None = None
    next_legal: Bools | None = None


class ReplayBuffer:
    """The latest `capacity` steps of one environment, in arrays that are allocated once."""

    def __init__(
        self, capacity: int, observations: Observations, actions: Actions, masked: bool = False
    ) -> None:
        self.capacity: int = checked("buffer", capacity, Count)
        self._spaces = observations, actions
        self._frames = observations.picture and Frames(observations.picture)
        seen = ((self._frames.count,), object) if self._frames else (observations.shape, observations.dtype)
        layout: dict[str, tuple[tuple[int, ...], Any]] = {
            "observations": seen,
            "actions": (actions.shape, actions.dtype),
            "rewards": ((), np.float64),
            "next_observations": seen,
            "terminated": ((), np.bool_),
            "truncated": ((), np.bool_),
        }
        layout |= dict.fromkeys(MASKS if masked else (), ((actions.size,), np.bool_))
        row = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())
        # At the most: a stack of frames adds only its newest.
        row += observations.size if self._frames else 0
        # Pages are granted only when first written, so without this the run would be killed hours later.
        if self.capacity * row > (memory := memory_limit()):
            raise ValueError(
                f"buffer={self.capacity:,} needs {self.capacity * row / 1e9:,.1f} GB "
                f"at {row:,} bytes a step, but there are {memory / 1e9:,.1f} GB of memory; "
                f"{int(memory // row // 2):,} steps would fill half"
            )
        self.columns = {
            name: np.zeros((self.capacity, *shape), dtype) for name, (shape, dtype) in layout.items()
        }
        self.ring = Steps(**self.columns)
        self.written = 0

    def __len__(self) -> int:
        return min(self.written, self.capacity)

    @property
    def newest(self) -> int:
        return (self.written - 1) % self.capacity

    def add(self, steps: Batch) -> None:
        """Append [T] consecutive steps, over the oldest."""
        start, total, given = 0, len(steps.rewards), vars(steps)
        if self._frames:
            both = self._frames.references(
                np.stack([given[name] for name in SEEN], 1).reshape(-1, *self._frames.picture.shape)
            )
            given = given | dict(zip(SEEN, (both[::2], both[1::2]), strict=True))
        while start < total:
            head = self.written % self.capacity
            count = min(total - start, self.capacity - head)
            rows, is_whole = slice(head, head + count), count == total
            for name, column in self.columns.items():
                column[rows] = given[name] if is_whole else given[name][start : start + count]
            start += count
            self.written += count

    def resume_at(self, observation: Any) -> None:
        """If the next step starts somewhere else than the newest one ended, no return may span the two."""
        if self.written and not np.array_equal(
            self._seen(self.ring.next_observations, self.newest), observation
        ):
            self.ring.truncated[self.newest] |= not self.ring.terminated[self.newest]

    def steps(self, rows: Ints) -> Steps:
        """Single steps as they were stored, with the leading shape of `rows`."""
        taken = {name: column.take(rows, 0) for name, column in self.columns.items() if name not in SEEN}
        return Steps(**taken, **{name: self._seen(self.columns[name], rows) for name in SEEN})

    def transitions(self, rows: Ints, gamma: float, n: int = 1) -> Transitions:
        """Up to n steps from each row: fewer where the episode ends, or where the newest step is reached.

        After k steps the discount is gamma^k, or 0 if the last of them terminated.
        """
        ring, last = self.ring, rows
        rewards = ring.rewards.take(rows)
        discounts: Any = gamma
        for _ in range(n - 1):
            going = ~(ring.terminated.take(last) | ring.truncated.take(last)) & (last != self.newest)
            if not going.any():
                break
            last = (last + going) % self.capacity
            rewards += going * discounts * ring.rewards.take(last)
            discounts = np.where(going, discounts * gamma, discounts)
        return Transitions(
            self._seen(ring.observations, rows),
            ring.actions.take(rows, 0),
            rewards,
            self._seen(ring.next_observations, last),
            np.where(ring.terminated.take(last), 0.0, discounts),
            None if ring.legal is None else ring.legal.take(rows, 0),
            None if ring.next_legal is None else ring.next_legal.take(last, 0),
        )

    def summary(self) -> dict[str, NDArray[Any]]:
        """What a check needs: `counts` [S, A] where both spaces are Discrete, or else some `observations`."""
        observations, actions = self._spaces
        size = len(self)
        if observations.discrete and actions.discrete:
            pairs = self.ring.observations[:size] * actions.size + self.ring.actions[:size]
            counts = np.bincount(pairs, minlength=observations.size * actions.size)
            return {"counts": counts.reshape(observations.size, actions.size)}
        # Not every k-th row, which could fall on the same step of every episode.
        most = max(SUMMARY_NUMBERS // observations.size, 2) if self._frames else SUMMARY_ROWS
        rows = np.random.default_rng(0).choice(size, min(size, SUMMARY_ROWS, most), replace=False)
        return {"observations": self._seen(self.ring.observations, rows)}

    def state_dict(self) -> dict[str, Any]:
        held = {name: column[: len(self)] for name, column in self.columns.items()}
        if self._frames:
            held |= self._frames.pack({name: held[name] for name in SEEN})
        return {"written": self.written} | held

    def load_state_dict(self, state: dict[str, Any]) -> None:
        size = min(state["written"], self.capacity)
        if self._frames:
            state = state | self._frames.unpack(state, SEEN)
        # Steps that were taken without masks allowed everything.
        state = {
            name: np.ones_like(self.columns[name][:size]) for name in MASKS if name in self.columns
        } | state
        for name, column in self.columns.items():
            if size < 0 or state[name].shape != column[:size].shape:
                raise ValueError(
                    f"the saved buffer's {name} have shape {state[name].shape}, not {column[:size].shape}"
                )
        for name, column in self.columns.items():
            column[:size] = state[name]
        self.written = state["written"]

    def _seen(self, column: NDArray[Any], rows: Ints | int) -> NDArray[Any]:
        taken: NDArray[Any] = column.take(rows, 0)
        return self._frames.pictures(taken) if self._frames else taken


def memory_limit() -> float:
    """Bytes of memory in the machine, or allowed to its container if that is less."""
    limits = [math.inf]
    with suppress(AttributeError):  # Windows has no sysconf, but it refuses the allocation itself.
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):  # No container, or "max".
        limits.append(int(CONTAINER_LIMIT.read_text()))
    return min(limits)
