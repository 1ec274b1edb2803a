"""The moments of a group's weights, by kind of episode. This half of the work never sees a score."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from mdp_lab.arrays import Floats, Ints
from mdp_lab.estimators.groups import Group
from mdp_lab.exact.limits import MOST_ENTRIES, TooLargeError, require_room

MOST_CALLS = 100_000  # Groups to which a user's rule is applied, one at a time.
MOST_WORK = 2**33  # Products, in the sums over groups.
CHUNK = 2**20  # Entries of the tables that are held at once.
NO_WEIGHT = 1e-9  # Relative to the largest. A rule may leave this much rounding in a tie.
SPACING = 0.2  # Of the nodes in `reciprocal_rule`.


class WeightMoments(NamedTuple):
    """For each start and kind k, with i over the group's episodes of that kind and j over those of kind l:

    first[k] = E sum w_i / G,   second[k] = E sum w_i^2 / G^2,   cross[k, l] = E sum_(i != j) w_i w_j / G^2.

    With two `signs`, the kinds come twice: with a weight above 0, and then below.
    `silent` is the chance that every weight is 0.
    """

    first: Floats
    second: Floats
    cross: Floats
    silent: Floats


def weight_moments(
    group: Group, returns: Floats, lengths: Ints, chances: Floats, signs: int
) -> WeightMoments:
    """For kinds of these returns and lengths, [K], and chances, [starts, K].

    Dividing by an episode's own length is left to the caller, who can move it into the scores.
    """
    if not group.is_built_in:
        return _listed(group, returns, lengths, chances, signs)
    plain = replace(group, length="none")
    levels, level = np.unique(returns, return_inverse=True)
    moments: Callable[[Floats], WeightMoments] = partial(_linear, plain, levels)
    if group.scale != "none" or signs > 1:
        moments = partial(_listed, plain, levels, np.ones(len(levels), int), signs=signs)
    if group.length != "group":
        return moments(chances)
    # exp(-t mean length) is a product over the episodes, so it only tilts each one's chances.
    rates, shares = reciprocal_rule(int(lengths.min()), int(lengths.max()))
    shape = len(rates), len(chances), signs * len(levels), signs * len(returns)
    require_room("the lengths of a group", shape, "use fewer starts")
    tilted = chances * np.exp(-rates[:, None, None] * lengths / group.size)
    by_level = tilted @ np.equal.outer(level, np.arange(len(levels)))
    found = moments(by_level.reshape(-1, len(levels)))
    within = np.tile(tilted / np.where(by_level > 0, by_level, 1)[..., level], signs)
    column = np.concatenate([level + sign * len(levels) for sign in range(signs)])
    first, second = (part.reshape(shape[:3])[..., column] * within for part in found[:2])
    onward = found.cross.reshape(*shape[:3], -1)[..., column] * within[:, :, None]
    cross, squared = np.empty((shape[1], shape[3], shape[3])), shares * rates
    for row in range(shape[2]):
        mine = column == row
        cross[:, mine] = (within[..., mine].transpose(1, 2, 0) * squared) @ onward[:, :, row].swapaxes(0, 1)
    silent = found.silent.reshape(shape[:2])[0]  # The first rate is 0, to rounding.
    return WeightMoments(np.tensordot(shares, first, 1), np.tensordot(squared, second, 1), cross, silent)


def reciprocal_rule(least: int, most: int) -> tuple[Floats, Floats]:
    """t and c with 1 / x = sum c exp(-t x) and 1 / x^2 = sum c t exp(-t x), to rounding, for x in that range.

    It is the trapezoid rule for those Laplace integrals, after Takahasi and Mori's change of variable.
    """
    u = SPACING * np.arange(-20, math.log(45 * most / least) / SPACING + 1)
    rates = np.exp(u - np.exp(-u)) / most
    return rates, SPACING * rates * (1 + np.exp(-u))


def linear_form(group: Group) -> tuple[float, float, float]:
    """(own, other, tie), where w_i = own R_i - other (the sum of the others' returns); tie is w at all 1."""
    unit = group.weights(np.arange(group.size) == 0)
    return unit[0], -unit[-1] if group.size > 1 else 0.0, group.weights(np.ones(group.size))[0]


def _linear(group: Group, returns: Floats, chances: Floats) -> WeightMoments:
    """Weights that are linear in the returns need only the others' mean and variance."""
    require_room("the pairs of returns", (*chances.shape, len(returns)), "use fewer levels of reward")
    size, (own, other, tie) = group.size, linear_form(group)
    mass = chances.sum(axis=1, keepdims=True)
    shares = chances / np.where(mass > 0, mass, 1)
    mean = (shares @ returns)[:, None]
    gaps, scaled = returns - mean, mass**size * shares
    noise = other**2 * (shares * gaps**2).sum(axis=1, keepdims=True)
    alone = own * gaps + tie * mean
    beside = alone[:, :, None] - other * gaps[:, None]
    products = beside * beside.swapaxes(1, 2) + (size - 2) * noise[..., None]
    return WeightMoments(
        scaled * alone,
        scaled * (alone**2 + (size - 1) * noise) / size,
        scaled[:, :, None] * shares[:, None] * products * (size - 1) / size,
        chances**size @ (tie * returns == 0),
    )


def _listed(group: Group, returns: Floats, lengths: Ints, chances: Floats, signs: int) -> WeightMoments:
    """A sum over the multinomial counts of the kinds, or over every order if a user's rule minds that."""
    size, kinds = group.size, len(returns)
    _require_few(group, math.comb(size + kinds - 1, size), kinds, signs, len(chances), "groups")
    bars = itertools.chain.from_iterable(itertools.combinations(range(size + kinds - 1), kinds - 1))
    cuts = np.fromiter(bars, np.int64).reshape(math.comb(size + kinds - 1, size), kinds - 1)
    counts = np.diff(cuts, prepend=-1, append=size + kinds - 1) - 1
    log_ways = gammaln(size + 1) - gammaln(counts + 1).sum(axis=1)

    def sums_of(members: Ints) -> Floats:
        """The sums of w and of w^2 over each kind, [2, groups, signs * kinds]."""
        w = group.weights(returns[members], lengths[members]) / size
        at = members + kinds * ((w < 0) * (signs - 1) + signs * np.arange(len(w))[:, None])
        sums = [np.bincount(at.ravel(), part.ravel(), len(w) * signs * kinds) for part in (w, w * w)]
        return np.reshape(sums, (2, len(w), -1))

    blocks = np.array_split(counts, -(-len(counts) * size // CHUNK))
    sums = np.concatenate([sums_of(_members(block, size)) for block in blocks], axis=1)
    if not group.is_built_in and _minds_order(group, sums_of, _members(counts, size), sums):
        _require_few(
            group, kinds**size, kinds, signs, len(chances), "orders of a group, which the rule minds"
        )
        members = np.arange(kinds**size)[:, None] // kinds ** np.arange(size) % kinds
        counts, log_ways = np.eye(kinds, dtype=np.int64)[members].sum(axis=1), np.zeros(len(members))
        sums = sums_of(members)
    return _averaged(counts, log_ways, sums, chances, 0 if group.is_built_in else NO_WEIGHT)


def _averaged(counts: Ints, log_ways: Floats, sums: Floats, chances: Floats, floor: float) -> WeightMoments:
    columns, squares = sums.shape[2], sums[1].sum(axis=1)
    is_silent = squares <= floor**2 * squares.max()
    logs = np.log(chances, out=np.full(chances.shape, -1e4), where=chances > 0)
    total, step = (
        np.zeros((len(chances), columns * (columns + 2) + 1)),
        CHUNK // max(len(logs), columns**2) + 1,
    )
    for part in (slice(at, at + step) for at in range(0, len(counts), step)):
        w, squared = sums[:, part]
        pairs = w[:, :, None] * w[:, None] - squared[:, :, None] * np.eye(columns)
        figures = np.column_stack([is_silent[part], w, squared, pairs.reshape(len(w), -1)])
        total += np.exp(logs @ counts[part].T + log_ways[part]) @ figures
    silent, first, second, cross = np.split(total, [1, 1 + columns, 1 + 2 * columns], axis=1)
    return WeightMoments(first, second, cross.reshape(-1, columns, columns), silent[:, 0])


def _members(counts: Ints, size: int) -> Ints:
    return np.repeat(np.indices(counts.shape)[1].ravel(), counts.ravel()).reshape(-1, size)


def _minds_order(group: Group, sums_of: Callable[[Ints], Floats], members: Ints, sums: Floats) -> bool:
    """Try every group backwards and shuffled. A rule that breaks ties by place may mind."""
    few = slice(None, None, len(members) // 100 + 1)
    if not np.array_equal(sums_of(members[few]), sums[:, few]):
        raise ValueError(f"{group.name} gives other weights on a second call; a rule must not be random")
    slack = 1e-12 * np.abs(sums).max(axis=(1, 2), keepdims=True)
    orders = members[:, ::-1], np.random.default_rng(0).permuted(members, axis=1)
    return any((np.abs(sums_of(order) - sums) > slack).any() for order in orders)


def _require_few(group: Group, count: int, kinds: int, signs: int, starts: int, what: str) -> None:
    width = signs * kinds
    most = min(MOST_ENTRIES // max(group.size, 4 * width), MOST_WORK // ((starts + 8) * (width**2 + 16)))
    most = most if group.is_built_in else min(most, MOST_CALLS)
    if count > most:
        size = f"{count:,}" if count < 10**15 else f"about 1e{math.log10(count):.0f}"
        raise TooLargeError(
            f"{group.size} episodes of {kinds:,} kinds make {size} different {what}, "
            f"past the limit of {most:,}"
        )
