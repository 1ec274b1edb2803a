"""Policies and critics as tables that fit a model. Nothing is ever broadcast."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdp_lab.arrays import Bools, Floats, Ints, as_floats, is_labelled, rescale
from mdp_lab.model.labelled import by_label
from mdp_lab.model.mdp import MDP, require_mdp
from mdp_lab.model.outcomes import final_states as final_states
from mdp_lab.validation import shown


def uniform_policy(mdp: MDP) -> Floats:
    """Every legal action equally likely, [S, A]."""
    require_mdp(mdp)
    if mdp.mask is not None:
        return np.asarray(mdp.mask / mdp.mask.sum(axis=1, keepdims=True))
    return np.full((mdp.n_states, mdp.n_actions), 1 / mdp.n_actions)


def as_policy(mdp: MDP, policy: Any, name: str = "policy") -> Floats:
    """A new [S, A] float64 table of probabilities.

    `policy` is such a table, or one action per state (index or name), or a mapping from each state to an
    action, a row of probabilities or {action: probability}. A mapping may leave out final states, and a row
    may be blank (0 or NaN) where the episode is over; those become uniform. pandas input goes by label.
    It is an error to play an illegal action.
    """
    require_mdp(mdp)
    table = _probabilities(mdp, policy, name)
    if mdp.mask is not None and (is_illegal := (table > 0) & ~mdp.mask).any():
        is_over = final_states(mdp)
        if is_illegal[~is_over].any():
            state, action = np.argwhere(is_illegal & ~is_over[:, None])[0]
            raise ValueError(
                f"{name}: action {mdp.action_label(action)} is illegal in state {mdp.state_label(state)}, "
                f"but has probability {table[state, action]:.10g}; mdp.legal holds the legal actions, "
                "which a check passes to a function policy(observation, mask)"
            )
        table = np.where(is_illegal.any(axis=1, keepdims=True), uniform_policy(mdp), table)
    return table


def _probabilities(mdp: MDP, policy: Any, name: str) -> Floats:
    policy = _labelled_policy(mdp, policy, name)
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
    try:
        return _normalised(mdp, table, name)
    except ValueError:
        is_blank = ~table.any(axis=1) | np.isnan(table).all(axis=1)
        if not is_blank.any():
            raise
    is_free = is_blank & _after_the_end(mdp)
    return _normalised(mdp, np.where(is_free[:, None], uniform_policy(mdp), table), name)


def _normalised(mdp: MDP, table: Floats, name: str) -> Floats:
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
    A mapping may leave out final states, which get 0. pandas input is read by its labels, and [S, 1] as [S].
    What stands at an illegal pair, such as -inf or NaN, is ignored and becomes 0.
    """
    if is_labelled(critic):
        critic = critic.iloc[:, 0] if _is_one_column(mdp, critic) else critic
        critic = by_label(critic, name, *mdp.axes, optional=final_states(mdp))
    else:
        critic = by_label(critic, name, *mdp.axes)
    if isinstance(critic, Mapping):
        critic = _critic_by_name(mdp, critic, name)
    table = as_floats(critic, name)
    shapes = [s for s in [(mdp.n_states,), (mdp.n_states, mdp.n_actions)] if ndim in (None, len(s))]
    if table.shape == (mdp.n_states, 1) and table.shape not in shapes and ndim != 2:
        table = table[:, 0]
    if table.shape not in shapes:
        raise ValueError(f"{name} has shape {table.shape}; expected {' or '.join(map(str, shapes))}")
    if table.ndim == 2:
        table = masked(mdp, table, 0)
    if not np.isfinite(table).all():
        raise _bad_entry(mdp, table, np.isfinite(table), name, "value")
    return table.copy()


def masked(mdp: MDP, table: Floats, filler: float = -np.inf) -> Floats:
    """An [S, A] table with `filler` at the illegal pairs. No maximum or softmax picks the default."""
    return table if mdp.mask is None else np.where(mdp.mask, table, filler)


def one_hot(actions: Ints, n_actions: int) -> Floats:
    policy = np.zeros(len(actions) * n_actions)
    policy[np.arange(0, len(policy), n_actions) + actions] = 1
    return policy.reshape(-1, n_actions)


def _after_the_end(mdp: MDP) -> Bools:
    """The final states, and those that can be reached only by going on past a termination, [S]."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    live = ~mdp.terminated
    steps = csr_array((np.ones(live.sum()), (mdp.state[live], mdp.next_state[live])), (mdp.n_states,) * 2)

    def reached(sources: Ints) -> Bools:
        return np.asarray(np.isfinite(dijkstra(steps, indices=sources, min_only=True)))

    ends = np.unique(mdp.next_state[mdp.terminated & mdp.is_legal_row])
    return final_states(mdp) | (reached(ends) & ~reached(np.flatnonzero(mdp.initial)))


def _labelled_policy(mdp: MDP, policy: Any, name: str) -> Any:
    if not is_labelled(policy):
        return by_label(policy, name, *mdp.axes, optional=True)
    if _is_one_column(mdp, policy):
        if policy.index.nlevels == 1 and not isinstance(policy.columns[0], str):
            raise ValueError(f"{name} has one column, which may hold actions or probabilities; pass a Series")
        policy = policy.iloc[:, 0]
    if policy.ndim == policy.index.nlevels == 1:
        return by_label(policy.dropna(), name, mdp.state_axis, optional=final_states(mdp)).tolist()
    policy = policy.where(policy.notna(), 0)  # As `pivot` leaves an action that was not listed.
    return by_label(policy, name, *mdp.axes, optional=True)


def _is_one_column(mdp: MDP, table: Any) -> bool:
    """Whether a frame has one column, under a heading that is no action's."""
    if table.shape[1:] != (1,):
        return False
    heading = table.columns[0]
    return heading not in (mdp.action_names or ()) and (mdp.n_actions > 1 or heading not in (0, "0"))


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
        table[state] = _row(mdp, {entry: 1} if np.isscalar(entry) else entry, place)
    return table


def _critic_by_name(mdp: MDP, critic: Mapping[Any, Any], name: str) -> Any:
    entries = _by_state(mdp, critic, name)
    if all(np.isscalar(entry) for entry in entries.values()):
        return [entries.get(state, 0) for state in range(mdp.n_states)]
    table = np.zeros((mdp.n_states, mdp.n_actions))
    for state, entry in entries.items():
        table[state] = _row(mdp, entry, f"{name}: state {mdp.state_label(state)}", mdp.legal[state])
    return table


def _by_state(mdp: MDP, entries: Mapping[Any, Any], name: str) -> dict[int, Any]:
    indexed = mdp.state_axis.indexed(entries, name)
    for state in np.flatnonzero(~final_states(mdp)).tolist():
        if state not in indexed:
            raise ValueError(f"{name} has no entry for state {mdp.state_label(state)}")
    return indexed


def _row(mdp: MDP, entry: Any, place: str, needed: Bools | bool = False) -> Floats:
    """One number per action, from a list or a mapping. Actions that are not `needed` default to 0."""
    if isinstance(entry, Mapping):
        indexed = mdp.action_axis.indexed(entry, place)
        entry = [indexed.get(action, 0) for action in range(mdp.n_actions)]
        if missing := set(np.flatnonzero(needed).tolist()) - set(indexed):
            raise ValueError(f"{place} has no entry for action {mdp.action_label(min(missing))}")
    row = as_floats(by_label(entry, place, mdp.action_axis, optional=np.logical_not(needed)), place)
    if row.shape != (mdp.n_actions,):
        raise ValueError(f"{place} needs one number for each of {mdp.n_actions} actions, not {shown(entry)}")
    return row
