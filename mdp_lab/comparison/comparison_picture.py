"""Bias and variance against lambda, and the gradient's alignment against lambda and n."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from mdp_lab.exact.gradients.tuning import Curve
from mdp_lab.plots.style import PALETTE

BLUE, VERMILION, GREEN, *_ = PALETTE


def draw_advantages(axes: Sequence[Axes], by_lambda: Sequence[Sequence[float]], true_size: float) -> None:
    lams, bias, action_bias, std = np.transpose(by_lambda)
    axes[0].plot(lams, action_bias, color=VERMILION, label="action bias, which moves the gradient")
    axes[0].plot(lams, bias, color=VERMILION, linestyle=":", label="whole bias")
    axes[0].set(title="Bias of GAE", ylabel="RMS, weighted by visits")
    axes[1].plot(lams, std, color=BLUE, label="standard deviation")
    axes[1].axhline(true_size, color="0.4", linestyle="--", label="true advantages")
    axes[1].set(title="Noise of GAE", ylabel="RMS, weighted by visits")
    for ax in axes[:2]:
        ax.set(xlabel="lambda", xlim=(0, 1))
        _finish(ax, columns=1)


def draw_gradients(ax: Axes, curve: Curve) -> None:
    alignment = curve.alignment
    best = "J is flat" if np.isnan(alignment).all() else f"best at {curve.best:g}"
    ax.plot(curve.values, alignment, color="black", label=f"a batch, {best}")
    ax.plot(curve.values, curve.cosine, color=VERMILION, linestyle="--", label="the mean, with no noise")
    ax.plot(curve.best, alignment[curve.best_index], "o", color=GREEN, clip_on=False, zorder=3)
    estimator = "GAE" if curve.parameter == "lambda" else "n-step"
    ax.set(
        title=f"{estimator} gradient, {curve.episodes:,} episodes",
        xlabel=curve.parameter,
        ylabel="alignment with the truth",
    )
    if curve.parameter == "n":
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlim(curve.values.min(), curve.values.max())
    _finish(ax, columns=2)


def _finish(ax: Axes, columns: int) -> None:
    lowest = min(0, ax.dataLim.y0)
    ax.set_ylim(lowest, 1.35 * ax.get_ylim()[1] if ax.dataLim.y1 > 0 else 1)  # Room for the legend.
    ax.legend(frameon=False, fontsize="small", loc="upper left", ncols=columns)
    ax.spines[["top", "right"]].set_visible(False)
