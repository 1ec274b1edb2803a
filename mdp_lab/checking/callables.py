"""Read the policy and critic tables out of plain functions, from any framework."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from mdp_lab.arrays import Floats, as_floats
from mdp_lab.checking.aliasing import Views
from mdp_lab.model.labelled import by_label
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import as_critic, as_policy

SECOND_CALLS = 256  # At least, so that a small model's rare random choice shows.


def policy_table(mdp: MDP, policy: Any) -> Floats:
    """From a table, or from `policy(observation)`, which gives probabilities or the one action that it takes.

    A function of two arguments is also given the legal actions, as [A] booleans.
    """
    if not callable(policy):
        return as_policy(mdp, policy)
    if required_arguments(policy) == 2:
        table = _by_state(mdp, lambda s: policy(mdp.observations[s], mdp.legal[s].copy()), "policy")
    else:
        table = _by_state(mdp, lambda s: policy(_observation(mdp, s)), "policy")
    if table.ndim == 1 and mdp.n_actions == 1:
        return as_policy(mdp, np.where(table == 1, 0, table))  # Action 0, or its probability.
    return as_policy(mdp, table)


def critic_table(mdp: MDP, critic: Any) -> Floats:
    """From a table, `critic(observation)`, which gives V or a row of Q, or `critic(observation, action)`."""
    if not callable(critic):
        return as_critic(mdp, critic)
    if required_arguments(critic) != 2:
        return as_critic(mdp, _by_state(mdp, lambda s: critic(_observation(mdp, s)), "critic"))

    def row(state: int) -> list[Floats]:
        return [
            as_numbers(
                critic(_observation(mdp, state), action) if is_legal else 0, f"critic({state}, {action})"
            )
            for action, is_legal in enumerate(mdp.legal[state])
        ]

    return as_critic(mdp, _by_state(mdp, row, "critic").reshape(mdp.n_states, -1), ndim=2)


def _observation(mdp: MDP, state: int) -> Any:
    return state if mdp.observed is None else mdp.observed[state]  # The first needs no Gymnasium.


def _by_state(mdp: MDP, function: Callable[[int], Any], name: str) -> Floats:
    """It is called for one of each set of states that look alike."""

    def read(state: int) -> Floats:
        return as_numbers(by_label(function(state), name, mdp.action_axis), f"{name}({state})")

    views = Views.of(mdp)
    states = views.states.tolist()
    rows = [read(state) for state in states]
    for state, row in zip(states, rows, strict=True):
        if row.shape not in ((), (mdp.n_actions,)):
            raise ValueError(
                f"{name}({state}) has shape {row.shape}; expected one number, or {mdp.n_actions}"
            )
        if row.shape != rows[0].shape:
            raise ValueError(
                f"{name}({state}) has shape {row.shape}, but {name}({states[0]}) has {rows[0].shape}"
            )
    # One that samples or remembers would otherwise pass for the table of whatever it said first.
    for view in np.random.default_rng(0).permutation(max(len(rows), SECOND_CALLS)) % len(rows):
        first, second = rows[view], read(states[view])
        if not are_close(first, second):
            gave = "actions" if name == "policy" and first.ndim == 0 else "results"
            raise ValueError(
                f"{name} gave different {gave} in state {mdp.state_label(states[view])} on a second call. It "
                "must depend on the observation alone, with no memory or dropout, and a stochastic policy "
                "must return its probabilities, not a sample"
            )
    return np.array(rows)[views.ids]


def are_close(first: Floats, second: Floats) -> bool:
    """To float32's rounding, which threads may sum in another order."""
    if first.shape != second.shape:
        return False
    return np.array_equal(first, second) or np.allclose(first, second, rtol=1e-6, atol=0, equal_nan=True)


def as_numbers(output: Any, place: str) -> Floats:
    """A copy, without a network's batch axis. A categorical distribution stands for its probabilities."""
    return as_floats(getattr(output, "probs", output), place).squeeze().copy()


def required_arguments(function: Callable[..., Any]) -> int:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return 1
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
