"""What endless loops mean for control without a discount."""

import numpy as np
from scipy.sparse import csgraph, csr_array, hstack, vstack

from mdp_lab.arrays import Bools, Ints
from mdp_lab.exact import graphs
from mdp_lab.exact.bellman import ending
from mdp_lab.exact.errors import Divergent
from mdp_lab.model.mdp import MDP

RAREST = 1e-6  # In the search for a first policy, no step counts as less likely than this.


def looping(mdp: MDP, allowed: Bools) -> Bools:
    """The allowed pairs, [S * A], that a policy can go on taking for ever.

    They make up the maximal end components (de Alfaro, 1997): drop the pairs that leave their strongly
    connected class, and repeat.
    """
    live = mdp.live
    pair = graphs.sources(live)
    state = pair // mdp.n_actions
    allowed = allowed & (ending(mdp) == 0)
    moves = np.bincount(pair, live.indices != state, len(allowed)) > 0
    # Staying put is a component by itself. Left in, it would have a corridor peeled one state per pass.
    stays, allowed = allowed & ~moves, allowed & moves
    while allowed.any():
        allowed = _avoiding_dead_ends(mdp, allowed)
        labels = graphs.classes(graphs.between_states(graphs.keeping(live, allowed[pair])))
        leaves = allowed & (np.bincount(pair, labels[state] != labels[live.indices], len(allowed)) > 0)
        if not leaves.any():
            break
        allowed &= ~leaves
    return np.asarray(allowed | stays)


def proper_actions(mdp: MDP) -> Ints:
    """A policy whose value exists: it stays in a loop that pays nothing, or heads for one or for the end."""
    reward = mdp.expected_reward.ravel()
    free = looping(mdp, reward >= 0)
    if (reward[free] > 0).any():
        raise unbounded(mdp, np.flatnonzero(free & (reward > 0)) // mdp.n_actions)
    # One more state stands for the end. The distance to it counts each step by the tries that it takes.
    end = csr_array(np.where(free, 1.0, ending(mdp))[:, None])
    outcomes = csr_array(hstack([mdp.live, end]))
    steps = graphs.between_states(csr_array(vstack([outcomes, csr_array((mdp.n_actions, mdp.n_states + 1))])))
    steps.data = 1 / np.clip(steps.data, RAREST, 1)
    distance = csgraph.dijkstra(steps.T, indices=[mdp.n_states], min_only=True)
    trapped = np.isinf(distance[:-1])
    if trapped.any():
        safe = _avoiding_dead_ends(mdp, np.repeat(~trapped, mdp.n_actions))
        reason = "from there every policy can go on for ever, collecting rewards that are not 0"
        raise Divergent.at(mdp, ~owners(mdp, safe), "the optimal value diverges", reason)
    nearest = np.minimum.reduceat(distance[outcomes.indices], outcomes.indptr[:-1])
    expected = np.where(nearest < np.repeat(distance[:-1], mdp.n_actions), outcomes @ distance, np.inf)
    expected[free] = -1
    return np.asarray(expected.reshape(mdp.n_states, mdp.n_actions).argmin(axis=1))


def refuse_free_entropy(mdp: MDP) -> None:
    """A loop that costs nothing, beside any other action, collects entropy without limit."""
    free = looping(mdp, mdp.expected_reward.ravel() >= 0)
    free &= np.repeat(mdp.legal.sum(axis=1) > 1, mdp.n_actions)
    if free.any():
        raise unbounded(mdp, np.flatnonzero(free) // mdp.n_actions, soft=True)


def unbounded(mdp: MDP, gaining: Ints, soft: bool = False) -> Divergent:
    """The error for every state that can reach a loop that gains."""
    where = graphs.reaches(graphs.between_states(mdp.live), np.isin(np.arange(mdp.n_states), gaining))
    gain = "reward and entropy" if soft else "reward"
    reason = f"from there a policy can reach a loop and collect {gain} for ever"
    return Divergent.at(mdp, where, f"the {'soft ' * soft}optimal value diverges", reason)


def owners(mdp: MDP, pairs: Bools) -> Bools:
    """The states that have any of these pairs."""
    return np.asarray(pairs.reshape(mdp.n_states, mdp.n_actions).any(axis=1))


def _avoiding_dead_ends(mdp: MDP, allowed: Bools) -> Bools:
    """Drop each pair that can lead to a state with no allowed pair, until none is left."""
    into = mdp.live.tocsc()
    allowed = allowed.copy()
    remaining = allowed.reshape(mdp.n_states, mdp.n_actions).sum(axis=1)
    dead = np.flatnonzero(remaining == 0).tolist()
    # Memory views index several times faster than arrays do.
    starts, pairs, counts, is_allowed = into.indptr.data, into.indices.data, remaining.data, allowed.data
    for state in dead:
        for pair in pairs[starts[state] : starts[state + 1]]:
            if is_allowed[pair]:
                is_allowed[pair] = False
                owner = pair // mdp.n_actions
                counts[owner] -= 1
                if not counts[owner]:
                    dead.append(owner)
    return allowed
