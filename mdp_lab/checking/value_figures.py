"""What a policy is worth and how wrong its critic is, on a table. Figures are worked out on first use."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.checking import noise
from mdp_lab.checking.aliasing import Views, best_blind_j, is_blind, pooled
from mdp_lab.checking.check_report import CheckReport
from mdp_lab.checking.critic import CriticError, Target, critic_error
from mdp_lab.checking.visits import MeanEpisode, mean_episode, rms, start_value, visit_shares
from mdp_lab.exact.chain import Chain
from mdp_lab.exact.control.optimum import optimal
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.values import Values
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_policy
from mdp_lab.model.sheets import by_shape
from mdp_lab.reporting.tabular import Sheet

Part = TypeVar("Part")


@dataclass(frozen=True, eq=False, repr=False)
class ValueFigures(CheckReport):
    """`target` is what the critic should equal, where that is not the policy's own V or Q."""

    truth: Values
    critic: Floats | None
    learning: noise.Learning
    target: Target | None = None

    def _sheets(self) -> dict[str, Sheet]:
        columns = {"truth": self.true_values, "weight": self.weights}
        if self.critic is not None:
            columns = {"critic": self.critic, "error": self.critic - self.true_values} | columns
        return super()._sheets() | by_shape(self.mdp, columns)

    @property
    def mdp(self) -> MDP:
        return self.truth.mdp

    @property
    def policy(self) -> Floats:
        return self.truth.policy

    @property
    def j(self) -> float:
        return self.truth.j

    @property
    def rmse(self) -> float:
        return np.nan if self.critic_error is None else self.critic_error.rmse

    @property
    def is_q(self) -> bool:
        return self.critic is not None and self.critic.ndim == 2

    @property
    def state_values(self) -> Floats:
        """What a critic that sees the state should equal."""
        return self.target.values if self.target else self.truth.finite.q if self.is_q else self.truth.v

    @cached_property
    def true_values(self) -> Floats:
        """What the critic should equal: with hidden state, the best function of the observation."""
        return self.as_seen(self.state_values)

    @cached_property
    def is_critic_blind(self) -> bool:
        """Whether some states look alike, and the critic does not tell them apart."""
        if self.critic is None or self.mdp.observed is None:
            return False
        return is_blind(self.mdp, self.mdp.observed.ids, self.critic)

    @cached_property
    def hidden_spread(self) -> float:
        """The RMS distance from a state's value to `true_values`, which no critic can remove."""
        return rms(self.state_values - self.true_values, self.weights)

    def as_seen(self, values: Floats) -> Floats:
        """The mean over the states that the critic cannot tell apart, as often as training meets each."""
        if not self.is_critic_blind:
            return values
        weights = self._steps, self.visits, np.ones(self.mdp.n_states)
        shaped = (each if values.ndim == 1 else each[:, None] * self.mdp.legal for each in weights)
        return pooled(self.mdp.observations.ids, values, *shaped)

    @cached_property
    def visits(self) -> Floats:
        """Each state's share of the discounted visits, [S]."""
        return visit_shares(self.truth)

    @cached_property
    def weights(self) -> Floats:
        """The same for each entry of the critic."""
        return self.visits[:, None] * self.policy if self.is_q else self.visits

    @cached_property
    def greedy_policy(self) -> Floats:
        return as_policy(self.mdp, self.policy.argmax(axis=1))

    @cached_property
    def greedy_j(self) -> float | None:
        return self._attempt("greedy J", lambda: start_value(self.mdp, self.greedy_policy))

    @cached_property
    def optimal_j(self) -> float | None:
        return None if self.best is None else self.best.j

    @cached_property
    def best(self) -> Values | None:
        """The optimum. It sees the state, whatever the agent sees."""
        return self._attempt("optimal J", lambda: optimal(self.mdp))

    @cached_property
    def blind_j(self) -> float | None:
        """With hidden state, the highest J that a search finds among policies of the observation."""
        ids = Views.of(self.mdp).ids
        if self.best is None or not is_blind(self.mdp, ids, self.policy):
            return None
        return best_blind_j(self.truth, self.best, ids)

    @cached_property
    def episode(self) -> MeanEpisode | None:
        return self._episode(self.policy)

    @cached_property
    def greedy_episode(self) -> MeanEpisode | None:
        return self._episode(self.greedy_policy)

    @cached_property
    def critic_error(self) -> CriticError | None:
        if self.critic is None:
            return None
        return critic_error(self.truth, self.critic, self.true_values, self.weights)

    @cached_property
    def batch_episodes(self) -> int:
        if self.learning.batch_steps is None:
            return self.learning.episodes
        length = self.episode.length if self.episode else self._steps.sum()
        return max(1, round(self.learning.batch_steps / length))

    @cached_property
    def _steps(self) -> Floats:
        """An episode's undiscounted visits, or its discounted ones if it may never end."""
        if self.episode is not None:
            return self.episode.visits
        with suppress(Unsolvable):
            steps = Chain(self.mdp, self.policy, 1.0).solve(self.mdp.initial, transpose=True)
            return np.where(self.visits > 0, steps.clip(0), 0)
        return finite_visits(self.truth) if self.mdp.gamma < 1 else 1e9 * self.visits

    def _episode(self, policy: Floats) -> MeanEpisode | None:
        if (limit := self.time_limit or (sys.maxsize if self.mdp.has_clock else None)) is None:
            return None
        return self._attempt("time limit", lambda: mean_episode(self.mdp, policy, limit))

    def _attempt(self, part: str, work: Callable[[], Part]) -> Part | None:
        try:
            return work()
        except (Unsolvable, TooLargeError) as error:
            self.left_out[part] = str(error)
            return None
