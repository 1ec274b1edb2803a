"""Policy evaluation from samples, to compare with `evaluate` and `fixed_point`.

`features` is an [S, k] array for a linear critic, or the number of states for a table.
"""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import LinearOperator, gmres

from mdp_lab.arrays import Floats, Ints, as_floats, require
from mdp_lab.estimators.descriptions import Estimator, check_estimator
from mdp_lab.estimators.scan import estimate
from mdp_lab.estimators.scan_inputs import as_experience, require_finite, require_shape
from mdp_lab.exact.chain import Chain
from mdp_lab.exact.linear.series import Series
from mdp_lab.model.columns import MAX_PAIRS
from mdp_lab.model.features import as_features
from mdp_lab.model.labelled import by_label
from mdp_lab.model.mdp import MDP
from mdp_lab.model.naming import Axis
from mdp_lab.model.policies import as_policy
from mdp_lab.sampling.batch import Batch
from mdp_lab.sampling.sampler import MAX_STEPS, Sampler, Seed
from mdp_lab.validation import fraction, whole_number

BLOCK = 2**18  # Steps that are sampled at once.
FADED = 1e-12  # A rollout is not followed once its discount is below this.
KRYLOV = 200  # Directions kept by GMRES.


def evaluate_by_resets(
    mdp: MDP, policy: Any, episodes: int, *, seed: Seed = None, time_limit: int | None = None
) -> Floats:
    """The mean return of that many rollouts from every state, [S]: Monte Carlo with a resettable simulator.

    With a `time_limit`, the return is that of the first so many steps.
    """
    policy, episodes = as_policy(mdp, policy), whole_number(episodes, "episodes")
    if mdp.gamma == 1 and time_limit is None and (endless := Chain(mdp, policy, 1.0).series.endless).any():
        raise ValueError(
            f"a rollout from state {mdp.state_label(endless.argmax())} never ends; pass a time_limit"
        )
    sampler = Sampler(mdp, episodes * mdp.n_states, seed=seed, time_limit=time_limit)
    origins = np.repeat(np.arange(mdp.n_states), episodes)
    sampler.states, totals, discount, sampled = origins.copy(), np.zeros(mdp.n_states), 1.0, 0
    while len(origins) and discount > FADED:
        batch = sampler.rollout(policy, min(max(BLOCK // len(origins), 1), 1024))
        if (sampled := sampled + batch.rewards.size) > MAX_STEPS:
            raise ValueError(
                f"rollouts from state {mdp.state_label(origins[0])} are still going after {MAX_STEPS:,} "
                "steps in all; pass a time_limit, or fewer episodes"
            )
        ends = batch.terminated | batch.truncated
        is_first_episode = ends.cumsum(axis=0) == ends
        discounts = discount * mdp.gamma ** np.arange(len(ends))
        totals += np.bincount(origins, discounts @ (batch.rewards * is_first_episode), mdp.n_states)
        going, discount = ~ends.any(axis=0), discounts[-1] * mdp.gamma
        origins, sampler.states, sampler.clocks = origins[going], sampler.states[going], sampler.clocks[going]
    return totals / episodes


def fit_values(batch: Batch, features: Any, estimator: Estimator, gamma: float, ratios: Any = None) -> Floats:
    """The values, [S], that least squares on the estimator's targets returns unchanged.

    This is where repeated regression on the batch ends, if it ends; it is solved for directly, as in LSTD
    (Bradtke and Barto, 1996). `MonteCarlo()` gives every-visit Monte Carlo. Unseen states of a table get 0.
    """
    check_estimator(estimator)
    if estimator.q_critic:
        raise ValueError(f"fit_values learns V, but {type(estimator).__name__} takes a Q critic")
    table = _feature_table(features)
    here, there = _states(batch, table.shape[0])
    regress = _regression(table, here.ravel(), is_table=isinstance(features, Real))

    def refit(v: Floats) -> Floats:
        ends = batch.terminated, batch.truncated
        steps = rewards, v[here], v[there], *ends
        return regress(
            estimate(estimator, *steps, gamma, ratios, states=here, next_states=there, target=True)
        )

    rewards, n = as_floats(batch.rewards, "rewards"), table.shape[0]
    start = refit(np.zeros(n))
    size = np.abs(start).max() or 1.0  # Working at the rewards' own scale loses no digits to cancellation.
    change = LinearOperator((n, n), lambda v: v - (refit(size * v) - start) / size, dtype=np.float64)
    guess = _empirical_values(batch, n, gamma) / size if isinstance(features, Real) else None
    scaled, _ = gmres(change, start / size, guess, rtol=1e-12, restart=KRYLOV, maxiter=25 + 2 * n // KRYLOV)
    values: Floats = size * scaled
    if not np.abs(refit(values) - values).max() <= 1e-8 * size:
        raise ValueError(f"regression on {type(estimator).__name__}'s targets does not settle on this batch")
    return values


def td_lambda(
    batch: Batch, features: Any, gamma: float, lam: float, lr: Any, *, ratios: Any = None, start: Any = None
) -> Floats:
    """The values, [S], after one online pass with accumulating eligibility traces (Sutton, 1988).

    `lr` is a step size, or one per step. `ratios` weights off-policy steps. `start` is the [S] values to go
    on from, such as an earlier result; by default 0. A [T, N] batch is read one environment after another.
    """
    from mdp_lab.sampling.prediction_kernels import follow_traces

    table = _feature_table(features)
    here, there = _states(batch, table.shape[0])
    gamma, lam = fraction(gamma, "gamma"), fraction(lam, "lam")
    zeros = np.zeros(here.shape)
    steps = as_experience(batch.rewards, zeros, zeros, batch.terminated, batch.truncated)
    require_finite(steps)
    ended = steps.terminated | steps.truncated
    ended[-1] = True
    per_step = (
        _per_step("lr", lr, here.shape),
        _per_step("ratios", 1 if ratios is None else ratios, here.shape),
    )
    start, weights = _start(start, table, is_table=isinstance(features, Real))
    learned = weights.copy()
    columns: tuple[Any, ...] = (
        here,
        there,
        steps.rewards.astype(np.float64),
        steps.terminated,
        ended,
        *per_step,
    )
    follow_traces(
        table.indptr, table.indices, table.data, gamma, lam, learned, *(c.flatten("F") for c in columns)
    )
    if not np.isfinite(learned).all():
        raise ValueError(
            "TD diverged until its weights overflowed; fixed_point(...).stable tells if any lr helps"
        )
    values: Floats = start + table @ (learned - weights)
    return values


def _start(start: Any, table: csr_array, is_table: bool) -> tuple[Floats, Floats]:
    """The first values, and weights that give them. TD sees only values, so any such weights learn alike."""
    n_states, n_features = table.shape
    if start is None:
        return np.zeros(n_states), np.zeros(n_features)
    values = as_floats(by_label(start, "start", Axis("state", n_states, None)), "start")
    if values.shape != (n_states,) or not np.isfinite(values).all():
        raise ValueError(f"start must be {n_states} finite values, one per state")
    weights = values if is_table else np.linalg.lstsq(table.toarray(), values)[0]
    if np.abs(table @ weights - values).max() > 1e-6 * np.abs(values).max():
        raise ValueError("start must be values that the features can represent, such as features @ weights")
    return values, weights


def _empirical_values(batch: Batch, n_states: int, gamma: float) -> Floats:
    """The values of the model that the counts suggest: TD's answer, and a good start for the others."""
    here, there = (states.ravel() for states in _states(batch, n_states))
    share = 1 / np.bincount(here)[here]
    live = gamma * share * np.logical_not(batch.terminated).ravel()
    matrix = csr_array((live, (here, there)), shape=(n_states, n_states))
    matrix.eliminate_zeros()
    rewards = np.bincount(here, share * np.ravel(batch.rewards), n_states).astype(np.float64)
    values = Series(matrix).solve(rewards).x
    return np.nan_to_num(values, posinf=0)


def _feature_table(features: Any) -> csr_array:
    if isinstance(features, Real):
        return eye_array(whole_number(features, "the number of states", most=MAX_PAIRS), format="csr")
    return csr_array(as_features(features))


def _states(batch: Batch, n_states: int) -> tuple[Ints, Ints]:
    """The batch's states and next states, checked."""
    pair = np.asarray(batch.observations), np.asarray(batch.next_observations)
    for name, states in zip(("observations", "next_observations"), pair, strict=True):
        require_shape(name, states, np.shape(batch.rewards))
        if states.dtype.kind not in "iu" or not states.size:
            raise ValueError(f"{name} must hold at least one state index, as integers")
        require(name, states, (states >= 0) & (states < n_states), f"a state from 0 to {n_states - 1}")
    return pair[0].astype(np.int64, copy=False), pair[1].astype(np.int64, copy=False)


def _per_step(name: str, given: Any, shape: tuple[int, ...]) -> Floats:
    values = as_floats(given, name)
    values = values if values.ndim else np.broadcast_to(values, shape)
    require_shape(name, values, shape)
    require(name, values, np.isfinite(values) & (values >= 0), "finite and at least 0")
    return values


def _regression(table: csr_array, states: Ints, is_table: bool) -> Callable[[Floats], Floats]:
    """Least squares from a target at each step to a value at each state."""
    counts = np.bincount(states, minlength=table.shape[0])
    roots = np.sqrt(np.maximum(counts, 1))
    inverse = None if is_table else np.linalg.pinv(np.sqrt(counts)[:, None] * table.toarray())

    def regress(targets: Floats) -> Floats:
        scaled = np.bincount(states, targets.ravel(), len(counts)) / roots
        values: Floats = scaled / roots if inverse is None else table @ (inverse @ scaled)
        return values

    return regress
