"""What a script's audit has established so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mdp_lab.auditing.audit_report import Example, Finding
from mdp_lab.auditing.faults import FAULTS

BY_HAND = "Cut that part out as a function, and give it to `ml.audit`."


@dataclass
class Dossier:
    """`found` says what the script computes, and `covered` what was compared with a definition."""

    found: list[str] = field(default_factory=list)
    covered: list[str] = field(default_factory=list)
    findings: dict[str, Finding] = field(default_factory=dict)
    undecided: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def accuse(
        self, name: str, row: Mapping[str, object], what: str, expected: object, actual: object, *clues: str
    ) -> None:
        example = Example(row, what, expected, actual, heading="One step that shows it")
        verdict = "approximation" if FAULTS[name].is_shortcut else "fault"
        self.findings.setdefault(name, Finding(name, verdict, example, clues))  # type: ignore[arg-type]

    def doubt(self, reason: str, next_step: str = BY_HAND) -> None:
        self.undecided.append(f"{reason} {next_step}")

    def extend(self, other: "Dossier") -> None:
        self.findings = other.findings | self.findings
        self.found += other.found
        self.covered += other.covered
        self.undecided += other.undecided
        self.notes += other.notes

    @property
    def is_clean(self) -> bool:
        return not (self.findings or self.undecided)


def number(value: float) -> str:
    """Without the noise of a fit."""
    return f"{round(value, 5) + 0:.4g}"
