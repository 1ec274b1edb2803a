"""How far a critic is from what it should equal."""

from dataclasses import dataclass

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.checking.visits import mean, rms, spread
from mdp_lab.estimators.descriptions import Estimator
from mdp_lab.exact.moments import target_moments
from mdp_lab.exact.values import Values, evaluate
from mdp_lab.model.mdp import MDP
from mdp_lab.reporting.display import number


@dataclass(frozen=True, eq=False)
class Target:
    """What a critic should equal, [S] or [S, A], and the name that a report gives it, such as "Q*".

    With a `temperature` they are the policy's own soft values.
    """

    values: Floats
    label: str
    temperature: float = 0.0


def soft_target(mdp: MDP, policy: Floats, temperature: float, is_q: bool) -> Target:
    soft = evaluate(mdp, policy, temperature=temperature)
    label = f"soft {'Q' if is_q else 'V'} at temperature {number(temperature)}"
    return Target(soft.finite.q if is_q else soft.v, label, temperature)


@dataclass(frozen=True)
class CriticError:
    """`j` is the critic's own opinion of the start. The worst entry is the largest error that is visited."""

    j: float
    rmse: float
    mean_error: float
    worst_state: int
    worst_action: int | None
    worst_value: float
    worst_truth: float


@dataclass(frozen=True)
class ExplainedVariance:
    """1 - Var(target - critic) / Var(target), as libraries log it. NaN where the target never varies."""

    critic: float
    perfect_critic: float


def critic_error(truth: Values, critic: Floats, target: Floats, weights: Floats) -> CriticError:
    error = critic - target
    worst = np.unravel_index(np.where(weights > 0, np.abs(error), -1).argmax(), error.shape)
    v = critic if critic.ndim == 1 else (truth.policy * critic).sum(axis=1)
    return CriticError(
        j=float(truth.mdp.initial @ v),
        rmse=rms(error, weights),
        mean_error=mean(error, weights),
        worst_state=int(worst[0]),
        worst_action=int(worst[1]) if critic.ndim == 2 else None,
        worst_value=float(critic[worst]),
        worst_truth=float(target[worst]),
    )


def explained_variance(
    truth: Values, critic: Floats, perfect: Floats, estimator: Estimator, rollout: int | None, weights: Floats
) -> ExplainedVariance:
    """Each critic is scored on targets that bootstrap from itself, as they would in training."""

    def score(values: Floats) -> float:
        target = target_moments(truth.mdp, truth.policy, estimator, values, rollout=rollout)
        noise = mean(target.variance, weights)
        total = noise + spread(target.mean, weights) ** 2
        if not (1e-12 * rms(target.mean, weights)) ** 2 < total < np.inf:
            return np.nan
        return 1 - (noise + spread(target.mean - values, weights) ** 2) / total

    return ExplainedVariance(score(critic), score(perfect))
