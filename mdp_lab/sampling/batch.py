"""Experience, time-major."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from mdp_lab.arrays import Bools, Floats


@dataclass(frozen=True)
class Batch:
    """Transitions whose leading axes are [T] or [T, N]. Every row is a real step: there is no filler.

    `next_observations[t]` is where step t led, also when an episode ends there; it is never the reset state.
    On an explicit MDP, observations are state indices: `mdp.observations[s]` is what an agent would see.
    """

    observations: NDArray[Any]
    actions: NDArray[Any]
    rewards: Floats
    next_observations: NDArray[Any]
    terminated: Bools
    truncated: Bools
