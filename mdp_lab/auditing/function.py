"""Audit a function that computes advantages, returns or value targets."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_lab.auditing import hazards
from mdp_lab.auditing.adapters import Adapted, Declaration, adapt, convention_of
from mdp_lab.auditing.audit_report import AuditReport, Finding
from mdp_lab.auditing.conventions import LAYOUTS
from mdp_lab.auditing.findings import CAUTIONS, FORCED_BY_SIGNATURE, findings
from mdp_lab.auditing.group_audit import GROUP_LAYOUTS, audit_groups
from mdp_lab.auditing.inquiry import Inquiry
from mdp_lab.auditing.patience import Patience
from mdp_lab.auditing.recognition import recognised
from mdp_lab.auditing.result_kinds import SKIP, declared_kinds, guess_kinds, without_echo
from mdp_lab.auditing.scenario import Scenario
from mdp_lab.auditing.signatures import (
    declared_arguments,
    inferred_arguments,
    last_resorts,
    name_of,
    untested_defaults,
)
from mdp_lab.auditing.subject import Subject
from mdp_lab.estimators.descriptions import VTrace
from mdp_lab.estimators.groups import Group
from mdp_lab.validation import fraction, non_negative, one_of, whole_number

if TYPE_CHECKING:
    from mdp_lab.model.mdp import MDP


def audit(
    fn: Callable[..., Any],
    *,
    model: "MDP | str | Scenario | None" = None,
    arguments: str | Sequence[str] | None = None,
    returns: str | Sequence[str] | None = None,
    layout: str | None = None,
    framework: str | None = None,
    gamma: float | None = None,
    lam: float | None = None,
    n: int | None = None,
    rho_max: float | None = None,
    c_max: float | None = None,
    temperature: float | None = None,
    group: Group | None = None,
    one_episode: bool = False,
    nan_padding: bool = False,
    timeout: float | None = 30,
) -> AuditReport:
    """Compare `fn` with the definition of the estimator that it computes, and name what differs.

    That is GAE, an n-step, one-step or soft target, V-trace, Retrace, or a group's advantages. `fn` takes the
    seven arguments of `ml.gae`, or others with usual names. What is not declared is found by trial.

    model: an MDP, its name or a `Scenario`, on which to compute the exact bias of each fault.
    arguments: the role of each positional parameter, such as "rewards values done last_value gamma lam".
    returns: what each result is, such as "targets" or "advantages targets".
    layout: the axes of its arrays: "T", "T1", "TN", "NT", "TN1" or "NT1"; for groups, "NG" or "GN".
    framework: "numpy", "torch" or "jax".
    gamma, lam, n, rho_max, c_max, temperature: a setting to hold fixed, because `fn` has it built in.
    group: the group estimator that it must compute, such as `RLOO(4)`.
    one_episode: it is only ever given one episode at a time, so it needs no flags.
    nan_padding: the caller may pass NaN as the next value of a terminated step, so a leak is a fault.
    timeout: the most seconds to spend in `fn`, over all calls. None waits for ever.

    >>> def td_errors(rewards, values, next_values, terminated, truncated, gamma):
    ...     return rewards + gamma * np.where(terminated | truncated, 0, next_values) - values
    >>> audit(td_errors).faults
    ('truncation-as-termination',)
    """
    if not callable(fn):
        raise ValueError(f"expected a function to audit, got {fn!r}")
    one_of(layout, "layout", *LAYOUTS, *GROUP_LAYOUTS, None)
    held = _held(gamma=gamma, lam=lam, n=n, rho_max=rho_max, c_max=c_max, temperature=temperature)
    declared = Declaration(held, layout, framework, arguments is not None)
    kinds = () if returns is None else declared_kinds(returns)
    wanted = tuple(kind != SKIP for kind in kinds) or None
    readings = inferred_arguments(fn) if arguments is None else [declared_arguments(fn, arguments)]
    patience = Patience(name_of(fn), timeout)
    subjects, spares = (
        [Subject(fn, convention_of(reading, declared), wanted, patience) for reading in dict.fromkeys(some)]
        for some in (readings, last_resorts(readings) if arguments is None else ())
    )
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), patience.watching():
        report = audit_groups(subjects[-1], declared, group)
        if report is None:
            inquiry, notes = _likeliest(subjects, spares, declared, [kind for kind in kinds if kind != SKIP])
            report = _judge(inquiry, notes, declared, model, one_episode, nan_padding)
        elif model is not None:
            report = replace(report, notes=(*report.notes, "No exact bias is computed for a group's faults."))
    if patience.ran_out:
        shown = tuple(finding for finding in report.findings if finding.verdict == "fault")
        return replace(report, findings=shown, undecided=(patience.reason,))
    return report


def _held(**given: Any) -> dict[str, Any]:
    held = {name: value for name, value in given.items() if value is not None}
    fraction(held.get("gamma", 1), "gamma")
    non_negative(held.get("temperature", 1), "temperature")
    if "n" in held:
        held["n"] = whole_number(held["n"], "n")
    VTrace(*(held.get(name, 1) for name in ("lam", "rho_max", "c_max")))  # It refuses bad values.
    return held


def _likeliest(
    subjects: Sequence[Subject], spares: Sequence[Subject], declared: Declaration, kinds: Sequence[str]
) -> tuple[Inquiry, list[str]]:
    """The first reading that is right on an easy input, or else the one that needs the fewest faults."""

    def opened(adapted: Adapted) -> tuple[Inquiry, list[str]]:
        subject, trials, notes = without_echo(adapted)
        trial = max(trials, key=lambda outcome: len(outcome.outputs))
        return Inquiry(subject, kinds or guess_kinds(subject, trial), trials), notes

    def doubt(inquiry: Inquiry) -> tuple[int, int]:
        convention = inquiry.subject.convention
        faults = len({*inquiry.explanations[0].names} - {*FORCED_BY_SIGNATURE})
        if inquiry.is_explained and not (convention.is_partly_tested and faults):
            return int(convention.is_partly_tested), faults
        return 2, -len(recognised(inquiry, convention.layouts[0]))

    tried: list[Adapted] = []
    for some in subjects, spares:
        for subject in some:
            tried.append(adapted := adapt(subject, declared))
            if adapted.runs and adapted.is_right and not adapted.subject.convention.is_partly_tested:
                return opened(adapted)
        if running := [opened(adapted) for adapted in tried if adapted.runs]:
            return running[0] if len(running) == 1 else min(running, key=lambda pair: doubt(pair[0]))
    return opened(tried[0])


def _judge(
    inquiry: Inquiry,
    notes: Sequence[str],
    declared: Declaration,
    model: "MDP | str | Scenario | None",
    one_episode: bool,
    nan_padding: bool,
) -> AuditReport:
    scales = None
    if model is not None:
        from mdp_lab.auditing.bias import Scales  # It brings in SciPy.

        scales = Scales(model, inquiry.subject.convention.fixed)
    inquiry, known, undecided = _recognise(inquiry, declared)
    subject, convention = inquiry.subject, inquiry.subject.convention
    inquiry.run(thoroughly=bool(known))
    cautions, remarks = hazards.other_readings(inquiry) if known else ([], [])
    found: list[Finding | None] = []
    for finding, (name, index) in findings(inquiry, known):
        if name == "normalised" and convention.is_token_level and finding.verdict != "undecided":
            found.append(hazards.whitening_counts_masked(inquiry))
            cautions.append(name)
        else:
            is_weighed = scales and finding.verdict != "undecided"
            found.append(
                scales.weigh_charge(finding, inquiry, (name, index)) if scales and is_weighed else finding
            )
    if known:
        cautions += [name for name in CAUTIONS if any(name == charged for charged, _ in inquiry.evidence)]
        cautions += ["carries-gradient"] * hazards.carries_gradient(inquiry)
        found += [] if one_episode else [hazards.no_flags(inquiry)]
        if (leak := hazards.nan_leak(inquiry)) and nan_padding:
            found.append(leak)
        elif leak:
            cautions.append(leak.name)
    remarks += [*notes, *inquiry.notes.values(), *untested_defaults(subject.fn, convention.arguments)]
    shown = tuple(filter(None, found))
    return AuditReport(
        name_of(subject.fn), _checked(inquiry), shown, tuple(cautions), tuple(remarks), undecided
    )


def _recognise(inquiry: Inquiry, declared: Declaration) -> tuple[Inquiry, set[int], tuple[str, ...]]:
    """The inquiry to go on with, the outputs that it can judge, and why it cannot judge the rest."""
    subject, convention = inquiry.subject, inquiry.subject.convention
    by_layout = {layout: recognised(inquiry, layout) for layout in convention.layouts}
    known = set().union(*by_layout.values())
    reasons = list(_untested(inquiry, known))
    strange = [layout for layout, outputs in by_layout.items() if not outputs]
    if known and strange and not convention.is_standard:
        layouts = tuple(layout for layout in by_layout if layout not in strange)
        reasons.append(
            f"On [{', '.join(strange[0])}] arrays it gives numbers that match no known estimator. If it is "
            f'never given those, declare layout="{layouts[0]}".'
        )
        inquiry = Inquiry(
            replace(subject, convention=replace(convention, layouts=layouts)), inquiry.kinds, []
        )
    return inquiry, known, tuple(reasons)


def _untested(inquiry: Inquiry, known: set[int]) -> Iterator[str]:
    convention = inquiry.subject.convention
    if strange := [kind for index, kind in enumerate(inquiry.kinds) if index not in known]:
        yield (
            f"Its {' and '.join(strange)} match no known estimator, even on one plain episode. Either the "
            "code is wrong throughout, or it follows a convention that was not guessed. To say how it is "
            "called, declare `arguments`, `returns` or `layout`, or wrap it in a lambda."
        )
    if convention.is_partly_tested:
        untested = "Its bootstrap was always 0" if convention.is_token_level else "Its mask marked no step"
        yield (
            f"{untested}, since a mask has no settled meaning beside flags, a bootstrap or ratios. To audit "
            "one without the other, wrap it in a lambda that supplies the other."
        )


def _checked(inquiry: Inquiry) -> str:
    convention = inquiry.subject.convention
    steps, columns = np.max([(0, 0), *inquiry.shapes], axis=0)
    layouts = " and ".join(f"[{', '.join(layout)}]" for layout in convention.layouts)
    return (
        f"Audited as {convention.estimator} {' and '.join(inquiry.kinds)} of "
        f"({', '.join(argument.role for argument in convention.arguments)}), on {len(inquiry.shapes)} "
        f"{convention.framework} inputs, {layouts}, of up to {steps} steps and {columns} "
        f"column{'s' * int(columns > 1)}."
    )
