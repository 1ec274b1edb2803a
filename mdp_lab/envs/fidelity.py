"""Decide whether an environment's table is what its `step` and `reset` really do."""

import copy
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from mdp_lab.envs.gym_internals import author
from mdp_lab.envs.model_env import MDPEnv
from mdp_lab.model.mdp import MDP

# Their step draws from the table and does nothing else, but for Taxi's fickle passenger.
TABLE_DRIVEN = (FrozenLakeEnv, CliffWalkingEnv, TaxiEnv, MDPEnv)

TRIAL_STEPS = 20_000
TRIAL_EPISODE = 200
SURPRISE = 30  # By Chernoff's bound, an honest frequency is this surprising with probability below 2 e^-30.


class NoTableError(ValueError):
    """The environment has no table, or one that cannot be trusted."""


def follows_its_table(core: gym.Env[Any, Any], name: str) -> bool:
    """True if its source shows that it does, an error if it does not, and False for an unknown class."""
    if not isinstance(core, TABLE_DRIVEN):
        return False
    for method in "step", "reset":
        if author(core, method) not in TABLE_DRIVEN:
            raise NoTableError(
                f"{type(core).__name__} overrides {method}, so its inherited table is not the truth"
            )
    if isinstance(core, TaxiEnv) and core.fickle_passenger and vars(core).get("fickle_probability") != 0:
        raise NoTableError(
            f"{name} with fickle_passenger=True changes the destination inside step, "
            "so its table is not the truth"
        )
    return True


def check_by_playing(core: gym.Env[Any, Any], mdp: MDP) -> None:
    """Play a copy at random, then where chance did not lead, and refuse a table that this contradicts."""
    try:
        env = copy.deepcopy(core)
    except TypeError as error:
        raise NoTableError(f"{mdp.name} cannot be copied, so its table cannot be tested: {error}") from None
    starts: Counter[Any] = Counter()
    seen: defaultdict[int, Counter[Any]] = defaultdict(Counter)

    def play(choose: Callable[[int], int | None], length: int) -> int:
        """One episode, of at most that many steps. Returns how many it took, and at least 1."""
        state = int(env.reset(seed=None if starts else 0)[0])
        starts[state] += 1
        for step in range(1, length + 1):
            if not 0 <= state < mdp.n_states or (action := choose(state)) is None:
                return step
            next_state, reward, terminated, truncated, _ = env.step(action)
            seen[state * mdp.n_actions + action][_outcome(next_state, reward, terminated)] += 1
            state = int(next_state)
            if terminated or truncated:
                return step
        return length

    steps, rng = 0, random.Random(0)
    while steps < TRIAL_STEPS:
        steps += play(lambda _: rng.randrange(mdp.n_actions), TRIAL_EPISODE)
    tries = np.zeros(mdp.n_states * mdp.n_actions, dtype=np.int64)
    tries[list(seen)] = [counts.total() for counts in seen.values()]
    from mdp_lab.envs.steering import Steering  # SciPy is slow to import, and training needs none.

    steering = Steering(mdp, tries.reshape(mdp.n_states, -1))
    while steps < 3 * TRIAL_STEPS and not steering.is_done:
        steps += play(steering.action, TRIAL_STEPS)
    _compare(starts, dict(enumerate(mdp.initial.tolist())), f"{mdp.name}: reset gave state")
    for pair, counts in seen.items():
        listed: defaultdict[Any, float] = defaultdict(float)
        for row in range(mdp.offsets[pair], mdp.offsets[pair + 1]):
            outcome = _outcome(mdp.next_state[row], mdp.reward[row], mdp.terminated[row])
            listed[outcome] += mdp.probability[row]
        state, action = divmod(pair, mdp.n_actions)
        what = f"{mdp.name}: state {state}, action {action} gave (next_state, reward, terminated)"
        _compare(counts, listed, what)


def _outcome(next_state: Any, reward: Any, terminated: Any) -> tuple[int, float, bool]:
    return int(next_state), float(np.float32(reward)), bool(terminated)  # A step may round its reward.


def _compare(counts: Counter[Any], listed: Mapping[Any, float], what: str) -> None:
    total = counts.total()
    for outcome in sorted({*counts, *listed}, key=listed.__contains__):
        count, probability = counts[outcome], min(listed.get(outcome, 0.0), 1.0)
        sides = (count, total * probability), (total - count, total * (1 - probability))
        if sum(n * math.log(n / expected) if expected else math.inf for n, expected in sides if n) > SURPRISE:
            raise NoTableError(
                f"{what} {outcome} in {count} of {total} tries, but the table gives it probability "
                f"{probability:.6g}, so the table is not the truth"
            )
