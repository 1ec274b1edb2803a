"""Loops over the graph of `paths.py`. `edges` is its offsets, targets, pairs and probabilities."""

import math
from typing import TypeAlias

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.compiled import kernel

Edges: TypeAlias = tuple[Ints, Ints, Ints, Floats]
Moves: TypeAlias = tuple[Ints, Ints, Ints, Ints]  # As in `paths.Sites`.

CANCELLED = 2.0**-46  # A sum this far below its terms is their rounding.
ENDED = -1  # In place of a state.


@kernel
def _key(x: float) -> float:
    """x without its last bits, so that sums that differ only in their order nearly always meet."""
    if x == 0 or not math.isfinite(x):
        return x + 0.0
    mantissa, exponent = math.frexp(x)
    return math.ldexp(np.rint(mantissa / CANCELLED) * CANCELLED, exponent)


@kernel
def unroll(
    rows: tuple[Ints, Ints, Floats, Floats, Bools],
    taken: Bools,
    log_ratios: Floats,
    longest: Ints,
    gamma: float,
    roots: int,
    labels: Ints,
    sums: Floats,
    edges: Edges,
) -> tuple[int, bool]:
    """Breadth first from the roots. Returns the number of nodes, and whether that is all of them.

    `labels` holds each node's start, state and clock, and `sums` its return, its log ratio, and the largest
    sum of |discounted reward| on a way to it. The clock stops at `longest[state]`.
    """
    first_row, next_state, probability, reward, ends = rows
    offsets, target, pair_of, chance = edges
    n_states, n_actions = taken.shape
    known = {}
    for root in range(roots):
        known[labels[root, 0], labels[root, 1], labels[root, 2], 0.0, 0.0] = root
    node, nodes, edge, depth, layer_end = 0, roots, 0, 0, roots
    while node < nodes:
        if node == layer_end:
            depth, layer_end = depth + 1, nodes
        if depth > n_states + 1:  # No path without a loop is so long, so some loop changes the return.
            return nodes, False
        start, state, clock = labels[node]
        discount = gamma**clock
        for action in range(0 if state == ENDED else n_actions):
            pair = state * n_actions + action
            for row in range(first_row[pair], first_row[pair + 1] if taken[state, action] else 0):
                if probability[row] == 0:
                    continue
                if edge == len(target):
                    return nodes, False
                paid = discount * reward[row]
                total = sums[node, 0] + paid
                total = 0.0 if abs(total) <= CANCELLED * abs(paid) else total
                log_ratio = sums[node, 1] + log_ratios[state, action]
                after = np.int64(ENDED if ends[row] else next_state[row])
                later = clock + 1 if ends[row] else min(clock + 1, longest[after])
                found = known.setdefault((start, after, later, _key(total), _key(log_ratio)), nodes)
                if found == nodes:
                    labels[nodes, 0], labels[nodes, 1], labels[nodes, 2] = start, after, later
                    sums[nodes, 0], sums[nodes, 1] = total, log_ratio
                    nodes += 1
                sums[found, 2] = max(sums[found, 2], sums[node, 2] + abs(paid))
                target[edge], pair_of[edge], chance[edge] = found, pair, probability[row]
                edge += 1
        node += 1
        offsets[node] = edge
    return nodes, True


@kernel
def forward(edges: Edges, acting: Floats, x: Floats) -> None:
    """Carry x, [K, nodes], from each node to those after it, in place. Every edge leads to a later node."""
    offsets, target, pair, probability = edges
    for column in x:
        for node in range(len(column)):
            here = column[node]
            for edge in range(offsets[node], offsets[node + 1]):
                column[target[edge]] += here * acting[pair[edge]] * probability[edge]


@kernel
def backward(edges: Edges, acting: Floats, x: Floats, reach: Ints) -> None:
    """Add to x, [K, nodes], its mean at the next node, in place. x[k] is 0 from node reach[k] on."""
    offsets, target, pair, probability = edges
    for k in range(len(x)):
        column = x[k]
        for node in range(reach[k] - 1, -1, -1):
            total = column[node]
            for edge in range(offsets[node], offsets[node + 1]):
                total += acting[pair[edge]] * probability[edge] * column[target[edge]]
            column[node] = total


@kernel
def flows(edges: Edges, place: Ints, visits: Floats, taken: Floats) -> Floats:
    """The visits to each edge's node, times the weight of its pair and its probability, at its `place`."""
    offsets, _, pair, probability = edges
    flow = np.empty(len(place))
    for node in range(len(visits)):
        for edge in range(offsets[node], offsets[node + 1]):
            flow[place[edge]] = visits[node] * taken[pair[edge]] * probability[edge]
    return flow


@kernel
def pair_sums(moves: Moves, flow: Floats, x: Floats, reach: Ints, low: int, least: int, out: Floats) -> int:
    """Add flow times x at the next node to out[:, action, site - low], for each x with the `least` reach.

    It returns the number of those rows.
    """
    offsets, site, action, target = moves
    kinds, first, high = np.flatnonzero(reach >= least), np.uint32(low), low + out.shape[2]
    for row, k in enumerate(kinds):
        sums, column = out[row], x[k]
        for move in range(offsets[low], offsets[min(reach[k], high)]):
            sums[action[move], site[move] - first] += flow[move] * column[target[move]]
    return len(kinds)


@kernel
def softmax_vectors(states: Ints, policy: Floats, weights: Floats, squares: Floats) -> float:
    """For a tabular softmax, turn weights[k, :, site] into the sum over the actions of weights times psi.

    It returns the sum of squares[a, site] |psi|^2. The likeliest action's figures come from the others',
    which would round away beside it. Inner loops run over the sites, since short ones are slow.
    """
    n_actions, n = squares.shape
    p, top, most = np.empty((n_actions, n)), np.zeros(n, np.int64), np.zeros(n)
    for a in range(n_actions):
        for i in range(n):
            p[a, i] = policy[states[i], a]
        for i in range(n):
            top[i], most[i] = a if p[a, i] > most[i] else top[i], max(most[i], p[a, i])
    rest, rest_squared, total = np.zeros(n), np.zeros(n), np.zeros(n)
    for a in range(n_actions):
        for i in range(n):
            own = p[a, i] if a != top[i] else 0.0
            rest[i], rest_squared[i] = rest[i] + own, rest_squared[i] + own * own
    for a in range(n_actions):
        for i in range(n):
            usual, likeliest = 1 - 2 * p[a, i] + most[i] ** 2, rest[i] ** 2
            total[i] += squares[a, i] * ((usual if a != top[i] else likeliest) + rest_squared[i])
    for m in weights:
        whole, others = np.zeros(n), np.zeros(n)
        for a in range(n_actions):
            for i in range(n):
                whole[i] += m[a, i]
        for a in range(n_actions):
            for i in range(n):
                entry = m[a, i] - p[a, i] * whole[i]
                m[a, i] = entry = entry if (a != top[i]) & (abs(entry) > CANCELLED * m[a, i]) else 0.0
                others[i] += entry
        for i in range(n):
            m[top[i], i] = -others[i]
    return float(total.sum())


@kernel
def add_by_start(
    starts: Ints, states: Ints, m: Floats, kinds: Ints, mix: Floats, gram: Floats, means: Floats
) -> None:
    """Add each site's inner products of m, [kinds, A, sites], to its start's `gram`, up to the diagonal.

    Add mix @ m to its state: the last kind goes to means[1], and the others to means[0].
    """
    rows, n_actions, n = m.shape
    ends = np.append(np.flatnonzero(starts[1:] != starts[:-1]) + 1, n).astype(np.uint64)
    mixed, work = np.zeros((2, n_actions, n)), np.empty(n)
    for k in range(rows):
        low, into = np.uint64(0), mixed[int(kinds[k] == mix.shape[1] - 1)]
        for high in ends:
            work[low:high], low = mix[starts[low], kinds[k]], high
        for a in range(n_actions):
            for i in range(n):
                into[a, i] += work[i] * m[k, a, i]
        for j in range(k + 1):
            work[:] = 0
            for a in range(n_actions):
                for i in range(n):
                    work[i] += m[k, a, i] * m[j, a, i]
            low = np.uint64(0)
            for high in ends:
                total = 0.0
                for at in range(low, high):
                    total += work[at]
                gram[starts[low], kinds[k], kinds[j]] += total
                low = high
    for which in range(2):
        for a in range(n_actions):
            for i in range(n):
                means[which, states[i], a] += mixed[which, a, i]
