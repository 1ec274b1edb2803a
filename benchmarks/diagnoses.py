"""Whether PPO nears the optimum by default, or after one step of advice: `python -m benchmarks.diagnoses`.

Each seed trains with the defaults. One that falls short trains afresh with its diagnosis's options.
The exit status is 1 if fewer than 9 seeds in 10 get there on any task.
"""

import argparse
import sys
import warnings

import deep
import mdp_lab as ml

STEPS = 500_000
GOAL = 0.9  # Of the optimal J.
NEEDED = 0.9  # Of the seeds.


def shares_of_optimum(name: str, seed: int, first_steps: int) -> list[float]:
    """J over the optimal J: with the defaults, and then with the advice if they fall short."""
    env = (
        name if name.startswith("Taxi") else ml.from_gym(name)
    )  # Quicker, but it lacks Taxi's optional mask.
    report = deep.check(deep.train("ppo", env, first_steps, seed=seed))
    shares = [report.j / report.optimal_j]
    line = f"{name} seed {seed}: {shares[0]:.3f} of the optimum"
    if shares[0] < GOAL:
        found = report.diagnosis
        advised = deep.check(deep.train("ppo", env, STEPS, seed=seed, **found.options))
        shares.append(advised.j / report.optimal_j)
        line += f", {found.name}; with {found.options}, {shares[1]:.3f}"
    print(line, flush=True)
    return shares


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", metavar="ENV", default=["Taxi", "FrozenLake8x8-v1"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=3000, help="the first seed")
    parser.add_argument("--check-at", type=int, default=STEPS, help="the steps of the run with defaults")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds, has_failed = range(given.first, given.first + given.seeds), False
    for env in given.envs:
        runs = [shares_of_optimum(env, seed, given.check_at) for seed in seeds]
        at_once, in_all = (sum(shares[turn] >= GOAL for shares in runs) for turn in (0, -1))
        print(f"{env}: {at_once} of {len(runs)} with the defaults, and {in_all} after advice", flush=True)
        has_failed |= in_all < NEEDED * len(runs)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
