"""Proofs that no policy beats given values, for models where the backup is no contraction.

If u >= E[r + gamma u' | s, a] for every pair, and u >= 0 on loops that pay nothing, then no policy is worth
more than u. The values found come within rounding of that, so a little is added: the most rounding error that
a policy could collect on its way.
"""

import numpy as np
from scipy.sparse import csgraph, csr_array

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.exact import graphs
from mdp_lab.exact.bellman import backup, best, bonus_limit, chosen, ending, largest, precision
from mdp_lab.exact.chain import Chain
from mdp_lab.exact.control.endless_loops import looping, owners
from mdp_lab.exact.linear.series import TOLERANCE, UNDERFLOW, USELESS, Series
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import masked

FLATNESS = (1e-13, 1e-11, 1e-9, 1e-7)  # Differences of value, relative, that count as level; tried in turn.
ROUNDS = 50
ROUGH = 1e-10  # The residual, relative to the headroom, at which a solve for it stops.


def residual_bound(mdp: MDP, v: Floats, q: Floats, actions: Ints, lifetime: float) -> float:
    """The distance from v to the optimal values, and to those of the actions.

    `lifetime` bounds the expected number of discounted steps under every policy.
    """
    residual = max((best(q) - v).max(), (v - chosen(q, actions)).max())
    return float((residual + precision(mdp).noise(largest(v))) * lifetime)


def ceiling(mdp: MDP, v: Floats, error: float) -> float:
    """How far the optimal values can lie above v, which is within `error` of a policy's values; or inf.

    Where values are level, a policy can dawdle for ever, or for 10^100 steps, and the sum of its rounding
    errors is no use. So each plateau is raised to one height, which makes the moves within it exact.
    """
    size, reward = largest(v), mdp.expected_reward.ravel()
    if mdp.gamma < 1:
        return largest(_headroom(mdp, v, np.arange(mdp.n_states), np.zeros(len(reward), dtype=bool))[0])
    pair = graphs.sources(mdp.live)
    state, next_state = pair // mdp.n_actions, mdp.live.indices
    tied = (backup(mdp, v) - v[:, None]).ravel() >= -4 * (error + precision(mdp).noise(size))
    free = looping(mdp, reward == 0)
    circling = looping(mdp, tied | free)
    # Loops whose rewards cancel to rounding, as shaping makes them, count as gaining nothing.
    shaped = ~graphs.throughout(_groups(mdp, circling[pair]), ~owners(mdp, circling & (reward != 0)))
    unshaped = ~shaped[state] & ~shaped[next_state]
    floor = np.where(owners(mdp, free), np.maximum(v, 0), v)
    harmless = (reward <= 0) & (ending(mdp) == 0)
    idle = (reward == 0) & (np.bincount(pair, ~unshaped, len(reward)) == 0)

    def bound_with(level: Bools) -> float:
        if level.any():  # Plateaus close new loops, and a solve would find only a few of them at a time.
            level = level | looping(mdp, idle, _groups(mdp, level | circling[pair]))[pair]
        for _ in range(ROUNDS):
            plateaus = _groups(mdp, (level | circling[pair]) & unshaped)
            heights = np.full(mdp.n_states, -np.inf)
            np.maximum.at(heights, plateaus, floor)
            u = heights[plateaus]
            within = harmless & (np.bincount(pair, plateaus[state] != plateaus[next_state], len(reward)) == 0)
            room, loop = _headroom(mdp, u, _groups(mdp, level | circling[pair]), within | circling)
            if not loop.any() or not harmless[loop].all() or not unshaped[loop[pair]].all():
                return float((u + room - v).max()) + 2 * error * bool(shaped.any())
            level = level | loop[pair]  # Plateaus that lead only to one another are one plateau.
        return np.inf

    slope = np.where((tied & harmless)[pair] & unshaped, np.abs(v[state] - v[next_state]), np.inf)
    bound = np.inf
    for flatness in FLATNESS:
        enough = 100 * (flatness * size + error)
        if bound > enough:
            bound = min(bound, bound_with(slope <= flatness * size))
        if bound <= enough:
            return bound
    # A plateau can close a loop that the model does not have, so the last try is with none.
    return min(bound, bound_with(np.zeros(len(pair), dtype=bool)))


def soft_ceiling(chain: Chain, v: Floats, temperature: float, residual: float) -> float:
    """As `ceiling`, for soft values: add to v in proportion to the time left, and check the result."""
    mdp = chain.mdp
    # Where a loop leaves no choice and pays nothing, v is exactly 0.
    is_idle = chain.series.endless & (mdp.legal.sum(axis=1) == 1) & (v == 0)
    is_idle &= ~graphs.reaches(chain.matrix, ~is_idle)
    room = np.where(is_idle, 0, 4 * residual * chain.series.lifetime[0])
    u = v + room
    noise = precision(mdp).noise(largest(u) + bonus_limit(mdp, temperature))
    holds = best(masked(mdp, backup(mdp, u)), temperature) + noise < u
    return largest(room) if (holds | is_idle).all() else np.inf


def _headroom(mdp: MDP, u: Floats, group: Ints, exempt: Bools) -> tuple[Floats, Bools]:
    """A w >= 0, equal within each group, for which u + w passes the test at every pair not exempt.

    It is the value of a control problem that pays each pair's shortfall, and may stop at any time. On failure
    it is inf, and comes with the pairs of any endless loop that was to blame.
    """
    known, n_groups = precision(mdp), int(group.max()) + 1
    noise = known.noise(largest(u))
    pairs = np.flatnonzero(~exempt)
    owner = group[pairs // mdp.n_actions]
    shortfall = (backup(mdp, u) - u[:, None]).ravel()[pairs] + noise
    merge = csr_array((np.full(mdp.n_states, mdp.gamma), group, np.arange(mdp.n_states + 1)))
    moves = mdp.live[pairs] @ merge
    w, choice, loop = np.zeros(n_groups), np.full(n_groups, -1), np.zeros_like(exempt)
    for _ in range(ROUNDS):
        excess = shortfall + moves @ w - w[owner] + 2 * known.entry_error * w.max()
        if not (excess > 0).any():
            return w[group], loop
        # Each group takes its most violated pair, and is paid a little over so that it passes next time.
        ranked = np.flatnonzero(excess > -noise / 2)
        ranked = ranked[np.argsort(excess[ranked])]
        choice[owner[ranked]] = ranked
        going = np.flatnonzero(choice >= 0)
        taken = csr_array((np.ones(len(going)), (going, choice[going])), shape=(n_groups, len(pairs)))
        series = Series(taken @ moves, entry_error=known.entry_error)
        if series.endless.any():
            loop[pairs[choice[series.endless]]] = True
            break
        # The test above is the proof, so this solve needs no certificate, and a hopeless one can stop early.
        missing = taken @ (shortfall + noise + 4 * known.entry_error * w.max() + moves @ w) - w
        with np.errstate(all="ignore"):
            w = w + series.methods.solve(missing, noise / 8 / largest(missing), ROUGH, False)
        if not largest(w) <= USELESS * (largest(u) + known.cancelled) + UNDERFLOW / TOLERANCE:
            break
        w = np.maximum(w, 0)
    return np.full(mdp.n_states, np.inf), loop


def _groups(mdp: MDP, entries: Bools) -> Ints:
    """A label for each state, shared by those that the chosen entries of `mdp.live` join."""
    joined = graphs.between_states(graphs.keeping(mdp.live, entries))
    return csgraph.connected_components(joined, directed=False)[1]
