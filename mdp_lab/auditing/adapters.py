"""Settle how to call a function: from what the user declared, and by trial for the rest."""

import numbers
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np

from mdp_lab.auditing.cases import Case, random_case
from mdp_lab.auditing.conventions import FRAMEWORKS, LAYOUTS, Convention
from mdp_lab.auditing.definition import KINDS, Reading, forward
from mdp_lab.auditing.signatures import Argument, declared_arguments, inferred_arguments
from mdp_lab.auditing.subject import Outcome, Subject
from mdp_lab.estimators import NStep, VTrace, check_fraction

SKIP = "_"  # In `returns`, a result that is not to be audited.
_WHEN_ABSENT = {"lam": 1.0, "n": None, "rho_max": 1.0, "c_max": 1.0}


def declare(
    fn: Callable[..., Any],
    arguments: str | Sequence[str] | None,
    layout: str | None,
    given: Mapping[str, Any],
) -> Convention:
    """The convention as far as it can be known without a call. `given` are the settings to hold fixed."""
    if not callable(fn):
        raise ValueError(f"expected a function to audit, got {fn!r}")
    if layout is not None and layout not in LAYOUTS:
        raise ValueError(f"layout must be one of {', '.join(LAYOUTS)}, got {layout!r}")
    taken = inferred_arguments(fn) if arguments is None else declared_arguments(arguments)
    roles = {argument.role for argument in taken}
    fixed = {name: value for name, value in _WHEN_ABSENT.items() if name not in roles}
    fixed |= {name: value for name, value in given.items() if value is not None}
    if "gamma" not in fixed and not roles & {"gamma", "discounts"}:
        raise ValueError("the function takes no gamma: say which one it uses, as in gamma=0.99")
    check_fraction("gamma", fixed.get("gamma", 1))
    VTrace(
        fixed.get("lam", 1), fixed.get("rho_max", 1), fixed.get("c_max", 1)
    )  # These two refuse bad values.
    if isinstance(fixed.get("n"), numbers.Number | str):
        NStep(fixed["n"])
    return Convention(taken, fixed, ("T", "TN") if layout is None else (layout,))


def declared_kinds(returns: str | Sequence[str]) -> tuple[str, ...]:
    kinds = tuple(returns.replace(",", " ").split() if isinstance(returns, str) else returns)
    if not set(kinds) <= {*KINDS, SKIP} or not set(kinds) - {SKIP}:
        raise ValueError(f"returns must list some of {', '.join(KINDS)}, or {SKIP} to skip; got {returns!r}")
    return kinds


def adapt(subject: Subject, framework: str | None, guess: bool) -> tuple[Subject, list[Outcome], list[str]]:
    """Find array types that the function accepts. Also gives the calls that did so, and notes on refusals.

    A layout that the function refuses outright is a limit, not a fault, as long as it takes another.
    With `guess`, the roles were only read from names, and may be revised.
    """
    first: tuple[Subject, list[Outcome], list[str]] | None = None
    for convention in _candidates(subject.convention, framework, guess):
        candidate = replace(subject, convention=convention)
        trials = {layout: candidate(trial_case(convention, layout)) for layout in convention.layouts}
        first = first or (candidate, list(trials.values()), [])
        if all(outcome.failure for outcome in trials.values()):
            continue
        refused = {
            layout: outcome.detail
            for layout, outcome in trials.items()
            if outcome.failure == "raises" or (layout == "T" and outcome.failure)
        }
        layouts = tuple(layout for layout in trials if layout not in refused)
        notes = [f"Not audited on [{', '.join(layout)}] arrays: {why}" for layout, why in refused.items()]
        adapted = replace(subject, convention=replace(convention, layouts=layouts))
        return adapted, [trials[layout] for layout in layouts], notes
    assert first is not None
    return first


def trial_case(convention: Convention, layout: str) -> Case:
    """An ordinary input, with values so large that targets cannot be taken for advantages."""
    endings = np.zeros((10, 1 if layout == "T" else 3), int)
    endings[2], endings[6] = 1, 2
    case = random_case(np.random.default_rng(0), endings, gamma=0.9, lam=0.5, n=2, flat=layout == "T")
    return convention.admit(case.but(values=case.values + 10, next_values=case.next_values + 10))


def guess_kinds(subject: Subject, trial: Outcome) -> tuple[str, ...]:
    """What each result is. A lone result is an advantage unless the function's name or arguments say no."""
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
        may_be_targets = convention.is_off_policy or re.search("returns?$|targets?$", name)
        options = [(kind,) for kind in advantages + ["targets"] * bool(may_be_targets)]

    def distance(kinds: tuple[str, ...]) -> float:
        expected = (forward(Reading.of(trial.case), kind) for kind in kinds)
        return sum(float(np.median(np.abs(a - b))) for a, b in zip(trial.outputs, expected, strict=False))

    return min(options, key=distance)


def name_of(fn: Any) -> str:
    return str(getattr(getattr(fn, "func", fn), "__name__", type(fn).__name__))


def _candidates(convention: Convention, framework: str | None, guess: bool) -> Iterator[Convention]:
    if framework is not None and (framework not in FRAMEWORKS or not find_spec(framework)):
        raise ValueError(
            f"framework must be one of {', '.join(FRAMEWORKS)}, and installed; got {framework!r}"
        )
    for name in [framework] if framework else FRAMEWORKS:
        if framework or name in sys.modules:  # Code that has not imported torch does not want tensors.
            dtypes = ("float64", "float32") if name == "numpy" else ("float32", "float64")
            readings = _readings(convention) if guess else [convention.arguments]
            for dtype, arguments in product(dtypes, readings):
                for flag_dtype in ("bool", dtype):
                    yield replace(
                        convention, arguments=arguments, framework=name, dtype=dtype, flag_dtype=flag_dtype
                    )


def _readings(convention: Convention) -> list[tuple[Argument, ...]]:
    """`next_value` often means the one after the rollout, and `values` often has T + 1 rows."""
    arguments = convention.arguments

    def recast(old: str, new: str) -> tuple[Argument, ...]:
        return tuple(a._replace(role=new) if a.role == old else a for a in arguments)

    if not convention.roles & {"next_values", "last_value"}:
        return [arguments, recast("values", "values_and_last")]
    keyword = next((a.keyword for a in arguments if a.role == "next_values"), None)
    if keyword is None:
        return [arguments]
    plural_values = any(a.role == "values" and (a.keyword or "").endswith("s") for a in arguments)
    readings = [arguments, recast("next_values", "last_value")]
    return readings[::-1] if plural_values and not keyword.endswith("s") else readings
