"""The exact mean and variance of the gradient of one group of episodes.

Given the kind of each episode, the weights are fixed and the sums of scores Z are independent. So with
m_k = E[Z | k] and q_k = E[|Z|^2 | k], and the sums of `WeightMoments`,

    mean = first . m,        E |gradient|^2 = second . q + the sum of cross[k, l] m_k . m_l.
"""

import math
from contextlib import suppress
from functools import wraps
from typing import Any, NoReturn

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.estimators.groups import Group, check_group
from mdp_lab.estimators.stale_ratios import Ratios, as_ratios
from mdp_lab.exact.bellman import largest
from mdp_lab.exact.gradients.episode import from_square
from mdp_lab.exact.gradients.scores import as_scores
from mdp_lab.exact.groups.group_result import GroupMoments
from mdp_lab.exact.groups.linear_groups import linear_group_moments
from mdp_lab.exact.groups.paths import Classes, Paths, paths_of
from mdp_lab.exact.groups.score_moments import Question, score_moments
from mdp_lab.exact.groups.weight_moments import WeightMoments, weight_moments
from mdp_lab.exact.limits import TooLargeError, require_room
from mdp_lab.exact.rounding import require_squarable
from mdp_lab.exact.terms import Setting
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.validation import whole_number

LARGEST_GROUP = 2**20
RAREST = 1e-290  # Dividing by a smaller chance might overflow.


def group_moments(
    mdp: MDP,
    policy: Any,
    group: Group,
    scores: Any = None,
    *,
    behaviour: Any = None,
    ratios: Ratios | str = "token",
) -> GroupMoments:
    """One start is drawn, and `group.size` episodes from it. Their gradient is the mean of w_i Z_i.

    `scores` is [S, A, D], or None for a tabular softmax. If `behaviour` plays the episodes, `ratios` weights
    their scores: a `Ratios`, or "none", "token", "sequence", "ppo", "cispo" or "gspo".

    >>> bandit = MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1, [1, 0], True)
    >>> found = group_moments(bandit, [[0.5, 0.5]], Group(4))
    >>> found.start_weights.round(6).tolist(), round(found.silent, 6)
    ([0.75], 0.125)
    """
    require_mdp(mdp)
    check_group(group)
    whole_number(group.size, "size", most=LARGEST_GROUP)
    require_squarable(largest(mdp.reward))
    setting, ratios = Setting(mdp, policy, behaviour), as_ratios(ratios)
    psi = as_scores(setting, scores)
    if setting.on_policy or ratios.level == "none":
        ratios = Ratios("none")
    try:
        return _by_kind(setting, group, None if scores is None else psi.table, ratios)
    except TooLargeError as error:
        if setting.on_policy and group.is_built_in and group.scale == group.length == "none":
            return linear_group_moments(psi, group)
        raise TooLargeError(f"{error}. sample_group_moments gives estimates with intervals") from None


def _by_kind(setting: Setting, group: Group, table: Floats | None, ratios: Ratios) -> GroupMoments:
    mdp, behaviour, signs = setting.mdp, setting.behaviour, ratios.signs
    if ratios.is_per_episode:
        with np.errstate(divide="ignore"):
            paths = Paths(mdp, behaviour > 0, np.log(setting.ratio))
    else:
        paths = paths_of(mdp, behaviour)
    visits = paths.visits(behaviour)
    classes, chances, weights = _weigh(paths, visits[paths.endings], group, len(signs))
    shares, at = mdp.initial[paths.starts], (paths.origins, classes.column)
    given = np.divide(1, chances, out=np.zeros_like(chances), where=chances > RAREST)[at]
    questions = []
    for is_gain, second in zip(signs, np.split(weights.second, len(signs), axis=1), strict=True):
        factor = 1 / paths.lengths if group.is_built_in and group.length == "episode" else 1.0
        if ratios.is_per_episode:
            factor = factor * ratios.factors(ratios.of_episodes(paths.log_ratios, paths.lengths), is_gain)
        taken = behaviour * ratios.factors(setting.ratio, is_gain) if ratios.level == "token" else behaviour
        square = shares[paths.origins] * second[at] * given * factor**2
        questions.append(Question(taken, classes.column, given * factor, square))
    answer = score_moments(setting, paths, visits, table, questions, shares[:, None] * weights.first)
    square = answer.square + float(shares @ (weights.cross * answer.gram[:, :-1, :-1]).sum(axis=(1, 2)))
    along, slopes = np.vecdot(weights.first, answer.gram[:, -1, :-1]), answer.gram[:, -1, -1]
    return GroupMoments(
        **vars(from_square(answer.mean, square, answer.truth, mdp if table is None else None)),
        mdp=mdp,
        group=group,
        starts=paths.starts,
        start_values=np.vecdot(chances, classes.returns),
        start_weights=np.divide(along, slopes, out=np.full(len(slopes), math.nan), where=slopes > 0),
        start_silent=weights.silent.clip(0, 1),
    )


class _LengthsRead(Exception):
    """A user's rule looked at the lengths, so they must tell the kinds apart."""


class _Unreadable:
    """Stands in for the lengths. What any object allows, such as `lengths == 4`, fails too."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise _LengthsRead

    __getattribute__ = __eq__ = __bool__ = __hash__ = __repr__ = __array__ = _refuse


def _weigh(paths: Paths, ended: Floats, group: Group, signs: int) -> tuple[Classes, Floats, WeightMoments]:
    """The fewest kinds that fix the weights, the chance of each, and the moments of the weights."""
    if group.rule is not None:
        with suppress(_LengthsRead):
            return _weigh_kinds(paths, ended, _without_lengths(group), signs, by_length=False)
    if group.length != "none" or not group.is_built_in:
        paths.require_lengths("an episode's length")
    return _weigh_kinds(
        paths, ended, group, signs, by_length=group.length == "group" or not group.is_built_in
    )


def _without_lengths(group: Group) -> Group:
    """The rule, given something useless for the lengths. If it never stumbles, it does not use them."""
    rule: Any = group.rule

    @wraps(rule)
    def blind(returns: Floats, lengths: Floats) -> Any:
        try:
            weights = np.asarray(rule(returns.copy(), _Unreadable()), np.float64)
        except Exception:
            raise _LengthsRead from None
        if not np.array_equal(weights, rule(returns, lengths.cumsum())):  # It may have caught the error.
            raise _LengthsRead
        return weights

    return Group(group.size, rule=blind)


def _weigh_kinds(
    paths: Paths, ended: Floats, group: Group, signs: int, by_length: bool
) -> tuple[Classes, Floats, WeightMoments]:
    classes = paths.classes(by_length, padded=by_length and group.is_built_in)
    starts, kinds = classes.returns.shape
    require_room(
        "the pairs of kinds of episode", (starts, signs * kinds, signs * kinds), "use fewer levels of reward"
    )
    chances = np.zeros((starts, kinds))
    np.add.at(chances, (paths.origins, classes.column), ended)
    whole = WeightMoments(*(np.zeros((starts, *[signs * kinds] * axes)) for axes in (1, 1, 2, 0)))
    for rows in classes.batches:  # The most kinds go first, so that a refusal comes at once.
        real = np.flatnonzero(classes.lengths[rows[0]] > 0)
        returns, lengths = classes.returns[rows[0], real], classes.lengths[rows[0], real]
        found = weight_moments(group, returns, lengths, chances[np.ix_(rows, real)], signs)
        columns = np.concatenate([real + sign * kinds for sign in range(signs)])
        for everyone, these in zip(whole, found, strict=True):
            everyone[np.ix_(rows, *[columns] * (these.ndim - 1))] = these
    return classes, chances, whole
