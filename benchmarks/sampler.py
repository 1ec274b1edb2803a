"""The compiled sampler against a Gymnasium loop that fills the same arrays, on the same model and policy."""

from bisect import bisect
from functools import partial

import gymnasium as gym
import numpy as np

import mdp_lab as ml
from benchmarks.timing import OURS, race

STEPS = 20_000


def gymnasium_loop(env, policy, steps):
    """A careful hand-written loop: actions come from numbers drawn in advance, not from `rng.choice`."""
    cumulative = policy.cumsum(axis=1)[:, :-1].tolist()
    state, _ = env.reset(seed=0)
    rows = []
    for uniform in np.random.default_rng(1).random(steps).tolist():
        action = bisect(cumulative[state], uniform)
        next_state, reward, terminated, truncated, _ = env.step(action)
        rows.append((state, action, reward, next_state, terminated, truncated))
        state = env.reset()[0] if terminated or truncated else next_state
    return ml.Batch(*map(np.array, zip(*rows, strict=True)))


def follows_the_model(mdp, batch):
    """Given each state and action, rewards and next states have the model's means, to 5 standard errors."""
    pair = (batch.observations * mdp.n_actions + batch.actions).ravel()
    for seen, listed in (batch.rewards, mdp.reward), (batch.next_observations, mdp.next_state):
        mean = np.bincount(mdp.pair, mdp.probability * listed)
        variance = np.bincount(mdp.pair, mdp.probability * (listed - mean[mdp.pair]) ** 2)
        if abs((seen.ravel() - mean[pair]).sum()) > 5 * np.sqrt(variance[pair].sum()) + 1e-6:
            return False
    return True


def compare(case, env, steps=STEPS, copies=1):
    mdp = ml.from_gym(env)
    policy = np.random.default_rng(0).dirichlet(np.full(mdp.n_actions, 5.0), mdp.n_states)
    rivals = {
        OURS: partial(
            ml.sample_rollout, mdp, policy, steps // copies, copies, seed=0, time_limit=mdp.time_limit
        ),
        "Gymnasium": partial(gymnasium_loop, env, policy, steps),
    }
    agree = partial(follows_the_model, mdp)
    race(f"{case}, {steps:,} steps", rivals, lambda ours, theirs: agree(ours) and agree(theirs), rounds=3)


def main():
    for name in "FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalkingSlippery-v1", "Taxi":
        compare(name, gym.make(name))
    compare("FrozenLake-v1", gym.make("FrozenLake-v1"), steps=128)
    # One copy waits on memory at every step, and several wait together.
    large = ml.to_gym(ml.zoo.random_model(5000, termination=0.02))
    compare("5,000 random states", large)
    compare("5,000 random states, 8 copies", large, copies=8)


if __name__ == "__main__":
    main()
