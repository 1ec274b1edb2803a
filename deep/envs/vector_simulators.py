"""Stepping a vector environment, in any of Gymnasium's autoreset modes."""

from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from deep.actions.action_spaces import Actions
from deep.envs.masking import METHOD
from deep.envs.simulators import NO_CHOICE, Outcomes, Position
from deep.envs.spaces import Observations
from deep.envs.tasks import Task, Vector
from mdp_lab.arrays import Bools


class VectorSimulators:
    """`filler` marks the copies whose next step only resets them. Its row of the outcomes means nothing."""

    def __init__(self, task: Task) -> None:
        assert task.vector is not None
        self.name, self.size, self._is_lent = task.name, task.vector.size, task.vector.is_lent
        self.env, self._masking = task.vector.make(), task.masking
        self._observations, self._actions = (
            Observations(task.observation_space),
            Actions.of(task.action_space),
        )
        self._batched = batch_space(task.observation_space, self.size)
        declared = _declared_mode(self.env)
        self.mode, self._is_guess = AutoresetMode(declared or AutoresetMode.NEXT_STEP), declared is None
        self.filler: Bools = np.zeros(self.size, bool)

    @property
    def hides_last_masks(self) -> bool:
        """Whether a copy is reset before it can be asked for the mask at the end of its episode."""
        return self._masking.asks and self.mode is AutoresetMode.SAME_STEP

    def reset(self, seed: int | None = None) -> Position:
        observations, info = self.env.reset(seed=seed)
        if not isinstance(info, dict):
            raise ValueError(f"{self.name} must give its infos as one dict: leave out DictInfoToList")
        if len(info.get("env_id", self.filler)) < self.size:
            raise ValueError(f"{self.name} steps only some copies at a time: leave batch_size at num_envs")
        if seed is not None:
            self._masking.mention_unused(self.name, self._actions, info)
        self.filler = np.zeros(self.size, bool)
        return Position(self._encode(observations), self._legal(info, self.filler))

    def step(self, actions: NDArray[Any]) -> Outcomes:
        seen, rewards, terminated, truncated, info = self.env.step(self._actions.to_env(actions).copy())
        rewards, terminated = np.array(rewards, np.float64), np.array(terminated, bool)
        truncated = np.array(truncated, bool)
        ended = terminated | truncated
        if not np.isfinite(rewards).all():
            raise self._refusal(~np.isfinite(rewards), "the reward is not a finite number")
        following = current = self._encode(seen)
        is_reset = self.mode is AutoresetMode.SAME_STEP
        next_legal = legal = self._legal(info, np.zeros_like(ended) if is_reset else ended)
        if self.mode is AutoresetMode.NEXT_STEP:
            self._require_filler(rewards, ended, info)
            self.filler = ended
        elif ended.any() and is_reset:
            following, next_legal = self._finals(current, legal, ended, info)
        elif ended.any():
            seen, info = self.env.reset(options={"reset_mask": ended.copy()})
            current = following.copy()
            current[ended] = self._encode(seen)[ended]
            if legal is not None:
                legal = np.where(ended[:, None], self._masks(info, ~ended), legal)
        return Outcomes(rewards, following, terminated, truncated, current, next_legal, legal)

    def close(self) -> None:
        if not self._is_lent:
            self.env.close()

    def _require_filler(self, rewards: NDArray[Any], ended: Bools, info: dict[str, Any]) -> None:
        """A step that is dropped must look like filler. If the mode is known, a wrapper may pay for it."""
        real = self.filler & (ended | (rewards != 0) if self._is_guess else ended)
        if real.any() or "final_obs" in info:
            raise self._refusal(
                real | ended, 'it does not reset in the step after an episode: set metadata["autoreset_mode"]'
            )

    def _finals(
        self, current: NDArray[Any], legal: Bools | None, ended: Bools, info: dict[str, Any]
    ) -> tuple[NDArray[Any], Bools | None]:
        """The last observations and masks of episodes that have been reset already."""
        if "final_obs" not in info:
            raise self._refusal(ended, 'it resets in the same step, but gives no info["final_obs"]')
        following = current.copy()
        following[ended] = self._observations.encode_all(info["final_obs"][i] for i in np.flatnonzero(ended))
        if legal is None:
            return following, None
        last = np.ones_like(legal)
        if not self.hides_last_masks:
            with suppress(KeyError):  # A terminal state need not have one.
                last = self._actions.masks(info["final_info"]["action_mask"], self.size)
        last[~self._actions.has_choice(last)] = True
        return following, np.where(ended[:, None], last, legal)

    def _encode(self, batch: Any) -> NDArray[Any]:
        observations, space = self._observations, self._observations.space
        try:
            if isinstance(space, spaces.Box):
                encoded = observations.cast(batch).reshape(self.size, *observations.shape).copy()
            elif isinstance(space, spaces.Discrete):
                encoded = observations.checked(np.asarray(batch) - space.start)
            else:
                encoded = observations.encode_all(iterate(self._batched, batch))
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None
        if encoded.dtype.kind == "f" and not np.isfinite(encoded).all():
            raise self._refusal(~np.isfinite(encoded).all(1), "the observation is not finite")
        return encoded

    def _legal(self, info: dict[str, Any], idle: Bools) -> Bools | None:
        return self._masks(info, idle) if self._masking else None

    def _masks(self, info: dict[str, Any], idle: Bools) -> Bools:
        """The `idle` copies need no legal action, and are allowed all if they have none."""
        asked = _ask(self.env) if self._masking.asks else None
        if self._masking.reads_info and idle.all():
            info = {"action_mask": np.ones((self.size, self._actions.size), bool)} | info
        legal = self._masking.legal(self._actions, asked, info, self.size)
        if (stuck := ~self._actions.has_choice(legal)).any():
            if (stuck & ~idle).any():
                raise self._refusal(stuck & ~idle, NO_CHOICE)
            legal[stuck] = True
        return legal

    def _refusal(self, copies: Bools, problem: str) -> ValueError:
        return ValueError(f"{self.name} (copy {copies.argmax()}): {problem}")


def _declared_mode(env: Vector) -> Any:
    """Gymnasium's own classes share their metadata with others that were made from the same class."""
    if isinstance(core := env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
        return core.autoreset_mode
    return env.metadata.get("autoreset_mode")


def _ask(env: Any) -> Any:
    for layer in env, env.unwrapped:
        if hasattr(layer, METHOD):
            return layer.action_masks()
    return env.unwrapped.call(METHOD)
