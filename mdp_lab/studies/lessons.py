"""The things worth knowing. Each asks one question of the findings, which pick the claim and the numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

from mdp_lab.studies.claims import Claim
from mdp_lab.studies.judging import USUALLY, Finding

MOST = 5


@dataclass(frozen=True)
class Lesson:
    """`points` are the claims that it rests on, each with a remark."""

    headline: str
    detail: str = ""
    points: Sequence[tuple[Claim, str]] = ()

    def __str__(self) -> str:
        points = (f"- {claim.marked} {remark}".rstrip() for claim, remark in self.points)
        return "\n".join([f"{self.headline} {self.detail}".rstrip(), *points])


def lessons(findings: Sequence[Finding]) -> list[Lesson]:
    """A question that no finding answers is passed over."""
    tried = [finding for finding in findings if finding.tallies]
    questions = _overall, _largest_gain, _worst_exception, _downhill, _fragile, _unbroken
    return [lesson for question in questions if (lesson := question(tried))][:MOST]


def _overall(findings: Sequence[Finding]) -> Lesson | None:
    taught = [finding for finding in findings if finding.claim.from_lecture]
    usual = [finding for finding in taught if finding.usually == "yes"]
    if not taught:
        return None
    breakable = sum(finding.can_fail == "yes" for finding in usual)
    return Lesson(
        f"{len(usual)} of the {len(taught)} claims tested from lecture 6 of CS 285 usually hold.",
        f"But {breakable} of those can fail, on models made to break them." if breakable else "",
        [(f.claim, f"Held on only {f.usual_evidence}.") for f in taught if f not in usual],
    )


def _largest_gain(findings: Sequence[Finding]) -> Lesson | None:
    cuts = [f for f in findings if f.claim.about == "variance" and f.usually == "yes"]
    if not cuts:
        return None
    cuts.sort(key=lambda finding: finding.tallies[0].ratio)
    points = [(f.claim, f"Variance falls by {1 - f.tallies[0].ratio:.0%}.") for f in cuts]
    return Lesson(
        "Variance reduction works.", "On the median random model, from the largest gain down:", points
    )


def _worst_exception(findings: Sequence[Finding]) -> Lesson | None:
    ratios = {
        finding: outcome.left / outcome.right
        for finding in findings
        if finding.claim.about == "variance" and finding.usually == "yes"
        if (outcome := finding.example_outcome) and outcome.left > outcome.right > outcome.tolerance
    }
    if not ratios:
        return None
    worst = max(ratios, key=lambda finding: ratios[finding])
    remark = (
        f"That held on {worst.usual_evidence}. But on {worst.counterexample}, the {worst.claim.left} is "
        f"{ratios[worst]:.3g} times the {worst.claim.right}."
    )
    return Lesson("A good rule can backfire.", points=[(worst.claim, remark)])


def _downhill(findings: Sequence[Finding]) -> Lesson | None:
    turned = [
        finding
        for finding in findings
        if finding.claim.about == "direction" and (outcome := finding.example_outcome) and outcome.right < 0
    ]
    if not turned:
        return None
    points = [(f.claim, f"Held on {f.usual_evidence}, but not on {f.counterexample}.") for f in turned]
    return Lesson("A common shortcut can point the gradient downhill.", points=points)


def _fragile(findings: Sequence[Finding]) -> Lesson | None:
    worst = {f: min(f.tallies, key=lambda tally: tally.rate) for f in findings if f.usually == "yes"}
    points = [
        (finding.claim, f"Held on {tally.share} models if {tally.setting}.")
        for finding, tally in sorted(worst.items(), key=lambda pair: pair[1].rate)
        if tally.rate < USUALLY
    ]
    return (
        Lesson("The setting matters.", "These usually hold, but not when it changes:", points)
        if points
        else None
    )


def _unbroken(findings: Sequence[Finding]) -> Lesson | None:
    points = [(finding.claim, "") for finding in findings if finding.can_fail == "none found"]
    return Lesson(f"No model broke {len(points)} of the claims.", points=points) if points else None
