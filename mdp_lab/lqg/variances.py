"""Exact mean and variance of one-sample estimates of the actor's gradient, given the true Q.

Write the action as mean + std * e. Then Q(s, a) = V(s) + g.e + (e.He - tr H), with g = std * dQ/da at the
mean and H the curvature scaled by std on both sides, and every moment is one of a Gaussian polynomial.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from mdp_lab.arrays import Floats
from mdp_lab.exact.bellman import largest
from mdp_lab.exact.errors import Uncertified
from mdp_lab.exact.linear.series import ROUNDOFF, USELESS
from mdp_lab.exact.rounding import require_squarable
from mdp_lab.lqg.lyapunov import Bounded
from mdp_lab.lqg.quadratics import Gradient, evaluate
from mdp_lab.lqg.system import LQG, LinearGaussian, points
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet, Tabular


@dataclass(frozen=True, eq=False, repr=False)
class EstimatorMoments(Tabular):
    """The mean that all three estimators share, and the variance of each, parameter by parameter."""

    mean: Gradient
    score: Gradient  # grad log pi(a | s) Q(s, a)
    score_with_baseline: Gradient  # grad log pi(a | s) (Q(s, a) - V(s))
    reparameterised: Gradient  # grad Q(s, mean + std * e)
    error_bound: float = 0.0  # Of the total of each variance, relative to it.

    def _sheets(self) -> dict[str, Sheet]:
        names = "mean", "score", "score_with_baseline", "reparameterised"
        columns = {"parameter": self.mean.names} | {name: vars(self)[name].flat for name in names}
        return {"parameters": Sheet(columns, "the gradient's mean, and the variance of each estimator")}

    def _figures(self) -> dict[str, object]:
        return {"error_bound": self.error_bound}

    def __str__(self) -> str:
        rows = {
            "squared norm of the mean": self.mean.flat**2,
            "variance, score": self.score.flat,
            "variance, score with V as baseline": self.score_with_baseline.flat,
            "variance, reparameterised": self.reparameterised.flat,
        }
        return str(ResultTable((), [(name, parts.sum()) for name, parts in rows.items()], digits=6))


def estimator_moments(system: LQG, policy: LinearGaussian, states: ArrayLike) -> EstimatorMoments:
    """One sample is a state drawn uniformly from `states`, as from a buffer, and a fresh action there.

    `states` is [..., state]; pass a single state for the moments given that state. The mean of a batch of
    n samples has 1 / n of the variance.
    """
    truth = evaluate(system, policy)
    std = truth.policy.std
    if not std.all():
        raise ValueError(f"the score needs a random action, but std[{std.argmin()}] is 0")
    states = points("states", states, system.state_size).reshape(-1, system.state_size)
    if not len(states):
        raise ValueError("states is empty")
    # The mean action's derivative in (gain, offset) is (s, 1), and the same for every action coordinate.
    x, m = np.column_stack([states, np.ones(len(states))]), system.action_size
    slope, curvature = Bounded.exactly(x) @ truth.mean_slope.T, truth.bounded_q[-m:, -m:]
    value = (Bounded.exactly(x) @ truth.bounded_v * x) @ Bounded.exactly(np.ones((x.shape[1], 1)))
    for size in largest(value.x) / std.min() * largest(x), largest(curvature.x) * std.max() ** 2:
        require_squarable(size, "gradients")
    found = _moments(x, std, slope.x, curvature.x, value.x)
    # Each estimate is linear in these three, so their errors' own estimate bounds that of its spread.
    errors = _moments(x, std, slope.error, curvature.error, value.error)
    shift = np.sqrt(_totals(errors) + np.sum(errors.mean.flat**2))
    share = float((shift / np.sqrt(_totals(found) + np.finfo(float).tiny)).max())
    bound = share * (2 + share) + (x.size + 16 * m) * ROUNDOFF
    if not bound <= USELESS:
        raise Uncertified("the variances cannot be certified: Q's slope is lost in its rounding")
    return replace(found, error_bound=bound)


def _totals(moments: EstimatorMoments) -> Floats:
    parts = moments.score, moments.score_with_baseline, moments.reparameterised
    return np.array([part.flat.sum() for part in parts])


def _moments(x: Floats, std: Floats, slope: Floats, curvature: Floats, value: Floats) -> EstimatorMoments:
    g, h = std * slope, std[:, None] * curvature * std
    h_own, h_row = np.diag(h), np.sum(h**2, axis=1)
    mean = slope.T @ x / len(x)
    centred = (slope[:, i, None] * x - mean[i] for i in range(len(std)))
    between_states = np.array([np.mean(term**2, axis=0) for term in centred])

    def variance(of_mean_action: Floats, of_log_std: Floats) -> Gradient:
        total = between_states + np.broadcast_to(of_mean_action, g.shape).T @ x**2 / len(x)
        return Gradient(total[:, :-1], total[:, -1], of_log_std.mean(axis=0))

    def score(level: Floats) -> Gradient:
        """For a weight f whose mean over actions is `level`, by Stein's identity on f^2."""
        square = level**2 + np.sum(g**2, axis=1, keepdims=True) + 2 * h_row.sum()  # E f^2
        bend = 2 * g**2 + 8 * h_row + 4 * level * h_own  # E d^2(f^2)/de^2
        return variance((square + bend - g**2) / std**2, 2 * square + 4 * bend + 20 * h_own**2)

    return EstimatorMoments(
        mean=Gradient(mean[:, :-1], mean[:, -1], 2 * h_own),
        score=score(value),
        score_with_baseline=score(np.zeros_like(value)),
        reparameterised=variance(4 * h_row / std**2, g**2 + 4 * (h_row + h_own**2)),
    )
