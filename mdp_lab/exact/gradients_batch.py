"""The baseline that is the batch's own mean signal at each time step.

Leaving each episode out of its own baseline gives a U-statistic (Hoeffding, 1948). With b_t the signal's
mean at step t, Y and B an episode's sums of psi_t signal_t and psi_t b_t, and
Z_ij the sum of psi_it (signal_jt - b_t), the variance of a batch of N is

    Var(Y - B) / N + (E |Z_12|^2 + E[Z_12 . Z_21]) / (N (N - 1)).

Leaving it in multiplies the whole estimate by (N - 1) / N. As b_t changes with t, these are sums over time.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.errors import Divergent
from mdp_lab.exact.gradients_baselines import Signal, baseline_table, signal_memory, signal_terms
from mdp_lab.exact.gradients_episode import Episode, GradientMoments
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.scores import Scores, as_scores
from mdp_lab.exact.tails import estimate_spread
from mdp_lab.exact.terms import Setting, onward
from mdp_lab.mdp import MDP
from mdp_lab.validation import whole_number

NEGLIGIBLE = 1e-17  # The weight of the time steps that are left out.
MOST_STEPS = 100_000
MOST_WORK = 2 * 10**10  # Time steps x rows x weights.


def batch_mean_gradient(
    mdp: MDP,
    policy: Any,
    episodes: int,
    *,
    signal: Signal = "to_go",
    leave_out: bool = False,
    scores: Any = None,
    discount_visits: bool = True,
) -> GradientMoments:
    """`reinforce_gradient` over a batch, less the batch's mean signal at the same step t.

    An episode that has ended counts as 0 in that mean. An episode's own signal is in it, which shrinks the
    gradient by (N - 1) / N, unless `leave_out`. `variance` is N times the batch's, so `mse(N)` is its error;
    it says nothing about other batch sizes.
    """
    episodes = whole_number(episodes, "episodes", least=2 if leave_out else 1)
    setting = Setting(mdp, policy)
    psi = as_scores(setting, scores)
    psi.require_centred()
    episode, terms = Episode(psi, discount_visits), signal_terms(setting, signal, baseline_table(mdp, 0))
    if episode.endless.any():
        reason = "an episode never ends there, and its steps are not discounted"
        raise Divergent.at(mdp, episode.endless, "the batch-mean gradient has no last step", reason)
    kappa = mdp.gamma if discount_visits else 1.0
    steps = sum(1 for _ in _distributions(setting, kappa))
    if steps * mdp.n_outcomes * len(episode.truth) > MOST_WORK:
        raise TooLargeError(
            f"the batch-mean gradient needs {steps:,} steps x {mdp.n_outcomes:,} rows x "
            f"{len(episode.truth):,} weights, past the limit of {MOST_WORK:,}; pass narrower `scores`"
        )
    plain = episode.moments(terms)
    square = setting.over_actions(estimate_spread(setting, terms)[0].square)
    saved, paired = _sums_over_time(Scores(setting, psi.table), square, kappa, signal_memory(mdp, signal))
    variance = max(plain.variance - saved + paired / max(episodes - 1, 1), 0.0)
    shrink = 1.0 if leave_out else (episodes - 1) / episodes
    return GradientMoments(shrink * plain.mean, shrink**2 * variance, plain.truth)


def _distributions(setting: Setting, kappa: float) -> Iterator[Floats]:
    """kappa^t P(s_t = s), for as long as it matters."""
    mdp = setting.mdp
    forward = onward(mdp, kappa * setting.rows(setting.policy), by_state=True).T
    here = mdp.initial
    for t in range(MOST_STEPS):
        if kappa**t * here.sum() * (t + 1) < NEGLIGIBLE:
            return
        yield here
        here = forward @ here
    raise TooLargeError(f"the batch-mean gradient needs more than the limit of {MOST_STEPS:,} time steps")


def _sums_over_time(psi: Scores, square: Floats, kappa: float, memory: float) -> tuple[float, float]:
    """Var Y - Var(Y - B), and E |Z_12|^2 + E[Z_12 . Z_21]. `square` is E[signal^2 | s]."""
    setting, mdp = psi.setting, psi.setting.mdp
    policy, v, q = setting.policy, setting.truth.v, setting.truth.q
    norms, norms_q = setting.over_actions(psi.squared_norms), setting.over_actions(psi.squared_norms * q)
    pull = psi.source(policy * q)  # E[psi signal | s]
    walk = Episode(psi, discount_visits=kappa != 1)
    later = psi.dot(onward(mdp, kappa * setting.rows(policy)), policy * q, walk.future(policy * q)).sum(
        axis=1
    )
    forward = onward(mdp, memory * setting.rows(policy), by_state=True).T
    flat = psi.table.reshape(policy.size, -1)
    earlier = np.zeros_like(pull)  # The sum over u < t of kappa^u memory^(t - u) E[psi_u; s_t = s].
    saved = paired = 0.0
    for t, here in enumerate(_distributions(setting, kappa)):
        b, gradient = float(here @ v), here @ pull  # Each carries a factor of kappa^t.
        scale = kappa**t
        saved += 2 * b * float(here @ (norms_q + later) + np.vdot(earlier, pull))
        saved -= b**2 * float(here @ norms) / scale
        paired += float((here @ norms) * (here @ square - b**2 / scale))
        paired += float(gradient @ (gradient + 2 * v @ earlier))
        if memory:
            entering = onward(mdp, memory * setting.rows(here[:, None] * policy)).T
            earlier = forward @ earlier + entering @ flat
    return saved, paired
