"""Read the policy and critic tables out of plain functions, from any framework."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats, as_floats
from mdp_lab.model.labelled import by_label
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_critic, as_policy


def policy_table(mdp: MDP, policy: Any) -> Floats:
    """From a table, or from `policy(state)`, which gives probabilities or the one action that it takes."""
    if not callable(policy):
        return as_policy(mdp, policy)
    table = _by_state(mdp, policy, "policy")
    if table.ndim == 1 and mdp.n_actions == 1:
        return as_policy(mdp, np.where(table == 1, 0, table))  # Action 0, or its probability.
    if table.ndim == 1:
        # A function that samples its action would otherwise pass for some deterministic policy.
        for _ in range(max(1, 256 // mdp.n_states)):
            changed = np.flatnonzero(np.isfinite(table) & (_by_state(mdp, policy, "policy") != table))
            if changed.size:
                raise ValueError(
                    f"policy gave different actions in state {mdp.state_label(changed[0])}: "
                    "a stochastic policy must return its probabilities, not a sample"
                )
    return as_policy(mdp, table)


def critic_table(mdp: MDP, critic: Any) -> Floats:
    """From a table, `critic(state)`, which gives V or a row of Q, or `critic(state, action)`."""
    if not callable(critic):
        return as_critic(mdp, critic)
    if _required_arguments(critic) == 2:
        actions = range(mdp.n_actions)
        rows = _by_state(
            mdp, lambda s: [_numbers(critic(s, a), f"critic({s}, {a})") for a in actions], "critic"
        )
        return as_critic(mdp, rows.reshape(mdp.n_states, -1), ndim=2)
    return as_critic(mdp, _by_state(mdp, critic, "critic"))


def _by_state(mdp: MDP, function: Callable[[int], Any], name: str) -> Floats:
    outputs = (by_label(function(state), name, mdp.action_axis) for state in range(mdp.n_states))
    rows = [_numbers(output, f"{name}({state})") for state, output in enumerate(outputs)]
    for state, row in enumerate(rows):
        if row.shape not in ((), (mdp.n_actions,)):
            raise ValueError(
                f"{name}({state}) has shape {row.shape}; expected one number, or {mdp.n_actions}"
            )
        if row.shape != rows[0].shape:
            raise ValueError(f"{name}({state}) has shape {row.shape}, but {name}(0) has {rows[0].shape}")
    return np.array(rows)


def _numbers(output: Any, place: str) -> Floats:
    """A copy, without a network's batch axis. A categorical distribution stands for its probabilities."""
    return as_floats(getattr(output, "probs", output), place).squeeze().copy()


def _required_arguments(function: Callable[..., Any]) -> int:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return 1
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
