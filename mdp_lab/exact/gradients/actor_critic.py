"""The exact mean and variance of the policy gradient of one episode, for any estimator."""

import math
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.estimators.descriptions import Estimator, Step
from mdp_lab.exact.bellman import average, greedy
from mdp_lab.exact.gradients.episode import EpisodeGradient, GradientMoments, true_gradient_of
from mdp_lab.exact.gradients.rollout_cuts import episode_gradient
from mdp_lab.exact.gradients.scores import as_scores
from mdp_lab.exact.rounding import resolved
from mdp_lab.exact.tails import Spread, rollout_mean, rollout_spread
from mdp_lab.exact.terms import PerRow, Setting
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import clip_limit, finite, one_of, whole_number

__all__ = ["GradientMoments", "gradient_moments", "gradient_weights", "softmax_ascent", "true_gradient"]

Correction: TypeAlias = Literal["none", "action", "trajectory"]


def gradient_moments(
    mdp: MDP,
    policy: Any,
    estimator: Estimator,
    critic: Any = None,
    scores: Any = None,
    discount_visits: bool = True,
    *,
    behaviour: Any = None,
    correction: Correction = "action",
    ratio_max: float | None = None,
    rollout: int | None = None,
    entropy: float = 0.0,
) -> GradientMoments:
    """The sum over an episode of gamma^t psi_t A_t, where A is the estimate and psi the score, [S, A, D].

    `discount_visits=False` drops gamma^t, as nearly all code does; the truth stays the gradient of J.
    `critic=None` is the exact critic, and `scores=None` a tabular softmax. With `rollout=T` the sums are cut
    every T steps, and the episode is equally likely to start at any place in a rollout. `entropy` adds that
    many times the gradient of the policy's entropy at s_t to each psi_t A_t, as the loss of A2C or PPO does.

    If `behaviour` plays the episode, `correction` weights step t by nothing, by its own ratio
    policy / behaviour, or by the product of the ratios up to it. An estimator's own `first_weight` stands in
    for each ratio, unless `ratio_max` says where to clip them.

    >>> from mdp_lab.estimators.descriptions import TD
    >>> bandit = MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1, [1, 0], True)
    >>> gradient_moments(bandit, [[0.9, 0.1]], TD(), critic=[0.5]).variance  # doctest: +ELLIPSIS
    0.028...
    """
    setting = Setting(mdp, policy, behaviour)
    step = setting.step(setting.critic(estimator, critic))
    factors = _factors(setting, estimator, step, correction, ratio_max)
    episode = episode_gradient(as_scores(setting, scores), discount_visits, rollout, *factors)
    return episode.moments(
        setting.terms(estimator, step, is_cut=rollout is not None), bonus_weights(setting.policy, entropy)
    )


def gradient_weights(
    mdp: MDP,
    policy: Any,
    estimator: Estimator,
    critic: Any = None,
    discount_visits: bool = True,
    *,
    behaviour: Any = None,
    correction: Correction = "action",
    ratio_max: float | None = None,
    rollout: int | None = None,
    entropy: float = 0.0,
) -> Floats:
    """W, [S, A], such that the mean in `gradient_moments` is the gradient of the sum of W log policy.

    So a network's expected gradient takes one backward pass, on a model of any size.
    """
    mean = MeanGradient(Setting(mdp, policy, behaviour), estimator, critic, rollout, correction, ratio_max)
    return mean.weights(discount_visits, entropy)


class MeanGradient:
    """`gradient_weights` for any discount of the visits and any bonus, which all share one estimate."""

    def __init__(
        self,
        setting: Setting,
        estimator: Estimator,
        critic: Any,
        rollout: int | None,
        correction: Correction = "action",
        ratio_max: float | None = None,
    ) -> None:
        step = setting.step(setting.critic(estimator, critic))
        self._factors = _factors(setting, estimator, step, correction, ratio_max)
        self._terms = setting.terms(estimator, step, is_cut=rollout is not None)
        self._setting, self._rollout = setting, rollout
        self._mean: Floats | None = None

    @cached_property
    def estimate(self) -> Spread:
        """Given (s, a). Its variance is most of the work, so `weights` does without if it can."""
        spread = rollout_spread(self._setting, self._terms, self._rollout)
        self._mean = spread.mean
        return spread

    def weights(self, discount_visits: bool, entropy: float) -> Floats:
        setting, bonus = self._setting, bonus_weights(self._setting.policy, entropy)
        episode = EpisodeGradient(as_scores(setting, None), discount_visits, *self._factors, mean_only=True)
        if episode.endless.any():
            episode.require_an_end(self._terms, self.estimate, bonus)
        if self._mean is None:
            self._mean = rollout_mean(setting, self._terms, self._rollout)
        return episode.weights(self._mean, bonus)


def true_gradient(mdp: MDP, policy: Any, scores: Any = None) -> Floats:
    """The gradient of J, [D]."""
    return true_gradient_of(as_scores(Setting(mdp, policy), scores))


def softmax_ascent(mdp: MDP, policy: Any, updates: int, lr: float) -> Floats:
    """A tabular softmax policy after that many steps along the exact gradient, [S, A]."""
    lr = finite(lr, "lr")
    current = Setting(mdp, policy).policy
    with np.errstate(divide="ignore"):
        logits = np.log(current)
    for _ in range(whole_number(updates, "updates", least=0)):
        logits += lr * true_gradient(mdp, current).reshape(logits.shape)
        current = greedy(logits, temperature=1)
    return current


def bonus_weights(policy: Floats, entropy: float) -> Floats | None:
    """The bonus's gradient as weights on the scores, [S, A]: grad H = -E[(log policy + H) psi]."""
    if not (entropy := finite(entropy, "entropy")):
        return None
    surprise = -np.log(np.where(policy > 0, policy, 1))
    return entropy * policy * resolved(surprise - average(policy, surprise)[:, None], surprise)


def _factors(
    setting: Setting, estimator: Estimator, step: Step, correction: str, ratio_max: float | None
) -> tuple[PerRow, PerRow]:
    """The weight of a step's own term, and how much of it the later steps inherit."""
    one_of(correction, "correction", "none", "action", "trajectory")
    limit = math.inf if ratio_max is None else clip_limit(ratio_max, "ratio_max")
    is_own = estimator.weighs_first and ratio_max is None
    if correction == "none" or (setting.on_policy and not is_own and limit >= 1):
        return 1.0, 1.0
    eta = setting.first_weight(estimator, step) if is_own else np.minimum(setting.ratio, limit)
    return eta, eta if correction == "trajectory" else 1.0
