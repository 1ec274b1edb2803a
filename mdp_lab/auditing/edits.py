"""The known faults as edits of the right reading, so that they can be combined and matched."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np

from mdp_lab.arrays import Array, Bools, Floats, Ints
from mdp_lab.auditing.cases import Case
from mdp_lab.auditing.definition import Reading


class Edit(NamedTuple):
    """One way to commit the fault `name`, in the cases that it `suits`."""

    name: str
    apply: Callable[[Reading], None]
    suits: Callable[[Case], bool] = lambda case: True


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


def _zero_last_live_value(reading: Reading, flag: str, as_baseline: bool, restored: bool) -> None:
    """values * (1 - done). `restored` is for an output that adds those values back."""
    ends = getattr(reading.case, flag)
    reading.next_values = np.where(_ahead(ends) & ~reading.case.ended, 0, reading.next_values)
    if as_baseline:
        reading.added = reading.added - restored * ends * reading.baseline
        reading.baseline = np.where(ends, 0, reading.baseline)


def _mask_carry_twice(reading: Reading, flag: str) -> None:
    reading.carries = reading.carries & ~_ahead(getattr(reading.case, flag))


def _ahead(array: Array) -> Array:
    """Row t + 1, and zeros after the last."""
    return cast(Array, np.concatenate([array[1:], np.zeros_like(array[:1])]))


def _one_step_on(reading: Reading, source: str, within_episode: bool, clamped: bool) -> Floats:
    later = getattr(reading.case, source)
    later = np.where(_last_step(reading) & clamped, later, _ahead(later))
    return np.where(reading.case.ended & within_episode, reading.next_values, later)


def _bootstrap_late(reading: Reading, **how: Any) -> None:
    late = _one_step_on(reading, **how)
    if reading.case.n:
        _add_at_window_end(reading, reading.bootstraps * (late - reading.next_values))
    else:
        reading.next_values = late


def _window_crosses(reading: Reading, flag: str) -> None:
    """The rewards run on into the next episode, and the window's last step bootstraps as it should."""
    right = reading.bootstrap
    _ignore(reading, flag, "following_values")
    _add_at_window_end(reading, right - reading.bootstrap)


def _add_at_window_end(reading: Reading, extra: Floats) -> None:
    count, at_end = _window(reading, extra)
    reading.added = reading.added + reading.case.gamma**count * at_end


def _discount_window(reading: Reading, by_n: bool) -> None:
    case = reading.case
    count, bootstrap = _window(reading, reading.bootstrap)
    discount = case.gamma ** (case.n if by_n and case.n else 1)
    reading.added = reading.added + (discount - case.gamma**count) * bootstrap


def _window(reading: Reading, array: Floats) -> tuple[Ints, Floats]:
    """How many rewards each step's estimate sums, and `array` at the last of them."""
    case = reading.case
    step = np.arange(case.steps)[:, None]
    end = np.minimum.accumulate(np.where(reading.carries, case.steps - 1, step)[::-1])[::-1]
    end = np.minimum(end, step + (case.n or case.steps) - 1)
    return end - step + 1, np.take_along_axis(array, end, axis=0)


def _ignore_lam(reading: Reading, lam: float = 1.0) -> None:
    reading.case = reading.case.but(lam=lam)


def _scale_bonus(reading: Reading, factor: float) -> None:
    reading.bonus = None if reading.bonus is None else factor * reading.bonus


def _cut_at_mask(reading: Reading, loses_value: bool, loses_trace: bool) -> None:
    goes_on = _ahead(reading.case.kept)
    reading.bootstraps = reading.bootstraps & (goes_on | (not loses_value))
    reading.carries = reading.carries & (goes_on | ~reading.case.kept | (not loses_trace))


def _count_masked(reading: Reading, rewards: bool, values: bool, stops: bool) -> None:
    """Masked tokens are steps, with their `rewards` and `values` or with zeros. The first one may end it."""
    kept = reading.case.kept
    reading.rewards, reading.baseline = reading.rewards * (kept | rewards), reading.baseline * (kept | values)
    reading.next_values, reading.skipped = _ahead(reading.baseline), None
    reading.bootstraps = reading.carries = kept | (not stops)


def _variants(name: str, edit: Callable[..., None], **choices: tuple[object, ...]) -> Iterator[Edit]:
    for chosen in product(*choices.values()):
        yield Edit(name, partial(edit, **dict(zip(choices, chosen, strict=True))))


def _given(field: str, *edits: Edit) -> Iterator[Edit]:
    """Edits for the cases that have this optional field."""
    return (edit._replace(suits=lambda case: getattr(case, field) is not None) for edit in edits)


_EITHER = (False, True)
_SOURCES = ("following_values", "next_values")
_MASKS = ("carries", "bootstraps", None)
_ENDS = ("ended", "terminated")
_SHIFTS = {"merged": (True, False), "following": (True, False)}

# In the order in which they apply: flags, then next values, then masks, then the last step.
EDITS = (
    *_given(
        "masked",
        *_variants("mask-cuts-trace", _cut_at_mask, loses_value=_EITHER, loses_trace=_EITHER),
        *_variants("masked-tokens-take-part", _count_masked, rewards=_EITHER, values=_EITHER, stops=_EITHER),
    ),
    *_given(
        "next_entropies",
        Edit("entropy-missing", partial(_scale_bonus, factor=0)),
        Edit("entropy-subtracted", partial(_scale_bonus, factor=-1)),
    ),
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
    *_variants(
        "last-live-value-zeroed", _zero_last_live_value, flag=_ENDS, as_baseline=_EITHER, restored=_EITHER
    ),
    *_variants("carry-masked-twice", _mask_carry_twice, flag=_ENDS),
    *_given(
        "n",
        Edit("window-crosses-truncation", partial(_window_crosses, flag="truncated")),
        Edit("window-crosses-termination", partial(_window_crosses, flag="terminated")),
    ),
    *_variants(
        "bootstrap-one-step-late", _bootstrap_late, source=_SOURCES, within_episode=_EITHER, clamped=_EITHER
    ),
    *_variants("last-step-bootstraps-from-itself", _last_from_itself, unless_truncated=_EITHER),
    *_variants("last-step-not-bootstrapped", _last_not_bootstrapped, unless_truncated=_EITHER),
    *_variants("bootstrap-counted-twice", _count_twice, mask=_MASKS, with_lam=(True, False), as_read=_EITHER),
    Edit("last-step-dropped", _drop_last),
    Edit("bootstrap-discounted-once", partial(_discount_window, by_n=False)),
    *_given("n", Edit("short-window-discount", partial(_discount_window, by_n=True))),
    Edit("monte-carlo-targets", _ignore_lam),
    *_variants("lambda-ignored", _ignore_lam, lam=(1.0, 0.0)),
)
