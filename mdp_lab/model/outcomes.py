"""Validate rows of outcomes, and put them in the order that an MDP keeps."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints, rescale
from mdp_lab.model.columns import RowError, check_size, flags, float_column, index_columns
from mdp_lab.model.labelled import aligned
from mdp_lab.model.legality import ADVICE, is_listed, legal_pairs
from mdp_lab.model.misspellings import misspelt, twins
from mdp_lab.model.naming import Axis, Name, Names, checked_names
from mdp_lab.validation import shown


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Valid outcomes, sorted by state and action.

    `mask` is [S, A], true where an action is legal, or None if all are. So that every pair has rows, an
    illegal one holds a terminated loop that pays nothing. No policy can play it.
    """

    n_states: int
    n_actions: int
    offsets: Ints
    next_state: Ints
    probability: Floats
    reward: Floats
    terminated: Bools
    state_names: Names
    action_names: Names
    mask: Bools | None = field(default=None, kw_only=True)


def final_states(table: Table) -> Bools:
    """Which states are already over, [S]: every action ends the episode there and pays nothing."""
    firsts = table.offsets[: -1 : table.n_actions]
    is_over = np.logical_and.reduceat(table.terminated, firsts)
    if is_over.any():
        is_over &= ~np.logical_or.reduceat(table.reward != 0, firsts)
        for extreme in np.minimum, np.maximum:
            is_over &= extreme.reduceat(table.next_state, firsts) == np.arange(table.n_states)
    return np.asarray(is_over)


def tabulate(
    state: Any,
    action: Any,
    next_state: Any,
    probability: Any,
    reward: Any,
    terminated: Any,
    state_names: Iterable[Name] | None,
    action_names: Iterable[Name] | None,
    legal: Any = None,
) -> Table:
    """Check every row and every pair, give final states their rows, and sort. The inputs are not changed."""
    state, action, next_state, probability, reward, terminated = aligned(
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        reward=reward,
        terminated=terminated,
    )
    length = _common_length(state=state, action=action, next_state=next_state)
    (state, next_state), named_states = index_columns(
        "state", checked_names(state_names, "state"), state=state, next_state=next_state
    )
    (action,), named_actions = index_columns("action", checked_names(action_names, "action"), action=action)
    n_states = len(named_states) if named_states else int(max(state.max(), next_state.max())) + 1
    n_actions = len(named_actions) if named_actions else int(action.max()) + 1
    check_size(n_states, n_actions)
    states, actions = Axis("state", n_states, named_states), Axis("action", n_actions, named_actions)

    def place(pair: int) -> str:
        return f"state {states.label(pair // n_actions)}, action {actions.label(pair % n_actions)}"

    pair = state * np.int32(n_actions) + action
    probability = float_column(probability, "probability", length)
    reward = float_column(reward, "reward", length)
    terminated = flags(terminated, "terminated")
    if terminated.shape not in ((), (length,)):
        raise ValueError(f"terminated has shape {terminated.shape}, but there are {length} rows")
    terminated = np.full(length, terminated)
    mask = None if legal is None else legal_pairs(legal, pair, states, actions)
    if mask is not None:
        ignored = ~mask.reshape(-1)[pair]
        probability[ignored] = reward[ignored] = 0
    for title, values, valid, rule in (
        ("probability", probability, (probability >= 0) & (probability < np.inf), "from 0 to 1"),
        ("reward", reward, np.isfinite(reward), "finite"),
    ):
        if not valid.all():
            row = int(np.argmin(valid))
            raise RowError(f"{place(pair[row])}: the {title} is {values[row]:.10g}; it must be {rule}", row)

    if named_states and state_names is None:
        _refuse_misspelling(named_states, state, next_state)
    if is_listed(legal):  # No gap is left to show that a name was typed in two ways.
        unlisted = [axis for axis, given in ((states, state_names), (actions, action_names)) if given is None]
        if hint := _twin_hint(*unlisted):
            raise ValueError(
                f"{hint.removeprefix('; ')} If not, list the names in state_names or action_names"
            )
    final = _rowless_states(state, next_state, terminated | (probability == 0), states, mask)
    del state, action
    given_pair, columns = pair, [pair, next_state, probability, reward, terminated]
    if final.size or mask is not None:
        loops = _idle_pairs(pair, final, mask, states, actions)
        check_size(n_states, n_actions, length + loops.size)
        added = loops, loops // n_actions, 1, 0, True
        columns = [
            np.append(old, np.full(loops.size, new, old.dtype))
            for old, new in zip(columns, added, strict=True)
        ]
    if (columns[0][1:] < columns[0][:-1]).any():
        order = np.argsort(columns[0], kind="stable")
        columns = [column[order] for column in columns]
    offsets = _group_offsets(columns[0])
    if offsets.size <= n_states * n_actions:
        _refuse_missing_action(pair, actions, states)

    def refuse_sum(pair: int, total: float) -> RowError:
        hint = _twin_hint(states, actions) if total else f"; {ADVICE}"
        message = f"{place(pair)}: the probabilities sum to {total:.10g}, not 1{hint}"
        return RowError(message, int(np.argmax(given_pair == pair)))

    if not columns[2].all():
        possible = columns[2] > 0
        if not (nonempty := np.logical_or.reduceat(possible, offsets[:-1])).all():
            raise refuse_sum(int(np.argmin(nonempty)), 0)
        columns = [column[possible] for column in columns]
        offsets = _group_offsets(columns[0])
    _, next_state, probability, reward, terminated = columns
    rescale(probability, offsets, refuse_sum)
    rows = offsets, next_state, probability, reward, terminated
    if mask is not None:
        mask[~mask.any(axis=1)] = True  # A policy needs a row even where the episode is over.
    mask = None if mask is None or mask.all() else mask
    return Table(n_states, n_actions, *rows, named_states, named_actions, mask=mask)


def _idle_pairs(pair: Ints, final: Ints, mask: Bools | None, states: Axis, actions: Axis) -> Ints:
    """The pairs that get a terminated loop: those of the final states, and the illegal ones."""
    if mask is None:
        _refuse_missing_action(pair, actions, states)  # Before the final states' rows, which may be many.
        return (final[:, None] * actions.size + np.arange(actions.size)).ravel()
    is_idle = ~mask
    is_idle[final] = True
    is_missing = ~is_idle
    is_missing.reshape(-1)[pair] = False
    if is_missing.any():
        state, action = np.argwhere(is_missing)[0]
        raise ValueError(
            f"state {states.label(state)}, action {actions.label(action)} is legal, but has no outcomes"
        )
    return np.flatnonzero(is_idle)


def _common_length(**columns: Any) -> int:
    try:
        lengths = {title: len(column) for title, column in columns.items()}
    except TypeError:
        raise ValueError("state, action and next_state must be lists, with one entry per row") from None
    length = max(lengths.values())
    if min(lengths.values()) != length:
        raise ValueError(
            "the columns differ in length: " + ", ".join(f"{t} has {n}" for t, n in lengths.items())
        )
    if length == 0:
        raise ValueError("a model needs at least one outcome")
    check_size(1, 1, length)
    return length


def _group_offsets(sorted_pair: Ints) -> Ints:
    is_boundary = np.concatenate([[True], sorted_pair[1:] != sorted_pair[:-1], [True]])
    return np.flatnonzero(is_boundary).astype(np.int32)


def _refuse_misspelling(names: tuple[Name, ...], state: Ints, next_state: Ints) -> None:
    """A slip in a terminated row's next state would pass for a new final state. Others leave a gap."""
    counts = np.bincount(state, minlength=len(names))
    rowless = {name: s for s in np.flatnonzero(counts == 0) if isinstance(name := names[s], str)}
    if rowless and (slip := next(misspelt(rowless, _texts(names)), None)):
        raise RowError(
            f"next_state {shown(slip[0])} has no rows, and looks like a slip for {shown(slip[1])}; if they "
            'are two states, list all the names in state_names (in a file, "states")',
            int(np.argmax(next_state == rowless[slip[0]])),
        )


def _texts(names: Names) -> list[str]:
    return [name for name in names or () if isinstance(name, str)]


def _twin_hint(*axes: Axis) -> str:
    pair = next((pair for axis in axes for pair in twins(_texts(axis.names))), None)
    return f"; are {shown(pair[0])} and {shown(pair[1])} meant to be one name?" if pair else ""


def _rowless_states(state: Ints, next_state: Ints, stops: Bools, states: Axis, mask: Bools | None) -> Ints:
    """The states with no legal rows of their own. Each must be entered, and only by rows that stop there."""
    # n rows mention at most 2n states, so one stray index shows up as a gap below that, at no cost in memory.
    size = min(states.size, 2 * state.size + 1)
    if size < states.size:
        state, next_state = np.minimum(state, size), np.minimum(next_state, size)
    has_rows = np.zeros(size + 1, dtype=bool)
    has_rows[state] = True
    mentioned = has_rows.copy()
    if mask is not None:
        has_rows[:size] &= mask[:size].any(axis=1)
    if has_rows[:size].all():
        return np.empty(0, dtype=np.int64)
    has_rows[size] = mentioned[size] = True
    stranded = ~(has_rows[next_state] | stops)
    if stranded.any():
        row = int(np.argmax(stranded))
        lack = "legal action" if mentioned[next_state[row]] else "outcomes"
        problem = f"has no {lack}, but is entered without terminating{_twin_hint(states)}"
        raise RowError(f"state {states.label(next_state[row])} {problem}", row)
    mentioned[next_state] = True
    if not mentioned.all():
        raise ValueError(
            f"state {states.label(int(np.argmin(mentioned)))} has no outcomes and is never entered "
            f"(the last state is {states.label(states.size - 1)})"
        )
    return np.flatnonzero(~has_rows)


def _refuse_missing_action(pair: Ints, actions: Axis, states: Axis) -> None:
    state, action = np.divmod(np.unique(pair), actions.size)
    listed, counts = np.unique(state, return_counts=True)
    if (counts < actions.size).any():
        short = int(listed[np.argmax(counts < actions.size)])
        present = np.append(action[state == short], -1)
        missing = int(np.argmax(present != np.arange(present.size)))
        raise ValueError(
            f"state {states.label(short)}, action {actions.label(missing)} has no outcomes; "
            f"{ADVICE}{_twin_hint(states, actions)}"
        )
