"""Values and policies: on the model's map if it has one, and otherwise by state."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mdp_lab.arrays import Floats, as_floats
from mdp_lab.model import naming
from mdp_lab.model.grid import STEPS, Grid
from mdp_lab.model.labelled import by_label
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_policy, final_states, masked
from mdp_lab.plots.style import DIVERGING, PALETTE, SEQUENTIAL, canvas, plain

WALL_COLOUR = "#808080"
MOST_NUMBERED = 12  # Cells a side, past which numbers and letters would overlap.
MOST_ARROWED = 50
MOST_TICKS = 30


def plot_values(
    mdp: MDP,
    values: Any,
    policy: Any = None,
    *,
    ax: Axes | None = None,
    title: str | None = None,
    limits: tuple[float, float] | None = None,
    diverging: bool = False,
) -> Figure:
    """One number per state; on a map, `policy` adds its arrows. NaN leaves a state blank.

    `limits` fixes the scale, so that panels can share one. `diverging` centres it on 0, for errors.
    """
    values = as_floats(by_label(values, "values", mdp.state_axis, optional=final_states(mdp)), "values")
    if values.shape != (mdp.n_states,):
        raise ValueError(f"values has shape {values.shape}; expected {(mdp.n_states,)}")
    table = None if policy is None else as_policy(mdp, policy)
    if diverging and limits is None:
        reach = float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
        limits = -reach, reach
    figure, ax = canvas(ax, *_size(mdp.grid))
    if mdp.grid is None:
        _draw_by_state(ax, mdp, values, limits)
    else:
        inks = _draw_cells(ax, mdp.grid, values, limits, DIVERGING if diverging else SEQUENTIAL)
        _write_cells(ax, mdp.grid, inks, values, centred=table is None)
        if table is not None:
            _draw_arrows(ax, mdp, mdp.grid, table, inks)
    ax.set_title(plain(f"{mdp.name}, gamma {mdp.gamma:.10g}") if title is None else plain(title))
    return figure


def plot_policy(mdp: MDP, policy: Any, *, ax: Axes | None = None, title: str | None = None) -> Figure:
    """On a map, arrows as long as their probabilities; otherwise, the table, grey where illegal."""
    table = as_policy(mdp, policy)
    figure, ax = canvas(ax, *_size(mdp.grid))
    if mdp.grid is None or max(mdp.grid.shape) > MOST_ARROWED:
        scale = colormaps[SEQUENTIAL].with_extremes(bad=WALL_COLOUR)
        shares = masked(mdp, table, np.nan).T
        image = ax.imshow(shares, cmap=scale, vmin=0, vmax=1, aspect="auto", origin="lower")
        figure.colorbar(image, ax=ax, label="probability")
        _label(ax.xaxis, mdp.state_axis)
        _label(ax.yaxis, mdp.action_axis)
    else:
        inks = _draw_cells(ax, mdp.grid, final_states(mdp) * 1.0, (0, 4), "Greys", with_scale=False)
        _write_cells(ax, mdp.grid, inks, None, centred=False)
        _draw_arrows(ax, mdp, mdp.grid, table, inks)
    ax.set_title(plain(f"{mdp.name}: policy" if title is None else title))
    return figure


def _size(grid: Grid | None) -> tuple[float, float]:
    if grid is None:
        return 7, 4
    rows, columns = grid.shape
    cell = min(0.95, 6.5 / rows, 9 / columns)
    return max(columns * cell + 1.3, 5), max(rows * cell + 0.6, 2)


def _label(axis: Axis, items: naming.Axis) -> None:
    axis.set_label_text(items.kind)
    if items.names and items.size <= MOST_TICKS:
        labels = [plain(str(name)[:30]) for name in items.names]
        is_crowded = axis is axis.axes.xaxis and items.size * max(map(len, labels)) > 60
        axis.set_ticks(range(items.size), labels, rotation=90 * is_crowded)
    else:
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_by_state(ax: Axes, mdp: MDP, values: Floats, limits: tuple[float, float] | None) -> None:
    is_small = mdp.n_states <= 2000
    ax.plot(values, "o" if is_small else ",", color=PALETTE[0], markersize=4, clip_on=limits is not None)
    ax.grid(alpha=0.3)
    _label(ax.xaxis, mdp.state_axis)
    if limits is not None:
        margin = 0.05 * (limits[1] - limits[0]) or 1.0
        ax.set_ylim(limits[0] - margin, limits[1] + margin)


def _draw_cells(
    ax: Axes,
    grid: Grid,
    values: Floats,
    limits: tuple[float, float] | None,
    colours: str,
    with_scale: bool = True,
) -> Floats:
    """Colour the map, and return for each state the ink, black or white, that shows on its cell."""
    low, high = limits or (None, None)
    scale = colormaps[colours].with_extremes(bad=WALL_COLOUR)
    image = ax.imshow(grid.spread(values), cmap=scale, vmin=low, vmax=high, interpolation="nearest")
    ax.set(xticks=[], yticks=[])
    if max(grid.shape) <= MOST_ARROWED:
        rows, columns = grid.shape
        ax.hlines(np.arange(rows - 1) + 0.5, -0.5, columns - 0.5, color="0.75", linewidth=0.5)
        ax.vlines(np.arange(columns - 1) + 0.5, -0.5, rows - 0.5, color="0.75", linewidth=0.5)
    if with_scale:
        ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.045, 1)))
    brightness = image.to_rgba(values[: len(grid.cells)])[:, :3] @ [0.299, 0.587, 0.114]
    return np.repeat(np.where(brightness < 0.5, 1.0, 0.0)[:, None], 3, axis=1)


def _write_cells(ax: Axes, grid: Grid, inks: Floats, values: Floats | None, centred: bool) -> None:
    if max(grid.shape) > MOST_NUMBERED:
        return
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    cell_points = min(box.height / grid.shape[0], box.width / grid.shape[1]) * 72 / ax.figure.dpi
    size = min(10, cell_points / 4)
    for state, (row, column) in enumerate(grid.cells):
        style = {"color": inks[state], "fontsize": size, "in_layout": False}
        if (mark := grid.rows[row][column]) not in ".F":
            ax.text(column - 0.44, row - 0.43, plain(mark), style, va="top", fontweight="bold")
        if values is not None and not np.isnan(values[state]):
            ax.text(
                column, row + (0 if centred else 0.37), _short(values[state]), style, ha="center", va="center"
            )


def _short(value: float) -> str:
    """About three digits, in the width of a cell."""
    if 100 <= abs(value) < 1e5:
        return f"{value:.0f}"
    return f"{value:.3g}" if abs(value) >= 1 else f"{round(value, 3) or float(f'{value:.0e}') + 0:g}"


def _draw_arrows(ax: Axes, mdp: MDP, grid: Grid, policy: Floats, inks: Floats) -> None:
    if max(grid.shape) > MOST_ARROWED:
        return
    shown = (policy >= 0.02) & ~final_states(mdp)[:, None]
    state, action = np.nonzero(shown[: len(grid.cells)])
    down, right = np.array([STEPS[move] for move in grid.moves])[action].T * policy[state, action] * 0.4
    row, column = grid.cells[state].T
    # Shifting every arrow back by the mean keeps a lone arrow in the middle of its cell.
    row = row - np.bincount(state, down)[state] / 2
    column = column - np.bincount(state, right)[state] / 2
    shape: dict[str, Any] = {"width": 0.035, "headwidth": 4, "headlength": 4, "headaxislength": 3.6}
    ax.quiver(
        column,
        row,
        right,
        down,
        color=inks[state],
        angles="xy",
        units="xy",
        scale_units="xy",
        scale=1,
        **shape,
    )
