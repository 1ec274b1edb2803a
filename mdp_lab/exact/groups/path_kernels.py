"""Loops over the graph of `paths.py`. `edges` is its offsets, targets, pairs and probabilities."""

import math
from typing import TypeAlias

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.compiled import kernel

Edges: TypeAlias = tuple[Ints, Ints, Ints, Floats]
Sites: TypeAlias = tuple[Ints, Ints, Ints, Ints]  # Offsets into the nodes, the nodes, starts and states.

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

    `labels` holds each node's start, state and clock, and `sums` its return and its log ratio. The clock
    stops at `longest[state]`.
    """
    first_row, next_state, probability, reward, ends = rows
    offsets, target, pair_of, chance = edges
    n_states, n_actions = taken.shape
    known = {(labels[n, 0], labels[n, 1], labels[n, 2], 0.0, 0.0): n for n in range(roots)}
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
def pair_sums(
    edges: Edges, sites: Sites, visits: Floats, taken: Floats, x: Floats, reach: Ints, out: Floats
) -> None:
    """For the first reach[k] sites, out[k, site, a] += visits times taken times x[k] at the next node."""
    offsets, target, pair, probability = edges
    first_node, nodes, _, states = sites
    for k in range(len(x)):
        for site in range(reach[k]):
            base = states[site] * out.shape[2]
            for at in range(first_node[site], first_node[site + 1]):
                node = nodes[at]
                for edge in range(offsets[node], offsets[node + 1]):
                    flow = visits[node] * taken[pair[edge]] * probability[edge]
                    out[k, site, pair[edge] - base] += flow * x[k, target[edge]]


@kernel
def softmax_sums(
    sites: Sites,
    policy: Floats,
    weights: Floats,
    reach: Ints,
    squares: Floats,
    mix: Floats,
    gram: Floats,
    means: Floats,
) -> float:
    """For a tabular softmax, and the vectors m_k = the sum over a start's sites of weights[k] psi:

    add m_k . m_l to gram[start] for l <= k, and mix[start] @ m to means; return the sum of squares |psi|^2.
    """
    _, _, starts, states = sites
    columns, _, n_actions = weights.shape
    m, live, total = np.empty((columns, n_actions)), np.empty(columns, np.int64), 0.0
    for site in range(len(states)):
        start, state, top, used = starts[site], states[site], 0, 0
        for a in range(n_actions):
            top = a if policy[state, a] > policy[state, top] else top
        # The likeliest action's figures come from the others', which would round away beside it.
        rest, rest_squared = 0.0, 0.0
        for a in range(n_actions):
            p = policy[state, a] * (a != top)
            rest, rest_squared = rest + p, rest_squared + p * p
        for a in range(n_actions):
            norm = 1 - 2 * policy[state, a] + policy[state, top] ** 2 if a != top else rest * rest
            total += squares[site, a] * (norm + rest_squared)
        for k in range(columns):
            whole, others = 0.0, 0.0
            for a in range(n_actions if site < reach[k] else 0):
                whole += weights[k, site, a]
            if whole == 0:  # No weight is below 0.
                continue
            for a in range(n_actions):
                own = weights[k, site, a]
                entry = own - policy[state, a] * whole
                m[used, a] = entry = entry if a != top and abs(entry) > CANCELLED * own else 0.0
                others += entry
            m[used, top], live[used] = -others, k
            used += 1
            for i in range(used):
                product = 0.0
                for a in range(n_actions):
                    product += m[used - 1, a] * m[i, a]
                gram[start, k, live[i]] += product
            which = int(k == columns - 1)
            for a in range(n_actions):
                means[which, state, a] += mix[start, k] * m[used - 1, a]
    return total
