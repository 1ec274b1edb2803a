"""What can still be said about a fault that has no name."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdp_lab.auditing.adapters import trial_case
from mdp_lab.auditing.cases import NUMBERS, Case
from mdp_lab.auditing.definition import KINDS, tolerance
from mdp_lab.auditing.explanations import Explanation
from mdp_lab.auditing.subject import Outcome, Subject


def clues(subject: Subject, explanation: Explanation, outcome: Outcome, index: int) -> Iterator[str]:
    """Sentences about output `index` of a call on a shrunken input, which `explanation` does not fit."""
    case, convention = outcome.case, subject.convention

    def passes(candidate: Case, by: Subject = subject, account: Explanation = explanation) -> bool:
        result = by(by.convention.admit(candidate))
        return bool(result.outputs) and account.fits(result, index)

    if case.steps > 3:
        yield f"It took {case.steps} steps to show: look for a window, a chunk, a fixed size or an underflow."
    if case.columns > 1:
        yield f"It took {case.columns} columns to show: each must be treated on its own, and all alike."
        if "T" in convention.layouts:
            yield 'If the function is meant for one column only, declare layout="T".'
    if case.dtype or case.reward_dtype:
        yield "It depends on the dtypes."
    for name in ("gamma", "lam"):
        if getattr(case, name) != 0.5 and passes(case.but(**{name: 0.5})):
            yield f"It depends on {name}: the same input passes with {name} = 0.5."
    if "lam" not in convention.roles and case.lam == 1 and case.n is None:
        yield "It takes no lam, so it is held to lam = 1. If it has another built in, declare that."
    trial = trial_case(convention, convention.layouts[0])
    if trial.lam != 1 and passes(trial.but(lam=1.0)):
        as_given, at_one = subject(trial), subject(trial.but(lam=1.0))
        if as_given.outputs and np.array_equal(as_given.outputs[index], at_one.outputs[index]):
            yield "It ignores lam. If that is meant, as in n-step or Monte Carlo returns, declare lam=1."
    for kind in KINDS[:2]:
        if kind != explanation.kind and passes(trial, account=Explanation(kind)):
            yield f'The output matches the {kind}. If that is meant, declare returns="{kind}".'
    if convention.layouts[-1] == "TN":
        batch_major = replace(subject, convention=replace(convention, layouts=("NT",)))
        trial = trial_case(convention, "TN")
        if not passes(trial) and passes(trial, by=batch_major):
            yield 'It is right if time is the last axis. If that is meant, declare layout="NT".'
    if not is_linear(subject, outcome, index):
        yield "It is not linear in rewards and values: look for a clip, a rounding, a constant or a branch."
    else:
        yield from _wrong_weights(subject, explanation, outcome, index)


def is_linear(subject: Subject, outcome: Outcome, index: int) -> bool:
    """Whether the output follows when every number is shrunk, enlarged or negated."""
    for factor in (-1, 2.0**-8, 8) if outcome.case.reward_dtype is None else (-1, 8):
        other = subject(outcome.case.scaled(factor))
        expected = factor * outcome.outputs[index]
        allowed = 2 * tolerance(other.case, expected, other.precision, "reward_to_go")
        if other.failure or not (np.abs(other.outputs[index] - expected) <= allowed).all():
            return False
    return True


def _wrong_weights(subject: Subject, explanation: Explanation, outcome: Outcome, index: int) -> Iterator[str]:
    """Recover the coefficient of each input that is left, by passing it alone."""
    case = outcome.case
    inputs = [(name, tuple(place)) for name in NUMBERS for place in np.argwhere(getattr(case, name))]
    for name, place in inputs if len(inputs) <= 6 else []:
        unit = np.zeros_like(case.rewards)
        unit[place] = 1
        alone = subject(subject.convention.admit(case.scaled(0).but(**{name: unit})))
        if alone.outputs and not explanation.fits(alone, index):
            expected, actual = explanation.predict(alone.case), alone.outputs[index]
            worst = np.unravel_index(np.argmax(np.abs(actual - expected)), actual.shape)
            source, target = (f"step {t}" + f" of column {n}" * (case.columns > 1) for t, n in (place, worst))
            yield (
                f"The output at {target} gives {name} at {source} a weight of {actual[worst]:.9g}, "
                f"where {expected[worst]:.9g} is due."
            )
