"""Exact V, Q, A, J, policy gradient and optimum of an LQG system.

Everything is a quadratic form in x = (s, 1), or in (s, 1, a). The constant coordinate carries the policy's
offset, the start state's mean and the price of the noise, so none of them needs a formula of its own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag, solve_discrete_are, solve_discrete_lyapunov

from mdp_lab.arrays import Floats
from mdp_lab.exact.errors import Divergent
from mdp_lab.lqg.system import LQG, LinearGaussian, points
from mdp_lab.reporting.display import Displayed


@dataclass(frozen=True, eq=False)
class Gradient:
    """One number for each parameter of a linear Gaussian policy."""

    gain: Floats
    offset: Floats
    log_std: Floats

    @property
    def flat(self) -> Floats:
        return np.concatenate([self.gain.ravel(), self.offset, self.log_std])


@dataclass(frozen=True, eq=False, repr=False)
class Values(Displayed):
    """V(s) = x.v_matrix x with x = (s, 1), and Q(s, a) = z.q_matrix z with z = (s, 1, a).

    States are [..., state] and actions [..., action], and their leading axes broadcast.
    """

    system: LQG
    policy: LinearGaussian
    v_matrix: Floats
    q_matrix: Floats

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
        return float(np.sum(self.v_matrix * _start_moment(self.system)))

    @cached_property
    def occupancy(self) -> Floats:
        """The sum over t of gamma^t E[x_t x_t^T]. Times 1 - gamma, it holds the moments of the visits."""
        system, gamma = self.system, self.system.gamma
        step, spread = _closed_loop(system, self.policy)
        inflow = _start_moment(system) + gamma / (1 - gamma) * spread
        return np.asarray(solve_discrete_lyapunov(np.sqrt(gamma) * step, inflow))

    @property
    def gradient(self) -> Gradient:
        """The gradient of J: the slope of Q at the mean action, summed over the discounted visits."""
        slopes = 2 * self.q_matrix[-self.system.action_size :] @ _mean_step(self.policy) @ self.occupancy
        log_std = 2 * np.diag(self.curvature) * self.policy.std**2 / (1 - self.system.gamma)
        return Gradient(slopes[:, :-1], slopes[:, -1], log_std)

    def __str__(self) -> str:
        return f"{self.system}   no time limit\n{self.policy}\nJ {self.j:.6g}"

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
    growth = np.abs(np.linalg.eigvals(step[:n, :n])).max()
    if gamma * growth**2 >= 1:
        raise Divergent(
            f"the policy has no finite value: under gain {policy.gain.round(6).tolist()} the state grows by "
            f"{growth:.6g} a step, and gamma {gamma:g} only offsets growth below {gamma**-0.5:.6g}"
        )
    reward, mean_step = -block_diag(system.state_cost, [0.0], system.action_cost), _mean_step(policy)
    v = solve_discrete_lyapunov(np.sqrt(gamma) * step.T, mean_step.T @ reward @ mean_step)
    v = (v + v.T) / 2
    v[n, n] += (gamma * np.sum(v * spread) - np.diag(system.action_cost) @ policy.std**2) / (1 - gamma)
    q = reward + gamma * _transition(system).T @ v @ _transition(system)
    q[n, n] += gamma * np.sum(v[:n, :n] * system.noise)
    return Values(system, policy, v, q)


def optimal(system: LQG) -> Values:
    """The best policy that keeps the discounted state finite, from a discrete Riccati equation."""
    a, b = np.sqrt(system.gamma) * system.dynamics, np.sqrt(system.gamma) * system.control
    try:
        cost = solve_discrete_are(a, b, system.state_cost, system.action_cost)
        gain = -np.linalg.solve(system.action_cost + b.T @ cost @ b, b.T @ cost @ a)
        return evaluate(system, gain)
    except ValueError as error:  # LinAlgError is one too.
        raise ValueError(
            f"{system} has no optimum: either control cannot hold back a growing direction of the state, "
            f"or the costs leave the best action open ({error})"
        ) from None


def _form(matrix: Floats, vectors: Floats) -> Floats:
    form: Floats = np.vecdot(vectors @ matrix, vectors)
    return form


def _start_moment(system: LQG) -> Floats:
    mean = np.append(system.initial_mean, 1)
    return np.asarray(block_diag(system.initial_covariance, [0.0]) + np.outer(mean, mean))


def _mean_step(policy: LinearGaussian) -> Floats:
    """The matrix that takes (s, 1) to (s, 1, mean action)."""
    return np.vstack([np.eye(policy.gain.shape[1] + 1), np.column_stack([policy.gain, policy.offset])])


def _transition(system: LQG) -> Floats:
    """The matrix that takes (s, 1, a) to the mean of (s', 1)."""
    return np.hstack([block_diag(system.dynamics, [1.0]), np.pad(system.control, ((0, 1), (0, 0)))])


def _closed_loop(system: LQG, policy: LinearGaussian) -> tuple[Floats, Floats]:
    """x' = step x + noise, and that noise's covariance, the policy's own share included."""
    shaken = system.control * policy.std
    return _transition(system) @ _mean_step(policy), block_diag(system.noise + shaken @ shaken.T, [0.0])
