"""The sampler's loops. Every draw is constant-time, by Walker's alias method as built by Vose (1991)."""

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.compiled import kernel


@kernel
def fill_aliases(
    weights: Floats, offsets: Ints, cut: Floats, alias: Ints, work: Ints, tolerance: float
) -> bool:
    """Fill `cut` and `alias` for each group of weights. False if some group is not a distribution.

    To draw from a group, pick one of its slots evenly; keep it with probability `cut`, or take its `alias`.
    """
    for group in range(offsets.size - 1):
        first, end = offsets[group], offsets[group + 1]
        total = 0.0
        for slot in range(first, end):
            if weights[slot] < 0:
                return False
            total += weights[slot]
        if not abs(total - 1) <= tolerance:
            return False
        # `work` holds two stacks: underfull slots grow from the front, and overfull ones from the back.
        under, over = first, end
        for slot in range(first, end):
            cut[slot] = weights[slot] * (end - first) / total
            alias[slot] = slot
            if cut[slot] < 1:
                work[under] = slot
                under += 1
            else:
                over -= 1
                work[over] = slot
        while under > first and over < end:
            slot, donor = work[under - 1], work[over]
            alias[slot] = donor
            cut[donor] -= 1 - cut[slot]
            if cut[donor] < 1:
                work[under - 1] = donor
                over += 1
            else:
                under -= 1
    return True


@kernel
def draw(cut: Floats, alias: Ints, first: int, size: int, uniform: float) -> int:
    """A slot of one group: the whole part of `uniform * size` picks, and the fraction keeps or swaps."""
    scaled = uniform * size
    whole = int(scaled)
    slot = np.uint64(first + whole)  # Unsigned, so that numba emits no test for a negative index.
    other = int(alias[slot])
    return first + whole if scaled - whole < cut[slot] else other


@kernel
def play(
    uniforms: Floats,
    step: int,
    episodes: int,
    offsets: Ints,
    next_state: Ints,
    reward: Floats,
    ends: Bools,
    row_cut: Floats,
    row_alias: Ints,
    start_states: Ints,
    start_cut: Floats,
    start_alias: Ints,
    policy_cut: Floats,
    policy_alias: Ints,
    policy_rows: Ints | None,
    n_actions: int,
    first_action: int,
    time_limit: int,
    states: Ints,
    clocks: Ints,
    observations: Ints,
    actions: Ints,
    rewards: Floats,
    next_observations: Ints,
    terminated: Bools,
    truncated: Bools,
) -> tuple[int, int]:
    """Step the copies in turn, writing from index `step`, until `uniforms` [n, 3] or `episodes` run out.

    Returns the next index and the number of episodes that are left. `states` and `clocks` are updated.
    `policy_rows` has each state's row of the policy, or is None if each has its own.
    """
    env = step % states.size
    for i in range(uniforms.shape[0]):
        state, clock = states[env], clocks[env]
        base = state * n_actions
        slot = base if policy_rows is None else policy_rows[state] * n_actions
        pair = draw(policy_cut, policy_alias, slot, n_actions, uniforms[i, 0]) + (base - slot)
        if first_action >= 0 and clock == 0:
            pair = base + first_action
        first, end = int(offsets[np.uint64(pair)]), int(offsets[np.uint64(pair + 1)])
        row = np.uint64(draw(row_cut, row_alias, first, end - first, uniforms[i, 1]))
        following, is_over, is_late = int(next_state[row]), ends[row], clock + 1 >= time_limit
        at = np.uint64(step + i)
        observations[at], actions[at], rewards[at] = state, pair - base, reward[row]
        next_observations[at], terminated[at], truncated[at] = following, is_over, is_late
        if is_over or is_late:
            states[env] = start_states[draw(start_cut, start_alias, 0, start_states.size, uniforms[i, 2])]
            clocks[env] = 0
            episodes -= 1
            if episodes == 0:
                return step + i + 1, 0
        else:
            states[env], clocks[env] = following, clock + 1
        env = env + 1 if env + 1 < states.size else 0
    return step + uniforms.shape[0], episodes
