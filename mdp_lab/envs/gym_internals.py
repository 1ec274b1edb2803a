"""All that we know of Gymnasium beyond its public interface. A new release can break only this module."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

# Attributes that serve only to draw an environment or to rebuild it.
FIXED_NAMES = frozenset(
    {"mujoco_renderer", "_cached_spec", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"}
)

# Wrappers that only watch, as (package, class). Naming them spares importing the packages.
WATCHERS = {
    ("gymnasium", "Wrapper"),
    ("gymnasium", "PassiveEnvChecker"),
    ("gymnasium", "OrderEnforcing"),
    ("gymnasium", "TimeLimit"),
    ("gymnasium", "RecordEpisodeStatistics"),
    ("gymnasium", "RenderCollection"),
    ("gymnasium", "RecordVideo"),
    ("gymnasium", "HumanRendering"),
    ("stable_baselines3", "Monitor"),
}

# Environments, and the vector environments to which `lend_states` can give their states.
_CARTPOLE = "gymnasium.envs.classic_control.cartpole"
LENDABLE = {f"{_CARTPOLE}:CartPoleEnv": f"{_CARTPOLE}:CartPoleVectorEnv"}


def layers(env: gym.Env[Any, Any]) -> Iterator[gym.Env[Any, Any]]:
    """The wrappers from the outside in, then the environment itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def meddler(env: gym.Env[Any, Any]) -> gym.Env[Any, Any] | None:
    """The outermost wrapper that could change a step or a reset, if there is one."""
    *wrappers, _ = layers(env)
    for wrapper in wrappers:
        for kind in author(wrapper, "step"), author(wrapper, "reset"):
            if kind is None or (kind.__module__.partition(".")[0], kind.__name__) not in WATCHERS:
                return wrapper
    return None


@contextmanager
def rewrapped(
    env: gym.Env[Any, Any], inner: gym.Env[Any, Any], keep_limits: bool
) -> Iterator[gym.Env[Any, Any]]:
    """Its wrappers around `inner` for a while, without those that only watch, whose counters are no state."""
    *wrappers, _ = layers(env)
    links = [(wrapper, vars(wrapper)["env"]) for wrapper in wrappers]
    for wrapper in reversed(wrappers):
        is_watcher = (type(wrapper).__module__.partition(".")[0], type(wrapper).__name__) in WATCHERS
        if not is_watcher or (keep_limits and isinstance(wrapper, gym.wrappers.TimeLimit)):
            vars(wrapper)["env"], inner = inner, wrapper
    try:
        yield inner
    finally:
        for wrapper, link in links:
            vars(wrapper)["env"] = link


def author(env: object, method: str) -> type | None:
    """The class whose code runs for `method`, or None if it was patched onto the instance."""
    return None if method in vars(env) else next(kind for kind in type(env).__mro__ if method in vars(kind))


def time_limit_of(env: gym.Env[Any, Any]) -> int | None:
    """The shortest limit that its wrappers set."""
    return min((clock._max_episode_steps for clock in _clocks(env)), default=None)


def lift_time_limit(env: gym.Env[Any, Any]) -> int | None:
    """Stop its wrappers from truncating, and return the limit that they had set."""
    limit = time_limit_of(env)
    set_time_limit(env, 2**62)
    return limit


def set_time_limit(env: gym.Env[Any, Any], steps: int) -> None:
    for clock in _clocks(env):
        clock._max_episode_steps = steps


def may_learn(layer: gym.Env[Any, Any]) -> bool:
    """Whether it is a wrapper that could carry something over from one episode to the next."""
    package = type(layer).__module__.partition(".")[0]
    if package == "gymnasium":
        # A Transform wrapper runs the user's function, which may keep statistics of its own.
        return hasattr(layer, "update_running_mean") or type(layer).__name__.startswith("Transform")
    return isinstance(layer, gym.Wrapper) and (package, type(layer).__name__) not in WATCHERS


def normaliser(env: gym.Env[Any, Any]) -> gym.Env[Any, Any] | None:
    """The outermost of Gymnasium's normalisers that is still learning, if there is one."""
    return next((layer for layer in layers(env) if vars(layer).get("_update_running_mean")), None)


def freeze_statistics(wrapper: gym.Env[Any, Any]) -> None:
    """Use the switch that Gymnasium's normalisers have, if it has one."""
    if hasattr(wrapper, "update_running_mean"):
        wrapper.update_running_mean = False


def lend_states(vector: Any, envs: Sequence[Any], cores: Sequence[Any]) -> None:
    """Put `vector` where `envs` stand. Their outermost wrapper is the time limit, and `cores` are within."""
    vector.state[:] = np.array([core.state for core in cores]).T
    vector.steps[:], vector.prev_done[:] = [env._elapsed_steps for env in envs], False


def restart_copy(vector: Any, index: int, core: Any) -> Any:
    """Start a copy's next episode where `core` does, with no filler step. Returns the observation."""
    observation, _ = core.reset()
    vector.state[:, index], vector.steps[index], vector.prev_done[index] = core.state, 0, False
    return observation


def return_states(vector: Any, envs: Sequence[Any], cores: Sequence[Any]) -> None:
    for env, core, state, steps in zip(envs, cores, vector.state.T, vector.steps.tolist(), strict=True):
        core.state, env._elapsed_steps = state.copy(), steps


def _clocks(env: gym.Env[Any, Any]) -> Iterator[gym.wrappers.TimeLimit[Any, Any]]:
    return (layer for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit))
