"""Where a model's states lie on a map, for pictures and printouts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mdp_lab.arrays import Floats, Ints
from mdp_lab.validation import shown

WALL = "#"
STEPS = {"<": (0, -1), "v": (1, 0), ">": (0, 1), "^": (-1, 0), ".": (0, 0)}


@dataclass(frozen=True)
class Grid:
    """A map with one character per cell, and one of `<v>^.` per action.

    The cells that are not walls (`#`) are the model's first states, in reading order.
    """

    rows: tuple[str, ...]
    moves: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", tuple(self.rows))
        if not any(row.strip(WALL) for row in self.rows):
            raise ValueError("the map has no open cell")
        for number, row in enumerate(self.rows, 1):
            if len(row) != len(self.rows[0]):
                raise ValueError(f"line {number} of the map has {len(row)} cells, not {len(self.rows[0])}")
        if not set(self.moves) <= set(STEPS):
            raise ValueError(f"a grid's moves are written with {''.join(STEPS)}, not {shown(self.moves)}")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    @cached_property
    def marks(self) -> NDArray[np.str_]:
        """The map as an array of characters."""
        return np.array(self.rows).view("U1").reshape(self.shape)

    @cached_property
    def cells(self) -> Ints:
        """The row and column of each state on the map, [n, 2]."""
        return np.argwhere(self.marks != WALL)

    def spread(self, values: Floats) -> Floats:
        """One value per state, laid out on the map, with NaN in the walls."""
        picture = np.full(self.shape, np.nan)
        picture[self.marks != WALL] = values[: len(self.cells)]
        return picture
