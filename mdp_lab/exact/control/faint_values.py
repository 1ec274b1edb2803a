"""The best actions far from any reward, where values differ by less than double precision can show.

There V is a level, the worth of the state's own reward for ever, plus a faint excess. Taking the levels out
is reward shaping, so it changes no choice. The excess is solved for as a logarithm, which cannot underflow.
This only proposes actions: `optimum` certifies them like any others.
"""

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.exact import graphs
from mdp_lab.exact.bellman import best, largest
from mdp_lab.exact.rounding import ROUNDING, resolved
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
    reward, leak = mdp.expected_reward.ravel(), 1 - mdp.live @ np.full(mdp.n_states, mdp.gamma)
    chosen = np.arange(mdp.n_states) * mdp.n_actions + actions
    level = np.divide(reward[chosen], leak[chosen], out=np.zeros_like(v), where=leak[chosen] > ROUNDING)
    is_faint = np.abs(v - level) <= FAINT * size
    states = np.flatnonzero(is_faint)
    is_tied = is_close[states].sum(axis=1) > 1
    if not is_tied.any():
        return actions
    pairs = np.flatnonzero(np.repeat(is_faint, mdp.n_actions))
    moves, own = mdp.live[pairs] * mdp.gamma, np.repeat(level[states], mdp.n_actions)
    paid = resolved(reward[pairs] - own * leak[pairs], np.abs(own))
    pair = graphs.sources(moves)
    rise = resolved(np.where(is_faint, level, v)[moves.indices] - own[pair], np.abs(own[pair]))
    paid += np.bincount(pair, moves.data * rise, len(pairs))
    moves = csr_array(moves[:, states])
    moves.eliminate_zeros()
    order = _outward(moves, paid, is_tied)
    if not len(order):
        return actions

    from mdp_lab.exact.control.backup_kernels import sweep_logarithms
    from mdp_lab.exact.linear.iterative import rows

    refined, there = actions.copy(), actions[states]
    sweeps = max(SWEEPS, WORK // (moves.nnz + len(pairs)))
    moves.data = np.log(moves.data)
    sweep_logarithms(rows(moves), paid.reshape(len(states), -1), order, there, sweeps)
    refined[states] = there
    return refined


def _outward(moves: csr_array, paid: Floats, is_tied: Bools) -> Ints:
    """The states with an excess, those nearest to a gain first; none if no tie is left for it to break."""
    graph, paid = graphs.between_states(moves), paid.reshape(len(is_tied), -1)
    to_gain, to_loss = (graphs.steps_to(graph, np.asarray(side.any(axis=1))) for side in (paid > 0, paid < 0))
    has_excess = np.isfinite(np.minimum(to_gain, to_loss))
    leads_on = (graph @ has_excess.astype(float)) > graph.diagonal()
    order = np.lexsort((to_loss, to_gain))
    return np.asarray(order[has_excess[order] & (is_tied & leads_on).any()], np.uint32)
