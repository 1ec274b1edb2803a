"""The mean and variance of the discounted return.

The variance obeys a Bellman equation of its own, with discount gamma^2 (Sobel, "The variance of discounted
Markov decision processes", 1982). Its terms are centred before they are squared, so nothing cancels.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.bellman import average, backup
from mdp_lab.exact.chain import Chain, following, per_pair
from mdp_lab.exact.horizon import as_horizon, as_schedule, induction
from mdp_lab.exact.terms import ahead
from mdp_lab.exact.values import heading, state_table, state_values
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_policy
from mdp_lab.reporting.display import Displayed


@dataclass(frozen=True, eq=False, repr=False)
class ReturnMoments(Displayed):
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

    def __str__(self) -> str:
        columns = {"mean": self.mean, "variance": self.variance, "std": np.sqrt(self.variance)}
        return (
            f"{heading(self.mdp, self.horizon)}   the return\n"
            f"from the start: mean {self.start_mean:.6g}   variance {self.start_variance:.6g}\n"
            f"{state_table(self.mdp, columns)}"
        )


def return_moments(mdp: MDP, policy: Any, horizon: int | None = None) -> ReturnMoments:
    """The exact mean and variance of the return: u = E[(r + gamma V' - V)^2 + gamma^2 u' | s].

    >>> coin = MDP.from_outcomes([0, 0], [0, 0], [0, 0], 0.5, 1, [False, True], gamma=1)
    >>> return_moments(coin, [0]).start_variance
    2.0
    """
    if horizon is None:
        table = as_policy(mdp, policy)
        value = state_values(Chain(mdp, table, mdp.gamma))
        v, q = value.x, backup(mdp, value.x)
        spread = _spread(mdp, v, q)
        own = average(table, spread + (q - v[:, None]) ** 2)
        variance = Chain(mdp, table, mdp.gamma**2).bounded(own, "variance").x
        spread += ahead(mdp, mdp.gamma**2, variance)
        return _moments(mdp, v, variance, q, spread, None, value.error_bound)
    horizon = as_horizon(horizon)
    schedule = as_schedule(mdp, policy, horizon)
    later: Floats = np.zeros(mdp.n_states)
    variance = later
    for step, last in zip(schedule[::-1], induction(mdp, horizon, schedule, 0.0), strict=True):
        v, q, error = last
        action_variance = _spread(mdp, later, q) + ahead(mdp, mdp.gamma**2, variance)
        later, variance = v, average(step, action_variance + (q - v[:, None]) ** 2)
    return _moments(mdp, v, variance, q, action_variance, horizon, error)


def _moments(
    mdp: MDP,
    v: Floats,
    variance: Floats,
    q: Floats,
    action_variance: Floats,
    horizon: int | None,
    error: float,
) -> ReturnMoments:
    """A spread no wider than the error of the mean is rounding, so a certain return has a variance of 0."""
    for table in variance, action_variance:
        table[table <= error**2] = 0
    return ReturnMoments(mdp, v, variance, q, action_variance, horizon)


def _spread(mdp: MDP, later: Floats, q: Floats) -> Floats:
    """The variance of r + gamma V', given the state and the action."""
    return per_pair(mdp, (mdp.reward + mdp.gamma * following(mdp, later) - q.ravel()[mdp.pair]) ** 2)
