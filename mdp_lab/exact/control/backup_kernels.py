"""The inner loops of modified policy iteration. As in `solver_kernels`, nothing here is trusted."""

from typing import TypeAlias

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.compiled import kernel
from mdp_lab.exact.linear.solver_kernels import ONE, Rows

Model: TypeAlias = tuple[Rows, Floats, float]  # The live transitions, the mean rewards and gamma.
System: TypeAlias = tuple[Rows, Floats, Floats, Ints]  # M, b, each row's leak, and the action that it holds.


@kernel
def improve(
    model: Model,
    system: System,
    order: Ints,
    v: Floats,
    out: Floats,
    actions: Ints,
    lead: Floats,
    moved: float,
    margin: float,
    looks_ahead: bool,
) -> tuple[int, float, float]:
    """Back each state up in turn into `out`, which may be v, switching actions that gain over `margin`.

    `lead` keeps how far each best action is ahead. If that is more than the values have `moved` apart since,
    the state is skipped. `system` is kept as x = b + M x for the actions: each state has a slot that fits any
    of them, and its loop to itself is summed in closed form. Returns the number of switches, and the least
    and the greatest change of value. Unless it `looks_ahead`, v is taken to be 0.
    """
    (indptr, indices, data), reward, gamma = model
    (slots, slot_index, slot_data), b, leak, written = system
    n_actions = np.uint64(reward.shape[1])
    switches, least, greatest = 0, 0.0, 0.0
    ends = indptr[1:] if looks_ahead else indptr[:-1]
    is_full = looks_ahead and len(data) == reward.size * len(v)
    for s in order:
        if lead[s] > moved:
            lead[s] -= moved
            out[s] = v[s]
            continue
        held = choice = actions[s]
        top = second = value = -np.inf
        for a in range(n_actions):
            pair = s * n_actions + a
            future = 0.0
            first, last = np.uint64(indptr[pair]), np.uint64(ends[pair])
            if is_full:
                future = np.dot(data[first:last], v)
            else:
                for k in range(first, last):
                    future += data[k] * v[indices[k]]
            q = reward[s, a] + gamma * future
            value = q if a == held else value
            choice = np.uint32(a) if q > top else choice
            second, top = max(second, min(top, q)), max(top, q)
        lead[s] = top - second if top == value else 0.0
        if top > value + margin:
            actions[s], lead[s], value, held = choice, top - second, top, choice
            switches += 1
        least, greatest = min(least, value - v[s]), max(greatest, value - v[s])
        out[s] = value
        if written[s] != held:
            pair = s * n_actions + held
            first, last = np.uint64(indptr[pair]), np.uint64(indptr[pair + ONE])
            total = stay = 0.0
            for k in range(first, last):
                total += gamma * data[k]
                stay = gamma * data[k] if indices[k] == s else stay
            stay = stay if stay < 1 - 1e-9 else 0.0
            laps = 1 / (1 - stay)
            written[s], b[s], leak[s] = held, reward[s, held] * laps, (1 - total) * laps
            for at in range(np.uint64(slots[s]), np.uint64(slots[s + ONE])):
                slot_index[at] = indices[first] if first < last else s
                is_used = first < last and (indices[first] != s or stay == 0)
                slot_data[at] = gamma * laps * data[first] if is_used else 0.0
                first += ONE
    return switches, least, greatest


@kernel
def sweep(matrix: Rows, b: Floats, order: Ints, x: Floats, sweeps: int) -> None:
    """Plain Gauss-Seidel on x = b + M x. Unlike `relax`, it never overshoots the truth from below."""
    indptr, indices, data = matrix
    for _ in range(sweeps):
        for s in order:
            value = b[s]
            for k in range(np.uint64(indptr[s]), np.uint64(indptr[s + ONE])):
                value += data[k] * x[indices[k]]
            x[s] = value
