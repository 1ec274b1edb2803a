"""Cheap approximate rounds of policy iteration for large models. Importing this imports numba.

These only propose values and actions. `control` accepts them on their residual, or carries on from them.
"""

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.exact import control_kernels as kernels
from mdp_lab.exact import graphs
from mdp_lab.exact.bellman import best, largest, precision
from mdp_lab.exact.linear_iterative import rows
from mdp_lab.exact.linear_kernels import relax
from mdp_lab.exact.linear_methods import is_local
from mdp_lab.mdp import MDP

ROUNDS = 24  # Before handing back for an exact evaluation, which costs about half as much.
SWEEPS = 6  # Of the policy's own rows, in each round.


class Sweeper:
    """Modified policy iteration (Puterman and Shin, 1978), with Gauss-Seidel sweeps. Works in place."""

    def __init__(self, mdp: MDP) -> None:
        n = mdp.n_states
        self._mdp = mdp
        self._model = rows(mdp.live), mdp.expected_reward, mdp.gamma
        space = min(mdp.live.nnz, n * precision(mdp).longest)
        self._chain = np.zeros(n + 1, np.uint32), np.empty(space, np.uint32), np.empty(space)
        self._b, self._leak = np.empty((2, n))
        self._order = np.arange(n, dtype=np.uint32)
        self._climbs = 0

    def start(self, aim: float) -> tuple[Floats, Ints]:
        """Values and actions from nothing, when every action leaks. `aim` is the relative residual wanted."""
        mdp = self._mdp
        actions = np.zeros(mdp.n_states, np.uint32)
        if not is_local(mdp.live, mdp.n_actions):
            v = np.zeros(mdp.n_states)
            if self._mix(v, actions, aim):
                return v, actions
        floor = min(float(best(mdp.expected_reward).min()), 0) / precision(mdp).leak
        v = np.full(mdp.n_states, floor)
        self.climb(v, actions, aim, 0.0)
        return v, actions

    def _mix(self, v: Floats, actions: Ints, aim: float) -> bool:
        """For models that mix quickly: each evaluation is only as accurate as its policy is settled."""
        backed_up = np.empty_like(v)
        for _ in range(ROUNDS):
            goal = aim * largest(v)
            switches, least, greatest = kernels.improve(*self._model, self._order, v, backed_up, actions, goal / 4)
            if max(-least, greatest) <= goal:
                return True
            kernels.select(*self._model, actions, self._chain, self._b, self._leak)
            v[:] = backed_up
            share = switches / len(v)
            enough = (greatest - least) * share * 0.1 if share > 1e-3 else 0.0
            if not relax(self._chain, self._leak, self._b, v, max(enough, goal / 2), aim / 2):
                return False
        return False

    def climb(self, v: Floats, actions: Ints, aim: float, margin: float) -> None:
        """For grids and chains: raise values that are too low, so that good news crosses the model in one sweep."""
        if self._climbs == 1:
            self._order = self._outward(v)
        self._climbs += 1
        orders = self._order[::-1].copy(), self._order
        goal, before = aim * largest(v), np.inf
        gains = [np.inf, np.inf]
        for round_ in range(ROUNDS):
            way = round_ % 2
            order = orders[way]
            switches, least, greatest = kernels.improve(*self._model, order, v, v, actions, max(margin, goal / 4))
            change, goal = max(-least, greatest), aim * largest(v)
            TRACE.append((switches, change))
            if change <= max(goal / 2, margin) or (not switches and change > before / 8):
                return
            before = change
            if switches or not round_:
                kernels.select(*self._model, actions, self._chain, self._b, self._leak)
            kernels.sweep(self._chain, self._b, orders[1 - way], v, SWEEPS // 2)
            kernels.sweep(self._chain, self._b, order, v, SWEEPS // 2)

    def _outward(self, v: Floats) -> Ints:
        """States by their distance from the most valuable one: an order that owes nothing to their numbers."""
        steps = graphs.steps_to(graphs.between_states(self._mdp.live), np.arange(len(v)) == v.argmax())
        return np.argsort(steps, kind="stable").astype(np.uint32)


TRACE = []
