"""Optimal values and policies."""

import numpy as np

from mdp_lab.exact.values import Values, backup, evaluate
from mdp_lab.mdp import MDP


def optimal(mdp: MDP, horizon: int | None = None, *, temperature: float = 0.0) -> Values:
    if horizon is not None:
        v = np.zeros(mdp.n_states)
        for _ in range(horizon):
            q = backup(mdp, v)
            v = q.max(axis=1)
        return Values(mdp, np.eye(mdp.n_actions)[q.argmax(axis=1)], v, q, np.inf, horizon, temperature)
    policy = np.full((mdp.n_states, mdp.n_actions), 1 / mdp.n_actions)
    while True:
        values = evaluate(mdp, policy)
        better = values.q.max(axis=1) > values.v + 4 * values.error_bound
        if not better.any():
            return values
        policy = np.where(better[:, None], np.eye(mdp.n_actions)[values.q.argmax(axis=1)], policy)
