"""The gradients that `compare_estimators` does not sample, against independent samples."""

import numpy as np
import pytest

from mdp_lab.exact.gradients.batch_mean import batch_mean_gradient
from mdp_lab.exact.gradients.off_policy import replay_gradient
from mdp_lab.exact.gradients.reinforce import reinforce_gradient
from mdp_lab.exact.values import evaluate
from mdp_lab.sampling.sampler import sample_episodes, sample_rollout
from tests.support.paths import Paths, episode_gradients, returns_to_go, small_case, softmax_scores

SAMPLES = 20_000
MDP, POLICY, BEHAVIOUR, V, Q, _ = small_case(8, "ring")
SCORES = softmax_scores(POLICY)


@pytest.fixture(scope="module")
def paths():
    batch = sample_episodes(MDP, POLICY, 3 * SAMPLES, seed=0)
    steps = np.arange(batch.lengths.max())
    real = steps < batch.lengths[:, None]
    at = (batch.starts[:, None] + steps) * real
    return Paths(
        MDP, None, batch.observations[at], batch.actions[at], batch.rewards[at] * real, None, None, real
    )


def standard_errors(samples, mean, variance):
    """The worst disagreement of the mean's coordinates and the variance."""
    errors = np.column_stack([samples - mean, ((samples - mean) ** 2).sum(axis=1) - variance])
    return np.max(abs(errors.mean(axis=0)) / errors.std(axis=0)) * np.sqrt(len(samples))


def test_a_baseline_with_its_mean_added_back(paths):
    means = np.einsum("sa,sad->sd", POLICY * Q, SCORES)[:, None].repeat(2, axis=1)
    samples = episode_gradients(paths, returns_to_go(paths) - paths.at(Q), SCORES, MDP.gamma)
    samples += episode_gradients(paths, paths.real, means, MDP.gamma)
    right, wrong = (reinforce_gradient(MDP, POLICY, Q, add_back=add_back) for add_back in (True, False))
    assert standard_errors(samples, right.mean, right.variance) < 4
    assert standard_errors(samples, wrong.mean, wrong.variance) > 4


def test_the_batch_mean(paths):
    returns = returns_to_go(paths).reshape(SAMPLES, 3, -1)
    signal = (returns - returns.mean(axis=1, keepdims=True)).reshape(3 * SAMPLES, -1)
    samples = episode_gradients(paths, signal, SCORES, MDP.gamma).reshape(SAMPLES, 3, -1).mean(axis=1)
    right, wrong = (batch_mean_gradient(MDP, POLICY, 3, leave_out=out) for out in (False, True))
    assert standard_errors(samples, right.mean, right.variance / 3) < 4
    assert standard_errors(samples, wrong.mean, wrong.variance / 3) > 4


def test_a_replayed_step():
    stream = sample_rollout(MDP, BEHAVIOUR, 40, SAMPLES, seed=0)  # The last step of each long stream.
    states, stored = stream.observations[-1], stream.actions[-1]
    fresh = (np.random.default_rng(1).random(SAMPLES) < POLICY[states, 1]).astype(int)
    delta = (
        stream.rewards[-1] + MDP.gamma * V[stream.next_observations[-1]] * ~stream.terminated[-1] - V[states]
    )
    scale = evaluate(MDP, POLICY).occupancy.sum()
    for action, critic, actions, signal in (
        ("fresh", Q, fresh, Q[states, fresh]),
        ("stored", V, stored, delta),
        ("weighted", V, stored, delta * (POLICY / BEHAVIOUR)[states, stored]),
    ):
        samples = scale * signal[:, None] * SCORES[states, actions]
        right = replay_gradient(MDP, POLICY, BEHAVIOUR, critic, action=action)
        wrong = replay_gradient(MDP, POLICY, BEHAVIOUR, critic, action=action, states=MDP.initial)
        assert standard_errors(samples, right.mean, right.variance) < 4
        assert standard_errors(samples, wrong.mean, wrong.variance) > 4
