"""Batches of a few episodes: all of them with their probabilities, or a sample if there are too many."""

from dataclasses import dataclass, replace

import numpy as np

from mdp_lab.arrays import Floats, Ints
from mdp_lab.estimators.descriptions import Estimator
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.model.mdp import MDP
from mdp_lab.model.transforms import with_clock
from mdp_lab.sampling.batch import Batch
from mdp_lab.sampling.prediction import fit_values
from mdp_lab.sampling.sampler import sample_episodes
from mdp_lab.studies.claim_cases import Case, random_case

MOST_EPISODES, MOST_STEPS = 100, 52  # Of a model whose episodes are listed.
NEGLIGIBLE = 1e-15  # The chance of a longer episode, if it is to be left out.
MOST_SAMPLED, CELLS, CUT = 8192, 2**19, 100  # Batches; batches x states; the steps of a sampled episode.


@dataclass(frozen=True, eq=False)
class Batches:
    """Batch b has weight `chance[b]`. Each step has its batch, `owner`, and its `time` in its episode."""

    mdp: MDP
    chance: Floats
    steps: Batch
    owner: Ints
    time: Ints
    is_sampled: bool = False

    def fit(self, estimator: Estimator) -> Floats:
        """The table that each batch's own targets settle on, [batches, S].

        Each batch gets its own copy of the states, so that one fit serves them all.
        """
        steps, states = self.steps, self.mdp.n_states
        shift = self.owner * states
        apart = replace(
            steps, observations=steps.observations + shift, next_observations=steps.next_observations + shift
        )
        return fit_values(apart, len(self.chance) * states, estimator, self.mdp.gamma).reshape(-1, states)


def batches_of(case: Case, episodes: int) -> Batches:
    try:
        return all_batches(case, episodes)
    except TooLargeError:
        return sampled_batches(case, episodes)


def all_batches(case: Case, episodes: int) -> Batches:
    paths = _paths(case)
    table = np.full((len(paths), max(len(rows) for _, rows in paths)), -1)
    for padded, (_, rows) in zip(table, paths, strict=True):
        padded[: len(rows)] = rows
    picks = np.indices((len(paths),) * episodes).reshape(episodes, -1).T
    owner, episode, time = np.nonzero(table[picks] >= 0)
    chance = np.array([probability for probability, _ in paths])[picks].prod(axis=1)
    return Batches(case.mdp, chance, steps_along(case.mdp, table[picks[owner, episode], time]), owner, time)


def sampled_batches(case: Case, episodes: int) -> Batches:
    """An even number of independent batches."""
    count = 2 * (min(MOST_SAMPLED, CELLS // case.mdp.n_states) // 2)
    drawn = sample_episodes(case.mdp, case.policy, count * episodes, seed=case.rng(), time_limit=CUT)
    episode = np.repeat(np.arange(count * episodes), drawn.lengths)
    time = np.arange(len(episode)) - drawn.starts[episode]
    return Batches(case.mdp, np.full(count, 1 / count), drawn, episode // episodes, time, is_sampled=True)


def steps_along(mdp: MDP, rows: Ints) -> Batch:
    ends = mdp.terminated[rows]
    return Batch(
        mdp.state[rows], mdp.action[rows], mdp.reward[rows], mdp.next_state[rows], ends, np.zeros_like(ends)
    )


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
        if len(rows) == MOST_STEPS - 1 and probability < NEGLIGIBLE:
            continue
        for row in offsets[state] + np.flatnonzero(chance[offsets[state] : offsets[state + 1]]):
            path = probability * chance[row], (*rows, row)
            if mdp.terminated[row]:
                ended.append(path)
            else:
                going.append((mdp.next_state[row], *path))
        if len(ended) + len(going) > MOST_EPISODES or len(rows) >= MOST_STEPS:
            raise TooLargeError("there are too many episodes to list")
    return ended
