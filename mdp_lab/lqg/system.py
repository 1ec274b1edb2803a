"""A linear-quadratic-Gaussian system and its linear policies, validated and read-only."""

import numpy as np
from numpy.typing import ArrayLike

from mdp_lab.arrays import Floats, as_floats, read_only, require
from mdp_lab.validation import fraction

ROUNDING = 1e-6  # Relative slack for symmetry and signs, enough for matrices made in float32.


class LQG:
    """s' = dynamics s + control a + w, with w ~ N(0, noise), and reward -(s.state_cost s + a.action_cost a).

    The four matrices are the A, B, Q and R of control theory. Episodes start from
    N(initial_mean, initial_covariance) and never terminate. A number stands for that multiple of the
    identity wherever a cost or a covariance is expected.

    >>> LQG([[1, 0.1], [0, 1]], [[0], [0.1]], state_cost=1, action_cost=0.1, noise=0.01, gamma=0.9)
    LQG(state_size=2, action_size=1, gamma=0.9)
    """

    def __init__(
        self,
        dynamics: ArrayLike,
        control: ArrayLike,
        state_cost: ArrayLike = 1.0,
        action_cost: ArrayLike = 1.0,
        *,
        gamma: float,
        noise: ArrayLike = 0.0,
        initial_mean: ArrayLike = 0.0,
        initial_covariance: ArrayLike = 1.0,
    ) -> None:
        if fraction(gamma, "gamma") == 1:
            raise ValueError(f"gamma must be in [0, 1), since an LQG episode never ends, got {gamma!r}")
        self.gamma: float = float(gamma)
        self.control: Floats = _matrix("control", control)
        n, m = self.control.shape
        self.state_size: int = n
        self.action_size: int = m
        self.dynamics: Floats = _matrix("dynamics", dynamics)
        if self.dynamics.shape != (n, n):
            raise ValueError(
                f"dynamics must be [state, state] and control [state, action], "
                f"got {self.dynamics.shape} and {self.control.shape}"
            )
        self.state_cost: Floats = _semidefinite("state_cost", state_cost, n)
        self.action_cost: Floats = _semidefinite("action_cost", action_cost, m)
        self.noise: Floats = _semidefinite("noise", noise, n)
        self.initial_mean: Floats = _vector("initial_mean", initial_mean, n)
        self.initial_covariance: Floats = _semidefinite("initial_covariance", initial_covariance, n)

    def with_gamma(self, gamma: float) -> "LQG":
        """The same system under another discount."""
        return LQG(
            self.dynamics,
            self.control,
            self.state_cost,
            self.action_cost,
            gamma=gamma,
            noise=self.noise,
            initial_mean=self.initial_mean,
            initial_covariance=self.initial_covariance,
        )

    def __repr__(self) -> str:
        return f"LQG(state_size={self.state_size}, action_size={self.action_size}, gamma={self.gamma:g})"


class LinearGaussian:
    """a = gain s + offset + std * e, with e standard normal. It is never clipped or squashed.

    `gain` is [action, state]; `std` and `offset` are numbers or [action]. The sign is that of a network's
    weights, so `gain` is -K where a control text writes u = -K x.
    """

    def __init__(self, gain: ArrayLike, std: ArrayLike = 0.0, offset: ArrayLike = 0.0) -> None:
        self.gain = _matrix("gain", gain)
        self.std = _vector("std", std, len(self.gain))
        self.offset = _vector("offset", offset, len(self.gain))
        if self.std.min() < 0:
            raise ValueError(f"std[{self.std.argmin()}] is {self.std.min():g}, but cannot be negative")

    def mean(self, states: ArrayLike) -> Floats:
        """[..., state] -> [..., action]."""
        return np.asarray(points("states", states, self.gain.shape[1]) @ self.gain.T + self.offset)

    def __repr__(self) -> str:
        gain, std, offset = (part.round(6).tolist() for part in (self.gain, self.std, self.offset))
        return f"LinearGaussian(gain={gain}, std={std}, offset={offset})"


def double_integrator(gamma: float = 0.9, dt: float = 0.5, noise: float = 0.01) -> LQG:
    """A mass on a line. The state is position and velocity, and the action a force held for `dt`."""
    return LQG([[1.0, dt], [0.0, 1.0]], [[dt**2 / 2], [dt]], dt, dt, gamma=gamma, noise=noise)


def points(name: str, values: ArrayLike, size: int) -> Floats:
    """States or actions, [..., size]."""
    array = _finite(name, values)
    if array.shape[-1:] != (size,):
        raise ValueError(f"{name} must have shape [..., {size}], got {array.shape}")
    return array


def _finite(name: str, values: ArrayLike) -> Floats:
    array = as_floats(values, name).copy()
    require(name, array, np.isfinite(array), "finite")
    return read_only(array)


def _matrix(name: str, values: ArrayLike) -> Floats:
    array = _finite(name, values)
    if array.ndim not in (0, 2) or not array.size:
        raise ValueError(f"{name} must be a matrix, or a number for 1 x 1, got shape {array.shape}")
    return np.atleast_2d(array)


def _vector(name: str, values: ArrayLike, size: int) -> Floats:
    array = _finite(name, values)
    if array.shape not in ((), (size,)):
        raise ValueError(f"{name} must be a number or have shape ({size},), got {array.shape}")
    return np.broadcast_to(array, size)


def _semidefinite(name: str, values: ArrayLike, size: int) -> Floats:
    array = _finite(name, values)
    if array.shape not in ((), (size, size)):
        raise ValueError(f"{name} must be a number or have shape ({size}, {size}), got {array.shape}")
    matrix = array if array.ndim else array * np.eye(size)
    slack = ROUNDING * np.abs(matrix).max()
    if (skew := np.abs(matrix - matrix.T)).max() > slack:
        i, j = np.unravel_index(skew.argmax(), skew.shape)
        raise ValueError(
            f"{name} must be symmetric, but [{i}, {j}] is {matrix[i, j]:g} and [{j}, {i}] is {matrix[j, i]:g}"
        )
    if (lowest := np.linalg.eigvalsh(matrix)[0]) < -slack:
        raise ValueError(f"{name} must be positive semidefinite, but has the eigenvalue {lowest:g}")
    return read_only((matrix + matrix.T) / 2)
