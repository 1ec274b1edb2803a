"""The exact mean, variance and bias of an advantage estimate, or of a critic's target."""

from dataclasses import Field, dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.estimators.descriptions import Estimator
from mdp_lab.exact.bellman import average, length
from mdp_lab.exact.tails import given_state, rollout_spread
from mdp_lab.exact.terms import Setting, weighted
from mdp_lab.exact.values import Values
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import masked
from mdp_lab.model.sheets import by_shape
from mdp_lab.reporting.display import printable
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.validation import shown, whole_number


@dataclass(frozen=True, eq=False, repr=False)
class Moments(Tabular):
    """An estimate given (s, a), as [S, A] tables, or a V critic's target given s, as [S] tables.

    `truth` is what is being estimated, and `values` holds all of the policy's exact values.
    Every table holds 0 at an illegal pair.
    """

    mean: Floats
    variance: Floats
    truth: Floats
    values: Values
    label: str

    def __post_init__(self) -> None:
        if self.mean.ndim == 2:
            mdp = self.values.mdp
            vars(self).update(mean=masked(mdp, self.mean, 0), variance=masked(mdp, self.variance, 0))

    @property
    def bias(self) -> Floats:
        return self.mean - self.truth

    @property
    def action_bias(self) -> Floats:
        """The bias less its mean over the policy's actions. The rest is a baseline, and moves no gradient."""
        if self.mean.ndim == 1:
            return np.zeros_like(self.mean)
        return masked(self.values.mdp, self.bias - average(self.values.policy, self.bias)[:, None], 0)

    def mse(self, n: int = 1) -> Floats:
        """The squared error of the mean of n independent estimates."""
        return self.bias**2 + self.variance / whole_number(n, "n")

    @cached_property
    def weights(self) -> Floats:
        """The policy's discounted visits, normalised. A loop that never ends and never pays has none."""
        visits = finite_visits(self.values)
        visits = visits[:, None] * self.values.policy if self.mean.ndim == 2 else visits
        return visits / (visits.sum() or 1)

    def rms(self, table: Floats) -> float:
        """The root mean square of a table shaped like `mean`, weighted by visits."""
        return length(weighted(np.sqrt(self.weights), table))

    def summary(self) -> dict[str, float]:
        """The root mean square, weighted by visits, of `bias`, `action_bias`, `std` and `truth`."""
        tables = self.bias, self.action_bias, np.sqrt(self.variance), self.truth
        sizes = map(self.rms, tables)
        return dict(zip(("bias", "action_bias", "std", "truth"), sizes, strict=True))

    def _sheets(self) -> dict[str, Sheet]:
        columns = {"mean": self.mean, "variance": self.variance, "truth": self.truth, "bias": self.bias}
        columns |= {"action_bias": self.action_bias} if self.mean.ndim == 2 else {}
        return by_shape(self.values.mdp, columns | {"weight": self.weights})

    def _figures(self) -> dict[str, object]:
        return {"model": self.values.mdp.name, "estimator": self.label, "summary": self.summary()}

    def _page(self) -> list[str | Sheet]:
        return [str(self), *self._sheets().values()]

    def __str__(self) -> str:
        size = self.summary()
        action = f"   action bias {size['action_bias']:.4g}" if self.mean.ndim == 2 else ""
        return (
            f"{printable(self.label)} on {printable(self.values.mdp.name)} (RMS, weighted by visits)\n"
            f"bias {size['bias']:.4g}{action}   std {size['std']:.4g}   truth {size['truth']:.4g}"
        )


def moments(
    mdp: MDP,
    policy: Any,
    estimator: Estimator,
    critic: Any = None,
    behaviour: Any = None,
    *,
    rollout: int | None = None,
) -> Moments:
    """The estimate of A(s, a), or of Q(s, a) if it takes a Q critic, given s and a.

    `critic=None` is the exact one. Later actions come from `behaviour`, if given. With `rollout=T` the step
    is equally likely to be any of T, and its sum is cut at the last. A variance that diverges is inf.

    >>> from mdp_lab.estimators.descriptions import MonteCarlo
    >>> coin = MDP.from_outcomes([0, 0], [0, 0], [0, 0], 0.5, 1, [False, True], gamma=1)
    >>> m = moments(coin, [0], MonteCarlo(), critic=[5])
    >>> m.bias, m.variance
    (array([[-3.]]), array([[2.]]))
    """
    setting = Setting(mdp, policy, behaviour)
    step = setting.step(setting.critic(estimator, critic))
    spread = rollout_spread(setting, setting.terms(estimator, step, is_cut=rollout is not None), rollout)
    truth = setting.truth.q if estimator.q_critic else setting.truth.advantage
    return Moments(*spread, truth, setting.truth, estimator_label(estimator))


def target_moments(
    mdp: MDP,
    policy: Any,
    estimator: Estimator,
    critic: Any = None,
    behaviour: Any = None,
    *,
    rollout: int | None = None,
) -> Moments:
    """The critic's regression target: given s and against V, or for a Q critic given (s, a) and against Q.

    The arguments are those of `moments`.
    """
    setting = Setting(mdp, policy, behaviour)
    table = setting.critic(estimator, critic)
    terms = setting.terms(estimator, setting.step(table), target=True, is_cut=rollout is not None)
    spread = rollout_spread(setting, terms, rollout)
    label = f"the target of {estimator_label(estimator)}"
    if estimator.q_critic:
        return Moments(*spread, setting.truth.q, setting.truth, label)
    change, variance = given_state(setting, spread)
    return Moments(table + change, variance, setting.truth.v, setting.truth, label)


def estimator_label(estimator: Estimator) -> str:
    """The class's name, with the options of a dataclass that are not at their defaults."""
    declared: tuple[Field[Any], ...] = fields(estimator) if is_dataclass(estimator) else ()
    options = [
        (field.name, shown(getattr(estimator, field.name)), shown(field.default)) for field in declared
    ]
    changed = ", ".join(f"{name}={value}" for name, value, default in options if value != default)
    return f"{type(estimator).__name__}({changed})"


def finite_visits(values: Values) -> Floats:
    """The occupancy, less the loops that never end. They pay nothing, or there would be no values."""
    return np.where(np.isinf(values.occupancy), 0.0, np.maximum(values.occupancy, 0))
