"""The known faults as edits of the right reading, so that they can be combined and matched."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from mdp_lab.arrays import Bools
from mdp_lab.auditing.definition import Reading


class Edit(NamedTuple):
    """One way to commit the fault `name`."""

    name: str
    apply: Callable[[Reading], None]


def shift_flags(
    reading: Reading, by: int, edge: str = "clear", merged: bool = False, following: bool = False
) -> None:
    """Step t takes the flags of step t - by. `edge` says what the ends of the rollout take instead."""

    def shifted(flags: Bools) -> Bools:
        moved, vacated = np.roll(flags, by, axis=0), 0 if by > 0 else -1
        if edge != "wrap":
            moved[vacated] = flags[vacated] if edge == "own" else False
        if edge == "last":
            moved[-1] = flags[-1]
        return moved

    if merged:
        _truncation_as_termination(reading)
    if following:
        reading.next_values = reading.case.following_values
    reading.set_flags(shifted(reading.terminated), shifted(reading.truncated))


def _truncation_as_termination(reading: Reading) -> None:
    reading.set_flags(reading.terminated | reading.truncated, reading.truncated)


def _truncation_overrides(reading: Reading) -> None:
    reading.set_flags(reading.terminated & ~reading.truncated, reading.truncated)


def _swap_flags(reading: Reading) -> None:
    reading.set_flags(reading.truncated, reading.terminated)


def _bootstrap_from_reset(reading: Reading, edge: str) -> None:
    """`edge` is what the last step reads, where values[t + 1] is past the end."""
    case = reading.case
    edges = {"wrap": case.values[0], "own": case.values[-1], "clear": 0, "next": case.next_values[-1]}
    following = case.following_values
    following[-1] = edges[edge]
    reading.next_values = np.where(reading.truncated, following, reading.next_values)


def _bootstrap_from(reading: Reading, source: str, flag: str) -> None:
    wrong = getattr(reading.case, source)
    reading.next_values = np.where(getattr(reading, flag), wrong, reading.next_values)


def _ignore(reading: Reading, flag: str, source: str) -> None:
    _bootstrap_from(reading, source, flag)
    reading.set_flags(reading.terminated & (flag != "terminated"), reading.truncated & (flag != "truncated"))


def _cross_truncation(reading: Reading) -> None:
    reading.carries = reading.carries | ~reading.terminated


def _cross_termination(reading: Reading, also_if_truncated: bool) -> None:
    reading.carries = reading.carries | (reading.terminated & (also_if_truncated | ~reading.truncated))


def _termination_bootstraps(reading: Reading, source: str) -> None:
    _bootstrap_from(reading, source, "terminated")
    reading.bootstraps = np.ones_like(reading.bootstraps)


def _mask_baseline(reading: Reading) -> None:
    reading.baseline = np.where(reading.terminated, 0, reading.baseline)


def _last_step(reading: Reading, unless_truncated: bool = False) -> Bools:
    last = np.zeros_like(reading.carries)
    last[-1] = ~reading.truncated[-1] if unless_truncated else True
    return last


def _last_from_itself(reading: Reading, unless_truncated: bool) -> None:
    last = _last_step(reading, unless_truncated)
    reading.next_values = np.where(last, reading.case.values, reading.next_values)


def _last_not_bootstrapped(reading: Reading, unless_truncated: bool) -> None:
    reading.bootstraps = reading.bootstraps & ~_last_step(reading, unless_truncated)


def _count_twice(reading: Reading, mask: str | None, with_lam: bool, as_read: bool) -> None:
    case = reading.case
    again = _last_step(reading) & (getattr(reading, mask) if mask else True)
    value = reading.next_values if as_read else case.next_values
    reading.rewards = reading.rewards + again * case.gamma * case.lam**with_lam * value


def _drop_last(reading: Reading) -> None:
    kept = ~_last_step(reading)
    reading.rewards, reading.baseline = reading.rewards * kept, reading.baseline * kept
    reading.bootstraps = reading.bootstraps & kept


def _discount_once(reading: Reading) -> None:
    case = reading.case
    step = np.arange(case.steps)[:, None]
    end = np.minimum.accumulate(np.where(reading.carries, case.steps - 1, step)[::-1])[::-1]
    end = np.minimum(end, step + (case.n or case.steps) - 1)
    shortfall = case.gamma - case.gamma ** (end - step + 1)
    reading.added = shortfall * np.take_along_axis(reading.bootstrap, end, axis=0)


def _ignore_lam(reading: Reading) -> None:
    reading.case = reading.case.but(lam=1.0)


def _variants(name: str, edit: Callable[..., None], **choices: tuple[object, ...]) -> Iterator[Edit]:
    for chosen in product(*choices.values()):
        yield Edit(name, partial(edit, **dict(zip(choices, chosen, strict=True))))


_EITHER = (False, True)
_SOURCES = ("following_values", "next_values")
_MASKS = ("carries", "bootstraps", None)
_SHIFTS = {"merged": (True, False), "following": (True, False)}

# In the order in which they apply: flags, then next values, then masks, then the last step.
EDITS = (
    Edit("flags-swapped", _swap_flags),
    Edit("truncation-overrides-termination", _truncation_overrides),
    Edit("truncation-as-termination", _truncation_as_termination),
    *_variants("flags-early", shift_flags, by=(-1,), edge=("clear", "own", "wrap"), **_SHIFTS),
    *_variants("flags-late", shift_flags, by=(1,), edge=("clear", "own", "last", "wrap"), **_SHIFTS),
    Edit("truncation-ignored", partial(_ignore, flag="truncated", source="following_values")),
    *_variants("termination-ignored", _ignore, flag=("terminated",), source=_SOURCES),
    Edit("truncation-bootstraps-from-current", partial(_bootstrap_from, source="values", flag="truncated")),
    *_variants(
        "truncation-bootstraps-from-reset", _bootstrap_from_reset, edge=("next", "own", "clear", "wrap")
    ),
    *_variants("termination-bootstraps", _termination_bootstraps, source=_SOURCES),
    Edit("trace-crosses-truncation", _cross_truncation),
    *_variants("trace-crosses-termination", _cross_termination, also_if_truncated=_EITHER),
    Edit("mask-covers-baseline", _mask_baseline),
    *_variants("last-step-bootstraps-from-itself", _last_from_itself, unless_truncated=_EITHER),
    *_variants("last-step-not-bootstrapped", _last_not_bootstrapped, unless_truncated=_EITHER),
    *_variants("bootstrap-counted-twice", _count_twice, mask=_MASKS, with_lam=(True, False), as_read=_EITHER),
    Edit("last-step-dropped", _drop_last),
    Edit("bootstrap-discounted-once", _discount_once),
    Edit("monte-carlo-targets", _ignore_lam),
)
