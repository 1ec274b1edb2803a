"""Backward induction, for a task that ends after a fixed number of steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.bellman import average, backup, best, bonus_limit, earned, greedy, largest, precision
from mdp_lab.exact.errors import Uncertified
from mdp_lab.exact.rounding import resolved
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_policy, masked
from mdp_lab.validation import whole_number

LONGEST_HORIZON = 1_000_000
LARGEST_SCHEDULE = 2**28  # Entries, or 2 GB.


def as_horizon(horizon: Any) -> int:
    return whole_number(horizon, "horizon", most=LONGEST_HORIZON)


def as_schedule(mdp: MDP, policy: Any, horizon: int) -> Floats:
    """[H, S, A], from one policy for each step, or one for them all, which is not copied."""
    first = policy[0] if isinstance(policy, list | tuple) and policy else None
    if getattr(policy, "ndim", 0) != 3 and not (
        np.iterable(first) and np.array(first, dtype=object).ndim == 2
    ):
        return np.broadcast_to(as_policy(mdp, policy), (horizon, mdp.n_states, mdp.n_actions))
    if len(policy) != horizon:
        raise ValueError(f"policy has {len(policy)} steps, but the horizon is {horizon}")
    return np.stack([as_policy(mdp, step, f"policy[{t}]") for t, step in enumerate(policy)])


def induction(
    mdp: MDP, horizon: int, schedule: Floats | None, temperature: float
) -> Iterator[tuple[Floats, Floats, float]]:
    """V, Q and V's error bound at each step, the last step first. With no schedule, the optimal ones."""
    known = precision(mdp)
    v: Floats = np.zeros(mdp.n_states)
    size = bound = pay = 0.0
    for t in reversed(range(horizon)):
        with np.errstate(over="ignore", invalid="ignore"):
            q = masked(mdp, backup(mdp, v), -np.inf if schedule is None else 0)
            v = best(q, temperature) if schedule is None else average(schedule[t], q, temperature)
        before, size = size, largest(v)
        if not np.isfinite(size):
            raise Uncertified.at(mdp, ~np.isfinite(v), "the value overflows", "the rewards are too large")
        if schedule is None:
            pay = size + before + bonus_limit(mdp, temperature)
        elif t == horizon - 1 or schedule.strides[0]:
            pay = earned(mdp, schedule[t], temperature)
        bound = (1 - known.leak) * bound + known.noise(before, pay)
        yield v, q, bound


def best_policy(q: Floats, temperature: float, preferred: Floats | None) -> Floats:
    """As `greedy`, but the `preferred` policy keeps each action that only rounding could rank lower."""
    policy = greedy(q, temperature)
    if preferred is None or temperature:
        return policy
    is_tied = resolved(best(q) - average(preferred, np.where(preferred > 0, q, 0)), np.abs(best(q))) == 0
    return np.where(is_tied[:, None], preferred, policy)


def optimal_schedule(mdp: MDP, horizon: int, temperature: float, first: Floats) -> Floats:
    """The optimal policy of each step, [H, S, A]. A tie goes to the `first` step's action."""
    shape = horizon, mdp.n_states, mdp.n_actions
    if horizon * mdp.n_states * mdp.n_actions > LARGEST_SCHEDULE:
        raise ValueError(f"a schedule of shape {shape} is past the limit of {LARGEST_SCHEDULE:,} entries")
    schedule = np.empty(shape)
    for step, (_, q, _) in zip(schedule[::-1], induction(mdp, horizon, None, temperature), strict=True):
        step[:] = best_policy(q, temperature, first)
    return schedule


def visits(mdp: MDP, schedule: Floats) -> Floats:
    """The expected discounted number of visits to each state before the horizon."""
    arrivals, here, total = mdp.live.T, mdp.initial, np.zeros(mdp.n_states)
    for policy in schedule:
        total += here
        here = mdp.gamma * (arrivals @ (here[:, None] * policy).ravel())
    return total
