"""The functions that take a table of outcomes or an LQG system alike."""

from typing import TYPE_CHECKING, Any, overload

from mdp_lab.estimators.descriptions import Estimator
from mdp_lab.exact import moments as tabular
from mdp_lab.exact.gradients import actor_critic
from mdp_lab.lqg.system import LQG
from mdp_lab.model.mdp import MDP

if TYPE_CHECKING:
    from mdp_lab.lqg.advantage_moments import AdvantageMoments


@overload
def moments(
    mdp: MDP,
    policy: Any,
    estimator: Estimator,
    critic: Any = None,
    behaviour: Any = None,
    *,
    rollout: int | None = None,
) -> tabular.Moments: ...
@overload
def moments(mdp: LQG, policy: Any, estimator: Estimator, critic: Any = None) -> "AdvantageMoments": ...
def moments(
    mdp: MDP | LQG,
    policy: Any,
    estimator: Estimator,
    critic: Any = None,
    behaviour: Any = None,
    *,
    rollout: int | None = None,
) -> "tabular.Moments | AdvantageMoments":
    """For an LQG system, the critic is a quadratic form, and the results are functions of s and a."""
    if not isinstance(mdp, LQG):
        return tabular.moments(mdp, policy, estimator, critic, behaviour, rollout=rollout)
    from mdp_lab.lqg.advantage_moments import advantage_moments

    _refuse(behaviour=behaviour, rollout=rollout)
    return advantage_moments(mdp, policy, estimator, critic)


def gradient_moments(
    mdp: MDP | LQG,
    policy: Any,
    estimator: Estimator,
    critic: Any = None,
    scores: Any = None,
    discount_visits: bool = True,
    *,
    behaviour: Any = None,
    correction: actor_critic.Correction = "action",
    ratio_max: float | None = None,
    rollout: int | None = None,
    entropy: float = 0.0,
) -> actor_critic.GradientMoments:
    """For an LQG system, the critic is a quadratic form, and the weights are those of `Gradient.flat`."""
    options: dict[str, Any] = {"behaviour": behaviour, "ratio_max": ratio_max, "rollout": rollout}
    if not isinstance(mdp, LQG):
        arguments = mdp, policy, estimator, critic, scores, discount_visits
        return actor_critic.gradient_moments(*arguments, correction=correction, entropy=entropy, **options)
    from mdp_lab.lqg.advantage_moments import episode_moments

    _refuse(scores=scores, **options)
    return episode_moments(mdp, policy, estimator, critic, discount_visits, entropy)


def _refuse(**options: object) -> None:
    for name, option in options.items():
        if option is not None:
            raise ValueError(f"{name}= is for a table of outcomes; an LQG system takes none")


for _either, _tabular in (moments, tabular.moments), (gradient_moments, actor_critic.gradient_moments):
    _either.__doc__ = f"{(_tabular.__doc__ or '').partition('>>>')[0]}{_either.__doc__}"
