"""A way to make one copy of what a vector environment steps."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from mdp_lab.envs.gym_internals import time_limit_of

LIMIT = "max_episode_steps"


def registered_copy(core: VectorEnv) -> Callable[[], gym.Env[Any, Any]] | None:
    """The single form of the id that `gym.make_vec` made `core` from, if their spaces and settings agree."""
    if not isinstance(spec := core.spec, EnvSpec) or spec.entry_point is None:
        return None
    options = {
        key: value for key, value in spec.kwargs.items() if key not in ("num_envs", "vectorization_mode")
    }
    make = partial(gym.make, replace(spec, kwargs={}), disable_env_checker=True, **options)
    try:
        single = make()
    except TypeError:  # An option that only the vector form takes.
        return None
    with closing(single):
        spaces = single.observation_space, single.action_space
        own, given = vars(single.unwrapped) | {LIMIT: time_limit_of(single)}, vars(core)
        settings = [key for key in own.keys() & given.keys() if isinstance(own[key], int | float | str)]
        agree = all(np.all(own[key] == given[key]) for key in settings)
    return make if agree and spaces == (core.single_observation_space, core.single_action_space) else None
