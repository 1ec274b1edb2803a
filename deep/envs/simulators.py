"""The one place where environments are stepped and reset.

Gymnasium's vector environments are not used: by default they add a filler step after every episode.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deep.envs.learned_statistics import Statistics, statistics_of, teach
from deep.envs.resuming import Archivist
from deep.envs.spaces import Actions, Observations
from deep.envs.tasks import Task
from mdp_lab.arrays import Bools, Floats
from mdp_lab.envs.births import births_of
from mdp_lab.envs.object_kinds import Unsaveable
from mdp_lab.validation import shown


class Outcomes(NamedTuple):
    """One step of N environments. `observations` is `next_observations`, with ended episodes reset."""

    rewards: Floats
    next_observations: NDArray[Any]
    terminated: Bools
    truncated: Bools
    observations: NDArray[Any]


class Simulators:
    """One copy of a task's environment per seed. `first` is the number of the first copy, for messages."""

    def __init__(self, task: Task, seeds: Sequence[int], first: int = 0) -> None:
        self.name, self.seeds, self.first = task.name, seeds, first
        self.envs = [task.make() for _ in seeds]
        if len({id(env.unwrapped) for env in self.envs}) < len(seeds):
            raise ValueError(f"the function that makes {self.name} must make a new environment at each call")
        self._archivist = Archivist(task.make, births_of(self.envs))
        self._observations, self._actions = Observations(task.observation_space), Actions(task.action_space)
        self._current = np.zeros((len(seeds), *self._observations.shape), self._observations.dtype)
        self._steps = [0] * len(seeds)

    def reset(self, statistics: Statistics | None = None) -> NDArray[Any]:
        """Seed and start every copy, with what its wrappers had learned. Returns encoded observations."""
        for birth in self._archivist.births if statistics else ():
            teach(birth, statistics or {})
        for index, (env, seed) in enumerate(zip(self.envs, self.seeds, strict=True)):
            env.action_space.seed(seed)
            env.observation_space.seed(seed + 1)
            self._current[index] = self._encode(index, env.reset(seed=seed)[0])
        self._require_finite(self._current)
        return self._current

    def step(self, actions: NDArray[Any], active: Bools | None = None) -> Outcomes:
        """Step the `active` copies, all by default, with unit actions. The others' rows mean nothing."""
        envs, n = self.envs, len(self.envs)
        rewards, terminated, truncated = np.zeros(n), np.zeros(n, bool), np.zeros(n, bool)
        following = self._current.copy()
        decoded = self._actions.decode(actions)
        ended = []
        for index in range(n) if active is None else np.flatnonzero(active).tolist():
            observation, reward, stopped, cut, _ = envs[index].step(decoded[index])
            self._steps[index] += 1
            following[index] = self._encode(index, observation)
            try:
                finite = math.isfinite(reward)
            except TypeError:
                finite = False
            if not finite:
                raise self._refusal(index, f"the reward is {shown(reward)}, not a finite number", actions)
            rewards[index] = reward
            if stopped or cut:
                terminated[index], truncated[index] = stopped, cut
                ended.append(index)
        self._require_finite(following, actions)
        self._current = following
        if ended:
            self._current = following.copy()
            for index in ended:
                self._current[index] = self._encode(index, envs[index].reset()[0])
            self._require_finite(self._current)
        return Outcomes(rewards, following, terminated, truncated, self._current)

    def statistics(self) -> Statistics:
        """What the first copy's wrappers have learned."""
        return statistics_of(self._archivist.births[0])

    def snapshots(self) -> list[Any]:
        """Each copy's state, observation and steps."""
        return list(zip(self._archivist.save(), self._current, self._steps, strict=True))

    def restore(self, snapshots: Sequence[Any]) -> NDArray[Any] | Unsaveable:
        """Go back, and return the encoded observations. Or else say why not, and be of no further use."""
        if any(one is None for one in snapshots):  # Format version 1.
            return Unsaveable("its state was not saved")
        states, observations, steps = zip(*snapshots, strict=True)
        try:
            if isinstance(states[0], list):
                self._archivist.restore_version_1(states)
            else:
                self._archivist.restore(states)
        except Unsaveable as error:
            return error
        self._current, self._steps = np.array(observations), list(steps)
        return self._current

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _encode(self, index: int, observation: Any) -> Any:
        try:
            return self._observations.encode(observation)
        except ValueError as error:
            raise self._refusal(index, str(error)) from None

    def _require_finite(self, encoded: NDArray[Any], actions: NDArray[Any] | None = None) -> None:
        if not (self._observations.discrete or np.isfinite(encoded).all()):
            index, entry = np.argwhere(~np.isfinite(encoded))[0]
            raise self._refusal(
                index, f"entry {entry} of the observation is {encoded[index, entry]}", actions
            )

    def _refusal(self, index: int, problem: str, actions: NDArray[Any] | None = None) -> ValueError:
        if actions is not None and not np.isfinite(actions[index]).all():
            problem = "training diverged, and the action is not finite; try a lower lr"
        return ValueError(f"{self.name} (copy {self.first + index}), step {self._steps[index]}: {problem}")
