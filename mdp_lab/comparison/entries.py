"""Which estimators and gradients are compared, each with its exact moments and its form on samples."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.comparison.question import Play, Question
from mdp_lab.estimators.descriptions import GAE, TD, Estimator, MonteCarlo, NStep, Retrace, VTrace
from mdp_lab.exact.gradients.actor_critic import GradientMoments, gradient_moments
from mdp_lab.exact.gradients.batch_mean import batch_mean_gradient
from mdp_lab.exact.gradients.off_policy import importance_gradient, lagged_gradient, replay_gradient
from mdp_lab.exact.gradients.reinforce import best_baseline, reinforce_gradient
from mdp_lab.exact.gradients.whole_return import whole_return_gradient
from mdp_lab.exact.moments import estimator_label

UNCLIPPED = VTrace(1, math.inf, math.inf)
ON_POLICY = (MonteCarlo(), TD(), NStep(4), NStep(16), GAE(0.5), GAE(0.9), GAE(0.95), GAE(0.95, 16))
OFF_POLICY = (VTrace(), UNCLIPPED, Retrace())
BATCH_MEAN_WORK = 4 * 10**9  # A few seconds, which is as long as one row should keep the others waiting.


class Entry(NamedTuple):
    """`signal` multiplies each step's score. It is None, or gives None, where samples cannot show the row."""

    name: str
    exact: Callable[[], GradientMoments]
    signal: Callable[[Play], Floats | None] | None = None
    off_policy: bool = False


def estimator_entries(question: Question, estimators: Sequence[Estimator]) -> Iterator[Entry]:
    setting = question.setting

    def signal(estimator: Estimator, play: Play) -> Floats:
        weights = play.kappa if estimator.weighs_first else play.kappa * play.ratios
        return weights * play.estimate(estimator, question.critic(estimator), play.cut, weighted=True)

    for estimator in estimators:
        arguments = setting.mdp, setting.policy, estimator, question.critic(estimator)
        exact = partial(
            gradient_moments, *arguments, behaviour=question.behaviour, **question.gradient_options
        )
        yield Entry(estimator_label(estimator), exact, partial(signal, estimator), not setting.on_policy)


def reinforce_entries(question: Question) -> Iterator[Entry]:
    """On the policy's own episodes."""
    mdp, policy, truth = question.setting.mdp, question.setting.policy, question.setting.truth
    options: dict[str, Any] = {"discount_visits": question.discount_visits}
    reinforce = partial(reinforce_gradient, mdp, policy, **options)

    def whole_return(play: Play) -> Floats | None:
        return None if play.batch.truncated.any() else play.batch.returns(mdp.gamma)[play.episode]

    def to_go(name: str, baseline: Callable[[], Floats]) -> Entry:
        def signal(play: Play) -> Floats:
            return play.kappa * (play.estimate(MonteCarlo(), 0 * truth.v) - play.at(baseline()))

        return Entry(name, lambda: reinforce(baseline=baseline()), signal)

    batch_mean = partial(batch_mean_gradient, mdp, policy, question.episodes, most_work=BATCH_MEAN_WORK)

    yield Entry("whole return", partial(whole_return_gradient, mdp, policy), whole_return)
    yield to_go("reward to go", lambda: 0 * truth.v)
    yield to_go("to go - best constant", cache(partial(best_baseline, mdp, policy, "constant", **options)))
    yield Entry("to go - batch mean", partial(batch_mean, **options))
    yield to_go("to go - true V", lambda: truth.v)
    yield to_go("to go - best b(s)", cache(partial(best_baseline, mdp, policy, "state", **options)))
    yield to_go("to go - true Q", lambda: truth.q)
    yield Entry("to go - true Q, mean added back", partial(reinforce, truth.q, add_back=True))
    yield Entry("true Q", partial(reinforce, signal="q"), lambda play: play.kappa * play.at(truth.q))
    yield Entry(
        "true A", partial(reinforce, truth.v, signal="q"), lambda play: play.kappa * play.at(truth.advantage)
    )


def off_policy_entries(question: Question) -> Iterator[Entry]:
    """On the behaviour's episodes, or on single transitions replayed from them."""
    arguments = question.setting.mdp, question.setting.policy, question.behaviour
    options: dict[str, Any] = {"discount_visits": question.discount_visits}
    lagged = GAE(0.95)

    def importance(play: Play) -> Floats:
        logs = np.log(np.maximum(play.ratios, np.finfo(float).tiny))
        sums = np.cumsum(logs)
        products: Floats = np.exp(sums - (sums - logs)[play.batch.starts][play.episode])
        return play.kappa * products * play.estimate(UNCLIPPED, 0 * question.v)

    yield Entry("importance sampling", partial(importance_gradient, *arguments, **options), importance, True)
    yield Entry(
        f"lagged policy, {estimator_label(lagged)}",
        partial(lagged_gradient, *arguments, lagged, question.v, **question.gradient_options),
        lambda play: play.kappa * play.estimate(lagged, question.v, play.cut),
        True,
    )
    replay = partial(replay_gradient, *arguments)
    yield Entry("one replayed step: stored action, TD", partial(replay, question.v, action="stored"))
    yield Entry("one replayed step: fresh action, Q", partial(replay, question.q))
    yield Entry("one replayed step: fresh action, A", partial(replay, question.q, baseline=True))
