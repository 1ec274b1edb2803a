"""Where an estimator leads: the path of a softmax policy that follows its expected update, with no noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mdp_lab.arrays import Floats, as_floats, require
from mdp_lab.estimators.descriptions import Estimator
from mdp_lab.estimators.groups import Group
from mdp_lab.exact.bellman import greedy
from mdp_lab.exact.gradients.actor_critic import gradient_weights, true_gradient
from mdp_lab.exact.gradients.episode import GradientMoments
from mdp_lab.exact.gradients.scores import as_scores
from mdp_lab.exact.groups.group_gradient import group_moments
from mdp_lab.exact.limits import require_room
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.terms import Setting
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.validation import finite, shown, whole_number

SHOWN = 11
FAINTEST = -200.0  # A logit stays this near the largest, or an action would round to never being tried.

Update: TypeAlias = Estimator | Group | Callable[[Floats], GradientMoments | Floats] | None


@dataclass(frozen=True, eq=False, repr=False)
class Ascent(Tabular):
    """The `policies`, [updates + 1, S, A], from the first one on, and the exact `j` of each."""

    policies: Floats
    j: Floats

    @property
    def policy(self) -> Floats:
        """The last."""
        return np.asarray(self.policies[-1])

    def table(self, most: int | None = None) -> ResultTable:
        updates = np.unique(np.linspace(0, len(self.j) - 1, most or len(self.j)).round().astype(int))
        return ResultTable(("update", "J"), [(int(k), float(self.j[k])) for k in updates], digits=6)

    def _sheets(self) -> dict[str, Sheet]:
        return {"path": Sheet.of(self.table())}

    def _page(self) -> list[Sheet]:
        return [Sheet.of(self.table(SHOWN))]

    def _json(self) -> dict[str, Any]:
        return {"policies": self.policies.tolist(), "j": self.j.tolist()}

    def __str__(self) -> str:
        return str(self.table(SHOWN))


def follow(
    mdp: MDP,
    policy: Any,
    estimator: Update = None,
    updates: int = 100,
    lr: float = 1.0,
    *,
    natural: bool = False,
    features: Any = None,
    **options: Any,
) -> Ascent:
    """Add `lr` times the estimator's mean gradient to the logits, `updates` times.

    `estimator` is an `Estimator` or a `Group`, with `options` for `gradient_weights` or `group_moments`; None
    for the true gradient; or a function from a policy to a tabular gradient, or to its moments.
    With `features`, [S, A, D], the logits move by features @ theta, and not freely.
    A `natural` step is divided by the Fisher matrix of the policy's discounted visits.
    """
    require_mdp(mdp)
    setting, lr, updates = Setting(mdp, policy), finite(lr, "lr"), whole_number(updates, "updates", least=0)
    require_room("the path of policies", (updates + 1, *setting.policy.shape), "take fewer, larger steps")
    mean_gradient = _mean_gradient(mdp, estimator, options)
    if features is not None:
        features = as_floats(features, "features")
        if features.ndim != 3 or features.shape[:2] != setting.policy.shape:
            raise ValueError(
                f"features has shape {features.shape}; expected ({mdp.n_states}, {mdp.n_actions}, D)"
            )
        require("features", features, np.isfinite(features), "finite")
    policies, j, tried = [setting.policy], [setting.truth.j], setting.policy > 0
    with np.errstate(divide="ignore"):
        logits = np.log(setting.policy)
    for _ in range(updates):
        gradient = as_floats(mean_gradient(setting.policy), "the gradient")
        if gradient.size != logits.size or not np.isfinite(gradient).all():
            raise ValueError(
                f"the gradient must be {logits.size} finite numbers, one for each state and action"
            )
        logits += lr * _direction(setting, gradient.reshape(logits.shape), natural, features)
        held = np.maximum(logits - logits.max(axis=1, keepdims=True), FAINTEST)
        setting = Setting(mdp, greedy(np.where(tried, held, -np.inf), temperature=1))
        policies.append(setting.policy)
        j.append(setting.truth.j)
    return Ascent(np.array(policies), np.array(j))


def _mean_gradient(mdp: MDP, estimator: Update, options: dict[str, Any]) -> Callable[[Floats], Floats]:
    if isinstance(estimator, Group):
        return lambda policy: group_moments(mdp, policy, estimator, None, **options).mean
    if isinstance(estimator, Estimator):
        return lambda policy: as_scores(Setting(mdp, policy), None).combine(
            gradient_weights(mdp, policy, estimator, **options)
        )
    if options:
        raise ValueError(f"{', '.join(options)} would have no effect without an Estimator or a Group")
    if estimator is None:
        return lambda policy: true_gradient(mdp, policy)
    if not callable(estimator):
        raise ValueError(
            f"expected an Estimator, a Group or a function of the policy, got {shown(estimator)}"
        )
    return lambda policy: found.mean if isinstance(found := estimator(policy), GradientMoments) else found


def _direction(setting: Setting, gradient: Floats, natural: bool, features: Floats | None) -> Floats:
    """The change of the logits, given the gradient in them. Both are [S, A]."""
    if not natural:
        return gradient if features is None else features @ np.tensordot(gradient, features, 2)
    policy = setting.policy
    mass = finite_visits(setting.truth)[:, None] * policy
    free = np.divide(gradient, mass, out=np.zeros_like(mass), where=mass > 0)
    if features is None:
        return free
    # The Fisher system is the normal equations of this fit, which is better conditioned.
    root = np.sqrt(mass).reshape(-1, 1)
    scores = (features - policy[:, None] @ features).reshape(policy.size, -1)
    return np.asarray(features @ np.linalg.lstsq(root * scores, root[:, 0] * free.ravel())[0])
