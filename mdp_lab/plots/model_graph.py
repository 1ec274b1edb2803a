"""A small model as a graph."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch

from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import final_states
from mdp_lab.plots.style import PALETTE, canvas, plain

MOST_STATES = 30
MOST_ARROWS = 200
RADIUS = 0.3  # Of a state. Neighbours on the ring are about 2 apart.


def plot_graph(mdp: MDP, *, ax: Axes | None = None, title: str | None = None) -> Figure:
    """States on a ring, with one arrow per outcome, coloured by action and labelled "probability, reward".

    Dashed arrows terminate. Start states have a thick rim, and final states are grey. A probability of 1
    and a reward of 0 are left out.
    """
    final = final_states(mdp)
    rows = np.flatnonzero(~final[mdp.state] & mdp.is_legal_row)
    if mdp.n_states > MOST_STATES or rows.size > MOST_ARROWS or mdp.n_actions > len(PALETTE):
        raise ValueError(
            f"a graph shows at most {MOST_STATES} states, {len(PALETTE)} actions "
            f"and {MOST_ARROWS} outcomes ({mdp})"
        )
    # Points are complex numbers, so that turning one is a product.
    outward = -np.exp(-2j * np.pi * np.arange(mdp.n_states) / mdp.n_states)
    ring = max(1.2, mdp.n_states / np.pi)
    centres = ring * outward
    side = min(12, 3.6 + 1.7 * ring)
    figure, ax = canvas(ax, side, side + 0.5)
    parallel = defaultdict(list)
    for row in rows.tolist():
        parallel[mdp.state[row], mdp.next_state[row]].append(row)
    reach, taken = ring + 2 * RADIUS, list(centres)
    for (state, target), group in parallel.items():
        for rank, row in enumerate(group):
            if state == target:
                path = _loop(centres[state], outward[state], rank)
            else:
                path = _arc(centres[state], centres[target], rank)
            _draw_outcome(ax, mdp, row, path, taken)
            reach = max(reach, np.abs(path).max() + 0.2)
    for state, centre in enumerate(centres):
        fill, rim = "0.85" if final[state] else "white", 2.5 if mdp.initial[state] else 1
        ax.add_patch(Circle((centre.real, centre.imag), RADIUS, fc=fill, ec="black", lw=rim, zorder=3))
        label = mdp.state_label(state)[:20]
        size = np.clip(24 * side / reach / max(len(label), 1), 5, 10)
        ax.text(centre.real, centre.imag, plain(label), ha="center", va="center", fontsize=size, zorder=4)
    keys = [Line2D([], [], color=PALETTE[action]) for action in range(mdp.n_actions)]
    names = [plain(f" {mdp.action_label(action)[:30]}") for action in range(mdp.n_actions)]
    if mdp.terminated[rows].any():
        keys.append(Line2D([], [], color="0.4", linestyle="--"))
        names.append("terminates")
    ax.legend(keys, names, loc="upper center", bbox_to_anchor=(0.5, 0.02), ncols=5, frameon=False, fontsize=9)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()
    ax.set_title(plain(f"{mdp.name}, gamma {mdp.gamma:.10g}" if title is None else title))
    return figure


def _arc(start: complex, end: complex, rank: int) -> np.ndarray:
    """A curve from rim to rim, bowed to its left so that it misses the arrows coming back."""
    t = np.linspace(0, 1, 80)
    bow = (0.14 + 0.2 * rank) * 1j * (end - start) / abs(end - start)
    path = start + t * (end - start) + 4 * t * (1 - t) * bow
    return np.asarray(path[(abs(path - start) > RADIUS) & (abs(path - end) > RADIUS)])


def _loop(centre: complex, outward: complex, rank: int) -> np.ndarray:
    size = 0.2 + 0.14 * rank
    path = centre + outward * (0.75 * RADIUS + size * (1 - np.exp(2j * np.pi * np.linspace(0, 1, 80))))
    return np.asarray(path[abs(path - centre) > RADIUS])


def _draw_outcome(ax: Axes, mdp: MDP, row: int, path: np.ndarray, taken: list[complex]) -> None:
    colour = PALETTE[mdp.action[row]]
    points = np.column_stack([path.real, path.imag])
    ax.plot(*points[:-1].T, color=colour, linewidth=1.2, linestyle="--" if mdp.terminated[row] else "-")
    head = FancyArrowPatch(points[-4], points[-1], arrowstyle="-|>", mutation_scale=12, shrinkA=0, shrinkB=0)
    ax.add_patch(head).set_color(colour)
    parts = [f"{mdp.probability[row]:.3g}"] * bool(mdp.probability[row] < 1)
    parts += [f"r {mdp.reward[row]:+.3g}"] * bool(mdp.reward[row])
    if parts:
        spot = _clearest(path, taken)
        taken.append(spot)
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
        text = ", ".join(parts)
        ax.text(spot.real, spot.imag, text, color=colour, fontsize=8, ha="center", va="center", bbox=backing)


def _clearest(path: np.ndarray, taken: list[complex]) -> complex:
    """The point nearest the middle of a path that has room for a label, or else the roomiest."""
    gaps = path[:, None] - taken
    room = np.hypot(gaps.real / 3, gaps.imag).min(axis=1)  # Labels are wider than they are tall.
    off_centre = np.abs(np.linspace(-1, 1, len(path)))
    return complex(path[np.argmax(np.minimum(room, 0.25) - 0.1 * off_centre**2)])
