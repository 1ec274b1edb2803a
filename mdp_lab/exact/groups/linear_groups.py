"""Groups whose weights are linear in the returns, by linear solves: on any model whose episodes end.

With d = R - V, w_1 = own d_1 - other (d_2 + ... + d_G) + tie V. As E[Z] = 0 and E[d Z] = g, the start's true
gradient, the mean is own g, and two episodes of a group have E[w_1 w_2 Z_1 . Z_2] = (own^2 + other^2) |g|^2.
"""

import math

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.estimators.groups import Group
from mdp_lab.exact.gradients.episode import from_square
from mdp_lab.exact.gradients.scores import Scores
from mdp_lab.exact.gradients.whole_return import score_squares
from mdp_lab.exact.groups.group_result import GroupMoments
from mdp_lab.exact.groups.weight_moments import linear_form
from mdp_lab.exact.returns import return_moments
from mdp_lab.exact.rounding import resolved

STARTS_AT_ONCE = 256


def linear_group_moments(scores: Scores, group: Group) -> GroupMoments:
    setting, size, (own, other, tie) = scores.setting, group.size, linear_form(group)
    mdp, starts = setting.mdp, np.flatnonzero(setting.mdp.initial)
    squares, _, truth = score_squares(scores)
    n0, n1, n2 = (part[starts] for part in squares)
    values, spread = setting.truth.v[starts], return_moments(mdp, setting.policy).variance[starts]
    alone = (
        own**2 * n2
        + 2 * own * tie * values * n1
        + ((tie * values) ** 2 + other**2 * (size - 1) * spread) * n0
    )
    slopes = np.concatenate(
        [
            _squared_slopes(scores, part)
            for part in np.split(starts, range(STARTS_AT_ONCE, len(starts), STARTS_AT_ONCE))
        ]
    )
    square = mdp.initial[starts] @ (alone + (size - 1) * (own**2 + other**2) * slopes) / size
    return GroupMoments(
        **vars(from_square(own * truth, float(square), truth, scores.softmax_of)),
        mdp=mdp,
        group=group,
        starts=starts,
        start_values=values,
        start_weights=np.where(slopes > 0, own, math.nan),
        start_silent=np.full(len(starts), math.nan),
    )


def _squared_slopes(scores: Scores, starts: Ints) -> Floats:
    """|g|^2 for each of these starts."""
    setting, truth = scores.setting, scores.setting.truth
    chain = setting.chain(setting.mdp.gamma * scores.reached[setting.mdp.state])
    begun = np.equal.outer(np.arange(setting.mdp.n_states), starts).astype(np.float64)
    visits = chain.solve(begun, "number of visits", transpose=True)
    weights = setting.policy * resolved(truth.advantage, np.abs(truth.q) + np.abs(truth.v)[:, None])
    return np.array([np.sum(scores.combine(column[:, None] * weights) ** 2) for column in visits.T])
