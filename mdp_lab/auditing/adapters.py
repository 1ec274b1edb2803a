"""Settle how to call a function: from what the user declared, and by trial for the rest."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from mdp_lab.auditing.built_in import measured, with_settings
from mdp_lab.auditing.cases import Case, random_case
from mdp_lab.auditing.conventions import FRAMEWORKS, ONE_COLUMN, Convention
from mdp_lab.auditing.definition import KINDS
from mdp_lab.auditing.explanations import Explanation
from mdp_lab.auditing.roles import BOOTSTRAP_ROLES, CRITIC_ROLES, ENTROPY_ROLES, FLAG_ROLES, NEXT_ROLES
from mdp_lab.auditing.signatures import Arguments, recast, roles_of
from mdp_lab.auditing.subject import Outcome, Subject

# For a setting that is not taken, not declared and cannot be measured.
_WHEN_ABSENT = {"gamma": 0.99, "lam": 1.0, "n": None, "rho_max": 1.0, "c_max": 1.0, "temperature": 1.0}
_LAYOUTS: tuple[tuple[str, ...], ...] = (("T", "TN"), ("T", "NT"), ("TN1",), ("NT1",))


class Declaration(NamedTuple):
    """What the user has said. `held` are settings, and `has_roles` is whether the arguments were declared."""

    held: Mapping[str, Any]
    layout: str | None
    framework: str | None
    has_roles: bool


class Adapted(NamedTuple):
    """A function with a convention that it accepts, the calls that showed it, and what it refused."""

    subject: Subject
    trials: list[Outcome]
    notes: list[str]

    @property
    def runs(self) -> bool:
        return any(trial.outputs for trial in self.trials)

    @property
    def is_right(self) -> bool:
        return all(map(_is_right, self.trials))

    def keeps_columns_apart(self) -> bool:
        """Whether a reward moves nothing in other columns. That finds the time axis of wrong code too."""
        subject, trial = self.subject, self.trials[-1]
        if trial.case.columns == 1 or not trial.outputs:
            return False
        blank = subject.convention.admit(
            random_case(np.random.default_rng(0), np.zeros((10, 3))).scaled(0).but(n=2)
        )
        rewards = np.zeros((10, 3))
        rewards[5, 1] = 1
        outputs = subject(blank.but(rewards=rewards)).outputs
        return bool(outputs) and not any(np.ptp(np.nan_to_num(x[:, ::2])) > 1e-6 for x in outputs)


def convention_of(arguments: Arguments, declared: Declaration) -> Convention:
    taken = roles_of(arguments) | ({"gamma"} if "discounts" in roles_of(arguments) else set())
    fixed = {name: value for name, value in _WHEN_ABSENT.items() if name not in taken}
    return Convention(arguments, fixed | dict(declared.held))


def adapt(subject: Subject, declared: Declaration) -> Adapted:
    """The function in the layout that suits it best."""
    options: list[tuple[str, ...]] = [(declared.layout,)] if declared.layout else [*_LAYOUTS]
    if subject.convention.is_token_level:
        options[:2] = options[1::-1]
    best = _with_layouts(subject, options[0], declared)
    for layouts in options[1:]:
        if best.is_right and best.subject.convention.takes_columns:
            break
        if "T" not in layouts and any(map(_is_right, best.trials)):
            break  # Code that a trailing axis does not hurt must still answer for the layouts without one.
        other = _with_layouts(subject, layouts, declared)
        if other.runs > best.runs or (other.keeps_columns_apart() and not best.keeps_columns_apart()):
            best = other
    if declared.layout is None and "next_action_values" in subject.convention.roles and not best.is_right:
        column = _with_layouts(subject, ("T1",), declared)
        best = column if (column.runs and not best.runs) or column.is_right else best
    return best


def trial_case(convention: Convention, layout: str) -> Case:
    """An easy input, with values so large that targets cannot be taken for advantages."""
    endings = np.zeros((10, 1 if layout in ONE_COLUMN else 3), int)
    endings[6], endings[2] = 1, 2 * (convention.expresses_truncation or convention.is_token_level)
    settings = {"gamma": 0.9, "lam": 0.5, "n": 2, "rho_max": 1.5, "c_max": 0.7, "flat": layout == "T"}
    case = random_case(np.random.default_rng(0), endings, **settings)
    return convention.admit(case.but(values=case.values + 10, next_values=case.next_values + 10))


def with_types(convention: Convention, framework: str | None) -> Iterator[Convention]:
    if framework is not None and (framework not in FRAMEWORKS or not find_spec(framework)):
        raise ValueError(
            f"framework must be one of {', '.join(FRAMEWORKS)}, and installed; got {framework!r}"
        )
    for name in [framework] if framework else FRAMEWORKS:
        if framework or name in sys.modules:  # Code that has not imported torch does not want tensors.
            for dtype in ("float64", "float32") if name == "numpy" else ("float32", "float64"):
                for flag_dtype in ("bool", dtype, "int64"):
                    yield replace(convention, framework=name, dtype=dtype, flag_dtype=flag_dtype)
    if framework is None:
        if "next_values" in convention.roles:
            yield replace(convention, framework="scalar")
        yield replace(convention, framework="list")


def _is_right(trial: Outcome) -> bool:
    """Whether some output is right, normalised or not."""
    accounts = [
        Explanation(kind, (), normalised, normalised) for normalised in (False, True) for kind in KINDS
    ]
    return any(account.fits(trial, index) for account in accounts for index in range(len(trial.outputs)))


def _with_layouts(subject: Subject, layouts: tuple[str, ...], declared: Declaration) -> Adapted:
    adapted = _find_types(replace(subject, convention=replace(subject.convention, layouts=layouts)), declared)
    subject, notes = adapted.subject, adapted.notes
    if not adapted.runs:
        return adapted
    wanted = _built_in(subject.convention) - declared.held.keys()
    if found := measured(subject, wanted) if wanted else {}:
        subject = with_settings(subject, found)
    if "gamma" in wanted and "gamma" not in found:
        notes.append("It takes no gamma, and none could be measured: declare it.")
    if told := [f"{k} = {v:.6g}" for k, v in found.items() if k == "gamma" or v != 1]:
        notes.append(f"Built in, by measurement: {', '.join(told)}. To insist on a value, declare it.")
    convention = subject.convention
    if convention.is_one_step and convention.roles & FLAG_ROLES == {"done"} and not declared.has_roles:
        convention = replace(convention, arguments=recast(convention.arguments, done="terminated"))
        subject = replace(subject, convention=convention)
    if convention == adapted.subject.convention:
        return adapted
    return Adapted(subject, [subject(trial_case(convention, name)) for name in convention.layouts], notes)


def _built_in(convention: Convention) -> set[str]:
    """The settings that the function must have inside it, since it does not take them."""
    roles = convention.roles
    names = set() if "discounts" in roles else {"gamma"}
    if roles & (CRITIC_ROLES | NEXT_ROLES):
        names |= {"lam"} if "lam" in roles else {"lam", "n"}
    if convention.is_off_policy:
        names |= {"rho_max", "c_max"}
    if roles & ENTROPY_ROLES and roles & BOOTSTRAP_ROLES:
        names.add("temperature")
    return names - roles


def _find_types(subject: Subject, declared: Declaration) -> Adapted:
    """A layout that the function refuses outright is a limit, not a fault, as long as it takes another."""
    failed: list[Adapted] = []
    for convention in with_types(subject.convention, declared.framework):
        if convention.framework not in FRAMEWORKS and any(a.trials[0].failure != "raises" for a in failed):
            break  # It takes arrays.
        candidate = replace(subject, convention=convention)
        trials = {layout: candidate(trial_case(convention, layout)) for layout in convention.layouts}
        if all(outcome.failure for outcome in trials.values()):
            failed.append(Adapted(candidate, list(trials.values()), []))
            continue
        refused = {
            layout: f"given shape {convention.arrange(call.case, call.case.rewards).shape}, {call.detail}"
            for layout, call in trials.items()
            if call.failure == "raises" or (call.failure and not convention.is_standard)
        }
        layouts = tuple(layout for layout in trials if layout not in refused)
        notes = [f"Not audited on [{', '.join(layout)}] arrays: {why}" for layout, why in refused.items()]
        candidate = replace(subject, convention=replace(convention, layouts=layouts))
        return Adapted(candidate, [trials[layout] for layout in layouts], notes)
    # Types that got as far as a result say more about the function than types that it refused.
    return next((adapted for adapted in failed if adapted.trials[-1].failure != "raises"), failed[0])
