"""The baseline that is the batch's own mean signal at each time step.

Leaving each episode out of its own baseline gives a U-statistic (Hoeffding, 1948). With b_t the signal's
mean at step t, Y and B an episode's sums of psi_t signal_t and psi_t b_t, and
Z_ij the sum of psi_it (signal_jt - b_t), the variance of a batch of N is

    Var(Y - B) / N + (E |Z_12|^2 + E[Z_12 . Z_21]) / (N (N - 1)).

Leaving it in multiplies the whole estimate by (N - 1) / N. As b_t changes with t, these are sums over time.
Each is taken about V, with signal - b_t = (signal - V) + (V - b_t), so that a large reward cancels nothing.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.bellman import ending
from mdp_lab.exact.errors import Divergent
from mdp_lab.exact.gradients.episode import EpisodeGradient, GradientMoments
from mdp_lab.exact.gradients.reinforce import Signal, baseline_table, signal_memory, signal_terms
from mdp_lab.exact.gradients.scores import as_scores
from mdp_lab.exact.gradients.shared_work import product
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.tails import estimate_spread
from mdp_lab.exact.terms import Setting, onward
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import whole_number

NEGLIGIBLE = 1e-17  # The weight of the time steps that are left out.
MOST_STEPS = 100_000
MOST_WORK = 2 * 10**10  # Time steps x rows x columns of scores.


def batch_mean_gradient(
    mdp: MDP,
    policy: Any,
    episodes: int,
    *,
    signal: Signal = "to_go",
    leave_out: bool = False,
    scores: Any = None,
    discount_visits: bool = True,
    most_work: int = MOST_WORK,
) -> GradientMoments:
    """`reinforce_gradient` over a batch, less the batch's mean signal at the same step t.

    An episode that has ended counts as 0 in that mean. An episode's own signal is in it, which shrinks the
    gradient by (N - 1) / N, unless `leave_out`. `variance` is N times the batch's, so `mse(N)` is its error;
    other batch sizes are refused. `most_work` limits time steps x outcomes x columns of scores.
    """
    episodes = whole_number(episodes, "episodes", least=2 if leave_out else 1)
    setting = Setting(mdp, policy)
    psi = as_scores(setting, scores)
    episode = EpisodeGradient(psi, discount_visits)
    terms = signal_terms(setting, signal, baseline_table(mdp, setting.truth.v))
    if episode.endless.any():
        reason = "an episode never ends there, and its steps are not discounted"
        raise Divergent.at(mdp, episode.endless, "the batch-mean gradient has no last step", reason)
    kappa = mdp.gamma if discount_visits else 1.0
    square = setting.over_actions(estimate_spread(setting, terms)[0].square)
    extra, paired = _sums_over_time(episode, square, kappa, signal_memory(mdp, signal), most_work)
    plain = episode.moments(terms)
    variance = max(plain.variance + extra + paired / max(episodes - 1, 1), 0.0)
    shrink = 1.0 if leave_out else (episodes - 1) / episodes
    return GradientMoments(
        shrink * plain.mean, shrink**2 * variance, plain.truth, episodes, softmax_of=plain.softmax_of
    )


def _distributions(setting: Setting, kappa: float) -> Iterator[Floats]:
    """P(s_t = s), for as long as it matters."""
    forward, here = setting.chain(1.0).matrix.T, setting.mdp.initial
    for t in range(MOST_STEPS):
        if kappa ** (2 * t) * here.sum() * (t + 1) < NEGLIGIBLE:
            return
        yield here
        here = forward @ here
    raise TooLargeError(f"the batch-mean gradient needs more than the limit of {MOST_STEPS:,} time steps")


def _sums_over_time(
    episode: EpisodeGradient, square: Floats, kappa: float, memory: float, most_work: int
) -> tuple[float, float]:
    """What b_t adds to the variance that a baseline of V gives, and E |Z_12|^2 + E[Z_12 . Z_21].

    `square` is the signal's variance given s.
    """
    setting, mdp, psi = episode.setting, episode.mdp, episode.scores
    policy, v, advantage = setting.policy, setting.truth.v, setting.truth.advantage
    flat, pull = psi.narrowed(policy * advantage)  # pull is E[psi signal | s].
    steps = sum(1 for _ in _distributions(setting, kappa))
    if steps * mdp.n_outcomes * pull.shape[1] > most_work:
        raise TooLargeError(
            f"the batch-mean gradient needs {steps:,} steps x {mdp.n_outcomes:,} outcomes x "
            f"{pull.shape[1]:,} columns, past batch_mean_gradient's most_work of {most_work:,}"
        )
    taken, norms = onward(mdp, setting.rows(policy)), setting.over_actions(psi.squared_norms)
    later = kappa * psi.dot(taken, policy * advantage, episode.future(policy * advantage)).sum(axis=1)
    overlap = setting.over_actions(psi.squared_norms * advantage) + later
    ends = setting.over_actions(ending(mdp).reshape(policy.shape))
    forward, entering = setting.chain(memory).matrix.T.tocsr(), (memory * taken.T).tocsr()
    sources, chances = entering.indices // mdp.n_actions, entering.data.copy()
    earlier = np.zeros_like(pull)  # The sum over u < t of kappa^u memory^(t - u) E[psi_u; s_t = s].
    extra = paired = ended = 0.0
    for t, here in enumerate(_distributions(setting, kappa)):
        scale, b = kappa**t, float(here @ v)
        gap, gradient = v - b, scale * (here @ pull)
        extra += scale**2 * float((here * gap) @ (2 * overlap + norms * gap))
        extra += 2 * scale * float(gap @ np.vecdot(earlier, pull))
        paired += scale**2 * float((here @ norms) * (here @ (square + gap**2) + ended * b**2))
        paired += float(gradient @ (gradient + 2 * v @ earlier))
        ended += float(here @ ends)
        if memory:
            entering.data = scale * here[sources] * chances
            earlier = np.asarray(entering @ flat + product(forward, earlier))
    return extra, paired
