"""Save an environment's state as plain data, wrappers included, and put it back.

`copy.deepcopy` and pickle are no use here: on Box2D and MuJoCo they quietly return a fresh environment.
The state is every attribute of every layer. If one of them is an object that we cannot see into, such as
a physics engine, there is no snapshot, which is better than one that leaves something out.
"""

import copy
import random
from collections import deque
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers.utils import RunningMeanStd

from mdp_lab.envs.gym_internals import FIXED_NAMES, generator_state, layers
from mdp_lab.lqg.system import LQG
from mdp_lab.model.mdp import MDP

State: TypeAlias = Any  # Dicts, lists and tuples of arrays, numbers, strings and None.

FIXED_TYPES = (EnvSpec, MDP, LQG)  # Fixed when an environment is made.


class _Opaque(Exception):
    """An attribute that may change, and that we cannot copy."""


def snapshot(env: gym.Env[Any, Any]) -> State | None:
    """The state of `env`, or None if it cannot be saved.

    >>> env = gym.make("CartPole-v1")
    >>> _ = env.reset(seed=0)
    >>> state = snapshot(env)
    >>> first = env.step(1)[0]
    >>> restore(env, state)
    >>> bool((env.step(1)[0] == first).all())
    True
    """
    try:
        return [_attributes(layer) for layer in layers(env)]
    except _Opaque:
        return None


def restore(env: gym.Env[Any, Any], state: State) -> None:
    """Put a snapshot into an environment that was made in the same way."""
    stack = list(layers(env))
    if len(stack) != len(state):
        raise ValueError(
            f"the saved environment had {len(state) - 1} wrappers, and {env} has {len(stack) - 1}"
        )
    for layer, attributes in zip(stack, state, strict=True):
        _set_attributes(layer, attributes)


def reseed(env: gym.Env[Any, Any], rng: np.random.Generator) -> None:
    """Give every generator that the environment holds a new future, and change nothing else."""
    for layer in layers(env):
        for held in vars(layer).values():
            if isinstance(held, np.random.Generator):
                held.bit_generator.state = type(held.bit_generator)(rng.integers(2**63)).state
            elif isinstance(held, gym.Space | random.Random | np.random.RandomState):
                held.seed(int(rng.integers(2**32)))


def _attributes(holder: object) -> dict[str, State]:
    saved: dict[str, State] = {}
    owners: dict[int, str] = {}
    arrays = {id(value) for value in vars(holder).values() if isinstance(value, np.ndarray)}
    for name, value in vars(holder).items():
        is_inner = name == "env" and isinstance(holder, gym.Wrapper)
        is_table = name == "P" and isinstance(value, dict)  # Toy text's: large, and never changed.
        if is_inner or is_table or name in FIXED_NAMES or _is_fixed(value):
            continue
        # A view, or a second name for one object, follows changes made in place, and a copy would not.
        if isinstance(value, np.ndarray) and id(value.base) in arrays:
            raise _Opaque
        owner = owners.setdefault(id(value), name) if isinstance(value, np.ndarray | list | dict) else name
        saved[name] = _capture(value) if owner == name else ("same", owner)
    return saved


def _set_attributes(holder: object, attributes: dict[str, State]) -> None:
    # Through vars(), so that a name in a file can never call a property.
    held = vars(holder)
    for name, (kind, value) in attributes.items():
        held[name] = held[value] if kind == "same" else _rebuild(kind, value, held.get(name))


def _is_fixed(value: object) -> bool:
    return isinstance(value, FIXED_TYPES) or _is_mujoco(value, "MjModel") or _is_stateless_function(value)


def _is_stateless_function(value: object) -> bool:
    """A function, unless it closes over something that it could change."""
    if not hasattr(value, "__code__"):
        return isinstance(value, np.ufunc | type)
    owner = getattr(value, "__self__", None)
    cells = (cell.cell_contents for cell in getattr(value, "__closure__", None) or ())
    fixed = (gym.Env, gym.Space, np.ndarray, np.generic, int, float, str, type(None), *FIXED_TYPES)
    return all(isinstance(held, fixed) or _is_stateless_function(held) for held in (owner, *cells))


def _capture(value: Any) -> tuple[str, State]:
    if isinstance(value, np.random.Generator) and isinstance(value.bit_generator, np.random.PCG64):
        return "generator", value.bit_generator.state
    if type(value) is random.Random:
        return "random", value.getstate()
    if isinstance(value, np.random.RandomState):
        return "legacy", value.get_state(legacy=False)
    if isinstance(value, RunningMeanStd):
        return "attributes", _attributes(value)
    if isinstance(value, gym.Space):  # Its generator, for an environment that samples from it.
        return "space", generator_state(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "SU":  # A map of letters.
        return "letters", (np.frombuffer(value.tobytes(), np.uint8), value.dtype.str, value.shape)
    if isinstance(value, deque):
        return "deque", (_plain_copy(list(value)), value.maxlen)
    if _is_mujoco(value, "MjData"):
        return "physics", {name: np.array(getattr(value, name)) for name in _PHYSICS}
    return "plain", _plain_copy(value)


def _rebuild(kind: str, value: State, current: Any) -> Any:
    match kind:
        case "generator":
            current = current if isinstance(current, np.random.Generator) else np.random.default_rng()
            current.bit_generator.state = value
        case "random":
            current = random.Random()
            current.setstate(value)
        case "legacy":
            current = current if isinstance(current, np.random.RandomState) else np.random.RandomState()
            current.set_state(value)
        case "attributes":
            _set_attributes(current, value)
        case "space":
            if value is not None:
                current.np_random.bit_generator.state = value
        case "letters":
            current = np.frombuffer(value[0], value[1]).reshape(value[2]).copy()
        case "deque":
            current = deque(copy.deepcopy(value[0]), value[1])
        case "physics":
            for name in _PHYSICS:
                setattr(current, name, value[name])
        case _:
            current = copy.deepcopy(value)
    return current


def _plain_copy(value: Any) -> State:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return value.copy()
    if isinstance(value, np.str_):
        return str(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (list, tuple):
        return type(value)(map(_plain_copy, value))
    if type(value) is dict:
        return {_plain_copy(key): _plain_copy(item) for key, item in value.items()}
    raise _Opaque


def _is_mujoco(value: object, name: str) -> bool:
    return type(value).__name__ == name and type(value).__module__.startswith("mujoco")


# MuJoCo's integration state, then the derived positions that Gymnasium's tasks read before they step.
_PHYSICS = (
    *("time", "qpos", "qvel", "act", "qacc_warmstart", "ctrl", "qfrc_applied", "xfrc_applied"),
    *("eq_active", "mocap_pos", "mocap_quat", "userdata", "plugin_state", "xpos", "xipos"),
)
