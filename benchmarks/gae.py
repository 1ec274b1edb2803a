"""`ml.gae`, checks included, beside the peers' GAE in float32. Each gets its own kind of array."""

from collections.abc import Callable

import gymnasium as gym
import jax
import numpy as np
import rlax
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from tianshou.algorithm.algorithm_base import _gae as tianshou_gae
from torchrl.objectives.value.functional import (
    generalized_advantage_estimate,
    vec_generalized_advantage_estimate,
)

import mdp_lab as ml
from benchmarks.peer_settings import speed_up_jax
from benchmarks.timing import OURS, race

GAMMA, LAM = 0.99, 0.95
SHAPES = [(128, 8), (2048, 1), (300, 24), (2048, 64), (32, 2048), (1024, 4096)]
FLOOR = "np.add"


def rivals(length: int, width: int) -> dict[str, Callable[[], object]]:
    """Terminations only, since rlax and stable-baselines3 take one flag."""
    rng = np.random.default_rng(0)
    rewards = rng.standard_normal((length, width), np.float32)
    path = rng.standard_normal((length + 1, width), np.float32)
    values, next_values = path[:-1], path[1:]
    terminated = rng.random((length, width)) < 0.01
    truncated = np.zeros_like(terminated)
    arrays = rewards, values, next_values, terminated, truncated
    tensors = [torch.from_numpy(array) for array in arrays]

    batched = jax.vmap(rlax.truncated_generalized_advantage_estimation, (1, 1, None, 1), 1)
    compiled = jax.jit(lambda r, ended, v: batched(r, GAMMA * (1.0 - ended), LAM, v))
    on_device = [jax.device_put(array) for array in (rewards, terminated, path)]

    buffer = RolloutBuffer(length, gym.spaces.Discrete(2), gym.spaces.Discrete(2), "cpu", LAM, GAMMA, width)
    buffer.rewards[:], buffer.values[:], buffer.episode_starts[1:] = rewards, values, terminated[:-1]

    def stable_baselines3() -> np.ndarray:
        buffer.compute_returns_and_advantage(tensors[2][-1], terminated[-1])
        return buffer.advantages

    r, v, v_next, ended = (tensor.T.contiguous()[..., None] for tensor in tensors[:4])

    def torchrl(function: Callable) -> Callable[[], torch.Tensor]:
        return lambda: function(GAMMA, LAM, v, v_next, r, ended, ended)[0][..., 0].T

    # Tianshou's kernel takes one flat run of episodes, with the next values already masked.
    column_ends = terminated.copy()
    column_ends[-1] = True
    flat = [array.T.ravel() for array in (values, next_values * ~terminated, rewards, column_ends)]

    return {
        OURS: lambda: ml.gae(*arrays, GAMMA, LAM),
        "rlax": lambda: compiled(*on_device).block_until_ready(),
        "stable-baselines3": stable_baselines3,
        "TorchRL": torchrl(generalized_advantage_estimate),
        "TorchRL vectorised": torchrl(vec_generalized_advantage_estimate),
        "Tianshou's kernel": lambda: tianshou_gae(*flat, GAMMA, LAM).reshape(width, length).T,
        "ours on tensors": lambda: ml.gae(*tensors, GAMMA, LAM),
        FLOOR: lambda: (np.add(rewards, values), FLOOR)[1],
    }


def agree(ours: object, theirs: object) -> bool:
    return theirs is FLOOR or np.allclose(ours, np.asarray(theirs), atol=1e-3)


def main() -> None:
    speed_up_jax()
    for length, width in SHAPES:
        race(f"gae {length} x {width}", rivals(length, width), agree)


if __name__ == "__main__":
    main()
