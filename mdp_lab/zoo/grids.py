"""Gridworlds. The actions are left, down, right and up, as in FrozenLake."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from mdp_lab.arrays import Ints
from mdp_lab.model.columns import check_size
from mdp_lab.model.grid import STEPS, Grid
from mdp_lab.model.mdp import MDP
from mdp_lab.validation import finite, fraction, whole_number
from mdp_lab.zoo.maps import map_rows
from mdp_lab.zoo.shorthand import from_axes

MOVES = "<v>^"
ACTIONS = ("left", "down", "right", "up")


def gridworld(
    map: str | os.PathLike[str] | Iterable[str] = "...G/.#.H/S...",
    slip: float = 0.0,
    step_reward: float = 0.0,
    goal_reward: float = 1.0,
    hole_reward: float = -1.0,
    gamma: float = 0.99,
) -> MDP:
    """A world from a text map: S start, G goal, H hole, # wall, and . or F floor.

    The map is text, a list of lines or a file's name, in either case. A row ends at a new line or `/`, and
    spaces or commas may part its cells. A move goes to either side with probability `slip / 2` each.
    Entering G or H ends the episode and pays its reward in place of `step_reward`. With no S, episodes
    start anywhere on the floor.
    """
    grid = _read_map(map)
    rewards = finite(step_reward, "step_reward"), finite(goal_reward, "goal_reward")
    return _walk(grid, slip, *rewards, finite(hole_reward, "hole_reward"), gamma=gamma, name="gridworld")


def open_grid(size: int = 10, slip: float = 0.2, gamma: float = 0.99) -> MDP:
    """A slippery square with no walls, crossed from corner to corner at a cost of 1 a step."""
    size = whole_number(size, "size", least=2)
    check_size(size * size, len(MOVES))
    floor = "." * (size - 1)
    grid = Grid(("S" + floor, *[floor + "."] * (size - 2), floor + "G"), MOVES)
    return _walk(grid, slip, -1, -1, 0, gamma=gamma, name="open-grid")


def corner_grid(gamma: float = 1.0) -> MDP:
    """A 4 x 4 grid with two exits, at a cost of 1 a step (Sutton and Barto, figure 4.1)."""
    return _walk(_read_map("G.../..../..../...G"), 0, -1, -1, 0, gamma=gamma, name="corner-grid")


def jump_grid(gamma: float = 0.9) -> MDP:
    """A 5 x 5 grid where A and B jump to a and b, paying 10 and 5 (Sutton and Barto, example 3.5)."""
    grid = Grid((".A.B.", ".....", "...b.", ".....", ".a..."), MOVES)
    state, target = np.arange(25)[:, None], _neighbours(grid)
    reward = np.where(target == state, -1.0, 0.0)
    for mark, prize in ("A", 10), ("B", 5):
        source, landing = ("".join(grid.rows).index(letter) for letter in (mark, mark.lower()))
        target[source], reward[source] = landing, prize
    columns = state, np.arange(len(MOVES)), target, 1.0, reward, False
    return from_axes(columns, gamma=gamma, action_names=ACTIONS, grid=grid, name="jump-grid")


def _read_map(given: Any) -> Grid:
    rows = map_rows(given)
    check_size(sum(map(len, rows)), len(MOVES))
    return Grid(rows, MOVES)


def _neighbours(grid: Grid) -> Ints:
    """Where each move leads, [S, 4]. A move into a wall or off the map stays put."""
    state = np.arange(len(grid.cells), dtype=np.int32)
    row, column = grid.cells.T + 1
    index = np.full(np.add(grid.shape, 2), -1, dtype=np.int32)
    index[row, column] = state
    target = np.column_stack([index[row + STEPS[move][0], column + STEPS[move][1]] for move in MOVES])
    return np.where(target < 0, state[:, None], target)


def _walk(grid: Grid, slip: float, step: float, goal: float, hole: float, **keywords: Any) -> MDP:
    slip = fraction(slip, "slip")
    mark = grid.marks[tuple(grid.cells.T)]
    is_exit = np.isin(mark, ["G", "H"])
    is_start = mark == "S" if "S" in mark else ~is_exit
    if not is_start.any():
        raise ValueError("the map has no floor to start on")
    turns, shares = ([0, -1, 1], [1 - slip, slip / 2, slip / 2]) if slip else ([0], [1.0])
    state = np.arange(mark.size, dtype=np.int32)[:, None, None]
    action = np.arange(len(MOVES), dtype=np.int32)[:, None]
    over = is_exit[state]
    target = np.where(over, state, _neighbours(grid)[:, (action + turns) % len(MOVES)])
    probability = np.where(over, np.equal(turns, 0), shares)
    reward = np.where(over, 0, np.select([mark == "G", mark == "H"], [goal, hole], step)[target])
    columns = state, action, target, probability, reward, is_exit[target]
    return from_axes(columns, initial=is_start / is_start.sum(), action_names=ACTIONS, grid=grid, **keywords)


MODELS = (jump_grid, corner_grid, gridworld, open_grid)
