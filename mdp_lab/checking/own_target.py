"""Where a V critic of the observation comes to rest under its own target, with sound code or with a fault.

With hidden state, a target that bootstraps does not lead to the mean of V over the states that look alike.
Only the distance from its own fixed point shows that a critic lags.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, gmres

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.checking.aliasing import totals
from mdp_lab.checking.faulty_critics import (
    TERMINATION_IGNORED,
    TRUNCATION_REMEDY,
    TRUNCATIONS,
    USUAL_GAMMAS,
    Fault,
    Words,
    clippings,
    wrong_gamma,
)
from mdp_lab.checking.noise import Learning
from mdp_lab.checking.visits import STEP_OVERHEAD
from mdp_lab.exact.bellman import largest, length
from mdp_lab.exact.buffer_states import buffer_states, states_by_step
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.terms import PerRow, Setting, ahead, onward
from mdp_lab.model.mdp import MDP
from mdp_lab.model.outcomes import final_states

MOST_WORK = 4e9  # Multiply-adds for one fixed point: some seconds.
MOST_OUTCOMES = 50_000  # Of a model on which the faults' fixed points are found too.
MOST_ITERATIONS, LONGEST = 300, 20_000
TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class OwnTarget:
    """The critic has one value for each of `ids`. Those that training never meets stay as in `critic`."""

    mdp: MDP
    policy: Floats
    critic: Floats
    ids: Ints
    learning: Learning
    limit: int | None

    def sound(self) -> Iterator[Floats]:
        """Where the clock is part of the task, an agent may as well bootstrap when it runs out as not."""
        yield self.fixed_point(self.mdp)
        if self.mdp.has_clock:
            with suppress(Unsolvable):
                yield self.fixed_point(self.mdp, through=self._out_of_time())

    def faults(self) -> Iterator[Fault]:
        mdp = self.mdp
        if mdp.n_outcomes > MOST_OUTCOMES:
            raise TooLargeError(f"with hidden state or a clock, the limit is {MOST_OUTCOMES:,} outcomes")
        tried: list[tuple[Words, MDP, Bools | None, bool]] = [
            (TERMINATION_IGNORED, mdp, mdp.terminated, False)
        ]
        if self.limit is not None:
            tried.append(((*TRUNCATIONS[False], TRUNCATION_REMEDY), mdp, None, True))
        tried += [(words, replace(mdp, reward=rewards), None, False) for words, rewards in clippings(mdp)]
        gammas = [gamma for gamma in USUAL_GAMMAS.tolist() if abs(gamma - mdp.gamma) > 0.05 * (1 - mdp.gamma)]
        tried += [(wrong_gamma(mdp, gamma), mdp.with_gamma(gamma), None, False) for gamma in gammas]
        for words, model, through, ends_at_limit in tried:
            with suppress(Unsolvable):
                values = self.fixed_point(model, through, ends_at_limit)
                yield Fault(*words, values, fitted=model.gamma != mdp.gamma)

    def fixed_point(self, mdp: MDP, through: Bools | None = None, ends_at_limit: bool = False) -> Floats:
        """[S]. Targets use `mdp`'s rewards and gamma, and bootstrap `through` those terminated rows."""
        update = _Update(self, Setting(mdp, self.policy), through, ends_at_limit)
        size, start = len(update.is_met), np.zeros(len(update.is_met))
        start[self.ids] = self.critic
        wanted = update(start)
        scale = max(largest(start), largest(wanted)) or 1.0

        def slope(change: Floats) -> Floats:
            return (wanted - update(start + scale * change * update.is_met)) / scale

        operator = LinearOperator((size, size), slope, dtype=np.float64)
        enough = TOLERANCE * max(length(wanted) / scale, 1e-3)
        change, _ = gmres(operator, wanted / scale, rtol=0, atol=enough, restart=MOST_ITERATIONS, maxiter=1)
        values: Floats = start + scale * change * update.is_met
        if length(update(values)) > 100 * enough * scale:
            raise Unsolvable("no fixed point of the critic's own target was found")
        return values[self.ids]

    @cached_property
    def steps_before(self) -> Floats:
        """[k, S]: the visits to each state that have at least k more steps before the time limit."""
        if self.limit is None:
            return buffer_states(self.mdp, self.policy)[None]
        return states_by_step(self.mdp, self.policy, self.limit).cumsum(axis=0)[::-1]

    def _out_of_time(self) -> Bools:
        """The rows on which every action ends the episode, less those that show an end of another kind."""
        mdp = self.mdp
        is_last = np.logical_and.reduceat(mdp.terminated, mdp.offsets[: -1 : mdp.n_actions])[mdp.state]
        shown = self.ids[mdp.next_state]
        ends = shown[mdp.terminated & ~is_last & mdp.is_legal_row]
        return is_last & ~final_states(mdp)[mdp.state] & ~np.isin(shown, ends)


class _Update:
    """The mean of target - critic at each observation, over the steps that training meets."""

    def __init__(self, own: OwnTarget, setting: Setting, through: Bools | None, ends_at_limit: bool) -> None:
        self.own, self.setting, self.through, self.ends_at_limit = own, setting, through, ends_at_limit
        self.shares = totals(own.ids, own.steps_before[0])
        self.is_met = self.shares > 1e-12 * self.shares.sum()
        self.work = 0.0

    def __call__(self, values: Floats) -> Floats:
        own, setting, mdp = self.own, self.setting, self.setting.mdp
        step = setting.step(critic := values[own.ids])
        if self.through is not None:
            step = step._replace(next_value=np.where(self.through, critic[mdp.next_state], step.next_value))
        first, rest, window, _ = setting.terms(own.learning.target_estimator, step, target=True, is_cut=True)
        rollout, before = own.learning.rollout or np.inf, own.steps_before
        terms = int(min(window or LONGEST, own.limit or LONGEST, rollout, LONGEST))
        # Each column is a step's term. The second is the bootstrap that a faulty last step lacks.
        lost = [setting.over_actions(ahead(mdp, mdp.gamma, critic))] if self.ends_at_limit else []
        term, tail = (np.column_stack([self._mean(link.c), *lost]) for link in (first, rest))
        into, on = self._carry(first.w), self._carry(rest.w)
        total, negligible = np.zeros(mdp.n_states), 1e-3 * TOLERANCE * largest(tail)
        for k in range(terms):
            uncut, visits = 1 - k / rollout, before[k if own.limit else 0]
            total += uncut * visits * term[:, 0]
            if lost:
                total -= uncut * (visits - (before[k + 1] if k + 1 < len(before) else 0)) * term[:, 1]
            if largest(tail) <= negligible:
                break
            term, tail = (into @ tail, on @ tail) if first is not rest else (on @ tail,) * 2
            self.work += on.nnz + 4 * mdp.n_states + STEP_OVERHEAD
        self.work += 20 * mdp.n_outcomes
        if self.work > MOST_WORK:
            raise TooLargeError(f"it would take too long on {mdp.n_states:,} states")
        return np.divide(totals(own.ids, total), self.shares, out=np.zeros_like(values), where=self.is_met)

    def _mean(self, per_row: Floats) -> Floats:
        mdp = self.setting.mdp
        return np.add.reduceat(self._chance * per_row, mdp.offsets[: -1 : mdp.n_actions])

    def _carry(self, weight: PerRow) -> csr_array:
        if isinstance(weight, float):
            return weight * self._chain
        return onward(self.setting.mdp, self.setting.rows(self.setting.policy) * weight, by_state=True)

    @cached_property
    def _chance(self) -> Floats:
        return self.setting.rows(self.setting.policy) * self.setting.mdp.probability

    @cached_property
    def _chain(self) -> csr_array:
        return self.setting.chain(1.0).matrix
