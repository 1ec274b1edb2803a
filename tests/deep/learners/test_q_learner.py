"""On one fixed buffer each critic goes to its own truth and no other, and each actor's gradient is right."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

import mdp_lab as ml
from deep.checking.lqg_check import linear_policy
from deep.experience.replay_buffer import Transitions
from deep.training import start
from deep.training.offline import fit
from mdp_lab import lqg
from tests.support.buffers import BEHAVIOUR, MODEL, POLICY, ExactCritic, exact_buffer

TOLERANCE = 0.05  # The largest error of any entry, where values span about 3.
WRONG = 5 * TOLERANCE
SETTINGS = {"hidden": (16,), "lr": 0.01, "batch": 256}
UPDATES = 1500


def gap(one, other):
    return np.abs(one - other).max()


def fitted(name, experience=None, **options):
    return fit(name, MODEL, experience or exact_buffer(), UPDATES, **SETTINGS, **options)


def test_the_naive_critic_learns_the_behaviours_v_and_not_the_policys():
    critic = fitted("naive-replay-ac", policy=POLICY).values()
    assert gap(critic, ml.evaluate(MODEL, BEHAVIOUR).v) < TOLERANCE
    assert gap(critic, ml.evaluate(MODEL, POLICY).v) > WRONG


@pytest.mark.parametrize("next_action", ["sampled", "expected"])
def test_a_q_critic_learns_the_policys_q_whoever_acted(next_action):
    critic = fitted("q-ac", policy=POLICY, next_action=next_action).q_values()
    assert gap(critic, ml.evaluate(MODEL, POLICY).q) < TOLERANCE
    assert gap(critic, ml.evaluate(MODEL, BEHAVIOUR).q) > WRONG
    assert gap(critic, ml.optimal(MODEL).q) > WRONG


@pytest.mark.parametrize("options", [{}, {"double": False, "tau": 0.05, "target_every": 1}])
def test_dqn_learns_q_star(options):
    critic = fitted("dqn", **options).q_values()
    assert gap(critic, ml.optimal(MODEL).q) < TOLERANCE
    assert gap(critic, ml.evaluate(MODEL, BEHAVIOUR).q) > WRONG


def test_a_planted_mask_fault_misses_q_star():
    unmasked = replace(buffer := exact_buffer(), terminated=np.zeros_like(buffer.terminated))
    assert gap(fitted("dqn", unmasked).q_values(), ml.optimal(MODEL).q) > WRONG


def test_discrete_sac_learns_the_soft_q_and_its_softmax():
    agent, soft = fitted("sac", temperature=1.5, tune_temperature=False), ml.optimal(MODEL, temperature=1.5).q
    assert gap(agent.q_values(), soft) < TOLERANCE
    assert gap(agent.probabilities(), softmax(soft / 1.5, axis=1)) < 0.01
    assert gap(agent.q_values(), ml.optimal(MODEL).q) > WRONG


@pytest.mark.parametrize("target", [0.2, 0.6])
def test_the_temperature_holds_the_entropy_at_its_target(target):
    policy = fitted("sac", target_entropy=target).probabilities()
    assert -(policy * np.log(policy)).sum(axis=1).mean() == pytest.approx(target, abs=0.02)


def actor_gradients(run, states, batches):
    """Minus the actor's gradient for each batch. The buffer's actions are all 0, and must not matter."""
    actions = np.zeros((len(states), *run.agent.actions.shape), run.agent.actions.dtype)
    batch = Transitions(states, actions, np.zeros(len(states)), states, np.zeros(len(states)))
    return -np.array([run.parts["learner"].gradients(batch)["actor"].numpy() for _ in range(batches)])


def assert_mean(samples, expected):
    margin = 4 * samples.std(axis=0) / np.sqrt(len(samples))
    assert (np.abs(samples.mean(axis=0) - expected) < margin).all()
    assert (np.abs(samples.mean(axis=0) - 1.5 * expected) > margin).any()


def test_the_score_gradient_uses_fresh_actions_and_a_baseline_only_lowers_its_noise():
    q, spread = np.array([[3.0, 1], [2, 5], [4, 2]]), {}
    for baseline in (False, True):
        with start("q-ac", MODEL, hidden=(), baseline=baseline) as run:
            for network, table in (
                (run.agent.networks.actor, np.log(POLICY)),
                (run.agent.networks.critics[0], q),
            ):
                next(network.parameters()).data.copy_(torch.tensor(table))
            samples = actor_gradients(run, np.arange(900) % 3, 50)
        assert_mean(samples, (POLICY * (q - (POLICY * q).sum(axis=1, keepdims=True))).ravel() / 3)
        spread[baseline] = samples.var(axis=0).sum()
    assert spread[True] < spread[False] / 2


@pytest.mark.parametrize(("name", "estimator"), [("q-ac", "score"), ("reparam-ac", "reparameterised")])
def test_the_real_gradient_has_the_exact_mean_and_variance_on_lqg(name, estimator):
    system, state, rows = lqg.double_integrator(), np.array([1.0, -0.25], np.float32), 400
    truth = lqg.evaluate(system, lqg.LinearGaussian([[0, 0]], std=1))
    with start(name, system, linear=True, network=lambda *_: ExactCritic(truth)) as run:
        samples = actor_gradients(run, np.tile(state, (rows, 1)), 200)
        exact = lqg.estimator_moments(system, linear_policy(run.agent), state)
    samples = np.roll(samples, -1, axis=1)  # The head's log_std comes first among the weights.
    assert_mean(samples, exact.mean.flat)
    # A variance from 200 samples has a standard error of a tenth.
    np.testing.assert_allclose(rows * samples.var(axis=0), getattr(exact, estimator).flat, rtol=0.4)


@pytest.mark.parametrize(
    ("name", "change", "options", "message"),
    [
        ("ppo", {}, {}, "ppo has no buffer"),
        ("dqn", {}, {"warmup": 5}, "warmup would have no effect"),
        ("dqn", {"actions": np.full(48, 2)}, {}, r"experience.actions\[0\] is 2"),
        ("dqn", {"rewards": np.r_[np.zeros(47), np.nan]}, {}, r"experience.rewards\[47\] is nan"),
        ("dqn", {"terminated": np.zeros((48, 1))}, {}, r"terminated must have shape \(48,\)"),
        ("dqn", {"rewards": np.zeros((24, 2))}, {}, r"must be \[T\] steps"),
        ("dqn", {}, {"lr": 1e30}, "diverged"),
    ],
)
def test_bad_experience_is_refused(name, change, options, message):
    with pytest.raises(ValueError, match=message):
        fit(name, MODEL, replace(exact_buffer(), **change), 5, **options)
