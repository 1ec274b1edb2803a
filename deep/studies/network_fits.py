"""Fit networks for V, Q and A to the same few episodes, and measure each against the exact values."""

import numpy as np
import torch

from deep.learners.optimisers import Adam
from deep.networks.perceptrons import MLP
from deep.tape.replays import Holdings
from deep.tape.taping import Shared
from mdp_lab.arrays import Floats, Ints
from mdp_lab.estimators.descriptions import MonteCarlo
from mdp_lab.estimators.scan import estimate
from mdp_lab.exact.moments import finite_visits
from mdp_lab.exact.values import evaluate
from mdp_lab.model.mdp import MDP
from mdp_lab.model.policies import uniform_policy
from mdp_lab.sampling.sampler import sample_episodes

HIDDEN, LR, UPDATES = (32,), 0.01, 300
LONGEST = 1000  # Steps of one episode.


def fit_errors(mdp: MDP, episodes: int, seed: int) -> dict[str, float]:
    """The relative error of networks for "V", "Q" and "A", and of a "table" for V, under a uniform policy.

    Each is regressed on Monte Carlo returns; A's targets are those returns less the fitted V.
    """
    policy = uniform_policy(mdp)
    truth, batch = (
        evaluate(mdp, policy),
        sample_episodes(mdp, policy, episodes, seed=seed, time_limit=LONGEST),
    )
    states, ends = batch.observations, (batch.terminated, batch.truncated)
    # The true values cancel out of a return, except where it is cut: there they keep it unbiased.
    here, there = truth.v[states], truth.v[batch.next_observations]
    returns = here + estimate(MonteCarlo(), batch.rewards, here, there, *ends, mdp.gamma)
    pairs, features = states * mdp.n_actions + batch.actions, state_features(mdp)
    v = regress(features, 1, states, returns, seed)
    counts, means = averages(states, returns, mdp.n_states)
    visits = finite_visits(truth)[:, None]
    return {
        "V": relative_error(v, truth.v[:, None], visits),
        "table": relative_error(np.where(counts, means, returns.mean())[:, None], truth.v[:, None], visits),
        "Q": relative_error(regress(features, mdp.n_actions, pairs, returns, seed), truth.q, visits * policy),
        "A": relative_error(
            regress(features, mdp.n_actions, pairs, returns - v[states, 0], seed),
            truth.advantage,
            visits * policy,
        ),
    }


def state_features(mdp: MDP) -> Floats:
    """A grid's coordinates, scaled to lie within 1 of 0. Other states are one-hot, and share only a bias."""
    if mdp.grid is None:
        return np.eye(mdp.n_states)
    return np.asarray(
        2 * mdp.grid.cells / np.maximum(np.subtract(mdp.grid.shape, 1), 1) - 1, dtype=np.float64
    )


def averages(keys: Ints, targets: Floats, size: int) -> tuple[Ints, Floats]:
    counts = np.bincount(keys, minlength=size)
    return counts, np.bincount(keys, targets, size) / np.maximum(counts, 1)


def regress(features: Floats, outputs: int, keys: Ints, targets: Floats, seed: int) -> Floats:
    """A network's outputs, [S, outputs], after least squares on targets for the flat entries `keys`."""
    centre, scale = targets.mean(), targets.std() or 1.0
    # The squared error over all steps is that of each key's mean, weighted by its count, plus a constant.
    counts, means = averages(keys, (targets - centre) / scale, len(features) * outputs)
    x, weights, y = (
        torch.tensor(part, dtype=torch.float32) for part in (features, counts / len(keys), means)
    )
    generator = torch.Generator().manual_seed(seed)
    network = MLP(features.shape[1], HIDDEN, outputs, generator)
    optimiser = Adam(network.parameters(), LR)
    update = Shared(
        lambda: optimiser.apply(optimiser.gradient(weights @ (network(x).ravel() - y) ** 2)),
        enabled=True,
        bfloat16=False,
        kind=lambda: ("fit", features.shape, outputs),
        holdings=lambda: Holdings([x, weights, y, optimiser.weights, *optimiser.state.values()], generator),
    )
    for _ in range(UPDATES):
        update()
    return np.asarray(centre + scale * network(x).detach().double().numpy())


def relative_error(fitted: Floats, truth: Floats, weights: Floats) -> float:
    """The RMSE over the truth's own standard deviation, so that the best constant scores 1."""
    spread = np.average((truth - np.average(truth, weights=weights)) ** 2, weights=weights)
    if spread <= 1e-20 * np.abs(truth).max() ** 2:
        raise ValueError("the true values are the same everywhere, so there is nothing for a network to fit")
    return float(np.sqrt(np.average((fitted - truth) ** 2, weights=weights) / spread))
