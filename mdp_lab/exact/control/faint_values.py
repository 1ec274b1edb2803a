"""The best actions far from any reward, where values differ by less than double precision can show.

There V is a level, the worth of the state's own reward for ever, plus a faint excess. Taking the levels out
is reward shaping, so it changes no choice. The excess has an exponent of its own, so it cannot underflow.
This only proposes actions: `optimum` certifies them like any others.
"""

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.exact import graphs
from mdp_lab.exact.bellman import best, chosen, largest
from mdp_lab.exact.linear.methods import SMALL
from mdp_lab.exact.rounding import ROUNDING
from mdp_lab.model.mdp import MDP

FAINT = 1e-8  # An excess below this share of the largest value is solved for again,
TIED = 1e-11  # if anywhere among them two actions are this close.
WORK = 2 * 10**6  # Transitions swept before an excess that has not settled is taken as it stands,
SWEEPS = 4  # though never fewer sweeps than this.


def faint_actions(mdp: MDP, v: Floats, q: Floats, actions: Ints) -> Ints:
    """`actions`, with those of the faint states chosen again."""
    size = largest(v)
    is_close = q >= (best(q) - TIED * size)[:, None]
    if np.count_nonzero(is_close) <= mdp.n_states:
        return actions
    live, reward = mdp.live, mdp.expected_reward
    leak = (1 - live @ np.full(mdp.n_states, mdp.gamma)).reshape(q.shape)
    own_leak = chosen(leak, actions)
    level = np.divide(chosen(reward, actions), own_leak, out=np.zeros_like(v), where=own_leak > ROUNDING)
    is_faint = np.abs(v - level) <= FAINT * size
    is_tied = (
        is_faint & (is_close @ np.ones(mdp.n_actions) > 1) & (np.diff(live.indptr[:: mdp.n_actions]) > 0)
    )
    if not (is_tied.any() and mdp.gamma) or (
        mdp.n_states <= SMALL and _is_moot(mdp, q, level, is_faint, is_tied)
    ):
        return actions

    from mdp_lab.exact.control import faint_kernels
    from mdp_lab.exact.linear.iterative import rows

    model = rows(live), reward, mdp.gamma
    paid, is_source = faint_kernels.shaped_rewards(model, leak, np.where(is_faint, level, v), is_faint)
    order = faint_kernels.outward(rows(live), is_faint, is_source)
    if not is_tied[order].any():
        return actions
    refined = actions.astype(np.uint32)
    sweeps = max(SWEEPS, WORK * mdp.n_states // (len(order) * (live.nnz + q.size)))
    faint_kernels.sweep_excess((rows(live), paid, mdp.gamma), order, refined, sweeps)
    return refined


def _is_moot(mdp: MDP, q: Floats, level: Floats, is_faint: Bools, is_tied: Bools) -> bool:
    """Whether no tie leads to another faint state that can have an excess. That spares loading numba."""
    graph = graphs.between_states(mdp.live)
    has_excess = is_faint & graphs.reaches(graph, np.asarray((q != level[:, None]).any(axis=1)))
    return not (is_tied & (graph @ has_excess > graph.diagonal() * has_excess)).any()
