"""Learning curves with their intervals across seeds."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from mdp_lab.plots import PALETTE, new_figure, plain

Rows: TypeAlias = Sequence[Mapping[str, Any]]

MOST_ENVS, MOST_SEEDS = 12, 30
STYLES = ("-", "--", "-.", ":")
LABEL_WIDTH = 36


class Curves(NamedTuple):
    """A setting's means with their intervals, and each seed's figures by step."""

    means: Rows
    seeds: Sequence[Mapping[int, Mapping[str, float]]]


def draw_curves(lines: Sequence[tuple[str, str, Curves]], headings: Mapping[str, str]) -> Figure:
    """`lines` holds each setting's environment, label and curves. `headings` names the metrics to draw."""
    envs: dict[str, dict[str, Curves]] = defaultdict(dict)
    for env, label, curves in lines:
        envs[env][label] = curves
    panels = {}
    for env in list(envs)[:MOST_ENVS]:
        found = {row["metric"] for curves in envs[env].values() for row in curves.means}
        panels[env] = {name: text for name, text in headings.items() if name in found or name == "return"}
    figure = new_figure(3 + 3.4 * max(map(len, panels.values())), 0.4 + 3.2 * len(panels))
    left_out = f" (the first {MOST_ENVS} of {len(envs)} environments)" if len(envs) > MOST_ENVS else ""
    figure.suptitle(f"Means across seeds, with 95% bootstrap intervals; seeds are faint{left_out}")
    for part, env in zip(figure.subfigures(len(panels), squeeze=False)[:, 0], panels, strict=True):
        _draw_env(part, env, envs[env], panels[env])
    return figure


def _draw_env(part: SubFigure, env: str, lines: dict[str, Curves], panels: dict[str, str]) -> None:
    title = textwrap.shorten(env, 100)
    if len(lines) > len(PALETTE):
        metric = "j" if "j" in panels else "return"
        title += f": the {len(PALETTE)} of {len(lines)} settings that end highest in {panels[metric]}"
        best = sorted(lines, key=lambda label: -_last(lines[label].means, metric))[: len(PALETTE)]
        lines = {label: lines[label] for label in best}
    part.suptitle(plain(title), fontweight="bold")
    for axes, metric in zip(part.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for index, (label, (means, seeds)) in enumerate(lines.items()):
            for curve in seeds[:MOST_SEEDS]:
                points = {step: figures[metric] for step, figures in curve.items() if metric in figures}
                axes.plot(list(points), list(points.values()), color=PALETTE[index], lw=0.6, alpha=0.35)
            _draw_line(axes, [row for row in means if row["metric"] == metric], label, index)
        axes.set(xlabel="Environment steps", ylabel=panels[metric])
        axes.ticklabel_format(axis="x", scilimits=(0, 4))
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1.02, 0.5), fontsize="small")


def _draw_line(axes: Axes, rows: Rows, label: str, index: int) -> None:
    steps, mean, low, high = (
        [math.nan if row[name] is None else row[name] for row in rows]
        for name in ("step", "mean", "low", "high")
    )
    label = "\n".join(map(plain, textwrap.wrap(label, LABEL_WIDTH)))
    style, marker = STYLES[index % len(STYLES)], "." if len(rows) < 40 else ""
    axes.plot(steps, mean, color=PALETTE[index], linestyle=style, marker=marker, label=label)
    axes.fill_between(steps, low, high, color=PALETTE[index], alpha=0.15, linewidth=0)


def _last(rows: Rows, metric: str) -> float:
    return next((row["mean"] for row in reversed(rows) if row["metric"] == metric), -math.inf)
