"""Audit a function that computes advantages, returns or value targets."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_lab.auditing.adapters import SKIP, adapt, declare, declared_kinds, guess_kinds, name_of
from mdp_lab.auditing.audit_report import AuditReport, Finding
from mdp_lab.auditing.findings import example, findings
from mdp_lab.auditing.inquiry import Inquiry
from mdp_lab.auditing.probes import nan_probes
from mdp_lab.auditing.scenario import Scenario
from mdp_lab.auditing.subject import Subject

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
    nan_padding: bool = False,
) -> AuditReport:
    """Compare `fn` with the forward definition of GAE, n-step returns or V-trace, and name what differs.

    `fn` takes the seven arguments of `ml.gae`, or others with usual names. One that takes `n` is held to the
    n-step definition, and one that takes `ratios` to V-trace's.

    model: an MDP, its name or a `Scenario`, on which to compute the exact bias of each fault.
    arguments: the role of each positional parameter, such as "rewards values done last_value gamma lam".
    returns: what each result is, such as "targets" or "advantages targets".
    layout: the axes of its arrays: "T", "TN", "NT", "TN1" or "NT1". By default, both "T" and "TN".
    framework: "numpy", "torch" or "jax". By default, the first that it accepts.
    gamma, lam, n, rho_max, c_max: a setting to hold fixed, because `fn` has it built in.
    nan_padding: the caller may pass NaN as the next value of a terminated step, so a leak is a fault.

    >>> def td_errors(rewards, values, next_values, terminated, truncated, gamma):
    ...     return rewards + gamma * np.where(terminated | truncated, 0, next_values) - values
    >>> audit(td_errors, n=1).faults
    ('truncation-as-termination',)
    """
    fixed = {"gamma": gamma, "lam": lam, "n": n, "rho_max": rho_max, "c_max": c_max}
    declared = None if returns is None else declared_kinds(returns)
    wanted = tuple(kind != SKIP for kind in declared) if declared else None
    readings = [Subject(fn, convention, wanted) for convention in declare(fn, arguments, layout, fixed)]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        subject, trials, notes = adapt(readings, framework)
        scales = None
        if model is not None:
            from mdp_lab.auditing.bias import Scales  # It brings in SciPy.

            scales = Scales(model, subject.convention.fixed)
        trial = max(trials, key=lambda outcome: len(outcome.outputs))
        kinds = [kind for kind in declared if kind != SKIP] if declared else guess_kinds(subject, trial)
        inquiry = Inquiry(subject, kinds, trials)
        inquiry.run()
        found = tuple(
            scales.weigh_charge(finding, inquiry, charge) if scales else finding
            for finding, charge in findings(inquiry)
        )
        leak = _nan_leak(inquiry)
    report = AuditReport(name_of(fn), _checked(inquiry), found, notes=(*notes, *inquiry.notes.values()))
    if leak and nan_padding:
        return replace(report, findings=(*report.findings, leak))
    return replace(report, cautions=(leak.name,)) if leak else report


def _nan_leak(inquiry: Inquiry) -> Finding | None:
    subject = inquiry.subject
    for case in map(subject.convention.admit, nan_probes()):
        padded, plain = subject(case), subject(case.but(next_values=np.nan_to_num(case.next_values)))
        for index, (output, control) in enumerate(zip(padded.outputs, plain.outputs, strict=False)):
            if case.terminated.any() and np.isnan(output).any() and np.isfinite(control).all():
                return Finding("nan-leak", "fault", example(subject, padded, inquiry.kinds[index], index))
    return None


def _checked(inquiry: Inquiry) -> str:
    convention = inquiry.subject.convention
    if convention.is_off_policy:
        estimator = "V-trace"
    elif convention.fixed.get("n", 0) is not None:
        estimator = "n-step"
    else:
        estimator = "Monte Carlo" if convention.fixed.get("lam") == 1 else "GAE"
    steps, columns = np.max(inquiry.shapes, axis=0)
    return (
        f"Audited as {estimator} {' and '.join(inquiry.kinds)} of "
        f"({', '.join(argument.role for argument in convention.arguments)}), on {len(inquiry.shapes)} "
        f"{convention.framework} inputs of up to {steps} steps and {columns} column{'s' * int(columns > 1)}."
    )
