"""The problem that a learner is really set, in a form to which the plain formulas apply."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.values import Values, evaluate

SAFE_EXPONENT = 200  # Sizes within 2 to the power of plus or minus this can be squared and summed.


@dataclass(frozen=True, eq=False)
class Lesson:
    """A policy's `truth`, its `critic` and that critic's `target`, all in multiples of `unit`."""

    truth: Values
    critic: Floats
    target: Floats
    unit: float = 1.0

    def with_entropy(self, temperature: float) -> "Lesson":
        """Soft values are the plain values of a model whose rewards include -temperature log policy."""
        if not temperature:
            return self
        mdp, policy = self.truth.mdp, self.truth.policy
        bonus = entropy_bonus(policy, temperature)
        truth = evaluate(replace(mdp, reward=mdp.reward + bonus.ravel()[mdp.pair]), policy).finite
        own = bonus if self.critic.ndim == 2 else 0  # A soft Q leaves out the bonus for its own action.
        return Lesson(truth, self.critic + own, self.target + own)

    def in_safe_units(self, weights: Floats) -> "Lesson":
        """If sizes are extreme: rescaled by a power of 2, and without the rewards that are never paid."""
        mdp, policy = self.truth.mdp, self.truth.policy
        is_taken = (policy > 0) & (self.truth.occupancy > 0)[:, None]
        met = self.truth.q[is_taken], self.critic[weights > 0]
        exponent = math.frexp(max(np.abs(values).max() for values in met))[1]
        if max(abs(exponent), math.frexp(np.abs(mdp.reward).max())[1]) <= SAFE_EXPONENT:
            return self
        unit, is_paid = math.ldexp(0.5, exponent), is_taken.ravel()[mdp.pair]
        truth = evaluate(replace(mdp, reward=np.where(is_paid, mdp.reward, 0) / unit), policy).finite
        return Lesson(truth, self.critic / unit, self.target / unit, unit)


def entropy_bonus(policy: Floats, temperature: float) -> Floats:
    """[S, A], and 0 for an action that is never taken."""
    return -temperature * np.log(np.where(policy > 0, policy, 1))
