"""Policies and critics as tables that fit a model. Nothing is ever broadcast."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints, as_floats, rescale
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.model.naming import Axis
from mdp_lab.validation import shown


def uniform_policy(mdp: MDP) -> Floats:
    """Every action equally likely, [S, A]."""
    require_mdp(mdp)
    return np.full((mdp.n_states, mdp.n_actions), 1 / mdp.n_actions)


def as_policy(mdp: MDP, policy: Any, name: str = "policy") -> Floats:
    """A new [S, A] float64 table of probabilities.

    `policy` is such a table, or one action per state (index or name), or a mapping from each state to an
    action, a row of probabilities or {action: probability}. A mapping may leave out final states.
    """
    require_mdp(mdp)
    if isinstance(policy, Mapping) or _holds_names(policy):
        policy = _policy_by_name(mdp, policy, name)
    table = as_floats(policy, name)
    shape = mdp.n_states, mdp.n_actions
    if table.shape == shape[:1]:
        return _deterministic(mdp, table, name)
    if table.shape != shape:
        raise ValueError(
            f"{name} has shape {table.shape}; expected {shape} probabilities or {shape[:1]} actions"
        )
    if not table.min() >= 0:
        raise _bad_entry(mdp, table, table >= 0, name, "probability")
    table = table.copy()

    def refuse(state: int, total: float) -> ValueError:
        return ValueError(
            f"{name}: the probabilities in state {mdp.state_label(state)} sum to {total:.10g}, not 1"
        )

    rescale(table.reshape(-1), np.arange(0, table.size + 1, mdp.n_actions), refuse)
    return table


def as_critic(mdp: MDP, critic: Any, name: str = "critic", ndim: int | None = None) -> Floats:
    """A new float64 table of finite values, [S] or [S, A]; `ndim` insists on one of the two.

    `critic` is such a table, or a mapping from each state to a value, a row or {action: value}.
    A mapping may leave out final states, which get 0.
    """
    if isinstance(critic, Mapping):
        critic = _critic_by_name(mdp, critic, name)
    table = as_floats(critic, name)
    shapes = [s for s in [(mdp.n_states,), (mdp.n_states, mdp.n_actions)] if ndim in (None, len(s))]
    if table.shape not in shapes:
        raise ValueError(f"{name} has shape {table.shape}; expected {' or '.join(map(str, shapes))}")
    if not np.isfinite(table).all():
        raise _bad_entry(mdp, table, np.isfinite(table), name, "value")
    return table.copy()


def final_states(mdp: MDP) -> Bools:
    """Which states are already over, [S]: every action ends the episode there and pays nothing."""
    is_over = mdp.terminated & (mdp.reward == 0) & (mdp.next_state == mdp.state)
    return np.asarray(np.logical_and.reduceat(is_over, mdp.offsets[: -1 : mdp.n_actions]))


def one_hot(actions: Ints, n_actions: int) -> Floats:
    policy = np.zeros(len(actions) * n_actions)
    policy[np.arange(0, len(policy), n_actions) + actions] = 1
    return policy.reshape(-1, n_actions)


def _deterministic(mdp: MDP, actions: Floats, name: str) -> Floats:
    valid = (actions >= 0) & (actions < mdp.n_actions) & (actions == np.floor(actions))
    if not valid.all():
        state = int(np.argmin(valid))
        raise ValueError(
            f"{name}: state {mdp.state_label(state)} has action {actions[state]:.10g}; a vector holds one "
            f"action per state, from 0 to {mdp.n_actions - 1}"
        )
    return one_hot(actions.astype(np.intp), mdp.n_actions)


def _bad_entry(mdp: MDP, table: Floats, valid: Any, name: str, noun: str) -> ValueError:
    at = tuple(np.argwhere(~valid)[0])
    action = f", action {mdp.action_label(at[1])}" if len(at) == 2 else ""
    return ValueError(f"{name}: state {mdp.state_label(at[0])}{action} has {noun} {table[at]:.10g}")


def _holds_names(policy: Any) -> bool:
    if isinstance(policy, np.ndarray):
        return policy.dtype.kind == "U" and policy.ndim == 1
    return isinstance(policy, list | tuple) and any(isinstance(entry, str | Mapping) for entry in policy)


def _policy_by_name(mdp: MDP, policy: Any, name: str) -> Floats:
    if not isinstance(policy, Mapping):
        if len(policy) != mdp.n_states:
            raise ValueError(f"{name} has {len(policy)} entries, but there are {mdp.n_states} states")
        policy = dict(enumerate(policy))
    table = uniform_policy(mdp)
    for state, entry in _by_state(mdp, policy, name).items():
        place = f"{name}: state {mdp.state_label(state)}"
        table[state] = _row(mdp, {entry: 1} if np.isscalar(entry) else entry, place, absent=0.0)
    return table


def _critic_by_name(mdp: MDP, critic: Mapping[Any, Any], name: str) -> Any:
    entries = _by_state(mdp, critic, name)
    if all(np.isscalar(entry) for entry in entries.values()):
        return [entries.get(state, 0) for state in range(mdp.n_states)]
    table = np.zeros((mdp.n_states, mdp.n_actions))
    for state, entry in entries.items():
        table[state] = _row(mdp, entry, f"{name}: state {mdp.state_label(state)}", absent=None)
    return table


def _by_state(mdp: MDP, entries: Mapping[Any, Any], name: str) -> dict[int, Any]:
    indexed = _indexed(mdp.state_axis, entries, name)
    for state in np.flatnonzero(~final_states(mdp)).tolist():
        if state not in indexed:
            raise ValueError(f"{name} has no entry for state {mdp.state_label(state)}")
    return indexed


def _row(mdp: MDP, entry: Any, place: str, absent: float | None) -> Floats:
    """One number per action, from a list or a mapping. `absent` fills in for actions left out."""
    if isinstance(entry, Mapping):
        indexed = _indexed(mdp.action_axis, entry, place)
        entry = [indexed.get(action, absent) for action in range(mdp.n_actions)]
        if absent is None and len(indexed) < mdp.n_actions:
            raise ValueError(f"{place} has no entry for action {mdp.action_label(entry.index(None))}")
    row = as_floats(entry, place)
    if row.shape != (mdp.n_actions,):
        raise ValueError(f"{place} needs one number for each of {mdp.n_actions} actions, not {shown(entry)}")
    return row


def _indexed(axis: Axis, entries: Mapping[Any, Any], place: str) -> dict[int, Any]:
    indexed: dict[int, Any] = {}
    for key, entry in entries.items():
        try:
            index = axis.index(key)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        if index in indexed:
            raise ValueError(f"{place}: {axis.kind} {axis.label(index)} is given twice")
        indexed[index] = entry
    return indexed
