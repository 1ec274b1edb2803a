"""Decide whether a critic sits at a fault's fixed point, and not just somewhere away from the truth."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.checking.faulty_critics import Fault
from mdp_lab.checking.visits import mean, rms, spread
from mdp_lab.exact.bellman import average, backup, length
from mdp_lab.exact.chain import Chain
from mdp_lab.exact.values import Values

ROUNDING = 1e-5  # A relative error that float32 could cause.
NEAR_TRUTH = 0.05  # Within this share of the values' size, only an exact match counts.
CLOSE, TIGHT = 0.1, 0.025  # The distance to the fixed point, over the distance to the truth.
DRIFT = 0.25  # The share by which the mean value may have moved since the critic last caught up.
MOST_SWEEPS = 500


@dataclass(frozen=True)
class Suspect:
    """A known fault that explains the critic. `distance` is the RMSE from the critic to its fixed point."""

    name: str
    cause: str
    remedy: str
    distance: float


def is_right(critic: Floats, truth: Floats, weights: Floats) -> bool:
    """Whether the error is too small for any fault to be worth testing."""
    return rms(critic - truth, weights) <= ROUNDING * rms(truth, weights)


def find_suspects(
    truth: Values,
    critic: Floats,
    weights: Floats,
    faults: Iterable[Fault],
    own: Floats,
    as_seen: Callable[[Floats], Floats],
) -> tuple[Suspect, ...]:
    """The closest fault that matches, and any other that matches about as well.

    Sound code leads the critic to `own`. `as_seen` averages a table over states that it cannot tell apart.
    """
    innocent = [np.ones_like(own), own, as_seen(_slowest_error(truth, critic.ndim))]
    matches = [
        Suspect(fault.name, fault.cause, fault.remedy, rms(critic - fault.values, weights))
        for fault in faults
        if _matches(critic, own, weights, fault, innocent)
    ]
    if matches:
        young = _distance_to_young(truth, critic, weights, as_seen)
        matches = [one for one in matches if one.distance <= young + ROUNDING * rms(critic, weights)]
    matches.sort(key=lambda suspect: suspect.distance)
    kept: dict[str, Suspect] = {}
    for suspect in matches:
        if suspect.distance <= 2 * matches[0].distance + ROUNDING * rms(critic, weights):
            kept.setdefault(suspect.name, suspect)
    return tuple(kept.values())


def _matches(critic: Floats, truth: Floats, weights: Floats, fault: Fault, innocent: list[Floats]) -> bool:
    """`innocent` spans the critics that sound code passes through early in training."""
    error, distance = rms(critic - truth, weights), rms(critic - fault.values, weights)
    # Against the fixed point's own size too, or a critic still at 0 would match every small one.
    room = min(error, rms(fault.values, weights))
    if room == 0 or distance > CLOSE * room:
        return False
    if distance <= min(ROUNDING * rms(critic, weights), TIGHT / 10 * room):
        return True
    if _may_be_flat_by_chance(fault.values, truth, weights, distance):
        return False
    if _unexplained(fault.values, innocent, weights) <= 10 * ROUNDING * rms(critic, weights):
        # With so few distinct values any critic has an innocent shape, and only its size is evidence.
        return not fault.fitted and distance <= TIGHT * room and error >= NEAR_TRUTH * rms(truth, weights)
    if distance > (0.25 if fault.fitted else 1.25) * _unexplained(critic, innocent, weights):
        return False
    return error >= NEAR_TRUTH * rms(truth, weights) or distance <= TIGHT / 10 * room


def _may_be_flat_by_chance(faulty: Floats, truth: Floats, weights: Floats, noise: float) -> bool:
    """A sound critic that knows only the mean of unequal values, a little late, is like a flat fault."""
    level = mean(truth, weights)
    is_only_flat = spread(faulty, weights) <= noise < spread(truth, weights)
    return is_only_flat and rms(faulty - level, weights) <= DRIFT * abs(level)


def _distance_to_young(
    truth: Values, critic: Floats, weights: Floats, as_seen: Callable[[Floats], Floats]
) -> float:
    """To the nearest critic that sound updates from 0 pass through. A time-limit fault's is much like one."""
    v: Floats = np.zeros(truth.mdp.n_states)
    nearest = np.inf
    for _ in range(MOST_SWEEPS):
        q = backup(truth.mdp, v)
        v = as_seen(average(truth.policy, q))
        nearest = min(nearest, rms(critic - (v if critic.ndim == 1 else q), weights))
    return nearest


def _slowest_error(truth: Values, ndim: int) -> Floats:
    """The shape of error that TD learning removes last: roughly the chain's leading eigenvector."""
    mdp = truth.mdp
    chain, shape = Chain(mdp, truth.policy, min(mdp.gamma, 0.9999)), np.ones(mdp.n_states)
    for _ in range(3):
        shape = chain.matrix @ chain.solve(shape)
        shape /= shape.max() or 1
    return shape if ndim == 1 else (mdp.live @ shape).reshape(mdp.n_states, -1)


def _unexplained(x: Floats, shapes: list[Floats], weights: Floats) -> float:
    """The RMS of what is left of x after the best mixture of `shapes`."""
    roots = np.sqrt(weights).ravel()
    columns = np.column_stack([roots * shape.ravel() / (rms(shape, weights) or 1) for shape in shapes])
    mixture = np.linalg.pinv(columns, rcond=1e-7) @ (roots * x.ravel())
    return length(roots * x.ravel() - columns @ mixture)
