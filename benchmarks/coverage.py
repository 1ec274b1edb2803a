"""How often sampled 95% intervals hold the truth: `python -m benchmarks.coverage [--checks N] [CASE ...]`.

Each simulator plays a model whose table the check cannot see. The run fails if any interval covers under 90%.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import deep
import mdp_lab as ml
from deep.checking.agent_check import curve_points
from tests.support import simulators

CHECKS, LEAST = 400, 0.9
Trial = Callable[[int], Iterator[tuple[str, float, float, float]]]  # seed -> (figure, low, truth, high)


def checked(simulator: simulators.Simulator, steps: int) -> Trial:
    agent = deep.train("ppo", simulator.make, steps, gamma=simulator.mdp.gamma)
    truths = simulator.truths(agent)

    def trial(seed: int) -> Iterator[tuple[str, float, float, float]]:
        found = deep.check(agent, seed=seed).intervals
        return ((name, found[name].low, truth, found[name].high) for name, truth in truths.items())

    return trial


def logged(simulator: simulators.Simulator, steps: int) -> Trial:
    agent = deep.train("ppo", simulator.make, steps, gamma=simulator.mdp.gamma)
    truths, points = simulator.truths(agent), curve_points(agent)

    def trial(seed: int) -> Iterator[tuple[str, float, float, float]]:
        agent.steps = seed  # Which seeds a logged point.
        row = points()
        for name in "j", "critic_rmse":
            low, high = row.get(f"sampled_{name}_low", -np.inf), row.get(f"sampled_{name}_high", np.inf)
            yield name, low, truths[name], high

    return trial


def compared(mdp: ml.MDP) -> Trial:
    policy = np.full((mdp.n_states, mdp.n_actions), 1 / mdp.n_actions)

    def trial(seed: int) -> Iterator[tuple[str, float, float, float]]:
        found = ml.compare_estimators(
            mdp, policy, estimators=[ml.MonteCarlo(), ml.GAE(0.9)], sample=200, seed=seed, gradients=False
        )
        for row in found.sampled_advantages:
            for name, x in ("mean", row.mean), ("variance", row.variance):
                yield f"{row.name} {name}", x.sampled - x.margin, x.exact, x.sampled + x.margin

    return trial


CASES: dict[str, Callable[[], Trial]] = {
    "lake": partial(checked, simulators.LAKE, 5_000),
    "blurred-lake": partial(checked, simulators.BLURRED_LAKE, 5_000),
    "jackpot": partial(checked, simulators.JACKPOT, 1_000),
    "hidden-coin": partial(checked, simulators.HIDDEN_COIN, 2_000),
    "walk": partial(checked, simulators.WALK, 2_000),
    "logged-lake": partial(logged, simulators.LAKE, 5_000),
    "logged-jackpot": partial(logged, simulators.JACKPOT, 1_000),
    "compared-lake": partial(compared, simulators.LAKE.mdp),
    "compared-jackpot": partial(compared, simulators.JACKPOT.mdp),
}


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--checks", type=int, default=CHECKS)
    given, failed = parser.parse_args(), []
    for case in given.cases or CASES:
        trial, covered, widths, truths = CASES[case](), Counter(), {}, {}
        start = time.process_time()
        for seed in range(given.checks):
            for name, low, truths[name], high in trial(seed):
                covered[name] += low <= truths[name] <= high
                widths.setdefault(name, []).append(high - low)
        print(f"{case}: {given.checks} checks, {(time.process_time() - start) / given.checks:.2f} s each")
        for name, truth in truths.items():
            share, width = covered[name] / given.checks, np.median(widths[name])
            print(
                f"  {name:24} covers {share:6.1%}   truth {truth:<10.3g} median width {width:.3g}", flush=True
            )
            if share < LEAST:
                failed.append(f"{case} {name}")
    return f"under {LEAST:.0%}: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
