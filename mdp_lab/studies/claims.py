"""How a study is written down: claims, the trials that test them, and worked examples. No verdict is here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from numpy.typing import ArrayLike

from mdp_lab.studies.charts import Chart
from mdp_lab.studies.claim_cases import Case
from mdp_lab.studies.hard_cases import hard_cases

Relation: TypeAlias = Literal["<", "≤", "=", "≠"]
Sides: TypeAlias = tuple[ArrayLike, ArrayLike]

CLOSE = 0.9  # The cosine above which two gradients point nearly the same way.
FEW = 40  # Random models for a slow measure.


@dataclass(frozen=True)
class Trial:
    """One setting in which a claim is tried. `measure` gives its two sides, to be compared entry by entry.

    A measure that is `stacked` takes all the random models as one `stack`, and the first axis of each side
    runs through the models in turn. Only the cases that it `applies` to are counted.
    """

    setting: str
    measure: Callable[[Case], Sides]
    stacked: bool = False
    applies: Callable[[Case], bool] = lambda _: True
    most_models: int | None = None


@dataclass(frozen=True)
class Example:
    """A model of the zoo, the claim's two sides on it, and the numbers that tell its story.

    With no `sides` it only illustrates, as when it lies outside the claim's own conditions.
    """

    case: Case
    story: str
    sides: Sides | None
    figures: Mapping[str, float]

    @property
    def rounded(self) -> dict[str, float]:
        """The figures without their rounding error. An example's numbers are all of about size 1."""
        return {name: round(float(value), 12) + 0.0 for name, value in self.figures.items()}


@dataclass(frozen=True, kw_only=True)
class Claim:
    """`left relation right`. The first trial is a practitioner's measure, and says whether it usually holds.

    The `proviso` is a condition under which it should never fail. A claim with no trials is one that only
    training can settle.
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
    hard: Callable[[], Sequence[Case]] = hard_cases
    takes_model: bool = True
    from_lecture: bool = True
    says_can: bool = False  # It says only that something can happen, so no exception refutes it.
    about: Literal["variance", "direction"] | None = None  # Its sides are variances, or a bar and a cosine.
    scatter: bool = False  # Plot the two sides of the first trial.

    @property
    def marked(self) -> str:
        """The statement, with a dagger if it is not the lecture's."""
        return self.statement if self.from_lecture else f"{self.statement} †"


@dataclass(frozen=True, kw_only=True)
class Study:
    """One mechanism. `charts` are fixed, and `model_charts` are drawn on the user's model or a gridworld."""

    name: str
    title: str
    summary: str
    claims: tuple[Claim, ...]
    charts: tuple[Callable[[], Chart], ...] = ()
    model_charts: tuple[Callable[[Case], Chart], ...] = ()
