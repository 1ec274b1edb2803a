"""Try a claim, and read its verdict from the outcomes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from mdp_lab.reporting.display import Displayed
from mdp_lab.studies.claim_cases import Case
from mdp_lab.studies.claims import Claim, Example, Trial
from mdp_lab.studies.evidence import Experiment, Outcome, Tally

Verdict: TypeAlias = Literal["holds", "holds if", "fails", "inconclusive"]


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Displayed):
    """A claim with its evidence. The user's model is reported beside the verdict, and does not move it."""

    claim: Claim
    tallies: tuple[Tally, ...] = ()
    proviso: Tally | None = None
    example: Example | None = None
    experiment: Experiment | None = None

    @property
    def verdict(self) -> Verdict:
        """One exact counterexample refutes a claim. An experiment decides only if its interval excludes 0."""
        if self.experiment is not None:
            _, low, high = self.experiment.gap
            return "holds" if low > 0 else "fails" if high < 0 else "inconclusive"
        if not self.tallies:
            return "inconclusive"
        if all(tally.always for tally in self.all_tallies) and not self.has_counterexample:
            return "holds"
        return "holds if" if self.proviso is not None and self.proviso.always else "fails"

    @property
    def ruling(self) -> str:
        """The verdict, with its condition."""
        if self.verdict == "holds if" and self.proviso is not None:
            return f"holds if {self.proviso.setting}"
        return self.verdict if self.tallies or self.experiment else f"{self.verdict} without trained networks"

    @property
    def all_tallies(self) -> tuple[Tally, ...]:
        return self.tallies if self.proviso is None else (*self.tallies, self.proviso)

    @property
    def example_outcome(self) -> Outcome | None:
        if self.example is None:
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
    def shares(self) -> str:
        """Where the claim held: the plain trials, then in brackets the proviso."""
        if self.experiment is not None:
            return f"{self.experiment.share} seeds"
        return self._joined([tally.share for tally in self.all_tallies])

    @property
    def on_own_model(self) -> str:
        owns = [tally.own for tally in self.all_tallies if tally.own is not None]
        return self._joined([own_word(own) for own in owns]) if owns else ""

    def to_json(self) -> dict[str, Any]:
        claim = self.claim
        data: dict[str, Any] = {
            name: getattr(claim, name)
            for name in ("key", "statement", "formula", "left", "relation", "right")
        }
        data |= {"verdict": self.verdict, "trials": [_tally(tally) for tally in self.tallies]}
        data |= {"proviso": self.proviso and _tally(self.proviso), "example": None, "experiment": None}
        if self.example is not None and self.example_outcome is not None:
            told = {"model": self.example.case.mdp.name, "story": self.example.story}
            data["example"] = told | _outcome(self.example_outcome) | {"figures": self.example.rounded}
        if self.experiment is not None:
            gap, *interval = self.experiment.gap
            data["experiment"] = asdict(self.experiment) | {"gap": gap, "interval": interval}
        return data

    def __str__(self) -> str:
        lines = [self.claim.statement, f"verdict: {self.ruling}"]
        lines += [f"held on {tally.share} random models: {tally.setting}" for tally in self.all_tallies]
        if self.example is not None:
            kind = "counterexample" if self.has_counterexample else "example"
            lines.append(f"{kind} {self.example.case.mdp.name}: {self.example.story}")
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

    def _joined(self, words: list[str]) -> str:
        return ", ".join(words) if self.proviso is None else f"{', '.join(words[:-1])} ({words[-1]})"


def examine(claim: Claim, cases: Sequence[Case], own: Case | None = None) -> Finding:
    """Run each of the claim's trials on every case, and work its example."""
    drawn = [claim.draw(case) if claim.draw else case for case in cases[: claim.most_models]]

    def tally(trial: Trial) -> Tally:
        def outcome(case: Case) -> Outcome:
            return Outcome.of(trial.measure(case), claim.relation, case.size)

        outcomes = tuple(map(outcome, drawn))
        try:
            return Tally(trial.setting, outcomes, outcome(own) if own and claim.takes_model else None)
        except ValueError as error:  # Such as a sum that diverges on this model, or a table past a limit.
            return Tally(trial.setting, outcomes, str(error))

    proviso = None if claim.proviso is None else tally(claim.proviso)
    return Finding(
        claim, tuple(map(tally, claim.trials)), proviso, claim.example() if claim.example else None
    )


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
    return counts | {column: [row[column] for row in rows] for column in rows[0]}
