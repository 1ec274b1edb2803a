"""States that look alike: what a critic or a policy can do when it sees only the observation."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.exact.bellman import largest
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.values import Values, evaluate
from mdp_lab.model.mdp import MDP
from mdp_lab.model.outcomes import final_states
from mdp_lab.model.policies import masked, uniform_policy

ALIKE = 1e-5  # A relative difference that float32 could cause.
MOST_WORK = 2e7  # Outcomes times policies tried, in the search for a good one: some seconds.
MOST_TRIED, SMALLEST_STEP = 300, 2**-8


@dataclass(frozen=True, eq=False)
class Views:
    """What a policy is shown: an observation, and which actions are legal. State s shows view `ids[s]`."""

    mdp: MDP
    ids: Ints
    states: Ints  # One that shows each view.

    @classmethod
    def of(cls, mdp: MDP) -> "Views":
        if mdp.observed is None:
            return cls(mdp, np.arange(mdp.n_states), np.arange(mdp.n_states))
        keys = mdp.observed.ids.astype(np.int64)
        if mdp.mask is not None:
            keys = keys * mdp.n_states + np.unique(mdp.mask, axis=0, return_inverse=True)[1].ravel()
        _, states, ids = np.unique(keys, return_index=True, return_inverse=True)
        return cls(mdp, ids, states)

    @property
    def observations(self) -> list[Any]:
        return [self.mdp.observations[state] for state in self.states]

    @property
    def legal(self) -> Bools | None:
        return None if self.mdp.mask is None else self.mdp.mask[self.states]

    def totals(self, tables: Floats) -> Floats:
        """For each of [K, S, A] tables, the sum of the rows of each view."""
        return tables if self.mdp.observed is None else np.array([totals(self.ids, one) for one in tables])


def totals(ids: Ints, table: Floats) -> Floats:
    """The sum of the rows of `table`, [S] or [S, A], for each id."""
    if table.ndim == 2:
        return np.column_stack([totals(ids, column) for column in table.T])
    return np.asarray(np.bincount(ids, table), np.float64)


def is_blind(mdp: MDP, ids: Ints, table: Floats) -> bool:
    """Whether some states look alike, and `table` treats them alike, wherever the agent acts."""
    if not mdp.has_hidden_state:
        return False
    counts = 1.0 * ~final_states(mdp)
    counts = counts if table.ndim == 1 else counts[:, None] * mdp.legal
    return largest((table - pooled(ids, table, counts)) * counts) <= ALIKE * largest(table)


def pooled(ids: Ints, table: Floats, *weights: Floats) -> Floats:
    """The weighted mean over the states of each id. Where one weighting has no weight, the next serves."""
    means = table
    for weight in reversed(weights):
        total = totals(ids, weight)[ids]
        means = np.divide(totals(ids, weight * table)[ids], total, out=means.copy(), where=total > 0)
    return means


def best_blind_j(own: Values, best: Values, ids: Ints) -> float:
    """The highest J found among policies of the observation. The best of them all may be higher still.

    The search is conservative policy iteration, from the optimum averaged over the states that look alike,
    from the agent's own policy, and from the uniform one.
    """
    mdp, found = own.mdp, own.j
    visits = finite_visits(best)[:, None] * np.ones(mdp.n_actions)
    starts = pooled(ids, best.policy, visits, np.ones_like(visits)), own.policy, uniform_policy(mdp)
    for policy in starts:
        if best.j - found > 1e-3 * abs(best.j):
            with suppress(Unsolvable):
                found = max(found, _climb(evaluate(mdp, policy), best.j, ids))
    return found


def _climb(current: Values, ceiling: float, ids: Ints) -> float:
    mdp, step = current.mdp, 1.0
    for _ in range(min(int(MOST_WORK / 3 / mdp.n_outcomes), MOST_TRIED)):
        if step < SMALLEST_STEP or ceiling - current.j <= 1e-3 * abs(ceiling):
            break
        gains = totals(ids, finite_visits(current)[:, None] * current.finite.advantage)[ids]
        greedy = np.eye(mdp.n_actions)[masked(mdp, gains).argmax(axis=1)]
        try:
            tried = evaluate(mdp, (1 - step) * current.policy + step * greedy)
        except Unsolvable:
            tried = current
        current, step = (tried, min(2 * step, 1)) if tried.j > current.j else (current, step / 2)
    return current.j
