"""Where a critic converges: under replay, under linear features, and when a time limit is mishandled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import lstsq, orth

from mdp_lab.arrays import Bools, Floats
from mdp_lab.estimators.descriptions import TD, Estimator, Retrace, check_estimator
from mdp_lab.exact.bellman import largest, length
from mdp_lab.exact.buffer_states import as_shares, buffer_states, states_by_step
from mdp_lab.exact.chain import per_pair
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.exact.limits import require_room
from mdp_lab.exact.linear.series import TOLERANCE
from mdp_lab.exact.terms import Setting, ahead
from mdp_lab.exact.updates import Bootstrap, Updates
from mdp_lab.model.features import as_features
from mdp_lab.model.mdp import MDP
from mdp_lab.model.sheets import by_shape
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.validation import shown

AT_REST = 1e-9  # An expected update this small, relative to the value that it moves, is rounding.
ONE_STEP = TD()


@dataclass(frozen=True, eq=False, repr=False)
class FixedPoint(Tabular):
    """The critic whose expected update is 0, beside the policy's true V or Q; each [S] or [S, A].

    `weights` is the distribution of the data, and `coefficients` holds the weight of each feature.
    """

    mdp: MDP
    values: Floats
    truth: Floats
    weights: Floats
    coefficients: Floats | None
    _jacobian: Callable[[], Floats]

    @property
    def rmse(self) -> float:
        """Against the truth, weighted by the data."""
        return length(np.sqrt(self.weights) * (self.values - self.truth))

    @cached_property
    def stable(self) -> bool:
        """Whether small steps lead here. If not, they diverge, as in Baird's example."""
        rates = np.linalg.eigvals(self._jacobian())
        return bool(rates.real.max() <= 1e-12 * np.abs(rates).max())

    def _sheets(self) -> dict[str, Sheet]:
        columns = {"value": self.values, "truth": self.truth, "error": self.values - self.truth}
        return by_shape(self.mdp, columns | {"weight": self.weights}, str(self))

    def _figures(self) -> dict[str, object]:
        return {"model": self.mdp.name, "rmse": self.rmse, "coefficients": self.coefficients}

    def __str__(self) -> str:
        repels = self.coefficients is not None and not self.stable
        return (
            f"fixed point of a {'Q' if self.values.ndim == 2 else 'V'} critic: RMSE {self.rmse:.4g} "
            f"(weighted by the data){'; unstable, so learning diverges from it' * repels}"
        )


def fixed_point(
    mdp: MDP,
    policy: Any,
    estimator: Estimator = ONE_STEP,
    *,
    behaviour: Any = None,
    features: Any = None,
    states: Any = None,
    time_limit: int | None = None,
    bootstrap: Bootstrap = True,
) -> FixedPoint:
    """The critic that regression on the estimator's targets leaves where it is, given endless data.

    The critic is a table, or is linear in `features`: [S, k], or [S, A, k] for Q. The data are the
    behaviour's episodes, or with `states` are drawn from that distribution. At `time_limit`, a target
    bootstraps from the next state (True), from nothing (False), or from the "reset" or "current" state.
    Weights that the data never move stay 0, except that a table which is right to bootstrap, and whose
    data lead to no unseen state, is filled in everywhere.

    With `behaviour`, a table of V goes to the behaviour's values, and a table of Q (`Retrace(0)`) to the
    policy's. The default `states` is `buffer_states`, their share of a long stream of episodes. With no
    `time_limit`, an episode ends after one step in an absorbing state that pays nothing.
    """
    if not (isinstance(bootstrap, bool) or bootstrap in ("reset", "current")):
        raise ValueError(f"bootstrap must be True, False, 'reset' or 'current', not {shown(bootstrap)}")
    if time_limit is None and bootstrap is not True:
        raise ValueError(f"bootstrap={bootstrap!r} needs a time_limit")
    if time_limit is not None and states is not None:
        raise ValueError("pass `states` or `time_limit`, not both: the limit decides which states are seen")
    check_estimator(estimator)
    setting = Setting(mdp, policy, behaviour)
    data = _Data(Updates(setting, estimator), states, time_limit, bootstrap)
    truth = setting.truth.q if estimator.q_critic else setting.truth.v
    weights = data.weights.reshape(truth.shape)
    if features is None:
        return FixedPoint(mdp, data.table().reshape(truth.shape), truth, weights, None, data.table_jacobian)
    table = as_features(features, *mdp.axes[: truth.ndim]).reshape(truth.size, -1)
    # Learning from 0 stays within the span of the features that the data show.
    basis = orth(table[data.weights > 0].T)
    basis = np.eye(len(basis)) if basis.shape[0] == basis.shape[1] else basis
    if not basis.size:
        raise ValueError("the features are 0 at every state in the data")
    system = (table @ basis).T @ data.update(table @ basis)
    coefficients = basis @ _root(system)
    values = (table @ coefficients).reshape(truth.shape)
    return FixedPoint(mdp, values, truth, weights, coefficients, partial(np.copy, system[:, :-1]))


def replay_fixed_point(
    mdp: MDP, policy: Any, behaviour: Any, q_critic: bool = False, features: Any = None
) -> FixedPoint:
    """One-step targets on the behaviour's transitions, with no correction.

    A table of V goes to the behaviour's values. One of Q, with the policy's next action, goes to the truth.
    """
    return fixed_point(mdp, policy, Retrace(0) if q_critic else TD(), behaviour=behaviour, features=features)


def time_limit_fixed_point(mdp: MDP, policy: Any, limit: int, estimator: Estimator = ONE_STEP) -> FixedPoint:
    """The limit is treated as termination, by a critic that cannot see the clock.

    >>> treadmill = MDP.from_outcomes([0], [0], [0], 1, 1, gamma=0.99)
    >>> time_limit_fixed_point(treadmill, [0], 10).values.round(2)
    array([9.17])
    """
    return fixed_point(mdp, policy, estimator, time_limit=limit, bootstrap=False)


class _Data:
    """The updates, weighted by how often each key is seen."""

    def __init__(self, updates: Updates, states: Any, time_limit: int | None, bootstrap: Bootstrap) -> None:
        mdp, behaviour = updates.mdp, updates.setting.behaviour
        self.updates, self.bootstrap, self.steps = updates, bootstrap, None
        if time_limit is None:
            self.states = buffer_states(mdp, behaviour) if states is None else as_shares(mdp, states)
        else:
            self.steps = states_by_step(mdp, behaviour, time_limit)
            self.steps /= self.steps.sum()
            self.states = self.steps.sum(axis=0)
        self.chosen = behaviour if updates.q_critic else np.ones((mdp.n_states, 1))
        self.weights = (self.states[:, None] * self.chosen).ravel()

    def update(self, features: Floats) -> Floats:
        self._require_room(features.shape[1])
        if self.steps is None:
            return self.weights[:, None] * self.updates.unlimited(features)
        return self.chosen.reshape(-1, 1) * self.updates.limited(features, self.steps, self.bootstrap)

    def table(self) -> Floats:
        """By one sparse solve where that gives the answer, or else with a feature for each key."""
        setting, seen, mdp = self.updates.setting, self.weights > 0, self.updates.mdp
        learned, cut = self.states > 0, np.zeros(mdp.n_states)
        if self.steps is not None and self.bootstrap is not True:
            cut[learned] = self.steps[-1, learned] / self.states[learned]
        elif not setting.over_actions(ahead(mdp, 1.0, 1.0 * ~learned))[learned].any():
            # Nothing in the data leads to the other states, so they may as well be learned.
            learned[:] = True
        values = self.updates.one_step_root(learned, cut, self.bootstrap)
        left = np.abs(self.update(values[:, None]).sum(axis=1))
        paid = per_pair(mdp, np.abs(mdp.reward))
        paid = paid.ravel() if self.updates.q_critic else setting.over_actions(paid)
        solver_error = TOLERANCE * max(largest(values), largest(paid[seen]))
        if (left <= self.weights * (AT_REST * np.abs(values) + solver_error)).all():
            return values
        values = np.zeros(len(seen))
        values[seen] = _root(self._table_system(seen))
        return values

    def table_jacobian(self) -> Floats:
        return self._table_system(self.weights > 0)[:, :-1]

    def _table_system(self, seen: Bools) -> Floats:
        keys = np.flatnonzero(seen)
        self._require_room(len(keys))
        return self.update(1.0 * (np.arange(len(seen))[:, None] == keys))[seen]

    def _require_room(self, columns: int) -> None:
        require_room("this fixed point", (self.updates.setting.policy.size, columns), "pass fewer `features`")


def _root(system: Floats) -> Floats:
    """The x at which system @ (x, 1) is 0. Rows are rescaled, since some states are seen very rarely."""
    sizes = np.abs(system[:, :-1]).max(axis=1, keepdims=True)
    system = system / np.where(sizes > 0, sizes, 1)
    x: Floats = lstsq(system[:, :-1], -system[:, -1], lapack_driver="gelsy")[0]
    if largest(system[:, :-1] @ x + system[:, -1]) > 1e-6 * largest(system[:, -1]):
        raise Unsolvable("this critic has no fixed point: its expected update is never 0")
    return x
