"""Arrays over a model's states, or over its pairs, as a table whose rows bear their names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdp_lab.model.mdp import MDP
from mdp_lab.reporting.tabular import Sheet


def by_state(mdp: MDP, columns: Mapping[str, NDArray[Any]], title: str = "") -> Sheet:
    """Each column is [S]."""
    return Sheet({"state": mdp.state_axis.take(), **columns}, title)


def by_pair(mdp: MDP, columns: Mapping[str, NDArray[Any]], title: str = "") -> Sheet:
    """Each column is [S, A]. Only legal pairs get a row."""
    states, actions = np.nonzero(mdp.legal)
    labels = {"state": mdp.state_axis.take(states), "action": mdp.action_axis.take(actions)}
    return Sheet(labels | {name: table[mdp.legal] for name, table in columns.items()}, title, labels=2)


def by_shape(mdp: MDP, columns: Mapping[str, NDArray[Any]], title: str = "") -> dict[str, Sheet]:
    """The table of "states" or of "pairs", whichever fits the columns."""
    if all(column.ndim == 1 for column in columns.values()):
        return {"states": by_state(mdp, columns, title)}
    return {"pairs": by_pair(mdp, columns, title)}
