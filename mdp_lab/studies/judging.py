"""What the evidence says of a claim: whether it usually holds, and whether it can fail."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from mdp_lab.reporting.display import Displayed, printable
from mdp_lab.reporting.strict_json import plain_members
from mdp_lab.studies.claims import Claim, Example
from mdp_lab.studies.evidence import Experiment, Outcome, Tally

Verdict: TypeAlias = Literal["holds", "holds if", "fails", "inconclusive"]
Usually: TypeAlias = Literal["yes", "sometimes", "no", "unclear", "not tested"]
CanFail: TypeAlias = Literal["yes", "none found", "it only says “can”", "not tested"]
USUALLY, SOMETIMES = 0.8, 0.2  # The least shares of the random models for each answer.


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Displayed):
    """A claim with its evidence. The user's model is reported beside the answers, and does not move them."""

    claim: Claim
    tallies: tuple[Tally, ...] = ()
    proviso: Tally | None = None
    example: Example | None = None
    experiment: Experiment | None = None

    @property
    def usually(self) -> Usually:
        """By the first trial. An experiment decides only if its interval excludes 0."""
        if self.experiment is not None:
            _, low, high = self.experiment.gap
            return "yes" if low > 0 else "no" if high < 0 else "unclear"
        if not self.tallies:
            return "not tested"
        rate = self.tallies[0].rate
        return "yes" if rate >= USUALLY else "sometimes" if rate >= SOMETIMES else "no"

    @property
    def can_fail(self) -> CanFail:
        """One exact counterexample is enough. Noisy training runs give none."""
        if not self.tallies:
            return "not tested"
        if self.verdict == "holds":
            return "none found"
        return "it only says “can”" if self.claim.says_can and self.tallies[0].held else "yes"

    @property
    def verdict(self) -> Verdict:
        """On the claim as a law with no exceptions."""
        if not self.tallies:
            return "holds" if self.usually == "yes" else "fails" if self.usually == "no" else "inconclusive"
        if all(tally.always for tally in self.all_tallies) and not self.has_counterexample:
            return "holds"
        return "holds if" if self.proviso is not None and self.proviso.always else "fails"

    @property
    def condition(self) -> str:
        """What saves a claim that can fail, if anything does."""
        return self.proviso.setting if self.proviso is not None and self.verdict == "holds if" else ""

    @property
    def usual_evidence(self) -> str:
        if self.experiment is not None:
            return f"{self.experiment.share} seeds"
        return f"{self.tallies[0].share} models" if self.tallies else "needs --neural"

    @property
    def failure_evidence(self) -> str:
        """Where it fails, and what saves it. This goes on from `can_fail`, as one sentence."""
        model = self.counterexample or next((name for t in self.all_tallies for name in t.broken_by), "")
        where = model and f"the model {model}"
        if self.claim.says_can:
            parts = [
                where and f"and it does not happen on {where}",
                self.condition and f"but does if {self.condition}",
            ]
        else:
            parts = [where and f"on {where}", self.condition and f"but not if {self.condition}"]
        return ", ".join(filter(None, parts))

    @property
    def answers(self) -> tuple[str, str]:
        """The two answers, each with its evidence."""
        failure = f"{self.can_fail}, {self.failure_evidence}" if self.failure_evidence else self.can_fail
        return f"{self.usually}: {self.usual_evidence}", failure

    @property
    def all_tallies(self) -> tuple[Tally, ...]:
        return self.tallies if self.proviso is None else tuple(dict.fromkeys((*self.tallies, self.proviso)))

    @property
    def example_outcome(self) -> Outcome | None:
        if self.example is None or self.example.sides is None:
            return None
        return Outcome.of(self.example.sides, self.claim.relation, self.example.case.size)

    @property
    def has_counterexample(self) -> bool:
        outcome = self.example_outcome
        return outcome is not None and not outcome.holds

    @property
    def counterexample(self) -> str:
        """Its name in the zoo, or nothing."""
        return self.example.case.mdp.name if self.example and self.has_counterexample else ""

    @property
    def example_kind(self) -> str:
        if not self.has_counterexample:
            return "example"
        return "exception" if self.claim.says_can else "counterexample"

    @property
    def on_own_model(self) -> str:
        """By the first trial."""
        own = self.tallies[0].own if self.tallies else None
        return "" if own is None else own_word(own)

    def to_json(self) -> dict[str, Any]:
        claim = self.claim
        data: dict[str, Any] = {
            name: getattr(claim, name)
            for name in ("key", "statement", "formula", "left", "relation", "right", "from_lecture")
        }
        data |= {"usually": self.usually, "can_fail": self.can_fail}
        data |= {"verdict": self.verdict, "trials": [_tally(tally) for tally in self.tallies]}
        data |= {"proviso": self.proviso and _tally(self.proviso), "example": None, "experiment": None}
        if self.example is not None:
            told = {"model": self.example.case.mdp.name, "story": self.example.story}
            sides = _outcome(self.example_outcome) if self.example_outcome else {}
            data["example"] = told | sides | {"figures": self.example.rounded}
        if self.experiment is not None:
            gap, *interval = self.experiment.gap
            data["experiment"] = asdict(self.experiment) | {"gap": gap, "interval": interval}
        return plain_members(data)

    def __str__(self) -> str:
        usual, failure = self.answers
        lines = [self.claim.statement, f"Usually holds? {usual}", f"Can it fail? {failure}"]
        for tally in self.all_tallies:
            hard = f" and {tally.hard_share} hard ones" if tally.hard else ""
            lines.append(f"held on {tally.share} random models{hard}, where {tally.setting}")
            if tally.own is not None:
                reason = f", as {printable(tally.own)}" if isinstance(tally.own, str) else ""
                lines.append(f"  on your model: {own_word(tally.own)}{reason}")
        if self.example is not None:
            lines.append(f"{self.example_kind} {self.example.case.mdp.name}: {self.example.story}")
            lines += [f"  {name}: {number(value)}" for name, value in self.example.rounded.items()]
        if self.experiment is not None:
            left, right = map(number, self.experiment.means)
            lines += [
                self.experiment.setting,
                f"  {self.claim.left}: {left}",
                f"  {self.claim.right}: {right}",
            ]
            lines.append("  gap {}, 95% interval {} to {}".format(*map(number, self.experiment.gap)))
        return "\n".join(lines)


def own_word(own: Outcome | str) -> str:
    return "not measured" if isinstance(own, str) else "holds" if own.holds else "fails"


def number(value: float) -> str:
    """Four significant digits.

    >>> number(0.81249999), number(-0.0), number(float("inf"))
    ('0.8125', '0', 'inf')
    """
    return f"{value + 0.0:.4g}"


def _outcome(outcome: Outcome) -> dict[str, Any]:
    return {"left": outcome.left, "right": outcome.right, "holds": outcome.holds}


def _tally(tally: Tally) -> dict[str, Any]:
    rows = [_outcome(outcome) for outcome in tally.outcomes]
    own = {"not_measured": tally.own} if isinstance(tally.own, str) else tally.own and _outcome(tally.own)
    counts = {"setting": tally.setting, "held": tally.held, "models": len(rows), "own": own}
    hard = {name: _outcome(outcome) for name, outcome in tally.hard.items()}
    return counts | {key: [row[key] for row in rows] for key in ("left", "right", "holds")} | {"hard": hard}
