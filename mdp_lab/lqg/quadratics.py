"""Exact V, Q, A, J, policy gradient and optimum of an LQG system.

Everything is a quadratic form in x = (s, 1), or in (s, 1, a). The constant coordinate carries the policy's
offset, the start state's mean and the price of the noise, so none of them needs a formula of its own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag, solve_discrete_are

from mdp_lab.arrays import Floats
from mdp_lab.exact.bellman import largest
from mdp_lab.exact.errors import Divergent, Uncertified
from mdp_lab.exact.linear.series import ROUNDOFF
from mdp_lab.lqg.lyapunov import Bounded, lyapunov
from mdp_lab.lqg.system import LQG, LinearGaussian, points
from mdp_lab.reporting.tabular import Sheet, Tabular

NEWTON_STEPS = 50


@dataclass(frozen=True, eq=False)
class Gradient:
    """One number for each parameter of a linear Gaussian policy."""

    gain: Floats
    offset: Floats
    log_std: Floats

    @property
    def flat(self) -> Floats:
        return np.concatenate([self.gain.ravel(), self.offset, self.log_std])

    @property
    def names(self) -> list[str]:
        """Of the entries of `flat`, such as "gain[0, 1]"."""
        return [f"{name}{list(at)}" for name, part in vars(self).items() for at in np.ndindex(part.shape)]


@dataclass(frozen=True, eq=False, repr=False)
class Values(Tabular):
    """V(s) = x.v_matrix x with x = (s, 1), and Q(s, a) = z.q_matrix z with z = (s, 1, a).

    States are [..., state] and actions [..., action], and their leading axes broadcast.
    """

    system: LQG
    policy: LinearGaussian
    bounded_v: Bounded
    bounded_q: Bounded

    @property
    def v_matrix(self) -> Floats:
        return self.bounded_v.x

    @property
    def q_matrix(self) -> Floats:
        return self.bounded_q.x

    def v(self, states: ArrayLike) -> Floats:
        return _form(self.v_matrix, self._x(states))

    def q(self, states: ArrayLike, actions: ArrayLike) -> Floats:
        return _form(self.q_matrix, self._z(states, actions))

    def advantage(self, states: ArrayLike, actions: ArrayLike) -> Floats:
        return self.q(states, actions) - self.v(states)

    def slope(self, states: ArrayLike, actions: ArrayLike) -> Floats:
        """dQ/da, [..., action]: all that a reparameterised actor reads from its critic."""
        return 2 * self._z(states, actions) @ self.q_matrix[:, -self.system.action_size :]

    @property
    def curvature(self) -> Floats:
        """Half of Q's second derivative in the action, [action, action]. It is the same everywhere."""
        return self.q_matrix[-self.system.action_size :, -self.system.action_size :]

    @property
    def j(self) -> float:
        """The mean of V over the start states."""
        return float(self.bounded_v.dot(_start_moment(self.system)).x)

    @property
    def error_bound(self) -> float:
        """`j` is no further than this from the truth, rounding included."""
        return float(self.bounded_v.dot(_start_moment(self.system)).error)

    @property
    def occupancy(self) -> Floats:
        """The sum over t of gamma^t E[x_t x_t^T]. Times 1 - gamma, it holds the moments of the visits."""
        return self._occupancy.x

    @property
    def gradient(self) -> Gradient:
        """The gradient of J: the slope of Q at the mean action, summed over the discounted visits."""
        slopes, log_std = self._gradient
        return Gradient(slopes.x[:, :-1], slopes.x[:, -1], log_std.x)

    @property
    def gradient_error_bound(self) -> Gradient:
        """How far each entry of `gradient` can be from the truth."""
        slopes, log_std = self._gradient
        return Gradient(slopes.error[:, :-1], slopes.error[:, -1], log_std.error)

    @property
    def mean_slope(self) -> Bounded:
        """The matrix that takes (s, 1) to dQ/da at the mean action."""
        return self.bounded_q[-self.system.action_size :] @ mean_step(self.policy) * 2

    def _sheets(self) -> dict[str, Sheet]:
        state = [*(f"s[{k}]" for k in range(self.system.state_size)), "1"]
        both = [*state, *(f"a[{k}]" for k in range(self.system.action_size))]
        forms = {"v": (state, self.v_matrix), "q": (both, self.q_matrix)}
        return {
            key: Sheet(
                {"term": terms, **dict(zip(terms, matrix.T, strict=True))}, f"the matrix of {key.upper()}"
            )
            for key, (terms, matrix) in forms.items()
        }

    def _figures(self) -> dict[str, object]:
        return {"j": self.j, "error_bound": self.error_bound, "policy": vars(self.policy)}

    def _page(self) -> list[str | Sheet]:
        return [str(self), *self._sheets().values()]

    def __str__(self) -> str:
        worth = f"J {self.j:.6g}   error bound {self.error_bound:.1e}"
        return f"{self.system}   no time limit\n{self.policy}\n{worth}"

    @cached_property
    def _occupancy(self) -> Bounded:
        system, gamma = self.system, self.system.gamma
        step, spread = _closed_loop(system, self.policy)
        inflow = _start_moment(system) + spread * (gamma / (1 - gamma))
        return lyapunov(step.T * np.sqrt(gamma), inflow, "occupancy")

    @property
    def _gradient(self) -> tuple[Bounded, Bounded]:
        own = np.arange(-self.system.action_size, 0)
        with np.errstate(all="ignore"):
            log_std = self.bounded_q[own, own] * (2 * self.policy.std**2 / (1 - self.system.gamma))
            slopes = self.mean_slope @ self._occupancy
        _require_finite("gradient", slopes, log_std)
        return slopes, log_std

    def _x(self, states: ArrayLike) -> Floats:
        return np.insert(points("states", states, self.system.state_size), self.system.state_size, 1, axis=-1)

    def _z(self, states: ArrayLike, actions: ArrayLike) -> Floats:
        parts = self._x(states), points("actions", actions, self.system.action_size)
        lead = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return np.concatenate([np.broadcast_to(part, lead + part.shape[-1:]) for part in parts], axis=-1)


def evaluate(system: LQG, policy: LinearGaussian | ArrayLike) -> Values:
    """The values of a linear Gaussian policy, or of a bare gain, from a discrete Lyapunov equation.

    >>> halving = LQG(1, 1, state_cost=1, action_cost=0, gamma=0.8)
    >>> print(evaluate(halving, -0.5).v([2.0]).round(9))  # -4 (1 + 0.2 + 0.2^2 + ...)
    -5.0
    """
    policy = policy if isinstance(policy, LinearGaussian) else LinearGaussian(policy)
    n, m, gamma = system.state_size, system.action_size, system.gamma
    if policy.gain.shape != (m, n):
        raise ValueError(f"gain must be [action, state], here ({m}, {n}), got {policy.gain.shape}")
    step, spread = _closed_loop(system, policy)
    growth = np.abs(np.linalg.eigvals(step.x[:n, :n])).max()
    if gamma * growth**2 >= 1:
        raise Divergent(
            f"the policy has no finite value: under gain {policy.gain.round(6).tolist()} the state grows by "
            f"{growth:.6g} a step, and gamma {gamma:g} only offsets growth below {gamma**-0.5:.6g}"
        )
    reward = Bounded.exactly(-block_diag(system.state_cost, [0.0], system.action_cost))
    acting, moving = mean_step(policy), transition(system)
    with np.errstate(all="ignore"):
        v = lyapunov(step * np.sqrt(gamma), acting.T @ reward @ acting, "value")
        shaking = (Bounded.exactly(np.diag(system.action_cost)) * -policy.std).dot(
            Bounded.exactly(policy.std)
        )
        v += (v.dot(spread) * gamma + shaking) * (_constant(n, n + 1) / (1 - gamma))
        noise = v[:n, :n].dot(Bounded.exactly(system.noise)) * _constant(n, n + 1 + m)
        q = reward + (moving.T @ v @ moving + noise) * gamma
        _require_finite("value", q, v.dot(_start_moment(system)))
    return Values(system, policy, v, q)


def optimal(system: LQG) -> Values:
    """The best policy that keeps the discounted state finite, from a discrete Riccati equation.

    The solver's gain is not trusted: policy iteration (Hewer, 1971) goes on until it gains only rounding.
    """
    a, b = np.sqrt(system.gamma) * system.dynamics, np.sqrt(system.gamma) * system.control
    unit = max(largest(system.state_cost), largest(system.action_cost)) or 1.0
    try:
        cost = solve_discrete_are(a, b, system.state_cost / unit, system.action_cost / unit)
        gain = -np.linalg.solve(system.action_cost / unit + b.T @ cost @ b, b.T @ cost @ a)
        for _ in range(NEWTON_STEPS):
            values = evaluate(system, gain)
            slope = values.mean_slope.x[:, :-1] / 2
            size = np.diag(np.abs(values.v_matrix) + values.bounded_v.error)
            change = -np.linalg.solve(values.curvature, slope)
            if (np.abs(np.sum(slope * change, axis=0)) <= ROUNDOFF * size[:-1]).all():
                return values
            gain = gain + change
    except Uncertified:
        raise
    except ValueError as error:  # LinAlgError is one too.
        raise ValueError(
            f"{system} has no optimum: either control cannot hold back a growing direction of the state, "
            f"or the costs leave the best action open ({error})"
        ) from None
    raise Uncertified(f"the optimum of {system} cannot be certified: its gain does not settle")


def _require_finite(what: str, *parts: Bounded) -> None:
    if not all(np.isfinite(np.abs(part.x) + part.error).all() for part in parts):
        raise Uncertified(f"the {what} overflows: its numbers are too large for double precision")


def _constant(n: int, size: int) -> Floats:
    """The quadratic form that is 1 everywhere."""
    return np.diag(1.0 * (np.arange(size) == n))


def _form(matrix: Floats, vectors: Floats) -> Floats:
    form: Floats = np.vecdot(vectors @ matrix, vectors)
    return form


def _start_moment(system: LQG) -> Bounded:
    mean = Bounded.exactly([np.append(system.initial_mean, 1)])
    return Bounded.exactly(np.pad(system.initial_covariance, (0, 1))) + mean.T @ mean


def mean_step(policy: LinearGaussian) -> Bounded:
    """The matrix that takes (s, 1) to (s, 1, mean action)."""
    return Bounded.exactly(
        np.vstack([np.eye(policy.gain.shape[1] + 1), np.column_stack([policy.gain, policy.offset])])
    )


def transition(system: LQG) -> Bounded:
    """The matrix that takes (s, 1, a) to the mean of (s', 1)."""
    return Bounded.exactly(
        np.hstack([block_diag(system.dynamics, [1.0]), np.pad(system.control, ((0, 1), (0, 0)))])
    )


def _closed_loop(system: LQG, policy: LinearGaussian) -> tuple[Bounded, Bounded]:
    """x' = step x + noise, and that noise's covariance, the policy's own share included."""
    moving = transition(system)
    shaken = moving[:, -system.action_size :] * policy.std
    return moving @ mean_step(policy), Bounded.exactly(np.pad(system.noise, (0, 1))) + shaken @ shaken.T
