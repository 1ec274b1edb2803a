"""An estimator's description, run on every row of the table of outcomes."""

from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from mdp_lab.arrays import Floats, read_only
from mdp_lab.estimators.descriptions import (
    Estimator,
    MonteCarlo,
    Quantity,
    Step,
    check_estimator,
    reading_terms,
)
from mdp_lab.estimators.stepwise import require_stepwise
from mdp_lab.exact.bellman import average, backup, precision
from mdp_lab.exact.chain import MOST_DENSE, Chain, following, per_pair
from mdp_lab.exact.linear.series import CLEAR_LEAK
from mdp_lab.exact.values import Values, state_values
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_critic, as_policy

NOISE = 1e-12  # Relative to the inputs of the same step.
FEW_ROWS = 2000

PerRow: TypeAlias = float | Floats  # One number stands for every row, and spares a pass over them.


class Link(NamedTuple):
    """One step of a sum: c + w G'."""

    c: Floats
    w: PerRow


class Terms(NamedTuple):
    """`first` then `rest`, for `window` steps in all. `inputs` holds each row's rewards and values."""

    first: Link
    rest: Link
    window: int | None
    inputs: tuple[Floats, ...]

    def noise(self, mdp: MDP, mean: Floats) -> Floats:
        """For each pair, a mean square so small that it may be nothing but the solver's own error."""
        size: Floats = np.abs(mean) + per_pair(mdp, np.abs(self.inputs).max(axis=0))
        return (NOISE * size) ** 2


class _Return(Estimator):
    """Monte Carlo as a sum of rewards.

    Its TD errors add up to the same, plus gamma^t critic(s_t) at the last t. At gamma 1, in an episode that
    never ends, that term never fades.
    """

    def first(self, step: Step) -> tuple[Quantity, Quantity]:
        return step.reward - step.value, step.gamma

    def rest(self, step: Step) -> tuple[Quantity, Quantity]:
        return step.reward, step.gamma


class Setting:
    """A model, the policy that is judged, and the policy that acts, checked against one another."""

    def __init__(self, mdp: MDP, policy: Any, behaviour: Any = None) -> None:
        self.mdp = mdp
        self.policy = as_policy(mdp, policy)
        self.on_policy = behaviour is None
        self.behaviour = self.policy if behaviour is None else as_policy(mdp, behaviour, "behaviour")
        if not self.on_policy and (missed := (self.behaviour == 0) & (self.policy > 0)).any():
            state, action = np.argwhere(missed)[0]
            raise ValueError(
                f"behaviour never takes action {mdp.action_label(action)} in state {mdp.state_label(state)}, "
                f"which the policy takes with probability {self.policy[state, action]:.10g}"
            )

    @classmethod
    def of(cls, truth: Values) -> "Setting":
        """The setting of plain values from `evaluate`, which are not checked or solved for again."""
        setting = cls.__new__(cls)
        setting.mdp, setting.on_policy = truth.mdp, True
        setting.policy = setting.behaviour = truth.policy
        if setting.is_leaky:  # Else they may come from elimination, which leaves advantages to rounding.
            setting.truth = truth.finite
        return setting

    @cached_property
    def truth(self) -> Values:
        """As `evaluate(...).finite`, but sharing the policy's matrix with the other solves."""
        value = state_values(self._policy_chain.scaled(self.mdp.gamma))
        return Values(self.mdp, self.policy, value.x, backup(self.mdp, value.x), value.error_bound).finite

    @property
    def is_leaky(self) -> bool:
        """Whether every step loses a clear share of the future, so that any policy's sums are tame."""
        return precision(self.mdp).leak >= CLEAR_LEAK

    def chain(self, weight: PerRow) -> Chain:
        """The behaviour's chain, with a weight on each row or each pair."""
        if self.on_policy and isinstance(weight, float) and self.mdp.n_states > MOST_DENSE:
            return self._policy_chain.scaled(weight)
        return Chain(self.mdp, self.behaviour, weight)

    def expect(self, x: Floats) -> Floats:
        """The behaviour's E[x | s], for x with one entry or one vector per row."""
        return self._acting_chain.expect(x)

    @cached_property
    def _acting_chain(self) -> Chain:
        return self._policy_chain if self.on_policy else Chain(self.mdp, self.behaviour, 1.0)

    def compact(self, weight: PerRow) -> PerRow:
        """Weights that differ only by pair, as ratios do, as [S, A]: a large chain then needs no sorting."""
        if not isinstance(weight, np.ndarray) or weight.size < FEW_ROWS:
            return weight
        by_pair = weight[self.mdp.offsets[:-1]].reshape(self.policy.shape)
        return by_pair if np.array_equal(self.rows(by_pair), weight) else weight

    @cached_property
    def _policy_chain(self) -> Chain:
        return Chain(self.mdp, self.policy, 1.0)

    @cached_property
    def ratio(self) -> Floats:
        """policy / behaviour, [S, A]. It is 1 where neither takes the action."""
        ones = np.ones_like(self.policy)
        return np.divide(self.policy, self.behaviour, out=ones, where=self.behaviour > 0)

    def critic(self, estimator: Estimator, critic: Any) -> Floats:
        """The checked table that `estimator` takes. None is the exact one."""
        check_estimator(estimator)
        if critic is None:
            return self.truth.q if estimator.q_critic else self.truth.v
        name = f"the critic of {type(estimator).__name__}"
        return as_critic(self.mdp, critic, name, ndim=2 if estimator.q_critic else 1)

    def step(self, critic: Floats) -> Step:
        """Every row as one `Step` of read-only arrays."""
        mdp = self.mdp
        value = to_rows(mdp, critic)
        next_value = following(mdp, critic if critic.ndim == 1 else average(self.policy, critic))
        ratio = np.array(1.0) if self.on_policy else self.rows(self.ratio)
        value, next_value, ratio = map(read_only, (value, next_value, ratio))
        return Step(mdp.reward, value, next_value, mdp.gamma, ratio, mdp.state, mdp.next_state)

    def terms(self, estimator: Estimator, step: Step, target: bool = False, is_cut: bool = False) -> Terms:
        """The terms of the estimate, or of the critic's `target`. A sum that `is_cut` may bootstrap."""
        estimator.require_states(self.mdp.n_states)
        require_stepwise(estimator, step)
        if type(estimator) is MonteCarlo and self.mdp.gamma == 1 and not is_cut:
            estimator = _Return()
        kind = type(estimator)
        rest = self._link(estimator, estimator.rest(step))
        if target and kind.target is not Estimator.target:
            first = self._link(estimator, estimator.target(step))
        elif kind.first is not Estimator.first:
            first = self._link(estimator, estimator.first(step))
        else:
            first = rest
        return Terms(first, rest, estimator.steps, (step.reward, step.value, step.next_value))

    def first_weight(self, estimator: Estimator, step: Step) -> Floats:
        """The estimator's weight on a step's term in the gradient, [S, A]."""
        require_stepwise(estimator, step)
        given = estimator.first_weight(step)
        with reading_terms(estimator, "from first_weight"):
            weight = np.broadcast_to(np.asarray(given, dtype=np.float64), self.mdp.reward.shape)
        by_pair: Floats = weight[self.mdp.offsets[:-1]].reshape(self.policy.shape)
        if not (np.isfinite(by_pair) & (by_pair >= 0)).all() or (self.rows(by_pair) != weight).any():
            raise ValueError(
                f"{type(estimator).__name__}.first_weight must be finite and at least 0, "
                "and depend on the state and action but not on the outcome"
            )
        return by_pair

    def rows(self, table: Floats) -> Floats:
        """An [S, A] table, with one entry per row."""
        return to_rows(self.mdp, table)

    def over_actions(self, table: Floats) -> Floats:
        """The behaviour's mean of an [S, A] table, [S]."""
        mean = average(self.behaviour, table)
        return weighted(self.behaviour, table).sum(axis=1) if np.isnan(mean).any() else mean

    def _link(self, estimator: Estimator, terms: Any) -> Link:
        mdp, name = self.mdp, type(estimator).__name__
        with reading_terms(estimator):
            c, w = (np.asarray(term, dtype=np.float64) for term in terms)
            c = c if c.shape == mdp.reward.shape else np.broadcast_to(c, mdp.reward.shape)
            w = np.broadcast_to(w, mdp.reward.shape) if w.ndim else w
        for label, term in ("c", c), ("w", w):
            if not np.isfinite(term).all():
                row = int(np.argmin(np.isfinite(term)))
                raise ValueError(
                    f"{name} gives {label} = {term.flat[row]} in state {mdp.state_label(mdp.state[row])}, "
                    f"action {mdp.action_label(mdp.action[row])}"
                )
        return Link(c, w if w.ndim else float(w))


def to_rows(mdp: MDP, table: Floats) -> Floats:
    """An [S] or [S, A] table, with one entry per row. Repeating is three times as fast as indexing."""
    offsets = mdp.offsets if table.ndim == 2 else mdp.offsets[:: mdp.n_actions]
    return table.repeat(offsets[1:] - offsets[:-1])


def onward(mdp: MDP, weight: PerRow, by_state: bool = False) -> csr_array:
    """E[weight; s' | s, a] over live rows, [S * A, S]. `by_state` sums it over actions, [S, S]."""
    offsets = mdp.offsets[:: mdp.n_actions] if by_state else mdp.offsets
    mass = np.where(mdp.terminated, 0.0, mdp.probability * weight)
    return csr_array((mass, mdp.next_state, offsets), shape=(len(offsets) - 1, mdp.n_states))


def ahead(mdp: MDP, weight: PerRow, f: Floats) -> Floats:
    """E[weight f' | s, a], [S, A] or [S, A, K]. Where f is +inf, a weight of 0 still gives 0."""
    if f.max(initial=0) == np.inf:
        endless = np.isinf(f)
        met = ahead(mdp, np.asarray(weight != 0, dtype=np.float64), endless.astype(np.float64)) > 0
        return np.where(met, np.inf, ahead(mdp, weight, np.where(endless, 0.0, f)))
    sums: Floats = onward(mdp, weight) @ f if np.ndim(weight) else weight * (mdp.live @ f)
    return sums.reshape(mdp.n_states, mdp.n_actions, *f.shape[1:])


def weighted(weights: Floats, values: Floats) -> Floats:
    """The product, in which 0 times infinity is 0."""
    with np.errstate(invalid="ignore"):
        product = weights * values
    return np.where((weights == 0) | (values == 0), 0.0, product) if np.isnan(product).any() else product
