"""The mean and variance of the discounted return.

The variance obeys a Bellman equation of its own, with discount gamma^2 (Sobel, "The variance of discounted
Markov decision processes", 1982). Its terms are centred before they are squared, so nothing cancels.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.bellman import average, backup, largest
from mdp_lab.exact.chain import Chain, following, per_pair
from mdp_lab.exact.horizon import as_horizon, as_schedule, induction
from mdp_lab.exact.rounding import require_squarable, resolved
from mdp_lab.exact.terms import ahead
from mdp_lab.exact.values import heading, state_table, state_values
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.model.policies import as_policy
from mdp_lab.model.sheets import by_pair, by_state
from mdp_lab.reporting.tabular import Sheet, Tabular


@dataclass(frozen=True, eq=False, repr=False)
class ReturnMoments(Tabular):
    """Moments of the return given the first state, [S], and given the first action too, [S, A].

    A variance that diverges is inf.
    """

    mdp: MDP
    mean: Floats
    variance: Floats
    action_mean: Floats
    action_variance: Floats
    horizon: int | None

    @property
    def start_mean(self) -> float:
        """The mean return of an episode: J."""
        return float(np.sum(self.mdp.initial * self.mean))

    @property
    def start_variance(self) -> float:
        """The variance of an episode's return, the luck of the start included."""
        starts = self.mdp.initial > 0
        return float(self.mdp.initial[starts] @ (self.variance + (self.mean - self.start_mean) ** 2)[starts])

    def _sheets(self) -> dict[str, Sheet]:
        pairs = {"mean": self.action_mean, "variance": self.action_variance}
        return {"states": by_state(self.mdp, self._columns()), "pairs": by_pair(self.mdp, pairs)}

    def _figures(self) -> dict[str, object]:
        start = {"start_mean": self.start_mean, "start_variance": self.start_variance}
        return {"model": self.mdp.name, "gamma": self.mdp.gamma, "horizon": self.horizon, **start}

    def _page(self) -> tuple[str, Sheet]:
        return self._heading(), by_state(self.mdp, self._columns())

    def _columns(self) -> dict[str, Floats]:
        return {"mean": self.mean, "variance": self.variance, "std": np.sqrt(self.variance)}

    def _heading(self) -> str:
        start = f"from the start: mean {self.start_mean:.6g}   variance {self.start_variance:.6g}"
        return f"{heading(self.mdp, self.horizon)}   the return\n{start}"

    def __str__(self) -> str:
        return f"{self._heading()}\n{state_table(self.mdp, self._columns())}"


def return_moments(mdp: MDP, policy: Any, horizon: int | None = None) -> ReturnMoments:
    """The exact mean and variance of the return: u = E[(r + gamma V' - V)^2 + gamma^2 u' | s].

    >>> coin = MDP.from_outcomes([0, 0], [0, 0], [0, 0], 0.5, 1, [False, True], gamma=1)
    >>> return_moments(coin, [0]).start_variance
    2.0
    """
    require_mdp(mdp)
    require_squarable(largest(mdp.reward))
    if horizon is None:
        table = as_policy(mdp, policy)
        v = state_values(Chain(mdp, table, mdp.gamma)).x
        q = backup(mdp, v)
        spread = _spread(mdp, v, q)
        own = average(table, spread + _squared_gap(q, v[:, None]))
        variance = Chain(mdp, table, mdp.gamma**2).bounded(own, "variance").x
        spread += ahead(mdp, mdp.gamma**2, variance)
        return ReturnMoments(mdp, v, np.maximum(variance, 0), q, np.maximum(spread, 0), None)
    horizon = as_horizon(horizon)
    schedule = as_schedule(mdp, policy, horizon)
    later: Floats = np.zeros(mdp.n_states)
    variance = later
    for step, last in zip(schedule[::-1], induction(mdp, horizon, schedule, 0.0), strict=True):
        v, q, _ = last
        action_variance = _spread(mdp, later, q) + ahead(mdp, mdp.gamma**2, variance)
        later, variance = v, average(step, action_variance + _squared_gap(q, v[:, None]))
    return ReturnMoments(mdp, v, variance, q, action_variance, horizon)


def _squared_gap(x: Floats, mean: Floats) -> Floats:
    """Rounding is left out, so that a certain return has a variance of 0."""
    return resolved(x - mean, np.abs(x) + np.abs(mean)) ** 2


def _spread(mdp: MDP, later: Floats, q: Floats) -> Floats:
    """The variance of r + gamma V', given the state and the action."""
    return per_pair(mdp, _squared_gap(mdp.reward + mdp.gamma * following(mdp, later), q.ravel()[mdp.pair]))
