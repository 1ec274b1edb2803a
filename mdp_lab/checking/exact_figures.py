"""The figures of a check on a table that depend on how the agent learns: targets, gradients and faults."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.checking import noise
from mdp_lab.checking.critic import ExplainedVariance, explained_variance
from mdp_lab.checking.faulty_critics import Fault, one_step_faults, truncation_faults
from mdp_lab.checking.lesson import Lesson, entropy_bonus
from mdp_lab.checking.own_gradient import OwnGradient
from mdp_lab.checking.own_target import OwnTarget
from mdp_lab.checking.suspects import CLOSE, Suspect, find_suspects, is_right
from mdp_lab.checking.value_figures import ValueFigures
from mdp_lab.checking.visits import rms
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.exact.limits import TooLargeError


class ExactFigures(ValueFigures):
    """Each is worked out when it is first read, so `rmse` alone is cheap."""

    @cached_property
    def explained_variance(self) -> ExplainedVariance | None:
        if self.critic is None or self.is_q:
            return None
        how = self.learning.target_estimator, self.learning.rollout
        truth, critic = self._scaled.truth, self._scaled.critic
        return self._attempt(
            "explained variance",
            lambda: explained_variance(truth, critic, self.as_seen(truth.v), *how, self._step_shares),
        )

    @cached_property
    def advantage_error(self) -> noise.AdvantageError | None:
        if self._is_flat:
            if self.learning.weights is not None:
                self.left_out["gradient"] = "the policy never chooses between a better and a worse action"
            return None
        if self.learning.group:
            return None
        if self.is_q:
            return noise.q_advantage_error(self._lesson, self.weights)
        arguments = self._scaled, self.learning, self.visits[:, None] * self.policy
        return self._attempt("advantages", lambda: noise.advantage_error(*arguments))

    @cached_property
    def gradient_cosine(self) -> float | None:
        return self._attempt("gradient cosine", lambda: self._cosine(discount_visits=True))

    @cached_property
    def critic_cosine(self) -> float | None:
        """The same without the entropy bonus, so that only the critic can turn it."""
        if self.gradient_cosine is None or not self.learning.entropy:
            return self.gradient_cosine
        return self._cosine(discount_visits=True, has_bonus=False)

    @cached_property
    def undiscounted_cosine(self) -> float | None:
        """The same for the gradient that leaves out gamma^t, as nearly all code does."""
        with suppress(Unsolvable, TooLargeError):  # Where episodes never end there is no such gradient.
            return (
                None
                if self.is_q or self.learning.group or self.mdp.gamma == 1
                else self._cosine(discount_visits=False)
            )
        return None

    @cached_property
    def gradient_error(self) -> noise.GradientError | None:
        if self.is_q or self.learning.weights is None or self._is_flat:
            return None
        how = (
            self.learning.group or self.learning.estimator,
            self.learning.weights,
            self.batch_episodes,
            self.critic is not None,
        )
        return self._attempt(
            "gradient error", lambda: noise.gradient_error(self._scaled, *how, self._shaping)
        )

    @cached_property
    def resting(self) -> Floats | None:
        """With hidden state or a clock: the fixed point of the critic's own target, [S]."""
        if (own := self._own_target) is None:
            return None
        return self._attempt(
            "critic's lag", lambda: min(own.sound(), key=lambda x: rms(own.critic - x, self.weights))
        )

    @cached_property
    def lag(self) -> float | None:
        """The critic's RMS distance from where sound training leads it. None if that is not known."""
        if self.critic is None or (self.resting is None and (self.is_critic_blind or self.mdp.has_clock)):
            return None
        return self.rmse if self.resting is None else rms(self.critic - self.resting, self.weights)

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(suspect.name for suspect in self.suspects)

    @cached_property
    def suspects(self) -> tuple[Suspect, ...]:
        if self.critic is None or is_right(self.critic, self.true_values, self.weights):
            return ()
        if self.lag is None:
            self.left_out["faults"] = "with hidden state or a clock, this critic's fixed point is not known"
            return ()
        truth, critic = self._lesson.truth, self._lesson.critic
        if (target := self._own_target) is None or (own := self.resting) is None:
            own, faults = truth.q if self.is_q else truth.v, self._faults_of_states()
        else:
            faults = self._attempt("faults", lambda: list(target.faults())) or []
        found = find_suspects(truth, critic, self.weights, faults, own, self.as_seen)
        return tuple(suspect for suspect in found if suspect.distance <= CLOSE * self.lag)

    def _faults_of_states(self) -> list[Fault]:
        truth, critic = self._lesson.truth, self._lesson.critic
        faults = list(one_step_faults(truth, critic, self.visits))
        if self._temperature:
            plain = (
                self.truth.finite.q + entropy_bonus(self.policy, self._temperature)
                if self.is_q
                else self.truth.v
            )
            remedy = "subtract temperature times the next action's log probability from the next value"
            faults.append(Fault("entropy-missing", "the target lacks the entropy", remedy, plain))
        self._attempt("time-limit faults", lambda: faults.extend(self._truncation_faults()))
        if self.target is None and self.best is not None:
            cause = "it holds the optimal policy's values, not this policy's"
            remedy = (
                "that is right for Q-learning; otherwise average over the next action, and take no maximum"
            )
            faults.append(
                Fault("optimal-values", cause, remedy, self.best.finite.q if self.is_q else self.best.v)
            )
        return faults

    @cached_property
    def _own_target(self) -> OwnTarget | None:
        """Only where sound code need not lead a V critic to `true_values`, and its data are known."""
        if (
            self.critic is None
            or self.is_q
            or self.target
            or not (self.is_critic_blind or self.mdp.has_clock)
        ):
            return None
        ids = self.mdp.observations.ids if self.is_critic_blind else np.arange(self.mdp.n_states)
        is_cut = self.episode is None or self.episode.cut_share > 1e-9
        return OwnTarget(
            self.mdp, self.policy, self.critic, ids, self.learning, self.time_limit if is_cut else None
        )

    @property
    def _temperature(self) -> float:
        return self.target.temperature if self.target else 0.0

    @cached_property
    def _lesson(self) -> Lesson:
        critic = np.zeros(self.mdp.n_states) if self.critic is None else self.critic
        return Lesson(self.truth.finite, critic, self.true_values).with_entropy(self._temperature)

    @cached_property
    def _scaled(self) -> Lesson:
        return self._lesson.in_safe_units(self.weights)

    @cached_property
    def _is_flat(self) -> bool:
        return noise.is_flat(self._lesson.truth)

    @cached_property
    def _shaping(self) -> noise.Shaping:
        return self._gradient.shaping(lambda: self._step_shares)

    @cached_property
    def _gradient(self) -> OwnGradient:
        return OwnGradient(self._scaled, self.learning)

    @property
    def _step_shares(self) -> Floats:
        """A log or a batch averages over the steps that were sampled, which no discount thins out."""
        return self.visits if self.episode is None else self.episode.visits / self.episode.length

    def _cosine(self, discount_visits: bool, has_bonus: bool = True) -> float | None:
        if self.learning.weights is None or self._is_flat:
            return None
        entropy = self._shaping.entropy if has_bonus else 0.0
        return self._gradient.cosine(self.learning.weights, discount_visits, entropy)

    def _truncation_faults(self) -> Iterator[Fault]:
        if self.time_limit is not None and self.episode is not None and self.episode.cut_share > 1e-6:
            lam = getattr(self.learning.target_estimator, "lam", 0)
            for fault in truncation_faults(self._scaled.truth, self.time_limit, lam, self.is_q):
                yield replace(fault, values=fault.values * self._scaled.unit)
