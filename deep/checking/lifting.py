"""An experiment: is a time limit only a sampling device, which a check may lift and count for itself?

A wrapper outside it may end the episode there, pay for reaching it, or take several steps for one.
"""

import copy
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from deep.checking.lane_masks import MaskedLane
from deep.envs.global_generators import borrowed
from deep.envs.tasks import Env, Task
from mdp_lab.envs.gym_internals import lift_time_limit, meddler, set_time_limit, time_limit_of
from mdp_lab.envs.keepers import reseed

SEEDS = 8


def may_lift(env: Env, task: Task) -> bool:
    """Two spare copies play alike, one with a limit of two steps and one with none."""
    if meddler(env) is None or time_limit_of(env) is None:
        return True
    with borrowed(0), _spare(task) as cut, _spare(task) as free:
        set_time_limit(cut, 2)
        lift_time_limit(free)
        for seed in range(SEEDS):
            limited, endless = _two_steps(cut, seed), _two_steps(free, seed)
            if any(endless[-1][2:]):  # It ended by itself, so the limit had no say.
                continue
            if [bool(step[3]) for step in limited] != [False, True]:
                return False
            are_alike = data_equivalence(limited[0], endless[0], exact=True)
            return not are_alike or bool(data_equivalence(limited[1][:3], endless[1][:3], exact=True))
    return True


def _spare(task: Task) -> Env:
    return MaskedLane(task.make(), task.masking) if task.masking else task.make()


def _two_steps(env: Env, seed: int) -> list[tuple[Any, ...]]:
    with borrowed(seed):
        env.reset(seed=seed)
        reseed(env, np.random.default_rng(seed))
        env.action_space.seed(seed)
        steps = [copy.deepcopy(env.step(env.action_space.sample())[:4])]
        return steps if any(steps[0][2:]) else [*steps, env.step(env.action_space.sample())[:4]]
