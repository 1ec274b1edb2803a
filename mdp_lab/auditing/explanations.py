"""Find the fewest known faults that account for a function's outputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from mdp_lab.arrays import Bools, Floats
from mdp_lab.auditing.cases import Case, side_by_side
from mdp_lab.auditing.definition import Precision, Reading, forward, tolerance
from mdp_lab.auditing.edits import EDITS, Edit
from mdp_lab.auditing.subject import Outcome

MOST_FAULTS = 4
BEAM = 6
LEAST_SUPPORT = 8  # Outputs that a fault must account for to be named beside an unknown one.
_PLACE = {edit: place for place, edit in enumerate(EDITS)}


@dataclass(frozen=True)
class Explanation:
    """An account of one output. With only a `kind`, it is the truth."""

    kind: str
    edits: tuple[Edit, ...] = ()
    centred: bool = False
    scaled: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(edit.name for edit in self.edits) + ("normalised",) * (self.centred or self.scaled)

    def without(self, name: str) -> "Explanation":
        if name == "normalised":
            return replace(self, centred=False, scaled=False)
        return replace(self, edits=tuple(edit for edit in self.edits if edit.name != name))

    def predict(self, case: Case) -> Floats:
        """The output before any normalising."""
        reading = Reading.of(case)
        for edit in self.edits:
            edit.apply(reading)
        return forward(reading, self.kind)

    def fits(self, outcome: Outcome, index: int) -> bool:
        """Whether it gives output `index` of this call, normalised as a whole or column by column."""
        axes = (None, 0) if self.centred or self.scaled else (None,)
        actual = outcome.outputs[index]
        return any(self.agreement(outcome.case, actual, outcome.precision, axis).all() for axis in axes)

    def agreement(self, case: Case, actual: Floats, precision: Precision, axis: int | None = 0) -> Bools:
        expected = self.predict(case)
        kind = "reward_to_go" if {"monte-carlo-targets", "lambda-ignored"} & {*self.names} else self.kind
        allowed: Floats | float = tolerance(case, expected, precision, kind)
        kept = True if case.masked is None else case.kept
        if self.centred:
            expected, actual = (
                kept * (x - x.mean(axis, keepdims=True, where=kept)) for x in (expected, actual)
            )
            allowed = 2 * allowed
        if self.scaled:  # Rescaling the actual output too removes whatever epsilon its divisor had.
            size, actual_size = (np.sqrt((x**2).mean(axis, keepdims=True)) for x in (expected, actual))
            actual = actual * size / np.maximum(actual_size, 1e-300)
            allowed = 4 * allowed
        return np.asarray((np.abs(actual - expected) <= allowed) | np.isinf(allowed))


def explain(kind: str, core: Sequence[Outcome], index: int) -> Explanation:
    """The best account of output `index` on the core probes, by a beam search over sets of edits."""
    usable = [outcome for outcome in core if outcome.outputs and np.isfinite(outcome.outputs[index]).all()]
    if not usable or len(usable) < len(core) / 4:
        return Explanation(kind)
    case = side_by_side([outcome.case for outcome in usable])
    actual = np.hstack([outcome.outputs[index] for outcome in usable])

    def agreement(explanation: Explanation) -> Bools:
        return explanation.agreement(case, actual, usable[0].precision)

    whole = case.kept.all(axis=0)
    start = Explanation(kind, (), *normalisation(actual[:, whole])) if whole.any() else Explanation(kind)
    return fewest_faults(start, case, agreement)


def fewest_faults(
    start: Explanation, case: Case, agreement: Callable[[Explanation], Bools], most: int = MOST_FAULTS
) -> Explanation:
    """Add up to `most` edits that suit `case`, until `agreement` holds for every output or stops gaining."""

    def is_supported(explanation: Explanation) -> bool:
        """Each of its faults accounts for many outputs and spoils none, and many are right without it."""
        with_all = agreement(explanation)
        return all(
            min((with_all & ~rest).sum(), rest.sum()) >= LEAST_SUPPORT and (with_all >= rest).all()
            for rest in (agreement(explanation.without(edit.name)) for edit in explanation.edits)
        )

    def pruned(explanation: Explanation) -> Explanation:
        """Without faults that only undo each other, and so each seem to be needed."""
        edits, hits = explanation.edits, agreement(explanation).sum()
        fewer = (
            replace(explanation, edits=kept)
            for size in range(len(edits) - 1)
            for kept in combinations(edits, size)
        )
        slack = 0 if hits == agreement(start).size else LEAST_SUPPORT - 1
        return next((part for part in fewer if agreement(part).sum() >= hits - slack), explanation)

    best, kind = start, start.kind
    edits = [e for e in EDITS if e.suits(case) and (kind == "targets" or e.name != "monte-carlo-targets")]
    level, fewest = [best], np.inf
    for depth in range(most + 1):
        misses = {explanation: int((~agreement(explanation)).sum()) for explanation in level}
        # Merged flags can stand in for half of many a pair, so among equals they come last.
        ranked = sorted(level, key=lambda e: (misses[e], "truncation-as-termination" in e.names))
        if misses[ranked[0]] == 0:
            return pruned(ranked[0])
        if misses[ranked[0]] >= fewest and depth > 1:  # Of two faults at one step, neither helps alone.
            break
        fewest = misses[ranked[0]]
        if is_supported(found := pruned(ranked[0])) and agreement(found).sum() >= agreement(best).sum():
            best = found
        level = list(dict.fromkeys(_extensions(ranked, edits)))
    return best


def _extensions(ranked: Sequence[Explanation], edits: Sequence[Edit]) -> Iterator[Explanation]:
    """One more fault on each of the best few sets of names."""
    best_variant = {explanation.names: explanation for explanation in reversed(ranked)}
    for names in list(dict.fromkeys(explanation.names for explanation in ranked))[:BEAM]:
        explanation = best_variant[names]
        for edit in edits:
            if edit.name not in names:
                yield replace(
                    explanation, edits=tuple(sorted((*explanation.edits, edit), key=_PLACE.__getitem__))
                )


def normalisation(actual: Floats) -> tuple[bool, bool]:
    """Whether every column, each from a call of its own, has mean 0, and whether each has deviation 1."""
    deviation = actual.std(axis=0)
    centred = bool((np.abs(actual.mean(axis=0)) < 0.01 * deviation).all())
    spreads = deviation, actual.std(axis=0, ddof=1), np.sqrt((actual**2).mean(axis=0))
    return centred, any(bool((np.abs(spread - 1) < 0.01).all()) for spread in spreads)
