"""The long learning runs: `python -m benchmarks.learning [NAME ...]`, all of them by default.

A seed passes if its final policy, acting deterministically, earns the goal on average over fresh episodes.
Each case's figures are kept in docs/results/, so the table and the picture also cover earlier runs.
`--report` trains nothing.
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from deep.agent import Agent
from deep.experience.collectors import task_of
from deep.training import start

DOCS = Path(__file__).parents[1] / "docs"
VERSION = 1
POINTS = 50
WINDOW = 20  # Training episodes behind each point of a curve.
TEST_EPISODES, TEST_SEED = 30, 1_000_000


@dataclass(frozen=True)
class Case:
    """`needed` of `seeds` must earn `goal`. With no goal, the case is only reported."""

    name: str
    agent: str
    env: str
    steps: int
    goal: float | None
    seeds: int = 5
    needed: int = 4
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return DOCS / "results" / f"{self.name}.json"


LONG = {"normalise_rewards": True, "anneal": True, "lr": 1e-3, "clip": 0.2, "rollout": 256}
PENDULUM = LONG | {"gamma": 0.95, "lam": 0.95}
LANDER = LONG | {"gamma": 0.999, "lam": 0.98, "n_envs": 16, "epochs": 4, "entropy": 0.01}
CHEETAH = LONG | {"normalise_observations": True, "gamma": 0.98, "lam": 0.92, "lr": 5e-4}
CASES = (
    Case("ppo-cartpole", "ppo", "CartPole-v1", 100_000, 475),
    Case("a2c-cartpole", "a2c", "CartPole-v1", 500_000, 475),
    Case("a3c-cartpole", "a3c", "CartPole-v1", 500_000, 475),
    Case("ppo-acrobot", "ppo", "Acrobot-v1", 300_000, -100),
    Case("ppo-pendulum", "ppo", "Pendulum-v1", 300_000, -200, 3, 2, PENDULUM),
    Case("ppo-lander", "ppo", "LunarLander-v3", 1_000_000, 200, 3, 2, LANDER),
    Case("ppo-cheetah", "ppo", "HalfCheetah-v5", 1_000_000, None, 1, 0, CHEETAH),
)


def run_seed(case: Case, seed: int) -> dict[str, Any]:
    rewards: list[float] = []
    steps, curve = [], []
    with start(case.agent, case.env, seed=seed, **case.options) as run:
        for report in run.advance(case.steps, every=case.steps // POINTS):
            rewards += [episode.reward for episode in report.episodes]
            if rewards:
                steps.append(report.steps)
                curve.append(round(float(np.mean(rewards[-WINDOW:])), 1))
        final = round(final_reward(run.agent), 1)
    print(f"{case.name}, seed {seed}: {final}", file=sys.stderr, flush=True)
    return {"seed": seed, "final": final, "steps": steps, "curve": curve}


def final_reward(agent: Agent) -> float:
    """Through Gymnasium and `agent.act` alone, as a user would measure it."""
    total = 0.0
    with task_of(agent).make() as env:
        for episode in range(TEST_EPISODES):
            observation, terminated, truncated = env.reset(seed=TEST_SEED + episode)[0], False, False
            while not (terminated or truncated):
                observation, reward, terminated, truncated, _ = env.step(agent.act(observation, True))
                total += float(reward)
    return total / TEST_EPISODES


def summarise(case: Case, runs: list[dict[str, Any]]) -> bool:
    """Print the case's row of a Markdown table, and return whether it passed."""
    finals = ", ".join(f"{run['final']:.0f}" for run in runs)
    passes = sum(case.goal is None or run["final"] >= case.goal for run in runs)
    verdict = "- | -" if case.goal is None else f"{case.goal:g} | {passes} of {len(runs)}"
    print(f"| `{case.name}` | {case.env} | {case.steps:,} | {finals} | {verdict} |")
    return passes >= case.needed


def draw(results: list[tuple[Case, list[dict[str, Any]]]], picture: str) -> None:
    from mdp_lab.plots import PALETTE, new_figure, save_figure

    columns = min(len(results), 4 if len(results) > 6 else 3)
    rows = -(-len(results) // columns)
    figure = new_figure(3.2 * columns, 2.6 * rows)
    for place, (case, runs) in enumerate(results, 1):
        axes = figure.add_subplot(rows, columns, place)
        for run in runs:
            axes.plot(np.divide(run["steps"], 1000), run["curve"], color=PALETTE[0], linewidth=1, alpha=0.7)
        if case.goal is not None:
            axes.axhline(case.goal, color="grey", linestyle="--", linewidth=1)
        axes.set(title=f"{case.agent} on {case.env}", xlabel="thousands of steps")
    figure.supylabel(f"reward per training episode (mean of {WINDOW})", fontsize="medium")
    save_figure(figure, DOCS / "images" / picture)


def main(
    names: Sequence[str] = (), cases: Sequence[Case] = CASES, picture: str = "learning.png"
) -> str | None:
    """Run the named cases, then report all that have results. Other tables of cases call this too."""
    known = [case.name for case in cases]
    if unknown := set(names) - {*known, "--report"}:
        return f"unknown case {', '.join(sorted(unknown))}; choose from {', '.join(known)}"
    for case in cases:
        if case.name in (names or known):
            runs = [run_seed(case, seed) for seed in range(case.seeds)]
            case.path.parent.mkdir(exist_ok=True)
            case.path.write_text(json.dumps({"version": VERSION, "runs": runs}) + "\n")
    results = [(case, json.loads(case.path.read_text())["runs"]) for case in cases if case.path.exists()]
    print("| Case | Environment | Steps | Final reward, by seed | Goal | Passed |\n|---|---|---|---|---|---|")
    missed = [case.name for case, runs in results if not summarise(case, runs)]
    if results:
        draw(results, picture)
    return f"missed: {', '.join(missed)}" if missed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
