"""Read an environment's state from a checkpoint of format version 1: every attribute of every layer."""

import random
from collections import deque
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from deep.envs.tasks import Env
from mdp_lab.envs.gym_internals import layers
from mdp_lab.envs.object_kinds import Unsaveable


def restore_version_1(env: Env, state: list[dict[str, Any]], played: Env, new: Env) -> None:
    """It does not say what is a parameter. An attribute is one if it is alike in the other two copies."""
    if len(list(layers(env))) != len(state):
        raise ValueError(f"the saved environment had {len(state) - 1} wrappers, unlike {env}")
    for layer, attributes, one, other in zip(layers(env), state, layers(played), layers(new), strict=True):
        for name, (kind, value) in attributes.items():
            made_with = vars(other).get(name)
            is_parameter = made_with is not None and _equal(made_with, vars(one).get(name))
            if kind == "plain" and is_parameter and not _equal(made_with, value):
                raise Unsaveable(f"{type(layer).__name__}.{name} is not as it was")
        _set_attributes(layer, attributes)


def _equal(one: Any, other: Any) -> bool:
    return bool(data_equivalence(one, other, exact=True))


def _set_attributes(holder: object, attributes: dict[str, Any]) -> None:
    # Through vars(), so that a name in a file can never call a property.
    held = vars(holder)
    for name, (kind, value) in attributes.items():
        held[name] = held[value] if kind == "same" else _rebuild(kind, value, held.get(name))


def _rebuild(kind: str, value: Any, current: Any) -> Any:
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
            current = deque(*value)
        case "physics":
            for name, field in value.items():
                setattr(current, name, field)
        case _:
            current = value
    return current
