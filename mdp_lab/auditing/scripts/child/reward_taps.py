"""Note what the script's wrappers make of each reward, since that is the reward it means to maximise."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import gymnasium as gym
import numpy as np

from mdp_lab.auditing.scripts.child.probe_env import Stage
from mdp_lab.auditing.scripts.record import Array, Ending, Rewrapped

Step = Callable[..., Any]
REPEATS = (
    "A wrapper takes several steps of the environment for each of the agent's, so the agent's steps are not "
    "the probe's. Audit the script without that wrapper."
)


def tap_rewards(stage: Stage) -> None:
    nested: list[Array] = []  # The rewards of the vector step in progress, from the innermost outwards.
    depths = {"single": 0, "vector": 0}

    def nesting(level: str, begin: Callable[[], None], end: Callable[[Any, bool], None]) -> Step:
        def decorate(step: Step) -> Step:
            @wraps(step)
            def tapped(*args: Any, **options: Any) -> Any:
                if not depths[level]:
                    begin()
                depths[level] += 1
                try:
                    result = step(*args, **options)
                finally:
                    depths[level] -= 1
                if isinstance(result, tuple):
                    end(result[1], not depths[level])
                return result

            return tapped

        return decorate

    def note(before: Any, after: Any, is_vector: bool) -> None:
        before, after = (np.array(rewards, np.float32).ravel() for rewards in (before, after))
        if before.shape == after.shape and (before != after).any():
            stage.journal.write(Rewrapped(dict(zip(before.tolist(), after.tolist(), strict=True)), is_vector))

    def end_single(reward: Any, is_outermost: bool) -> None:
        if len(stage.stepped) > 1:
            stage.stop(Ending("unreadable", REPEATS))
        if is_outermost and stage.stepped and isinstance(reward, float | int | np.number):
            note(stage.stepped, reward, is_vector=False)

    def end_vector(rewards: Any, is_outermost: bool) -> None:
        if isinstance(rewards, np.ndarray):
            nested.append(rewards.copy())
            if is_outermost:
                note(nested[0], rewards, is_vector=True)

    single, vector = (
        nesting("single", stage.stepped.clear, end_single),
        nesting("vector", nested.clear, end_vector),
    )
    _tap_family(gym.Wrapper, "step", single)
    _tap_family(gym.vector.VectorEnv, "step", vector)
    make = gym.make

    def make_after_imports(*args: Any, **options: Any) -> Any:
        look_for_sb3()
        return make(*args, **options)

    def look_for_sb3() -> None:
        if module := sys.modules.get("stable_baselines3.common.vec_env"):
            _tap_family(module.VecEnv, "step_wait", vector)

    vars(gym)["make"] = make_after_imports
    os.register_at_fork(before=look_for_sb3)


def _tap_family(base: type, method: str, tap: Step) -> None:
    """Tap a method in every subclass that has one of its own, and in those still to be defined."""

    def visit(cls: type) -> None:
        if method in vars(cls):
            setattr(cls, method, tap(vars(cls)[method]))
        subclasses: list[type] = cls.__subclasses__()
        for subclass in subclasses:
            visit(subclass)

    def on_subclass(cls: type, /, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)  # type: ignore[arg-type]
        visit(cls)

    if "__init_subclass__" not in vars(base):
        visit(base)
        base.__init_subclass__ = classmethod(on_subclass)  # type: ignore[method-assign, assignment]
