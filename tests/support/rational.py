"""Values in exact rational arithmetic, from the model's rows alone."""

from fractions import Fraction
from itertools import product

import numpy as np

from mdp_lab.model.mdp import MDP


def solve_exactly(matrix, b):
    """x = b + M x by Gauss-Jordan elimination, for lists of Fractions."""
    n = len(b)
    rows = [[int(i == j) - matrix[i][j] for j in range(n)] + [b[i]] for i in range(n)]
    for i in range(n):
        pivot = next(k for k in range(i, n) if rows[k][i])
        rows[i], rows[pivot] = rows[pivot], rows[i]
        rows[i] = [entry / rows[i][i] for entry in rows[i]]
        for k in range(n):
            if k != i and rows[k][i]:
                rows[k] = [mine - rows[k][i] * theirs for mine, theirs in zip(rows[k], rows[i], strict=True)]
    return [row[-1] for row in rows]


def fractions(array):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(array, dtype=float))


def error(found, truth):
    """The largest difference, with no rounding."""
    return np.abs(fractions(found) - np.array(truth, dtype=object)).max()


def tables(mdp):
    """gamma P [S, A, S] and the mean rewards [S, A], each pair's probabilities made to sum to exactly 1."""
    step = np.full((mdp.n_states, mdp.n_actions, mdp.n_states), Fraction(0))
    reward = np.full((mdp.n_states, mdp.n_actions), Fraction(0))
    chance = fractions(mdp.probability)
    for row, (s, a, pair) in enumerate(zip(mdp.state, mdp.action, mdp.pair, strict=True)):
        p = chance[row] / chance[mdp.pair == pair].sum()
        reward[s, a] += p * Fraction(mdp.reward[row])
        if not mdp.terminated[row]:
            step[s, a, mdp.next_state[row]] += p * Fraction(mdp.gamma)
    return step, reward


def exact_values(step, reward, policy):
    """V of a policy, with None where the sum has no limit, and whether some endless loop gains on average."""
    policy = fractions(policy)
    policy /= policy.sum(axis=1, keepdims=True)
    chain, pay = (policy[:, :, None] * step).sum(axis=1), (policy * reward).sum(axis=1)
    n = len(pay)
    leads = np.linalg.matrix_power((chain != 0) + np.eye(n), n) > 0
    closed = (leads <= leads.T).all(axis=1) & ~leads[:, chain.sum(axis=1) < 1].any(axis=1)
    diverges = leads[:, closed & (pay != 0)].any(axis=1)
    gains = False
    for state in np.flatnonzero(closed & diverges):
        lap = np.where(leads[state][:, None] & (np.arange(n) != state), chain, Fraction(0))
        gains |= solve_exactly(lap, pay)[state] > 0
    v = solve_exactly(np.where((closed | diverges)[:, None], Fraction(0), chain), pay)
    return [None if lost else value for value, lost in zip(v, diverges, strict=True)], gains


def exact_optimum(mdp):
    """V* by trying every deterministic policy; None if it does not exist everywhere."""
    step, reward = tables(mdp)
    found = [[] for _ in range(mdp.n_states)]
    for actions in product(range(mdp.n_actions), repeat=mdp.n_states):
        v, gains = exact_values(step, reward, np.eye(mdp.n_actions)[list(actions)])
        if gains:
            return None
        for values, value in zip(found, v, strict=True):
            values += [] if value is None else [value]
    return [max(values) for values in found] if all(found) else None


def awkward_model(seed, gamma, states=4, actions=2):
    """A small model rich in loops, ties and zero rewards; every other one has rewards of very mixed sizes."""
    rng = np.random.default_rng(seed)
    states = rng.integers(1, states + 1)
    rows = []
    for s, a in product(range(states), range(actions)):
        pay = rng.choice([0, 0, 0, -1, -1, -2, 1])
        for p in rng.dirichlet(np.ones(rng.choice([1, 1, 2, 3]))):
            ends = rng.random() < 0.2
            reward = rng.integers(-2, 3) if ends else pay
            scale = 10 ** rng.uniform(-4, 4) if seed % 2 else 1
            rows.append((s, a, rng.integers(states), p, reward * scale, ends))
    return MDP.from_outcomes(*map(np.array, zip(*rows, strict=True)), gamma=gamma)
