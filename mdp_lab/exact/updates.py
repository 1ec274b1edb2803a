"""A critic's expected update, target - critic, as an affine function of its weights.

A critic has one entry per key: a state for V, a pair for Q. `features` is [keys, k], and an update is
[keys, k + 1]: the coefficient of each weight, and then the constant.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array, eye_array

from mdp_lab.arrays import Bools, Floats
from mdp_lab.estimators.descriptions import Estimator, Step
from mdp_lab.exact.bellman import largest
from mdp_lab.exact.chain import Chain, per_pair
from mdp_lab.exact.limits import require_steps
from mdp_lab.exact.tails import LONGEST_WINDOW
from mdp_lab.exact.terms import Link, PerRow, Setting, ahead, onward

Bootstrap: TypeAlias = bool | Literal["reset", "current"]
VAST = 2.0**60  # Times the rewards: a critic beside which they round away, and leave its coefficient exact.


class Coefficients(NamedTuple):
    """c = constant + here x value + there x next_value, on each row, and the link's w."""

    constant: Floats
    here: Floats
    there: Floats
    w: PerRow


class Updates:
    def __init__(self, setting: Setting, estimator: Estimator) -> None:
        self.setting, self.mdp, self.q_critic = setting, setting.mdp, estimator.q_critic
        step = setting.step(np.zeros(self.mdp.n_states))
        unit = 2.0 ** np.ceil(np.log2(largest(self.mdp.reward) or 1))
        probes = [
            setting.terms(estimator, _with_critic(step, unit * v, unit * next_v), target=True, is_cut=True)
            for v, next_v in ((0, 0), (VAST, 0), (0, VAST), (-3, 7))
        ]
        self.first = _coefficients(estimator, [probe.first for probe in probes], unit)
        self.rest = _coefficients(estimator, [probe.rest for probe in probes], unit)
        self.window = estimator.steps if np.any(self.first.w) else 1
        require_steps("a window", self.window or 1, LONGEST_WINDOW)
        pairs = setting.policy.size
        by_state = np.arange(pairs), np.arange(0, pairs + 1, self.mdp.n_actions)
        self._to_states: csr_array = csr_array((setting.behaviour.ravel(), *by_state))
        self._to_keys = csr_array(eye_array(pairs)) if self.q_critic else self._to_states
        self._first_carry = self._to_keys @ onward(self.mdp, self.first.w)
        self._rest_carry = self._to_states @ onward(self.mdp, self.rest.w)

    def one_step_root(self, learned: Bools, cut: Floats, bootstrap: Bootstrap) -> Floats:
        """The table at which a target's first step alone asks for no change, by one sparse solve.

        States that are not `learned` stay 0. A share `cut` of each state's visits is on the last step.
        """
        mdp, setting, (constant, here, there, _) = self.mdp, self.setting, self.first
        acting = setting.policy if self.q_critic else setting.behaviour
        stand_in = cut[:, None] * ahead(mdp, there, np.ones(mdp.n_states))
        pull = self.q_critic - per_pair(mdp, here)
        if not self.q_critic:
            pull = setting.over_actions(pull)[:, None]
        gain = np.divide(learned[:, None], pull, out=np.zeros_like(acting), where=pull != 0)
        paid, stand_in = gain * per_pair(mdp, constant), gain * stand_in
        weight = there * setting.rows(gain * (1 - cut[:, None]))
        # A state that bootstraps from itself repeats its own terms, as a geometric series.
        repeats = 1 / (1 - (acting * stand_in).sum(axis=1) * (bootstrap == "current"))
        chain = Chain(mdp, acting, weight * repeats[mdp.state])
        v = chain.solve(repeats * (acting * paid).sum(axis=1), "critic's fixed point")
        if bootstrap == "reset":
            per_unit = chain.solve((acting * stand_in).sum(axis=1), "critic's fixed point")
            v += per_unit * (mdp.initial @ v) / (1 - mdp.initial @ per_unit)
        if not self.q_critic:
            return v
        read = {"reset": mdp.initial @ v, "current": v[:, None]}.get(str(bootstrap), 0)
        q: Floats = paid + ahead(mdp, weight, v) + stand_in * read
        return q.ravel()

    def unlimited(self, features: Floats) -> Floats:
        """The update of each key, in episodes that are never cut."""
        first = self._first(features, True)
        if self.window == 1:
            return first
        rest = self._to_states @ self._expected(self.rest, features, True)
        if self.window is None:
            tail = self.setting.chain(self.rest.w).solve(rest, "critic's target")
        else:
            tail = rest
            for _ in range(self.window - 2):
                tail = rest + self._rest_carry @ tail
        update: Floats = first + self._first_carry @ tail
        return update

    def limited(self, features: Floats, steps: Floats, bootstrap: Bootstrap) -> Floats:
        """The sum over t of steps[t, s] times the update at step t, in episodes cut after len(steps)."""
        chances = np.repeat(steps[::-1], len(features) // self.mdp.n_states, axis=1)[..., None]
        near = min(self.window or len(steps), len(steps))  # The steps whose window meets the limit.
        total: Floats = chances[0] * self._first(features, bootstrap)
        if near < len(steps):
            total += chances[near:].sum(axis=0) * self.unlimited(features)
        if near > 1:
            total += chances[1:near].sum(axis=0) * self._first(features, True)
            rest = self._to_states @ self._expected(self.rest, features, True)
            tail = self._to_states @ self._expected(self.rest, features, bootstrap)
            for chance in chances[1:near]:
                total += chance * (self._first_carry @ tail)
                tail = rest + self._rest_carry @ tail
        return total

    def _first(self, features: Floats, bootstrap: Bootstrap) -> Floats:
        update: Floats = self._to_keys @ self._expected(self.first, features, bootstrap)
        if self.q_critic:
            update[:, :-1] -= features
        return update

    def _expected(self, link: Coefficients, features: Floats, bootstrap: Bootstrap) -> Floats:
        """E[c | s, a], [S * A, k + 1], with the next value read as `bootstrap` says."""
        mdp = self.mdp
        own = features.reshape(mdp.n_states, -1, features.shape[1])
        values = np.einsum("sa,sak->sk", self.setting.policy, own) if self.q_critic else features
        linear = per_pair(mdp, link.here)[..., None] * own
        if bootstrap is True:
            linear += ahead(mdp, link.there, values)
        elif bootstrap:
            stand_in = mdp.initial @ values if bootstrap == "reset" else values[:, None]
            linear += ahead(mdp, link.there, np.ones(mdp.n_states))[..., None] * stand_in
        return np.column_stack([linear.reshape(-1, features.shape[1]), per_pair(mdp, link.constant).ravel()])


def _with_critic(step: Step, value: float, next_value: float) -> Step:
    return step._replace(value=step.value + value, next_value=step.value + next_value)


def _coefficients(estimator: Estimator, probes: list[Link], unit: float) -> Coefficients:
    base, by_value, by_next, mixed = probes
    here, there = ((probe.c - base.c) / (unit * VAST) for probe in (by_value, by_next))
    is_affine = np.allclose(mixed.c / unit, base.c / unit - 3 * here + 7 * there, rtol=1e-9, atol=1e-9)
    if not (is_affine and all(np.array_equal(probe.w, base.w) for probe in probes)):
        raise ValueError(
            f"{type(estimator).__name__} is not linear in the critic, so no solve finds its fixed point"
        )
    return Coefficients(base.c, here, there, base.w)
