"""A chart is data, so that the page and the JSON show the same numbers. `plot` draws it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARKERS = "os^Dv"  # Lines differ in marker and dashes too, so that colour is never the only cue.
DASHES = "-", "--", "-.", ":", (0, (5, 1))
MOST_MARKED = 25
WIDE = 100  # A log axis that spans this factor shows two powers of ten, and can be read by them.


@dataclass(frozen=True, eq=False, kw_only=True)
class Chart:
    """Each of `series` against `x`. `bands` holds the low and high ends of some of them.

    "bars" has names for x. "points" sets one series against x, with the line on which they are equal.
    """

    key: str
    title: str
    caption: str
    x_label: str
    y_label: str
    x: ArrayLike
    series: Mapping[str, ArrayLike]
    bands: Mapping[str, tuple[ArrayLike, ArrayLike]] = field(default_factory=dict)
    kind: Literal["lines", "bars", "points"] = "lines"
    log: Literal["", "x", "y", "xy"] = ""

    def plot(self) -> "Figure":
        from mdp_lab.plots.style import new_figure

        figure = new_figure(4.8, 3.7)
        figure.set_layout_engine(None)  # Fixed margins spare a second drawing of every chart.
        left = 0.28 if self.kind == "bars" else 0.17
        bottom = 0.15 if len(self.series) == 1 and self.kind != "points" else 0.27
        ax = figure.add_axes((left, bottom, 0.97 - left, 0.9 - bottom))
        ax.locator_params(nbins=5, steps=[1, 2, 5, 10])
        {"lines": self._lines, "bars": self._bars, "points": self._points}[self.kind](ax)
        ax.spines[["top", "right"]].set_visible(False)
        figure.suptitle(self.title, fontsize=11, fontweight="bold")
        if self.kind != "bars":
            ax.set(xlabel=self.x_label, ylabel=self.y_label)
            self._scale(ax)
            ax.grid(color="0.92")
            ax.set_axisbelow(True)
        if len(labels := ax.get_legend_handles_labels()[1]) > 1:
            columns = 3 if len(labels) == 3 and max(map(len, labels)) < 16 else 2
            figure.legend(loc="lower center", ncols=columns, frameon=False, fontsize=9)
        return figure

    def _lines(self, ax: "Axes") -> None:
        from mdp_lab.plots.style import PALETTE

        x = np.asarray(self.x)
        for index, (label, y) in enumerate(self.series.items()):
            marker, colour = MARKERS[index] if len(x) <= MOST_MARKED else "", PALETTE[index]
            ax.plot(x, y, color=colour, linestyle=DASHES[index], marker=marker, markersize=4, label=label)
            if label in self.bands:
                ax.fill_between(x, *self.bands[label], color=colour, alpha=0.18, linewidth=0)
        values = np.array(list(self.series.values()), float)
        if values.min() < 0 < values.max():
            ax.axhline(0, color="0.3", linewidth=0.8)
        if x.dtype.kind == "i" and len(x) <= 12:
            ax.set_xscale("log" if "x" in self.log else "linear")
            ax.set_xticks(x, [f"{value:,}" for value in x])
            ax.set_xticks([], minor=True)

    def _bars(self, ax: "Axes") -> None:
        from mdp_lab.plots.style import PALETTE

        (values,) = (np.asarray(y, float) for y in self.series.values())
        bars = ax.barh(np.asarray(self.x), np.nan_to_num(values, posinf=0), color=PALETTE[0], height=0.6)
        ax.bar_label(bars, [f"{value:.3g}" for value in values], padding=3, fontsize=9)
        ax.set(xlabel=self.y_label, ylabel=self.x_label)
        ax.margins(x=0.22)
        ax.invert_yaxis()

    def _points(self, ax: "Axes") -> None:
        from mdp_lab.plots.style import PALETTE

        x, (y,) = np.asarray(self.x), (np.asarray(y) for y in self.series.values())
        for index, (label, chosen) in enumerate([("claim holds", y <= x), ("claim fails", y > x)]):
            ax.plot(x[chosen], y[chosen], "o^"[index], color=PALETTE[index], ms=4, alpha=0.75, label=label)
        ends = [min(x.min(), y.min()), max(x.max(), y.max())]
        ax.plot(ends, ends, color="0.3", linewidth=0.8, label="equal")

    def _scale(self, ax: "Axes") -> None:
        """A log axis needs something above 0, which a model that pays nothing does not give."""
        from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

        if "x" in self.log and ax.get_xscale() != "log":
            ax.set_xscale("log")
        values = np.array(list(self.series.values()), float)
        if "y" in self.log and ((values > 0) & np.isfinite(values)).any():
            ax.set_yscale("log", nonpositive="mask")
            low, high = ax.get_ylim()
            if high < 30 * low:  # Too few powers of ten to read the axis by.
                ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                ax.yaxis.set_major_formatter("{x:g}")
                ax.yaxis.set_minor_formatter(NullFormatter())
        for axis in ax.xaxis, ax.yaxis:
            low, high = axis.get_view_interval()
            if axis.get_scale() == "log" and high >= WIDE * low:
                axis.set_minor_locator(NullLocator())  # They are many, and slow to draw.
