"""Step many copies of an environment in one call, through the vector environment that its package ships.

The copies lend it their states for a rollout and take them back after it, and each still resets itself. So
the steps are bit for bit their own, and a checkpoint is what it would have been.
"""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from deep.envs.tasks import Env, Task
from mdp_lab.envs.gym_internals import LENDABLE, lend_states, restart_copy, return_states, time_limit_of

TRIED_COPIES, TRIED_STEPS, TRIED_LIMIT = 3, 40, 15


class NativeCopies:
    """`envs` must not be used again until `hand_back`."""

    def __init__(self, envs: Sequence[Env]) -> None:
        self.envs, self.cores = envs, [env.unwrapped for env in envs]
        kind: type = type(self.cores[0])
        self.vector = _vector(kind, len(envs), time_limit_of(envs[0]), threading.get_ident())
        lend_states(self.vector, envs, self.cores)

    def step(self, actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        """The first five fields of `Outcomes`."""
        following, rewards, terminated, truncated, _ = self.vector.step(actions)
        current = following = np.ascontiguousarray(following)
        if ended := (terminated | truncated).nonzero()[0].tolist():
            current = following.copy()
            for index in ended:
                current[index] = restart_copy(self.vector, index, self.cores[index])
        return rewards, following, terminated, truncated, current

    def hand_back(self) -> None:
        return_states(self.vector, self.envs, self.cores)


class _Unchecked(gym.Space[Any]):
    """An agent's actions are in range, and making sure of that is a sixth of a step."""

    def contains(self, x: Any) -> bool:
        return True


def has_native_copies(task: Task) -> bool:
    """Whether it is such an environment's id, unaltered, and the two ways of stepping it agree."""
    spec = gym.registry.get(task.env_id or "")
    if spec is None or task.options or task.masking or spec.kwargs or spec.additional_wrappers:
        return False
    if not isinstance(spec.entry_point, str) or spec.entry_point not in LENDABLE or not task.time_limit:
        return False
    kind = resolve_name(spec.entry_point)
    return _agree(kind, (kind.__init__, kind.reset, kind.step))


@lru_cache(maxsize=8)
def _vector(kind: type, size: int, limit: int, thread: int) -> Any:
    """Making one takes as long as a short rollout, so each thread keeps its own."""
    vector = resolve_name(LENDABLE[f"{kind.__module__}:{kind.__name__}"])(size, limit)
    vector.reset(seed=0)
    vector.action_space = _Unchecked()
    return vector


@lru_cache(maxsize=8)
def _agree(kind: type[Env], methods: object) -> bool:
    """Play both ways, through both kinds of ending. It is tried anew if its `methods` are patched."""
    lent, own = ([gym.wrappers.TimeLimit(kind(), TRIED_LIMIT) for _ in range(TRIED_COPIES)] for _ in range(2))
    for seed, env in (*enumerate(lent), *enumerate(own)):
        env.reset(seed=seed)
    plays = np.random.default_rng(0).random((TRIED_STEPS, TRIED_COPIES)) < np.linspace(0, 0.5, TRIED_COPIES)
    try:
        for actions in plays.astype(np.int64):
            native = NativeCopies(lent)
            outcomes = native.step(actions)
            native.hand_back()
            for index, env in enumerate(own):
                following, reward, terminated, truncated, _ = env.step(actions[index])
                current = env.reset()[0] if terminated or truncated else following
                expected: tuple[Any, ...] = reward, following, terminated, truncated, current
                if not all(map(np.array_equal, expected, (column[index] for column in outcomes))):
                    return False
    except (AttributeError, TypeError, ValueError):  # Another release of Gymnasium keeps its state otherwise.
        return False
    return True
