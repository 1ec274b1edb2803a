"""Exact moments against the solves and the sampling that they replace."""

import math
import statistics
import time
from collections.abc import Iterator
from functools import partial

import gymnasium
import numpy as np
import scipy.linalg

import mdp_lab as ml
from benchmarks.timing import OURS, duration, race
from mdp_lab.arrays import Floats

ESTIMATOR = ml.GAE(0.95)
SAMPLED_EPISODES = 40_000


def main() -> None:
    print("moments, against one evaluate (the target is a ratio of 0.25 or more)")
    for mdp in _models():
        policy, critic = _policy_and_critic(mdp)
        rivals = {
            OURS: partial(ml.moments, mdp, policy, ESTIMATOR, critic),
            "evaluate": partial(ml.evaluate, mdp, policy),
        }
        race(f"{mdp.name}, {mdp.n_states:,} states", rivals)
        off_policy = partial(ml.moments, mdp, policy, ml.VTrace(), critic, ml.uniform_policy(mdp))
        race("  V-trace, off-policy", rivals | {OURS: off_policy})
    _against_sampling()
    _gradient_curve()
    _wide_scores()


def _models() -> Iterator[ml.MDP]:
    yield from map(ml.from_gym, ("FrozenLake-v1", "Taxi"))
    for states in 500, 5_000, 100_000:
        yield ml.zoo.random_model(states=states, actions=4, outcomes=5, seed=0, gamma=0.99)
    for size in 100, 316:
        yield ml.zoo.open_grid(size=size)


def _policy_and_critic(mdp: ml.MDP) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    return rng.dirichlet(np.ones(mdp.n_actions), mdp.n_states), rng.normal(size=mdp.n_states)


def _against_sampling() -> None:
    """Sampling is asked for less than `moments` gives: the variance at the start state alone."""
    mdp = ml.from_gym("FrozenLake-v1")
    policy = ml.uniform_policy(mdp)
    critic = ml.evaluate(mdp, policy).v
    exact = partial(ml.moments, mdp, policy, ESTIMATOR, critic)
    ours = statistics.median(race("FrozenLake-v1, uniform policy", {OURS: exact}).seconds[OURS])
    start = time.perf_counter()
    squares = _first_estimates(critic.tolist(), mdp.gamma) ** 2  # The exact critic makes their mean 0.
    seconds = time.perf_counter() - start
    error = squares.std(ddof=1) / math.sqrt(len(squares))
    variance = policy[0] @ (exact().variance[0] + exact().mean[0] ** 2)
    if abs(squares.mean() - variance) > 4 * error:
        raise AssertionError(f"sampling gives {squares.mean()} +- {error}, and moments {variance}")
    factor = (error / variance / 0.01) ** 2
    print(
        f"sampling Gymnasium to a 1% standard error: {factor * len(squares):,.0f} episodes, "
        f"{duration(factor * seconds)} (scaled from {len(squares):,}): "
        f"{factor * seconds / ours:,.0f}x (the target is 10,000x)"
    )


def _first_estimates(critic: list[float], gamma: float) -> Floats:
    env = gymnasium.make("FrozenLake-v1").unwrapped
    env.reset(seed=0)
    actions = iter(np.random.default_rng(0).integers(4, size=20 * SAMPLED_EPISODES).tolist())
    estimates = np.zeros(SAMPLED_EPISODES)
    for episode in range(SAMPLED_EPISODES):
        state, total, weight, terminated = env.reset()[0], 0.0, 1.0, False
        while not terminated:
            following, reward, terminated, _, _ = env.step(next(actions))
            total += weight * (float(reward) + gamma * critic[following] * (not terminated) - critic[state])
            state, weight = following, weight * gamma * ESTIMATOR.lam
        estimates[episode] = total
    return estimates


def _gradient_curve() -> None:
    mdp = ml.from_gym("Taxi")
    policy, critic = _policy_and_critic(mdp)
    chain = np.einsum("sa,sat->st", policy, mdp.live.toarray().reshape(*policy.shape, -1))
    system, sides = (
        np.eye(mdp.n_states) - mdp.gamma * chain,
        np.random.default_rng(0).normal(size=(500, 3000)),
    )

    def dense_solves() -> None:
        for _ in range(50):
            scipy.linalg.lu_solve(scipy.linalg.lu_factor(system), sides, check_finite=False)

    print("a gradient curve (the target is a ratio of 1 or more)")
    race(
        "Taxi, 21 lambdas",
        {OURS: partial(ml.best_lambda, mdp, policy, critic), "50 dense solves": dense_solves},
        rounds=3,
    )


def _wide_scores() -> None:
    mdp = ml.from_gym("FrozenLake8x8-v1")
    policy, critic = _policy_and_critic(mdp)
    scores = np.random.default_rng(0).normal(size=(*policy.shape, 10_000))
    scores -= np.einsum("sa,sad->sd", policy, scores)[:, None]
    race(
        "FrozenLake8x8-v1, 10,000 weights",
        {OURS: partial(ml.gradient_moments, mdp, policy, ESTIMATOR, critic, scores)},
    )
    race("the same, 21 lambdas", {OURS: partial(ml.best_lambda, mdp, policy, critic, scores=scores)})


if __name__ == "__main__":
    main()
