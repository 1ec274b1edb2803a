"""Optimal values and policies, by policy iteration (Howard, 1960)."""

from collections import deque
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.exact.bellman import backup, best, bonus_limit, chosen, greedy, largest, precision
from mdp_lab.exact.chain import Chain
from mdp_lab.exact.control.bounds import ceiling, residual_bound, soft_ceiling
from mdp_lab.exact.control.endless_loops import proper_actions, refuse_free_entropy, unbounded
from mdp_lab.exact.control.faint_values import faint_actions
from mdp_lab.exact.control.stand_ins import with_stand_ins
from mdp_lab.exact.control.vast_values import at_every_scale
from mdp_lab.exact.errors import Divergent, Uncertified, Unsolvable
from mdp_lab.exact.horizon import as_horizon, best_policy, induction
from mdp_lab.exact.linear.methods import SMALL, is_deterministic
from mdp_lab.exact.linear.series import CLEAR_LEAK, TOLERANCE, UNDERFLOW, USELESS
from mdp_lab.exact.values import Values, state_values
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.model.policies import masked, one_hot
from mdp_lab.validation import non_negative

if TYPE_CHECKING:
    from mdp_lab.exact.control.approximate_rounds import Sweeper

LOOSER = 100  # How much wider a bound may get, for the sake of the actions at faint values.
COSTLY = 20_000  # Past this many states, the values already found certify those actions, with no new solve.
SLIGHT = 1e-9  # With less discount than this, a first policy that never ends may be past certifying.
LOOSE = 1e-6  # A relative bound this wide is worth a second start.
HASTE = (1e-10, 1e-8, 1e-6)  # Discounts for a second start, tried in turn.
EASY = 1000  # Up to this many states, a deterministic model does not repay importing numba for its sweeps.
LOOK_AHEAD = 25  # Without those sweeps, backups between exact evaluations.
NEWTON_STEPS = 200  # Soft policy iteration converges quadratically, and seldom needs ten.


def optimal(mdp: MDP, horizon: int | None = None, *, temperature: float = 0.0) -> Values:
    """The optimal values, V = max over a of Q, and a policy that itself attains them.

    With a temperature, V = temperature log sum exp(Q / temperature) and the policy is a softmax. With a
    horizon, `.policy` is the first step's and `.schedule` has them all. At gamma 1, a state from which every
    policy diverges, or some policy gains without limit, raises `Divergent`. Only legal actions count. The
    policy sees the state, so where observations hide some of it, its value is an upper bound for an agent.

    >>> stay_or_exit = MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1, -1, [False, True], gamma=1)
    >>> top = optimal(stay_or_exit)
    >>> top.j, top.actions
    (-1.0, array([1]))
    """
    require_mdp(mdp)
    temperature = non_negative(temperature, "temperature")
    if horizon is not None:
        horizon = as_horizon(horizon)
        v, q, bound = deque(induction(mdp, horizon, None, temperature), maxlen=1)[0]
        unlimited = None
        if mdp.gamma**horizon < TOLERANCE and not temperature:  # A reward in reach may be too faint to see.
            with suppress(Unsolvable):
                unlimited = optimal(mdp).policy
        policy = best_policy(q, temperature, unlimited)
        # Three times the bound covers the schedule's own value too, and its ties.
        return Values(mdp, policy, v, q, 3 * bound, horizon, temperature, is_optimal=True)
    with np.errstate(over="ignore", invalid="ignore"):
        soft = temperature and mdp.n_actions > 1
        policy, v, q, bound = at_every_scale(mdp, partial(_soft, temperature=temperature) if soft else _hard)
    known = precision(mdp)
    if not bound <= USELESS * (largest(v) + known.cancelled + temperature) + UNDERFLOW / TOLERANCE:
        doubt = np.nan_to_num(np.abs(best(q, temperature) - v), nan=np.inf)
        raise Uncertified.at(mdp, doubt >= doubt.max() / 2, "the optimal value cannot be certified")
    return Values(mdp, policy, v, q, bound, None, temperature, is_optimal=True)


def _hard(mdp: MDP) -> tuple[Floats, Floats, Floats, float]:
    if mdp.mask is not None:
        twin, played = with_stand_ins(mdp)
        policy, v, q, bound = _hard(twin)
        return one_hot(played[policy > 0], mdp.n_actions), v, q, bound
    if (steps := _steps_left(mdp)) is not None:
        return _backwards(mdp, steps)
    v, q, actions, error = _iterate(mdp)
    found = _with_bound(mdp, v, q, actions, error)
    refined = faint_actions(mdp, v, q, actions)
    if np.array_equal(refined, actions):
        return found
    widest = LOOSER * (found[-1] + TOLERANCE * largest(v))
    if mdp.n_states > COSTLY and precision(mdp).leak >= CLEAR_LEAK:
        return _with_bound(mdp, v, q, _if_no_worse(mdp, v, q, refined, actions), np.inf)
    with suppress(Unsolvable):  # Without a discount, a proposal can close an endless loop.
        if (rival := _with_bound(mdp, *_improve(mdp, refined, None, None)))[-1] <= widest:
            return rival
    return found


def _steps_left(mdp: MDP) -> Ints | None:
    """For a large model in which no state recurs, the most steps that an episode can take from each."""
    if mdp.n_states <= SMALL or _is_easy(mdp):
        return None

    from mdp_lab.exact.linear.iterative import steps_left

    if (steps := steps_left(mdp.live)) is None:
        return None
    # The certificate rests on this, so it is checked. A state that can stay put fails here.
    entries = np.diff(mdp.live.indptr[:: mdp.n_actions])
    return steps if steps.min() > 0 and (steps.repeat(entries) > steps[mdp.live.indices]).all() else None


def _backwards(mdp: MDP, steps: Ints) -> tuple[Floats, Floats, Floats, float]:
    """Backward induction, in time linear in the outcomes."""
    from mdp_lab.exact.control.approximate_rounds import Sweeper

    v, actions = Sweeper(mdp, _aim(mdp)).induct(steps)
    q, longest = backup(mdp, v), int(steps.max())
    actions = _if_no_worse(mdp, v, q, faint_actions(mdp, v, q, actions), actions)
    bound = residual_bound(mdp, v, q, actions, 1 / max(precision(mdp).leak, 1 / longest))
    return one_hot(actions, mdp.n_actions), v, q, bound


def _if_no_worse(mdp: MDP, v: Floats, q: Floats, proposed: Ints, actions: Ints) -> Ints:
    return np.where(chosen(q, proposed) >= chosen(q, actions) - _aim(mdp) * largest(v), proposed, actions)


def _is_easy(mdp: MDP) -> bool:
    return precision(mdp).leak >= CLEAR_LEAK and mdp.n_states <= EASY and is_deterministic(mdp.live)


def _with_bound(
    mdp: MDP, v: Floats, q: Floats, actions: Ints, error: float
) -> tuple[Floats, Floats, Floats, float]:
    known = precision(mdp)
    bound = residual_bound(mdp, v, q, actions, 1 / known.leak) if known.leak > 0 else np.inf
    if known.leak < CLEAR_LEAK and error < np.inf:
        bound = min(bound, max(error, ceiling(mdp, v, error)))
    return one_hot(actions, mdp.n_actions), v, q, float(bound)


def _iterate(mdp: MDP) -> tuple[Floats, Floats, Ints, float]:
    """V, Q, the actions, and a bound on V's distance from their value, or inf if no solve was needed.

    Undiscounted, it starts from a policy whose value exists and switches only for gains that are certain.
    Then a new endless loop must gain on every lap, so a tie never trades a way out for a loop worth 0.
    """
    known = precision(mdp)
    aim = _aim(mdp)
    sweeper = None
    if mdp.n_states > SMALL and not _is_easy(mdp):
        from mdp_lab.exact.control.approximate_rounds import Sweeper

        sweeper = Sweeper(mdp, aim)
    guess = None
    if known.leak <= 0:
        actions = proper_actions(mdp)
    elif sweeper and known.leak >= CLEAR_LEAK:
        guess, actions = sweeper.start()
        q = backup(mdp, guess)
        if largest(best(q) - guess) <= aim * largest(guess):
            return guess, q, actions, np.inf
    else:
        actions = mdp.expected_reward.argmax(axis=1)
        if known.leak < SLIGHT:
            with suppress(Divergent):
                actions = proper_actions(mdp)
    try:
        found = _improve(mdp, actions, guess, sweeper)
    except Uncertified:
        if (second := _hurried(mdp)) is None:
            raise
        return second
    if found[-1] > LOOSE * largest(found[0]) and (second := _hurried(mdp)) and second[-1] < found[-1]:
        return second
    return found


def _hurried(mdp: MDP) -> tuple[Floats, Floats, Ints, float] | None:
    """Undiscounted, a policy can dawdle past certifying. So start again, from a slight discount's optimum."""
    for haste in HASTE if precision(mdp).leak <= 0 else ():
        with suppress(Unsolvable):
            return _improve(mdp, _iterate(mdp.with_gamma(mdp.gamma * (1 - haste)))[2], None, None)
    return None


def _aim(mdp: MDP) -> float:
    """The residual wanted, relative to the largest value."""
    known = precision(mdp)
    return max(TOLERANCE * known.leak, 2 * known.entry_error)


def _improve(
    mdp: MDP, actions: Ints, guess: Floats | None, sweeper: "Sweeper | None"
) -> tuple[Floats, Floats, Ints, float]:
    """As `_iterate`, from these actions."""
    known, aim, actions = precision(mdp), _aim(mdp), actions.astype(np.uint32)
    highest, stalls = np.full(mdp.n_states, -np.inf), 0
    while True:
        try:
            value = state_values(Chain(mdp, one_hot(actions, mdp.n_actions), mdp.gamma), guess=guess)
        except Divergent as error:
            raise unbounded(mdp, error.states) from None
        v, q = value.x, backup(mdp, value.x)
        size = largest(v)
        margin = aim * size if known.leak > 0 else 2 * (value.error_bound + known.noise(size))
        better = best(q) > chosen(q, actions) + margin
        # Switches that raise no value provably are rounding errors, and could go round in circles.
        stalls = 0 if (v > highest + value.error_bound).any() else stalls + 1
        if not better.any() or stalls > 3:
            return v, q, actions, value.error_bound
        highest, guess = np.maximum(highest, v), v.copy()
        actions[better] = q[better].argmax(axis=1)
        if sweeper:
            sweeper.climb(guess, actions, 0.0 if known.leak > 0 else margin)
        elif known.leak >= CLEAR_LEAK:
            guess, actions = None, _look_ahead(mdp, q, actions, margin)


def _look_ahead(mdp: MDP, q: Floats, actions: Ints, margin: float) -> Ints:
    """The best actions after some value iteration, which carries news further than one improvement does."""
    for _ in range(LOOK_AHEAD):
        q = backup(mdp, best(q))
    return np.where(best(q) > chosen(q, actions) + margin, q.argmax(axis=1), actions)


def _soft(mdp: MDP, temperature: float) -> tuple[Floats, Floats, Floats, float]:
    """Soft policy iteration, which is Newton's method, starting from the hard optimum."""
    known = precision(mdp)
    if known.leak <= 0:
        refuse_free_entropy(mdp)
    v, q, _, _ = _iterate(mdp if mdp.mask is None else with_stand_ins(mdp)[0])
    q = masked(mdp, q)
    before = np.inf
    for _ in range(NEWTON_STEPS):
        chain = Chain(mdp, greedy(q, temperature), mdp.gamma)
        try:
            value = state_values(chain, temperature, guess=v)
        except (Divergent, Uncertified) as error:
            if known.leak > 0:
                raise
            raise unbounded(mdp, error.states, soft=True) from None
        v, q = value.x, masked(mdp, backup(mdp, value.x))
        residual = largest(best(q, temperature) - v)
        noise = known.noise(largest(v) + bonus_limit(mdp, temperature))
        # The residual is second order in the policy's error, so one more step follows a negligible one.
        if before <= noise + 2 * value.error_bound / chain.series.amplification:
            break
        before = residual
    above = (residual + noise) / known.leak if known.leak > 0 else np.inf
    if known.leak < CLEAR_LEAK:
        above = min(above, soft_ceiling(chain, v, temperature, residual + noise))
    return chain.policy, v, q, max(value.error_bound, above)
