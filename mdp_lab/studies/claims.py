"""How a study is written down: claims, the trials that test them, and worked examples. No verdict is here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from numpy.typing import ArrayLike

from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case

Relation: TypeAlias = Literal["<", "≤", "=", "≠"]
Sides: TypeAlias = tuple[ArrayLike, ArrayLike]


@dataclass(frozen=True)
class Trial:
    """One setting in which a claim is tried. `measure` gives its two sides, to be compared entry by entry."""

    setting: str
    measure: Callable[[Case], Sides]


@dataclass(frozen=True)
class Example:
    """A model of the zoo, the claim's two sides on it, and the numbers that tell its story."""

    case: Case
    story: str
    sides: Sides
    figures: Mapping[str, float]

    @property
    def rounded(self) -> dict[str, float]:
        """The figures without their rounding error. An example's numbers are all of about size 1."""
        return {name: round(float(value), 12) + 0.0 for name, value in self.figures.items()}


@dataclass(frozen=True, kw_only=True)
class Claim:
    """`left relation right`, in every trial. If that fails, it may still hold under the `proviso`.

    A claim with no trials is one that only training can settle.
    """

    key: str
    statement: str
    formula: str
    left: str
    relation: Relation
    right: str
    trials: tuple[Trial, ...] = ()
    proviso: Trial | None = None
    example: Callable[[], Example] | None = None
    draw: Callable[[Case], Case] | None = None  # Makes its own kind of random case from the usual one.
    takes_model: bool = True
    most_models: int | None = None  # For a slow measure.
    scatter: bool = False  # Plot the two sides of the first trial.


@dataclass(frozen=True, kw_only=True)
class Study:
    """One mechanism. `charts` are fixed, and `model_charts` are drawn on the user's model or a gridworld."""

    name: str
    title: str
    summary: str
    claims: tuple[Claim, ...]
    charts: tuple[Callable[[], Chart], ...] = ()
    model_charts: tuple[Callable[[Case], Chart], ...] = ()
