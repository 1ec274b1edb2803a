"""Steps per second of PPO with masks, on pictures and on a native vector environment.

The rival is sb3-contrib's MaskablePPO or stable-baselines3's PPO, with the same separate networks, rollouts,
minibatches and epochs. What must agree is the work: steps, updates and weights.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from torch import nn

from benchmarks.peer_settings import speed_up
from benchmarks.timing import OURS, race
from deep.networks.convolutions import layers_for
from deep.training import start

Work = tuple[int, int, int]  # Steps, updates, and weights in the networks.
COPIES, MINIBATCH, EPOCHS = 8, 256, 4


class MaskedTaxi(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self) -> None:
        super().__init__(gym.make("Taxi"))

    def action_masks(self) -> Any:
        taxi: Any = self.unwrapped
        return taxi.action_mask(taxi.s)


class Slides(gym.Env[Any, Any]):
    """Shows stored pictures, so that nearly all the time is the agent's."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.observation_space, self.action_space = (
            gym.spaces.Box(0, 255, shape, np.uint8),
            gym.spaces.Discrete(4),
        )
        self.slides, self.time = np.random.default_rng(0).integers(256, size=(50, *shape), dtype=np.uint8), 0

    def reset(self, **options: Any) -> Any:
        self.time = 0
        return self.slides[0], {}

    def step(self, action: Any) -> Any:
        self.time += 1
        return self.slides[self.time], float(action == self.time % 4), self.time == 49, False, {}


class SameConvolutions(BaseFeaturesExtractor):
    def __init__(self, space: gym.spaces.Box) -> None:
        channels, layers = space.shape[0], nn.Sequential()
        for filters, kernel, stride in layers_for(space.shape[1]):
            layers.extend([nn.Conv2d(channels, filters, kernel, stride), nn.ReLU()])
            channels = filters
        super().__init__(space, layers(torch.zeros(1, *space.shape)).numel())
        self.layers = layers.append(nn.Flatten())

    def forward(self, x: torch.Tensor) -> Any:
        return self.layers(x)


class Native(VecEnv):
    """The thinnest adapter, which is the rival's best case: it counts filler steps as work done."""

    def __init__(self, env: Any) -> None:
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Any:
        return self.env.reset(seed=0)[0]

    def step_async(self, actions: Any) -> None:
        self.actions = actions

    def step_wait(self) -> Any:
        seen, rewards, terminated, truncated, _ = self.env.step(self.actions)
        return seen, rewards, terminated | truncated, [{}] * self.num_envs

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [None] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = print  # type: ignore[assignment]


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable[[], Any]
    rollout: int = 128
    rival: Any = PPO
    policy: dict[str, Any] = field(default_factory=dict)


CNN = {
    "features_extractor_class": SameConvolutions,
    "share_features_extractor": False,
    "activation_fn": nn.ReLU,
}
CASES = (
    Case("masks: Taxi", MaskedTaxi, rival=MaskablePPO),
    Case("pictures: 3 x 7 x 7", partial(Slides, (3, 7, 7)), policy=CNN),
    Case("pictures: 4 x 84 x 84", partial(Slides, (4, 84, 84)), rollout=64, policy=CNN),
    Case("vector: CartPole-v1", partial(gym.make_vec, "CartPole-v1", COPIES)),
)


def ours(case: Case, stack: ExitStack) -> Callable[[], Work]:
    options = {"n_envs": COPIES, "rollout": case.rollout, "minibatch": MINIBATCH, "epochs": EPOCHS}
    run = stack.enter_context(start("ppo", case.make, lam=0.95, lr=3e-4, clip=0.2, **options))  # type: ignore[arg-type]
    weights = sum(part.numel() for part in run.agent.networks.parameters())

    def train() -> Work:
        steps, updates = run.agent.steps, run.agent.updates
        *_, last = run.advance(steps + COPIES * case.rollout)
        return last.steps - steps, last.updates - updates, weights

    return train


def theirs(case: Case) -> Callable[[], Work]:
    first = case.make()
    env = Native(first) if isinstance(first, gym.vector.VectorEnv) else DummyVecEnv([case.make] * COPIES)
    options = {
        "n_steps": case.rollout,
        "batch_size": MINIBATCH,
        "n_epochs": EPOCHS,
        "seed": 0,
        "device": "cpu",
    }
    model = case.rival("MlpPolicy", env, policy_kwargs=case.policy | speed_up("stable_baselines3"), **options)
    model.set_logger(Logger(None, []))
    weights, batch = sum(part.numel() for part in model.policy.parameters()), COPIES * case.rollout

    def train() -> Work:
        steps, passes = model.num_timesteps, model._n_updates
        model.learn(batch, reset_num_timesteps=False, log_interval=None)
        return model.num_timesteps - steps, (model._n_updates - passes) * batch // MINIBATCH, weights

    return train


def main() -> None:
    torch.set_num_threads(1)
    for case in CASES:
        with ExitStack() as stack:
            rivals = {OURS: ours(case, stack), case.rival.__name__: theirs(case)}
            result = race(case.name, rivals, agree=lambda first, second: first == second, rounds=3)
        print(result.rates(COPIES * case.rollout))


if __name__ == "__main__":
    main()
