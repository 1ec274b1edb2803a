"""From a cold command to a solved task, imports and compiling included, over 5 seeds.

Each run is a new process that stops once its last 10 training episodes average the goal. Ours has its
defaults, and the peers have rl-baselines3-zoo's tuned settings: the task is equal, and the work is not.
"""

import importlib
import statistics
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterable

from benchmarks.timing import OURS, Race

SEEDS, RECENT = range(5), 10
TASKS = {"CartPole-v1": ("ppo", 475, 100_000), "Pendulum-v1": ("sac", -200, 20_000)}
PEERS = {"stable-baselines3": "stable_baselines3", "SBX": "sbx"}


def tuned(env: str) -> tuple[int, dict[str, object]]:
    """The number of environments, and the model's keywords."""
    if env == "Pendulum-v1":
        return 1, {"learning_rate": 1e-3}
    schedules = {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}
    return 8, {
        "n_steps": 32,
        "batch_size": 256,
        "n_epochs": 20,
        "gamma": 0.98,
        "gae_lambda": 0.8,
        **schedules,
    }


def solve(library: str, env: str, seed: int) -> bool:
    agent, goal, most_steps = TASKS[env]
    recent: deque[float] = deque(maxlen=RECENT)

    def is_solved(returns: Iterable[float] = ()) -> bool:
        recent.extend(returns)
        return len(recent) == RECENT and statistics.fmean(recent) >= goal

    if library == OURS:
        from deep.training import start

        with start(agent, env, seed=seed) as run:
            reports = run.advance(most_steps, every=1)
            return any(is_solved(episode.reward for episode in report.episodes) for report in reports)

    from stable_baselines3.common.env_util import make_vec_env

    def keep_going(scope: dict, _: dict) -> bool:
        return not is_solved(info["episode"]["r"] for info in scope["infos"] if "episode" in info)

    n_envs, options = tuned(env)
    algorithm = getattr(importlib.import_module(PEERS[library]), agent.upper())
    algorithm("MlpPolicy", make_vec_env(env, n_envs, seed), seed=seed, **options).learn(
        most_steps, keep_going
    )
    return is_solved()


def main() -> None:
    for env, (agent, goal, _) in TASKS.items():
        seconds: dict[str, list[float]] = {library: [] for library in (OURS, *PEERS)}
        for seed in SEEDS:
            for library, times in seconds.items():
                start = time.perf_counter()
                command = [sys.executable, "-m", __spec__.name, library, env, str(seed)]
                verdict = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
                times.append(time.perf_counter() - start)
                if verdict.split()[-1] != "solved":
                    print(f"    {library}, seed {seed}: not solved; its time is that of the whole run")
        print(Race(f"{agent} to {goal} on {env}", seconds))
        for library, times in seconds.items():
            print(f"    {library}, seconds by seed:", ", ".join(f"{each:.1f}" for each in times), flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        print("solved" if solve(sys.argv[1], sys.argv[2], int(sys.argv[3])) else "unsolved")
