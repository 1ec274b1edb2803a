"""Running statistics that put observations and rewards on a scale near 1."""

from typing import Any

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.estimators.scan import gae
from mdp_lab.sampling.batch import Batch

MOST_DEVIATIONS = 10  # A feature that has hardly moved yet must not swamp the rest when it does.
TINY = 1e-8


class Standardiser:
    """(x - mean) / std over all rows seen so far, merged batch by batch (Chan et al., 1979).

    >>> standardise = Standardiser(1)
    >>> standardise.update(np.array([[1.0], [5.0]]))
    >>> standardise(np.array([[7.0]], np.float32))
    array([[2.]], dtype=float32)
    """

    def __init__(self, size: int) -> None:
        self.load_state_dict({"count": 0, "mean": np.zeros(size), "variance": np.ones(size)})

    def __call__(self, rows: Floats) -> Floats:
        scaled: Floats = (rows - self.shift) * self.factor
        np.minimum(np.maximum(scaled, -MOST_DEVIATIONS, out=scaled), MOST_DEVIATIONS, out=scaled)
        return scaled

    def update(self, rows: Floats) -> None:
        rows = rows.reshape(-1, len(self.mean)).astype(np.float64)
        count = self.count + len(rows)
        share, gap = len(rows) / count, rows.mean(0) - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * rows.var(0)
        self.load_state_dict({"count": count, "mean": self.mean + share * gap, "variance": variance})

    def state_dict(self) -> dict[str, Any]:
        return {"count": self.count, "mean": self.mean, "variance": self.variance}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.count: int = state["count"]
        self.mean: Floats = state["mean"]
        self.variance: Floats = state["variance"]
        self.shift = self.mean.astype(np.float32)
        self.factor = ((self.variance + TINY) ** -0.5).astype(np.float32)


class ReturnScale:
    """The root mean square of the discounted reward gathered so far in each episode.

    Rewards are only divided by it, never shifted or clipped, so multiplying a value by it gives raw units.
    """

    def __init__(self, gamma: float) -> None:
        self.gamma = gamma
        self.count, self.mean_square = 0, 0.0
        self._gathered: dict[str, Floats] = {}

    @property
    def scale(self) -> float:
        return float(self.mean_square**0.5) or 1.0

    def update(self, batch: Batch, stream: int = 0) -> None:
        """Take in [T] or [T, N] steps that follow the last ones of the same `stream`."""
        rewards = np.array(batch.rewards, np.float64).reshape(len(batch.rewards), -1)
        ended = (batch.terminated | batch.truncated).reshape(rewards.shape)
        rewards[0] += self.gamma * self._gathered.get(str(stream), 0.0)
        # Reversed in time, the reward gathered so far is a return, and an episode's start is its end.
        started, zeros = np.roll(ended, 1, axis=0), np.zeros_like(rewards)
        gathered = gae(rewards[::-1], zeros, zeros, started[::-1], started[::-1], self.gamma, 1.0)
        self._gathered[str(stream)] = np.where(ended[-1], 0.0, gathered[0])
        self.count += gathered.size
        self.mean_square += (float(np.mean(gathered**2)) - self.mean_square) * gathered.size / self.count

    def state_dict(self) -> dict[str, Any]:
        return {"count": self.count, "mean_square": self.mean_square, "gathered": dict(self._gathered)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.count, self.mean_square = state["count"], state["mean_square"]
        self._gathered = dict(state["gathered"])
