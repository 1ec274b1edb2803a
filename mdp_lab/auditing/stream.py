"""The exact mean of a recursion A_t = c_t + w_t A_(t+1) on a stream of episodes with a time limit.

Faulty code can look across the end of an episode, so the chain here runs on through resets. Its nodes are
(slot, state). Slots 0 to 2 are an episode's first step, after a termination, a truncation or both, and slot
2 + h is the step h later. Every field is split by whether the node's own step terminates, because the weights
of the step before may depend on that.
"""

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Floats
from mdp_lab.auditing.coefficients import CARRY, FIRST, LAST, MIDDLE, NEXT_VALUE, RESET_VALUE, REWARD, VALUE
from mdp_lab.exact.chain import per_pair
from mdp_lab.mdp import MDP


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
        self.chance = self._by_state(self._pair_sums(1.0)[:, None, :] * np.ones((len(slots), 1)))
        self.visits = self._visits()

    def mean(self, table: Floats, critic: Floats, rollout: int, window: int | None) -> Floats:
        """E[A | s, a] over all steps of all rollouts, for weights laid out as `recover` gives them."""
        constants = [self._constant(weights, critic) for weights in table]
        going_on = self._going_on(1.0)

        def step(place: int, later: Floats) -> Floats:
            return constants[place] + self._ahead(table[place, CARRY], later, 1.0, going_on)

        # Walk back from the rollout's end, for as long as a step's window reaches it.
        reach = min(window or rollout, rollout)
        later, total = np.zeros_like(self.chance), np.zeros_like(constants[0])
        for left in range(1, reach + 1):
            estimate = step(LAST if left == 1 else FIRST if left == rollout else MIDDLE, later)
            later, total = self._by_state(estimate), total + estimate
        if reach < rollout:
            later = np.zeros_like(later)
            for _ in range(reach - 1):
                later = self._by_state(step(MIDDLE, later))
            total += step(FIRST, later) + (rollout - reach - 1) * step(MIDDLE, later)
        by_slot = total.sum(axis=2).reshape(*self.policy.shape, -1) / rollout
        seen = self.visits.sum(axis=1, keepdims=True)
        return np.asarray(np.einsum("saj,sj->sa", by_slot, self.visits / np.where(seen > 0, seen, 1)))

    def _constant(self, weights: Floats, critic: Floats) -> Floats:
        mdp = self.mdp
        terms: list[tuple[int, Floats, Floats | float]] = [
            (REWARD, self.chance, mdp.reward),
            (VALUE, self.chance, critic[mdp.state]),
            (NEXT_VALUE, self.chance, critic[mdp.next_state]),
            (RESET_VALUE, self.chance * critic[:, None, None], 1.0),
        ]
        return np.sum([self._ahead(weights[k], field, x, self._going_on(x)) for k, field, x in terms], axis=0)

    def _ahead(self, weights: Floats, field: Floats, x: Floats | float, going_on: csr_array) -> Floats:
        """E[weight x field(next node); terminates or not | pair, slot], as [S * A, slot, 2]."""
        weight = weights[self.previous[:, None, None], self.ending[..., None], self.ending[self.onward]]
        after_reset = np.tensordot(self.mdp.initial, field, 1)[self.onward]
        result = self._pair_sums(x)[:, None, :] * (weight * after_reset).sum(axis=2)
        inside = ~self.at_limit
        following = np.einsum("sje,je->sj", field[:, self.onward[inside, 0]], weight[inside, 0])
        result[:, inside, 0] = going_on @ following
        return np.asarray(result)

    def _pair_sums(self, x: Floats | float) -> Floats:
        """E[x; terminates or not | pair], as [S * A, 2]."""
        masks = ~self.mdp.terminated, self.mdp.terminated
        return np.stack([per_pair(self.mdp, np.where(mask, x, 0.0)).ravel() for mask in masks], axis=1)

    def _going_on(self, x: Floats | float) -> csr_array:
        """E[x; next state, not terminated | pair], as [S * A, S]."""
        mdp = self.mdp
        entries = np.where(mdp.terminated, 0.0, mdp.probability * x)
        return csr_array((entries, (mdp.pair, mdp.next_state)), shape=mdp.live.shape)

    def _by_state(self, by_pair: Floats) -> Floats:
        mean = self.policy[:, None, :] @ by_pair.reshape(*self.policy.shape, -1)
        return mean.reshape(len(mean), -1, 2)

    def _visits(self) -> Floats:
        alive = [self.mdp.initial]
        for _ in range(len(self.ending) - 3):
            alive.append((alive[-1][:, None] * self.policy).ravel() @ self.mdp.live)
        by_clock = np.transpose(alive)
        ends = np.einsum("sh,she->he", by_clock, self.chance[:, 2:])
        after = np.bincount(self.ending[2:].ravel(), ends.ravel(), minlength=4)[1:]
        visits = np.hstack([np.outer(self.mdp.initial, after), by_clock[:, 1:]])
        return np.asarray(visits / visits.sum())
