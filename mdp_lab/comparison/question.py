"""What a comparison is about, and how its estimators run on sampled episodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints
from mdp_lab.checking.callables import critic_table
from mdp_lab.estimators.descriptions import Estimator
from mdp_lab.estimators.scan import estimate
from mdp_lab.exact.bellman import backup
from mdp_lab.exact.terms import Setting
from mdp_lab.sampling.sampler import Episodes


@dataclass(frozen=True, eq=False)
class Question:
    """The critic is held both as `v` and as `q`, so that every estimator can use it."""

    setting: Setting
    v: Floats
    q: Floats
    episodes: int
    rollout: int | None
    discount_visits: bool

    @property
    def behaviour(self) -> Floats | None:
        return None if self.setting.on_policy else self.setting.behaviour

    @property
    def gradient_options(self) -> dict[str, Any]:
        return {"discount_visits": self.discount_visits, "rollout": self.rollout}

    def critic(self, estimator: Estimator) -> Floats:
        return self.q if estimator.q_critic else self.v


def both_critics(setting: Setting, critic: Any) -> tuple[Floats, Floats]:
    """V is the policy's mean of a Q critic, and Q is one exact step ahead of a V critic."""
    table = setting.truth.v if critic is None else critic_table(setting.mdp, critic)
    if table.ndim == 1:
        return table, backup(setting.mdp, table)
    return (setting.policy * table).sum(axis=1), table


@dataclass(frozen=True, eq=False)
class Play:
    """Sampled episodes. Every array here has one entry per step."""

    question: Question
    batch: Episodes
    rng: np.random.Generator

    @cached_property
    def episode(self) -> Ints:
        return np.repeat(np.arange(len(self.batch.starts)), self.batch.lengths)

    @cached_property
    def time(self) -> Ints:
        return np.arange(len(self.episode)) - self.batch.starts[self.episode]

    @cached_property
    def cut(self) -> Bools | bool:
        """The last step of each rollout. Every episode starts at a random place in one."""
        rollout = self.question.rollout
        if rollout is None:
            return False
        places = self.rng.integers(rollout, size=len(self.batch.starts))[self.episode]
        return np.asarray((self.time + places) % rollout == 0)

    @cached_property
    def discounts(self) -> Floats:
        powers: Floats = self.question.setting.mdp.gamma ** np.arange(self.batch.lengths.max())
        return powers[self.time]

    @property
    def kappa(self) -> Floats | float:
        return self.discounts if self.question.discount_visits else 1.0

    @cached_property
    def ratios(self) -> Floats:
        return self.at(self.question.setting.ratio)

    def at(self, table: Floats) -> Floats:
        states = self.batch.observations
        entries: Floats = table[states] if table.ndim == 1 else table[states, self.batch.actions]
        return entries

    def estimate(
        self, estimator: Estimator, critic: Floats, cut: Bools | bool = False, *, weighted: bool = False
    ) -> Floats:
        batch, setting = self.batch, self.question.setting
        v = critic if critic.ndim == 1 else (setting.policy * critic).sum(axis=1)
        steps = batch.rewards, self.at(critic), v[batch.next_observations], batch.terminated
        ratios = None if setting.on_policy else self.ratios
        estimates: Floats = estimate(
            estimator,
            *steps,
            batch.truncated | cut,
            setting.mdp.gamma,
            ratios,
            states=batch.observations,
            next_states=batch.next_observations,
            weighted=weighted,
        )
        return estimates
