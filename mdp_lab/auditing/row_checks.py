"""Compare stored rows with the script."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdp_lab.auditing.rows import Row
from mdp_lab.auditing.scripted import Moment

Flags = tuple[bool, bool]
_UNFILLED = (
    "Some rows hold only zeros. If the buffer is not full, return the filled rows, or mark them `valid`."
)
_RESHAPED = "The rewards are not the environment's own. Turn off any scaling, clipping or summing of them."


class Mismatch(NamedTuple):
    name: str
    row: Row
    field: str
    expected: Any
    actual: Any
    doubt: str = ""  # Why it may be meant, and what to do then.


class Step(NamedTuple):
    """A valid row that starts at a real step of the script, and the row stored after it."""

    row: Row
    moment: Moment
    after: Row | None  # None at the end of the batch, and if the rows are in no order.
    next_valid: Row | None

    @property
    def is_cut(self) -> bool:
        """Whether the collector left the episode here, which it may mark as a truncation."""
        return self.next_valid is None or self.next_valid.moment != self.moment.following

    @property
    def next_observation(self) -> NDArray[Any] | None:
        """What the learner bootstraps from: the stored next observation, or else the next row's."""
        if self.row.next_observation is not None:
            return self.row.next_observation
        return None if self.after is None else np.asarray(self.after.stored["observations"])


_WRONG_FLAGS: dict[str, Callable[[Moment], Flags]] = {
    "truncation-as-termination": lambda m: (any(m.flags), False),
    "truncation-overrides-termination": lambda m: (m.flags == (True, False), m.flags[1]),
    "truncation-ignored": lambda m: (m.flags[0], False),
    "termination-ignored": lambda m: (False, m.flags[1]),
    "termination-bootstraps": lambda m: (False, any(m.flags)),
    "flags-swapped": lambda m: m.flags[::-1],
}


def mismatches(columns: Sequence[Sequence[Row]], ordered: bool) -> Iterator[Mismatch]:
    rows = [row for column in columns for row in column if row.valid]
    if misplaced := _shifted_observations(rows) or _aliased_observations(rows):
        yield misplaced  # Every other field would seem wrong too.
        return
    is_unfilled = any(
        len(c) > 1 and not np.any([row.stored["observations"] for row in c[-2:]]) for c in columns
    )
    for row in rows:
        if is_unfilled and not row.stored["observations"].any():
            yield Mismatch("unknown", row, "observation", "a step", row.stored["observations"], _UNFILLED)
        else:
            yield from _not_a_step(row)
    steps = real_steps(columns, ordered)
    yield from _rewards(steps)
    yield from _flags(steps)
    yield from _next_observations(steps)
    yield from _actions(steps)
    yield from _gaps(steps)


def real_steps(columns: Sequence[Sequence[Row]], ordered: bool) -> list[Step]:
    steps = []
    for column in columns:
        found, after, next_valid = [], None, None
        for row in reversed(column):
            if row.valid and row.moment and row.moment.step < row.moment.length:
                found.append(Step(row, row.moment, after, next_valid))
            if ordered:
                after, next_valid = row, row if row.valid else next_valid
        steps += found[::-1]
    return steps


def _shifted_observations(rows: Sequence[Row]) -> Mismatch | None:
    """Whether each row's reward and flags both belong to the step before."""

    def is_late(row: Row) -> bool:
        if row.moment is None:
            return False
        before = row.moment.preceding
        return row.reward == before.reward and (row.terminated or bool(row.truncated)) == any(before.flags)

    first = rows[0].moment
    if first and all(map(is_late, rows)):
        return Mismatch("observations-shifted", rows[0], "observation", first.preceding, first)
    return None


def _aliased_observations(rows: Sequence[Row]) -> Mismatch | None:
    """Whether many neighbours hold one observation, though their rewards show them to be different steps."""
    pairs = [(a, b) for a, b in pairwise(rows) if a.reward != b.reward and not a.terminated]
    for field in ("observations", "next_observations"):
        same = [
            a
            for a, b in pairs
            if field in a.stored
            and Moment.read(a.stored[field])
            and (a.stored[field] == b.stored[field]).all()
        ]
        if len(same) > len(pairs) / 2:
            found = Moment.read(same[0].stored[field])
            return Mismatch("observations-aliased", same[0], field, "other than the next row's", found)
    return None


def _not_a_step(row: Row) -> Iterator[Mismatch]:
    moment = row.moment
    if moment is None:
        yield Mismatch(
            "unknown", row, "observation", "one that the environment gave", row.stored["observations"]
        )
    elif moment.step >= moment.length:
        if row.reward == moment.reward:
            name = "no-reset"
        else:
            name = "stale-observation" if row.reward == moment.reset.reward else "filler-steps"
        yield Mismatch(name, row, "observation", moment.reset, moment)


def _name(steps: Sequence[Step], theories: Mapping[str, Callable[[Step], bool]]) -> str:
    """The first theory that holds for every step."""
    return next((name for name, holds in theories.items() if all(map(holds, steps))), "unknown")


def _inside(steps: Sequence[Step]) -> list[Step]:
    """The steps with a real step stored on either side: a shift brings in anything at the edges."""
    followed = {id(step.after) for step in steps}
    return [step for step in steps if id(step.row) in followed and not step.is_cut] or list(steps)


def _rewards(steps: Sequence[Step]) -> Iterator[Mismatch]:
    if wrong := next((step for step in steps if step.row.reward != step.moment.reward), None):
        theories: dict[str, Callable[[Step], bool]] = {
            "rewards-shifted": lambda s: (
                s.row.reward in (s.moment.preceding.reward, s.moment.following.reward)
            ),
        }
        name = _name(_inside(steps), theories)
        plain = [step.row.reward == step.moment.reward for step in steps if not any(step.moment.flags)]
        most = max(step.row.reward for step in steps)
        is_clipped = all(step.row.reward == min(step.moment.reward, most) for step in steps)
        doubt = _RESHAPED if name == "unknown" and (is_clipped or sum(plain) < len(plain) / 4) else ""
        yield Mismatch(name, wrong.row, "reward", wrong.moment.reward, wrong.row.reward, doubt)


def _has_flags(step: Step, flags: Flags) -> bool:
    """Termination wins, so `truncated` is free beside it. A lone flag stands for either."""
    row, (terminated, truncated) = step.row, flags
    if row.truncated is None or row.terminated or terminated:
        return row.terminated == terminated and (terminated or not truncated)
    return row.truncated == truncated or (row.truncated and (step.is_cut or row.ends_batch))


def _flags(steps: Sequence[Step]) -> Iterator[Mismatch]:
    def shifted(neighbour: str) -> Callable[[Step], bool]:
        def holds(step: Step) -> bool:
            flags = getattr(step.moment, neighbour).flags
            return _has_flags(step, flags) or _has_flags(step, (any(flags), False))

        return holds

    def reads(wrong: Callable[[Moment], Flags]) -> Callable[[Step], bool]:
        return lambda step: _has_flags(step, wrong(step.moment))

    if wrong := next((step for step in steps if not _has_flags(step, step.moment.flags)), None):
        name = _name(steps, {name: reads(flags) for name, flags in _WRONG_FLAGS.items()})
        if name == "unknown":
            name = _name(
                _inside(steps), {"flags-late": shifted("preceding"), "flags-early": shifted("following")}
            )
        stored = wrong.row.terminated, bool(wrong.row.truncated)
        yield Mismatch(name, wrong.row, "(terminated, truncated)", wrong.moment.flags, stored)


def _next_observations(steps: Sequence[Step]) -> Iterator[Mismatch]:
    for step in steps:
        moment, observation = step.moment, step.next_observation
        is_implied = step.row.next_observation is None
        is_masked = moment.flags[0] or (is_implied and step.row.terminated)
        if observation is None or is_masked or (is_implied and not moment.flags[1]):
            continue
        found = Moment.read(observation)
        if found != moment.successor:
            name = "unknown"
            if moment.flags[1] and found == moment.reset:
                name = "reset-as-next-observation"
            elif found == moment:
                is_only_at_limits = all(
                    any(s.moment.flags)
                    or s.next_observation is None
                    or Moment.read(s.next_observation) != s.moment
                    for s in steps
                )
                name = "truncation-bootstraps-from-current" if is_only_at_limits else name
            yield Mismatch(name, step.row, "next observation", moment.successor, found or observation)


def _actions(steps: Sequence[Step]) -> Iterator[Mismatch]:
    """The observation that a step leads to records the action that was taken."""
    taken = {}
    for step in steps:
        led_to = step.next_observation
        if led_to is not None and led_to[3] >= 0 and Moment.read(led_to) == step.moment.successor:
            taken[id(step.row)] = float(led_to[3])
    known = [step for step in steps if id(step.row) in taken and step.row.action is not None]
    if wrong := next((step for step in known if step.row.action != taken[id(step.row)]), None):
        pairs = [(step.row, step.after) for step in known if step.after and id(step.after) in taken]
        is_early = all(row.action == taken[id(after)] for row, after in pairs)
        is_late = all(after.action == taken[id(row)] for row, after in pairs)
        name = "actions-shifted" if pairs and (is_early or is_late) else "unknown"
        yield Mismatch(name, wrong.row, "action", taken[id(wrong.row)], wrong.row.action)


def _gaps(steps: Sequence[Step]) -> Iterator[Mismatch]:
    for step in steps:
        row, after = step.row, step.next_valid
        if after is None or after.moment is None:
            continue
        is_marked = row.terminated or row.truncated or any(step.moment.flags)
        if (step.is_cut and not is_marked) or after.moment == step.moment:
            yield Mismatch("broken-sequence", row, "next row", step.moment.following, after.moment)
