"""Solve again without the vast values that the best policy never meets, since they set every tolerance."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from mdp_lab.arrays import Bools, Floats
from mdp_lab.exact import graphs
from mdp_lab.exact.bellman import backup, largest
from mdp_lab.exact.chain import Chain
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.model.mdp import MDP

Optimum: TypeAlias = tuple[Floats, Floats, Floats, float]  # The policy, V, Q and the error bound.

DWARFED = 1e-5  # A share of the largest value.


def at_every_scale(mdp: MDP, solve: Callable[[MDP], Optimum]) -> Optimum:
    """Each round settles the largest values. The first bound still holds, plus how far the rest moved."""
    policy, first, q, bound = solve(mdp)
    v, settled = first, np.zeros(mdp.n_states, dtype=bool)
    with suppress(Unsolvable):
        while _is_dwarfed(mdp, policy, v, cut := DWARFED * largest(v[~settled])):
            settled |= np.abs(v) > cut
            finer, values, _, _ = solve(_ending_at(mdp, settled, v))
            policy, v = np.where(settled[:, None], policy, finer), np.where(settled, v, values)
    return (policy, v, q, bound) if v is first else (policy, v, backup(mdp, v), bound + largest(v - first))


def _is_dwarfed(mdp: MDP, policy: Floats, v: Floats, cut: float) -> bool:
    """Whether every value that the policy meets is below `cut`."""
    starts = mdp.initial > 0
    if not 0 < largest(v[starts]) < cut:
        return False
    return largest(v[graphs.reaches(Chain(mdp, policy, 1.0).matrix.T.tocsr(), starts)]) < cut


def _ending_at(mdp: MDP, settled: Bools, v: Floats) -> MDP:
    """A step into a settled state ends the episode, and pays what that state is worth."""
    enters, leaves = settled[mdp.next_state] & ~mdp.terminated, settled[mdp.state]
    reward = np.where(leaves, 0.0, mdp.reward + mdp.gamma * enters * v[mdp.next_state])
    return replace(mdp, reward=reward, terminated=mdp.terminated | enters | leaves)
