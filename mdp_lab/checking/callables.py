"""Read the policy and critic tables out of plain functions, from any framework."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats, as_floats
from mdp_lab.model.labelled import by_label
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_critic, as_policy

SECOND_CALLS = 256  # At least, so that a small model's rare random choice shows.


def policy_table(mdp: MDP, policy: Any) -> Floats:
    """From a table, or from `policy(state)`, which gives probabilities or the one action that it takes."""
    if not callable(policy):
        return as_policy(mdp, policy)
    table = _by_state(mdp, policy, "policy")
    if table.ndim == 1 and mdp.n_actions == 1:
        return as_policy(mdp, np.where(table == 1, 0, table))  # Action 0, or its probability.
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
    def read(state: int) -> Floats:
        return _numbers(by_label(function(state), name, mdp.action_axis), f"{name}({state})")

    rows = [read(state) for state in range(mdp.n_states)]
    for state, row in enumerate(rows):
        if row.shape not in ((), (mdp.n_actions,)):
            raise ValueError(
                f"{name}({state}) has shape {row.shape}; expected one number, or {mdp.n_actions}"
            )
        if row.shape != rows[0].shape:
            raise ValueError(f"{name}({state}) has shape {row.shape}, but {name}(0) has {rows[0].shape}")
    # One that samples or remembers would otherwise pass for the table of whatever it said first.
    for state in np.random.default_rng(0).permutation(max(mdp.n_states, SECOND_CALLS)) % mdp.n_states:
        first, second = rows[state], read(int(state))
        if first.shape != second.shape or not (np.array_equal(first, second) or _are_close(first, second)):
            gave = "actions" if name == "policy" and first.ndim == 0 else "results"
            raise ValueError(
                f"{name} gave different {gave} in state {mdp.state_label(state)} on a second call. It must "
                "depend on the state alone, with no memory or dropout, and a stochastic policy must return "
                "its probabilities, not a sample"
            )
    return np.array(rows)


def _are_close(first: Floats, second: Floats) -> bool:
    """To float32's rounding, which threads may sum in another order."""
    return np.allclose(first, second, rtol=1e-6, atol=0, equal_nan=True)


def _numbers(output: Any, place: str) -> Floats:
    """A copy, without a network's batch axis. A categorical distribution stands for its probabilities."""
    return as_floats(getattr(output, "probs", output), place).squeeze().copy()


def _required_arguments(function: Callable[..., Any]) -> int:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return 1
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
