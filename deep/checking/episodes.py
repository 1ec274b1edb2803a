"""Whole episodes, played past the time limit: J, the logged return, and a return from every step."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from deep.checking.look_alikes import Tallies
from deep.checking.rollouts import Rollouts, Script, Trace
from deep.envs.tasks import Env
from mdp_lab.arrays import Floats
from mdp_lab.reporting.intervals import is_settled

LANE_EPISODES = 128
MOST_KEPT = 2**24  # Numbers, in all the different observations that are kept.
UNKEPT = -1


class Episode(NamedTuple):
    trace: Trace
    j: float
    sights: list[int]  # Each step's place in `Sights`.
    targets: list[float]


class Sights:
    """Numbers the different things that the critic was shown: observations, with the action if it is a Q."""

    def __init__(self, env: Env, is_q: bool) -> None:
        self.is_q, self.room = is_q, MOST_KEPT // gym.spaces.flatdim(env.observation_space)
        if isinstance(env.observation_space, gym.spaces.Discrete):
            self.room = MOST_KEPT
        self.places: dict[Hashable, int] = {}
        self.observations: list[Any] = []
        self.actions: list[Any] = []

    def place(self, observation: Any, action: Any) -> int:
        key = _key((observation, action) if self.is_q else observation)
        if (place := self.places.get(key, UNKEPT)) == UNKEPT and len(self.places) < self.room:
            place = self.places[key] = len(self.places)
            self.observations.append(copy.deepcopy(observation))
            self.actions.append(action)
        return place


@dataclass(frozen=True, eq=False)
class Episodes:
    """The same number from each lane. Arrays are [lanes, episodes]."""

    play: Rollouts
    played: list[list[Episode]]
    sights: Sights

    @property
    def flat(self) -> list[Episode]:
        return list(chain.from_iterable(self.played))

    @property
    def j(self) -> Floats:
        return np.array([[episode.j for episode in lane] for lane in self.played])

    @property
    def logged(self) -> Floats:
        steps = self.play.episode_steps
        return np.array([[sum(episode.trace.rewards[:steps]) for episode in lane] for lane in self.played])

    @property
    def cut_share(self) -> float:
        traces = (episode.trace for episode in self.flat)
        return float(np.mean([not t.terminated or len(t.rewards) > self.play.episode_steps for t in traces]))

    @property
    def largest(self) -> float:
        """The size of the largest return from any step."""
        return max(max(abs(episode.j), *map(abs, episode.targets)) for episode in self.flat)

    def guessed(self) -> tuple[float, float]:
        """The share of J, and of the visited states' values, that a truncation hides."""
        gamma = self.play.readout.gamma
        lengths = np.array([len(episode.targets) for episode in self.flat])
        left = gamma**lengths * np.array([episode.trace.guess is not None for episode in self.flat])
        visits = lengths if gamma == 1 else (1 - gamma**lengths) / (1 - gamma)
        return float(left.mean()), float(left @ lengths / visits.sum())

    def tallies(self) -> Tallies | None:
        """The critic's residuals, summed by what it was shown. None if little of that comes again."""
        play, sights = self.play, self.sights
        lane = np.repeat(np.arange(len(self.played)), [sum(len(e.sights) for e in x) for x in self.played])
        place = np.fromiter(chain.from_iterable(e.sights for e in self.flat), np.intp)
        if not place.size or (place == UNKEPT).any() or len(sights.places) > 0.7 * len(place):
            return None
        time = np.fromiter(chain.from_iterable(range(len(e.sights)) for e in self.flat), np.intp)
        targets = np.fromiter(chain.from_iterable(e.targets[: len(e.sights)] for e in self.flat), np.float64)
        if (critic := play.readout.estimate(sights.observations, sights.actions)) is None:
            return None
        tallies = Tallies(lane, place, critic, targets, play.readout.gamma**time, time < play.episode_steps)
        return tallies if tallies.unmatched < 0.7 else None


def play_episodes(play: Rollouts, effort: float, times: int) -> Episodes:
    readout = play.readout
    sights = Sights(play.envs[0], readout.is_q)
    # Every step that counts has a whole horizon after it.
    counted = max(play.horizon, play.episode_steps)
    steps = counted + play.horizon if play.fades == play.horizon else play.horizon

    def episode(env: Env) -> Script[Episode]:
        places: list[int] = []

        def watch(step: int, observation: Any, action: Any) -> None:
            if step < counted:
                places.append(sights.place(observation, action))

        # With Discrete actions the critic follows the policy itself, and "follow" adds its bonus.
        start = play.starts.reset(env, play.seed())
        if isinstance(env.action_space, gym.spaces.Discrete):
            trace = yield from play.play(env, start, "follow", steps, watch=watch)
        else:
            trace = yield from play.play(env, start, "sample", steps, watch=None if readout.is_q else watch)
        j = trace.guess or 0.0
        for reward in reversed(trace.rewards):
            j = reward + readout.gamma * j
        return Episode(trace, j, places, play.targets(trace))

    def is_enough(played: list[list[Episode]]) -> bool:
        so_far = Episodes(play, played, sights)
        tallies = so_far.tallies()
        return is_settled(so_far.j) and (tallies is None or tallies.unmatched < 0.05)

    return Episodes(play, play.repeat(episode, times, effort, is_enough), sights)


def greedy_returns(play: Rollouts, effort: float) -> Floats:
    """Undiscounted and within the limit, [lanes, episodes]."""

    def episode(env: Env) -> Script[float]:
        trace = yield from play.play(env, play.starts.reset(env, play.seed()), "greedy", play.episode_steps)
        return sum(trace.rewards)

    def is_enough(returns: list[list[float]]) -> bool:
        # A greedy policy's episodes are often all alike. The sampled ones then say what may be unseen.
        return np.ptp(returns) == 0 or is_settled(np.array(returns))

    return np.array(play.repeat(episode, LANE_EPISODES, effort, is_enough))


def _key(value: Any) -> Hashable:
    """Equal for equal observations, whichever types hold them."""
    if isinstance(value, np.ndarray):
        return hash((value.astype(np.float32) + 0).tobytes()) if value.ndim else value.item()
    if isinstance(value, tuple | list):
        return tuple(map(_key, value))
    if isinstance(value, dict):
        return frozenset((name, _key(part)) for name, part in value.items())
    key: Hashable = value
    return key
