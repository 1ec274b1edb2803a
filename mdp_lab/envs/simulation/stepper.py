"""All that can follow a reset, or an action in a state, with exact probabilities."""

import copy
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from mdp_lab.envs.fidelity import NoTableError
from mdp_lab.envs.kind_lookup import NUMPY_ATOMS
from mdp_lab.envs.simulation.action_menu import ActionMenu
from mdp_lab.envs.simulation.branching import Script, Unfollowable, distribution, run
from mdp_lab.envs.simulation.lazy_draws import CONTINUOUS, Draw
from mdp_lab.envs.simulation.live_state import LiveState, State
from mdp_lab.envs.simulation.many_times import NoClock, Timed, Times
from mdp_lab.envs.simulation.surroundings import UNREACHED, Surroundings
from mdp_lab.envs.special_kinds import CHANCE
from mdp_lab.model.observations import key_of

REPEATS = 24  # Of a reset with the same draws, which must give the same start.


class Situation(NamedTuple):
    """A state in which the agent acts. `key` is the state itself, or what the user's `state=` says."""

    key: Hashable
    state: State
    legal: tuple[int, ...]


class Outcome(NamedTuple):
    """`then` is None if the episode is over. A reward that depends on the time is its bytes at every time."""

    then: Situation | None
    observation: int
    reward: float | bytes = 0.0
    truncated: bool = False


@dataclass(frozen=True)
class Clock:
    """For each attribute that keeps time: its place, and its values before and after a step at each time."""

    hands: list[tuple[int, Timed, Any]]
    horizon: int


class Stepper:
    def __init__(
        self,
        env: gym.Env[Any, Any],
        describe: Callable[[Any], Any] | None,
        use_info: bool,
        cleanup: ExitStack,
    ) -> None:
        self.env, self.describe, self.menu = env, describe, ActionMenu(env, use_info)
        self.script, self.times = Script(), Times()
        self.outside = Surroundings(env, self.script)
        self.live = LiveState(env, self.outside, cleanup)
        self.clock: Clock | None = None
        self.observations: list[Any] = []
        self._numbers: dict[Hashable, int] = {}

    def starts(self) -> dict[Outcome, float]:
        """Call it with the surroundings scripted."""
        first = run(self.script, self.reset)
        if any(run(self.script, self.reset, first.path) != first for _ in range(REPEATS)):
            raise Unfollowable(UNREACHED)
        return distribution(self.script, self.reset)

    def seeded_starts(self, seeds: Sequence[int]) -> dict[Outcome, float]:
        return {start: n / len(seeds) for start, n in Counter(map(self.reset, seeds)).items()}

    def reset(self, seed: int | None = None) -> Outcome:
        self.live.put_back(scripted=seed is None)
        if seed is not None:
            seed_all(self.outside.generators, seed)
        observation, info = self.env.reset(seed=seed)
        return Outcome(self._situation(info), self._number(observation))

    def outcomes(self, state: State, action: int) -> dict[Outcome, float]:
        return distribution(self.script, lambda: self.step(state, action))

    def step(self, state: State, action: int) -> Outcome:
        self.live.restore(state)
        for place, before, _ in self.clock.hands if self.clock else ():
            self.live.put(place, before)
        try:
            observation, reward, terminated, truncated, info = self.env.step(self.menu[action])
        except Exception:
            self.live.blame_tallies()
            raise
        seen = self._number(observation)
        reward = reward.values.astype(float).tobytes() if type(reward) is Timed else _number(reward)
        if terminated or truncated:
            self.live.check_quickly()
            return Outcome(None, seen, reward, not terminated)
        return Outcome(self._situation(info), seen, reward)

    def _situation(self, info: dict[str, Any]) -> Situation:
        legal = self.menu.legal(info)
        for place, _, after in self.clock.hands if self.clock else ():
            now = self.live.take(place)
            if type(now) is not Timed or (now.values is not after and (now.values != after).any()):
                raise NoClock
        state = self.live.save()
        return Situation(state if self.describe is None else self.description(), state, legal)

    def description(self) -> Hashable:
        assert self.describe is not None
        try:
            try:
                return _hashable(self.describe(self.env))
            except AttributeError:  # Gymnasium's wrappers do not pass attributes on.
                return _hashable(self.describe(self.env.unwrapped))
        except Exception as error:
            raise NoTableError(f"state= failed with {type(error).__name__}: {error}") from error

    def _number(self, observation: Any) -> int:
        if type(observation) in NUMPY_ATOMS:
            observation = observation.item()
        try:
            key = key_of(observation)
        except ValueError:
            _refuse_symbols(observation)
            raise
        if (number := self._numbers.setdefault(key, len(self.observations))) == len(self.observations):
            self.observations.append(copy.deepcopy(observation))
        return number


def seed_all(generators: Sequence[Any], seed: int) -> None:
    """Each gets a stream of its own."""
    streams = np.random.SeedSequence([seed, 1]).generate_state(len(generators)).tolist()
    for generator, stream in zip(generators, streams, strict=True):
        CHANCE.seed(generator, stream)


def _number(reward: Any) -> float:
    return float(reward.item() if isinstance(reward, np.ndarray) else reward)


def _hashable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return frozenset((key, _hashable(part)) for key, part in value.items())
    if isinstance(value, tuple | list) or type(value).__name__ == "deque":
        return tuple(map(_hashable, value))
    if isinstance(value, set):
        return frozenset(value)
    if not isinstance(value, Hashable) or (value is not None and type(value).__hash__ is object.__hash__):
        raise TypeError(f"it must give numbers, text, arrays or tuples, not a {type(value).__name__}")
    return value


def _refuse_symbols(value: Any) -> None:
    if isinstance(value, Draw):
        raise Unfollowable(CONTINUOUS)
    if isinstance(value, Timed):
        raise NoClock
    if isinstance(value, np.ndarray):
        value = value.tolist()
    for part in (
        value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else ()
    ):
        _refuse_symbols(part)
