"""Every batch of a few episodes, with its probability, so that a fitted critic has exact moments."""

from dataclasses import dataclass

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.batch import Batch
from mdp_lab.estimators import Estimator
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.mdp import MDP
from mdp_lab.prediction import fit_values
from mdp_lab.studies.cases import Case, random_case
from mdp_lab.transforms import with_clock

MOST_EPISODES = 100
MOST_STEPS = 20


@dataclass(frozen=True, eq=False)
class Batches:
    """Batch b has probability `chance[b]`. The other arrays have an entry for each step of each batch."""

    mdp: MDP
    chance: Floats
    owner: Ints
    rows: Ints
    time: Ints

    def fit(self, estimator: Estimator) -> Floats:
        """The table that each batch's own targets settle on, [batches, S].

        Each batch gets its own copy of the states, so that one fit serves them all.
        """
        mdp, rows, shift = self.mdp, self.rows, self.owner * self.mdp.n_states
        here, there, ends = mdp.state[rows] + shift, mdp.next_state[rows] + shift, mdp.terminated[rows]
        steps = Batch(here, mdp.action[rows], mdp.reward[rows], there, ends, np.zeros_like(ends))
        return fit_values(steps, len(self.chance) * mdp.n_states, estimator, mdp.gamma).reshape(
            -1, mdp.n_states
        )


def all_batches(case: Case, episodes: int) -> Batches:
    paths = _paths(case)
    table = np.full((len(paths), max(len(rows) for _, rows in paths)), -1)
    for padded, (_, rows) in zip(table, paths, strict=True):
        padded[: len(rows)] = rows
    picks = np.indices((len(paths),) * episodes).reshape(episodes, -1).T
    owner, episode, time = np.nonzero(table[picks] >= 0)
    chance = np.array([probability for probability, _ in paths])[picks].prod(axis=1)
    return Batches(case.mdp, chance, owner, table[picks[owner, episode], time], time)


def two_step_case(case: Case) -> Case:
    """A random model with few enough episodes to list: two states, actions and outcomes, and two steps."""
    drawn = random_case(case.rng(), states=2, actions=2, outcomes=2, gamma=case.mdp.gamma)
    policy = np.tile(drawn.policy, (2, 1))
    return Case(with_clock(drawn.mdp, 2), policy, np.zeros(len(policy)), policy)


def _paths(case: Case) -> list[tuple[float, tuple[int, ...]]]:
    """The probability and the rows of every episode."""
    mdp = case.mdp
    chance, offsets = case.policy.ravel()[mdp.pair] * mdp.probability, mdp.offsets[:: mdp.n_actions]
    going: list[tuple[int, float, tuple[int, ...]]] = [(s, p, ()) for s, p in enumerate(mdp.initial) if p]
    ended = []
    while going:
        state, probability, rows = going.pop()
        for row in offsets[state] + np.flatnonzero(chance[offsets[state] : offsets[state + 1]]):
            path = probability * chance[row], (*rows, row)
            if mdp.terminated[row]:
                ended.append(path)
            else:
                going.append((mdp.next_state[row], *path))
        if len(ended) + len(going) > MOST_EPISODES or len(rows) >= MOST_STEPS:
            raise TooLargeError(
                f"listing every batch needs a model with at most {MOST_EPISODES} different episodes, "
                f"of at most {MOST_STEPS} steps"
            )
    return ended
