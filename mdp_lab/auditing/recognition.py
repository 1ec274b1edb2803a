"""Whether a function is recognisably the estimator that it is held to. Only then can it be accused."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdp_lab.auditing.adapters import trial_case
from mdp_lab.auditing.built_in import measured, with_settings
from mdp_lab.auditing.cases import Case, random_case
from mdp_lab.auditing.conventions import ONE_COLUMN
from mdp_lab.auditing.definition import Precision, includes_values
from mdp_lab.auditing.explanations import Explanation
from mdp_lab.auditing.inquiry import Inquiry
from mdp_lab.auditing.roles import ENTROPY_ROLES, MASK_ROLES
from mdp_lab.auditing.signatures import without_optional_arrays
from mdp_lab.auditing.subject import Outcome, Subject

_ROUGHLY = Precision(eps=2.0**-12)


def recognised(inquiry: Inquiry, layout: str) -> set[int]:
    """The outputs that match on some plain input in this layout, as they are or with their known faults."""
    found: set[int] = set()
    for outcome in _plain_calls(inquiry.subject, layout):
        rough = replace(outcome, precision=max(outcome.precision, _ROUGHLY))
        for index, explanation in zip(range(len(outcome.outputs)), inquiry.explanations, strict=False):
            if explanation.fits(rough, index) or Explanation(explanation.kind).fits(rough, index):
                found.add(index)
        if len(outcome.outputs) == 2 and _is_sum(outcome):
            found |= {
                index for index in (0, 1) if 1 - index in found and includes_values(inquiry.kinds[index])
            }
        if len(found) == len(inquiry.kinds):
            break
    return found


def _is_sum(outcome: Outcome) -> bool:
    """Whether one output is the other plus an input, as targets are meant to be."""
    gap, case = np.abs(outcome.outputs[0] - outcome.outputs[1]), outcome.case
    return any(np.allclose(gap, np.abs(x) * case.kept, atol=0.01) for x in case.numbers.values())


def _plain_calls(subject: Subject, layout: str) -> Iterator[Outcome]:
    """Ten steps of one episode, on-policy. Each variation takes away one more thing that can go wrong."""
    convention = subject.convention
    endings = np.zeros((10, 1 if layout in ONE_COLUMN else 3), int)
    plain = random_case(np.random.default_rng(7), endings, gamma=0.9, lam=0.8, n=3, flat=True)
    plain = plain.but(ratios=np.ones_like(plain.ratios))

    def call(case: Case, by: Subject = subject) -> Outcome:
        return by(by.convention.admit(case))

    yield call(plain)
    yield subject(trial_case(convention, layout))
    if any(a.role in ENTROPY_ROLES and "next" not in (a.keyword or "next") for a in convention.arguments):
        return  # The entropy may be the step's own, and the variations would hide that.
    yield call(plain.but(terminated=np.indices(endings.shape)[0] == 9))
    for factor in (1 / 16, 1e4):  # Within a clip, and beyond a rounding.
        yield call(plain.scaled(factor))
    for change in {"lam": 0.0}, {"gamma": 1.0}, {"n": 1}, {"temperature": 0.0}, {"temperature": 1.0}:
        if change.keys() <= convention.roles:
            yield call(plain.but(**change))
    if any(argument.optional and argument.role in MASK_ROLES for argument in convention.arguments):
        arguments = without_optional_arrays(convention.arguments)
        yield call(plain, replace(subject, convention=replace(convention, arguments=arguments)))
    # It may be the estimator with another gamma or lam than those that it was given, or declared to have.
    given = convention.admit(plain)
    held = with_settings(subject, {"gamma": given.gamma, "lam": given.lam})
    outcome = call(plain)
    yield replace(outcome, case=outcome.case.but(**measured(held, ("gamma", "lam", "n"))))
