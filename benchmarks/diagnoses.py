"""Whether PPO nears the optimum by default, or after one step of advice: `python -m benchmarks.diagnoses`.

Each seed trains with the defaults. One that falls short trains afresh with its diagnosis's options.
The exit status is 1 if fewer than 9 seeds in 10 get there on any task.
"""

import argparse
import sys
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import deep
import mdp_lab as ml
from deep.envs.tasks import EnvChoice
from mdp_lab.checking.check_report import CheckReport

STEPS = 500_000
GOAL = 0.9  # Of the optimal J.
NEEDED = 0.9  # Of the seeds.


def checked(env: EnvChoice, steps: int, seeds: Sequence[int], **options: Any) -> list[CheckReport]:
    return [deep.check(agent) for agent in deep.train_many("ppo", env, steps, seeds=seeds, **options)]


def share(report: CheckReport) -> float:
    return float(report.j / report.optimal_j)


def passes(env: EnvChoice, seeds: Sequence[int], first_steps: int) -> tuple[int, int]:
    """How many seeds pass with the defaults, and how many do once the others have followed their advice."""
    advised: defaultdict[tuple[tuple[str, Any], ...], list[int]] = defaultdict(list)
    for seed, report in zip(seeds, checked(env, first_steps, seeds), strict=True):
        print(f"seed {seed}: {share(report):.3f} of the optimum, {report.diagnosis.name}", flush=True)
        if share(report) < GOAL:
            advised[tuple(report.diagnosis.options.items())].append(seed)
    at_once = in_all = len(seeds) - sum(map(len, advised.values()))
    for options, group in advised.items():
        for seed, report in zip(group, checked(env, STEPS, group, **dict(options)), strict=True):
            print(f"seed {seed}: {share(report):.3f} with {dict(options)}", flush=True)
            in_all += share(report) >= GOAL
    return at_once, in_all


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", metavar="ENV", default=["Taxi", "FrozenLake8x8-v1"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=7100, help="the first seed")
    parser.add_argument("--check-at", type=int, default=STEPS, help="the steps of the run with defaults")
    parser.add_argument("--table", action="store_true", help="train on the table, which lacks Taxi's mask")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds, has_failed = range(given.first, given.first + given.seeds), False
    for name in given.envs:
        at_once, in_all = passes(ml.from_gym(name) if given.table else name, seeds, given.check_at)
        print(f"{name}: {at_once} of {len(seeds)} with the defaults, and {in_all} after advice", flush=True)
        has_failed |= in_all < NEEDED * len(seeds)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
