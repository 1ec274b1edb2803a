"""Rows of outcomes from a transition array and a reward array, dense or sparse."""

import sys
from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, as_floats
from mdp_lab.model.columns import check_size, flags
from mdp_lab.model.labelled import by_label
from mdp_lab.model.naming import Axis, Names


def outcome_columns(
    P: Any, R: Any, terminated: Any, state_names: Names, action_names: Names
) -> tuple[tuple[Any, ...], Bools]:
    """The six columns for `MDP.from_outcomes`, and the states marked as ends. Sparse input stays sparse."""
    entries = _sparse_entries if _is_sparse(P) else _dense_entries
    n_states, n_actions, pair, next_state, probability = entries(P)
    states, actions = Axis("state", n_states, state_names), Axis("action", n_actions, action_names)
    for axis in states, actions:
        if axis.names and len(axis.names) != axis.size:
            raise ValueError(f"there are {len(axis.names)} {axis.kind} names for {axis.size} {axis.kind}s")
    if isinstance(P, list | tuple) and "pandas" in sys.modules:  # Its rows may have labels.
        *_, pair, next_state, probability = entries(by_label(P, "P", states, actions, states))
    state, action = np.divmod(pair, n_actions)
    full = n_states, n_actions, n_states
    if _is_sparse(R):
        if R.shape != (n_states * n_actions, n_states):
            raise ValueError(f"a sparse R must have shape {(n_states * n_actions, n_states)}, not {R.shape}")
        reward = np.asarray(R.tocsr()[pair, next_state]).ravel()
    else:
        R = as_floats(by_label(R, "R", states, actions, states), "R")
        if R.shape not in (full[:2], full):
            raise ValueError(f"R must have shape {full[:2]} or {full} to go with P, not {R.shape}")
        reward = R[(state, action, next_state)[: R.ndim]]
        if np.isfinite(reward).all() and not np.isfinite(R).all():
            s, a, following = np.argwhere(~np.isfinite(R))[0]
            raise ValueError(f"state {s}, action {a}: the reward is {R[s, a, following]}; it must be finite")
    if terminated is None:
        return (state, action, next_state, probability, reward, False), np.zeros(n_states, dtype=bool)
    ends = flags(by_label(terminated, "terminated", states, actions, states), "terminated")
    if ends.shape not in (full[:1], full):
        raise ValueError(f"terminated must have shape {full[:1]} or {full}, not {ends.shape}")
    by_row = ends[(state, action, next_state)[-ends.ndim :]]
    return (state, action, next_state, probability, reward, by_row), np.asarray(
        ends.reshape(-1, n_states).all(axis=0)
    )


def _is_sparse(array: object) -> bool:
    return hasattr(array, "tocoo")  # Without importing scipy for dense models.


def _dense_entries(P: Any) -> tuple[Any, ...]:
    if len(shape := getattr(P, "shape", ())) == 3:
        check_size(*shape[:2])
    P = as_floats(P, "P")
    if P.ndim != 3 or P.shape[0] != P.shape[2] or not P.size:
        is_swapped = P.ndim == 3 and P.shape[1] == P.shape[2]
        hint = "; if the action comes first, pass P.transpose(1, 0, 2)" if is_swapped else ""
        raise ValueError(f"P must have shape [S, A, S], or be sparse [S * A, S], not {P.shape}{hint}")
    n_states, n_actions, _ = P.shape
    check_size(n_states, n_actions, int(np.count_nonzero(P)))
    listed = P != 0
    listed[:, :, 0] |= ~listed.any(axis=2)  # An empty pair keeps one row, to be refused for its sum of 0.
    pair, next_state = np.divmod(np.flatnonzero(listed), n_states)
    return n_states, n_actions, pair, next_state, P[listed]


def _sparse_entries(P: Any) -> tuple[Any, ...]:
    if len(P.shape) != 2 or 0 in P.shape or P.shape[0] % P.shape[1]:
        raise ValueError(f"a sparse P must have shape [S * A, S], not {P.shape}")
    n_states, n_actions = P.shape[1], P.shape[0] // P.shape[1]
    check_size(n_states, n_actions, P.nnz)
    entries = P.tocoo()
    listed = np.zeros(P.shape[0], dtype=bool)
    listed[entries.row] = True
    if not listed.all():
        state, action = divmod(int(np.argmin(listed)), n_actions)
        raise ValueError(f"state {state}, action {action}: the probabilities sum to 0, not 1")
    return n_states, n_actions, entries.row, entries.col, entries.data
