"""What stands behind stable-baselines3's vector environments, and how they scaled a model's rewards."""

import copy
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from deep.envs.tasks import Task, resolve_task
from mdp_lab.arrays import Floats
from mdp_lab.envs.gym_tables import NoTableError
from mdp_lab.model.mdp import MDP

PACKAGES = "stable_baselines3", "sb3_contrib", "sbx"
WATCHERS = ("VecMonitor", "VecCheckNan", "VecVideoRecorder", "VecTransposeImage")  # These change no step.
EPISODES, STEPS = 16, 64  # Of random play, to see how far one step moves an observation.
STRIDES = 2  # A policy's step may go this many times as far.


def is_sb3(thing: object, *names: str) -> bool:
    """Whether it is an instance of one of these classes of stable-baselines3, sb3-contrib or SBX."""
    bases = type(thing).__mro__
    return any(base.__name__ in names and base.__module__.partition(".")[0] in PACKAGES for base in bases)


@dataclass(frozen=True)
class Mixture(Task):
    """The environments of a vector, which may differ. `make` copies each in turn."""

    members: tuple[Task, ...] = ()

    def table(self, gamma: float) -> MDP:
        first, *others = (member.table(gamma) for member in self.members)
        if not all(map(first.same_as, others)):
            raise NoTableError("the vector's environments have different tables, so all of them are sampled")
        return first


@dataclass(frozen=True)
class Unwrapped:
    """`members` is empty if they are in other processes. `meddler` is a wrapper that may change steps."""

    members: list[Any]
    core: Any
    normaliser: Any
    meddler: str | None

    def task(self, gamma: float | None) -> Task:
        if self.meddler:
            raise ValueError(f"{self.meddler} may change the steps: pass one environment that does the same")
        if not self.members:
            kind = type(self.core).__name__
            raise ValueError(f"a {kind}'s environments are out of reach: call deep.check(model, env_id)")
        tasks = [resolve_task(member, gamma=gamma) for member in self.members]
        if len(tasks) == 1:
            return tasks[0]
        turns = cycle(np.random.default_rng(0).permutation(len(tasks)))
        mixed = replace(tasks[0], make=lambda: tasks[next(turns)].make())
        return Mixture(**vars(mixed), members=tuple(tasks))


def unwrap(env: Any) -> Unwrapped:
    normaliser = meddler = None
    while is_sb3(env, "VecEnvWrapper"):
        if is_sb3(env, "VecNormalize"):
            normaliser = env
        elif not is_sb3(env, *WATCHERS):
            meddler = type(env).__name__
        env = env.venv
    members = env.envs if is_sb3(env, "DummyVecEnv") else [] if is_sb3(env, "VecEnv") else [env]
    return Unwrapped(list(map(_without_monitors, members)), env, normaliser, meddler)


def scales_rewards(model: Any, normaliser: Any, stated: bool | None, task: Task) -> bool:
    """Whether the critic learned from normalised rewards. `stated` is the user's word on that."""
    if normaliser is None:
        if stated or _shows_a_normaliser(model):
            raise ValueError(
                "this model was trained under VecNormalize, whose statistics are saved apart from it: "
                "pass VecNormalize.load(path, venv) as env"
            )
        if stated is None and _may_hide_a_normaliser(model, task):
            raise ValueError(
                f"a saved {type(model).__name__} does not record a VecNormalize, and this one's last step "
                "does not rule it out: pass VecNormalize.load(path, venv) as env, or "
                "norm_reward=False if it had none"
            )
        return False
    if stated is not None:
        return stated
    if normaliser.norm_reward or _stored_raw_rewards(model, normaliser) or not model.num_timesteps:
        return bool(normaliser.norm_reward)
    raise ValueError(
        "VecNormalize has norm_reward=False, as it is also set for evaluation, and the model keeps no "
        "record of it: pass norm_reward=True or False to deep.check, as it was during training"
    )


def as_the_policy_sees(space: gym.Space[Any], own: gym.Space[Any]) -> gym.Space[Any]:
    """`space`, with the channels of its pictures first wherever the model's `own` space has them so."""
    if isinstance(space, gym.spaces.Dict) and isinstance(own, gym.spaces.Dict) and set(space) == set(own):
        return gym.spaces.Dict([(key, as_the_policy_sees(space[key], own[key])) for key in space])
    is_picture = isinstance(space, gym.spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3
    return own if is_picture and own.shape == tuple(np.roll(space.shape or (), 1)) else space


def _shows_a_normaliser(model: Any) -> bool:
    if not is_sb3(model, "OffPolicyAlgorithm"):
        return model._last_original_obs is not None
    # These fill that attribute in any case. Only observations that the space does not hold give it away.
    space, last = model.observation_space, model._last_obs
    return (
        isinstance(space, gym.spaces.Box)
        and last is not None
        and not ((space.low <= last) & (last <= space.high)).all()
    )


def _may_hide_a_normaliser(model: Any, task: Task) -> bool:
    """A replay model keeps two observations: its last two, or under VecNormalize the last, scaled and raw."""
    if (
        not is_sb3(model, "OffPolicyAlgorithm")
        or model._last_original_obs is None
        or model.replay_buffer.size()
    ):
        return False
    if isinstance(task.observation_space, gym.spaces.Discrete):  # DQN cannot train on those under one.
        return False
    raw, last = model._last_original_obs, model._last_obs
    if data_equivalence(raw, last, exact=True):  # Only the rewards may have been scaled.
        return True
    if not isinstance(space := task.observation_space, gym.spaces.Box) or space.shape != last.shape[1:]:
        return False
    starts, stride = _starts_and_stride(task)
    low, high, last = starts.min(axis=0), starts.max(axis=0), last.astype(float)
    is_start = np.abs(last - (low + high) / 2) <= high - low
    is_step = np.abs(last - raw) <= STRIDES * stride
    return not (
        is_start.reshape(len(last), -1).all(axis=1) | is_step.reshape(len(last), -1).all(axis=1)
    ).all()


def _starts_and_stride(task: Task) -> tuple[Floats, Floats]:
    """Some first observations, and the most that a random step changed each entry by."""
    starts, stride = [], np.zeros(task.observation_space.shape or ())
    with closing(task.make()) as env:
        env.action_space.seed(0)
        for seed in range(EPISODES):
            starts.append(before := np.array(env.reset(seed=seed)[0], float))
            for _ in range(STEPS):
                seen, _, terminated, truncated, _ = env.step(env.action_space.sample())
                stride, before = np.maximum(stride, np.abs(seen - before)), np.array(seen, float)
                if terminated or truncated:
                    break
    return np.array(starts), stride


def _stored_raw_rewards(model: Any, normaliser: Any) -> bool:
    """Whether the last rollout shows it. A running scale does not keep giving the same nonzero rewards."""
    if is_sb3(model, "OffPolicyAlgorithm") or not model.rollout_buffer.full:
        return False
    stored, raw = model.rollout_buffer.rewards, normaliser.old_reward
    if raw.any() and np.array_equal(stored[-1], raw):
        return True
    kept = np.concatenate(
        [np.unique(step[(step != 0) & (abs(step) != normaliser.clip_reward)]) for step in stored]
    )
    return bool(normaliser.training and len(np.unique(kept)) <= len(kept) / 2 and len(kept))


def _without_monitors(env: Any) -> Any:
    """A Monitor may hold an open log, which cannot be copied and to which a check must not write."""
    if not isinstance(env, gym.Wrapper):
        return env
    inner = _without_monitors(env.env)
    if is_sb3(env, "Monitor"):
        return inner
    outer: gym.Wrapper[Any, Any, Any, Any] = copy.copy(env)
    outer.env = inner
    return outer
