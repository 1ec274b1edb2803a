"""What a batch may hold beyond the six fields of `Batch`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdp_lab.arrays import Bools, Ints
from mdp_lab.sampling.batch import Batch


@dataclass(frozen=True)
class Steps(Batch):
    """`legal` and `next_legal` are the masks [..., A] before and after each step, where there are masks.

    A vector environment's copies take unequal numbers of real steps. Theirs lie end to end, [T], and `copies`
    says whose each one is.
    """

    legal: Bools | None = None
    next_legal: Bools | None = None
    copies: Ints | None = None

    @staticmethod
    def of(batch: Batch) -> "Steps":
        if isinstance(batch, Steps):
            return batch
        before, after = (batch.observations, batch.actions, batch.rewards), batch.next_observations
        return Steps(*before, after, batch.terminated, batch.truncated)

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        return {name: column for name, column in vars(self).items() if column is not None}

    @property
    def cut(self) -> Bools:
        """Where the episode may go on, but the next row is not its next step."""
        if self.copies is None:
            return self.truncated
        return np.asarray(self.truncated | (np.diff(self.copies, append=-1) != 0))

    def with_copies(self, copies: Ints) -> "Steps":
        return replace(self, copies=copies)

    def rows(self, index: Any) -> "Steps":
        return Steps(**{name: column[index] for name, column in self.columns.items()})

    def streams(self, number: int = 0) -> Iterator[tuple[int, "Steps"]]:
        """The parts that each carry on from the last one with the same number."""
        if self.copies is None:
            yield number, self
            return
        starts = np.flatnonzero(np.diff(self.copies, prepend=-1)).tolist()
        for start, end in zip(starts, [*starts[1:], None], strict=False):
            yield int(self.copies[start]), self.rows(slice(start, end))
