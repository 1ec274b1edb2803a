"""Make an environment from its Gymnasium id, or say why that cannot be done."""

import inspect
from importlib import import_module
from typing import Any

import gymnasium as gym

from mdp_lab.validation import shown

EXTRAS = " (Box2D, MuJoCo and MiniGrid come with mdp-lab[box2d], mdp-lab[mujoco] and mdp-lab[minigrid])"


def make_env(env_id: str, options: dict[str, Any], advice: str = "", **defaults: Any) -> gym.Env[Any, Any]:
    """`gym.make` with the user's `options` over our `defaults`. `advice` is given if the id is unknown."""
    try:
        if env_id.startswith(("MiniGrid-", "BabyAI-")):
            import_module("minigrid")  # That registers its ids.
        env = gym.make(env_id, **defaults | options)
    except (gym.error.Error, ImportError, TypeError, LookupError, AssertionError, ValueError) as error:
        given = "".join(f", {key}={shown(value)}" for key, value in options.items())
        if isinstance(error, gym.error.DependencyNotInstalled | ImportError):
            advice = EXTRAS
        elif not isinstance(error, gym.error.Error):
            advice = ""
        raise ValueError(f"cannot make {env_id}{given}: {error}{advice}") from error
    for key, parameter in inspect.signature(type(env.unwrapped)).parameters.items() if options else ():
        # Gymnasium would take the text "no" as true.
        if isinstance(parameter.default, bool) and options.get(key, False) not in (False, True):
            env.close()
            raise ValueError(f"{env_id}: {key} must be true or false, not {shown(options[key])}")
    return env
