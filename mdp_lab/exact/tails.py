"""The mean and variance of a sum G = c + w G', with or without a window.

The variance of a return is due to Sobel (1982). Here each step is centred on the sum's own mean, so the
recursion holds for any critic, and no variance is a difference of two large numbers.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.chain import following, per_pair
from mdp_lab.exact.limits import require_steps
from mdp_lab.exact.linear.recurrences import unrolled
from mdp_lab.exact.rounding import require_squarable
from mdp_lab.exact.terms import Link, Setting, Terms, ahead, onward, to_rows
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import whole_number

LONGEST_WINDOW = 100_000
AT_ONCE = 2**16  # Outcomes times steps of a window: few calls on a small model, and within the cache.
BLOWN_UP = 1e10  # A variance this many times that of one step may be made of rounding.


class Spread(NamedTuple):
    mean: Floats
    variance: Floats

    @property
    def square(self) -> Floats:
        return self.variance + self.mean**2

    @property
    def last(self) -> "Spread":
        """Of the last column."""
        return Spread(self.mean[:, -1], self.variance[:, -1])


def estimate_spread(setting: Setting, terms: Terms) -> tuple[Spread, Spread]:
    """The estimate given (s, a), and the sum G' that follows its first step, given s'."""
    require_squarable_terms(terms)
    if terms.window is None and np.any(terms.first.w):
        return _unwindowed(setting, terms)
    tails = deque(growing_tails(setting, terms.rest, (terms.window or 1) - 1), maxlen=1)
    tail = tails[0].last if tails else _nothing(setting.mdp)
    return step_back(setting.mdp, terms.first, tail), tail


def rollout_spread(setting: Setting, terms: Terms, rollout: int | None) -> Spread:
    """The estimate given (s, a), at a step that is equally likely to be any of a rollout's."""
    if rollout is None:
        return estimate_spread(setting, terms)[0]
    rollout = whole_number(rollout, "rollout")
    require_squarable_terms(terms)
    tails = growing_tails(setting, terms.rest, min(rollout, terms.window or rollout) - 1)
    return over_places(setting.mdp, terms.first, tails, rollout)


def rollout_mean(setting: Setting, terms: Terms, rollout: int | None) -> Floats:
    """The mean of `rollout_spread`, for a fraction of the work."""
    require_squarable_terms(terms)
    mdp, (c0, w0), (c, w) = setting.mdp, terms.first, terms.rest
    tail = last = _nothing(mdp).mean
    if rollout is not None:
        rollout = left = whole_number(rollout, "rollout")
        for means in _growing_means(setting, terms.rest, min(rollout, terms.window or rollout) - 1):
            tail, last, left = tail + means[:, :-1].sum(axis=1), means[:, -1], left - means.shape[1] + 1
        tail = (tail + left * last) / rollout
    elif terms.window is None and np.any(w0):
        tail = _unwindowed_mean(setting, Link(c, setting.compact(w)))
    else:
        for means in _growing_means(setting, terms.rest, (terms.window or 1) - 1):
            tail = means[:, -1]
            if np.array_equal(tail, means[:, -2]):
                break
    return per_pair(mdp, c0 + w0 * following(mdp, tail))


def over_places(mdp: MDP, first: Link, tails: Iterable[Spread], rollout: int) -> Spread:
    """As `rollout_spread`, given `growing_tails`. The last column serves every place with more to go.

    The place is independent of the step's outcome, so G can be mixed over places before the step back.
    """
    mixed = last = _nothing(mdp)
    places = 1
    for some in tails:
        width, last = some.mean.shape[1], some.last
        places, mean = places + width, some.mean.sum(axis=1) / width
        variance = (some.variance + (some.mean - mean[:, None]) ** 2).sum(axis=1) / width
        mixed = _mixture(mixed, Spread(mean, variance), width / places)
    return step_back(mdp, first, _mixture(mixed, last, 1 - places / rollout))


def _mixture(one: Spread, other: Spread, share: float) -> Spread:
    """`other` with probability `share`."""
    gap = other.mean - one.mean
    within = (1 - share) * one.variance + (share and share * other.variance)
    return Spread(one.mean + share * gap, within + share * (1 - share) * gap**2)


def growing_tails(setting: Setting, link: Link, steps: int) -> Iterator[Spread]:
    """G given s, cut after 1, 2, ..., `steps` steps, some columns at a time. It stops once they repeat."""
    if not steps:
        return
    mdp, expect = setting.mdp, setting.expect
    c, w = (np.reshape(term, (-1, 1)) for term in link)
    squares, variance = setting.chain(setting.compact(link.w) ** 2).step, _nothing(mdp).variance
    outcomes = np.diff(mdp.offsets[:: mdp.n_actions])
    for means in _growing_means(setting, link, steps):
        rows = following(mdp, means[:, :-1])
        rows *= w
        rows += c
        rows -= expect(rows).repeat(outcomes, axis=0)
        rows *= rows
        variances = unrolled(squares, expect(rows), variance)
        yield Spread(means[:, 1:], variances[:, 1:])
        if all(np.array_equal(table[:, -1], table[:, -2]) for table in (means, variances)):
            return
        variance = variances[:, -1]


def tail_table(setting: Setting, link: Link, columns: int) -> Spread:
    """Column j is of G cut after j steps."""
    table, filled = np.zeros((2, setting.mdp.n_states, columns)), 1
    for some in growing_tails(setting, link, columns - 1):
        table[..., filled : filled + some.mean.shape[1]] = some
        filled += some.mean.shape[1]
    table[..., filled:] = table[..., filled - 1, None]
    return Spread(*table)


def _growing_means(setting: Setting, link: Link, steps: int) -> Iterator[Floats]:
    """E[G | s], cut after 0, 1, ..., `steps` steps. Each table starts where the one before ended."""
    require_steps("a window", steps + 1, LONGEST_WINDOW)
    if not steps:
        return
    mdp, forward = setting.mdp, setting.chain(setting.compact(link.w)).step
    rewards, mean = setting.over_actions(per_pair(mdp, link.c))[:, None], _nothing(mdp).mean
    width = max(AT_ONCE // mdp.n_outcomes, 1)
    for done in range(0, steps, width):
        yield (means := unrolled(forward, rewards.repeat(min(width, steps - done), axis=1), mean))
        mean = means[:, -1]


def overlaps(setting: Setting, link: Link, means: Floats) -> Iterator[Floats]:
    """For i = 1, 2, ..., a table whose column j < i is E[G_i G_j | s], given E[G_j | s] in `means`.

    G_j is cut after j steps. Each table overwrites the one before.
    """
    mdp, (c, w), acting = setting.mdp, link, setting.rows(setting.behaviour)
    linear = onward(mdp, acting * c * w, by_state=True) @ means
    constant = setting.over_actions(per_pair(mdp, c**2))[:, None]
    squares = onward(mdp, acting * w**2, by_state=True)
    products = np.zeros_like(means)
    for i in range(1, means.shape[1] + 1):
        products[:, 1:i] = (
            constant + linear[:, i - 1 : i] + linear[:, : i - 1] + squares @ products[:, : i - 1]
        )
        yield products


def step_back(mdp: MDP, link: Link, tail: Spread) -> Spread:
    """c + w G' given (s, a), from G given s."""
    mean, own = _one_step(mdp, link, tail.mean)
    return Spread(mean, own + ahead(mdp, link.w**2, tail.variance))


def given_state(setting: Setting, spread: Spread) -> Spread:
    """The law of total variance, over the behaviour's actions."""
    mean = setting.over_actions(spread.mean)
    return Spread(mean, setting.over_actions(spread.variance + (spread.mean - mean[:, None]) ** 2))


def centred(mdp: MDP, terms: Terms, tail: Spread) -> tuple[Terms, Spread]:
    """The same unwindowed estimate, with G's mean moved into the steps, so that no product with G cancels."""
    (c0, w0), (c, w), later = terms.first, terms.rest, following(mdp, tail.mean)
    first, rest = Link(c0 + w0 * later, w0), Link(c + w * later - to_rows(mdp, tail.mean), w)
    return terms._replace(first=first, rest=rest), Spread(np.zeros_like(tail.mean), tail.variance)


def _unwindowed(setting: Setting, terms: Terms) -> tuple[Spread, Spread]:
    mdp, c, w = setting.mdp, terms.rest.c, setting.compact(terms.rest.w)
    mean = _unwindowed_mean(setting, Link(c, w))
    step = _one_step(mdp, terms.rest, mean)
    source = given_state(setting, step).variance
    squares = setting.chain(w**2)
    variance = squares.solve_or_inf(source)
    if variance.max() > source.max() * BLOWN_UP:
        # A series that diverges, or nearly, would blow rounding error up into a variance.
        noise = setting.over_actions(terms.noise(mdp, step.mean))
        variance = squares.solve_or_inf(np.where(source > noise, source, 0.0))
    variance = np.maximum(variance, 0)
    if terms.first is not terms.rest:
        step = _one_step(mdp, terms.first, mean)
    return Spread(step.mean, step.variance + ahead(mdp, terms.first.w**2, variance)), Spread(mean, variance)


def _unwindowed_mean(setting: Setting, link: Link) -> Floats:
    rewards = setting.over_actions(per_pair(setting.mdp, link.c))
    return setting.chain(link.w).solve(rewards, "mean of the estimate")


def _one_step(mdp: MDP, link: Link, tail_mean: Floats) -> Spread:
    """c + w E[G | s'] given (s, a)."""
    rows = following(mdp, tail_mean)
    rows *= link.w
    rows += link.c
    mean = per_pair(mdp, rows)
    rows -= to_rows(mdp, mean)
    rows *= rows
    return Spread(mean, per_pair(mdp, rows))


def require_squarable_terms(terms: Terms) -> None:
    require_squarable(max(max(c.max(), -c.min()) for c in (terms.first.c, terms.rest.c)))


def _nothing(mdp: MDP) -> Spread:
    return Spread(np.zeros(mdp.n_states), np.zeros(mdp.n_states))
