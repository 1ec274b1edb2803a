"""An experiment on a user's estimator: do a step's terms depend on that step alone?

If not, its result on a table of outcomes says nothing about its result on a batch of samples.
"""

from contextlib import suppress
from dataclasses import dataclass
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
    for method in METHODS:
        if getattr(kind, method) is getattr(Estimator, method):
            continue
        name, expected = f"{kind.__name__}.{method}", _terms(estimator, method, step)
        if not np.array_equal(_terms(estimator, method, step), expected, equal_nan=True):
            raise ValueError(
                f"{name} gives another result on a second call with the same steps. "
                "An estimator must keep no state and draw no random numbers."
            )
        trial = _Trial(estimator, method, step)
        if trial.changes_in_parts(rows, expected) or trial.changes_among_strangers(rows, expected):
            raise ValueError(
                f"{name} does not work step by step: a step's result changes with the other steps in the "
                "batch, or with their order. Use no mean, spread or maximum over steps, and no neighbour."
            )


@dataclass(frozen=True)
class _Trial:
    """One method, on other batches. `rows` are [4, steps], as in a `Step`."""

    estimator: Estimator
    method: str
    step: Step

    def changes_in_parts(self, rows: Floats, expected: Floats) -> bool:
        """Shuffled, halved, and alone."""
        shuffled = np.random.default_rng(0).permutation(rows.shape[1])
        parts = shuffled, shuffled[: len(shuffled) // 2 + 1], rows[0].argmin()[None], rows[0].argmax()[None]
        try:
            return any(self._differs(self._on(rows[:, x], x), expected[:, x], rows[:, x]) for x in parts)
        except (ValueError, IndexError):  # It needs the batch's own shape.
            return True

    def changes_among_strangers(self, rows: Floats, expected: Floats) -> bool:
        """Those are larger and smaller than the real steps, and have no ties to hide a quantile behind."""
        rng = np.random.default_rng(0)
        strangers = rng.normal(size=(4, STRANGERS)) * 4 * (np.abs(rows).max(axis=1, keepdims=True) + 1)
        strangers[3] = np.abs(strangers[3])
        strangers, few = strangers.astype(rows.dtype), rng.permutation(rows.shape[1])[:STRANGERS]
        with suppress(ValueError, LookupError, AssertionError):  # It may refuse steps that never occur.
            mixed, borrowed = np.hstack([strangers, rows[:, few]]), np.resize(few, STRANGERS)
            apart = np.hstack([self._on(strangers, borrowed), expected[:, few]])
            return self._differs(self._on(mixed, np.append(borrowed, few)), apart, mixed)
        return False

    def _on(self, rows: Floats, steps: Ints) -> Floats:
        """The terms of `rows`, at the states of these real `steps`."""
        reward, value, next_value, ratio = read_only(rows)
        places = (
            None if at is None else np.take(at, steps) for at in (self.step.state, self.step.next_state)
        )
        with np.errstate(all="ignore"):
            step = Step(reward, value, next_value, self.step.gamma, ratio, *places)
            return _terms(self.estimator, self.method, step)

    def _differs(self, found: Floats, expected: Floats, rows: Floats) -> bool:
        slack = AGREEMENT * np.abs(expected)
        # Only c is a difference of rewards and values.
        slack[0] += 16 * np.finfo(self.step.reward.dtype).eps * np.abs(rows[:3]).max(axis=0)
        with np.errstate(invalid="ignore"):
            # A term that is not finite gets a message of its own, from whoever uses it.
            return bool((~(np.abs(found - expected) <= slack) & np.isfinite(expected)).any())


def _terms(estimator: Estimator, method: str, step: Step) -> Floats:
    """What the method returns, [terms, steps]."""
    given: Any = getattr(estimator, method)(step)
    is_weight = method == "first_weight"
    with reading_terms(estimator, "from first_weight") if is_weight else reading_terms(estimator):
        terms = np.empty((1 if is_weight else 2, *step.reward.shape))
        for index, term in zip(range(len(terms)), [given] if is_weight else given, strict=True):
            terms[index] = term
    return terms.reshape(len(terms), -1)
