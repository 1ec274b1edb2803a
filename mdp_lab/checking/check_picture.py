"""True values, learned values and their error, side by side."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from mdp_lab.arrays import Floats
from mdp_lab.checking.exact_figures import ExactFigures
from mdp_lab.plots import PALETTE, plot_values
from mdp_lab.reporting.display import number


def draw(report: ExactFigures, axes: Sequence[Axes]) -> None:
    """A Q critic is drawn as its mean over the policy's actions."""
    if len(axes) != 3:
        raise ValueError(f"a check is drawn onto 3 Axes, not {len(axes)}")
    mdp, policy, name = report.mdp, report.policy, report.should_equal
    truth, critic = report.true_values, report.critic
    if critic is None:
        plot_values(mdp, truth, policy, ax=axes[0], title="True V, and the policy")
        plot_values(mdp, report.visits, ax=axes[1], title="Share of visits")
        axes[2].set_axis_off()
        return
    if report.is_q:
        truth, critic, name = (
            (policy * truth).sum(axis=1),
            (policy * critic).sum(axis=1),
            f"{name} at the policy",
        )
    # Nothing trains a critic where the policy never goes, so those states are left blank.
    visited = report.visits > 0
    truth, critic = np.where(visited, truth, np.nan), np.where(visited, critic, np.nan)
    both = np.concatenate([truth[visited], critic[visited]])
    limits = float(both.min()), float(both.max())
    plot_values(mdp, truth, policy, ax=axes[0], title=f"True {name}", limits=limits)
    plot_values(mdp, critic, ax=axes[1], title="Learned", limits=limits)
    plot_values(mdp, critic - truth, ax=axes[2], title=f"Error (RMSE {number(report.rmse)})", diverging=True)


def scatter(ax: Axes, true: Floats, learned: Floats, label: str, xerr: Floats | None = None) -> None:
    """Where there is no table: a point for each sample, and the line on which a perfect critic lies."""
    ax.errorbar(true, learned, xerr=xerr, fmt="o", ms=3, lw=0.8, color=PALETTE[0], label=label)
    ax.axline((float(true.mean()),) * 2, slope=1, color="grey", lw=1, label="a perfect critic")
    ax.legend(frameon=False)
