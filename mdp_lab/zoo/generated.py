"""Families of any size, for tests and benchmarks."""

import numpy as np

from mdp_lab.model.columns import check_size
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import fraction, whole_number
from mdp_lab.zoo.shorthand import from_axes


def chain(states: int = 10, slip: float = 0.0, gamma: float = 0.99) -> MDP:
    """A corridor that pays 1 on reaching its last state; a move is reversed with probability `slip`."""
    n, slip = whole_number(states, "states", least=2), fraction(slip, "slip")
    check_size(n, 2)
    state, action, slipped = np.ogrid[: n - 1, :2, :2]
    target = np.maximum(state + np.where(action != slipped, 1, -1), 0)
    columns = state, action, target, np.where(slipped, slip, 1 - slip), target == n - 1, target == n - 1
    return from_axes(columns, gamma=gamma, initial=0, action_names=["left", "right"], name="chain")


def cycle(states: int = 10, gamma: float = 0.99) -> MDP:
    """A one-way ring that pays 1 a lap and never ends."""
    n = whole_number(states, "states")
    check_size(n, 2)
    state, action = np.ogrid[:n, :2]
    columns = state, action, (state + action) % n, 1.0, state + action == n, False
    return from_axes(columns, gamma=gamma, initial=0, action_names=["stay", "advance"], name="cycle")


def random_model(
    states: int = 10,
    actions: int = 4,
    outcomes: int = 5,
    termination: float = 0.0,
    seed: int = 0,
    gamma: float = 0.99,
) -> MDP:
    """A sparse random graph with normal rewards; each row terminates with probability `termination`.

    Next states are uniform, with replacement, and each pair's probabilities are uniform on the simplex.
    """
    states, actions = whole_number(states, "states"), whole_number(actions, "actions")
    outcomes, termination = whole_number(outcomes, "outcomes"), fraction(termination, "termination")
    rows = states * actions * outcomes
    check_size(states, actions, rows)
    rng = np.random.default_rng(whole_number(seed, "seed", least=0))
    probability = rng.standard_exponential((states * actions, outcomes))
    probability /= probability.sum(axis=1, keepdims=True)
    return MDP.from_outcomes(
        np.repeat(np.arange(states, dtype=np.int32), actions * outcomes),
        np.tile(np.repeat(np.arange(actions, dtype=np.int32), outcomes), states),
        rng.integers(states, size=rows, dtype=np.int32),
        probability.ravel(),
        rng.standard_normal(rows),
        rng.random(rows) < termination if termination else False,
        gamma,
        name="random-model",
    )


MODELS = (chain, cycle, random_model)
