"""A finished comparison, as tables, as JSON and as a picture."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdp_lab.comparison.cross_check import Sampled, SampledRow
from mdp_lab.comparison.question import Question
from mdp_lab.exact.gradients.tuning import Curve
from mdp_lab.reporting.display import printable
from mdp_lab.reporting.tables import ResultTable
from mdp_lab.reporting.tabular import Sheet, Tabular
from mdp_lab.validation import one_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

JSON_VERSION = 1
TABLES = ("advantages", "gradients", "fixed_points", "sampled_advantages", "sampled_gradients")
LEGEND = """\
action bias  the part of the bias that differs between a state's actions; only this turns the gradient
cosine       between the mean gradient and the true one
alignment    the same for one batch's gradient, so it counts the noise too; higher is better
to go - X    REINFORCE on the rewards still to come, minus the baseline X; b(s) is any function of the state
true Q, A    the exact value in place of a sampled return: a yardstick, since no agent knows it"""


class AdvantageRow(NamedTuple):
    """Root mean squares, weighted by visits."""

    name: str
    bias: float
    action_bias: float
    std: float
    target_bias: float
    target_std: float


class GradientRow(NamedTuple):
    name: str
    bias: float
    cosine: float
    variance: float
    mse: float
    alignment: float


class FixedPointRow(NamedTuple):
    name: str
    j: float
    rmse: float


class LambdaRow(NamedTuple):
    """GAE's advantages on the policy's own episodes."""

    lam: float
    bias: float
    action_bias: float
    std: float


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular):
    """Rows of named tuples. `left_out` gives each reason for which a row is missing, and those rows."""

    question: Question
    advantages: list[AdvantageRow]
    gradients: list[GradientRow]
    fixed_points: list[FixedPointRow]
    by_lambda: list[LambdaRow]
    curves: dict[str, Curve]
    true_advantage: float
    true_gradient: float
    sample: int | None
    sampled_advantages: list[SampledRow]
    sampled_gradients: list[SampledRow]
    left_out: dict[str, list[str]]

    def table(self, name: str = "advantages") -> str:
        """One of the tables, with its title; empty if it has no rows."""
        one_of(name, "table", *TABLES)
        return str(table) if (table := self._table(name)).rows else ""

    def __str__(self) -> str:
        return f"{self._title()}\n\n{self.body()}"

    def body(self) -> str:
        """Every table, the best lambda and n, and what was left out."""
        parts = [self.table(name) for name in TABLES]
        best, left_out = self._remarks()
        legend = LEGEND if self.gradients else ""
        return "\n\n".join(filter(None, [*parts[:2], legend, best, *parts[2:], left_out]))

    def _title(self) -> str:
        return f"{self.question.setting.mdp}, J {self.question.setting.truth.j:.4g}"

    def _table(self, name: str) -> ResultTable:
        title, header = self._heading(name)
        rows = [[cell for value in row for cell in _cells(value)] for row in getattr(self, name)]
        return ResultTable(header, rows, title)

    def _sheets(self) -> dict[str, Sheet]:
        return {name: Sheet.of_records([*map(_flat, getattr(self, name))]) for name in (*TABLES, "by_lambda")}

    def _page(self) -> list[str | Sheet]:
        sheets = self._sheets()
        return [
            self._title(),
            *(sheets[name].titled(self._heading(name)[0]) for name in TABLES),
            *self._remarks(),
        ]

    def _remarks(self) -> tuple[str, str]:
        best = ", ".join(
            f"{name} {curve.best:g} (alignment {curve.alignment[curve.best_index]:.4g})"
            for name, curve in self.curves.items()
            if self.true_gradient
        )
        own = "" if self.question.setting.on_policy else ", on-policy"
        best = best and f"Best aligned gradient for this critic and batch size{own}: {best}"
        notes = (f"Left out, {'; '.join(names)}: {reason}" for reason, names in self.left_out.items())
        return best, "\n".join(map(printable, notes))

    def _json(self) -> dict[str, Any]:
        question, mdp = self.question, self.question.setting.mdp
        data = {"version": JSON_VERSION, "model": mdp.name, "gamma": mdp.gamma, "j": question.setting.truth.j}
        data |= {key: getattr(question, key) for key in ("episodes", "rollout", "discount_visits")}
        data |= {key: getattr(self, key) for key in ("true_advantage", "true_gradient", "sample", "left_out")}
        data |= {name: [_as_dict(row) for row in getattr(self, name)] for name in (*TABLES, "by_lambda")}
        for name, curve in self.curves.items():
            arrays = {
                key: getattr(curve, key).tolist()
                for key in ("values", "bias", "variance", "cosine", "mse", "alignment")
            }
            data[f"best_{name}"] = {"best": curve.best, **arrays}
        return data

    def draw(self, axes: Sequence["Axes"]) -> None:
        """Bias, then standard deviation, against lambda; on a third and fourth, the gradient's alignment."""
        from mdp_lab.comparison.comparison_picture import draw_advantages, draw_gradients

        draw_advantages(axes, self.by_lambda, self.true_advantage)
        for ax, curve in zip(axes[2:], self.curves.values(), strict=False):
            draw_gradients(ax, curve)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """All the panels in a new figure, saved if a path is given."""
        from mdp_lab.plots import new_figure, plain, save_figure

        rows = 2 if self.curves else 1
        figure = new_figure(9, 3.5 * rows)
        self.draw(list(np.ravel(figure.subplots(rows, 2))))
        mdp = self.question.setting.mdp
        figure.suptitle(plain(f"{mdp.name}, gamma {mdp.gamma:.10g}: exact, on-policy, with a frozen critic"))
        return save_figure(figure, path)

    def _heading(self, name: str) -> tuple[str, list[str]]:
        question = self.question
        cut = f"rollouts of {question.rollout} steps" if question.rollout else "no time limit"
        played = "" if question.setting.on_policy else "; played by the behaviour"
        factor = "with" if question.discount_visits else "without"
        critics = f"sums with a critic cut by {cut}; " if question.rollout else ""
        intervals = f"{self.sample or 0:,} sampled episodes, with 95% intervals"
        return {
            "advantages": (
                f"Advantages and critic targets (RMS, weighted by visits; {cut}{played}; "
                f"true advantages {self.true_advantage:.4g})",
                ["estimator", "bias", "action bias", "std", "target bias", "target std"],
            ),
            "gradients": (
                f"Gradient of one episode (tabular softmax, {factor} gamma^t; {critics}"
                f"true gradient's norm {self.true_gradient:.4g})",
                ["estimator", "bias", "cosine", "variance", f"mse of {question.episodes:,}", "alignment"],
            ),
            "fixed_points": (
                "Where TD learning would take a critic, given endless data",
                ["critic", "predicts J", "RMSE"],
            ),
            "sampled_advantages": (
                f"Advantages against {intervals} (means over visits)",
                ["estimator", "bias", "sampled", "variance", "sampled"],
            ),
            "sampled_gradients": (
                f"Gradients against {intervals}",
                ["estimator", "along the truth", "sampled", "variance", "sampled"],
            ),
        }[name]


def _cells(value: object) -> list[object]:
    return (
        [value.exact, f"{value.sampled:.4g} +- {value.margin:.2g}"] if isinstance(value, Sampled) else [value]
    )


def _flat(row: Any) -> dict[str, Any]:
    """A sampled figure takes three columns."""
    cells: dict[str, Any] = {}
    for key, value in _as_dict(row).items():
        cells |= (
            {f"{key}_{part}": x for part, x in value.items()} if isinstance(value, dict) else {key: value}
        )
    return cells


def _as_dict(row: Any) -> Any:
    return {key: _as_dict(value) for key, value in row._asdict().items()} if hasattr(row, "_asdict") else row
