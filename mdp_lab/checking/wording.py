"""A report in words. Every number says what it is."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from mdp_lab.estimators.descriptions import GAE, Estimator
from mdp_lab.exact.moments import estimator_label
from mdp_lab.reporting.display import printable

if TYPE_CHECKING:
    from mdp_lab.checking.check_report import CheckReport

MARGIN = 9
AS_LOGGED = "undiscounted and within the limit, as logs show it"


def describe(report: "CheckReport") -> str:
    kind = "deterministic policy" if (report.policy.max(axis=1) == 1).all() else "stochastic policy"
    cut_share = report.episode.cut_share if report.episode else 0
    lines = [
        heading(
            report.mdp.name, report.mdp.gamma, kind, report.time_limit if report.episode else None, cut_share
        )
    ]
    lines += section("policy", _policy(report))
    lines += section("critic", _critic(report))
    lines += section("Q" if report.is_q else _short_name(report.learning.estimator), _advantages(report))
    lines += section("gradient", _gradient(report))
    for suspect in report.suspects:
        evidence = (
            f"RMSE {number(suspect.distance)} from that fixed point, and {number(report.rmse)} from the truth"
        )
        lines += section(
            "fault", [f"{suspect.name}: the critic sits where it would if", suspect.cause, evidence]
        )
        lines += section("", [f"mend: {suspect.remedy}"])
    if report.findings is not None:
        lines += str(report.findings).splitlines()
    lines += section("note", filter(None, [report.learning.caveat]))
    lines += section("left out", [f"{part}: {why}" for part, why in report.left_out.items()])
    return "\n".join(map(printable, lines))


def heading(name: str, gamma: float, kind: str, time_limit: int | None, cut_share: float) -> str:
    line = "   ".join(filter(None, [name, f"gamma {gamma:.10g}", kind, "no time limit"]))
    if time_limit is None:
        return line
    return f"{line} ({cut_share:.1%} of episodes reach the {time_limit:,}-step limit)"


def section(name: str, lines: Iterable[str]) -> list[str]:
    """The name in the margin of the first line."""
    return [f"{'' if index else name:<{MARGIN - 1}} {line}" for index, line in enumerate(lines)]


def number(value: float | None) -> str:
    """Three significant digits, and no exponent on an everyday number.

    >>> [number(x) for x in (0.3291, -1072.24, 100.0, 6e-4, None)]
    ['0.329', '-1,072', '100', '0.0006', 'undefined']
    """
    if value is None or math.isnan(value):
        return "undefined"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"


def _options(estimator: Estimator) -> str:
    if isinstance(estimator, GAE) and estimator.window is None:
        return f"lambda {estimator.lam:g}"
    return estimator_label(estimator)


def _short_name(estimator: Estimator) -> str:
    return "GAE" if isinstance(estimator, GAE) else "estimate"


def _policy(report: "CheckReport") -> Iterator[str]:
    yield f"J {number(report.j)}   greedy {number(report.greedy_j)}   optimal {number(report.optimal_j)}"
    if report.episode and report.greedy_episode:
        yield (
            f"{AS_LOGGED}: {number(report.episode.reward)}   greedy {number(report.greedy_episode.reward)}"
        )


def _critic(report: "CheckReport") -> Iterator[str]:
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
        yield f"set against {report.should_equal.label}; mean error {number(error.mean_error)}"
    if (explained := report.explained_variance) is not None:
        yield (
            f"explained variance {_score(explained.critic)}; "
            f"a perfect critic would score {_score(explained.perfect_critic)}"
        )


def _advantages(report: "CheckReport") -> Iterator[str]:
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


def _gradient(report: "CheckReport") -> Iterator[str]:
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
            "lowest gradient error for this critic and batch size: "
            f"lambda {error.best_lambda:g} ({number(error.best_error)})"
        )


def _score(value: float, decimals: int = 2) -> str:
    return "undefined" if math.isnan(value) else f"{value:.{decimals}f}"
