"""The reward that matters in a task, and how hard it is to find."""

import math
from functools import cached_property

import numpy as np

from mdp_lab.arrays import Bools, Floats
from mdp_lab.checking.exact_figures import ExactFigures
from mdp_lab.checking.visits import chance_of_meeting, mean_episode
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.terms import to_rows
from mdp_lab.exact.values import Values
from mdp_lab.model.outcomes import final_states
from mdp_lab.model.policies import uniform_policy
from mdp_lab.reporting.display import number

FADED = 1e-3  # With no time limit, an episode counts until the discount is this small.


class Prize:
    """`rows` are the outcomes that pay it, and `words` say what an agent does in taking one."""

    def __init__(self, report: ExactFigures, best: Values) -> None:
        self.report, self.mdp, self._best = report, report.mdp, best
        self.rows, self.words = _find_prize(report.truth, best)
        self.horizon = report.time_limit
        if self.horizon is None and 0 < self.mdp.gamma < 1 and not self.mdp.has_clock:
            self.horizon = math.ceil(math.log(FADED, self.mdp.gamma))

    @cached_property
    def own_chance(self) -> float:
        """That the agent meets it in an episode."""
        return self._chance(self.report.policy)

    @cached_property
    def best_chance(self) -> float:
        return self._chance(self._best.policy)

    @cached_property
    def random_chance(self) -> float:
        return self._chance(uniform_policy(self.mdp))

    @cached_property
    def first_finds(self) -> float:
        """How many episodes of a new run's first batch meet it, on average. Infinite if there is none."""
        if not self.rows.any():
            return math.inf
        random, steps = uniform_policy(self.mdp), self.report.learning.batch_steps
        if steps is None or self.horizon is None:
            return self.random_chance * self.report.batch_episodes
        return self.random_chance * steps / mean_episode(self.mdp, random, self.horizon).length

    @property
    def has_lures(self) -> bool:
        """Whether the other steps differ in what they pay."""
        return bool(self._others.size and np.ptp(self._others))

    @property
    def has_decoys(self) -> bool:
        """Whether some of those are lesser rewards, and not penalties."""
        return self.has_lures and bool(self._others.max() > max(np.median(self._others), 0))

    def _chance(self, policy: Floats) -> float:
        return chance_of_meeting(self.mdp, policy, self.rows, self.horizon)

    @cached_property
    def _others(self) -> Floats:
        mdp = self.mdp
        return mdp.reward[~self.rows & mdp.is_legal_row & ~final_states(mdp)[mdp.state]]


def _find_prize(own: Values, best: Values) -> tuple[Bools, str]:
    """The rows that pay the kind of reward that the optimum earns above the agent's usual step, in words too.

    Where no step pays more than that one, the prize is to stop paying for steps.
    """
    mdp = own.mdp
    usual = float(np.quantile(mdp.reward, 0.5, weights=_row_visits(own), method="inverted_cdf"))
    extra = _row_visits(best) * (mdp.reward - usual).clip(0)
    if not extra.any():
        return mdp.terminated & (mdp.reward >= usual) & (usual < 0), "reaches the end"
    typical = float(np.quantile(mdp.reward, 0.1, weights=extra, method="inverted_cdf"))
    paid = mdp.reward[rows := mdp.reward >= usual / 2 + typical / 2]  # Half of it is enough to learn from.
    return rows, f"gets a reward of {number(float(paid.min()))}{' or more' * bool(np.ptp(paid))}"


def _row_visits(values: Values) -> Floats:
    visits = np.where(np.isinf(values.occupancy), 1e9, finite_visits(values))
    return to_rows(values.mdp, visits[:, None] * values.policy) * values.mdp.probability
