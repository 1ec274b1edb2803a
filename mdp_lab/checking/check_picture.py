"""True values, learned values and their error, side by side."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdp_lab.checking.exact_figures import ExactFigures
from mdp_lab.plots import new_figure, plain, plot_values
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


def picture(report: ExactFigures) -> Figure:
    figure = new_figure(12, 4)
    draw(report, list(figure.subplots(1, 3)))
    figure.suptitle(plain(f"{report.mdp.name}, gamma {report.mdp.gamma:.10g}: J {number(report.j)}"))
    return figure
