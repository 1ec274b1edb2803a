"""Cheap approximate rounds of policy iteration for large models. Importing this imports numba.

These only propose values and actions. `optimum` accepts them on their residual, or carries on from them.
"""

from contextlib import suppress

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.exact import graphs
from mdp_lab.exact.bellman import backup, best, largest, precision
from mdp_lab.exact.chain import Chain
from mdp_lab.exact.control import backup_kernels
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.exact.linear.iterative import rows
from mdp_lab.exact.linear.methods import is_local
from mdp_lab.exact.linear.solver_kernels import relax
from mdp_lab.exact.values import state_values
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import one_hot

ROUNDS = 20  # The most before handing back for an exact evaluation,
EXACT = 6  # which costs about this many.
ENOUGH = 0.3  # An evaluation cuts the residual to this times the share of states that just switched,
SETTLED = 1e-3  # and goes all the way once that share is below this.
SWEEPS = 6  # Of the policy's own rows, each way, in a round; half as many under a heavy discount.


class Sweeper:
    """Modified policy iteration (Puterman and Shin, 1978), with Gauss-Seidel sweeps.

    `aim` is the residual wanted, relative to the largest value.
    """

    def __init__(self, mdp: MDP, aim: float) -> None:
        n = mdp.n_states
        self._mdp, self._aim = mdp, aim
        self._model = rows(mdp.live), mdp.expected_reward, mdp.gamma
        slots = np.zeros(n + 1, np.uint32)
        slots[1:] = best(np.diff(mdp.live.indptr).reshape(n, -1)).cumsum(dtype=np.int32)
        self._matrix = slots, np.empty(slots[-1], np.uint32), np.empty(slots[-1])
        self._b, self._leak, self._lead = np.zeros((3, n))
        self._system = self._matrix, self._b, self._leak, np.full(n, mdp.n_actions, np.uint32)
        self._order = np.arange(n, dtype=np.uint32)
        self._is_local = is_local(mdp.live)
        self._climbs = -1 if self._is_local else 0  # Before climb 1, the states' own order has its chance.

    def start(self) -> tuple[Floats, Ints]:
        """Values and actions from nothing, for a model in which every action leaks."""
        mdp = self._mdp
        v, actions = np.zeros(mdp.n_states), np.zeros(mdp.n_states, np.uint32)
        if self._is_local:  # Start from the usual reward for ever, so that only news of better has to travel.
            rewards = np.sort(mdp.expected_reward[:: mdp.n_states // 61 + 1].max(axis=1))
            v += rewards[len(rewards) // 2] / precision(mdp).leak
            self.climb(v, actions, 0.0)
        else:
            self._mix(v, actions)
        return v, actions

    def induct(self, steps_left: Ints) -> tuple[Floats, Ints]:
        """Values and actions of a model with no loop: one backup of each state, from the last ones back."""
        v, actions = np.zeros(len(steps_left)), np.zeros(len(steps_left), np.uint32)
        self._improve(np.argsort(steps_left, kind="stable").astype(np.uint32), v, v, actions, np.inf, 0.0)
        return v, actions

    def climb(self, v: Floats, actions: Ints, margin: float) -> None:
        """Improve v and the actions in place, to and fro, so that good news crosses a grid in one sweep."""
        if self._climbs == 1:
            self._head_for(int(v.argmax()), v, actions, margin)
        elif self._climbs > 2 and self._climbs.bit_count() == 1:  # Ever less often, as it costs a solve.
            self._head_for(self._source_of_news(v, actions), v, actions, margin)
        self._climbs += 1
        if self._climbs == 1 and not self._is_local:  # After `_mix`, one more exact round often ends it.
            return
        onward, back = self._order, self._order[::-1].copy()
        changes, sweeps = [np.inf, np.inf], SWEEPS if self._mdp.gamma > 0.95 else SWEEPS // 2
        for _ in range(ROUNDS):
            onward, back = back, onward
            goal = self._aim * largest(v)
            switches, least, greatest = self._improve(onward, v, v, actions, np.inf, max(margin, goal / 4))
            changes.append(max(-least, greatest))
            is_slow = changes[-1] * min(changes[-1] / changes[-3], 1) ** (EXACT / 2) > goal
            if changes[-1] <= max(goal / 2, margin) or (is_slow and not switches):
                return
            backup_kernels.sweep(self._matrix, self._b, back, v, sweeps)
            backup_kernels.sweep(self._matrix, self._b, onward, v, sweeps)

    def _mix(self, v: Floats, actions: Ints) -> None:
        """For a model that mixes quickly: each evaluation is only as accurate as its policy is settled."""
        seen, moved, before, is_exact = v.copy(), np.inf, np.inf, False
        for _ in range(ROUNDS):
            goal = self._aim * largest(seen)
            switches, least, greatest = self._improve(self._order, seen, v, actions, moved, goal / 4)
            if is_exact and not switches:
                return
            share = switches / len(v)
            is_exact = share < SETTLED
            enough = 0.0 if is_exact else ENOUGH * share * (greatest - least)
            is_quick = relax(self._matrix, self._leak, self._b, v, max(enough, goal), self._aim)
            if not is_quick and (is_exact or switches > 0.9 * before):
                return
            seen -= v
            # An action's future is a mean of values and, if it can end the episode, of 0.
            moved = float(np.ptp(seen)) + precision(self._mdp).likeliest_end * largest(seen)
            seen[:], before = v, switches

    def _improve(
        self, order: Ints, v: Floats, out: Floats, actions: Ints, moved: float, margin: float
    ) -> tuple[int, float, float]:
        looks_ahead = out is v or bool(v.any())
        return backup_kernels.improve(
            self._model, self._system, order, v, out, actions, self._lead, moved, margin, looks_ahead
        )

    def _head_for(self, prize: int, v: Floats, actions: Ints, margin: float) -> None:
        """Walk to one state wherever that is worth more, and from now on sweep outward from it.

        Otherwise the border between two prizes creeps a few states a round. The new order of the sweeps also
        owes nothing to the states' numbers.
        """
        mdp = self._mdp
        steps = graphs.steps_to(graphs.between_states(mdp.live), np.arange(len(v)) == prize)
        self._order = np.argsort(-steps, kind="stable").astype(np.uint32)
        cut_off = np.isinf(steps)
        steps[cut_off] = len(v)
        closer = mdp.live @ (len(v) - steps)
        heading = np.where(cut_off | (steps == 0), actions, closer.reshape(len(v), -1).argmax(axis=1))
        with suppress(Unsolvable):
            rival = state_values(Chain(mdp, one_hot(heading, mdp.n_actions), mdp.gamma))
            better = rival.x > v + (margin and margin + rival.error_bound)
            v[better], actions[better] = rival.x[better], heading[better]

    def _source_of_news(self, v: Floats, actions: Ints) -> int:
        """Where the likeliest steps lead, from the state that has the most to gain."""
        mdp = self._mdp
        chosen = mdp.live[np.arange(len(v)) * mdp.n_actions + actions]
        likeliest, rising = np.arange(len(v)), np.argsort(chosen.data)
        likeliest[graphs.sources(chosen)[rising]] = chosen.indices[rising]
        for _ in range(len(v).bit_length()):
            likeliest = likeliest[likeliest]
        return int(likeliest[(best(backup(mdp, v)) - v).argmax()])
