"""The gradient that an agent really takes, averaged over batches, against its exact expectation."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import deep
import mdp_lab as ml
from deep.training import start
from mdp_lab.exact.gradients.actor_critic import gradient_weights


def short_episodes(states=4, actions=2):
    """Every step may end the episode, so none reaches the time limit."""
    rng, shape = np.random.default_rng(0), (states, actions, 3)
    state, action, outcome = np.indices(shape).reshape(3, -1)
    probability = rng.dirichlet([8, 8, 8], shape[:2]).ravel()
    rest = rng.integers(states, size=state.size), probability, rng.normal(size=state.size), outcome == 0
    return ml.MDP.from_outcomes(state, action, *rest, gamma=0.9)


MDP = short_episodes()
BATCHES = 200
LIMIT = 4.5  # Standard errors, on the worst of a few dozen weights.
AGENTS = {
    "reinforce": {"episodes": 200},
    "batch-ac": {"episodes": 200},
    "online-ac": {"n_envs": 64},
    "a2c": {"n_envs": 200, "rollout": 4, "lam": 0.8},
    "ppo": {"n_envs": 200, "rollout": 4, "advantage": "nstep:2", "normalise_advantages": False},
    "async-ac": {"n_envs": 200, "rollout": 4},
    "a3c": {"n_envs": 200, "rollout": 4},
}


def unsettle(agent):
    """A policy far from uniform and a critic far from right, so that mistakes show."""
    generator = torch.Generator().manual_seed(0)
    for parameter in agent.networks.parameters():
        parameter.detach().normal_(0, 0.8, generator=generator)


def pulled_back(agent, weights):
    """The gradient of the loss whose weight on each log probability is -weights."""
    loss = -(agent.log_probabilities() * torch.tensor(weights)).sum()
    return torch.cat([part.ravel() for part in torch.autograd.grad(loss, agent.actor_parameters())]).numpy()


def rollout_weights(agent, steps, behaviour):
    """By brute force: the mean over a rollout's steps of P(s_t, a_t) E[estimate], from the start states."""
    estimator, critic = agent.config.advantage_estimator, agent.values()
    decay = MDP.gamma * {ml.TD: 0, ml.NStep: 1}.get(type(estimator), getattr(estimator, "lam", None))
    delta = MDP.reward + MDP.gamma * ~MDP.terminated * critic[MDP.next_state] - critic[MDP.state]
    mean_delta = np.bincount(MDP.pair, MDP.probability * delta)
    live = MDP.live.toarray()
    onward = (live[:, :, None] * behaviour).reshape(len(live), -1)
    restart = np.outer(1 - live.sum(1), MDP.initial[:, None] * behaviour)
    pairs, total = (MDP.initial[:, None] * behaviour).ravel(), 0
    for t in range(steps):
        terms = range(min(steps - t, estimator.steps or steps))
        total += pairs * sum(np.linalg.matrix_power(decay * onward, k) @ mean_delta for k in terms)
        pairs = pairs @ (onward + restart)
    return total.reshape(behaviour.shape) / steps


def worst_error(gradients, expected):
    gradients = np.array(gradients, np.float64)
    standard_error = gradients.std(0) / np.sqrt(len(gradients))
    return np.max(np.abs(gradients.mean(0) - expected) / (standard_error + 1e-7))


def errors(name, **options):
    """Standard errors from the expectation: as shipped, and with termination left unmasked."""
    with start(name, MDP, hidden=(3,), **AGENTS[name] | options) as run:
        agent, learner, config = run.agent, run.parts["learner"], run.agent.config
        unsettle(agent)
        policy, rng = agent.probabilities(), np.random.default_rng(0)
        if config.batch_steps is None:
            critic = np.zeros(MDP.n_states) if config.critic == "none" else agent.values()
            weights = gradient_weights(
                MDP, policy, config.advantage_estimator, critic, config.discount_visits
            )
            batches = [run.parts["collector"].episodes() for _ in range(BATCHES)]
        else:
            steps = getattr(config, "rollout", 1)
            weights = rollout_weights(agent, steps, policy)
            batches = [ml.sample_rollout(MDP, policy, steps, config.n_envs, seed=rng) for _ in range(BATCHES)]
        unmasked = [replace(one, terminated=np.zeros_like(one.terminated)) for one in batches]
        if config.batch_steps is None:  # A batch must still end with an episode.
            unmasked = [replace(one, truncated=np.arange(one.rewards.size)[::-1] == 0) for one in unmasked]
        key, expected = "shared" if config.shared else "actor", pulled_back(agent, weights)
        return [
            worst_error([learner.gradients(one)[key] for one in some], expected)
            for some in (batches, unmasked)
        ]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in AGENTS),
        ("reinforce", {"critic": "learned", "discount_visits": True}),
        ("batch-ac", {"advantage": ml.GAE(0.7, window=3), "target": "mc"}),
        ("a2c", {"shared": True, "critic_weight": 1e-9}),
    ],
)
def test_the_mean_gradient_is_the_estimators_expectation_and_a_mask_bug_is_not(name, options):
    right, planted = errors(name, **options)
    assert right < LIMIT < planted


def test_the_test_above_is_of_the_step_that_training_takes():
    for name, options in ("a2c", {}), ("ppo", {"epochs": 1, "minibatch": 10**6, "max_norm": None}):
        with start(name, MDP, optimiser="sgd", lr=1, critic_lr=0.5, **options) as run:
            learner, batch = run.parts["learner"], run.parts["collector"].rollout(8)
            for _ in range(3):  # Eager, recorded, replayed.
                before = {role: optimiser.weights.clone() for role, optimiser in learner.optimisers.items()}
                gradients = learner.gradients(batch)
                learner.update(batch)
                for role, rate in ("actor", 1), ("critic", 0.5):
                    expected = before[role] - rate * gradients[role]
                    torch.testing.assert_close(learner.optimisers[role].weights, expected)


def test_online_actor_critic_updates_the_critic_before_the_actor():
    bandit = ml.MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1.0, [4.0, 4.0], True)
    with start("online-ac", bandit, hidden=(), optimiser="sgd", lr=1, critic_lr=0.5) as run:
        agent = run.agent
        for parameter in agent.networks.parameters():
            parameter.detach().zero_()
        next(run.loop)
        # V goes from 0 to 2, so the advantage is 2, not 4, and each logit moves by half of that.
        assert agent.values().tolist() == [2]
        assert agent.networks.actor(torch.tensor([0])).abs().tolist() == [[1, 1]]


def test_v_trace_corrects_a_stale_policy_and_plain_td_does_not():
    found = {}
    for advantage in ("vtrace:0:inf:inf", "td"):
        with start("async-ac", MDP, hidden=(3,), advantage=advantage) as run:
            agent, stale, rng = run.agent, ml.uniform_policy(MDP), np.random.default_rng(0)
            unsettle(agent)
            batches = [ml.sample_rollout(MDP, stale, 1, 500, seed=rng) for _ in range(BATCHES)]
            behaviour = np.full((1, 500), np.log(0.5))
            gradients = [run.parts["learner"].gradients(batch, behaviour)["actor"] for batch in batches]
            expected = pulled_back(agent, rollout_weights(agent, 1, agent.probabilities()))
            found[advantage] = worst_error(gradients, expected)
    assert found["vtrace:0:inf:inf"] < LIMIT < found["td"]


@pytest.mark.parametrize("rollout", [1, 65])
def test_a_minibatch_of_one_sample_leaves_the_weights_finite(rollout):
    with start("ppo", "CartPole-v1", n_envs=1, rollout=rollout, minibatch=64) as run:
        list(run.advance(2 * rollout))
        assert all(parameter.isfinite().all() for parameter in run.agent.networks.parameters())


@pytest.mark.parametrize("name", ["a2c", "ppo"])
def test_the_entropy_bonus_adds_the_gradient_of_the_entropy(name):
    found = {}
    for weight in 0.0, 0.3:
        with start(name, MDP, hidden=(), entropy=weight) as run:
            unsettle(run.agent)
            policy, batch = run.agent.probabilities(), run.parts["collector"].rollout(8)
            found[weight] = run.parts["learner"].gradients(batch)["actor"].numpy().reshape(policy.shape)
    # In a table of logits, dH / dlogit(a) = -pi(a) (log pi(a) + H).
    entropy = -(policy * np.log(policy)).sum(1, keepdims=True)
    shares = np.bincount(batch.observations.ravel(), minlength=MDP.n_states)[:, None] / batch.rewards.size
    slope = shares * -policy * (np.log(policy) + entropy)
    np.testing.assert_allclose(found[0.3] - found[0.0], -0.3 * slope, atol=1e-6)


def test_training_with_an_entropy_bonus_settles_at_the_softmax_of_the_rewards():
    bandit = ml.MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1.0, [1.0, 0.0], True)
    options = {"hidden": (), "entropy": 0.5, "lr": 0.05, "anneal": True, "critic": "oracle"}
    agent = deep.train("a2c", bandit, 150_000, **options)
    assert agent.probabilities()[0, 0] == pytest.approx(1 / (1 + np.exp(-1 / 0.5)), abs=0.01)


def test_the_logged_kl_is_from_the_policy_that_acted_to_the_updated_one():
    with start("ppo", MDP, hidden=(), n_envs=64, lr=0.05, clip=0.5, epochs=2) as run:
        agent, learner = run.agent, run.parts["learner"]
        old, batch = agent.probabilities(), run.parts["collector"].rollout(256)
        learner.update(batch)
        ratios, logged = agent.probabilities() / old, learner.metrics()["kl"]
    states = batch.observations.ravel()
    exact = -(old * np.log(ratios)).sum(1)[states].mean()
    variance = (old * (ratios - 1 - np.log(ratios)) ** 2).sum(1)[states].mean() - exact**2
    margin = LIMIT * np.sqrt(variance / len(states))
    assert logged == pytest.approx(exact, abs=margin)
    assert margin < exact / 10


def test_a_users_first_weight_counts_in_training_as_it_does_in_the_exact_gradient():
    class Corrected(ml.Estimator):
        def rest(self, step):
            return ml.td_error(step), 0

        def first_weight(self, step):
            return ml.clip(step.ratio, 1.2)

    bandit = ml.MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1.0, [3.0, -1.0], True)
    with start("async-ac", bandit, hidden=(), advantage=Corrected()) as run:
        unsettle(agent := run.agent)
        first, ended = np.zeros(2, int), np.ones(2, bool)
        both_arms = ml.Batch(first, np.arange(2), np.array([3.0, -1.0]), first, ended, ~ended)
        trained = run.learner.gradients(both_arms, np.log([0.5, 0.5]))["actor"].numpy()
    policy, critic = agent.probabilities(), agent.values()
    exact = ml.gradient_moments(bandit, policy, Corrected(), critic, behaviour=ml.uniform_policy(bandit))
    assert policy.max() / 0.5 > 1.2
    np.testing.assert_allclose(-trained, exact.mean, atol=1e-6)
