"""Turn an inquiry's evidence into findings, each with its smallest input."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from mdp_lab.auditing.audit_report import Example, Finding
from mdp_lab.auditing.cases import Case
from mdp_lab.auditing.clues import clues, ignores_lam
from mdp_lab.auditing.definition import includes_values
from mdp_lab.auditing.explanations import Explanation
from mdp_lab.auditing.faults import FAULTS
from mdp_lab.auditing.inquiry import Charge, Inquiry
from mdp_lab.auditing.roles import FLAG_ROLES
from mdp_lab.auditing.shrinking import Shrinker
from mdp_lab.auditing.subject import Outcome, Subject

# What is left to a function that is not told of truncations, or not given the value beyond them.
FORCED_BY_SIGNATURE = ("truncation-as-termination", "truncation-ignored", "truncation-bootstraps-from-reset")
CAUTIONS = ("integer-output", "batch-of-one")  # They need an input that the user has not said can occur.
_OF_THE_CALL = ("raises", "wrong-shape", "changes-inputs")
_NAMED_IN_TARGETS_TOO = (*_OF_THE_CALL, "not-finite", "keeps-state", "monte-carlo-targets")


def findings(inquiry: Inquiry, known: Collection[int]) -> Iterator[tuple[Finding, Charge]]:
    """One finding for each name, with the charge behind it. Advantages speak before targets.

    What is seen in an output that is not among the `known` ones is shown, but is no accusation.
    """
    names = {name for name, _ in inquiry.evidence}
    lead = min(range(len(inquiry.kinds)), key=lambda index: includes_values(inquiry.kinds[index]))
    order = list(FAULTS)
    seen: set[str] = set()
    for charge in sorted(inquiry.evidence, key=lambda c: (c[1] != lead, order.index(c[0]))):
        name, index = charge
        if name in CAUTIONS or (name == "monte-carlo-targets" and "lambda-ignored" in seen):
            continue
        is_targets = includes_values(inquiry.kinds[index]) and not includes_values(inquiry.kinds[lead])
        shown_as = "wrong-targets" if is_targets and name not in _NAMED_IN_TARGETS_TOO else name
        if seen & {name, shown_as} or (name == "unknown" and "keeps-state" in names):
            continue
        seen.add(shown_as)
        finding = _finding(inquiry, charge)
        if finding.name != name and finding.name in names:
            continue
        if name != "keeps-state" and not (known if name in _OF_THE_CALL else index in known):
            yield replace(finding, verdict="undecided"), charge
        else:
            yield finding if shown_as == name else _about_targets(finding), charge


def example(subject: Subject, outcome: Outcome, kind: str, index: int) -> Example:
    case, convention = outcome.case, subject.convention
    names = [argument.keyword or argument.role for argument in convention.arguments]
    inputs = {name: x for name, x in zip(names, convention.inputs(case), strict=True) if x is not None}
    expected = convention.arrange(case, Explanation(kind).predict(case))
    actual = convention.arrange(case, outcome.outputs[index]) if outcome.outputs else None
    unseen = {}
    if case.truncated.any() and not convention.expresses_truncation:
        hidden = [name for name in ("truncated", "next_values") if name not in convention.roles]
        unseen = {name: convention.arrange(case, getattr(case, name)) for name in hidden}
    elif case.terminated.any() and not convention.roles & FLAG_ROLES:
        unseen = {"terminated": convention.arrange(case, case.terminated)}
    return Example(inputs, kind, expected, actual, unseen)


def _finding(inquiry: Inquiry, charge: Charge) -> Finding:
    (name, index), subject = charge, inquiry.subject
    outcome = inquiry.evidence[charge]

    def fails(case: Case) -> bool:
        nonlocal outcome
        attempt = subject(case)
        same_error = attempt.detail.partition(":")[0] == outcome.detail.partition(":")[0]
        if charge not in inquiry.charges(attempt, only=name) or (name == "raises" and not same_error):
            return False
        outcome = attempt
        return True

    if name != "keeps-state":
        Shrinker(outcome.case, fails, subject.convention.admit).run()
    remarks = []
    is_approximation = FAULTS[name].is_shortcut
    if name in FORCED_BY_SIGNATURE and not subject.convention.expresses_truncation:
        is_approximation = True
        remarks.append(
            "The signature cannot express truncation: that takes two flags and a next value for each step. "
            "The result is exact if the caller adds gamma times the final value to a truncated step's "
            "reward, and passes the step as terminated."
        )
    if name == "unknown" and ignores_lam(subject, index):
        name = "lambda-ignored"
    elif name in ("masked-tokens-take-part", "mask-cuts-trace") and outcome.case.kept[-1].all():
        remarks.append("If the mask's zeros are only ever padding after the response, declare it as `valid`.")
    elif name == "unknown":
        remarks += clues(subject, inquiry.explanations[index], outcome, index)
    elif name == "changes-inputs":
        remarks.append(f"It changed: {', '.join(outcome.changed)}.")
    elif name == "keeps-state" and inquiry.repeated:
        gap = np.abs(inquiry.repeated.outputs[index] - outcome.outputs[index]).max()
        remarks.append(f"Two calls on the input below differed by up to {gap:.6g}.")
    elif outcome.detail:
        remarks.append(outcome.detail[0].upper() + outcome.detail[1:])
    inquiry.evidence[charge] = outcome
    shown = example(subject, outcome, inquiry.kinds[index], index)
    return Finding(name, "approximation" if is_approximation else "fault", shown, tuple(remarks))


def _about_targets(finding: Finding) -> Finding:
    cause = () if finding.name == "unknown" else (f"In the targets: {finding.name}. {finding.summary}",)
    return replace(finding, name="wrong-targets", verdict="fault", clues=(*cause, *finding.clues))
