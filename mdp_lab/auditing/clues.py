"""What can still be said about a fault that has no name."""

from collections.abc import Iterator

import numpy as np

from mdp_lab.auditing.adapters import trial_case
from mdp_lab.auditing.cases import Case
from mdp_lab.auditing.definition import KINDS, tolerance
from mdp_lab.auditing.explanations import Explanation
from mdp_lab.auditing.subject import Outcome, Subject


def clues(subject: Subject, explanation: Explanation, outcome: Outcome, index: int) -> Iterator[str]:
    """Sentences about output `index` of a call on a shrunken input, which `explanation` does not fit."""
    case, convention = outcome.case, subject.convention

    def passes(candidate: Case, account: Explanation = explanation) -> bool:
        result = subject(convention.admit(candidate))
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
    if case.masked is not None and case.masked.any():
        yield "It took a masked token to show."
    if (case.ratios != 1).any() and passes(case.but(ratios=np.ones_like(case.ratios))):
        yield "It depends on the ratios: look at which step's is used, and at the clips."
    trial = trial_case(convention, convention.layouts[0])
    for kind in KINDS[:2]:
        if kind != explanation.kind and passes(trial, account=Explanation(kind)):
            yield f'The output matches the {kind}. If that is meant, declare returns="{kind}".'
    if not is_linear(subject, outcome, index):
        yield "It is not linear in rewards and values: look for a clip, a rounding, a constant or a branch."
    else:
        yield from _wrong_weights(subject, explanation, outcome, index)


def ignores_lam(subject: Subject, index: int) -> bool:
    """Whether the function takes lam, and gives the same output, which is not 0, for two values of it."""
    convention = subject.convention
    if "lam" in convention.fixed or convention.is_one_step:
        return False
    trial = trial_case(convention, convention.layouts[0])
    one, other = (subject(trial.but(lam=lam)).outputs[index:][:1] for lam in (0.3, 0.7))
    return bool(np.any(one)) and np.array_equal(one, other)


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
    inputs = [(name, tuple(place)) for name, array in case.numbers.items() for place in np.argwhere(array)]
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
