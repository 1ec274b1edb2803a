"""Settle how to call a function: from what the user declared, and by trial for the rest."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mdp_lab.auditing.cases import Case, random_case
from mdp_lab.auditing.conventions import FRAMEWORKS, LAYOUTS, Convention
from mdp_lab.auditing.definition import KINDS, Reading, forward
from mdp_lab.auditing.explanations import Explanation
from mdp_lab.auditing.signatures import declared_arguments, inferred_arguments
from mdp_lab.auditing.subject import Outcome, Subject
from mdp_lab.estimators.descriptions import VTrace
from mdp_lab.validation import fraction, one_of, whole_number

SKIP = "_"  # In `returns`, a result that is not to be audited.
_WHEN_ABSENT = {"lam": 1.0, "n": None, "rho_max": 1.0, "c_max": 1.0}


def declare(
    fn: Callable[..., Any],
    arguments: str | Sequence[str] | None,
    layout: str | None,
    given: Mapping[str, Any],
) -> list[Convention]:
    """The conventions that `fn` may follow, the likeliest first. `given` are the settings to hold fixed."""
    if not callable(fn):
        raise ValueError(f"expected a function to audit, got {fn!r}")
    one_of(layout, "layout", *LAYOUTS, None)
    held = {name: value for name, value in given.items() if value is not None}
    fraction(held.get("gamma", 1), "gamma")
    if "n" in held:
        held["n"] = whole_number(held["n"], "n")
    VTrace(*(held.get(name, 1) for name in ("lam", "rho_max", "c_max")))  # It refuses bad values.
    conventions = []
    for reading in inferred_arguments(fn) if arguments is None else [declared_arguments(fn, arguments)]:
        roles = {argument.role for argument in reading}
        if "gamma" not in held and not roles & {"gamma", "discounts"}:
            raise ValueError("the function takes no gamma: say which one it uses, as in gamma=0.99")
        fixed = {name: value for name, value in _WHEN_ABSENT.items() if name not in roles} | held
        conventions.append(Convention(reading, fixed, ("T", "TN") if layout is None else (layout,)))
        if "next_values" in roles and not {"lam", "n"} & {*roles, *held}:  # Monte Carlo, or else one step.
            conventions.append(replace(conventions[-1], fixed=fixed | {"n": 1}))
    return conventions


def declared_kinds(returns: str | Sequence[str]) -> tuple[str, ...]:
    kinds = tuple(returns.replace(",", " ").split() if isinstance(returns, str) else returns)
    if not set(kinds) <= {*KINDS, SKIP} or not set(kinds) - {SKIP}:
        raise ValueError(f"returns must list some of {', '.join(KINDS)}, or {SKIP} to skip; got {returns!r}")
    return kinds


class Adapted(NamedTuple):
    """A function with a convention that it accepts, the calls that showed it, and what it refused."""

    subject: Subject
    trials: list[Outcome]
    notes: list[str]


def adapt(subjects: Sequence[Subject], framework: str | None) -> Adapted:
    """Of several readings of one function, the first that is right on an easy input, or else that runs."""
    tried = []
    for subject in subjects:
        tried.append(adapted := _find_types(subject, framework))
        trial = adapted.trials[0]
        if trial.outputs and any(Explanation(kind).fits(trial, 0) for kind in KINDS):
            return adapted
    return next((adapted for adapted in tried if any(trial.outputs for trial in adapted.trials)), tried[0])


def _find_types(subject: Subject, framework: str | None) -> Adapted:
    """A layout that the function refuses outright is a limit, not a fault, as long as it takes another."""
    failed = []
    for convention in _with_types(subject.convention, framework):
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


def trial_case(convention: Convention, layout: str) -> Case:
    """An easy input, with values so large that targets cannot be taken for advantages."""
    endings = np.zeros((10, 1 if layout == "T" else 3), int)
    endings[4] = 1
    settings = {"gamma": 0.9, "lam": 0.5, "n": 2, "rho_max": 1.5, "c_max": 0.7, "flat": layout == "T"}
    case = random_case(np.random.default_rng(0), endings, **settings)
    return convention.admit(case.but(values=case.values + 10, next_values=case.next_values + 10))


def guess_kinds(subject: Subject, trial: Outcome) -> tuple[str, ...]:
    """What each result is. A lone result must be advantages if the name or the arguments promise that."""
    convention = subject.convention
    advantages = ["advantages"]
    if convention.is_off_policy:
        advantages += ["weighted_advantages", "target_errors"]
    options: list[tuple[str, ...]]
    if len(trial.outputs) > 2:
        raise ValueError(f"the function returns {len(trial.outputs)} arrays: say what each is in `returns`")
    if len(trial.outputs) == 2:
        options = [*product(advantages, ["targets"]), *product(["targets"], advantages)]
    elif not convention.roles & {"values", "values_and_last"}:
        options = [("targets",)]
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


def name_of(fn: Any) -> str:
    return str(getattr(getattr(fn, "func", fn), "__name__", type(fn).__name__))


def _with_types(convention: Convention, framework: str | None) -> Iterator[Convention]:
    if framework is not None and (framework not in FRAMEWORKS or not find_spec(framework)):
        raise ValueError(
            f"framework must be one of {', '.join(FRAMEWORKS)}, and installed; got {framework!r}"
        )
    for name in [framework] if framework else FRAMEWORKS:
        if framework or name in sys.modules:  # Code that has not imported torch does not want tensors.
            for dtype in ("float64", "float32") if name == "numpy" else ("float32", "float64"):
                for flag_dtype in ("bool", dtype):
                    yield replace(convention, framework=name, dtype=dtype, flag_dtype=flag_dtype)
