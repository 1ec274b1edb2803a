"""What endless loops mean for control without a discount."""

import numpy as np
from scipy.sparse import csgraph, csr_array, hstack, vstack

from mdp_lab.arrays import Bools, Ints
from mdp_lab.exact import graphs
from mdp_lab.exact.bellman import ending
from mdp_lab.exact.errors import Divergent
from mdp_lab.model.mdp import MDP

RAREST = 1e-6  # In the search for a first policy, no step counts as less likely than this.


def looping(mdp: MDP, allowed: Bools, group: Ints | None = None) -> Bools:
    """The allowed pairs, [S * A], that a policy can go on taking for ever.

    They make up the maximal end components (de Alfaro, 1997): drop the pairs that leave their strongly
    connected class, and repeat. States with one label in `group` count as one state.
    """
    group = np.arange(mdp.n_states) if group is None else group
    owner, pair = group.repeat(mdp.n_actions), graphs.sources(mdp.live)
    source, target = owner[pair], group[mdp.live.indices]
    into = csr_array((np.ones(len(pair)), (target, pair)), shape=mdp.live.shape[::-1])
    allowed = allowed & (ending(mdp) == 0)
    moves = np.bincount(pair, source != target, len(allowed)) > 0
    # Staying put is a component by itself. Left in, it would have a corridor peeled one state per pass.
    stays, allowed = allowed & ~moves, allowed & moves
    while allowed.any():
        allowed = _avoiding_dead_ends(into, owner, allowed)
        pair, source, target = (part[allowed[pair]] for part in (pair, source, target))
        labels = graphs.classes(csr_array((np.ones(len(pair)), (source, target)), shape=(len(group),) * 2))
        leaving = pair[labels[source] != labels[target]]
        if not len(leaving):
            break
        allowed[leaving] = False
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
        owner = np.arange(mdp.n_states).repeat(mdp.n_actions)
        safe = _avoiding_dead_ends(mdp.live.T.tocsr(), owner, ~trapped[owner])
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


def _avoiding_dead_ends(into: csr_array, owner: Ints, allowed: Bools) -> Bools:
    """Drop each pair that can lead to a state with no allowed pair, until none is left.

    `into` lists the pairs that lead to each state, and `owner` gives each pair's own state.
    """
    allowed, remaining = allowed.copy(), np.bincount(owner[allowed], minlength=into.shape[0])
    dead = np.flatnonzero((remaining == 0) & (into @ allowed > 0)).tolist()
    # Memory views index several times faster than arrays do.
    starts, pairs, counts, is_allowed = into.indptr.data, into.indices.data, remaining.data, allowed.data
    state_of = owner.data
    for state in dead:
        for pair in pairs[starts[state] : starts[state + 1]]:
            if is_allowed[pair]:
                is_allowed[pair] = False
                counts[state_of[pair]] -= 1
                if not counts[state_of[pair]]:
                    dead.append(state_of[pair])
    return allowed
