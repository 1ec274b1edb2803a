"""What an agent trains on: a way to make environments, and the explicit model if it was given as one."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike, fspath
from typing import Any, TypeAlias, TypeGuard

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from deep.envs.env_functions import function_name, with_options
from deep.envs.global_generators import borrowed
from deep.envs.masking import METHOD, Masking, offers_masks
from deep.envs.single_copies import registered_copy
from deep.envs.spaces import read_alike
from mdp_lab.envs.by_id import make_env
from mdp_lab.envs.fidelity import NoTableError
from mdp_lab.envs.gym_internals import time_limit_of
from mdp_lab.envs.model_env import MDPEnv, to_gym  # Importing it registers the zoo's ids.
from mdp_lab.envs.simulation.action_menu import lists_actions
from mdp_lab.lqg import env as lqg_env  # Importing it registers LQG-v0.
from mdp_lab.lqg.system import LQG
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import shown

Env: TypeAlias = gym.Env[Any, Any]
Vector: TypeAlias = VectorEnv
EnvChoice: TypeAlias = str | PathLike[str] | MDP | LQG | Env | Vector | Callable[[], Env | Vector]

ACCEPTED = "a Gymnasium id, a zoo name, a model file, an MDP, an LQG, or a function that makes an environment"
NEGLIGIBLE_DISCOUNT = 1e-3
LONGEST_DEFAULT_LIMIT = 10_000
PLAIN_WRAPPERS = gym.wrappers.vector.NormalizeObservation, gym.wrappers.vector.RecordEpisodeStatistics


@dataclass(frozen=True)
class Vectorised:
    """A vector environment of `size` copies. One that was given ready-made `is_lent`, and is never closed."""

    make: Callable[[], Vector]
    size: int
    is_lent: bool


@dataclass(frozen=True)
class Task:
    """`mdp` is set if the task was given as an explicit model, and `env_id` if as a Gymnasium id."""

    name: str
    make: Callable[[], Env]
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    time_limit: int | None
    mdp: MDP | None = None
    env_id: str | None = None
    gamma: float | None = None  # The discount, where the model has one of its own.
    options: dict[str, Any] = field(default_factory=dict)  # The keywords for `gym.make`, or for the function.
    function: str | None = None  # Its name, if it was given options.
    masking: Masking = field(default_factory=Masking)
    vector: Vectorised | None = None

    def by_state(self) -> "Task":
        """An explicit model's task, with each state shown as its index. Any other as it is."""
        if self.mdp is None:
            return self
        return _explicit(self.mdp.with_observations(None), self.time_limit, None)

    def obeying_info(self, mask_actions: bool) -> "Task":
        """With `info["action_mask"]` obeyed too, if that is asked for."""
        if not mask_actions or self.mdp is not None:
            return self
        return replace(self, masking=replace(self.masking, reads_info=True))

    def table(self, gamma: float) -> MDP:
        """The model that every copy follows. Raises `NoTableError` if there is none, or if copies differ."""
        if self.mdp is not None:
            return self.mdp if self.mdp.gamma == gamma else self.mdp.with_gamma(gamma)
        if self.masking:
            raise NoTableError(
                f"{self.name} has no table that holds its legal actions; see ml.from_simulator"
            )
        from mdp_lab.envs.gym_tables import common_table

        with borrowed(0):
            return common_table(self.make, gamma)


def resolve_task(
    env: EnvChoice,
    time_limit: int | None = None,
    gamma: float | None = None,
    options: dict[str, Any] | None = None,
) -> Task:
    """What `env` stands for. `time_limit` replaces an id's or a model's own, and can shorten any other."""
    if isinstance(env, PathLike):
        env = fspath(env)
    options = dict(options or {})
    if options and not (isinstance(env, str) or callable(env)):
        raise ValueError(f"only an id, a zoo name or a function takes env_options, got {', '.join(options)}")
    if isinstance(env, MDP):
        return _explicit(env, time_limit, gamma)
    if isinstance(env, LQG):
        return _simulated(partial(lqg_env.to_gym, env, time_limit or lqg_env.TIME_LIMIT))
    if isinstance(env, str):
        if env not in gym.registry:
            from mdp_lab.lookup import is_explicit, resolve

            if is_explicit(env):
                return replace(_explicit(resolve(env, **options), time_limit, gamma), options=options)
        # Gymnasium's checker is a wrapper, so a checkpoint depends on whether it is there.
        defaults: dict[str, Any] = {
            "max_episode_steps": time_limit,
            "disable_env_checker": None if options else True,
        }
        make = partial(make_env, env, options, f" An environment is {ACCEPTED}.", **defaults)
        task = replace(_simulated(make, env), options=options)
        if spec := gym.registry.get(env.rpartition(":")[2]):  # The id may be registered anew later on.
            task = replace(task, make=partial(gym.make, spec, **defaults | options))
        return task
    if _is_vector(env):  # First, since EnvPool's is an Env too.
        return _vectorised(env, partial(_itself, env), time_limit, is_lent=True)
    if isinstance(env, gym.Env):
        return _simulated(partial(_make_by_call, partial(_copy, env), time_limit))
    if callable(env):
        function = with_options(env, options)
        if _is_vector(first := function()):
            with closing(first):
                task = _vectorised(first, function, time_limit, is_lent=False)
        else:
            task = _simulated(partial(_make_by_call, function, time_limit), first=_limited(first, time_limit))
        return replace(task, options=options, function=function_name(env) if options else None)
    raise _not_an_environment(env)


def require_spaces(task: Task, observations: gym.Space[Any], actions: gym.Space[Any]) -> Task:
    """The task as an agent with these spaces sees it, with a Dict's keys in the agent's order.

    Refuses an environment that the agent cannot act in. The bounds of observations do not matter.
    """
    given, is_box = task.observation_space, isinstance(actions, gym.spaces.Box)
    can_act = task.action_space == actions if is_box else read_alike(task.action_space, actions)
    if not (can_act and read_alike(given, observations)):
        raise ValueError(
            f"the agent was trained with {observations} and {actions}, "
            f"but {task.name} has {given} and {task.action_space}"
        )
    return replace(task, observation_space=observations)


def as_listed(actions: gym.Space[Any], task: Task) -> gym.Space[Any]:
    """A simulator's table has a number for each of its actions, whatever their space."""
    return task.action_space if task.mdp is not None and lists_actions(task.mdp, actions) else actions


def with_generators(env: Env) -> Env:
    """A space makes its generator on first use, so one that was used before would seem to have changed."""
    spaces = [env.observation_space, env.action_space]
    for space in spaces:
        if isinstance(space, gym.spaces.Tuple | gym.spaces.Dict):
            gym.Space.seed(space, 0)  # Only its own generator, which does nothing but seed its parts.
            spaces += space.values() if isinstance(space, gym.spaces.Dict) else space
        else:
            _ = space.np_random
    return env


def vector_wrappers(env: Vector) -> list[VectorWrapper]:
    """From the outside in."""
    return [env, *vector_wrappers(env.env)] if isinstance(env, VectorWrapper) else []


def _explicit(mdp: MDP, time_limit: int | None, gamma: float | None) -> Task:
    mdp = mdp if gamma is None or gamma == mdp.gamma else mdp.with_gamma(gamma)
    time_limit = time_limit or mdp.time_limit or _effective_horizon(mdp.gamma)
    seen = gym.spaces.Discrete(mdp.n_states) if mdp.observed is None else mdp.observation_space
    actions: gym.Space[Any] = gym.spaces.Discrete(mdp.n_actions)
    make = partial(to_gym, mdp, time_limit=time_limit)
    masking = Masking(asks=mdp.mask is not None)
    return Task(mdp.name, make, seen, actions, time_limit, mdp=mdp, gamma=mdp.gamma, masking=masking)


def _effective_horizon(gamma: float) -> int:
    """A model may never end an episode, so restart it once the discount has made the future negligible."""
    if gamma == 1:
        return LONGEST_DEFAULT_LIMIT
    return min(math.ceil(math.log(NEGLIGIBLE_DISCOUNT, max(gamma, 0.9))), LONGEST_DEFAULT_LIMIT)


def _simulated(make: Callable[[], Env], env_id: str | None = None, first: Env | None = None) -> Task:
    with closing(make() if first is None else first) as env:
        name = env_id or (env.spec.id if env.spec else type(env.unwrapped).__name__)
        spaces, masking = (env.observation_space, env.action_space), Masking(asks=offers_masks(env))
        gamma = _own_discount(env.unwrapped)
        return Task(name, make, *spaces, time_limit_of(env), env_id=env_id, gamma=gamma, masking=masking)


def _is_vector(env: object) -> TypeGuard[Vector]:
    return isinstance(env, VectorEnv)


def _first_maker(core: SyncVectorEnv | AsyncVectorEnv) -> Callable[[], Env]:
    """It may have been given a generator of functions, which is spent by now."""
    if isinstance(core, SyncVectorEnv) and not isinstance(core.env_fns, Sequence):
        return partial(_copy, _copy(core.envs[0]))
    return next(iter(core.env_fns))


def _vectorised(env: Vector, make: Callable[[], Any], time_limit: int | None, is_lent: bool) -> Task:
    """Checks need a single copy. One can be had only from Gymnasium's own makers, plainly wrapped."""
    name = env.spec.id if isinstance(env.spec, EnvSpec) else type(env.unwrapped).__name__
    if time_limit is not None:
        raise ValueError(f"time_limit cannot be set on a vector environment: make {name} with that limit")
    masking = Masking(asks=METHOD in dir(env) + dir(env.unwrapped))
    task = Task(name, partial(_no_copy, name), env.single_observation_space, env.single_action_space, None)
    core, wrappers = env.unwrapped, vector_wrappers(env)
    make_one = (
        _first_maker(core) if isinstance(core, SyncVectorEnv | AsyncVectorEnv) else registered_copy(core)
    )
    if make_one is not None:
        for layer in reversed(wrappers):
            if isinstance(layer, gym.wrappers.vector.NormalizeObservation):
                make_one = partial(_normalised, make_one, layer.epsilon)
        single = _simulated(make_one)
        is_plain = all(type(layer) in PLAIN_WRAPPERS for layer in wrappers)
        task = single if is_plain else replace(task, gamma=single.gamma)
        masking = masking or single.masking
    return replace(task, masking=masking, vector=Vectorised(make, env.num_envs, is_lent))


def _normalised(make: Callable[[], Env], epsilon: float) -> Env:
    return gym.wrappers.NormalizeObservation(make(), epsilon)


def _itself(env: Vector) -> Vector:
    return env


def _no_copy(name: str) -> Env:
    raise ValueError(
        f"the vector environment {name} gives no single copy: pass an id, or a function that makes one copy, "
        "in its place"
    )


def _own_discount(core: Env) -> float | None:
    if isinstance(core, lqg_env.LQGEnv):
        return core.system.gamma
    return core.mdp.gamma if isinstance(core, MDPEnv) else None


def _make_by_call(function: Callable[[], object], time_limit: int | None) -> Env:
    return _limited(function(), time_limit)


def _limited(env: object, time_limit: int | None) -> Env:
    if not isinstance(env, gym.Env):
        raise _not_an_environment(env)
    if time_limit is None:
        return env
    if time_limit > (own := time_limit_of(env) or time_limit):
        raise ValueError(f"time_limit={time_limit} would have no effect: {env} has its own limit of {own}")
    return gym.wrappers.TimeLimit(env, time_limit)


def _copy(env: Env) -> Env:
    try:
        twin = copy.deepcopy(env)
    except TypeError as error:
        raise ValueError(f"cannot copy {env} ({error}): give a function that makes it") from None
    # Box2D and MuJoCo copy themselves by calling their constructor again, which forgets all later changes.
    if isinstance(env.unwrapped, EzPickle):
        for name, value in vars(env.unwrapped).items():
            if not type(value).__module__.startswith("Box2D"):  # Every reset rebuilds those.
                with suppress(TypeError):  # Lists of them, and windows.
                    setattr(twin.unwrapped, name, copy.deepcopy(value))
    return twin


def _not_an_environment(given: object) -> ValueError:
    if type(given).__module__.startswith("stable_baselines3.common.vec_env"):
        return ValueError(
            f"stable-baselines3's {type(given).__name__} is not a Gymnasium environment: pass the id, or a "
            "function that makes one copy. In training, n_envs, normalise_observations and normalise_rewards "
            "do the jobs of its vector wrappers"
        )
    return ValueError(f"an environment is {ACCEPTED}, got {shown(given)}")
