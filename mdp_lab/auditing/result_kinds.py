"""Tell what each result of a function is."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from mdp_lab.auditing.adapters import Adapted
from mdp_lab.auditing.definition import KINDS, Reading, forward
from mdp_lab.auditing.roles import CRITIC_ROLES
from mdp_lab.auditing.signatures import name_of
from mdp_lab.auditing.subject import Outcome, Subject

SKIP = "_"  # In `returns`, a result that is not to be audited.


def declared_kinds(returns: str | Sequence[str]) -> tuple[str, ...]:
    kinds = tuple(returns.replace(",", " ").split() if isinstance(returns, str) else returns)
    if not set(kinds) <= {*KINDS, SKIP} or not set(kinds) - {SKIP}:
        raise ValueError(f"returns must list some of {', '.join(KINDS)}, or {SKIP} to skip; got {returns!r}")
    return kinds


def without_echo(adapted: Adapted) -> Adapted:
    """Of three results, one may be the values that were passed."""
    trial = adapted.trials[-1]
    echoes = [np.allclose(x, trial.case.values * trial.case.kept, rtol=0.01) for x in trial.outputs]
    if len(echoes) != 3 or not any(echoes) or adapted.subject.wanted:
        return adapted
    subject = replace(adapted.subject, wanted=tuple(not is_echo for is_echo in echoes))
    return Adapted(subject, [subject(trial.case) for trial in adapted.trials], adapted.notes)


def guess_kinds(subject: Subject, trial: Outcome) -> tuple[str, ...]:
    """A lone result must be advantages if the name or the arguments promise that."""
    convention = subject.convention
    advantages = ["advantages"]
    if convention.is_off_policy and "q_values" not in convention.roles:
        advantages += ["weighted_advantages", "target_errors"]
    options: list[tuple[str, ...]]
    if len(trial.outputs) > 2:
        raise ValueError(f"the function returns {len(trial.outputs)} arrays: say what each is in `returns`")
    if not convention.roles & CRITIC_ROLES:
        options = [("targets",) * max(1, len(trial.outputs))]
    elif len(trial.outputs) == 2:
        options = [*product(advantages, ["targets"]), *product(["targets"], advantages)]
    else:
        name = name_of(subject.fn).rpartition(".")[2].lower()
        is_open = not convention.is_standard and (convention.is_off_policy or "adv" not in name)
        may_be_targets = is_open or re.search("returns?$|targets?$", name)
        options = [(kind,) for kind in advantages + ["targets"] * bool(may_be_targets)]

    def distance(kinds: tuple[str, ...]) -> float:
        expected = (forward(Reading.of(trial.case), kind) for kind in kinds)
        errors = (np.abs(actual - right) for actual, right in zip(trial.outputs, expected, strict=False))
        return sum(float(np.fmin(error, 5).mean()) for error in errors)

    return min(options, key=distance)
