"""Audit a function that compares the returns of a group of episodes, against `Group.weights`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.auditing.adapters import Declaration, with_types
from mdp_lab.auditing.audit_report import AuditReport, Example, Finding, Verdict
from mdp_lab.auditing.built_in import with_settings
from mdp_lab.auditing.explanations import normalisation
from mdp_lab.auditing.group_samples import Answer, GroupCall, Sample
from mdp_lab.auditing.roles import GROUP_ROLES, MASK_ROLES
from mdp_lab.auditing.signatures import name_of, untested_defaults
from mdp_lab.auditing.subject import Subject
from mdp_lab.estimators.groups import Group

GROUP_LAYOUTS = ("NG", "GN")  # Groups, and the episodes of each.
LARGEST_EPS = 1e-2  # Beside the spread. It covers sqrt(variance + 1e-4) too.
BUILT_IN_SIZES = (*range(2, 17), 32, 64)


@dataclass(frozen=True)
class Theory:
    """What a function may compute. `spread` is what a scale of "std" is taken over."""

    estimator: Group
    spread: str = "group"  # Or "population" (over size, not size - 1), "others" or "batch".

    def __str__(self) -> str:
        options = (f'{name}="{getattr(self.estimator, name)}"' for name in ("baseline", "scale", "length"))
        return f"Group({', '.join(options)})"

    def weights(self, call: GroupCall, sample: Sample, eps: float) -> Floats:
        weights, lengths = np.zeros_like(sample.returns), call.kept(sample).sum(axis=1)
        for members in sample.members:
            returns, size = sample.returns[members], int(members.sum())
            estimator = replace(self.estimator, size=size, eps=eps)
            if self.spread != "group":
                estimator = replace(estimator, scale="none")
            weights[members] = estimator.weights(returns, lengths[members])
            if self.spread == "others":
                weights[members] /= [np.delete(returns, i).std(ddof=int(size > 2)) + eps for i in range(size)]
            elif self.spread == "population" and np.ptp(returns):
                weights[members] /= returns.std() + eps
        return weights

    def fits(self, call: GroupCall, answer: Answer) -> bool:
        """Whether the weights lie between those of no epsilon and of the largest, on each real token."""
        if answer.weights is None or not np.isfinite(answer.weights).all():
            return False
        sample, kept = answer.sample, call.kept(answer.sample)
        bounds = np.array([self.weights(call, sample, eps)[:, None] * kept for eps in (0, LARGEST_EPS)])
        actual, right = answer.weights * kept, bounds[0]
        if not np.isfinite(right).all():
            return False
        if self.spread == "batch" and right.any():  # Any one slope and offset for the whole batch.
            slope, offset = np.polyfit(actual[0][kept], right[kept], 1) if np.ptp(actual[0][kept]) else (0, 0)
            actual = (max(slope, 0) * actual + offset) * kept
        spread = min(np.std(sample.returns[members]) or np.inf for members in sample.members)
        gain = 1 / spread if self.estimator.scale == "std" and self.spread != "batch" else 1
        allowed = 32 * answer.precision.eps * (gain * np.abs(sample.returns).max() + np.abs(right).max())
        return bool(
            ((actual >= bounds.min(axis=0) - allowed) & (actual <= bounds.max(axis=0) + allowed)).all()
        )


_UNSCALED = [Theory(Group(2, b, "none", n)) for n in ("none", "episode", "group") for b in ("mean", "others")]
_THEORIES = _UNSCALED + [
    Theory(replace(theory.estimator, scale="std"), spread)
    for spread in ("group", "population", "others")
    for theory in _UNSCALED
]
_BY_BATCH = Theory(Group(2, scale="std"), "batch")


def audit_groups(subject: Subject, declared: Declaration, group: Group | None) -> AuditReport | None:
    """None if the function neither claims to compare groups nor turns out to."""
    if group is not None and not isinstance(group, Group):
        raise ValueError(f"group must be a Group, such as RLOO(4), got {group!r}")
    roles, name = subject.convention.roles, name_of(subject.fn)
    is_claimed = bool(group or roles & GROUP_ROLES or declared.layout in GROUP_LAYOUTS)
    if others := roles - {"rewards", "gamma", "self", *MASK_ROLES, *GROUP_ROLES}:
        if is_claimed:
            raise ValueError(f"a group's advantages are audited without {', '.join(sorted(others))}")
        return None
    subject = with_settings(subject, {"gamma": declared.held.get("gamma") or 1.0})
    notes = untested_defaults(subject.fn, subject.convention.arguments)
    theories = [*([Theory(group)] if group else []), *_THEORIES]
    call, theory, seen = _recognise(subject, declared, group, theories)
    if theory is None:
        reason = (
            f"It matches no group estimator, even on one group. {seen} Either the code is wrong throughout, "
            "or it follows a convention that was not guessed: declare `arguments` or `layout`."
        )
        return (
            AuditReport(name, "Audited on groups.", notes=tuple(notes), undecided=(reason,))
            if is_claimed
            else None
        )
    report = _judge(call, theory, group, notes)
    is_strided = call.layout == "GN" and call.flat and not declared.layout
    if is_strided and not any(argument.keyword == "rloo_k" for argument in subject.convention.arguments):
        reason = (
            "It takes a group's episodes at a stride, where most trainers keep them side "
            'by side. If that is how they are stored, declare layout="GN".'
        )
        return replace(report, undecided=(reason,))
    return report


def _recognise(
    subject: Subject, declared: Declaration, group: Group | None, theories: list[Theory]
) -> tuple[GroupCall, Theory | None, str]:
    """The first way to call it that fits a theory on several groups, or else on one; and what was seen."""
    running: list[GroupCall] = []
    seen = ""
    for form in _forms(subject, declared, group):
        for convention, plain_index in product(
            with_types(subject.convention, declared.framework), (True, False)
        ):
            if not plain_index and "group_index" not in convention.roles:
                continue
            call = replace(form, subject=replace(subject, convention=convention), plain_index=plain_index)
            answer = call(_plain(call, 3))
            seen = seen if running else f"The last attempt: {answer.outcome.detail}."
            if answer.weights is not None:
                if theory := next((theory for theory in theories if theory.fits(call, answer)), None):
                    return call, theory, ""
                running.append(call)
                break
    for call in running:
        if call.subject.convention.roles & GROUP_ROLES or declared.layout or group:
            answer = call(_plain(call, 1))
            small, large = (call(_plain(call, 3).scaled(factor)) for factor in (1, 64))
            if _BY_BATCH.fits(call, large) and _are_alike(small, large):
                return call, _BY_BATCH, ""
            if theory := next((theory for theory in theories if theory.fits(call, answer)), None):
                return call, theory, ""
            if answer.weights is not None:
                returns, weights = answer.sample.returns, answer.weights[0, :, 0].round(3)
                seen = f"For returns {returns.tolist()} it gave {weights.tolist()}."
    return GroupCall(subject, "G", True, False), None, seen


def _are_alike(one: Answer, other: Answer) -> bool:
    if one.weights is None or other.weights is None:
        return False
    return np.allclose(one.weights, other.weights, rtol=0.01, atol=1e-3)


def _is_whitened(call: GroupCall, answer: Answer) -> bool:
    """Whether the tokens under a mask have a mean of 0 and a spread of 1."""
    if answer.weights is None or not call.subject.convention.roles & MASK_ROLES:
        return False
    return all(normalisation(answer.weights[0][call.kept(answer.sample)][:, None]))


def _forms(subject: Subject, declared: Declaration, group: Group | None) -> Iterator[GroupCall]:
    roles = subject.convention.roles
    size = group.size if group else None
    layouts = [declared.layout] if declared.layout in GROUP_LAYOUTS else GROUP_LAYOUTS
    for tokens in (True, False) if roles & {"gamma", *MASK_ROLES} else (False, True):
        if "group_index" in roles:
            yield GroupCall(subject, "NG", True, tokens, size)
            continue
        for layout, flat in product(layouts, (True, False)):
            if not flat or size or "group_size" in roles:
                yield GroupCall(subject, layout, flat, tokens, size)
        if "group_size" not in roles:
            if not (size or tokens):
                yield from (GroupCall(subject, layouts[0], True, False, held) for held in BUILT_IN_SIZES)
            if declared.layout not in GROUP_LAYOUTS:
                yield GroupCall(subject, "G", True, tokens, size)


def _plain(call: GroupCall, groups: int) -> Sample:
    """Returns so far apart that no epsilon matters."""
    shape = 1 if call.layout == "G" else groups, call.size or 4
    return Sample.of(*(100 * np.random.default_rng(0).normal(size=shape)).round(1))


def _samples(call: GroupCall) -> Iterator[Sample]:
    """The smallest first: right and wrong answers, ties, and any returns at several scales."""
    rng, roles = np.random.default_rng(1), call.subject.convention.roles
    counts = [1] if call.layout == "G" else [2, 3, 4, 1, 33]
    for size, count in product([call.size] if call.size else [4, 2, 3, 8, 17], counts):
        first = np.arange(size) == 0
        yield Sample.of(*[first, ~first, 0 * first, 1 + 0 * first][:count])
        yield Sample.of(*np.full((count, size), 1.0))
        for scale, offset in (1, 0), (100, 0), (1e4, -1e4), (0.01, 0):
            sample = Sample.of(*(offset + scale * rng.normal(size=(count, size))))
            yield replace(sample, gamma=1.0 if offset else 0.9)
    if "group_index" in roles and not call.size:
        yield Sample.of(*(100 * rng.normal(size=size) for size in (2, 5, 3)))


def _judge(call: GroupCall, theory: Theory, group: Group | None, notes: list[str]) -> AuditReport:
    subject, convention = call.subject, call.subject.convention
    name = name_of(subject.fn)
    found: dict[str, Finding] = {}
    cautions: list[str] = []

    def charge(fault: str, answer: Answer, right: Theory, *clues: str, verdict: Verdict = "fault") -> None:
        expected = call.arrange(answer.sample, right.weights(call, answer.sample, right.estimator.eps))
        actual = (
            None if answer.weights is None else call.arrange(answer.sample, _furthest(call, answer, right))
        )
        shown = Example(answer.inputs, "advantages", expected, actual)
        found.setdefault(fault, Finding(fault, verdict, shown, tuple(filter(None, clues))))

    answers = [call(sample) for sample in _samples(call)]
    is_sound = theory.spread in ("group", "population")
    right = theory if is_sound else Theory(theory.estimator)
    if theory.spread == "others":
        charge("spread-of-others", answers[0], Theory(replace(theory.estimator, scale="none")))
    elif theory.spread == "batch" and _is_whitened(call, answers[0]):
        cautions.append("normalised")
    elif theory.spread == "batch":
        charge("normalised", answers[0], Theory(Group(2)), verdict="approximation")
    elif theory.spread == "population":
        notes.append("Its standard deviation is over the group's size, where `Group` has size - 1.")
    promised = group or replace(theory.estimator, baseline="others")
    if group or re.search("(^|_)r?loo(_|$)|leave_one_out", name.lower()):
        if group and theory.estimator.length == "none" != group.length:
            notes.append(
                "It does not divide by the length. That must happen in the loss, which was not seen."
            )
            promised = replace(group, length="none")
        if str(theory) != str(Theory(promised)):
            is_own = (theory.estimator.baseline, promised.baseline) == ("mean", "others")
            charge(
                "baseline-includes-self" if is_own else "unknown",
                answers[0],
                Theory(promised),
                f"It is {theory}.",
            )
    for answer in answers:
        outcome = answer.outcome
        if outcome.changed:
            charge("changes-inputs", answer, right, f"It changed: {', '.join(outcome.changed)}.")
        if outcome.failure == "overdue" or theory.spread == "others" or theory.fits(call, answer):
            continue
        if outcome.failure and not answer.sample.groups.any() and call.layout != "G":
            cautions.append("batch-of-one")
        elif answer.weights is None:
            charge(outcome.failure or "unknown", answer, right, outcome.detail)
        else:
            charge("unknown" if np.isfinite(answer.weights).all() else "not-finite", answer, right)
    checked = (
        f"Audited as the advantages of {_UNSCALED[0] if theory is _BY_BATCH else theory}, "
        f"from ({', '.join(a.role for a in convention.arguments)}), "
        f"on {len(answers)} {convention.framework} inputs: {call}."
    )
    return AuditReport(name, checked, tuple(found.values()), tuple(dict.fromkeys(cautions)), tuple(notes))


def _furthest(call: GroupCall, answer: Answer, right: Theory) -> Floats:
    """Of each episode's results and real tokens, the weight that is furthest from the right one."""
    assert answer.weights is not None
    expected = right.weights(call, answer.sample, right.estimator.eps)[:, None]
    weights = np.hstack(list(np.where(call.kept(answer.sample), answer.weights, answer.weights[..., :1])))
    return np.take_along_axis(weights, np.abs(weights - expected).argmax(axis=1)[:, None], axis=1)[:, 0]
