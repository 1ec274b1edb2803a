"""The replay agents, end to end."""

import copy
import gc
import sys
import tracemalloc
import weakref

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

import deep
import mdp_lab as ml
from deep.configs.off_policy_configs import CONFIGS
from deep.training import start
from mdp_lab import lqg
from tests.support.buffers import MODEL
from tests.support.runs import CONTINUOUS, same_weights
from tests.support.toy_envs import Aim, Counter, Cue

QUICK = {"hidden": (16,), "lr": 0.01, "batch": 32, "warmup": 100}


@pytest.mark.parametrize("name", ["q-ac", "dqn", "sac"])
def test_each_discrete_agent_finds_the_optimal_policy(name):
    agent = deep.train(name, MODEL, 1500, **QUICK)
    assert ml.evaluate(MODEL, agent.probabilities().argmax(axis=1)).j == pytest.approx(ml.optimal(MODEL).j)


@pytest.mark.parametrize(
    ("name", "options"), [("q-ac", {"baseline": True}), *((name, {}) for name in CONTINUOUS)]
)
def test_each_continuous_agent_aims_within_shifted_bounds(name, options):
    agent = deep.train(
        name, Aim, 1200, hidden=(32, 32), lr=1e-3, critic_lr=0.01, batch=32, warmup=100, **options
    )
    assert agent.act(0, deterministic=True) == pytest.approx(8, abs=0.5)


@pytest.mark.parametrize("seed", range(2))
def test_reparam_ac_finds_the_riccati_gain(seed):
    system = lqg.double_integrator()
    options = {"lr": 2e-3, "critic_lr": 5e-3, "tau": 0.05, "warmup": 4000, "time_limit": 3, "anneal": True}
    report = deep.check(deep.train("reparam-ac", system, 12_000, seed=seed, linear=True, **options))
    best = lqg.optimal(system).policy.gain
    np.testing.assert_allclose(report.truth.policy.gain, best, rtol=0.05)
    noiseless = lqg.LinearGaussian(report.truth.policy.gain, 0, report.truth.policy.offset)
    assert report.noiseless_j == lqg.evaluate(system, noiseless).j > 1.005 * report.best.j
    assert report.truth.policy.std == pytest.approx(0.5)
    assert not np.allclose(lqg.optimal(system.with_gamma(0.7)).policy.gain, best, rtol=0.25)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_raw_output_of_zero_is_the_middle_of_the_bounds(name):
    with start(name, Aim) as run:
        for weights in run.agent.actor_parameters():
            weights.data.zero_()
    assert run.agent.act(0, deterministic=True) == 5


def test_the_buffer_holds_the_noisy_action_that_was_really_taken():
    env = Counter(action_space=Box(0, 10, (1,)))
    with start("td3", lambda: env, noise=2, warmup=10, hidden=(4,), batch=4) as run:
        list(run.advance(60))
        held = run.parts["replay"].buffer.ring.actions[:60]
    np.testing.assert_allclose(5 + 5 * held, env.taken, atol=1e-5)
    assert (np.min(env.taken), np.max(env.taken)) == (0, 10)


@pytest.mark.parametrize("options", [{}, {"n_step": 3, "normalise_rewards": True}])
def test_the_critic_bootstraps_at_a_time_limit(options):
    forever = ml.MDP.from_outcomes([0], [0], [0], 1.0, reward=1.0, gamma=0.99, time_limit=10)
    every_step = {"train_every": 1, "target_every": 1, "anneal": False}
    agent = deep.train("dqn", forever, 2500, hidden=(), lr=0.3, batch=16, warmup=50, **every_step, **options)
    assert agent.q_values()[0, 0] == pytest.approx(100, abs=1)  # Treated as termination, it would be 9.17.


@pytest.mark.parametrize("name", ["dqn", "sac"])
def test_dict_observations_offset_actions_normalising_and_a_users_network(name):
    space = Dict(level=Box(0, 2000, (1,)), mode=Discrete(2))

    def show(bit):
        return {"level": np.array([1000.0 + bit], np.float32), "mode": 1}

    def network(inputs, outputs):
        return torch.nn.Sequential(torch.nn.Linear(inputs, 8), torch.nn.Tanh(), torch.nn.Linear(8, outputs))

    options = {"network": network, "normalise_observations": True, "lr": 0.02, "batch": 16, "warmup": 50}
    agent = deep.train(name, lambda: Cue(space, show), 200, **options)
    assert [agent.act(show(bit), deterministic=True) for bit in (0, 1)] == [-1, 0]


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.name)
def test_one_seed_gives_one_run_even_across_a_restore_of_a_wrapped_buffer(config):
    env = "Pendulum-v1" if config.name in CONTINUOUS else "CartPole-v1"
    options = {"hidden": (96, 96), "batch": 256}  # Every kernel.
    options |= {"buffer": 25, "warmup": 32, "train_every": 1, "anneal": False}
    options |= {"target_every": 3} if config.name == "dqn" else {}
    options |= {"n_step": 3} if hasattr(config, "n_step") else {}

    def finish(run):
        list(run.advance(45))
        return run.agent

    with start(config.name, env, seed=1, **options) as run:
        list(run.advance(37))
        saved, unbroken = copy.deepcopy(run.state_dict()), finish(run)
    with start(config.name, env, seed=2, **options) as run:
        run.load_state_dict(saved)
        assert same_weights(finish(run), unbroken)
    with start(config.name, env, seed=1, **options) as run:
        assert same_weights(finish(run), unbroken)
    with start(config.name, env, seed=2, **options) as run:
        saved["replay"]["buffer"]["rewards"][:] = 0
        run.load_state_dict(saved)
        assert not same_weights(finish(run), unbroken)


def test_updates_follow_the_schedule_and_td3s_actor_waits():
    with start("td3", Aim, warmup=10, train_every=5, updates=3, delay=4, hidden=(4,), batch=4) as run:
        assert [progress.updates for progress in run.advance(30, every=10)] == [0, 6, 12]
        assert run.parts["learner"].optimisers["actor"].state["steps"] == 3


def test_memory_is_flat_once_the_buffer_is_full_and_freed_at_the_end():
    def held():
        sys._clear_type_cache()  # Python's own, which holds up to 4,096 names.
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    with start("sac", "Pendulum-v1", buffer=100, warmup=50, hidden=(8,), batch=8) as run:
        list(run.advance(200))
        tracemalloc.start()
        try:
            sizes = [held() for _ in run.advance(800, every=200)]
        finally:
            tracemalloc.stop()
        agent, buffer = run.agent, weakref.ref(run.parts["replay"].buffer)
    assert sizes[-1] - sizes[0] < 16 * 400  # Keeping even one float per step would show.
    del run
    gc.collect()
    assert buffer() is None
    assert len(agent.replayed()["observations"]) == 100


def half_open():
    return Counter(action_space=Box(0, np.inf, (1,)))


@pytest.mark.parametrize(
    ("name", "env", "options", "message"),
    [
        ("dqn", "Pendulum-v1", {}, "dqn needs Discrete actions, got Box.*q-ac, reparam-ac, ddpg, td3, sac"),
        *((name, "CartPole-v1", {}, "needs Box actions.*q-ac, dqn, sac") for name in CONTINUOUS[:3]),
        *((name, lqg.LQGEnv, {}, "is unbounded.*linear=True") for name in ("q-ac", *CONTINUOUS)),
        ("sac", half_open, {}, "is unbounded"),
        ("sac", "Pendulum-v1", {"linear": True}, "needs an unbounded Box"),
        ("sac", lambda: Counter(action_space=gym.spaces.MultiBinary(2)), {}, "the on-policy agents"),
        ("q-ac", "Pendulum-v1", {"next_action": "expected"}, "sums over Discrete actions"),
        ("sac", "Pendulum-v1", {"buffer": 10**13}, "buffer=10,000,000,000,000 needs 380,000.0 GB"),
        ("sac", "CartPole-v1", {"target_entropy": -1}, "between 0 and 0.6931"),
        ("sac", "Pendulum-v1", {"target_entropy": 1.4}, "between -inf and 1.386"),
        ("sac", "Pendulum-v1", {"target_entropy": 0, "tune_temperature": False}, "no effect"),
        ("reparam-ac", "Pendulum-v1", {"min_std": 0.1}, "no effect"),
        ("td3", "Pendulum-v1", {"smoothing": 0, "smoothing_limit": 1}, "no effect"),
        ("dqn", "CartPole-v1", {"epsilon": 1, "explore_steps": 5}, "no effect"),
        ("q-ac", "CartPole-v1", {"actor": "frozen", "lr": 0.1, "critic_lr": 0.1}, "no effect"),
        ("ddpg", "Pendulum-v1", {"delay": 2}, "no option 'delay'"),
        ("dqn", "CartPole-v1", {"tau": 0}, "tau must be"),
        ("dqn", "CartPole-v1", {"batch": 0}, "batch must be"),
    ],
)
def test_bad_input_is_refused_before_any_step(name, env, options, message):
    with pytest.raises(ValueError, match=message), start(name, env, **options):
        pass
