"""The oracle: list every episode of a small model, and apply forward definitions to each.

Nothing here solves a linear system or uses an estimator's own recurrence.
"""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from mdp_lab.estimators.descriptions import GAE, TD, MonteCarlo, NStep, Retrace, VTrace
from mdp_lab.model.mdp import MDP

NEGLIGIBLE = 1e-15  # The chance that an episode outlasts the list.
SHAPES = ("acyclic", "ring", "tangle")


class Case(NamedTuple):
    mdp: MDP
    policy: np.ndarray
    behaviour: np.ndarray
    critic: np.ndarray
    q_critic: np.ndarray
    scores: np.ndarray


def small_case(seed, shape="tangle", gamma=0.9):
    """Three states and two actions, with random rewards, policies, critics and three-weight scores.

    Episodes of a "ring" are long but rarely branch; those of a "tangle" branch at every step but end soon.
    """
    rng = np.random.default_rng(seed)
    rows = []
    for state in range(3):
        for action in range(2):
            if shape == "acyclic":
                ahead = [(later, rng.uniform(0.1, 0.4)) for later in range(state + 1, 3)]
            elif shape == "ring":
                ahead = [((state + 1) % 3, rng.uniform(0.6, 0.9))] * (action == state % 2)
            else:
                ahead = [(int(rng.integers(3)), rng.uniform(0.02, 0.05))]
            rows += [(state, action, later, chance, rng.normal(), False) for later, chance in ahead]
            left = 1 - sum(chance for _, chance in ahead)
            for share in (1.0,) if shape == "tangle" else (0.3, 0.7):
                rows.append((state, action, int(rng.integers(3)), left * share, rng.normal(), True))
    mdp = MDP.from_outcomes(*zip(*rows, strict=True), gamma=gamma, initial=rng.dirichlet([3, 3, 3]))
    policy, behaviour = (np.stack([p, 1 - p], axis=1) for p in rng.uniform(0.35, 0.65, (2, 3)))
    features = rng.normal(size=(3, 2, 3))
    scores = features - np.einsum("sa,sad->sd", policy, features)[:, None]
    return Case(mdp, policy, behaviour, rng.normal(size=3), rng.normal(size=(3, 2)), scores)


cases = st.builds(small_case, st.integers(0, 2**32), st.sampled_from(SHAPES), st.sampled_from([0.9, 1, 0.5]))


def softmax_scores(policy):
    """d log policy(a | s) / d logit(u, b), [S, A, S * A]."""
    scores = np.zeros(policy.shape * 2)
    for state, action in np.ndindex(policy.shape):
        scores[state, action, state] -= policy[state]
        scores[state, action, state, action] += 1
    return scores.reshape(*policy.shape, -1)


def score_forms(case):
    """Tabular, narrow and wide scores, each as the argument and as the table that it stands for."""
    wide = np.concatenate([case.scores, case.scores[..., :2] * case.critic[:, None, None]], axis=2)
    return [(None, softmax_scores(case.policy)), (case.scores, case.scores), (wide, wide)]


class Paths(NamedTuple):
    """Episodes as [paths, T] arrays, padded where `real` is False."""

    mdp: MDP
    probability: np.ndarray
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray
    live: np.ndarray
    real: np.ndarray

    def at(self, table):
        """A table of states or pairs along each path, with 0 after its end."""
        table = np.asarray(table)
        values = table[self.state] if table.ndim == 1 else table[self.state, self.action]
        return values * self.real.reshape(self.real.shape + (1,) * (values.ndim - 2))

    def ratio(self, policy, behaviour):
        return self.at(policy / behaviour)

    def discounts(self, gamma):
        return float(gamma) ** np.arange(self.real.shape[1])

    def moments(self, samples):
        """The mean and the total variance of one number or vector per path."""
        mean = self.probability @ samples
        return mean, float(np.sum(self.probability @ (samples - mean) ** 2))

    def given_start(self, samples, by_action=True):
        """The mean and the variance given the first state and action, or the first state."""
        shape = (self.mdp.n_states, self.mdp.n_actions) if by_action else (self.mdp.n_states,)
        start = self.state[:, 0] * shape[1] + self.action[:, 0] if by_action else self.state[:, 0]
        chance = self.probability / np.bincount(start, self.probability)[start]
        mean = np.bincount(start, chance * samples)
        return mean.reshape(shape), np.bincount(start, chance * (samples - mean[start]) ** 2).reshape(shape)


def enumerate_paths(mdp, policy, limit=None):
    """Every episode from the model's start, cut after `limit` steps if that is given."""
    chance = policy[mdp.state, mdp.action] * mdp.probability
    probability = mdp.initial[mdp.state] * chance
    rows, probability = np.flatnonzero(probability)[:, None], probability[probability > 0]
    finished = []
    while probability.sum() > NEGLIGIBLE:
        over = mdp.terminated[rows[:, -1]] | (rows.shape[1] == limit)
        finished.append((rows[over], probability[over]))
        rows, probability = rows[~over], probability[~over]
        path, row = np.nonzero((mdp.next_state[rows[:, -1], None] == mdp.state) & (chance > 0))
        assert len(path) < 10**6, "too many paths to list"
        rows, probability = np.column_stack([rows[path], row]), probability[path] * chance[row]
    padding = [((0, 0), (0, len(finished) - part.shape[1])) for part, _ in finished]
    rows = np.vstack(
        [np.pad(part, pad, constant_values=-1) for (part, _), pad in zip(finished, padding, strict=True)]
    )
    real = rows >= 0
    columns = mdp.state[rows], mdp.action[rows], mdp.reward[rows] * real, mdp.next_state[rows]
    return Paths(mdp, np.concatenate([p for _, p in finished]), *columns, real & ~mdp.terminated[rows], real)


def returns_to_go(paths, rewards=None):
    """The discounted sum of the rewards from each step on, [paths, T]."""
    rewards = paths.reward if rewards is None else rewards
    steps = np.arange(rewards.shape[1])
    ahead = steps[:, None] - steps
    return rewards @ np.where(ahead >= 0, paths.mdp.gamma ** np.abs(ahead), 0)


def true_q(mdp, policy):
    paths = enumerate_paths(mdp, policy)
    return paths.given_start(returns_to_go(paths)[:, 0])[0]


def forward_estimates(paths, estimator, critic, policy, behaviour=None, cut=None, start=None):
    """The estimate at each step, [paths, T], or at `start` alone. `cut` is the most steps it may use."""
    if start is None:
        every = range(paths.real.shape[1])
        return np.stack(
            [forward_estimates(paths, estimator, critic, policy, behaviour, cut, t) for t in every], 1
        )
    gamma = paths.mdp.gamma
    window = {TD: 1, NStep: getattr(estimator, "n", 0), GAE: getattr(estimator, "window", 0)}
    length = min(window.get(type(estimator)) or 10**9, cut or 10**9)
    used = slice(start, start + length)
    state_values = critic if critic.ndim == 1 else (policy * critic).sum(1)
    reward, value = paths.reward[:, used], paths.at(critic)[:, used]
    next_value = (state_values[paths.next_state] * paths.live)[:, used]
    t = np.arange(reward.shape[1])
    if isinstance(estimator, MonteCarlo | NStep | TD):
        last = paths.real[:, used].sum(1) - 1
        return reward @ gamma**t + gamma ** (last + 1) * next_value[np.arange(len(last)), last] - value[:, 0]
    delta = reward + gamma * next_value - value
    decay = (gamma * estimator.lam) ** t
    if isinstance(estimator, GAE):
        return delta @ decay
    ratio = paths.ratio(policy, policy if behaviour is None else behaviour)[:, used]
    cuts = np.minimum(ratio, 1 if isinstance(estimator, Retrace) else estimator.c_max)
    cuts[:, 0] = 1
    products = np.cumprod(cuts, axis=1)
    if isinstance(estimator, Retrace):
        return value[:, 0] + (products * delta) @ decay
    assert isinstance(estimator, VTrace)
    return (
        delta[:, 0] + (products[:, :-1] * (np.minimum(ratio, estimator.rho_max) * delta)[:, 1:]) @ decay[1:]
    )


def cut_estimates(paths, rollout, left, *arguments):
    """`forward_estimates` for episodes that start with `left` steps of a rollout to go."""
    steps = range(paths.real.shape[1])
    return np.stack([forward_estimates(paths, *arguments, (left - 1 - t) % rollout + 1, t) for t in steps], 1)


def episode_gradients(paths, signal, scores, kappa):
    """The sum over t of kappa^t score_t signal_t, [paths, D]."""
    return np.einsum("pt,ptd->pd", signal * paths.discounts(kappa), paths.at(scores))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-10)


def assert_gradient(exact, paths, samples):
    mean, variance = paths.moments(samples)
    assert_close(exact.mean, mean)
    assert_close(exact.variance, variance)


def model(*columns, **options):
    """`MDP.from_outcomes`, where any column may be one number."""
    return MDP.from_outcomes(*np.broadcast_arrays(*map(np.atleast_1d, columns)), **options)
