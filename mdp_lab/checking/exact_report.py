"""An exact check in words, as JSON and as a picture. Every number says what it is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mdp_lab.checking.check_report import AS_LOGGED, section
from mdp_lab.checking.diagnosis import NEAR, Diagnosis
from mdp_lab.checking.exact_diagnosis import diagnose
from mdp_lab.checking.exact_figures import ExactFigures
from mdp_lab.checking.noise import Learning
from mdp_lab.checking.visits import rms
from mdp_lab.estimators.descriptions import GAE, Estimator
from mdp_lab.exact.moments import estimator_label
from mdp_lab.reporting.display import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ExactReport(ExactFigures):
    """The check of a model that has a table."""

    kind = "exact"
    costly_points = "gradient_cosine", "undiscounted_cosine"

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self)

    def draw(self, axes: Sequence["Axes"]) -> None:
        """True values, learned values and their error, onto three Axes."""
        from mdp_lab.checking.check_picture import draw

        draw(self, axes)

    def _picture(self) -> "Figure":
        from mdp_lab.plots import new_figure, plain

        figure = new_figure(12, 4)
        self.draw(list(figure.subplots(1, 3)))
        figure.suptitle(plain(f"{self.name}, gamma {self.gamma:.10g}: J {number(self.j)}"))
        return figure

    def _followed(self) -> dict[str, float | None]:
        return super()._followed() | {"critic_j": self.critic_error.j if self.critic_error else None}

    def _own_json(self) -> dict[str, Any]:
        figures = (
            "greedy_j",
            "optimal_j",
            "blind_j",
            "hidden_spread",
            "lag",
            "gradient_cosine",
            "undiscounted_cosine",
        )
        parts = "critic_error", "explained_variance", "advantage_error", "gradient_error"
        return {
            "estimator": None if self.is_q else _label(self.learning),
            **{name: getattr(self, name) for name in figures},
            **{name: getattr(self, name) and asdict(getattr(self, name)) for name in parts},
            "j_over": self.mdp.j_over,
            "has_clock": self.mdp.has_clock,
            "episode": self.episode and self.episode.to_json(),
            "greedy_episode": self.greedy_episode and self.greedy_episode.to_json(),
            "suspects": [asdict(suspect) for suspect in self.suspects],
            "policy": self.policy.tolist(),
            "critic": None if self.critic is None else self.critic.tolist(),
            "truth": self.true_values.tolist(),
            "visits": self.visits.tolist(),
        }

    def _own_lines(self) -> Iterator[str]:
        policy = "deterministic policy" if (self.policy.max(axis=1) == 1).all() else "stochastic policy"
        cut_share = self.episode.cut_share if self.episode else None
        if self.mdp.has_clock and not cut_share:
            cut_share = None
        clock = "the time limit is part of the task" if self.mdp.has_clock else "no time limit"
        yield self._heading(policy, cut_share, clock)
        yield from section("policy", _policy(self))
        yield from section("critic", _critic(self))
        name = "Q" if self.is_q else "GAE" if isinstance(self.learning.estimator, GAE) else "estimate"
        yield from section(name, _advantages(self))
        yield from section("gradient", _gradient(self))
        for suspect in self.suspects:
            verdict = f"{suspect.name}: the critic sits where it would if"
            near, far = number(suspect.distance), number(self.lag)
            evidence = f"RMSE {near} from those values, and {far} from the right ones"
            yield from section("fault", [verdict, suspect.cause, evidence, f"fix: {suspect.remedy}"])


def _label(learning: Learning) -> str:
    return learning.group.name if learning.group else estimator_label(learning.estimator)


def _options(estimator: Estimator) -> str:
    if isinstance(estimator, GAE) and estimator.window is None:
        return "a lambda for each state" if isinstance(estimator.lam, tuple) else f"lambda {estimator.lam:g}"
    return estimator_label(estimator)


def _policy(report: ExactFigures) -> Iterator[str]:
    line = f"J {number(report.j)}   greedy {number(report.greedy_j)}   optimal {number(report.optimal_j)}"
    yield f"{line}   (discounted return{f', over {report.mdp.j_over}' if report.mdp.j_over else ''})"
    blind, best = report.blind_j, report.optimal_j
    if blind is not None and best is not None and number(blind) == number(best):
        yield "that optimum sees the hidden state, but a policy of the observation does as well"
    elif report.mdp.has_hidden_state:
        yield "that optimum sees the hidden state, so for an agent that does not it is only an upper bound"
        if blind is not None:
            yield f"the best policy of the observation that a search found has J {number(blind)}"
    if report.episode and report.greedy_episode:
        yield (
            f"{AS_LOGGED}: {number(report.episode.reward)}   greedy {number(report.greedy_episode.reward)}"
        )


def _critic(report: ExactFigures) -> Iterator[str]:
    if (error := report.critic_error) is None:
        yield "none"
        return
    worst = f"state {report.mdp.state_label(error.worst_state)}"
    if error.worst_action is not None:
        worst += f", action {report.mdp.action_label(error.worst_action)}"
    yield (
        f"predicts J {number(error.j)}   RMSE {number(error.rmse)} (weighted by visits)   "
        f"worst: {worst}, {number(error.worst_value)} for a true {number(error.worst_truth)}"
    )
    if report.is_q or report.target:
        yield f"compared with {report.should_equal}; mean error {number(error.mean_error)}"
    if report.is_critic_blind:
        yield "here the truth is the mean value of the states that look alike, the best that a critic can do"
        yield f"hidden spread {number(report.hidden_spread)}: those states' values differ by this much (RMS)"
    if report.resting is not None:
        gap = number(rms(report.resting - report.true_values, report.weights))
        yield f"its own target would settle at RMSE {gap}, and it is {number(report.lag)} from that point"
    if report.mdp.has_clock:
        yield "true values end when time runs out; bootstrapping there is not counted as lag or as a fault"
    if (explained := report.explained_variance) is not None:
        yield (
            f"explained variance {_score(explained.critic)}; "
            f"a perfect critic would score {_score(explained.perfect_critic)}"
        )
        if abs(error.mean_error) > NEAR * rms(report.true_values, report.weights):
            offset = f"{number(abs(error.mean_error))} too {'high' if error.mean_error > 0 else 'low'}"
            yield f"but this one is {offset} on average, which explained variance does not count"


def _advantages(report: ExactFigures) -> Iterator[str]:
    if (error := report.advantage_error) is None:
        return
    truth = f"the true advantages are {number(error.truth)} (RMS)"
    if report.is_q:
        yield f"the advantages that it implies are off by {number(error.action_bias)}, where {truth}"
        return
    yield f"{_options(report.learning.estimator)}: one estimate has std {number(error.std)}, where {truth}"
    yield f"its bias favours one action over another by {number(error.action_bias)}"


def _gradient(report: ExactFigures) -> Iterator[str]:
    if report.gradient_cosine is not None and report.learning.weights is not None:
        cosine = _score(report.gradient_cosine, 3)
        line = f"of {report.learning.weights.label}: its mean has cosine {cosine} with the true gradient"
        if report.undiscounted_cosine is not None:
            line += f" ({_score(report.undiscounted_cosine, 3)} without gamma^t)"
        yield line
    if (error := report.gradient_error) is None:
        return
    batch = f"a batch of {error.episodes:,} episode{'s' * (error.episodes != 1)}"
    line = f"{batch} has cosine {number(error.alignment)}"
    if error.best_lambda is not None:
        best = number(error.best_alignment)
        line += f"; with this critic, lambda {error.best_lambda:g} would be best ({best})"
    yield line
    yield (
        f"a batch's error is {number(error.error)} times the true gradient's norm "
        f"(bias {number(error.bias)}, noise {number(error.noise)})"
    )
    if error.uncut:
        yield f"to save time, {error.uncut} came from whole episodes, not from rollouts that cut them"
    if error.noise_range is not None:
        low, high = map(number, error.noise_range)
        yield f"on a model this large the noise comes from random projections: 95% interval [{low}, {high}]"


def _score(value: float, decimals: int = 2) -> str:
    return "undefined" if math.isnan(value) else f"{value:.{decimals}f}"
