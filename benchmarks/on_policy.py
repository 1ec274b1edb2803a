"""Steps per second of PPO and A2C, beside stable-baselines3 and SBX, once all three are warm.

All have separate tanh networks of the same widths, Adam, and the same rollouts, minibatches and epochs.
Their random streams differ, so what must agree is the work: steps, updates and weights.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import sbx
import stable_baselines3
import torch
from jax.tree_util import tree_leaves
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger

import mdp_lab as ml
from benchmarks.peer_settings import speed_up
from benchmarks.timing import OURS, race
from deep.training import start

Work = tuple[int, int, int]  # Steps, updates, and weights in the networks.
SAME = {"gamma": 0.99, "lam": 0.95, "lr": 3e-4, "max_norm": 0.5}


@dataclass(frozen=True)
class Case:
    """`explicit` gives ours the environment's table, which the others cannot use."""

    agent: str
    env: str
    n_envs: int
    rollout: int
    minibatch: int | None = None
    epochs: int = 1
    width: int = 64
    explicit: bool = False

    @property
    def steps(self) -> int:
        batch = self.n_envs * self.rollout
        return batch * max(2048 // batch, 1)

    def __str__(self) -> str:
        passes = f", {self.epochs} x {self.minibatch}" if self.minibatch else ""
        table = " table" if self.explicit else ""
        return f"{self.agent} {self.env}{table}, {self.n_envs} x {self.rollout}{passes}, width {self.width}"


CASES = (
    Case("ppo", "CartPole-v1", 1, 2048, 64, 10),  # stable-baselines3's defaults
    Case("ppo", "CartPole-v1", 8, 128, 256, 4),
    Case("ppo", "CartPole-v1", 8, 128, 256, 10),  # ours
    Case("ppo", "Pendulum-v1", 4, 512, 64, 10),
    Case("ppo", "Acrobot-v1", 16, 128, 128, 4, width=256),
    Case("a2c", "CartPole-v1", 8, 5),
    Case("ppo", "FrozenLake-v1", 1, 2048, 64, 10, explicit=True),
    Case("ppo", "Taxi", 1, 2048, 64, 10, explicit=True),
)


def ours(case: Case, stack: ExitStack) -> Callable[[], Work]:
    options: dict[str, Any] = SAME | {"n_envs": case.n_envs, "rollout": case.rollout}
    if case.agent == "ppo":
        options |= {"minibatch": case.minibatch, "epochs": case.epochs, "clip": 0.2}
    env = ml.from_gym(case.env) if case.explicit else case.env
    run = stack.enter_context(start(case.agent, env, hidden=(case.width, case.width), **options))
    weights = sum(part.numel() for part in run.agent.networks.parameters())

    def train() -> Work:
        steps, updates = run.agent.steps, run.agent.updates
        *_, last = run.advance(steps + case.steps)
        return last.steps - steps, last.updates - updates, weights

    return train


def theirs(case: Case, library: Any) -> Callable[[], Work]:
    options: dict[str, Any] = {
        "gamma": SAME["gamma"],
        "gae_lambda": SAME["lam"],
        "learning_rate": SAME["lr"],
        "max_grad_norm": SAME["max_norm"],
        "n_steps": case.rollout,
        "policy_kwargs": {"net_arch": [case.width, case.width], **speed_up(library.__name__)},
    }
    if case.agent == "ppo":
        options |= {"batch_size": case.minibatch, "n_epochs": case.epochs}
    else:
        options |= {"use_rms_prop": False}
    env = make_vec_env(case.env, case.n_envs, seed=0)
    model = getattr(library, case.agent.upper())("MlpPolicy", env, seed=0, device="cpu", **options)
    model.set_logger(Logger(None, []))
    if library is sbx:
        networks = model.policy.actor_state.params, model.policy.vf_state.params
        weights = sum(leaf.size for leaf in tree_leaves(networks))
    else:
        weights = sum(part.numel() for part in model.policy.parameters())
    per_pass = case.n_envs * case.rollout // case.minibatch if case.minibatch else 1

    def train() -> Work:
        steps, passes = model.num_timesteps, model._n_updates
        model.learn(case.steps, reset_num_timesteps=False, log_interval=None)
        return model.num_timesteps - steps, (model._n_updates - passes) * per_pass, weights

    return train


def main() -> None:
    torch.set_num_threads(1)
    print("Cases read: environments x steps, epochs x minibatch.")
    for case in CASES:
        with ExitStack() as stack:
            rivals = {OURS: ours(case, stack), "stable-baselines3": theirs(case, stable_baselines3)}
            if case.agent == "ppo" and not case.explicit:  # SBX has no A2C.
                rivals["SBX"] = theirs(case, sbx)
            result = race(str(case), rivals, agree=lambda first, second: first == second, rounds=3)
        print(result.rates(case.steps))


if __name__ == "__main__":
    main()
