"""The inner loops of `faint_values`. As in `solver_kernels`, nothing here is trusted.

An excess is a pair (x, depth), which stands for x / RUNG^depth. Neighbours mostly share a depth, so it costs
little more than a plain number, where a logarithm would cost an exponential for every outcome.
"""

import math

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.compiled import kernel
from mdp_lab.exact.control.backup_kernels import Model
from mdp_lab.exact.linear.solver_kernels import ONE, Rows
from mdp_lab.exact.rounding import ROUNDING

BITS = 400
RUNG = 2.0**BITS
SAME = 1e-10  # Excesses this close, relatively, differ by rounding.


@kernel
def shaped_rewards(model: Model, leak: Floats, level: Floats, is_faint: Bools) -> tuple[Floats, Bools]:
    """What each pair of a faint state pays above its level; and which states gain and which lose, [2, S]."""
    (indptr, indices, data), reward, gamma = model
    n_actions = np.uint64(reward.shape[1])
    paid, is_source = np.zeros(reward.shape), np.zeros((2, len(level)), np.bool_)
    for s in range(np.uint64(len(level))):
        if not is_faint[s]:
            continue
        own, noise = level[s], ROUNDING * abs(level[s])
        for a in range(n_actions):
            total = reward[s, a] - own * leak[s, a]
            total = total if abs(total) > noise else 0.0
            pair = s * n_actions + a
            for k in range(np.uint64(indptr[pair]), np.uint64(indptr[pair + ONE])):
                if abs(level[indices[k]] - own) > noise:
                    total += gamma * data[k] * (level[indices[k]] - own)
            if total:
                paid[s, a], is_source[int(total < 0), s] = total, True
    return paid, is_source


@kernel
def outward(moves: Rows, is_faint: Bools, is_source: Bools) -> Ints:
    """The faint states with an excess: those that can gain, nearest first, then those that can only lose."""
    indptr, indices, _ = moves
    n = len(is_faint)
    n_actions = (len(indptr) - 1) // n
    # The states that lead to each state, as linked lists with no repeats. Link 0 ends a list.
    head, (before, link) = np.zeros(n, np.uint32), np.empty((2, len(indices) + 1), np.uint32)
    used, before[0] = 0, n
    for s in range(n):
        if is_faint[s]:
            for k in range(np.uint64(indptr[s * n_actions]), np.uint64(indptr[(s + 1) * n_actions])):
                if before[head[indices[k]]] != s:
                    used += 1
                    before[used], link[used], head[indices[k]] = s, head[indices[k]], used
    order, is_new, found, done = np.empty(n, np.uint32), np.ones(n, np.bool_), 0, 0
    for side in range(2):
        for s in range(n):
            if is_source[side, s] and is_new[s]:
                order[found], is_new[s] = s, False
                found += 1
        while done < found:
            at = head[order[done]]
            done += 1
            while at:
                if is_new[before[at]]:
                    order[found], is_new[before[at]] = before[at], False
                    found += 1
                at = link[at]
    return order[:found]


@kernel
def sweep_excess(model: Model, order: Ints, actions: Ints, sweeps: int) -> None:
    """Value iteration from 0, to and fro, over the states in `order`. It sets their `actions`."""
    (indptr, indices, data), paid, gamma = model
    n_actions = np.uint64(paid.shape[1])
    excess, depths = np.zeros(len(paid)), np.zeros(len(paid), np.int32)
    for _ in range(sweeps):
        is_settled = True
        for s in order:
            top, top_depth, a = 0.0, 0, np.uint64(actions[s])
            for turn in range(n_actions):  # The action that is held goes first, and wins a tie.
                pair = s * n_actions + a
                first, last = np.uint64(indptr[pair]), np.uint64(indptr[pair + ONE])
                x, depth, deepest = paid[s, a], 0, 0
                for k in range(first, last):
                    x += gamma * data[k] * excess[indices[k]]
                    deepest |= depths[indices[k]]
                if deepest:
                    x = paid[s, a]
                    for k in range(first, last):
                        x, depth = _add(x, depth, gamma * data[k] * excess[indices[k]], depths[indices[k]])
                rival = top + SAME * abs(top)
                lead = x - rival if depth == top_depth else _add(x, depth, -rival, top_depth)[0]
                if not turn or lead > 0:
                    actions[s], top, top_depth = a, x, depth
                a = a + ONE if a + ONE < n_actions else np.uint64(0)
            while 0 < abs(top) < 1 / RUNG:
                top, top_depth = top * RUNG, top_depth + 1
            is_settled &= top_depth == depths[s] and abs(top - excess[s]) <= SAME * abs(top)
            excess[s], depths[s] = top, top_depth
        if is_settled:
            return
        order = order[::-1].copy()


@kernel
def _add(x: float, x_depth: int, y: float, y_depth: int) -> tuple[float, int]:
    if x_depth == y_depth or y == 0:
        return x + y, x_depth
    if x == 0:
        return y, y_depth
    if x_depth < y_depth:
        return x + math.ldexp(y, BITS * (x_depth - y_depth)), x_depth
    return y + math.ldexp(x, BITS * (y_depth - x_depth)), y_depth
