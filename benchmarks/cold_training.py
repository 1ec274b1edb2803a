"""From a cold command to a trained agent, in a new process, with imports and compiling included.

All have the same networks, settings and steps: our defaults, for about as long as they take to solve the
task. SAC makes 16 updates a call, which is SBX's best. Ours and SBX read compiled code from their caches on
disk, and SBX's first run, which fills its cache, is shown too. The last episodes show that each one learned.
"""

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from typing import Any, NamedTuple

from benchmarks.peer_settings import speed_up
from benchmarks.timing import OURS, Race, seconds_per_call

SEEDS, RECENT, HIDDEN = range(2), 10, (64, 64)
PEERS = {"stable-baselines3": "stable_baselines3", "SBX": "sbx"}
FIRST_RUN = "SBX with nothing compiled yet"


class Task(NamedTuple):
    """`settings` has our name, the peers' name and the value of each."""

    env: str
    steps: int
    copies: int
    settings: list[tuple[str, str, Any]]


TASKS = {
    "ppo": Task(
        "CartPole-v1",
        30 * 1024,
        8,
        [
            ("rollout", "n_steps", 128),
            ("minibatch", "batch_size", 256),
            ("epochs", "n_epochs", 10),
            ("lr", "learning_rate", 2e-3),
            ("lam", "gae_lambda", 0.8),
            ("clip", "clip_range", 0.1),
        ],
    ),
    "sac": Task(
        "Pendulum-v1",
        5600,
        1,
        [
            ("batch", "batch_size", 128),
            ("lr", "learning_rate", 1e-3),
            ("tau", "tau", 0.02),
            ("warmup", "learning_starts", 500),
            ("train_every", "train_freq", 16),
            ("updates", "gradient_steps", 16),
        ],
    ),
}


def returns(library: str, agent: str, seed: int) -> list[float]:
    """Train, and give each episode's."""
    env, steps, copies, settings = TASKS[agent]
    if library == OURS:
        from deep.training import start

        options = {name: value for name, _, value in settings} | ({"n_envs": copies} if copies > 1 else {})
        with start(agent, env, seed=seed, hidden=HIDDEN, **options) as run:
            return [episode.reward for report in run.advance(steps) for episode in report.episodes]

    from stable_baselines3.common.env_util import make_vec_env

    options = {name: value for _, name, value in settings} | (
        {"ent_coef": "auto_0.2"} if agent == "sac" else {}
    )
    options["policy_kwargs"] = {"net_arch": list(HIDDEN), **speed_up(PEERS[library])}
    algorithm = getattr(importlib.import_module(PEERS[library]), agent.upper())
    model = algorithm("MlpPolicy", make_vec_env(env, copies, seed), seed=seed, device="cpu", **options)
    return [episode["r"] for episode in model.learn(steps, log_interval=None).ep_info_buffer]


def contest(agent: str, cache: str) -> None:
    cached = {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    means: dict[str, dict[int, str]] = {library: {} for library in (OURS, *PEERS)}

    def train(library: str, seed: int) -> None:
        command = [sys.executable, "-m", __spec__.name, library, agent, str(seed)]
        done = subprocess.run(command, env=os.environ | cached, stdout=subprocess.PIPE, text=True, check=True)
        means[library][seed] = done.stdout.split()[-1]

    train(OURS, 0)
    first = seconds_per_call(partial(train, "SBX", 0))
    seconds: dict[str, list[float]] = {library: [] for library in means}
    for seed in SEEDS:
        for library, times in seconds.items():
            if library != "stable-baselines3" or not times:  # It is the slowest by far.
                times.append(seconds_per_call(partial(train, library, seed)))
    print(Race(f"{agent} {TASKS[agent].env}, {TASKS[agent].steps:,} steps", seconds | {FIRST_RUN: [first]}))
    by_seed = (f"{library} {', '.join(found.values())}" for library, found in means.items())
    print(f"    the last {RECENT} episodes' mean, by seed:", "; ".join(by_seed), flush=True)


def main() -> None:
    for agent in TASKS:
        with tempfile.TemporaryDirectory() as cache:
            contest(agent, cache)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        print(round(statistics.fmean(returns(sys.argv[1], sys.argv[2], int(sys.argv[3]))[-RECENT:])))
