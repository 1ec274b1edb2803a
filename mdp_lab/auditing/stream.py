"""The exact mean of a recursion A_t = c_t + w_t A_(t+1) on a stream of episodes with a time limit.

Faulty code can look across the end of an episode, so the chain here runs on through resets. Its nodes are
(slot, state). Slots 0 to 2 are an episode's first step, after a termination, a truncation or both, and slot
2 + h is the step h later. Every field is split by whether the node's own step terminates, because the weights
of the step before may depend on that.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Floats
from mdp_lab.auditing.coefficients import CARRY, FIRST, LAST, MIDDLE, NEXT_VALUE, RESET_VALUE, REWARD, VALUE
from mdp_lab.exact.chain import per_pair
from mdp_lab.model.mdp import MDP


class Moves(NamedTuple):
    """The mean of a number x over one step, from each pair or from each state."""

    ends: Floats  # E[x; terminates or not], [K, 2].
    going_on: csr_array  # E[x; next state, not terminated], [K, S].


class Stream:
    """`visits` [S, slot] is the long-run share of steps at each node."""

    def __init__(self, mdp: MDP, policy: Floats, time_limit: int) -> None:
        self.mdp, self.policy = mdp, policy
        slots = np.arange(time_limit + 2)
        self.at_limit = np.maximum(slots - 2, 0) == time_limit - 1
        self.previous = np.where(slots < 3, slots + 1, 0)
        self.ending = 2 * self.at_limit[:, None] + np.arange(2)  # [slot, terminates]
        # The slot that comes next: a first step after an ending, and otherwise one tick on.
        self.onward = np.where(self.ending > 0, self.ending - 1, np.maximum(slots, 2)[:, None] + 1)
        pairs = np.arange(policy.size)
        self.choosing = csr_array((policy.ravel(), (pairs // mdp.n_actions, pairs)))  # [S, S * A]
        self.from_pairs = self._moves(1.0)
        self.from_states = Moves(
            self.choosing @ self.from_pairs.ends, self.choosing @ self.from_pairs.going_on
        )
        self.chance = self.from_states.ends[:, None, :] * np.ones((len(slots), 1))
        self.visits = self._visits()

    def mean(self, table: Floats, critic: Floats, rollout: int, window: int | None) -> Floats:
        """E[A | s, a] over all steps of all rollouts, for weights laid out as `recover` gives them."""
        constants = [self._constant(weights, critic) for weights in table]
        by_state = [(self.choosing @ c.reshape(len(c), -1)).reshape(self.chance.shape) for c in constants]

        def step(place: int, later: Floats) -> Floats:
            return by_state[place] + self._ahead(table[place, CARRY], later, self.from_states)

        # The next step's mean estimate, summed over the steps at each place in the rollout.
        laters = np.zeros((3, *self.chance.shape))
        # Walk back from the rollout's end, for as long as a step's window reaches it.
        reach = min(window or rollout, rollout)
        later: Floats = np.zeros_like(self.chance)
        for left in range(1, reach + 1):
            place = LAST if left == 1 else FIRST if left == rollout else MIDDLE
            laters[place] += later
            later = step(place, later)
        if reach < rollout:
            later = np.zeros_like(later)
            for _ in range(reach - 1):
                later = step(MIDDLE, later)
            laters[FIRST] += later
            laters[MIDDLE] += (rollout - reach - 1) * later
        total = np.zeros_like(constants[0])
        for place, count in (FIRST, 1), (MIDDLE, rollout - 2), (LAST, 1):
            total += count * constants[place] + self._ahead(
                table[place, CARRY], laters[place], self.from_pairs
            )
        by_slot = total.sum(axis=2).reshape(*self.policy.shape, -1) / rollout
        seen = self.visits.sum(axis=1, keepdims=True)
        return np.asarray(np.einsum("saj,sj->sa", by_slot, self.visits / np.where(seen > 0, seen, 1)))

    def _constant(self, weights: Floats, critic: Floats) -> Floats:
        mdp = self.mdp
        total = self._ahead(weights[RESET_VALUE], self.chance * critic[:, None, None], self.from_pairs)
        for term, x in (REWARD, mdp.reward), (VALUE, critic[mdp.state]), (NEXT_VALUE, critic[mdp.next_state]):
            total += self._ahead(weights[term], self.chance, self._moves(x))
        return total

    def _ahead(self, weights: Floats, field: Floats, moves: Moves) -> Floats:
        """E[weight x field(next node); terminates or not], as [K, slot, 2]."""
        weight = weights[self.previous[:, None, None], self.ending[..., None], self.ending[self.onward]]
        after_reset = np.tensordot(self.mdp.initial, field, 1)[self.onward]
        ended = (weight * after_reset).sum(axis=2)
        result = np.stack([np.outer(moves.ends[:, e], ended[:, e]) for e in (0, 1)], axis=2)
        inside = int((~self.at_limit).sum())  # These slots come first.
        following = field[:, self.onward[:inside, 0]] * weight[:inside, 0]
        result[:, :inside, 0] = moves.going_on @ (following[..., 0] + following[..., 1])
        return result

    def _moves(self, x: Floats | float) -> Moves:
        mdp = self.mdp
        live, final = np.where(mdp.terminated, 0.0, x), np.where(mdp.terminated, x, 0.0)
        ends = np.stack([per_pair(mdp, live).ravel(), per_pair(mdp, final).ravel()], axis=1)
        return Moves(ends, csr_array((mdp.probability * live, (mdp.pair, mdp.next_state)), mdp.live.shape))

    def _visits(self) -> Floats:
        alive = [self.mdp.initial]
        for _ in range(len(self.ending) - 3):
            alive.append((alive[-1][:, None] * self.policy).ravel() @ self.mdp.live)
        by_clock = np.transpose(alive)
        ends = np.einsum("sh,she->he", by_clock, self.chance[:, 2:])
        after = np.bincount(self.ending[2:].ravel(), ends.ravel(), minlength=4)[1:]
        visits = np.hstack([np.outer(self.mdp.initial, after), by_clock[:, 1:]])
        return np.asarray(visits / visits.sum())
