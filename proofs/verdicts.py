"""The three answers: proved, refuted with a counterexample, and unknown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from proofs.asymptotics import Limit
from proofs.identity import Identity
from proofs.induction import Argument, find_proof
from proofs.language import Undecidable
from proofs.refutation import Counterexample, find_counterexample

Verdict: TypeAlias = Literal["proved", "refuted", "unknown"]


@dataclass(frozen=True)
class Family:
    """Many identities of one kind. All are checked, and the first is shown unless another fails."""

    members: Sequence[Identity]
    title: str


Claim: TypeAlias = Identity | Limit | Family


@dataclass(frozen=True)
class Decision:
    """What became of one claim. `identity` is the equation that the evidence is about."""

    claim: Claim
    identity: Identity
    argument: Argument | None = None
    counterexample: Counterexample | None = None
    reason: str = ""

    @property
    def verdict(self) -> Verdict:
        return "proved" if self.argument else "refuted" if self.counterexample else "unknown"


def decide(claim: Claim) -> Decision:
    if isinstance(claim, Family):
        shown = decide(claim.members[0])
        for member in claim.members[1:]:
            if shown.verdict == "proved" and (other := decide(member)).verdict != "proved":
                shown = other
        return replace(shown, claim=claim)
    if isinstance(claim, Limit):
        try:  # A wrong remainder says nothing about the limit, so a limit is never refuted.
            argument = find_proof(claim.finite())
            claim.check_decay()
        except Undecidable as error:
            return Decision(claim, claim.finite(), reason=str(error))
        return Decision(claim, claim.finite(), argument)
    if found := find_counterexample(claim, thorough=False):
        return Decision(claim, claim, counterexample=found)
    try:
        return Decision(claim, claim, find_proof(claim))
    except Undecidable as error:
        return Decision(claim, claim, None, find_counterexample(claim, thorough=True), str(error))
