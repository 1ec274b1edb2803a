"""Whether a diagnosis gets a stuck PPO to the optimum in one step: `python -m benchmarks.diagnoses`.

Each seed trains with the defaults. One that is told of a rare reward or a collapse trains again as advised.
"""

import argparse
import warnings

import deep

FIRST, SECOND = 100_000, 500_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", metavar="ENV", default=["Taxi-v4", "FrozenLake8x8-v1"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=100, help="the first seed")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for env in given.envs:
        for seed in range(given.first, given.first + given.seeds):
            report = deep.check(deep.train("ppo", env, FIRST, seed=seed))
            found = report.diagnosis
            line = f"{env} seed {seed}: J {report.j:.3g}, {found.name}"
            if found.name in ("rare-reward", "collapsed"):
                advised = deep.check(deep.train("ppo", env, SECOND, seed=seed, **found.options))
                line += f"; with {found.options}, J {advised.j:.3g} and greedy {advised.greedy_j:.3g}"
            print(f"{line}; the optimum is {report.optimal_j:.3g}", flush=True)


if __name__ == "__main__":
    main()
