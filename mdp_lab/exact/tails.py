"""The mean and variance of a sum G = c + w G', with or without a window.

The variance of a return is due to Sobel (1982). Here each step is centred on the sum's own mean, so the
recursion holds for any critic, and no variance is a difference of two large numbers.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.chain import following, per_pair
from mdp_lab.exact.limits import require_steps
from mdp_lab.exact.terms import NOISE, Link, Setting, Terms, ahead, to_rows
from mdp_lab.model.mdp import MDP

LONGEST_WINDOW = 100_000


class Spread(NamedTuple):
    mean: Floats
    variance: Floats

    @property
    def square(self) -> Floats:
        return self.variance + self.mean**2


def estimate_spread(setting: Setting, terms: Terms) -> tuple[Spread, Spread]:
    """The estimate given (s, a), and the sum G' that follows its first step, given s'."""
    if terms.window is None and np.any(terms.first.w):
        return _unwindowed(setting, terms)
    tail = _nothing(setting.mdp)
    for longer in growing_tails(setting, terms.rest, (terms.window or 1) - 1):
        if all(map(np.array_equal, tail, longer)):
            break
        tail = longer
    return step_back(setting.mdp, terms.first, tail), tail


def growing_tails(setting: Setting, link: Link, steps: int) -> Iterator[Spread]:
    """G given s, cut after 1, 2, ..., `steps` steps."""
    require_steps("a window", steps + 1, LONGEST_WINDOW)
    tail = _nothing(setting.mdp)
    for _ in range(steps):
        tail = given_state(setting, step_back(setting.mdp, link, tail))
        yield tail


def step_back(mdp: MDP, link: Link, tail: Spread | None) -> Spread:
    """c + w G' given (s, a), from G given s. None is G = 0."""
    tail = tail or _nothing(mdp)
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
    rewards = setting.over_actions(per_pair(mdp, c))
    mean = setting.chain(w).solve(rewards, "mean of the estimate")
    step = _one_step(mdp, terms.rest, mean)
    source = given_state(setting, step).variance
    squares = setting.chain(w**2)
    variance = squares.solve_or_inf(source)
    if variance.max() > source.max() / NOISE:
        # A series that diverges, or nearly, would blow rounding error up into a variance.
        variance = squares.solve_or_inf(np.where(source > terms.noise, source, 0.0))
    variance = np.maximum(variance, 0)
    if terms.first is not terms.rest:
        step = _one_step(mdp, terms.first, mean)
    return Spread(step.mean, step.variance + ahead(mdp, terms.first.w**2, variance)), Spread(mean, variance)


def _one_step(mdp: MDP, link: Link, tail_mean: Floats) -> Spread:
    """c + w E[G | s'] given (s, a)."""
    rows = following(mdp, tail_mean)
    rows *= link.w
    rows += link.c
    mean = per_pair(mdp, rows)
    rows -= to_rows(mdp, mean)
    rows *= rows
    return Spread(mean, per_pair(mdp, rows))


def _nothing(mdp: MDP) -> Spread:
    return Spread(np.zeros(mdp.n_states), np.zeros(mdp.n_states))
