"""What `prove` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from proofs import rendering
from proofs.derivation import Line, tell
from proofs.notation import as_text
from proofs.refutation import Counterexample
from proofs.theorem import Theorem
from proofs.verdicts import Decision, Verdict


@dataclass(frozen=True, repr=False)
class Proof:
    """A verdict and the evidence for it. Print it, or leave it at the end of a notebook's cell."""

    name: str
    theorem: Theorem
    decisions: Sequence[Decision]
    twin: Decision | None

    @property
    def verdict(self) -> Verdict:
        """Proved needs every claim proved and the false twin, if there is one, refuted."""
        verdicts = {decision.verdict for decision in self.decisions}
        if "refuted" in verdicts:
            return "refuted"
        controlled = self.twin is None or self.twin.verdict == "refuted"
        return "proved" if verdicts == {"proved"} and controlled else "unknown"

    @property
    def proved(self) -> bool:
        return self.verdict == "proved"

    def __bool__(self) -> bool:
        """So that `assert prove(...)` can fail."""
        return self.proved

    @property
    def counterexample(self) -> Counterexample | None:
        return next((d.counterexample for d in self.decisions if d.counterexample), None)

    @property
    def reason(self) -> str:
        """Why the verdict is unknown; empty if it is not."""
        if self.verdict != "unknown":
            return ""
        return next((d.reason for d in self.decisions if d.reason), "the false twin was not refuted")

    @property
    def title(self) -> str:
        return self.theorem.title

    @property
    def any_length(self) -> bool:
        """Whether a claim has a whole-number variable with no upper bound."""
        return any(decision.identity.unbounded() for decision in self.decisions)

    @property
    def scope(self) -> str:
        """Whether lengths are symbolic, and which sizes are fixed."""
        parts = ["any length"] if self.any_length else []
        parts += [f"fixed size: {self.theorem.size}"] if self.theorem.size else []
        return "; ".join(parts) or "fixed size"

    @property
    def statement(self) -> str:
        """The first claim, on one line."""
        identity = self.decisions[0].identity
        return f"{as_text(identity.left)} = {as_text(identity.right)}"

    @property
    def latex(self) -> str:
        """The derivation, as a whole document for pdflatex."""
        return rendering.latex_document(self.lines())

    def lines(self) -> Iterator[Line]:
        yield Line("title", [f"{self.name}: {self.title}" if self.name else self.title])
        yield Line("prose", [f"{self.verdict.capitalize()} ({self.scope})."])
        yield from tell(self.theorem, self.decisions, self.twin)

    def __repr__(self) -> str:
        return rendering.terminal(self.lines()).plain

    def _repr_markdown_(self) -> str:
        return rendering.markdown(self.lines())
