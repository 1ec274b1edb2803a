"""Put the probes to a function, and keep the smallest evidence of each thing that is wrong with it."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mdp_lab.auditing import probes
from mdp_lab.auditing.cases import Case, side_by_side
from mdp_lab.auditing.definition import tolerance
from mdp_lab.auditing.explanations import Explanation, explain
from mdp_lab.auditing.subject import Outcome, Subject

# CPU seconds. After such a call, a longer rollout could take minutes or gigabytes.
SLOW_CALL, SLOW_QUADRATIC_CALL = 0.5, 0.1
VECTORISED = 0.02  # CPU seconds for all the wide probes, which a Python loop over columns cannot match.
ALWAYS_STEPS = 300  # Rollouts up to this length are tried however slow the function is.
MOST_COLUMNS = 200  # Of one wide probe, for a function that takes them one at a time.

Charge = tuple[str, int]  # The name of a fault, and the output that shows it.


class Inquiry:
    """`evidence` maps each charge to the smallest call that supports it."""

    def __init__(self, subject: Subject, kinds: Sequence[str], trials: Sequence[Outcome]) -> None:
        self.subject, self.kinds = subject, kinds
        self.evidence: dict[Charge, Outcome] = {}
        self.notes: dict[str, str] = {}
        self.shapes: list[tuple[int, int]] = []
        self.repeated: Outcome | None = None  # A later call that contradicts the evidence of `keeps-state`.
        unmasked = probes.unmasked_probes() if subject.convention.is_token_level else ()
        self._core = list(self._calls([*probes.core_probes(), *unmasked]))
        self._early = [*trials, *self._core]
        self.explanations = [explain(kind, self._core, index) for index, kind in enumerate(kinds)]

    @property
    def is_explained(self) -> bool:
        """Whether known faults account for some output on every core probe that gave one."""
        answered = [outcome for outcome in self._core if outcome.outputs]
        accounts = enumerate(self.explanations)
        return bool(answered) and any(all(e.fits(outcome, i) for outcome in answered) for i, e in accounts)

    def run(self, thoroughly: bool = True) -> None:
        for outcome in self._early:
            self._record(outcome)
        if thoroughly:
            for outcome in self._calls(probes.small_probes()):
                self._record(outcome)
            self._try_large_inputs()
        self._repeat(
            [*self._early, *(o for o in self.evidence.values() if o.case.rewards.size <= ALWAYS_STEPS)]
        )

    def _try_large_inputs(self) -> None:
        wide = list(self._while_patient(self._calls(probes.wide_probes())))
        for outcome in wide:
            self._record(outcome)
        is_vectorised = sum(outcome.seconds for outcome in wide) < VECTORISED
        if is_vectorised and self.subject.convention.takes_columns and not self._is_settled:
            for outcome in self._while_patient(self._calls(probes.large_probes())):
                self._record(outcome)
        self._try_long_rollouts()

    def _while_patient(self, calls: Iterator[Outcome]) -> Iterator[Outcome]:
        while not self.subject.patience.is_half_gone:
            if (outcome := next(calls, None)) is None:
                return
            yield outcome
        self.notes["time"] = "Not audited on the largest inputs, since half of `timeout` had gone."

    def charges(self, outcome: Outcome, only: str | None = None) -> Iterator[Charge]:
        """What this call shows. Of the known faults, look for those not yet seen in less, or `only` one."""
        if outcome.changed:
            yield "changes-inputs", 0
        if outcome.failure and outcome.failure != "overdue":
            yield self._excused(outcome, 0) or outcome.failure, 0
        for index, (output, explanation) in enumerate(zip(outcome.outputs, self.explanations, strict=False)):
            truth = Explanation(explanation.kind)
            if not explanation.fits(outcome, index):
                if not (explanation.names and truth.fits(outcome, index)):
                    name = "unknown" if np.isfinite(output).all() else "not-finite"
                    yield self._excused(outcome, index) or name, index
                continue
            for name in explanation.names:
                is_sought = name == only if only else self._is_smallest((name, index), outcome)
                simpler = explanation.without(name), truth
                if is_sought and not any(account.fits(outcome, index) for account in simpler):
                    yield name, index

    def _excused(self, outcome: Outcome, index: int) -> str | None:
        """The caution, if the same input is fine with float rewards, or in a batch of two."""
        case, convention = outcome.case, self.subject.convention

        def is_fine(candidate: Case) -> bool:
            other = self.subject(convention.admit(candidate))
            return len(other.outputs) == len(self.kinds) and self.explanations[index].fits(other, index)

        if (case.reward_dtype or "").startswith("int") and is_fine(case := case.but(reward_dtype=None)):
            return "integer-output"
        is_loud = bool(outcome.failure) or not np.isfinite(outcome.outputs[index]).all()
        is_alone, doubled = case.kept.sum() == 1, case
        is_narrow = case.columns == 1 and (not case.flat or (is_alone and not is_loud))
        if widens := is_narrow and convention.takes_columns:
            doubled = side_by_side([case.scaled(-1), case])
        if (is_alone or case.steps == 1) if is_loud else (is_alone and not widens):
            doubled = doubled.take(np.repeat(np.arange(case.steps), 2), axis=0)
            doubled = doubled.but(rewards=doubled.rewards * np.resize([-1, 1], (doubled.steps, 1)))
        return "batch-of-one" if doubled is not case and is_fine(doubled) else None

    def _calls(self, cases: Iterable[Case]) -> Iterator[Outcome]:
        convention = self.subject.convention
        for case in cases:
            parts = [case]
            if not convention.takes_columns:
                stride = 1 + case.columns // MOST_COLUMNS
                parts = [case.take([column], axis=1) for column in range(0, case.columns, stride)]
            for part in parts:
                if self.subject.patience.ran_out:
                    return
                outcome = self.subject(convention.admit(part))
                if outcome.outputs and len(outcome.outputs) != len(self.kinds):
                    outcome.detail = f"it returned {len(outcome.outputs)} arrays, not {len(self.kinds)}"
                    outcome.failure, outcome.outputs = "wrong-shape", []
                yield outcome

    def _record(self, outcome: Outcome) -> None:
        case, usual = outcome.case, self.subject.convention.dtype
        dtypes = case.dtype or usual, case.reward_dtype or case.dtype or usual
        if outcome.failure == "raises" and dtypes != (usual, usual):
            # To refuse a type aloud is a limit. What goes wrong in silence is a fault.
            plain = self.subject(case.but(dtype=None, reward_dtype=None))
            if not plain.failure:
                self.notes.setdefault(
                    outcome.detail,
                    f"Not audited on {dtypes[1]} rewards with {dtypes[0]} values: {outcome.detail}",
                )
            outcome = plain
        if outcome.failure == "overdue":
            return
        self.shapes.append((case.steps, case.columns))
        for charge in self.charges(outcome):
            if self._is_smallest(charge, outcome):
                self.evidence[charge] = outcome

    @property
    def _is_settled(self) -> bool:
        """Whether larger probes could add nothing: all that they can find is `unknown`."""
        return any(name == "unknown" for name, _ in self.evidence)

    def _is_smallest(self, charge: Charge, outcome: Outcome) -> bool:
        held = self.evidence.get(charge)
        return held is None or outcome.case.rewards.size < held.case.rewards.size

    def _try_long_rollouts(self) -> None:
        is_slow, reached, early_pace = False, 0, 0.0
        for case in probes.long_probes():
            if self._is_settled:
                return
            if is_slow and case.steps > max(reached, ALWAYS_STEPS):
                self.notes["long"] = f"Not audited beyond {reached} steps: the function is slow."
                return
            for outcome in self._while_patient(self._calls([case])):
                if outcome.exhausted and case.steps > ALWAYS_STEPS:
                    self.notes["long"] = f"Not audited on {case.steps} steps or more: {outcome.detail}"
                    return
                self._record(outcome)
                pace, reached = outcome.seconds / case.steps, case.steps
                early_pace = max(early_pace, pace) if case.steps <= ALWAYS_STEPS else early_pace
                is_slow |= outcome.seconds > (SLOW_QUADRATIC_CALL if pace > 2.5 * early_pace else SLOW_CALL)

    def _repeat(self, earlier: Sequence[Outcome]) -> None:
        """Ask again, now that other calls have come between."""
        for before in sorted(earlier, key=lambda outcome: outcome.case.rewards.size):
            after = self.subject(before.case)
            for index, (old, new) in enumerate(zip(before.outputs, after.outputs, strict=False)):
                allowed = 2 * tolerance(before.case, np.nan_to_num(old), before.precision, "reward_to_go")
                if not np.allclose(old, new, rtol=0, atol=min(allowed, 1e300), equal_nan=True):
                    was_right = Explanation(self.kinds[index]).fits(before, index)
                    self.evidence["keeps-state", index] = after if was_right else before
                    self.repeated = before if was_right else after
                    return
