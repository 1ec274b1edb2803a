"""Steps per second of the replay agents, beside stable-baselines3 and SBX, once all three are warm.

Every rival has ReLU networks of the same widths, Adam, and the same batches and updates per step. Their
random streams differ, so what must agree is the work: steps, updates and weights. Each case runs with one
update a call and with 16, which SBX compiles into one loop. A peer's ratio is that of its quicker schedule,
with ours on the same one. The limit counts only the products between the hidden layers, by our quickest
kernel.
"""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import sbx
import stable_baselines3
import torch
from jax.tree_util import tree_leaves
from stable_baselines3.common.logger import Logger

from benchmarks.arithmetic import seconds_per_row
from benchmarks.peer_settings import speed_up
from benchmarks.timing import OURS, Race, race
from deep.training import start

Work = tuple[int, int, int]  # Steps, updates, and weights in the actor and critics.
WARMUP, BUFFER, LR, TAU = 64, 100_000, 3e-4, 0.005
UPDATES_A_CALL = 1, 16
# A forward pass is one product, and a backward pass one for the inputs and one for the weights.
PRODUCTS = {
    "sac": (1 + 2) + 2 * 3 + (3 + 2 * 2),  # The target, the critics, and the actor through both critics.
    "td3": (1 + 2) + 2 * 3 + (3 + 2) / 2,  # The actor goes through one critic, in every other update.
    "ddpg": (1 + 1) + 3 + (3 + 2),
    "dqn": 1 + 3,
}


@dataclass(frozen=True)
class Case:
    agent: str
    env: str
    width: int
    batch: int
    steps: int
    steps_per_update: int = 1
    updates: int = 1  # In one call.

    @property
    def train_every(self) -> int:
        return self.steps_per_update * self.updates

    def __str__(self) -> str:
        return (
            f"{self.agent} {self.env}, {self.width} x {self.width}, batch {self.batch}, {self.updates} a call"
        )


CASES = (
    Case("sac", "Pendulum-v1", 64, 256, 160),
    Case("td3", "Pendulum-v1", 64, 256, 160),
    Case("ddpg", "Pendulum-v1", 64, 256, 160),
    Case("dqn", "CartPole-v1", 64, 32, 1024, steps_per_update=4),
    Case("td3", "Pendulum-v1", 256, 256, 32),
    Case("sac", "HalfCheetah-v5", 256, 256, 32),
    Case("dqn", "CartPole-v1", 256, 64, 512, steps_per_update=4),
)


def ours(case: Case, stack: ExitStack, bfloat16: bool = False) -> Callable[[], Work]:
    options: dict[str, Any] = {"hidden": (case.width, case.width), "batch": case.batch, "lr": LR, "tau": TAU}
    options |= {"warmup": WARMUP, "buffer": BUFFER, "train_every": case.train_every, "updates": case.updates}
    if case.agent == "dqn":  # The others have plain DQN, with a periodic copy.
        options |= {"double": False, "tau": 1, "target_every": 250, "epsilon": 0.05, "explore_steps": 1}
        options["anneal"] = False
    run = stack.enter_context(start(case.agent, case.env, bfloat16=bfloat16, **options))
    weights = sum(part.numel() for part in run.agent.networks.parameters() if part.ndim)

    def train() -> Work:
        steps, updates = run.agent.steps, run.agent.updates
        *_, last = run.advance(steps + case.steps)
        return last.steps - steps, last.updates - updates, weights

    return train


def theirs(case: Case, library: Any) -> Callable[[], Work]:
    options: dict[str, Any] = {"batch_size": case.batch, "learning_rate": LR, "tau": TAU}
    options |= {"learning_starts": WARMUP, "buffer_size": BUFFER, "train_freq": case.train_every}
    options["gradient_steps"] = case.updates
    network: dict[str, Any] = {"net_arch": [case.width, case.width], **speed_up(library.__name__)}
    if case.agent == "dqn":
        options |= {"tau": 1, "target_update_interval": 1000, "exploration_initial_eps": 0.05}
    model = getattr(library, case.agent.upper())(
        "MlpPolicy", case.env, policy_kwargs=network, seed=0, device="cpu", **options
    )
    model.set_logger(Logger(None, []))
    policy = model.policy
    if library is sbx:
        states = [policy.qf_state] + ([] if case.agent == "dqn" else [policy.actor_state])
        weights = sum(leaf.size for leaf in tree_leaves([state.params for state in states]))
    else:
        weights = sum(part.numel() for name, part in policy.named_parameters() if "target" not in name)

    def train() -> Work:
        steps, updates = model.num_timesteps, model._n_updates
        model.learn(case.steps, reset_num_timesteps=False, log_interval=None)
        return model.num_timesteps - steps, model._n_updates - updates, weights

    return train


def limit(case: Case) -> float:
    """Steps per second, if nothing but the products took time."""
    seconds = case.batch * seconds_per_row(case.batch, case.width)
    return case.steps_per_update / (seconds * PRODUCTS[case.agent])


def contest(case: Case) -> Race:
    with ExitStack() as stack:
        rivals = {OURS: ours(case, stack), "stable-baselines3": theirs(case, stable_baselines3)}
        rivals["SBX"] = theirs(case, sbx)
        return warm_race(case, rivals)


def precisions(case: Case) -> Race:
    with ExitStack() as stack:
        return warm_race(case, {OURS: ours(case, stack, bfloat16=True), "in float32": ours(case, stack)})


def warm_race(case: Case, rivals: dict[str, Callable[[], Work]]) -> Race:
    for train in rivals.values():  # Past the warm-up, which learns nothing.
        for _ in range(WARMUP // case.steps + 1):
            train()
    return race(str(case), rivals, agree=lambda first, second: first == second, rounds=3)


def main() -> None:
    torch.set_num_threads(1)
    for case in CASES:
        races = {updates: contest(replace(case, updates=updates)) for updates in UPDATES_A_CALL}
        for peer in "stable-baselines3", "SBX":
            _, updates = min((statistics.median(one.seconds[peer]), key) for key, one in races.items())
            best = races[updates]
            ratio = statistics.median(best.ratios(peer))
            print(f"    {peer} at its best, {updates} a call: {ratio:.3g}x{best.rates(case.steps)}")
        print(f"    limit {limit(case):,.0f}")
    print("With bfloat16:")
    for width in 256, 512:
        precisions(Case("sac", "Pendulum-v1", width, 256, 32))


if __name__ == "__main__":
    main()
