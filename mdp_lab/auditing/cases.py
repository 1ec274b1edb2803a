"""One input for the function under audit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, Floats

NUMBERS = ("rewards", "values", "next_values")
FLAGS = ("terminated", "truncated")
ARRAYS = (*NUMBERS, *FLAGS, "ratios")
SETTINGS = ("gamma", "lam", "n", "rho_max", "c_max")


@dataclass(frozen=True, eq=False)
class Case:
    """A rollout of [T, N] arrays, with the settings and the types that it is to be passed with."""

    rewards: Floats
    values: Floats
    next_values: Floats
    terminated: Bools
    truncated: Bools
    ratios: Floats
    gamma: float = 0.5
    lam: float = 0.5
    n: int | None = None
    rho_max: float = 1.0
    c_max: float = 1.0
    dtype: str | None = None  # None is the function's usual float type.
    reward_dtype: str | None = None  # None is `dtype`.
    flat: bool = False  # Whether the only column is passed as [T].

    @property
    def steps(self) -> int:
        return len(self.rewards)

    @property
    def columns(self) -> int:
        return int(self.rewards.shape[1])

    @property
    def ended(self) -> Bools:
        return self.terminated | self.truncated

    @property
    def following_values(self) -> Floats:
        """values[t + 1], which after an episode's end is the reset state's. The last step has next_values."""
        return np.concatenate([self.values[1:], self.next_values[-1:]])

    def but(self, **changes: Any) -> "Case":
        return replace(self, **changes)

    def take(self, index: Any, axis: int) -> "Case":
        """Some of the steps (axis 0) or of the columns (axis 1)."""
        return self.but(**{name: getattr(self, name).take(index, axis) for name in ARRAYS})

    def scaled(self, factor: float) -> "Case":
        return self.but(**{name: getattr(self, name) * factor for name in NUMBERS})

    def linked(self) -> "Case":
        """With next_values[t] = values[t + 1] within episodes, since correct code may read either."""
        return self.but(next_values=np.where(self.ended, self.next_values, self.following_values))


def random_case(rng: np.random.Generator, endings: Any, **settings: Any) -> Case:
    """Random numbers under `endings` [T, N]: 0 goes on, 1 terminates, 2 is truncated and 3 is both."""
    endings = np.asarray(endings)
    rewards, values, next_values, noise = rng.normal(size=(4, *endings.shape)).round(3)
    ratios = np.exp(noise / 2 - 0.125).round(3)
    return Case(rewards, values, next_values, endings % 2 == 1, endings >= 2, ratios, **settings).linked()
