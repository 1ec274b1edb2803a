"""The table of a Gymnasium environment, as an MDP."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from mdp_lab.envs.blackjack import blackjack_table, is_blackjack
from mdp_lab.envs.by_id import make_env
from mdp_lab.envs.fidelity import NoTableError, check_by_playing, follows_its_table
from mdp_lab.envs.gym_internals import meddler, time_limit_of
from mdp_lab.envs.model_env import MDPEnv
from mdp_lab.model.grid import WALL, Grid
from mdp_lab.model.mdp import DEFAULT_GAMMA, MDP

__all__ = ["NoTableError", "common_table", "from_gym"]

SIMULATE = (
    "If its actions are discrete and its states finite, ml.from_simulator(env) or "
    "`mdp-lab solve ENV --simulate` makes a table by stepping it"
)
FEWEST_COPIES, MOST_COPIES = 3, 24
COMPARED_OUTCOMES = 10_000  # In all the copies, which bounds the time that large tables take.


def from_gym(env: str | gym.Env[Any, Any], /, gamma: float | None = None, **options: Any) -> MDP:
    """The model behind an environment, or behind an id and `gym.make`'s keywords.

    `gamma` defaults to 0.99, or to the model's own if `to_gym` made the environment. Raises `NoTableError`
    if there is no table, or if the table is not what `step` and `reset` do. `env` is left as it was.

    >>> from_gym("FrozenLake-v1", is_slippery=False)
    FrozenLake-v1: 16 states, 4 actions, 64 outcomes, gamma 0.99
    """
    if isinstance(env, str):
        with make_env(env, options) as made:
            return from_gym(made, gamma)
    if not isinstance(env, gym.Env):
        raise NoTableError(f"expected a Gymnasium id or a single environment, not {type(env).__name__}")
    if options:
        raise ValueError(f"options go with an id, not with an environment already made: {', '.join(options)}")
    try:
        mdp, is_known = _stated_table(env)
        if not is_known:
            check_by_playing(env.unwrapped, mdp)
    except NoTableError as error:
        raise NoTableError(f"{error}. {SIMULATE}") from None
    return mdp if gamma is None else mdp.with_gamma(gamma)


def common_table(make: Callable[[], gym.Env[Any, Any]], gamma: float | None = None) -> MDP:
    """As `from_gym`, for whichever copy `make` returns. Raises `NoTableError` if copies differ."""
    with closing(make()) as env:
        mdp = from_gym(env)
    for _ in range(min(max(COMPARED_OUTCOMES // mdp.n_outcomes, FEWEST_COPIES), MOST_COPIES) - 1):
        with closing(make()) as env:
            if not mdp.same_as(_stated_table(env)[0]):
                raise NoTableError(
                    f"copies of {mdp.name} have different tables, so no one table is the truth; "
                    "to use one of them throughout, pass that environment itself"
                )
    return mdp if gamma is None else mdp.with_gamma(gamma)


def _stated_table(env: gym.Env[Any, Any]) -> tuple[MDP, bool]:
    """Its table, and whether its class is known to follow that."""
    core = env.unwrapped
    name = core.spec.id if core.spec else type(core).__name__
    if not (isinstance(core, MDPEnv) or hasattr(core, "P") or is_blackjack(core)):
        raise NoTableError(f"{name} has no transition table")
    if (wrapper := meddler(env)) is not None:
        raise NoTableError(
            f"{name} is wrapped in {type(wrapper).__name__}, which may change rewards, actions or "
            "observations, so its table is not the truth; env.unwrapped gives the bare table"
        )
    if is_blackjack(core):
        return blackjack_table(core, name=name, time_limit=time_limit_of(env)), True
    is_known = follows_its_table(core, name)
    if isinstance(core, MDPEnv):
        limit = min(filter(None, (time_limit_of(env), core.time_limit)), default=None)
        return replace(core.mdp, time_limit=limit) if limit else core.mdp, is_known
    return _read_table(core, name, time_limit_of(env)), is_known


def _read_table(core: Any, name: str, time_limit: int | None) -> MDP:
    for space in core.observation_space, core.action_space:
        if not isinstance(space, gym.spaces.Discrete) or space.start != 0:
            raise NoTableError(f"{name} has no table over states and actions counted from 0: it uses {space}")
    initial = getattr(core, "initial_state_distrib", getattr(core, "isd", None))
    if initial is None:
        raise NoTableError(f"{name} does not say where episodes start: it has no initial_state_distrib")
    try:
        rows = [
            (state, action, next_state, probability, reward, terminated)
            for state in range(core.observation_space.n)
            for action in range(core.action_space.n)
            for probability, next_state, reward, terminated in core.P[state][action] or [(0, state, 0, False)]
        ]
    except (LookupError, TypeError, ValueError) as error:
        raise NoTableError(
            f"{name}: P[state][action] must list (probability, next_state, reward, terminated) "
            f"for every state and action ({type(error).__name__}: {error})"
        ) from None
    state, action, next_state, probability, reward, terminated = map(np.array, zip(*rows, strict=True))
    labels = {"name": name, "time_limit": time_limit, **_layout(core)}
    try:
        return MDP.from_outcomes(
            state, action, next_state, probability, reward, terminated, DEFAULT_GAMMA, initial, **labels
        )
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _layout(core: Any) -> dict[str, Any]:
    """The action names and the map, for the environments that have them."""
    if isinstance(core, FrozenLakeEnv):
        rows = tuple(row.tobytes().decode().replace(WALL, "F") for row in np.asarray(core.desc))
        return {"action_names": ("left", "down", "right", "up"), "grid": Grid(rows, "<v>^")}
    if isinstance(core, CliffWalkingEnv):
        rows = ("." * 12,) * 3 + ("S" + "C" * 10 + "G",)
        return {"action_names": ("up", "right", "down", "left"), "grid": Grid(rows, "^>v<")}
    if isinstance(core, TaxiEnv):
        return {"action_names": ("south", "north", "east", "west", "pickup", "dropoff")}
    return {}
