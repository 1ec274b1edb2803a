"""Gradients from another policy's data: importance sampling, a lagged policy, and replay."""

from typing import Any, Literal

from mdp_lab.estimators.descriptions import TD, Estimator
from mdp_lab.exact.bellman import largest
from mdp_lab.exact.buffer_states import as_shares, buffer_states
from mdp_lab.exact.gradients.actor_critic import gradient_moments
from mdp_lab.exact.gradients.episode import EpisodeGradient, GradientMoments, from_square, true_gradient_of
from mdp_lab.exact.gradients.reinforce import baseline_table, signal_terms
from mdp_lab.exact.gradients.scores import as_scores
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.rounding import require_squarable
from mdp_lab.exact.tails import Spread, estimate_spread
from mdp_lab.exact.terms import Setting
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_critic
from mdp_lab.validation import one_of


def importance_gradient(
    mdp: MDP,
    policy: Any,
    behaviour: Any,
    baseline: Any = None,
    *,
    scores: Any = None,
    discount_visits: bool = True,
) -> GradientMoments:
    """REINFORCE on the behaviour's episodes, each reward weighted by all the unclipped ratios up to it.

    This is per-decision importance sampling (Precup et al., 2000): unbiased, with a variance that may be inf.
    """
    setting = Setting(mdp, policy, behaviour)
    terms = signal_terms(setting, "to_go", baseline_table(mdp, baseline), setting.rows(setting.ratio))
    return EpisodeGradient(as_scores(setting, scores), discount_visits, setting.ratio, setting.ratio).moments(
        terms
    )


def lagged_gradient(
    mdp: MDP,
    policy: Any,
    stale: Any,
    estimator: Estimator,
    critic: Any = None,
    *,
    scores: Any = None,
    discount_visits: bool = True,
    rollout: int | None = None,
) -> GradientMoments:
    """A worker plays the episode with the `stale` policy, and the learner scores it as if it were its own."""
    return gradient_moments(
        mdp,
        policy,
        estimator,
        critic,
        scores,
        discount_visits,
        behaviour=stale,
        correction="none",
        rollout=rollout,
    )


def replay_gradient(
    mdp: MDP,
    policy: Any,
    behaviour: Any,
    critic: Any = None,
    *,
    action: Literal["fresh", "stored", "weighted"] = "fresh",
    baseline: bool = False,
    states: Any = None,
    scores: Any = None,
) -> GradientMoments:
    """psi(s, a) times a signal, for one sample from a replay buffer. `mse(n)` is for a minibatch of n.

    s comes from `states`, by default the behaviour's `buffer_states`. The action is drawn afresh from the
    policy, or is the stored one, or is the stored one weighted by its ratio. With an [S, A] critic, by
    default the true Q, the signal is critic(s, a), less its mean over the policy if `baseline`. With an [S]
    critic it is the TD error. The sample is scaled by the policy's total discounted visits, so a fresh action
    at the policy's own states has mean grad J.
    """
    one_of(action, "action", "fresh", "stored", "weighted")
    # Fresh actions need no coverage: the behaviour only decides which states are seen.
    setting = Setting(mdp, policy, None if action == "fresh" else behaviour)
    psi = as_scores(setting, scores)
    shares = buffer_states(mdp, behaviour) if states is None else as_shares(mdp, states)
    table = setting.truth.q if critic is None else as_critic(mdp, critic)
    require_squarable(largest(table))
    if table.ndim == 1:
        signal = estimate_spread(setting, setting.terms(TD(), setting.step(table)))[0]
    else:
        centre = (setting.policy * table).sum(axis=1, keepdims=True) if baseline else 0
        signal = Spread(table - centre, 0 * table)
    chance = shares[:, None] * setting.behaviour
    factor = finite_visits(setting.truth).sum() * (setting.ratio if action == "weighted" else 1)
    square = float((chance * factor**2 * psi.squared_norms * signal.square).sum())
    return from_square(
        psi.combine(chance * factor * signal.mean), square, true_gradient_of(psi), psi.softmax_of
    )
