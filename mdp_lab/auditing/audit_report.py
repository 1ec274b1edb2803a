"""The verdict of an audit, for people and for programs."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.auditing.faults import FAULTS
from mdp_lab.reporting.display import printable
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet, Tabular

Verdict = Literal["correct", "approximation", "fault", "undecided"]
EXIT_CODES = {"correct": 0, "approximation": 1, "fault": 1, "undecided": 3}
WIDTH = 100


@dataclass(frozen=True, eq=False)
class Example:
    """An input that shows a fault. For a function, `inputs` are its arguments, in order, as NumPy arrays."""

    inputs: Mapping[str, Any]
    output: str
    expected: Any
    actual: Any  # None if there was no usable output.
    unseen: Mapping[str, Any] = field(default_factory=dict)  # What the signature gives no way to pass.
    heading: str = "Smallest failing input"

    def lines(self) -> list[str]:
        alike = self.actual is not None and _show(self.expected) == _show(self.actual)
        digits = 12 if alike else 6
        rows = {name: _show(value) + _type_of(value) for name, value in self.inputs.items()}
        rows |= {f"{name} (not passed)": _show(value) for name, value in self.unseen.items()}
        rows[f"expected {self.output}"] = _show(self.expected, digits)
        if self.actual is not None:
            rows[f"actual {self.output}"] = _show(self.actual, digits)
            if np.size(self.actual) > 12 and isinstance(self.expected, np.ndarray):
                error = np.nan_to_num(np.abs(self.actual - self.expected), nan=np.inf)
                worst = np.unravel_index(np.argmax(error), error.shape)
                rows["furthest apart"] = (
                    f"at {list(map(int, worst))}: expected {self.expected[worst]:.9g}, "
                    f"actual {self.actual[worst]:.9g}"
                )
        return str(ResultTable((), list(rows.items()))).splitlines()


@dataclass(frozen=True, eq=False)
class Bias:
    """What a fault adds to the mean advantage of each state and action, in a `Scenario`.

    The sizes are root mean squares, weighted by visits. `action_rms` leaves out each state's mean over
    actions, which acts as a baseline: what remains bends the policy gradient.
    """

    scenario: str
    table: Floats  # [S, A]; 0 in a state that is never visited.
    rms: float
    action_rms: float
    advantage_rms: float  # Of the true advantages, for scale.
    worst: str
    untrained_rms: float  # `rms` with a critic of zeros. A fault in the trace shows only with a wrong critic.

    def __str__(self) -> str:
        size = (
            f"{self.rms:.3g} (RMS), of which {self.action_rms:.3g} differs between actions and so bends the "
            f"gradient. Worst: {self.worst}"
        )
        return (
            f"{size if self.rms else 'none'}. With a critic of zeros, as when training starts: "
            f"{self.untrained_rms:.3g}. The true advantages are {self.advantage_rms:.3g}. On {self.scenario}."
        )


@dataclass(frozen=True, eq=False)
class Finding:
    """One named fault or approximation. An `undecided` one only shows where the code and the guess differ."""

    name: str
    verdict: Verdict
    example: Example
    clues: tuple[str, ...] = ()
    bias: Bias | None = None

    @property
    def summary(self) -> str:
        return FAULTS[self.name].summary

    @property
    def mend(self) -> str:
        return FAULTS[self.name].mend

    def lines(self) -> Iterator[str]:
        is_decided = self.verdict != "undecided"
        yield f"{self.name} ({self.verdict})" if is_decided else "What was seen"
        for text in (self.summary, *self.clues, f"Fix: {self.mend}") if is_decided else self.clues:
            yield from _wrap(text)
        if self.bias:
            yield from _wrap(f"Exact bias: {self.bias}")
        yield f"  {self.example.heading}:"
        yield from (f"    {line}" for line in self.example.lines())


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport(Tabular):
    """`cautions` name hazards that need an input which the user has not said can occur.

    `undecided` has a sentence or two for each part that could not be judged: the reason, and the next step.
    A fault that was shown outranks it. An approximation does not, since that clears the rest of the code.
    """

    subject: str
    checked: str
    findings: tuple[Finding, ...] = ()
    cautions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    undecided: tuple[str, ...] = ()
    found: tuple[str, ...] = ()  # What a script was found to compute.

    @property
    def verdict(self) -> Verdict:
        if any(finding.verdict == "fault" for finding in self.findings):
            return "fault"
        if self.undecided or any(finding.verdict == "undecided" for finding in self.findings):
            return "undecided"
        return "approximation" if self.findings else "correct"

    @property
    def ok(self) -> bool:
        return self.verdict == "correct"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def faults(self) -> tuple[str, ...]:
        """The name of each fault and approximation."""
        return tuple(finding.name for finding in self.findings if finding.verdict != "undecided")

    def __bool__(self) -> bool:
        """So that `assert audit(fn)` can fail."""
        return self.ok

    def __str__(self) -> str:
        names = f" ({', '.join(self.faults)})" if self.faults else ""
        lines = [f"{self.subject}: {self.verdict}{names}"]
        lines += [line for text in (*self.found, self.checked) for line in _wrap(text)]
        for finding in self.findings:
            lines += ["", *finding.lines()]
        remarks = [f"Undecided: {reason}" for reason in self.undecided]
        remarks += [f"Caution, {name}: {FAULTS[name].summary} {FAULTS[name].mend}" for name in self.cautions]
        lines += [""] * bool(self.findings and (remarks or self.notes))
        lines += [line for remark in (*remarks, *self.notes) for line in _wrap(remark)]
        return "\n".join(map(printable, lines))

    def _json(self) -> dict[str, Any]:
        return self.to_dict()

    def _sheets(self) -> dict[str, Sheet]:
        """What was not decided has a row too, so that only a correct subject has none."""
        rows: list[tuple[object, ...]] = [
            (x.name, x.verdict, x.summary, x.mend, x.bias and x.bias.rms)
            for x in self.findings
            if x.verdict != "undecided"
        ]
        doubts = [" ".join(x.clues) for x in self.findings if x.verdict == "undecided"]
        rows += [("undecided", "undecided", reason, "", None) for reason in (*doubts, *self.undecided)]
        return {"findings": Sheet.of(ResultTable(("name", "verdict", "summary", "mend", "bias"), rows))}

    def _page(self) -> list[str | Sheet]:
        findings = self._sheets()["findings"]
        summary = Sheet({"subject": [self.subject], "verdict": [self.verdict]})
        return [summary, findings, str(self).partition("\n")[2]]

    def to_dict(self) -> dict[str, Any]:
        """Everything in the report, as dicts, tuples and arrays."""
        findings = [{**asdict(f), "summary": f.summary, "mend": f.mend} for f in self.findings]
        verdict = {"verdict": self.verdict, "ok": self.ok, "faults": self.faults}
        return {"version": 1, **verdict, **asdict(self), "findings": findings}


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)


def _show(value: Any, digits: int = 6) -> str:
    """On one line, with the middle of a long array left out."""
    if isinstance(value, tuple | str):
        return str(value)
    array = np.asarray(value)
    if array.ndim == 0:
        return f"{array.item() + 0:.{digits}g}" if array.dtype.kind == "f" else str(array.item())
    if len(array) > 12:
        return f"{_show(array[:3], digits)[:-1]}, ..., {_show(array[-3:], digits)[1:]}"
    return f"[{', '.join(_show(row, digits) for row in array)}]"


def _type_of(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return ""
    unusual = [value.dtype.name] * (value.dtype.name not in ("float64", "bool"))
    return "".join(f"  {text}" for text in unusual + [f"shape {value.shape}"] * (value.size > 12))
