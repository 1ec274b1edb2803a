"""Many seeds at once, beside rejax and others: `python -m benchmarks.many_seeds [WORD ...]`.

Rivals have the same widths, activations, batches and updates per step, in float32. Times are the processor's,
over all threads. Ours is the whole call, from making the environments to the last row of metrics. A peer is
built and compiled beforehand and evaluates nothing, except from cold, which is a new process for both.
"""

import gc
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from benchmarks.peer_settings import speed_up, speed_up_jax
from benchmarks.timing import OURS, Race, seconds_per_call

WIDTH, ROUNDS, LR, WARMUP = 64, 3, 3e-4, 64
COPIES, ROLLOUT, EPOCHS, MINIBATCH = 8, 128, 4, 256
BUFFER = 2048  # rejax is at its best with a small one: with 16,384 steps its DQN takes 3.5 times as long.
BATCH = {"dqn": 32, "sac": 256}
# Rows that pass through a product of the two hidden layers, per step. A backward pass counts twice.
ROWS = {"ppo": 2 * (3 * EPOCHS + 1), "dqn": (1 + 3) * BATCH["dqn"] / 4, "sac": 16 * BATCH["sac"]}
LAKE, GRID = "FrozenLake8x8-v1", "MiniGrid-Empty-8x8-v0"
# Gymnax has no lake. Its DeepSea also shows one of 64 states, and costs as little to step.
IN_JAX = {LAKE: "DeepSea-bsuite"}

Train = Callable[[], object]


@dataclass(frozen=True)
class Case:
    """`goals` has the ratio to reach for each peer. `every` steps, a replay agent makes its `updates`."""

    agent: str
    env: str
    seeds: int
    steps: int
    goals: dict[str, float]
    as_model: bool = False
    is_cold: bool = False
    every: int = 1
    updates: int = 1

    def __str__(self) -> str:
        how = " model" * self.as_model + " cold" * self.is_cold
        return f"{self.agent} {self.env}{how}, {self.seeds} x {self.steps:,}"


CASES = (
    Case("ppo", LAKE, 16, 50 * 1024, {"rejax": 3}, as_model=True),
    Case("ppo", "CartPole-v1", 16, 50 * 1024, {"rejax": 1}),
    Case("ppo", "CartPole-v1", 16, 100 * 1024, {"rejax": 2}, is_cold=True),
    Case("ppo", "CartPole-v1", 1, 100 * 1024, {"rejax": 0.5}),
    Case("ppo", "CartPole-v1", 1, 100 * 1024, {"rejax": 3}, is_cold=True),
    Case("ppo", GRID, 1, 50 * 1024, {"stable-baselines3": 10}, as_model=True),
    Case("ppo", LAKE, 1, 100 * 1024, {"stable-baselines3": 10}),
    Case("dqn", "CartPole-v1", 16, 16_384, {"rejax": 1, "SBX": 2}, every=64, updates=16),
    Case("sac", "Pendulum-v1", 16, 1024, {"rejax": 1, "SBX": 2}, every=16, updates=16),
    Case("sac", "Pendulum-v1", 1, 4096, {"SBX": 1.5}, every=16, updates=16),
)


def simulator(name: str) -> Any:
    import gymnasium as gym

    if name != GRID:
        return gym.make(name)
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gym.make(name))


def ours(case: Case) -> Train:
    import deep
    import mdp_lab as ml

    env: Any = case.env
    options: dict[str, Any] = {"hidden": (WIDTH, WIDTH), "lr": LR, "anneal": False}
    if case.agent == "ppo":
        options |= {"n_envs": COPIES, "rollout": ROLLOUT, "epochs": EPOCHS, "minibatch": MINIBATCH}
    else:
        options |= {"batch": BATCH[case.agent], "warmup": WARMUP, "buffer": BUFFER}
        options |= {"train_every": case.every, "updates": case.updates}
    if case.agent == "dqn":
        options |= {"double": False, "epsilon": 0.05, "explore_steps": 1}
    if case.env == GRID:
        env, options["pictures"] = ml.from_simulator(partial(simulator, GRID)), "flat"
    elif case.as_model:
        env = ml.from_gym(env)
    return partial(deep.train_many, case.agent, env, case.steps, seeds=case.seeds, **options)


def by_rejax(case: Case) -> Train:
    import jax
    import rejax

    speed_up_jax()
    options: dict[str, Any] = {"env": IN_JAX.get(case.env, case.env), "learning_rate": LR}
    options |= {"total_timesteps": case.steps, "eval_freq": case.steps, "skip_initial_evaluation": True}
    options["agent_kwargs"] = {"activation": "tanh" if case.agent == "ppo" else "relu"}  # 64 x 64 by default.
    if case.agent == "ppo":
        options |= {"num_envs": COPIES, "num_steps": ROLLOUT, "num_epochs": EPOCHS, "max_grad_norm": 0.5}
        options["num_minibatches"] = COPIES * ROLLOUT // MINIBATCH
    else:  # It updates after every step of its copies, so it has a copy for each step between updates.
        options |= {"batch_size": BATCH[case.agent], "fill_buffer": WARMUP, "buffer_size": BUFFER}
        options |= {"num_envs": case.every // case.updates} | ({"ddqn": False} if case.agent == "dqn" else {})
    algorithm = rejax.get_algo(case.agent).create(**options).replace(eval_callback=lambda *_: 0)
    keys = jax.random.split(jax.random.PRNGKey(0), case.seeds)
    train = jax.jit(jax.vmap(algorithm.train) if case.seeds > 1 else lambda keys: algorithm.train(keys[0]))
    compiled = train.lower(keys).compile()

    def call() -> None:
        state, _ = jax.block_until_ready(compiled(keys))
        assert (state.global_step == case.steps).all()

    return call


def by_baselines(library: str, case: Case) -> Train:
    """One seed, since they take seed after seed."""
    from importlib import import_module

    from gymnasium.wrappers import FlattenObservation
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import Logger

    network = {"net_arch": [WIDTH, WIDTH], **speed_up(library)}
    options: dict[str, Any] = {"learning_rate": LR, "policy_kwargs": network}
    if case.agent == "ppo":
        options |= {"n_steps": ROLLOUT, "n_epochs": EPOCHS, "batch_size": MINIBATCH}
    else:
        options |= {"batch_size": BATCH[case.agent], "learning_starts": WARMUP, "buffer_size": BUFFER}
        options |= {"train_freq": case.every, "gradient_steps": case.updates}
    if case.agent == "dqn":
        options["exploration_initial_eps"] = 0.05
    flatten = FlattenObservation if case.env == GRID else None
    env = make_vec_env(
        partial(simulator, case.env), COPIES if case.agent == "ppo" else 1, wrapper_class=flatten
    )
    model = getattr(import_module(library), case.agent.upper())("MlpPolicy", env, device="cpu", **options)
    model.set_logger(Logger(None, []))
    model.learn(4 * WARMUP)
    return partial(model.learn, case.steps, reset_num_timesteps=False, log_interval=None)


RIVALS: dict[str, Callable[[Case], Train]] = {
    OURS: ours,
    "rejax": by_rejax,
    "SBX": partial(by_baselines, "sbx"),
    "stable-baselines3": partial(by_baselines, "stable_baselines3"),
}


def timer(rival: str, case: Case) -> Callable[[], float]:
    """Gives the seconds that the rival needs for the case. The slowest are timed on a part, and scaled."""
    if case.is_cold:
        command = [sys.executable, "-m", "benchmarks.many_seeds", "--once", rival, str(CASES.index(case))]
        return partial(_seconds, partial(subprocess.run, command, check=True))
    if rival in (OURS, "rejax"):
        return partial(_seconds, RIVALS[rival](case))
    part = replace(case, steps=min(case.steps, 4096))
    # Its warm-up is behind it, so it is charged only for as many steps as ours learns from.
    share = case.seeds * (case.steps - WARMUP * (case.agent != "ppo")) / part.steps
    train = RIVALS[rival](part)
    return lambda: share * _seconds(train)


def _seconds(call: Train) -> float:
    gc.collect()  # So that none pays for sweeping up after another.
    return seconds_per_call(call)


def limit(case: Case) -> float:
    """Steps per second, if nothing but the products of the hidden layers took time."""
    from benchmarks.arithmetic import seconds_per_row

    share = 64 / MINIBATCH if case.env == LAKE else 1  # Each state needs one row.
    return 1 / (seconds_per_row(MINIBATCH, WIDTH) * ROWS[case.agent] * share)


def main(words: list[str]) -> None:
    if words[:1] == ["--once"]:
        RIVALS[words[1]](CASES[int(words[2])])()
        return
    import torch

    torch.set_num_threads(1)
    ours(Case("ppo", LAKE, 2, 30_000, {}))()  # Loads our compiled loops.
    for case in (case for case in CASES if all(word in str(case) for word in words)):
        timers = {rival: timer(rival, case) for rival in (OURS, *case.goals)}
        seconds: dict[str, list[float]] = {rival: [] for rival in timers}
        for _ in range(ROUNDS):
            for rival, timed in timers.items():
                seconds[rival].append(timed())
        race = Race(str(case), seconds)
        print(race, f"| goals {case.goals}")
        print(f"{race.rates(case.seeds * case.steps)}; limit {limit(case):,.0f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
