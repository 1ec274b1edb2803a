"""Steer play, by a model's table, to the states and actions that have been tried least."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from mdp_lab.arrays import Ints
from mdp_lab.model.mdp import MDP

ENOUGH = 128  # Tries of one pair.
MOST_WORK = 20_000_000  # Outcomes read by all plans together, each of which counts as 20,000 at least.


class Steering:
    """Tries every pair within reach once, then twice, then four times, and so on. `tries` is [S, A]."""

    def __init__(self, mdp: MDP, tries: Ints) -> None:
        self.mdp, self.tries, self.quota = mdp, tries, 1
        live = ~mdp.terminated
        edges = mdp.next_state[live], mdp.state[live]
        self._backwards = csr_array((np.ones(live.sum()), edges), (mdp.n_states,) * 2)
        self._plans = MOST_WORK // max(mdp.n_outcomes, 20_000)
        self._distance = np.zeros(mdp.n_states)
        self._way = np.zeros(mdp.n_states, dtype=np.intp)

    @property
    def is_done(self) -> bool:
        return self.quota > ENOUGH or self._plans <= 0

    def action(self, state: int) -> int | None:
        """The action to take, or None if nothing is left to try from here."""
        action = int(self.tries[state].argmin())
        if self.tries[state, action] >= self.quota:
            if self._distance[state] == 0:
                self._plan()
            if not 0 < self._distance[state] < np.inf:
                return None
            action = int(self._way[state])
        self.tries[state, action] += 1
        return action

    def _plan(self) -> None:
        """Each state's distance from a pair that is short of tries, and the action most likely to cut it."""
        mdp = self.mdp
        self._plans -= 1
        wanting = np.flatnonzero(self.tries.min(axis=1) < self.quota)
        self._distance = dijkstra(self._backwards, indices=wanting, min_only=True, unweighted=True)
        if np.isinf(self._distance[mdp.initial > 0]).all():
            self.quota *= 2
            self._distance[:] = 0
        is_nearer = ~mdp.terminated & (self._distance[mdp.next_state] < self._distance[mdp.state])
        chances = np.add.reduceat(mdp.probability * is_nearer, mdp.offsets[:-1])
        self._way = chances.reshape(self.tries.shape).argmax(axis=1)
