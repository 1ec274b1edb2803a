"""The mean of an agent's own gradient, and its cosine with the gradient of J."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.checking.lesson import Lesson
from mdp_lab.checking.noise import Learning, Shaping, centred
from mdp_lab.checking.policy_weights import PolicyWeights
from mdp_lab.checking.visits import mean
from mdp_lab.exact.bellman import length
from mdp_lab.exact.gradients.actor_critic import MeanGradient
from mdp_lab.exact.groups.group_gradient import group_moments
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.terms import Setting
from mdp_lab.model.policies import masked


class OwnGradient:
    """A check reads several cosines. They share the policy's values, the estimate and the true gradient."""

    def __init__(self, lesson: Lesson, learning: Learning) -> None:
        self.lesson, self.learning = lesson, learning
        self._true: Floats | None = None

    def shaping(self, step_shares: Callable[[], Floats]) -> Shaping:
        """To divide the advantages by their std is to multiply the bonus by it. A large batch's serves."""
        truth, learning = self.lesson.truth, self.learning
        if not (learning.entropy and learning.normalises):
            return Shaping(learning.rollout, learning.entropy / self.lesson.unit)
        means, variances = (masked(truth.mdp, table, 0) for table in self._mean.estimate)
        weights = step_shares()[:, None] * truth.policy
        spread = variances + (means - mean(means, weights)) ** 2
        return Shaping(learning.rollout, learning.entropy * math.sqrt(mean(spread, weights)))

    def cosine(self, weights: PolicyWeights, discount_visits: bool, entropy: float) -> float:
        """NaN if either gradient is 0."""
        truth, critic = self.lesson.truth, self.lesson.critic
        visits = finite_visits(truth)[:, None] * truth.policy
        if critic.ndim == 2:
            estimated: Floats = visits * centred(truth, critic)
        elif group := self.learning.group:  # A softmax's gradient serves as the weights of any scores.
            estimated = group_moments(truth.mdp, truth.policy, group).mean.reshape(visits.shape)
        else:
            estimated = self._mean.weights(discount_visits, entropy)
        if self._true is None:
            ours, self._true = weights.pullbacks([estimated, visits * truth.advantage])
        else:
            ours = weights.pullback(estimated)
        if not (ours.any() and self._true.any()):
            return np.nan
        return min(max(float((ours / length(ours)) @ (self._true / length(self._true))), -1.0), 1.0)

    @cached_property
    def _mean(self) -> MeanGradient:
        lesson, learning = self.lesson, self.learning
        return MeanGradient(Setting.of(lesson.truth), learning.estimator, lesson.critic, learning.rollout)
