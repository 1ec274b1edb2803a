"""The two ways in which an exact answer can fail to exist, each naming its states."""

from typing import Self

import numpy as np

from mdp_lab.arrays import Bools
from mdp_lab.model.mdp import MDP

NAMED = 8  # A message lists this many states, and counts the rest.


class Unsolvable(ValueError):
    """No certified answer exists at `states`, an array of indices."""

    states = np.empty(0, dtype=np.intp)
    reason = ""

    @classmethod
    def at(cls, mdp: MDP, where: Bools, problem: str, reason: str = "") -> Self:
        states = np.flatnonzero(where)
        names = ", ".join(map(mdp.state_label, states[:NAMED]))
        rest = f" and {len(states) - NAMED:,} more" if len(states) > NAMED else ""
        noun = "state" if len(states) == 1 else "states"
        error = cls(f"{problem} at {noun} {names}{rest}: {reason or cls.reason}")
        error.states = states
        return error


class Divergent(Unsolvable):
    """The sum has no finite limit."""

    reason = "from there the episode can go on for ever, adding terms that do not shrink"


class Uncertified(Unsolvable):
    """The sum may well converge, but double precision cannot bound its error."""

    reason = "episodes from there are too long, or the numbers too large, for double precision"
