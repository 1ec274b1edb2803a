"""REINFORCE with the reward to go or the true Q, less a baseline; and the baseline of least variance."""

from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.bellman import average
from mdp_lab.exact.gradients.episode import EpisodeGradient, GradientMoments
from mdp_lab.exact.gradients.scores import GramScores, as_scores
from mdp_lab.exact.terms import Link, PerRow, Setting, Terms, onward
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_critic
from mdp_lab.validation import one_of

Signal: TypeAlias = Literal["to_go", "q"]


def reinforce_gradient(
    mdp: MDP,
    policy: Any,
    baseline: Any = None,
    *,
    signal: Signal = "to_go",
    add_back: bool = False,
    scores: Any = None,
    discount_visits: bool = True,
) -> GradientMoments:
    """The sum over an episode of gamma^t psi_t (signal_t - baseline_t) (Williams, 1992).

    The signal is the sampled reward to go, or the true Q; the true Q less the true V is the true A.
    `baseline` is a number, [S] or [S, A]. The last kind biases the gradient, unless `add_back` adds its mean,
    the sum over actions of policy psi baseline, at every step.

    >>> bandit = MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1, [1, 0], True)
    >>> [round(reinforce_gradient(bandit, [[0.9, 0.1]], b).variance, 4) for b in (0, 0.9, 0.1)]
    [0.0018, 0.1152, 0.0]
    """
    setting = Setting(mdp, policy)
    table = baseline_table(mdp, baseline)
    psi, added = as_scores(setting, scores), None
    if add_back:
        added = setting.policy * (table - average(setting.policy, table)[:, None])
    return EpisodeGradient(psi, discount_visits).moments(signal_terms(setting, signal, table), added)


def best_baseline(
    mdp: MDP,
    policy: Any,
    kind: Literal["state", "constant", "step"] = "state",
    *,
    signal: Signal = "to_go",
    scores: Any = None,
    discount_visits: bool = True,
) -> Floats:
    """The baseline, [S], that gives `reinforce_gradient` its least variance.

    "state" is the best function of the state, and "constant" the best number. "step" is the textbook
    E[|psi|^2 Q] / E[|psi|^2], which is best for one step's term but ignores the covariance between steps.
    Where the baseline makes no difference, it is V.
    """
    one_of(kind, "kind", "state", "constant", "step")
    setting = Setting(mdp, policy)
    checked = as_scores(setting, scores)
    # The variance is a quadratic in b with no cross terms: the sum over s of curvature b^2 - 2 slope b.
    curvature = setting.over_actions(checked.squared_norms)
    slope = setting.over_actions(checked.squared_norms * setting.truth.q)
    memory = signal_memory(mdp, signal)
    if kind != "step":
        by_state = checked if isinstance(checked, GramScores) else GramScores(setting, checked.table)
        episode = EpisodeGradient(by_state, discount_visits)
        visits, weights = episode.squared_visits, setting.policy * setting.truth.advantage
        left = onward(mdp, setting.rows(visits[:, None] * setting.policy * episode.kappa))
        later = by_state.dot(left, weights, episode.future(weights)).sum(axis=1)
        carried = setting.chain(episode.followed * memory).solve(by_state.source(weights), "gradient")
        earlier = memory * by_state.dot_by_source(left, weights, carried)
        curvature, slope = visits * curvature, visits * slope + later + earlier
        if kind == "constant":
            # Any other constant would be added for ever in a class that is never left.
            is_free = curvature.any() and not curvature[episode.endless].any()
            return np.full(mdp.n_states, slope.sum() / curvature.sum() if is_free else 0.0)
    return np.divide(slope, curvature, out=setting.truth.v.copy(), where=curvature > 0)


def baseline_table(mdp: MDP, baseline: Any) -> Floats:
    """None, a number, [S] or [S, A], as [S, A]."""
    if baseline is None or isinstance(baseline, Real):
        baseline = np.full(mdp.n_states, baseline or 0)
    table = as_critic(mdp, baseline, "baseline").reshape(mdp.n_states, -1)
    return np.broadcast_to(table, (mdp.n_states, mdp.n_actions))


def signal_memory(mdp: MDP, signal: str) -> float:
    """How much of the next step's sampled signal a step's own signal carries."""
    one_of(signal, "signal", "to_go", "q")
    return mdp.gamma if signal == "to_go" else 0.0


def signal_terms(setting: Setting, signal: str, baseline: Floats, ratio: PerRow = 1.0) -> Terms:
    """The signal less the baseline. `ratio` weights each later step, and all that follows it."""
    mdp = setting.mdp
    memory = signal_memory(mdp, signal)
    own = mdp.reward if signal == "to_go" else setting.rows(setting.truth.q)
    first = Link(own - setting.rows(baseline), memory)
    return Terms(first, Link(ratio * mdp.reward, ratio * memory), None, (own, setting.rows(baseline)))
