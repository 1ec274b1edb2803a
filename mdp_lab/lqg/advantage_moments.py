"""The exact moments of an advantage estimate on an LQG system, and of the gradient that it gives.

With a quadratic critic, each step's c is a quadratic in (s, a) plus one in s'. Counting the second with the
next step makes the estimate A = f0(s, u) + G', where G = f(s, u) + w G'. The equations are then those of
`exact.tails` and `exact.gradients.episode`, with polynomials for tables.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from mdp_lab.arrays import Floats, as_floats, require
from mdp_lab.estimators.descriptions import Estimator, Step, check_estimator
from mdp_lab.exact.bellman import length
from mdp_lab.exact.errors import Divergent, Uncertified
from mdp_lab.exact.gradients.episode import GradientMoments
from mdp_lab.exact.limits import require_steps
from mdp_lab.exact.linear.series import ROUNDOFF, USELESS
from mdp_lab.exact.moments import estimator_label
from mdp_lab.exact.rounding import require_squarable
from mdp_lab.lqg.closed_loop import ClosedLoop
from mdp_lab.lqg.lyapunov import Bounded
from mdp_lab.lqg.polynomials import stacked, total
from mdp_lab.lqg.quadratics import evaluate
from mdp_lab.lqg.system import LQG, points
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.validation import finite

LONGEST_WINDOW = 10_000


class _Estimate:
    """f0, f and w, then E[G' | s, u] and E[G'^2 | s, u] as `later` and `later_square`."""

    def __init__(self, loop: ClosedLoop, estimator: Estimator, critic: Any) -> None:
        ring, system = loop.ring, loop.values.system
        self.loop, self.w = loop, _decay(estimator, system.gamma)
        self.value = ring.quadratic(_critic(loop, critic), loop.x)
        cost = Bounded.exactly(block_diag(system.state_cost, [0.0], system.action_cost))
        self.first = total(ring.quadratic(cost, loop.z), self.value) * -1.0
        require_squarable(float(np.abs(self.first.x).max()))
        self.rest = total(self.value * system.gamma, self.first * self.w)
        self.later, self.later_square = (
            self._unwindowed() if estimator.steps is None else self._cut(estimator.steps)
        )
        self.mean = total(self.first, self.later)
        self.square = total(ring.times(self.first, total(self.first, self.later * 2.0)), self.later_square)

    def _unwindowed(self) -> tuple[Bounded, Bounded]:
        loop, w = self.loop, self.w
        # A constant moved from G into the first step changes nothing, and would cancel in the squares.
        level = Bounded.exactly(loop.sum(self.rest, w, 2).x[:1])
        self.first, self.rest = total(self.first, level), total(self.rest, level * (w - 1))
        later = loop.ahead(loop.sum(self.rest, w, 2))
        return later, loop.ahead(loop.sum(self._own_square(later), w**2, 4))

    def _cut(self, window: int) -> tuple[Bounded, Bounded]:
        require_steps("a window", window, LONGEST_WINDOW)
        loop, w, last = self.loop, self.w, self.value * self.loop.values.system.gamma
        later, square = loop.ahead(last), loop.ahead(loop.ring.times(last, last))
        for _ in range(window - 1):
            square = loop.ahead(loop.mean(total(self._own_square(later), square * w**2), 4))
            later = loop.ahead(loop.mean(total(self.rest, later * w), 2))
        return later, square

    def _own_square(self, later: Bounded) -> Bounded:
        return self.loop.ring.times(self.rest, total(self.rest, later * (2 * self.w)))


class AdvantageMoments(Tabular):
    """An estimate of A(s, a), given s and a. States are [..., state] and actions [..., action]."""

    def __init__(self, estimate: _Estimate, label: str) -> None:
        self._loop, self.values, self.label = (loop := estimate.loop), estimate.loop.values, label
        ring = loop.ring
        self._mean = estimate.mean
        self._variance = total(estimate.later_square, ring.times(estimate.later, estimate.later) * -1.0)
        q, v = ring.quadratic(self.values.bounded_q, loop.z), ring.quadratic(self.values.bounded_v, loop.x)
        self._truth = total(q, v * -1.0)
        square = loop.at_start(loop.mean(estimate.square, 4))
        _require_useful(float(square.error), float(square.x))

    def mean(self, states: ArrayLike, actions: ArrayLike) -> Floats:
        return self._at(self._mean, states, actions).x

    def variance(self, states: ArrayLike, actions: ArrayLike) -> Floats:
        return np.maximum(self._at(self._variance, states, actions).x, 0)

    def truth(self, states: ArrayLike, actions: ArrayLike) -> Floats:
        return self.values.advantage(states, actions)

    def bias(self, states: ArrayLike, actions: ArrayLike) -> Floats:
        return self.mean(states, actions) - self.truth(states, actions)

    def error_bound(self, states: ArrayLike, actions: ArrayLike) -> tuple[Floats, Floats]:
        """How far `mean`, and `variance`, can be from what exact arithmetic would give."""
        return self._at(self._mean, states, actions).error, self._at(self._variance, states, actions).error

    def summary(self) -> dict[str, float]:
        """The root mean square, weighted by visits, of `bias`, `action_bias`, `std` and `truth`."""
        loop, gamma = self._loop, self.values.system.gamma
        bias = total(self._mean, self._truth * -1.0)
        signed = {"bias": bias, "action_bias": total(bias, loop.mean(bias, 2) * -1.0), "truth": self._truth}
        squares = {name: loop.ring.times(p, p) for name, p in signed.items()} | {"std": self._variance}
        means = {name: loop.at_start(loop.sum(p, gamma, 4)) * (1 - gamma) for name, p in squares.items()}
        return {name: math.sqrt(mean.x) if mean.x > mean.error else 0.0 for name, mean in means.items()}

    def _sheets(self) -> dict[str, Sheet]:
        return {"summary": Sheet.of_records([{"estimator": self.label, **self.summary()}], "RMS, by visits")}

    def _page(self) -> list[str | Sheet]:
        with suppress(Uncertified):
            return [*self._sheets().values()]
        return [str(self)]

    def __str__(self) -> str:
        sizes = "the state grows too quickly for a mean square"
        with suppress(Uncertified):
            sizes = "   ".join(
                f"{name.replace('_', ' ')} {size:.4g}" for name, size in self.summary().items()
            )
        return f"{self.label} on {self.values.system} (RMS, weighted by visits)\n{sizes}"

    def _at(self, p: Bounded, states: ArrayLike, actions: ArrayLike) -> Bounded:
        system, policy = self.values.system, self.values.policy
        s, a = points("states", states, system.state_size), points("actions", actions, system.action_size)
        u = a - policy.mean(s)
        slip = (
            (s.shape[-1] + 2)
            * ROUNDOFF
            * (np.abs(a) + np.abs(s) @ np.abs(policy.gain.T) + np.abs(policy.offset))
        )
        s = np.broadcast_to(s, u.shape[:-1] + s.shape[-1:])
        found, size = self._loop.ring.at(p, np.concatenate([s, u], axis=-1)), Bounded.exactly(np.abs(p.x))
        # The rounding of u moves p by no more than it moves the polynomial of its magnitudes.
        near, far = (
            self._loop.ring.at(size, np.concatenate([np.abs(s), np.abs(u) + x], axis=-1)) for x in (0, slip)
        )
        return Bounded(found.x, found.error + far.x - near.x + 2 * far.error)


@dataclass(frozen=True, eq=False, repr=False)
class CertifiedGradient(GradientMoments):
    """In the order of `Gradient.flat`. The bounds are on the distance of `mean`, and of `variance`."""

    mean_error_bound: float = 0.0
    variance_error_bound: float = 0.0


def advantage_moments(system: LQG, policy: Any, estimator: Estimator, critic: Any) -> AdvantageMoments:
    """`ml.moments` for an LQG system."""
    with np.errstate(all="ignore"):
        estimate = _Estimate(ClosedLoop(evaluate(system, policy), 4), estimator, critic)
        return AdvantageMoments(estimate, estimator_label(estimator))


def episode_moments(
    system: LQG, policy: Any, estimator: Estimator, critic: Any, discount_visits: bool, entropy: float
) -> CertifiedGradient:
    """`ml.gradient_moments` for an LQG system."""
    values, gamma, entropy = evaluate(system, policy), system.gamma, finite(entropy, "entropy")
    check_estimator(estimator)
    std = values.policy.std
    if not std.all():
        raise ValueError(f"the score needs a random action, but std[{std.argmin()}] is 0")
    if not discount_visits:
        raise Divergent("the gradient diverges: an LQG episode never ends, so it needs discount_visits=True")
    if estimator.steps is not None:
        raise ValueError(
            f"an LQG gradient takes no window, got {estimator_label(estimator)}; use GAE(lam) or TD()"
        )
    with np.errstate(all="ignore"):
        mean, square = _gradient(_Estimate(ClosedLoop(values, 6), estimator, critic))
        variance = square + mean.dot(mean) * -1.0
    _require_useful(float(variance.error), float(variance.x))
    # A Gaussian's entropy is the sum of log std, whatever the state, so the bonus adds no variance.
    is_log_std = np.arange(len(mean.x)) >= len(mean.x) - len(std)
    mean += Bounded.exactly(is_log_std) * (entropy / (1 - gamma))
    bounds = length(mean.error), float(variance.error)
    return CertifiedGradient(mean.x, float(variance.x), values.gradient.flat, None, *bounds)


def _gradient(estimate: _Estimate) -> tuple[Bounded, Bounded]:
    """E[X] and E|X|^2, through g = E[X | s] and h = E[G X | s], one parameter at a time."""
    loop, w, f0, f = estimate.loop, estimate.w, estimate.first, estimate.rest
    times, gamma = loop.ring.times, loop.values.system.gamma
    # The mean of A times G.
    product = total(times(f0, f), times(total(f0 * w, f), estimate.later), estimate.later_square * w)
    means, norms, covariances = [], [], []
    for psi in _scores(loop):
        g = loop.sum(times(psi, estimate.mean), gamma, 2)
        next_g = loop.ahead(g)
        h = loop.sum(total(times(psi, product), times(f, next_g) * gamma), gamma * w, 4)
        means.append(loop.at_start(g)[None])
        norms.append(times(psi, psi))
        covariances.append(times(psi, total(times(f0, next_g), loop.ahead(h))))
    each = total(times(total(*norms), estimate.square), total(*covariances) * (2 * gamma))
    return stacked(*means)[:, 0], loop.at_start(loop.sum(each, gamma**2, 6))


def _scores(loop: ClosedLoop) -> list[Bounded]:
    """The derivatives of log policy in the gain, the offset and log std."""
    times, std, n = loop.ring.times, loop.values.policy.std, loop.values.system.state_size
    pulls = [loop.u[i] * std[i] ** -2.0 for i in range(len(std))]
    log_std = [total(times(pull, loop.u[i]), Bounded.exactly([-1.0])) for i, pull in enumerate(pulls)]
    return [*(times(pull, loop.x[j]) for pull in pulls for j in range(n)), *pulls, *log_std]


def _decay(estimator: Estimator, gamma: float) -> float:
    """w. On the policy's own steps, each built-in estimator of A is a sum of w^t delta_t."""
    check_estimator(estimator)
    if not estimator.is_built_in or estimator.q_critic or estimator.weighs_first:
        raise ValueError(
            f"an LQG system takes GAE, TD, NStep or MonteCarlo, got {estimator_label(estimator)}"
        )
    return float(estimator.rest(Step(0.0, 0.0, 0.0, gamma))[1])


def _critic(loop: ClosedLoop, critic: Any) -> Bounded:
    """A quadratic form in (s, 1)."""
    if critic is None:
        return loop.values.bounded_v
    n = loop.values.system.state_size
    matrix = np.atleast_2d(as_floats(critic, "critic"))
    if matrix.shape not in ((n, n), (n + 1, n + 1)):
        raise ValueError(
            f"the critic must be a quadratic form in s, ({n}, {n}), or in (s, 1), ({n + 1}, {n + 1}), "
            f"got shape {np.shape(critic)}"
        )
    require("critic", matrix, np.isfinite(matrix), "finite")
    return Bounded.exactly(np.pad(matrix, (0, n + 1 - len(matrix))))


def _require_useful(error: float, size: float) -> None:
    if not error <= USELESS * size + np.finfo(float).tiny ** 0.5:
        raise Uncertified(
            "the estimate's variance cannot be certified: it is lost in the rounding of the values"
        )
