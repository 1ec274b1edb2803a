"""An LQG system as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.lqg.system import LQG, double_integrator
from mdp_lab.validation import whole_number

TIME_LIMIT = 10  # Short, so that a bad policy cannot carry the state far before a reset.


class LQGEnv(gym.Env[Floats, Floats]):
    """Observations are the state, and actions are applied as given: both spaces are unbounded."""

    def __init__(self, system: LQG | None = None) -> None:
        self.system = system = system or double_integrator()
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (system.state_size,), np.float64)
        self.action_space = gym.spaces.Box(-np.inf, np.inf, (system.action_size,), np.float64)
        self.state: Floats = system.initial_mean
        self._start_root, self._noise_root = _root(system.initial_covariance), _root(system.noise)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.system.initial_mean + self._draw(self._start_root)
        return self.state.copy(), {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        system, state, action = self.system, self.state, np.asarray(action, float)
        if action.shape != (system.action_size,) or not np.isfinite(action).all():
            raise ValueError(f"action must be finite, with shape ({system.action_size},), got {action}")
        reward = -(state @ system.state_cost @ state + action @ system.action_cost @ action)
        self.state = system.dynamics @ state + system.control @ action + self._draw(self._noise_root)
        return self.state.copy(), float(reward), False, False, {}

    def _draw(self, root: Floats) -> Floats:
        return root @ self.np_random.standard_normal(len(root))


def to_gym(system: LQG, time_limit: int | None = TIME_LIMIT) -> gym.Env[Floats, Floats]:
    """The time limit only truncates: agents bootstrap there, and the exact values have no limit."""
    if time_limit is None:
        return LQGEnv(system)
    return gym.wrappers.TimeLimit(LQGEnv(system), whole_number(time_limit, "time_limit"))


def _root(covariance: Floats) -> Floats:
    """L with L L^T = covariance. Cholesky would refuse a singular one."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.sqrt(variances.clip(0)))


gym.register("LQG-v0", f"{__name__}:LQGEnv", max_episode_steps=TIME_LIMIT)
