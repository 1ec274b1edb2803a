"""Tell a rollout from a replay buffer, whose rows stand alone and need neither order nor `truncated`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from mdp_lab.auditing.rows import Row
from mdp_lab.auditing.scripted import Moment

_ONE_STEP = (
    "so each row is audited on its own, as one-step targets use it. For a rollout, declare ordered=True."
)
_EITHER = (
    "Each environment's rows are in order, but not one after another. That suits a replay buffer, and breaks "
    "any estimate over several steps. Declare ordered=False or ordered=True."
)


class Order(NamedTuple):
    columns: Sequence[Sequence[Row]]
    ordered: bool
    notes: tuple[str, ...] = ()
    undecided: tuple[str, ...] = ()


def read_order(columns: Sequence[Sequence[Row]], declared: bool | None) -> Order:
    rows = [row for column in columns for row in column if row.valid]
    if rows[0].next_observation is None and declared is False:
        raise ValueError("rows in no order need next_observations")
    if declared or rows[0].next_observation is None:
        return Order(columns, True)
    moments = [[row.moment for row in column if row.valid and row.moment] for column in columns]
    is_wrapped = any(b.episode < a.episode - 1 for column in moments for a, b in pairwise(column))
    ordered = declared is None and not is_wrapped and _share_in_sequence(moments) > 0.5
    at_limit = [row for row in rows if row.moment and row.moment.flags == (False, True)]
    if rows[0].truncated is None and not any(row.terminated for row in at_limit):
        told = [
            [row._replace(truncated=bool(row.moment and row.moment.flags[1])) for row in c] for c in columns
        ]
        notes = (f"The one flag marks termination alone, {_ONE_STEP}",) if declared is None else ()
        return Order(told, ordered, notes)
    if ordered or declared is False:
        return Order(columns, ordered)
    by_env = [[m for m in column if m.env == env] for column in moments for env in {m.env for m in column}]
    if _share_in_sequence(by_env) > 0.5:
        return Order(columns, False, undecided=(_EITHER,))
    return Order(columns, False, (f"The rows are in no order, {_ONE_STEP}",))


def _share_in_sequence(columns: Sequence[Sequence[Moment]]) -> float:
    follows = [b in (a.successor, a.reset) for column in columns for a, b in pairwise(column)]
    return sum(follows) / max(len(follows), 1)
