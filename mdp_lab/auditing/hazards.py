"""Experiments on what the probes leave out: NaN padding, gradients, whitening and other masks."""

from dataclasses import replace

import numpy as np

from mdp_lab.auditing import probes
from mdp_lab.auditing.adapters import trial_case
from mdp_lab.auditing.audit_report import Finding
from mdp_lab.auditing.explanations import normalisation
from mdp_lab.auditing.findings import example
from mdp_lab.auditing.inquiry import Inquiry
from mdp_lab.auditing.roles import BOOTSTRAP_ROLES, CRITIC_ROLES, FLAG_ROLES, MASK_ROLES, role_of
from mdp_lab.auditing.signatures import recast


def nan_leak(inquiry: Inquiry) -> Finding | None:
    subject = inquiry.subject
    for case in map(subject.convention.admit, probes.nan_probes()):
        padded, plain = subject(case), subject(case.but(next_values=np.nan_to_num(case.next_values)))
        for index, (output, control) in enumerate(zip(padded.outputs, plain.outputs, strict=False)):
            if case.terminated.any() and np.isnan(output).any() and np.isfinite(control).all():
                return Finding("nan-leak", "fault", example(subject, padded, inquiry.kinds[index], index))
    return None


def carries_gradient(inquiry: Inquiry) -> bool:
    """Whether a result is still on torch's graph when the critic's outputs are."""
    subject, convention = inquiry.subject, inquiry.subject.convention
    if convention.framework != "torch":
        return False
    case = trial_case(convention, convention.layouts[-1])
    return subject(case, tracked=CRITIC_ROLES | BOOTSTRAP_ROLES).has_gradient


def no_flags(inquiry: Inquiry) -> Finding | None:
    """A function that is told of no episode's end, on a rollout that has one."""
    subject, convention = inquiry.subject, inquiry.subject.convention
    if convention.roles & (FLAG_ROLES | MASK_ROLES):
        return None
    case = convention.admit(probes.two_episodes())
    outcome = subject(case.but(terminated=probes.two_episodes().terminated))
    return Finding("no-flags", "approximation", example(subject, outcome, inquiry.kinds[0], 0))


def whitening_counts_masked(inquiry: Inquiry) -> Finding | None:
    """Whitened output must have a mean of 0 and a spread of 1 over the tokens that are kept."""
    subject, convention = inquiry.subject, inquiry.subject.convention
    outcome = subject(trial_case(convention, convention.layouts[0]))
    for index, (output, explanation) in enumerate(zip(outcome.outputs, inquiry.explanations, strict=False)):
        centred, scaled = normalisation(output[outcome.case.kept][:, None])
        if explanation.centred > centred or explanation.scaled > scaled:
            shown = example(subject, outcome, explanation.kind, index)
            right = explanation.predict(outcome.case)
            kept = right[outcome.case.kept]
            right = (right - explanation.centred * kept.mean()) / (
                kept.std(ddof=1) if explanation.scaled else 1
            )
            shown = replace(shown, expected=convention.arrange(outcome.case, right * outcome.case.kept))
            return Finding("whitening-counts-masked", "fault", shown)
    return None


def other_readings(inquiry: Inquiry) -> tuple[list[str], list[str]]:
    """Cautions and notes, where a name allowed a harder reading than the one that the function fits."""
    subject, convention = inquiry.subject, inquiry.subject.convention
    names = {argument.role: argument.keyword for argument in convention.arguments if argument.keyword}
    flags = convention.roles & FLAG_ROLES
    if convention.is_one_step and len(flags) == 1 and flags <= names.keys():
        flag = names[min(flags)]
        if "term" not in flag and role_of(flag) != "terminated":
            note = f"`{flag}` is read as marking termination alone. A time limit must not count in it."
            return ["truncation-as-termination"], [note]
    if "valid" in names and not (convention.is_partly_tested or convention.has_window):
        gapped = replace(convention, arguments=recast(convention.arguments, valid="response_mask"))
        accounts = Inquiry(replace(subject, convention=gapped), inquiry.kinds, []).explanations
        faults = dict.fromkeys(edit.name for account in accounts for edit in account.edits)
        note = (
            f"The zeros of `{names['valid']}` are read as padding after the response. Zeros before or "
            "inside it, as for a tool's output, give wrong results. If they occur, declare it as "
            "`response_mask` in `arguments`."
        )
        return [name for name in faults if "mask" in name], [note]
    return [], []
