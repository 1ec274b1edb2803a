"""The result of a check. Each part is worked out when it is first read, so `rmse` alone is cheap."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.checking import noise, wording
from mdp_lab.checking.critic import CriticError, ExplainedVariance, Target, critic_error, explained_variance
from mdp_lab.checking.faulty_critics import Fault, one_step_faults, truncation_faults
from mdp_lab.checking.suspects import CLOSE, Suspect, find_suspects, is_right
from mdp_lab.checking.visits import MeanEpisode, mean_episode, start_value, visit_shares
from mdp_lab.exact.control.optimum import optimal
from mdp_lab.exact.errors import Unsolvable
from mdp_lab.exact.limits import TooLargeError
from mdp_lab.exact.moments import estimator_label
from mdp_lab.exact.values import Values
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_policy
from mdp_lab.reporting.display import Displayed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

JSON_VERSION = 1
Part = TypeVar("Part")


class Findings(Protocol):
    """More lines for a report, from a check that is particular to one kind of agent."""

    def to_json(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False, repr=False)
class CheckReport(Displayed):
    """A policy and a critic beside the truth. A part that cannot be had is None, and `left_out` says why."""

    truth: Values
    critic: Floats | None
    learning: noise.Learning
    time_limit: int | None = None
    target: Target | None = None
    findings: Findings | None = None
    left_out: dict[str, str] = field(default_factory=dict)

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
        """The critic's error, weighted by visits. NaN if there is no critic."""
        return np.nan if self.critic_error is None else self.critic_error.rmse

    @property
    def faults(self) -> tuple[str, ...]:
        """The names of the known faults at whose fixed point the critic sits."""
        return tuple(suspect.name for suspect in self.suspects)

    @property
    def is_q(self) -> bool:
        return self.critic is not None and self.critic.ndim == 2

    @cached_property
    def should_equal(self) -> Target:
        return self.target or (Target(self.truth.q, "Q") if self.is_q else Target(self.truth.v, "V"))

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
        return critic_error(self.truth, self.critic, self.should_equal.values, self.weights)

    @cached_property
    def explained_variance(self) -> ExplainedVariance | None:
        if (critic := self.critic) is None or self.is_q:
            return None
        # A log averages over the steps that were sampled, which no discount thins out.
        weights = self.visits if self.episode is None else self.episode.visits / self.episode.length
        how = self.learning.target_estimator, self.learning.rollout
        return self._attempt(
            "explained variance", lambda: explained_variance(self.truth, critic, *how, weights)
        )

    @cached_property
    def advantage_error(self) -> noise.AdvantageError | None:
        if noise.is_flat(self.truth):
            if self.learning.pullback is not None:
                self.left_out["gradient"] = "the policy never chooses between a better and a worse action"
            return None
        if self.is_q:
            return noise.q_advantage_error(self.truth, self._baseline, self.should_equal.values, self.weights)
        arguments = self.truth, self._baseline, self.learning, self.visits[:, None] * self.policy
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
        if self.is_q or self.learning.pullback is None or noise.is_flat(self.truth):
            return None
        episodes = self.learning.episodes
        if self.learning.batch_steps is not None:
            length = self.episode.length if self.episode else self.truth.occupancy.sum()
            episodes = max(1, round(self.learning.batch_steps / length))
        arguments = self.truth, self.critic, self.learning, episodes
        return self._attempt("gradient error", lambda: noise.gradient_error(*arguments))

    @cached_property
    def suspects(self) -> tuple[Suspect, ...]:
        critic, truth = self.critic, self.should_equal.values
        if critic is None or is_right(critic, truth, self.weights):
            return ()
        faults = list(one_step_faults(self.truth, critic, self.visits))
        self._attempt("time-limit faults", lambda: faults.extend(self._truncation_faults()))
        if self.target is None and self._optimal is not None:
            cause = "it holds the optimal policy's values, not this policy's"
            remedy = (
                "that is right for Q-learning; otherwise average over the next action, and take no maximum"
            )
            faults.append(
                Fault("optimal-values", cause, remedy, self._optimal.q if self.is_q else self._optimal.v)
            )
        found = find_suspects(self.truth, critic, self.weights, faults)
        return tuple(suspect for suspect in found if suspect.distance <= CLOSE * self.rmse)

    def to_json(self) -> dict[str, Any]:
        """Every figure of the report and the tables behind it, as dicts, lists and numbers."""
        figures = "j", "greedy_j", "optimal_j", "gradient_cosine", "undiscounted_cosine"
        parts = "critic_error", "explained_variance", "advantage_error", "gradient_error"
        return {
            "version": JSON_VERSION,
            "reference": "exact",
            "model": self.mdp.name,
            "gamma": self.mdp.gamma,
            "time_limit": self.time_limit,
            "estimator": None if self.is_q else estimator_label(self.learning.estimator),
            "rmse": None if self.critic is None else self.rmse,
            **{name: getattr(self, name) for name in figures},
            **{name: getattr(self, name) and asdict(getattr(self, name)) for name in parts},
            "episode": self.episode and self.episode.to_json(),
            "greedy_episode": self.greedy_episode and self.greedy_episode.to_json(),
            "suspects": [asdict(suspect) for suspect in self.suspects],
            "findings": self.findings and self.findings.to_json(),
            "policy": self.policy.tolist(),
            "critic": None if self.critic is None else self.critic.tolist(),
            "should_equal": self.should_equal.label,
            "truth": self.should_equal.values.tolist(),
            "visits": self.visits.tolist(),
            "note": self.learning.caveat,
            "left_out": dict(self.left_out),
        }

    def draw(self, axes: Sequence["Axes"]) -> None:
        """True values, learned values and their error, onto three Axes."""
        from mdp_lab.checking.check_picture import draw

        draw(self, axes)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The same as a figure, which is saved if a path is given."""
        from mdp_lab.checking.check_picture import plot

        return plot(self, path)

    def __str__(self) -> str:
        return wording.describe(self)

    @cached_property
    def _optimal(self) -> Values | None:
        return self._attempt("optimal J", lambda: optimal(self.mdp))

    @property
    def _baseline(self) -> Floats:
        return np.zeros(self.mdp.n_states) if self.critic is None else self.critic

    def _episode(self, policy: Floats) -> MeanEpisode | None:
        if (limit := self.time_limit) is None:
            return None
        return self._attempt("time limit", lambda: mean_episode(self.mdp, policy, limit))

    def _cosine(self, discount_visits: bool) -> float | None:
        if self.learning.pullback is None or noise.is_flat(self.truth):
            return None
        how = self.learning.estimator, self.learning.pullback, discount_visits
        return noise.gradient_cosine(self.truth, self._baseline, *how)

    def _truncation_faults(self) -> Iterator[Fault]:
        if self.time_limit is not None and self.episode is not None and self.episode.cut_share > 1e-6:
            lam = getattr(self.learning.target_estimator, "lam", 0)
            yield from truncation_faults(self.truth, self.time_limit, lam, self.is_q)

    def _attempt(self, part: str, work: Callable[[], Part]) -> Part | None:
        try:
            return work()
        except (Unsolvable, TooLargeError) as error:
            self.left_out[part] = str(error)
            return None
