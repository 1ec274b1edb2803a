"""An experiment on a user's estimator: do a step's terms depend on that step alone?

If not, its result on a table of outcomes says nothing about its result on a batch of samples.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats, Ints, read_only
from mdp_lab.estimators.descriptions import Estimator, Step, reading_terms

METHODS = ("rest", "first", "target", "first_weight")
AGREEMENT = 1e-6  # Relative. A float32 function may round differently in a batch of another size.
STRANGERS = 16  # Made-up steps, set beside the real ones.


def require_stepwise(estimator: Estimator, step: Step) -> None:
    """Refuse an estimator whose terms for these steps change with the batch, or on a second call."""
    kind = type(estimator)
    if estimator.is_built_in or not np.size(step.reward):
        return
    rows = np.reshape(np.broadcast_arrays(step.reward, step.value, step.next_value, step.ratio), (4, -1))
    rounding = 16 * np.finfo(step.reward.dtype).eps * np.abs(rows[:3]).max(axis=0)
    for method in METHODS:
        if getattr(kind, method) is getattr(Estimator, method):
            continue
        name, expected = f"{kind.__name__}.{method}", _terms(estimator, method, step)
        if not np.array_equal(_terms(estimator, method, step), expected, equal_nan=True):
            raise ValueError(
                f"{name} gives another result on a second call with the same steps. "
                "An estimator must keep no state and draw no random numbers."
            )
        slack = AGREEMENT * np.abs(expected)
        slack[0] += rounding  # Only c is a difference of rewards and values.
        for chosen, found in _in_other_batches(estimator, method, rows, step.gamma):
            with np.errstate(invalid="ignore"):
                differs = ~(np.abs(found - expected[:, chosen]) <= slack[:, chosen])
            # A term that is not finite gets a message of its own, from whoever uses it.
            if (differs & np.isfinite(expected[:, chosen])).any():
                raise ValueError(
                    f"{name} does not work step by step: a step's result changes with the other steps in the "
                    "batch, or with their order. Use no mean, spread or maximum over steps, and no neighbour."
                )


def _in_other_batches(
    estimator: Estimator, method: str, rows: Floats, gamma: float
) -> Iterator[tuple[Ints, Floats]]:
    """Some of the steps and their terms: alone, shuffled, and among steps that are larger and smaller."""

    def terms(batch: Floats) -> Floats:
        reward, value, next_value, ratio = read_only(batch)
        with np.errstate(all="ignore"):
            return _terms(estimator, method, Step(reward, value, next_value, gamma, ratio))

    rng = np.random.default_rng(0)
    shuffled = rng.permutation(rows.shape[1])
    half = shuffled[: len(shuffled) // 2 + 1]
    for chosen in shuffled, half, rows[0].argmin()[None], rows[0].argmax()[None]:
        try:
            yield chosen, terms(rows[:, chosen])
        except (ValueError, IndexError):  # It needs the batch's own shape.
            yield chosen, np.full((1, len(chosen)), np.nan)
    strangers = rng.normal(size=(4, STRANGERS)) * 4 * (np.abs(rows).max(axis=1, keepdims=True) + 1)
    strangers[3] = np.abs(strangers[3])
    few = shuffled[:STRANGERS]
    with suppress(ValueError, LookupError, AssertionError):  # It is free to refuse steps that never occur.
        yield few, terms(np.hstack([strangers.astype(rows.dtype), rows[:, few]]))[:, STRANGERS:]


def _terms(estimator: Estimator, method: str, step: Step) -> Floats:
    """What the method returns, [terms, steps]."""
    given: Any = getattr(estimator, method)(step)
    is_weight = method == "first_weight"
    with reading_terms(estimator, "from first_weight") if is_weight else reading_terms(estimator):
        terms = np.empty((1 if is_weight else 2, *step.reward.shape))
        for index, term in zip(range(len(terms)), [given] if is_weight else given, strict=True):
            terms[index] = term
    return terms.reshape(len(terms), -1)
