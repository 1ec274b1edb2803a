"""Audit the loop that turns an environment into batches."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from mdp_lab.auditing.audit_report import AuditReport, Example, Finding
from mdp_lab.auditing.edits import EDITS, Edit, shift_flags
from mdp_lab.auditing.faults import FAULTS
from mdp_lab.auditing.folded import Bootstrap, unfolded
from mdp_lab.auditing.patience import Overdue, Patience
from mdp_lab.auditing.row_checks import Mismatch, mismatches, real_steps
from mdp_lab.auditing.row_order import read_order
from mdp_lab.auditing.rows import Row, read_columns
from mdp_lab.auditing.scenario import Scenario
from mdp_lab.auditing.scripted import SCRIPT, ScriptedEnv
from mdp_lab.auditing.signatures import Argument, name_of, untested_defaults
from mdp_lab.user_code import describe_error

if TYPE_CHECKING:
    from mdp_lab.model.mdp import MDP

_ENOUGH_STEPS = sum(length + 1 for length, _, _ in SCRIPT)
_SPACES = (
    "The scripted environments have observations of shape (5,), and Discrete(4) actions unless you pass "
    "`action_space`."
)
# What each fault of a batch does to a correct GAE.
_EFFECTS = {edit.name: edit for edit in EDITS}
_EFFECTS["reset-as-next-observation"] = next(e for e in EDITS if e.name == "truncation-bootstraps-from-reset")
_EFFECTS["flags-early"] = Edit("flags-early", partial(shift_flags, by=-1))
_EFFECTS["flags-late"] = Edit("flags-late", partial(shift_flags, by=1))


def audit_collector(
    collect: Callable[[Callable[[], ScriptedEnv]], Any],
    *,
    model: "MDP | str | Scenario | None" = None,
    action_space: gym.Space[Any] | None = None,
    batch_major: bool = False,
    ordered: bool | None = None,
    bootstrap: Bootstrap | None = None,
    timeout: float | None = 60,
) -> AuditReport:
    """Run `collect(make_env)` on scripted environments, and check what it returns as `audit_batch` does.

    `action_space` is for a loop that cannot work with the usual Discrete(4). `timeout` is the most seconds
    that it may take, and None waits for ever.
    """
    if not callable(collect):
        raise ValueError(f"expected a function that takes make_env and returns a batch, got {collect!r}")
    indices = iter(range(2**24))

    def make_env() -> ScriptedEnv:
        return ScriptedEnv(next(indices), action_space)

    patience = Patience(name_of(collect), timeout)
    try:
        with patience.watching():
            batches = patience.call(partial(collect, make_env))
    except (Exception, SystemExit, Overdue) as error:
        reason = patience.reason if patience.ran_out else f"It raised {describe_error(error)}. {_SPACES}"
        return AuditReport(name_of(collect), "Run as a collector, and gave no batch.", undecided=(reason,))
    report = audit_batch(
        batches,
        model=model,
        batch_major=batch_major,
        ordered=ordered,
        bootstrap=bootstrap,
        name=name_of(collect),
    )
    return replace(report, notes=(*report.notes, *untested_defaults(collect, (Argument("make_env"),))))


def audit_batch(
    batches: Any,
    *,
    model: "MDP | str | Scenario | None" = None,
    batch_major: bool = False,
    ordered: bool | None = None,
    bootstrap: Bootstrap | None = None,
    name: str = "batch",
) -> AuditReport:
    """Check experience that came from `ScriptedEnv`s: one batch, or a list of successive ones.

    A batch is a dict or an object with `observations`, `rewards`, and `terminated` and `truncated` or else
    `done` or `episode_starts`, each [T] or [T, N]. `next_observations` and `actions` are checked if they are
    there, and rows where `valid` is false are passed over. `ordered` is True for a rollout and False for a
    replay buffer; by default the rows tell. `bootstrap(observation)` is gamma times its value, for a
    collector that adds that to the reward.
    """
    columns: Sequence[Sequence[Row]] = unfolded(read_columns(batches, batch_major), bootstrap)
    rows = [row for column in columns for row in column if row.valid]
    if not any(row.moment for row in rows):
        raise ValueError(
            "the batch holds no observation of a ScriptedEnv: turn off any wrapper that alters them"
        )
    columns, ordered, notes, undecided = read_order(columns, ordered)
    first: dict[str, Mismatch] = {}
    for mismatch in mismatches(columns, ordered):
        first.setdefault(mismatch.doubt or mismatch.name, mismatch)
    doubts = tuple(mismatch.doubt for mismatch in first.values() if mismatch.doubt)
    findings = [_finding(m) for m in first.values() if m.doubt or m.name != "unknown" or not doubts]
    endings = {step.moment.flags for step in real_steps(columns, ordered) if step.after or not ordered}
    if len(endings) < 4 and not any(finding.verdict != "approximation" for finding in findings):
        raise ValueError(
            f"these {len(rows)} steps do not include every kind of episode end, so they prove nothing: "
            f"collect {_ENOUGH_STEPS} or more in a row from each environment"
        )
    if model is not None:
        from mdp_lab.auditing.bias import Scales  # It brings in SciPy.

        scales = Scales(model, {"n": None})
        findings = [scales.weigh_edit(finding, _EFFECTS.get(finding.name)) for finding in findings]
    checked = (
        f"Audited as a collector, on {len(rows)} steps in {len(columns)} column{'s' * (len(columns) > 1)}."
    )
    return AuditReport(name, checked, tuple(findings), notes=notes, undecided=(*undecided, *doubts))


def _finding(mismatch: Mismatch) -> Finding:
    name, row = mismatch.name, mismatch.row
    lacks = {
        "truncation-as-termination": row.truncated is None and "has one flag",
        "reset-as-next-observation": row.next_observation is None and "has no next observations",
    }.get(name)
    clues: tuple[str, ...] = (f"The batch {lacks}, so it cannot express truncation.",) if lacks else ()
    if name == "flags-late" and row.truncated is None:
        clues = ("If the flag is meant to mark an episode's first step, call the field `episode_starts`.",)
    shown = Example({"at": row.place, **row.stored}, mismatch.field, mismatch.expected, mismatch.actual)
    if mismatch.doubt:
        return Finding(name, "undecided", shown)
    return Finding(name, "approximation" if lacks or FAULTS[name].is_shortcut else "fault", shown, clues)
