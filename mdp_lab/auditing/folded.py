"""Read a collector that adds the bootstrap to a truncated step's reward, and stores it as terminated."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from mdp_lab.auditing.rows import Row
from mdp_lab.auditing.scripted import Observation

Bootstrap = Callable[[Observation], Any]


def unfolded(columns: Sequence[Sequence[Row]], bootstrap: Bootstrap | None) -> list[list[Row]]:
    """The same experience with plain rewards, and as next observation the one whose value had been added."""
    rows = [row for column in columns for row in column if row.valid and row.moment]
    altered = [row for row in rows if row.moment and row.reward != row.moment.reward]
    if bootstrap is None and altered and all(map(_may_be_folded, altered)):
        raise ValueError(
            f"only truncated steps have altered rewards, first at {altered[0].place}. If the collector adds "
            "the bootstrap there, pass `bootstrap`: a function from an observation to gamma times its value"
        )
    return [[_unfold(row, bootstrap) if bootstrap else row for row in column] for column in columns]


def _may_be_folded(row: Row) -> bool:
    return row.moment is not None and row.moment.flags == (False, True) and row.terminated


def _unfold(row: Row, bootstrap: Bootstrap) -> Row:
    moment = row.moment
    if moment is None or not _may_be_folded(row) or row.reward == moment.reward:
        return row
    # The last observation records a discrete action, which the batch may not have kept.
    actions = range(-1, 4) if row.action is None else (-1, row.action)
    last = [moment.successor.observation(action) for action in actions]
    for observation in (*last, moment.reset.observation(), row.stored["observations"]):
        if math.isclose(
            row.reward, moment.reward + float(bootstrap(observation)), rel_tol=1e-5, abs_tol=1e-5
        ):
            return row._replace(
                reward=moment.reward, terminated=False, truncated=True, next_observation=observation
            )
    return row._replace(terminated=False, truncated=True, next_observation=last[0])
