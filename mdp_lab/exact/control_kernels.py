"""The inner loops of modified policy iteration. As in `linear_kernels`, nothing here is trusted."""

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.compiled import kernel
from mdp_lab.exact.linear_kernels import ONE, Rows


@kernel
def improve(
    live: Rows, reward: Floats, gamma: float, order: Ints, v: Floats, out: Floats, actions: Ints, margin: float
) -> tuple[int, float, float]:
    """Back each state up in turn into `out`, which may be v itself, switching actions that gain over `margin`.

    Returns the number of switches, and the least and the greatest change of value.
    """
    indptr, indices, data = live
    n_actions = np.uint64(reward.shape[1])
    switches, least, greatest = 0, np.inf, -np.inf
    for s in order:
        held = actions[s]
        top, value, choice = -np.inf, 0.0, held
        for a in range(n_actions):
            pair = s * n_actions + a
            future = 0.0
            for k in range(np.uint64(indptr[pair]), np.uint64(indptr[pair + ONE])):
                future += data[k] * v[indices[k]]
            q = reward[s, a] + gamma * future
            value = q if a == held else value
            choice = np.uint32(a) if q > top else choice
            top = max(top, q)
        switch = top > value + margin
        switches += switch
        actions[s] = choice if switch else held
        value = top if switch else value
        least, greatest = min(least, value - v[s]), max(greatest, value - v[s])
        out[s] = value
    return switches, least, greatest


@kernel
def select(
    live: Rows, reward: Floats, gamma: float, actions: Ints, chain: Rows, b: Floats, leak: Floats
) -> None:
    """Write out the system x = b + M x of the chosen actions, with each state's loop to itself summed."""
    indptr, indices, data = live
    chain_ptr, chain_index, chain_data = chain
    n_actions = np.uint64(reward.shape[1])
    count = np.uint64(0)
    for s in range(np.uint64(len(actions))):
        pair = s * n_actions + actions[s]
        start, total, stay = count, 0.0, 0.0
        for k in range(np.uint64(indptr[pair]), np.uint64(indptr[pair + ONE])):
            chain_index[count], chain_data[count] = indices[k], gamma * data[k]
            total += chain_data[count]
            stay = chain_data[count] if indices[k] == s else stay
            count += ONE
        chain_ptr[s + ONE], b[s], leak[s] = count, reward[s, actions[s]], 1 - total
        if 0 < stay < 1 - 1e-9:
            for k in range(start, count):
                chain_data[k] = 0.0 if chain_index[k] == s else chain_data[k] / (1 - stay)
            b[s], leak[s] = b[s] / (1 - stay), leak[s] / (1 - stay)


@kernel
def sweep(chain: Rows, b: Floats, order: Ints, x: Floats, sweeps: int) -> None:
    """Plain Gauss-Seidel on x = b + M x. Unlike `relax`, it never overshoots: values below the truth stay so."""
    indptr, indices, data = chain
    for _ in range(sweeps):
        for s in order:
            value = b[s]
            for k in range(np.uint64(indptr[s]), np.uint64(indptr[s + ONE])):
                value += data[k] * x[indices[k]]
            x[s] = value
