"""An exact check in words, as JSON and as a picture. Every number says what it is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from mdp_lab.checking.check_report import AS_LOGGED, section
from mdp_lab.checking.exact_figures import ExactFigures
from mdp_lab.estimators.descriptions import GAE, Estimator
from mdp_lab.exact.moments import estimator_label
from mdp_lab.reporting.display import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ExactReport(ExactFigures):
    """The check of a model that has a table."""

    kind = "exact"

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
        return super()._followed() | {
            "critic_j": self.critic_error.j if self.critic_error else None,
            "gradient_cosine": self.gradient_cosine,
            "undiscounted_cosine": self.undiscounted_cosine,
        }

    def _own_json(self) -> dict[str, Any]:
        figures = "greedy_j", "optimal_j", "gradient_cosine", "undiscounted_cosine"
        parts = "critic_error", "explained_variance", "advantage_error", "gradient_error"
        return {
            "estimator": None if self.is_q else estimator_label(self.learning.estimator),
            **{name: getattr(self, name) for name in figures},
            **{name: getattr(self, name) and asdict(getattr(self, name)) for name in parts},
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
        yield self._heading(policy, self.episode.cut_share if self.episode else None)
        yield from section("policy", _policy(self))
        yield from section("critic", _critic(self))
        name = "Q" if self.is_q else "GAE" if isinstance(self.learning.estimator, GAE) else "estimate"
        yield from section(name, _advantages(self))
        yield from section("gradient", _gradient(self))
        for suspect in self.suspects:
            verdict = f"{suspect.name}: the critic sits where it would if"
            near, far = number(suspect.distance), number(self.rmse)
            evidence = f"RMSE {near} from that fixed point, and {far} from the truth"
            yield from section("fault", [verdict, suspect.cause, evidence, f"mend: {suspect.remedy}"])


def _options(estimator: Estimator) -> str:
    if isinstance(estimator, GAE) and estimator.window is None:
        return f"lambda {estimator.lam:g}"
    return estimator_label(estimator)


def _policy(report: ExactFigures) -> Iterator[str]:
    yield f"J {number(report.j)}   greedy {number(report.greedy_j)}   optimal {number(report.optimal_j)}"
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
        f"J {number(error.j)}   RMSE {number(error.rmse)} (weighted by visits)   "
        f"worst: {worst}, {number(error.worst_value)} against {number(error.worst_truth)}"
    )
    if report.is_q or report.target:
        yield f"set against {report.should_equal}; mean error {number(error.mean_error)}"
    if (explained := report.explained_variance) is not None:
        yield (
            f"explained variance {_score(explained.critic)}; "
            f"a perfect critic would score {_score(explained.perfect_critic)}"
        )


def _advantages(report: ExactFigures) -> Iterator[str]:
    if (error := report.advantage_error) is None:
        return
    bias, truth = f"action bias {number(error.action_bias)}", f"true advantages {number(error.truth)}"
    if report.is_q:
        yield f"its own advantages: {bias}, {truth}"
        return
    sizes = {"the signal": error.truth, "noise": error.std, "bias": error.action_bias}
    yield (
        f"{_options(report.learning.estimator)}: {bias}, std {number(error.std)}, {truth}, "
        f"so {max(sizes, key=sizes.__getitem__)} dominates"
    )


def _gradient(report: ExactFigures) -> Iterator[str]:
    if report.gradient_cosine is not None:
        whose = "a tabular softmax" if report.learning.scores is None else "the policy's weights"
        line = f"of {whose}: its mean has cosine {_score(report.gradient_cosine, 3)} to the truth"
        if report.undiscounted_cosine is not None:
            line += f" ({_score(report.undiscounted_cosine, 3)} without gamma^t)"
        yield line
    if (error := report.gradient_error) is None:
        return
    yield (
        f"error of a batch of {error.episodes:,} episode{'s' * (error.episodes != 1)}: {number(error.error)} "
        f"times the true length (bias {number(error.bias)}, noise {number(error.noise)})"
    )
    if error.best_lambda is not None:
        yield (
            f"its alignment with the truth is {number(error.alignment)}; for this critic and batch size "
            f"it is best at lambda {error.best_lambda:g} ({number(error.best_alignment)})"
        )


def _score(value: float, decimals: int = 2) -> str:
    return "undefined" if math.isnan(value) else f"{value:.{decimals}f}"
