"""The sequential loop of TD(lambda)."""

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.compiled import kernel

FADED = 1e-18  # A trace this far below the largest feature moves no weight.


@kernel
def follow_traces(
    starts: Ints,
    columns: Ints,
    entries: Floats,
    gamma: float,
    lam: float,
    weights: Floats,
    states: Ints,
    next_states: Ints,
    rewards: Floats,
    terminated: Bools,
    ended: Bools,
    lr: Floats,
    ratios: Floats,
) -> None:
    """Update `weights` in place. The features are CSR rows, and a step touches only the live traces."""
    trace = np.zeros(len(weights))
    is_live = np.zeros(len(weights), np.bool_)
    live, count, faded = np.zeros(len(weights), np.int64), 0, 0.0
    for entry in entries:
        faded = max(faded, FADED * abs(entry))
    for t in range(len(states)):
        delta = rewards[t]
        if not terminated[t]:
            for i in range(starts[next_states[t]], starts[next_states[t] + 1]):
                delta += gamma * entries[i] * weights[columns[i]]
        for i in range(starts[states[t]], starts[states[t] + 1]):
            k = columns[i]
            delta -= entries[i] * weights[k]
            trace[k] += entries[i]
            if not is_live[k]:
                is_live[k], live[count] = True, k
                count += 1
        kept = 0
        for i in range(count):
            k = live[i]
            weights[k] += lr[t] * delta * ratios[t] * trace[k]
            trace[k] *= gamma * lam * ratios[t]
            if ended[t] or abs(trace[k]) <= faded:
                is_live[k], trace[k] = False, 0.0
            else:
                live[kept] = k
                kept += 1
        count = kept
