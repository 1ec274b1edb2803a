"""An explicit model's states, as an agent meets them: what it sees in each, and what it may do."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deep.envs.spaces import Observations
from mdp_lab.arrays import Bools, Ints
from mdp_lab.model.mdp import MDP
from mdp_lab.model.outcomes import final_states


class ModelView:
    """Experience of such a model holds states, which this turns into encoded observations and masks."""

    def __init__(self, mdp: MDP, observations: Observations) -> None:
        self.mdp, self._observations = mdp, observations

    def is_of(self, mdp: MDP) -> bool:
        mine = self.mdp
        return mdp.observed is mine.observed and mdp.offsets is mine.offsets  # As `with_gamma` leaves them.

    def encoded(self, states: Ints) -> NDArray[Any]:
        return self._distinct.take(self.mdp.observations.ids.take(states), 0)

    def legal(self, states: Ints) -> Bools | None:
        return None if self.mdp.mask is None else self.mdp.mask.take(states, 0)

    @cached_property
    def looks(self) -> tuple[Ints, Ints]:
        """One state for each distinct observation and mask, and the place of each state among those."""
        keys = self.mdp.observations.ids.astype(np.int64)
        for column in () if self.mdp.mask is None else np.packbits(self.mdp.mask, 1).T:
            keys = np.unique(keys * 256 + column, return_inverse=True)[1]
        return np.unique(keys, return_index=True, return_inverse=True)[1:]

    def states_showing(self, encoded: NDArray[Any], table: NDArray[Any], what: str) -> Ints:
        """A state for each observation. All that show it must have one row of `table`, which holds `what`."""
        found = []
        for one in encoded:
            states = self._showing.get(one.tobytes())
            if states is None:
                raise ValueError(f"no state of {self.mdp.name} shows this observation, so it has no {what}")
            if (table[states] != table[states[0]]).any():
                raise ValueError(
                    f"the states of {self.mdp.name} that show this observation differ in their {what}"
                )
            found.append(states[0])
        return np.array(found, np.int64)

    @cached_property
    def _distinct(self) -> NDArray[Any]:
        return self._observations.encode_all(self.mdp.observations.distinct)

    @cached_property
    def _showing(self) -> dict[bytes, list[int]]:
        """Nothing is decided in a final state, so it counts only where no other looks like it."""
        keys = [one.tobytes() for one in self._distinct]
        live: dict[bytes, list[int]] = {}
        final: dict[bytes, list[int]] = {}
        for state, pair in enumerate(zip(self.mdp.observations.ids, final_states(self.mdp), strict=True)):
            (final if pair[1] else live).setdefault(keys[pair[0]], []).append(state)
        return final | live
