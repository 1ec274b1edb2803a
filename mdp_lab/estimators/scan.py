"""Estimates from experience: an estimator's description, run backwards over samples with both masks.

A terminated step has no next value. A truncated step keeps its next value, which must be the critic's at the
episode's real last observation. No sum runs past either. If both flags are set, termination wins.
"""

import inspect
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats, Ints, read_only, require
from mdp_lab.estimators.descriptions import GAE, Estimator, Step, check_estimator, reading_terms
from mdp_lab.estimators.scan_inputs import (
    Experience,
    as_array,
    as_experience,
    as_states,
    is_ready,
    like,
    require_finite,
    require_shape,
)
from mdp_lab.estimators.stepwise import require_stepwise
from mdp_lab.validation import fraction


def gae(
    rewards: Any,
    values: Any,
    next_values: Any,
    terminated: Any,
    truncated: Any,
    gamma: float = 0.99,
    lam: float = 0.95,
) -> Any:
    """Generalised advantage estimates, A_t = delta_t + gamma lam A_(t+1), within each episode.

    The five arrays share one shape, [T] or [T, N]. The result is a new NumPy array, or a tensor with no
    gradient if any input is a tensor. float32 stays float32. Value targets are the result plus `values`.

    >>> gae([3, 1, 2, 5], [2, 4, 8, 16], [4, 12, 16, 32], [0, 1, 0, 0], [0, 0, 0, 0], gamma=0.5, lam=0.5)
    array([ 2.25, -3.  ,  3.25,  5.  ])
    """
    if not (type(gamma) is type(lam) is float and 0 <= gamma <= 1 and 0 <= lam <= 1):
        gamma, lam = _fraction("gamma", gamma), _fraction("lam", lam)
    given = rewards, values, next_values, terminated, truncated
    if is_ready(*given):
        return _gae(*given, gamma, lam)
    return like(_gae(*as_experience(*given), gamma, lam), *given)


def estimate(
    estimator: Estimator,
    rewards: Any,
    values: Any,
    next_values: Any,
    terminated: Any,
    truncated: Any,
    gamma: float = 0.99,
    ratios: Any = None,
    *,
    states: Any = None,
    next_states: Any = None,
    target: bool = False,
    weighted: bool = False,
    compiled: bool = True,
) -> Any:
    """Any estimator's estimate at every step. Arguments and result are as in `gae`.

    `states` and `next_states` hold indices, for an estimator that reads them, as a lam for each state does.
    `ratios` holds policy(a | s) / behaviour(a | s) for each step; None means on-policy. With a Q critic,
    `values` is critic(s, a) and `next_values` is the policy's mean of critic(s', .). `target=True`
    gives the critic's regression targets instead of advantages. `weighted=True` multiplies each estimate by
    its `first_weight`, as the policy gradient does. `compiled=False` runs the same scan as plain Python,
    at a microsecond a step, which spares a short job the loading of compiled code.

    >>> from mdp_lab.estimators.descriptions import NStep
    >>> estimate(NStep(2), [1, 2, 4], [0, 0, 0], [0, 0, 8], [0, 0, 0], [0, 0, 0], gamma=0.5)
    array([2., 6., 8.])
    """
    given = rewards, values, next_values, terminated, truncated
    is_plain = compiled and ratios is None and not target
    if (
        is_plain
        and type(estimator) is GAE
        and estimator.window is None
        and not isinstance(estimator.lam, tuple)
    ):
        return gae(*given, gamma, estimator.lam)
    check_estimator(estimator)
    if target and weighted:
        raise ValueError("weighted=True is for advantages: a target already weights its own first step")
    steps = as_experience(*given)
    require_finite(steps)
    ratios = np.ones_like(steps.rewards) if ratios is None else as_array("ratios", ratios)
    require_shape("ratios", ratios, steps.rewards.shape)
    require("ratios", ratios, np.isfinite(ratios) & (ratios >= 0), "finite and at least 0")
    scan = _kernels().scan if compiled else inspect.unwrap(_kernels().scan)
    gamma = _fraction("gamma", gamma)
    places = as_states("states", states, steps), as_states("next_states", next_states, steps)
    if not estimator.is_built_in:
        require_stepwise(estimator, _as_step(steps, gamma, ratios, *places))
    estimates = run_description(estimator, steps, gamma, ratios, scan, target, weighted, places)
    require(f"{type(estimator).__name__}'s estimate", estimates, np.isfinite(estimates), "finite")
    return like(estimates, *given)


def run_description(
    estimator: Estimator,
    steps: Experience,
    gamma: Any,
    ratios: Any,
    scan: Any,
    target: bool = False,
    weighted: bool = False,
    places: tuple[Ints | None, Ints | None] = (None, None),
) -> Any:
    """Apply the masks and run `scan`, with no checks: the proofs call this on arrays of symbols."""
    shape, dtype = steps.rewards.shape, steps.rewards.dtype
    columns = (shape[0], 1) if len(shape) == 1 else shape
    step = _as_step(steps, gamma, ratios, *places)
    first, rest = estimator.target(step) if target else estimator.first(step), estimator.rest(step)
    terms = np.empty((4, *shape), dtype)
    with reading_terms(estimator):
        (terms[0], terms[1]), (terms[2], terms[3]) = first, rest
    out = np.empty(shape, dtype)
    ended = (steps.terminated | steps.truncated).reshape(columns)
    window = int(min(estimator.steps or shape[0], shape[0]))
    scan(*terms.reshape(4, *columns), ended, window, out.reshape(columns))
    if weighted and estimator.weighs_first:
        weight = estimator.first_weight(step)
        with reading_terms(estimator, "from first_weight"):
            out *= weight
    return out + steps.values if target and not estimator.q_critic else out


def _as_step(steps: Experience, gamma: Any, ratios: Any, state: Ints | None, next_state: Ints | None) -> Step:
    arrays = steps.rewards, steps.values, np.where(steps.terminated, 0, steps.next_values), ratios
    # Read-only views: a description that worked in place would spoil its own next call.
    reward, value, next_value, ratio = (read_only(array.view()) for array in arrays)
    return Step(reward, value, next_value, gamma, ratio, state, next_state)


def _gae(
    rewards: Floats,
    values: Floats,
    next_values: Floats,
    terminated: Any,
    truncated: Any,
    gamma: float,
    lam: float,
) -> Floats:
    out = np.empty(rewards.shape, rewards.dtype)
    # Flat arrays mean one compiled version per float type, whatever the shapes and strides.
    flat = rewards.ravel(), values.ravel(), next_values.ravel(), terminated.ravel(), truncated.ravel()
    if out.size and not _kernels().gae_scan(*flat, gamma, lam, len(out), out.ravel()):
        require_finite(Experience(rewards, values, next_values, terminated, truncated))
        raise ValueError(f"the advantages overflow {out.dtype}")
    return out


def _fraction(name: str, value: Any) -> float:
    return fraction(value.item() if getattr(value, "ndim", None) == 0 else value, name)


@cache
def _kernels() -> ModuleType:
    from mdp_lab.estimators import scan_kernels

    return scan_kernels
