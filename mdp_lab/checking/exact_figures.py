"""The figures of a check on a table. Each is worked out when it is first read, so `rmse` alone is cheap."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.checking import noise
from mdp_lab.checking.check_report import CheckReport
from mdp_lab.checking.critic import CriticError, ExplainedVariance, Target, critic_error, explained_variance
from mdp_lab.checking.faulty_critics import Fault, one_step_faults, truncation_faults
from mdp_lab.checking.lesson import Lesson, entropy_bonus
from mdp_lab.checking.suspects import CLOSE, Suspect, find_suspects, is_right
from mdp_lab.checking.visits import MeanEpisode, mean_episode, start_value, visit_shares
from mdp_lab.exact.control.optimum import optimal
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.values import Values
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_policy

Part = TypeVar("Part")


@dataclass(frozen=True, eq=False, repr=False)
class ExactFigures(CheckReport):
    """`target` is what the critic should equal, where that is not the policy's own V or Q."""

    truth: Values
    critic: Floats | None
    learning: noise.Learning
    target: Target | None = None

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
    def faults(self) -> tuple[str, ...]:
        return tuple(suspect.name for suspect in self.suspects)

    @property
    def is_q(self) -> bool:
        return self.critic is not None and self.critic.ndim == 2

    @property
    def true_values(self) -> Floats:
        """What the critic should equal."""
        return self.target.values if self.target else self.truth.q if self.is_q else self.truth.v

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
        return None if self._optimal is None else self._optimal.j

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
    def explained_variance(self) -> ExplainedVariance | None:
        if self.critic is None or self.is_q:
            return None
        # A log averages over the steps that were sampled, which no discount thins out.
        weights = self.visits if self.episode is None else self.episode.visits / self.episode.length
        how = self.learning.target_estimator, self.learning.rollout
        return self._attempt(
            "explained variance",
            lambda: explained_variance(self._scaled.truth, self._scaled.critic, *how, weights),
        )

    @cached_property
    def advantage_error(self) -> noise.AdvantageError | None:
        if self._is_flat:
            if self.learning.pullback is not None:
                self.left_out["gradient"] = "the policy never chooses between a better and a worse action"
            return None
        if self.is_q:
            return noise.q_advantage_error(self._lesson, self.weights)
        arguments = self._scaled, self.learning, self.visits[:, None] * self.policy
        return self._attempt("advantages", lambda: noise.advantage_error(*arguments))

    @cached_property
    def gradient_cosine(self) -> float | None:
        return self._attempt("gradient cosine", lambda: self._cosine(discount_visits=True))

    @cached_property
    def undiscounted_cosine(self) -> float | None:
        """The same for the gradient that leaves out gamma^t, as nearly all code does."""
        with suppress(Unsolvable):  # Where episodes never end there is no such gradient.
            return None if self.is_q or self.mdp.gamma == 1 else self._cosine(discount_visits=False)
        return None

    @cached_property
    def gradient_error(self) -> noise.GradientError | None:
        if self.is_q or self.learning.pullback is None or self._is_flat:
            return None
        episodes = self.learning.episodes
        if self.learning.batch_steps is not None:
            length = self.episode.length if self.episode else self.truth.occupancy.sum()
            episodes = max(1, round(self.learning.batch_steps / length))
        arguments = self._scaled, self.learning, episodes, self.critic is not None
        return self._attempt("gradient error", lambda: noise.gradient_error(*arguments))

    @cached_property
    def suspects(self) -> tuple[Suspect, ...]:
        if self.critic is None or is_right(self.critic, self.true_values, self.weights):
            return ()
        truth, critic = self._lesson.truth, self._lesson.critic
        faults = list(one_step_faults(truth, critic, self.visits))
        if self._temperature:
            plain = (
                self.truth.q + entropy_bonus(self.policy, self._temperature) if self.is_q else self.truth.v
            )
            remedy = "subtract temperature times the next action's log probability from the next value"
            faults.append(Fault("entropy-missing", "the target lacks the entropy", remedy, plain))
        self._attempt("time-limit faults", lambda: faults.extend(self._truncation_faults()))
        if self.target is None and self._optimal is not None:
            cause = "it holds the optimal policy's values, not this policy's"
            remedy = (
                "that is right for Q-learning; otherwise average over the next action, and take no maximum"
            )
            faults.append(
                Fault("optimal-values", cause, remedy, self._optimal.q if self.is_q else self._optimal.v)
            )
        found = find_suspects(truth, critic, self.weights, faults)
        return tuple(suspect for suspect in found if suspect.distance <= CLOSE * self.rmse)

    @cached_property
    def _optimal(self) -> Values | None:
        return self._attempt("optimal J", lambda: optimal(self.mdp))

    @property
    def _temperature(self) -> float:
        return self.target.temperature if self.target else 0.0

    @cached_property
    def _lesson(self) -> Lesson:
        critic = np.zeros(self.mdp.n_states) if self.critic is None else self.critic
        return Lesson(self.truth, critic, self.true_values).with_entropy(self._temperature)

    @cached_property
    def _scaled(self) -> Lesson:
        return self._lesson.in_safe_units(self.weights)

    @cached_property
    def _is_flat(self) -> bool:
        return noise.is_flat(self._lesson.truth)

    def _episode(self, policy: Floats) -> MeanEpisode | None:
        if (limit := self.time_limit) is None:
            return None
        return self._attempt("time limit", lambda: mean_episode(self.mdp, policy, limit))

    def _cosine(self, discount_visits: bool) -> float | None:
        if self.learning.pullback is None or self._is_flat:
            return None
        how = self.learning.estimator, self.learning.pullback, discount_visits
        return noise.gradient_cosine(self._scaled.truth, self._scaled.critic, *how)

    def _truncation_faults(self) -> Iterator[Fault]:
        if self.time_limit is not None and self.episode is not None and self.episode.cut_share > 1e-6:
            lam = getattr(self.learning.target_estimator, "lam", 0)
            for fault in truncation_faults(self._scaled.truth, self.time_limit, lam, self.is_q):
                yield replace(fault, values=fault.values * self._scaled.unit)

    def _attempt(self, part: str, work: Callable[[], Part]) -> Part | None:
        try:
            return work()
        except (Unsolvable, TooLargeError) as error:
            self.left_out[part] = str(error)
            return None
