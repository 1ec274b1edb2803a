"""How often each state turns up in a long stream of experience, with a reset after every episode."""

from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, Floats
from mdp_lab.exact import graphs
from mdp_lab.exact.chain import Chain
from mdp_lab.exact.limits import require_room, require_steps
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_critic, as_policy
from mdp_lab.validation import whole_number

LONGEST_LIMIT = 1_000_000


def buffer_states(mdp: MDP, behaviour: Any, time_limit: int | None = None) -> Floats:
    """Each state's share of the steps, [S]. Nothing is discounted: a buffer keeps late steps like early ones.

    With no time limit, an episode ends after one step in a state that only stays put and pays nothing. If it
    can still go on for ever, the stream ends up in one that does, and these are its long-run shares.

    >>> swing = MDP.from_outcomes([0, 1, 2], [0, 0, 0], [1, 2, 1], 1, initial=0)
    >>> buffer_states(swing, [0, 0, 0]), buffer_states(swing, [0, 0, 0], time_limit=4)
    (array([0. , 0.5, 0.5]), array([0.25, 0.5 , 0.25]))
    """
    behaviour = as_policy(mdp, behaviour, "behaviour")
    if time_limit is not None:
        visits: Floats = states_by_step(mdp, behaviour, time_limit).sum(axis=0)
    else:
        goes_on = np.bincount(mdp.state, (mdp.next_state != mdp.state) | (mdp.reward != 0)) > 0
        chain = Chain(mdp, behaviour, 1.0 * goes_on[mdp.state])
        reached = graphs.reaches(chain.matrix.T.tocsr(), mdp.initial > 0)
        visits = np.maximum(chain.solve_or_inf(mdp.initial, transpose=True), 0) * reached
        if visits.max() == np.inf:
            visits = _long_run(chain, goes_on[mdp.state])
    return visits / float(visits.sum())


def states_by_step(mdp: MDP, behaviour: Floats, time_limit: int) -> Floats:
    """P(the episode is still going at step t, and is in s), [time_limit, S]."""
    time_limit = whole_number(time_limit, "time_limit")
    require_steps("a time limit", time_limit, LONGEST_LIMIT)
    require_room("following every step", (time_limit, mdp.n_states), "use a shorter time limit")
    forward = Chain(mdp, behaviour, 1.0).matrix.T
    steps = np.zeros((time_limit, mdp.n_states))
    steps[0] = mdp.initial
    for t in range(1, time_limit):
        steps[t] = forward @ steps[t - 1]
    return steps


def as_shares(mdp: MDP, states: Any) -> Floats:
    """Counts or probabilities of states, normalised."""
    counts = as_critic(mdp, states, "states", ndim=1)
    if counts.min() < 0:
        raise ValueError(f"states: state {mdp.state_label(counts.argmin())} has weight {counts.min():.10g}")
    if not counts.any():
        raise ValueError("states: every weight is 0")
    return counts / float(counts.sum())


def _long_run(chain: Chain, goes_on: Bools) -> Floats:
    """Each closed class's stationary distribution, times the chance of being caught in it.

    The former is proportional to the visits between two arrivals at any one of its states, the anchor.
    """
    mdp, closed = chain.mdp, np.flatnonzero(chain.series.endless)
    labels = graphs.classes(chain.matrix)
    is_anchor = np.zeros(mdp.n_states, dtype=bool)
    is_anchor[closed[np.unique(labels[closed], return_index=True)[1]]] = True
    until_anchor = Chain(mdp, chain.policy, goes_on * (1.0 - is_anchor[mdp.next_state]))
    caught = is_anchor * (until_anchor.solve(mdp.initial, "number of visits", transpose=True) @ chain.matrix)
    tour = np.maximum(until_anchor.solve(1.0 * is_anchor, "number of visits", transpose=True), 0)
    shares = np.zeros(mdp.n_states)
    shares[closed] = tour[closed] * np.bincount(labels, caught)[labels[closed]]
    shares[closed] /= np.bincount(labels, tour)[labels[closed]]
    return np.maximum(shares, 0)
