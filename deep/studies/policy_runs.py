"""Train agents on small models, and follow the exact value of their policies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from deep.training.many_seeds import together
from deep.training.trainer import start
from mdp_lab.arrays import Floats
from mdp_lab.exact.control.optimum import optimal
from mdp_lab.exact.values import evaluate
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import uniform_policy
from mdp_lab.zoo.grids import gridworld

Result = TypeVar("Result")

SIDE, HOLES = 5, 3
CHECKS = 20
RATES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
HIDDEN, TIME_LIMIT = (32,), 100


@dataclass(frozen=True)
class Arm:
    """One side of a comparison: an agent, its options and the length of its runs."""

    label: str
    agent: str
    steps: int
    options: Mapping[str, Any]

    @property
    def checks(self) -> list[int]:
        """The steps at which a run is scored."""
        return [k * self.steps // CHECKS for k in range(1, CHECKS + 1)]


def random_maze(seed: int) -> MDP:
    """A slippery grid with a goal and a few holes at random, and a start anywhere on the floor."""
    marks = np.random.default_rng(seed).permutation(list(("G" + "H" * HOLES).ljust(SIDE * SIDE, ".")))
    return gridworld(["".join(row) for row in marks.reshape(SIDE, SIDE)], slip=0.2, gamma=0.9)


def learning_curve(arm: Arm, mdp: MDP, seed: int, lr: float) -> Floats:
    """The score at each of the arm's checks: the exact J, scaled so that uniform is 0 and optimal is 1."""
    worst, best = evaluate(mdp, uniform_policy(mdp)).j, optimal(mdp).j
    if best - worst <= 1e-9 * max(abs(best), abs(worst)):
        raise ValueError("the uniform policy is optimal already, so there is nothing to learn")
    values, limit = [], mdp.time_limit or TIME_LIMIT
    rates: dict[str, Any] = {"lr": lr, "critic_lr": None if arm.options.get("shared") else lr}
    with start(arm.agent, mdp, seed=seed, hidden=HIDDEN, time_limit=limit, **rates, **arm.options) as run:
        run.metrics = dict  # Nothing reads them.
        for steps in arm.checks:
            list(run.advance(steps, every=steps))
            values.append(evaluate(mdp, run.agent.probabilities()).j)
    return np.asarray((np.array(values) - worst) / (best - worst))


def learning_curves(arm: Arm, runs: Sequence[tuple[MDP, int, float]]) -> Floats:
    """`learning_curve` for each model, seed and rate: [runs, checks]."""
    return np.array(all_together([partial(learning_curve, arm, *run) for run in runs]))


def all_together(calls: Sequence[Callable[[], Result]]) -> list[Result]:
    """As `together`, but one run that fails spoils the experiment."""
    results = []
    for outcome in together(calls):
        if isinstance(outcome, Exception):
            raise outcome
        results.append(outcome)
    return results


def tuned_rate(arm: Arm, pilots: Sequence[tuple[MDP, int]]) -> float:
    """The rate with the best mean score on runs that are then thrown away, so that no arm is handicapped."""
    scores = learning_curves(arm, [(*pilot, lr) for lr in RATES for pilot in pilots]).reshape(len(RATES), -1)
    return RATES[int(scores.mean(axis=1).argmax())]


def worst_setback(curves: Floats) -> Floats:
    """The largest fall from an earlier score, for each curve.

    >>> worst_setback(np.array([[0, 0.75, 0.5, 0.25, 1]]))
    array([0.5])
    """
    falls: Floats = np.maximum.accumulate(curves, axis=1) - curves
    return np.asarray(falls.max(axis=1))
