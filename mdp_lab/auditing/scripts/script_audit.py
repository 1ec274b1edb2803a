"""Audit a training script, unchanged."""

import os
import re
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mdp_lab.auditing.audit_report import AuditReport
from mdp_lab.auditing.scripts.dossier import Dossier
from mdp_lab.auditing.scripts.launching import Run, run_script
from mdp_lab.auditing.scripts.policy_gradient import judge_policy_gradient
from mdp_lab.auditing.scripts.q_learning import judge_q_learning
from mdp_lab.auditing.scripts.record import Backward, Call, Delivery, Emitted, Ending, Spaces, is_q
from mdp_lab.auditing.scripts.repeated_runs import trace
from mdp_lab.auditing.scripts.row_faults import check_optimisers
from mdp_lab.auditing.scripts.shared_heads import split_shared_heads
from mdp_lab.auditing.scripts.updates_seen import Training
from mdp_lab.user_code import describe_error

TIMEOUT = 120.0
LONGEST_LIMIT = 2000
CUT_OUT = "Otherwise give its advantage function to `ml.audit`, and its loop to `audit_collector`."


def audit_script(
    path: str | os.PathLike[str], args: Sequence[str] = (), *, timeout: float = TIMEOUT
) -> AuditReport:
    """Run a torch training script on probes, read its gradients, and say what it computes and what is wrong.

    The script runs in a process of its own, with `args` as its command line, for at most `timeout` seconds.
    What it writes or deletes goes to a scratch folder.
    """
    script = Path(path)
    if not script.is_file():
        raise ValueError(f"there is no script at {script}")
    if isinstance(args, str):
        raise ValueError(f"args must be a list, such as {args.split()}")
    if not 0 < timeout < float("inf"):
        raise ValueError(f"timeout must be a positive number of seconds, got {timeout}")
    if not hasattr(os, "fork"):
        raise ValueError("a script can be audited on Linux or macOS only; on Windows, use WSL")
    args = [str(arg) for arg in args]
    run = trace(partial(run_script, script, args, timeout, False))
    dossier = judge_run(run, timeout)
    spaces = next(iter(run.record.all(Spaces)), None)
    if spaces and _may_count_steps(script, spaces, dossier):
        again = judge_run(trace(partial(run_script, script, args, timeout, True)), timeout)
        if not _blames_truncation(again):
            dossier = again
            dossier.notes.append(
                f"It finds a time limit by counting, so probes were truncated at step {spaces.time_limit}."
            )
    checked = "Nothing was compared with a definition."
    if spaces and dossier.covered:
        covered = ", ".join(dict.fromkeys(dossier.covered))
        checked = (
            f"Run on a probe: a made-up environment with the spaces of {spaces.name}. Tested: {covered}."
        )
    found, notes, undecided = (
        tuple(dict.fromkeys(x)) for x in (dossier.found, dossier.notes, dossier.undecided)
    )
    findings = tuple(dossier.findings.values())
    return AuditReport(str(script), checked, findings, notes=notes, undecided=undecided, found=found)


def judge_run(run: Run, timeout: float) -> Dossier:
    record, dossier = run.record, Dossier()
    ending = next(iter(record.all(Ending)), Ending("crashed", "its process was killed"))
    if ending.why == "unreadable":
        dossier.undecided.append(ending.detail)
        return dossier
    printed = f" Its last output was: {run.last_output}" * bool(run.last_output)
    if run.timed_out:
        dossier.doubt(
            f"The script was stopped after {timeout:g} s, with {len(record.all(Backward))} updates read.",
            f"If it is not stuck, shorten its warm-up or its rollouts, or raise the timeout.{printed}",
        )
    elif ending.why == "crashed":
        printed *= "exited" in ending.detail
        dossier.doubt(
            f"The script failed: {ending.detail}.", f"See that it runs with these arguments.{printed}"
        )
    if (reason := _nothing_to_read(run)) is not None:
        if not dossier.undecided:
            dossier.doubt(*reason)
        return dossier
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            split_shared_heads(record)
            _judge_training(dossier, Training(record))
    except (ValueError, LookupError) as error:  # Scripts are endless in their variety, and none is bad input.
        dossier.doubt(
            f"The script's updates have a form that the audit cannot read ({describe_error(error)})."
        )
    if ending.why == "finished" and not any(backward.kicks for backward in record.all(Backward)):
        dossier.doubt("The script ended before enough updates were seen.", "Let it train for longer.")
    return dossier


def _judge_training(dossier: Dossier, training: Training) -> None:
    rows = np.concatenate([output.rows for output in training.outputs])
    if not all(np.isfinite(output.gradient.slope).all() for output in training.outputs):
        training.drop_non_finite()
        dossier.doubt(
            "Some gradients were NaN or infinite.",
            "Look for a division by the deviation of a batch of one.",
        )
    if not training.outputs or (rows >= 0).mean() < 0.3:
        dossier.doubt(
            "The networks' inputs could not be traced to the probes' observations.",
            "Audit the script without what resizes or encodes them, or both stacks and rescales them.",
        )
        return
    check_optimisers(dossier, training)
    learns_q = sum(is_q(output.call, output.gradient) for output in training.outputs) > 1
    (judge_q_learning if learns_q else judge_policy_gradient)(dossier, training)
    if not (dossier.covered or dossier.findings or dossier.undecided):
        dossier.doubt("No loss was recognised.")


def _nothing_to_read(run: Run) -> tuple[str, str] | None:
    record = run.record
    if not record.all(Emitted):
        return (
            "The script stepped no environment from `gymnasium.make`.",
            f"Register it, and make it so. {CUT_OUT}",
        )
    if not record.all(Call):
        return (
            "No torch module turned an observation into a value, logits or an action.",
            f"JAX, NumPy, distributional critics and encoded observations are not read. {CUT_OUT}",
        )
    if not any(backward.gradients for backward in record.all(Backward)):
        return (
            "The script never trained a network on its steps.",
            "Pass arguments with which it trains, past its warm-up.",
        )
    if not record.all(Delivery):
        return (
            "No optimiser ever stepped a network that was read.",
            f"Use one from torch.optim, and let it train for longer. {CUT_OUT}",
        )
    return None


def _blames_truncation(dossier: Dossier) -> bool:
    return any(name.startswith(("truncation-", "trace-crosses-truncation")) for name in dossier.findings)


def _may_count_steps(script: Path, spaces: Spaces, dossier: Dossier) -> bool:
    """A script that knows the time limit may be right there, and wrong only at the probes' early ones."""
    if not (_blames_truncation(dossier) and spaces.time_limit and spaces.time_limit <= LONGEST_LIMIT):
        return False
    counting = rf"max_?ep\w*(steps|len)|max_?steps|time_?limit|horizon|[<>=]=? ?{spaces.time_limit}\b"
    return bool(re.search(counting, script.read_text(errors="replace"), re.IGNORECASE))
