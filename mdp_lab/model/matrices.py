"""Outcomes from arrays of transitions and rewards, in our layouts, QuantEcon's or pymdptoolbox's."""

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints, as_floats
from mdp_lab.model.columns import check_size, flags, index_columns
from mdp_lab.model.labelled import by_label
from mdp_lab.model.legality import legal_pairs
from mdp_lab.model.naming import Axis, Names


@dataclass(frozen=True)
class Entries:
    """The entries of P that are not 0. `pair` is `state * n_actions + action`."""

    n_states: int
    n_actions: int
    pair: Ints
    next_state: Ints
    probability: Floats


def outcome_columns(
    P: Any, R: Any, terminated: Any, legal: Any, indices: tuple[Any, Any], names: tuple[Names, Names]
) -> tuple[tuple[Any, ...], Bools | None, Bools]:
    """The six columns for `MDP.from_outcomes`, its `legal`, and the states marked as ends.

    `indices` are QuantEcon's `s_indices` and `a_indices`, or both None. Sparse input stays sparse.
    """
    allowed = None
    if any(index is not None for index in indices):
        entries, R, allowed = _from_pairs(P, R, *indices, names[1])
    elif _is_sparse_list(P):
        entries, R = _from_toolbox(P, R)
    else:
        entries = _sparse_entries(P) if _is_sparse(P) else _dense_entries(P)
    states, actions = Axis("state", entries.n_states, names[0]), Axis("action", entries.n_actions, names[1])
    for axis in states, actions:
        if axis.names and len(axis.names) != axis.size:
            raise ValueError(f"there are {len(axis.names)} {axis.kind} names for {axis.size} {axis.kind}s")
    if isinstance(P, list | tuple) and "pandas" in sys.modules and allowed is None and not _is_sparse_list(P):
        entries = _dense_entries(by_label(P, "P", states, actions, states))  # Its rows may have labels.
    R = R if _is_sparse(R) else as_floats(by_label(R, "R", states, actions, states), "R")
    mask = _not_ruinous(R, entries)
    if allowed is not None:
        mask &= allowed
    if legal is not None:
        mask &= legal_pairs(legal, entries.pair[entries.probability != 0], states, actions)
    entries = _with_every_pair(entries)
    state, action = np.divmod(entries.pair, actions.size)
    reward = _rewards(R, entries)
    if not _is_sparse(R) and R.ndim == 3 and np.isfinite(reward[mask[state, action]]).all():
        for s, a, following in np.argwhere(~np.isfinite(R) & mask[:, :, None])[:1]:
            raise ValueError(f"state {s}, action {a}: the reward is {R[s, a, following]}; it must be finite")
    by_row, is_end = _ends(terminated, (state, action, entries.next_state), states, actions)
    columns = state, action, entries.next_state, entries.probability, reward, by_row
    return columns, None if mask.all() else mask, is_end


def _rewards(R: Any, entries: Entries) -> Floats:
    """The reward of each entry."""
    full = n_states, n_actions, _ = entries.n_states, entries.n_actions, entries.n_states
    if _is_sparse(R):
        if R.shape != (n_states * n_actions, n_states):
            raise ValueError(f"a sparse R must have shape {(n_states * n_actions, n_states)}, not {R.shape}")
        return np.asarray(R.tocsr()[entries.pair, entries.next_state]).ravel()
    if R.shape not in (full[:2], full):
        raise ValueError(f"R must have shape {full[:2]} or {full} to go with P, not {R.shape}")
    return np.asarray(R[(*np.divmod(entries.pair, n_actions), entries.next_state)[: R.ndim]])


def _not_ruinous(R: Any, entries: Entries) -> Bools:
    """False where -inf is all that can be paid, which is how QuantEcon marks an illegal pair; [S, A]."""
    mask = np.ones((entries.n_states, entries.n_actions), dtype=bool)
    if (is_ruinous := -np.inf == R).sum():
        is_payable = ~np.isneginf(_rewards(R, entries))
        mask.flat[is_ruinous.reshape((mask.size, -1)).nonzero()[0]] = False
        mask.flat[entries.pair[is_payable]] = True
    return mask


def _with_every_pair(entries: Entries) -> Entries:
    """An empty pair gets a row of probability 0, which is refused unless the pair is illegal."""
    is_empty = np.ones(entries.n_states * entries.n_actions, dtype=bool)
    is_empty[entries.pair] = False
    if not (empty := np.flatnonzero(is_empty)).size:
        return entries
    return replace(
        entries,
        pair=np.append(entries.pair, empty),
        next_state=np.pad(entries.next_state, (0, empty.size)),
        probability=np.pad(entries.probability, (0, empty.size)),
    )


def _ends(terminated: Any, places: tuple[Ints, ...], states: Axis, actions: Axis) -> tuple[Any, Bools]:
    """Which rows terminate, and which states end an episode however they are entered."""
    if terminated is None:
        return False, np.zeros(states.size, dtype=bool)
    full = states.size, actions.size, states.size
    ends = flags(by_label(terminated, "terminated", states, actions, states), "terminated")
    if ends.shape not in (full[:1], full):
        raise ValueError(f"terminated must have shape {full[:1]} or {full}, not {ends.shape}")
    return ends[places[-ends.ndim :]], np.asarray(ends.reshape(-1, states.size).all(axis=0))


def _is_sparse(array: object) -> bool:
    return hasattr(array, "tocoo")  # Without importing scipy for dense models.


def _is_sparse_list(arrays: Any) -> bool:
    is_list = isinstance(arrays, list | tuple) or (isinstance(arrays, np.ndarray) and arrays.dtype == object)
    return is_list and any(map(_is_sparse, arrays))


def _dense_entries(P: Any) -> Entries:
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
    pair, next_state = np.divmod(np.flatnonzero(listed), n_states)
    return Entries(n_states, n_actions, pair, next_state, P[listed])


def _sparse_entries(P: Any) -> Entries:
    if len(P.shape) != 2 or 0 in P.shape or P.shape[0] % P.shape[1]:
        raise ValueError(
            f"a sparse P must have shape [S * A, S], not {P.shape}; "
            "with a row for each legal pair, pass s_indices and a_indices"
        )
    n_states, n_actions = P.shape[1], P.shape[0] // P.shape[1]
    check_size(n_states, n_actions, P.nnz)
    entries = P.tocoo()
    return Entries(n_states, n_actions, entries.row, entries.col, entries.data)


def _from_pairs(
    P: Any, R: Any, s_indices: Any, a_indices: Any, names: Names
) -> tuple[Entries, Floats, Bools]:
    """From `P[k, s']` and `R[k]` for the k-th legal pair: the entries, `R[s, a]`, and those pairs."""
    from scipy.sparse import coo_array

    P, R = P if _is_sparse(P) else as_floats(P, "P"), as_floats(R, "R")
    if (
        len(P.shape) != 2
        or 0 in P.shape
        or {R.shape, np.shape(s_indices), np.shape(a_indices)} != {P.shape[:1]}
    ):
        raise ValueError(
            "for L pairs, P must have shape [L, S], and R, s_indices and a_indices [L], not "
            f"{P.shape}, {R.shape}, {np.shape(s_indices)} and {np.shape(a_indices)}"
        )
    (state,), _ = index_columns("state", None, s_indices=as_floats(s_indices, "s_indices"))
    (action,), _ = index_columns("action", None, a_indices=as_floats(a_indices, "a_indices"))
    shape = n_states, n_actions = P.shape[1], max(int(action.max()) + 1, len(names or ()))
    if state.max() >= n_states:
        raise ValueError(f"s_indices holds {state.max()}, but P has columns for {n_states} states")
    rows = coo_array(P)
    check_size(n_states, n_actions, rows.nnz)
    pair = state * n_actions + action
    counts = np.bincount(pair, minlength=n_states * n_actions).reshape(shape)
    for s, a in np.argwhere(counts > 1)[:1]:
        raise ValueError(f"state {s}, action {a} is listed twice in s_indices and a_indices")
    rewards = np.zeros(shape)
    rewards[state, action] = R
    return Entries(n_states, n_actions, pair[rows.row], rows.col, rows.data), rewards, counts > 0


def _from_toolbox(P: Any, R: Any) -> tuple[Entries, Any]:
    """From `P[a][s, s']`, and `R[s]`, `R[s, a]` or `R[a][s, s']`: the entries, and R in our layout."""
    entries = _sparse_entries(_interleaved(P, "P"))
    if _is_sparse(R) and R.shape == (entries.n_states, entries.n_actions):
        return entries, R.toarray()
    if _is_sparse_list(R) or np.ndim(R) == 3:
        return entries, _interleaved(R, "R")
    if np.shape(R) == (entries.n_states,):
        R = by_label(R, "R", Axis("state", entries.n_states, None))
        return entries, as_floats(R, "R")[:, None].repeat(entries.n_actions, axis=1)
    return entries, R


def _interleaved(matrices: Any, name: str) -> Any:
    """One [S, S] matrix for each action, as a sparse [S * A, S]."""
    from scipy.sparse import csr_array, hstack

    shapes = sorted({np.shape(matrix) for matrix in matrices})
    if len(shapes) > 1 or len(shapes[0]) != 2 or shapes[0][0] != shapes[0][1]:
        raise ValueError(f"{name} must hold one [S, S] matrix for each action, not shapes {shapes}")
    check_size(n_states := shapes[0][0], len(matrices))
    return hstack([csr_array(matrix) for matrix in matrices], format="coo").reshape((-1, n_states))
