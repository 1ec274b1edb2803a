"""An environment that follows a script, so that each observation says all that is true of its step."""

from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

# Each episode's length, and whether it then terminates and is truncated. Environments start at other rows.
SCRIPT = (
    (3, True, False),
    (2, False, True),
    (4, True, True),
    (1, False, True),
    (1, True, False),
    (5, False, True),
    (2, True, False),
)
MARK = 7.0  # Ends every observation, so that an empty or rescaled one is not mistaken for a step.
Observation: TypeAlias = NDArray[np.float32]


class Moment(NamedTuple):
    """A point in the script: `step` steps into an episode. Its properties describe the step taken from it."""

    env: int
    episode: int
    step: int

    @classmethod
    def read(cls, observation: NDArray[Any]) -> "Moment | None":
        """None if no scripted environment could have given this observation."""
        place = observation[:3]
        is_scripted = (
            observation[4] == MARK and np.isfinite(place).all() and (place == np.abs(place.round())).all()
        )
        return cls(*map(int, place)) if is_scripted else None

    def observation(self, action: float = -1) -> Observation:
        return np.array([*self, action, MARK], np.float32)

    @property
    def length(self) -> int:
        return self._row[0]

    @property
    def reward(self) -> float:
        """Never 0, unlike its neighbours', and exact in float16."""
        return 1 + self.step + self.episode % 8 / 8 + self.env % 8 / 64

    @property
    def flags(self) -> tuple[bool, bool]:
        """(terminated, truncated)."""
        return self._row[1:] if self.step + 1 >= self.length else (False, False)

    @property
    def successor(self) -> "Moment":
        return self._replace(step=self.step + 1)

    @property
    def reset(self) -> "Moment":
        return Moment(self.env, self.episode + 1, 0)

    @property
    def following(self) -> "Moment":
        """Where the next real step starts."""
        return self.reset if any(self.flags) else self.successor

    @property
    def preceding(self) -> "Moment":
        """Where the last real step started."""
        if self.step:
            return self._replace(step=self.step - 1)
        earlier = self._replace(episode=self.episode - 1)
        return earlier._replace(step=earlier.length - 1)

    @property
    def _row(self) -> tuple[int, bool, bool]:
        return SCRIPT[(self.env + self.episode) % len(SCRIPT)]


class ScriptedEnv(gym.Env[Observation, Any]):
    """Observations are (environment, episode, step, the last discrete action, 7). Actions change no more.

    >>> env = ScriptedEnv()
    >>> env.reset()[0].tolist(), env.step(2)[0].tolist()
    ([0.0, 0.0, 0.0, -1.0, 7.0], [0.0, 0.0, 1.0, 2.0, 7.0])
    """

    def __init__(self, index: int = 0, action_space: gym.Space[Any] | None = None) -> None:
        self.observation_space = gym.spaces.Box(-1, 2**24, (5,), np.float32)
        self.action_space = gym.spaces.Discrete(4) if action_space is None else action_space
        self.moment = Moment(index, -1, 0)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.moment = self.moment.reset
        return self.moment.observation(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self.moment.episode < 0:
            raise gym.error.ResetNeeded("call reset before step")
        start, self.moment = self.moment, self.moment.successor
        is_recorded = isinstance(self.action_space, gym.spaces.Discrete) and self.action_space.start == 0
        observation = self.moment.observation(np.asarray(action).item() if is_recorded else -1)
        return observation, start.reward, *start.flags, {}
