"""V, Q, A, J and occupancy of a policy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from mdp_lab.arrays import Floats
from mdp_lab.exact.chain import Chain
from mdp_lab.mdp import MDP
from mdp_lab.policies import as_policy


@dataclass(frozen=True, eq=False)
class Values:
    mdp: MDP
    policy: Floats
    v: Floats
    q: Floats
    error_bound: float
    horizon: int | None
    temperature: float

    @property
    def advantage(self) -> Floats:
        return self.q - self.v[:, None]

    @property
    def j(self) -> float:
        return float(self.mdp.initial @ self.v)

    @property
    def actions(self):
        return self.policy.argmax(axis=1)

    @cached_property
    def occupancy(self) -> Floats:
        return Chain(self.mdp, self.policy, self.mdp.gamma).solve_or_inf(self.mdp.initial, transpose=True)


def backup(mdp, v):
    return mdp.expected_reward + mdp.gamma * (mdp.live @ v).reshape(mdp.n_states, -1)


def evaluate(mdp: MDP, policy: ArrayLike, horizon: int | None = None, *, temperature: float = 0.0) -> Values:
    policy = as_policy(mdp, policy)
    bonus = temperature * entr(policy).sum(axis=1)
    if horizon is not None:
        v = np.zeros(mdp.n_states)
        for _ in range(horizon):
            q = backup(mdp, v)
            v = (policy * q).sum(axis=1) + bonus
        return Values(mdp, policy, v, q, np.inf, horizon, temperature)
    solution = Chain(mdp, policy, mdp.gamma).certified((policy * mdp.expected_reward).sum(axis=1) + bonus)
    return Values(mdp, policy, solution.x, backup(mdp, solution.x), solution.error_bound, None, temperature)
