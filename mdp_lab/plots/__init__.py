"""Pictures of models, values and policies. Each function returns its Figure, or draws on a given Axes."""

from mdp_lab.plots.model_graph import plot_graph
from mdp_lab.plots.style import DIVERGING, PALETTE, SEQUENTIAL, new_figure, plain, save_figure
from mdp_lab.plots.value_plots import plot_policy, plot_values

__all__ = [
    "DIVERGING",
    "PALETTE",
    "SEQUENTIAL",
    "new_figure",
    "plain",
    "plot_graph",
    "plot_policy",
    "plot_values",
    "save_figure",
]
