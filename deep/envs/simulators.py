"""Stepping and resetting copies of a single environment.

They are not put in a vector environment, which by default adds a filler step to each episode.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deep.actions.action_spaces import Actions
from deep.envs.learned_statistics import Statistics, statistics_of, teach
from deep.envs.resuming import Archivist
from deep.envs.spaces import Observations
from deep.envs.tasks import Task
from mdp_lab.arrays import Bools, Floats
from mdp_lab.envs.object_kinds import Unsaveable
from mdp_lab.validation import shown

NO_CHOICE = "the episode goes on, but its mask allows no action"


class Outcomes(NamedTuple):
    """One step of N environments. `observations` is `next_observations`, with ended episodes reset.

    So is `legal` to `next_legal`, where there are masks.
    """

    rewards: Floats
    next_observations: NDArray[Any]
    terminated: Bools
    truncated: Bools
    observations: NDArray[Any]
    next_legal: Bools | None = None
    legal: Bools | None = None


class Position(NamedTuple):
    """Where N environments stand: their encoded observations, and their masks if there are any."""

    observations: NDArray[Any]
    legal: Bools | None


class Simulators:
    """One copy of a task's environment per seed. `first` is the number of the first copy, for messages."""

    def __init__(self, task: Task, seeds: Sequence[int], first: int = 0) -> None:
        self.name, self.seeds, self.first = task.name, seeds, first
        self.envs = [task.make() for _ in seeds]
        if len({id(env.unwrapped) for env in self.envs}) < len(seeds):
            raise ValueError(f"the function that makes {self.name} must make a new environment at each call")
        self._observations, self._actions = (
            Observations(task.observation_space),
            Actions.of(task.action_space),
        )
        self._archivist = Archivist(task.make, self.envs, partial(task.masking.allowed, self._actions))
        self._current = np.zeros((len(seeds), *self._observations.shape), self._observations.dtype)
        self._steps, self._masking = [0] * len(seeds), task.masking
        self._legal = np.ones((len(seeds), self._actions.size), bool) if task.masking else None

    def reset(self, statistics: Statistics | None = None) -> Position:
        """Seed and start every copy, with what its wrappers had learned."""
        for birth in self._archivist.births if statistics else ():
            teach(birth, statistics or {})
        for index, (env, seed) in enumerate(zip(self.envs, self.seeds, strict=True)):
            env.action_space.seed(seed)
            env.observation_space.seed(seed + 1)
            info = self._begin(index, *env.reset(seed=seed))
        if not self.first:
            self._masking.mention_unused(self.name, self._actions, info)
        self._require_finite(self._current)
        self._require_choice()
        return Position(self._current, self._legal)

    def step(self, actions: NDArray[Any], active: Bools | None = None) -> Outcomes:
        """Step the `active` copies, all by default, with normalised actions. Other rows mean nothing."""
        envs, n = self.envs, len(self.envs)
        rewards, terminated, truncated = np.zeros(n), np.zeros(n, bool), np.zeros(n, bool)
        following = self._current.copy()
        next_legal = None if self._legal is None else self._legal.copy()
        decoded = self._actions.decode(actions)
        ended = []
        for index in range(n) if active is None else np.flatnonzero(active).tolist():
            observation, reward, stopped, cut, info = envs[index].step(decoded[index])
            self._steps[index] += 1
            following[index] = self._encode(index, observation)
            try:
                finite = math.isfinite(reward)
            except TypeError:
                finite = False
            if not finite:
                raise self._refusal(index, f"the reward is {shown(reward)}, not a finite number", actions)
            rewards[index] = reward
            if next_legal is not None:
                next_legal[index] = True if stopped else self._mask(index, info)
            if stopped or cut:
                terminated[index], truncated[index] = stopped, cut
                ended.append(index)
        self._require_finite(following, actions)
        self._current, self._legal = following, next_legal
        if ended:
            self._current = following.copy()
            if next_legal is not None:
                self._legal = next_legal.copy()
                next_legal[~self._actions.has_choice(next_legal)] = True  # An episode may end with no move.
            for index in ended:
                self._begin(index, *envs[index].reset())
            self._require_finite(self._current)
        self._require_choice()
        return Outcomes(rewards, following, terminated, truncated, self._current, next_legal, self._legal)

    def moved_to(self, position: Position, steps: int) -> Position:
        """Note where the copies stand, after that many steps that were taken for them."""
        (self._current, self._legal), self._steps = position, [count + steps for count in self._steps]
        return position

    def statistics(self) -> Statistics:
        """What the first copy's wrappers have learned."""
        return statistics_of(self._archivist.births[0])

    def snapshots(self) -> list[Any]:
        """Each copy's state, observation and steps, and its mask if there is one."""
        masks = () if self._legal is None else (self._legal,)
        return list(zip(self._archivist.save(), self._current, self._steps, *masks, strict=True))

    def restore(self, snapshots: Sequence[Any]) -> Position | Unsaveable:
        """Go back. Or else say why not, and be of no further use."""
        if any(one is None for one in snapshots):  # Format version 1.
            return Unsaveable("its state was not saved")
        states, observations, steps, *masks = zip(*snapshots, strict=True)
        if bool(masks) != bool(self._masking):
            return Unsaveable(f"its actions were {'' if masks else 'not '}masked until now")
        try:
            if isinstance(states[0], list):
                self._archivist.restore_version_1(states)
            else:
                self._archivist.restore(states)
        except Unsaveable as error:
            return error
        self._current, self._steps = self._observations.checked(observations), list(steps)
        self._legal = np.array(masks[0]) if masks else None
        return Position(self._current, self._legal)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _begin(self, index: int, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        self._current[index] = self._encode(index, observation)
        if self._legal is not None:
            self._legal[index] = self._mask(index, info)
        return info

    def _mask(self, index: int, info: dict[str, Any]) -> Bools:
        try:
            return self._masking.of(self.envs[index], self._actions, info)
        except ValueError as error:
            raise self._refusal(index, str(error)) from error

    def _require_choice(self) -> None:
        if self._legal is not None and not (has_choice := self._actions.has_choice(self._legal)).all():
            raise self._refusal(int(has_choice.argmin()), NO_CHOICE)

    def _encode(self, index: int, observation: Any) -> Any:
        try:
            return self._observations.encode(observation)
        except ValueError as error:
            raise self._refusal(index, str(error)) from None

    def _require_finite(self, encoded: NDArray[Any], actions: NDArray[Any] | None = None) -> None:
        if encoded.dtype.kind == "f" and np.count_nonzero(np.isfinite(encoded)) < encoded.size:
            index, entry = np.argwhere(~np.isfinite(encoded))[0]
            raise self._refusal(
                index, f"entry {entry} of the observation is {encoded[index, entry]}", actions
            )

    def _refusal(self, index: int, problem: str, actions: NDArray[Any] | None = None) -> ValueError:
        if actions is not None and not np.isfinite(actions[index]).all():
            problem = "training diverged, and the action is not finite; try a lower lr"
        return ValueError(f"{self.name} (copy {self.first + index}), step {self._steps[index]}: {problem}")
