"""The first form of REINFORCE: all of an episode's scores, times all of its return.

It looks backwards, so no `Estimator` describes it. With Z = psi + Z' and R = r + gamma R', the moments
E[Z R^k | s] and E[|Z|^2 R^k | s], for k up to 2, each solve a linear system that the lower powers feed.
R is the return less V, a sum of exact TD errors r, so that a large reward cancels nothing.
"""

from typing import Any

from mdp_lab.arrays import Floats
from mdp_lab.estimators.descriptions import GAE
from mdp_lab.exact.gradients.episode import EpisodeGradient, GradientMoments, from_square
from mdp_lab.exact.gradients.scores import Scores, as_scores
from mdp_lab.exact.tails import estimate_spread
from mdp_lab.exact.terms import PerRow, Setting, ahead, onward
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import finite


def whole_return_gradient(
    mdp: MDP, policy: Any, baseline: float = 0.0, *, scores: Any = None
) -> GradientMoments:
    """(the sum of psi_t) x (the discounted return - baseline). Episodes must end."""
    baseline = finite(baseline, "the whole return's baseline")
    setting = Setting(mdp, policy)
    (n0, n1, n2), mean, truth = score_squares(psi := as_scores(setting, scores))
    excess = setting.truth.v - baseline
    return from_square(
        mean, float(mdp.initial @ (n2 + 2 * excess * n1 + excess**2 * n0)), truth, psi.softmax_of
    )


def score_squares(psi: Scores) -> tuple[tuple[Floats, Floats, Floats], Floats, Floats]:
    """E[|Z|^2 R^k | s] for k = 0, 1, 2; then E[Z R] and the gradient of J, which it equals."""
    setting, mdp = psi.setting, psi.setting.mdp
    episode, policy, gamma = EpisodeGradient(psi, discount_visits=True), setting.policy, mdp.gamma
    terms = setting.terms(GAE(1), setting.step(setting.truth.v))
    r, returns = terms.rest.c, estimate_spread(setting, terms)[0]
    acting, norms = setting.rows(policy), psi.squared_norms

    def summed(discount: float, each: Floats) -> Floats:
        each = setting.over_actions(each) * psi.reached
        return setting.chain(discount * psi.reached[mdp.state]).solve(each, "sum of the scores")

    def dot(weight: PerRow, weights: Floats, carried: Floats) -> Floats:
        return psi.dot(onward(mdp, weight), weights, carried)

    n0 = summed(1, norms)
    once, twice = policy * returns.mean, policy * returns.square
    g = episode.future(once)
    squares = setting.chain(gamma * episode.followed)
    h_own = squares.solve(psi.source(twice), "gradient")
    h_through_g = squares.solve(onward(mdp, 2 * r * acting * episode.followed, by_state=True) @ g, "gradient")
    n1 = summed(gamma, norms * returns.mean + dot(2 * gamma, once, g) + ahead(mdp, r, n0))
    shared = (
        dot(4 * gamma * r, once, g) + dot(2 * gamma**2, twice, h_own) + dot(2 * gamma**2, once, h_through_g)
    )
    n2 = summed(
        gamma**2, norms * returns.square + shared + ahead(mdp, r**2, n0) + ahead(mdp, 2 * gamma * r, n1)
    )
    return (n0, n1, n2), psi.combine(episode.visits[:, None] * once), episode.truth
