"""One input for the function under audit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, Floats

NUMBERS = ("rewards", "values", "next_values")
FLAGS = ("terminated", "truncated")
ARRAYS = (*NUMBERS, *FLAGS, "ratios")
OPTIONAL_NUMBERS = ("q_values", "next_entropies")
SETTINGS = ("gamma", "lam", "n", "rho_max", "c_max", "temperature")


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
    masked: Bools | None = None  # Tokens that are no steps. With a mask, each column is one whole response.
    q_values: Floats | None = None  # Retrace's critic(s, a). `next_values` are then its mean at s'.
    next_entropies: Floats | None = None  # A soft target adds `temperature` times these to the next values.
    temperature: float = 0.5

    @property
    def numbers(self) -> dict[str, Floats]:
        """The arrays that the estimate is linear in."""
        return {name: x for name in (*NUMBERS, *OPTIONAL_NUMBERS) if (x := getattr(self, name)) is not None}

    @property
    def arrays(self) -> dict[str, Any]:
        names = (*ARRAYS, *OPTIONAL_NUMBERS, "masked")
        return {name: x for name in names if (x := getattr(self, name)) is not None}

    @property
    def critic(self) -> Floats:
        """What an advantage subtracts from its target."""
        return self.values if self.q_values is None else self.q_values

    @property
    def kept(self) -> Bools:
        return np.ones(self.rewards.shape, bool) if self.masked is None else ~self.masked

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
        return self.but(**{name: array.take(index, axis) for name, array in self.arrays.items()})

    def scaled(self, factor: float) -> "Case":
        return self.but(**{name: array * factor for name, array in self.numbers.items()})

    def linked(self) -> "Case":
        """With next_values[t] = values[t + 1] within episodes, since correct code may read either."""
        return self.but(next_values=np.where(self.ended, self.next_values, self.following_values))


def side_by_side(cases: Sequence[Case]) -> Case:
    """The columns of all the cases, with the settings of the first."""
    return cases[0].but(**{name: np.hstack([getattr(c, name) for c in cases]) for name in cases[0].arrays})


def random_case(rng: np.random.Generator, endings: Any, **settings: Any) -> Case:
    """Random numbers under `endings` [T, N]: 0 goes on, 1 terminates, 2 is truncated and 3 is both."""
    endings = np.asarray(endings)
    rewards, values, next_values, noise = rng.normal(size=(4, *endings.shape)).round(3)
    ratios = np.exp(noise / 2 - 0.125).round(3)
    return Case(rewards, values, next_values, endings % 2 == 1, endings >= 2, ratios, **settings).linked()
