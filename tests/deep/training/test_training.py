import copy
import pickle
import random
import subprocess
import sys
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
import torch

import deep
import mdp_lab as ml
from deep.configs import configure, on_policy_configs
from deep.training import start
from mdp_lab import zoo
from tests.support.toy_envs import Counter

NAMES = [config.name for config in on_policy_configs.CONFIGS]
FOREST = zoo.forest()


def weights(agent):
    return torch.cat([parameter.detach().ravel() for parameter in agent.networks.parameters()])


def rmse(mdp, agent):
    truth = ml.evaluate(mdp, agent.probabilities())
    return np.sqrt(np.average((agent.values() - truth.v) ** 2, weights=truth.occupancy))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in NAMES if name != "reinforce"),
        # With no baseline the noise never dies down, so at a steady rate J keeps dipping.
        ("reinforce", {"steps": 200_000, "episodes": 32, "anneal": True}),
        ("ppo", {"shared": True}),
        ("online-ac", {"shared": True, "n_envs": 8}),
        ("reinforce", {"critic": "learned"}),
        ("a2c", {"critic": "oracle", "advantage": "td"}),
        ("async-ac", {"advantage": "vtrace"}),
    ],
)
def test_every_agent_comes_within_five_percent_of_optimal(name, options):
    mdp = zoo.gridworld()
    best = ml.optimal(mdp).j
    assert ml.evaluate(mdp, ml.uniform_policy(mdp)).j < 0.5 * best
    steps = {"online-ac": 8000, "batch-ac": 8000, "ppo": 15_000}.get(name, 30_000)
    agent = deep.train(name, mdp, **{"steps": steps} | options)
    assert ml.evaluate(mdp, agent.probabilities()).j > 0.95 * best


def test_ppo_learns_frozen_lake_and_its_values_on_four_seeds_of_five():
    mdp, passed = ml.from_gym("FrozenLake-v1", gamma=0.99), 0
    for seed in range(5):
        agent = deep.train("ppo", "FrozenLake-v1", steps=100_000, seed=seed)
        passed += ml.evaluate(mdp, agent.probabilities()).j > 0.35 and rmse(mdp, agent) < 0.08
        if passed == 4:
            break
    assert passed == 4


@pytest.mark.parametrize("options", [{}, {"normalise_rewards": True, "lr": 0.3}])
def test_the_critic_bootstraps_at_a_time_limit_and_reads_out_in_raw_units(options):
    one_state = ml.MDP.from_outcomes([0], [0], [0], 1.0, 1.0, gamma=0.99)
    options = {
        "hidden": (),
        "optimiser": "sgd",
        "lr": 1,
        "time_limit": 10,
        "n_envs": 1,
        "rollout": 30,
    } | options
    agent = deep.train("a2c", lambda: ml.to_gym(one_state), steps=9000, lam=1, **options)
    assert agent.values() == pytest.approx([100], abs=1.5)


@pytest.mark.parametrize("target", ["td", "mc", "nstep:3"])
def test_a_critic_is_fitted_to_a_frozen_policy(target):
    policy = np.array([[0.8, 0.2], [1, 0], [0.5, 0.5]])
    options = {"hidden": (), "optimiser": "sgd", "lr": 1, "n_envs": 64, "rollout": 16, "anneal": True}
    agent = deep.train("a2c", FOREST, steps=400_000, policy=policy, target=target, **options)
    np.testing.assert_allclose(agent.probabilities(), policy, atol=1e-6)
    np.testing.assert_allclose(agent.values(), ml.evaluate(FOREST, policy).v, rtol=0.02)


def test_a_trained_agents_policy_can_be_frozen():
    trained = deep.train("ppo", "CartPole-v1", steps=2000, hidden=(8,), normalise_observations=True)
    frozen = deep.train("a2c", "CartPole-v1", steps=1000, policy=trained)
    states = np.random.default_rng(0).normal(0, 0.1, (5, 4))
    np.testing.assert_array_equal(frozen.probabilities(states), trained.probabilities(states))
    assert frozen.updates > 0


def test_an_oracle_critic_is_exact_for_the_final_policy():
    agent = deep.train("ppo", "FrozenLake-v1", steps=2000, critic="oracle", gamma=0.9)
    assert rmse(ml.from_gym("FrozenLake-v1", gamma=0.9), agent) < 1e-7


def test_a_users_estimator_trains_like_the_built_in_one_that_it_equals():
    @dataclass(frozen=True)
    class Halved(ml.Estimator):
        def rest(self, step):
            return step.reward + step.gamma * step.next_value - step.value, step.gamma / 2

    own, same, other = (
        deep.train("a2c", FOREST, steps=1500, advantage=one) for one in (Halved(), "gae:0.5", "td")
    )
    torch.testing.assert_close(weights(own), weights(same))
    assert not torch.allclose(weights(own), weights(other))


def branching_network(inputs, outputs):
    class Branching(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x if x.sum().item() > 0 else x.clone())

    return torch.nn.Sequential(torch.nn.Dropout(), Branching(inputs, outputs))


def test_a_users_network_learns_and_the_callers_global_state_is_untouched():
    def global_state():
        legacy = np.random.get_state()[1].tolist()  # noqa: NPY002
        return torch.get_rng_state().tolist(), legacy, random.getstate(), torch.get_num_threads()

    before = global_state()
    agent = deep.train("ppo", FOREST, steps=10_000, network=branching_network, lr=0.03)
    with start("a2c", FOREST, threads=before[-1] + 1):
        assert torch.get_num_threads() == before[-1] + 1
    agent.act(0)
    assert global_state() == before
    assert ml.evaluate(FOREST, agent.probabilities()).j > 0.95 * ml.optimal(FOREST).j


@pytest.mark.parametrize(
    ("name", "env", "options"),
    [
        ("ppo", "Pendulum-v1", {"rollout": 30, "minibatch": 64, "normalise_observations": True}),
        ("a2c", "CartPole-v1", {"normalise_rewards": True, "shared": True}),
        ("batch-ac", "FrozenLake-v1", {}),
        ("ppo", FOREST, {"rollout": 10, "critic": "oracle"}),
    ],
)
def test_one_seed_gives_one_run_even_across_a_restore(name, env, options):
    with start(name, env, seed=1, **options) as run:
        list(run.advance(400))
        saved = copy.deepcopy(run.state_dict())
        run.agent.act(run.agent.observations.space.sample())
        unbroken = [report.episodes for report in run.advance(2000)], weights(run.agent)
    with start(name, env, seed=1, **options) as run:
        run.load_state_dict(saved)
        assert run.inexact is None
        assert [report.episodes for report in run.advance(2000)] == unbroken[0]
    assert torch.equal(weights(run.agent), unbroken[1])
    assert torch.equal(weights(deep.train(name, env, steps=2000, seed=1, **options)), unbroken[1])
    assert not torch.equal(weights(deep.train(name, env, steps=2000, seed=2, **options)), unbroken[1])


def test_a_copy_of_an_agent_acts_with_its_own_weights():
    agent = deep.train("a2c", "CartPole-v1", steps=200)
    for twin in copy.deepcopy(agent), pickle.loads(pickle.dumps(agent)):
        assert torch.equal(weights(twin), weights(agent))
        twin.networks.actor.biases[-1].detach()[1] = 100
        assert twin.sample(np.zeros((64, 4), np.float32)).all()
    assert not agent.sample(np.zeros((64, 4), np.float32)).all()


def test_a_run_says_when_its_environment_cannot_be_saved():
    def opaque():
        env = Counter()
        env.engine = (step for step in range(3))
        return env

    with start("a2c", opaque, n_envs=2, rollout=8) as run:
        list(run.advance(100))
        run.load_state_dict(run.state_dict())
        assert "Counter.engine cannot be looked into" in run.inexact
        assert {episode.length for report in run.advance(400) for episode in report.episodes} == {3}


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", FOREST])
def test_divergence_is_an_error_that_says_so(env):
    with pytest.raises(ValueError, match=r"diverged.*lower lr"):
        deep.train("a2c", env, steps=20_000, optimiser="sgd", lr=1e12)


@pytest.mark.parametrize(
    ("name", "env", "options", "message"),
    [
        ("pop", FOREST, {}, "unknown agent 'pop'; the agents are reinforce, batch-ac"),
        ("a2c", FOREST, {"epochs": 2}, "a2c has no option 'epochs'; its options are actor, advantage"),
        ("ppo", "CartPol-v1", {}, "cannot make CartPol-v1.*Gymnasium id, a zoo name"),
        ("ppo", 3, {}, "an environment is a Gymnasium id"),
        ("ppo", FOREST, {"gamma": 1.5}, "gamma must be a number from 0 to 1, got 1.5"),
        ("ppo", FOREST, {"lam": 2}, "lam must be a number from 0 to 1, got 2"),
        ("ppo", FOREST, {"epochs": 0}, "epochs must be a whole number, at least 1, got 0"),
        ("ppo", FOREST, {"lr": np.nan}, "lr must be a finite number above 0, got nan"),
        ("ppo", FOREST, {"hidden": 64}, "hidden must be a tuple of widths"),
        ("ppo", FOREST, {"shared": "no"}, "shared must be True or False"),
        ("ppo", FOREST, {"steps": 0}, "steps must be a whole number"),
        ("ppo", FOREST, {"seed": -1}, "seed must be a whole number"),
        ("ppo", FOREST, {"rollout": 10**9}, "past the limit"),
        ("ppo", FOREST, {"device": "tpu"}, "device 'tpu' is not available; this machine has cpu"),
        ("ppo", FOREST, {"advantage": "nstep"}, "advantage must be mc, td, nstep:N"),
        ("ppo", FOREST, {"target": ml.Retrace()}, "needs a Q critic"),
        ("ppo", FOREST, {"advantage": "td", "lam": 0.5}, "lam=0.5 would have no effect"),
        ("ppo", FOREST, {"normalise_observations": True}, "would have no effect"),
        ("ppo", FOREST, {"policy": [[1, 1]] * 3}, "policy"),
        ("reinforce", FOREST, {"shared": True}, "shared=True would have no effect"),
        ("a2c", "CartPole-v1", {"critic": "oracle"}, "needs Discrete observations"),
        ("a2c", "CartPole-v1", {"workers": 17}, "more than the 16 environments"),
        ("a2c", lambda: Counter(action_space=gym.spaces.Text(2)), {}, "MultiBinary, Box"),
    ],
)
def test_bad_input_is_refused_with_what_is_accepted(name, env, options, message):
    with pytest.raises(ValueError, match=message):
        deep.train(name, env, **options)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "ppo"])
def test_the_lectures_agents_add_nothing_to_the_lecture(name):
    config = configure(name)
    assert (config.normalise_advantages, config.entropy, config.max_norm) == (False, 0, None)


def test_a_models_own_discount_is_the_default():
    for env in "forest", "mdp_lab/forest-v0", "LQG-v0", ml.lqg.double_integrator():
        assert deep.train("a2c", env, steps=1).config.gamma == 0.9
    assert deep.train("a2c", FOREST, steps=1, gamma=0.5).task.mdp.gamma == 0.5


def test_the_configs_import_nothing_heavy():
    code = "import sys, deep.configs; sys.exit(bool({'torch', 'numpy', 'gymnasium'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("network", [None, torch.nn.Linear])
def test_the_callers_torch_settings_do_not_stop_training(network):
    options = {"steps": 200, "n_envs": 2, "rollout": 20, "network": network}
    usual = deep.train("ppo", "Pendulum-v1", **options)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            agent = deep.train("ppo", "Pendulum-v1", **options)
        assert agent.act([1, 0, 0]) in agent.actions.space
    finally:
        torch.set_default_dtype(torch.float32)
    assert weights(agent).dtype == torch.float32
    assert network or torch.equal(weights(agent), weights(usual))


def test_a_batch_of_one_step_learns_with_normalised_advantages():
    plain, normalised = (
        deep.train("online-ac", "CartPole-v1", steps=20, normalise_advantages=on) for on in (False, True)
    )
    assert torch.equal(weights(plain), weights(normalised))


def test_a2cs_critic_keeps_up_with_values_far_from_zero():
    quick, slow = (deep.train("a2c", FOREST, steps=30_000, critic_lr=rate) for rate in (None, 2e-3))
    assert rmse(FOREST, quick) < 2 < 10 < rmse(FOREST, slow)


def test_layers_that_two_networks_would_both_train_are_refused():
    trunk = torch.nn.Linear(4, 8)

    def network(inputs, outputs):
        return torch.nn.Sequential(trunk, torch.nn.Linear(8, outputs))

    with pytest.raises(ValueError, match="must make new layers at each call"):
        deep.train("a2c", "CartPole-v1", steps=1, network=network)
    trunk.requires_grad_(False)
    assert deep.train("a2c", "CartPole-v1", steps=1, network=network).updates == 1


@pytest.mark.parametrize(("env", "batch"), [("CartPole-v1", np.zeros(4)), (FOREST, [3]), (FOREST, 0)])
def test_a_read_out_refuses_what_is_not_a_batch_of_encoded_observations(env, batch):
    with pytest.raises(ValueError, match="expected a batch of"):
        deep.train("a2c", env, steps=1).values(batch)


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_torch_mode_changes_nothing(mode):
    usual = deep.train("a2c", "CartPole-v1", steps=1500)
    with mode():
        agent = deep.train("a2c", "CartPole-v1", steps=1500)
    assert torch.equal(weights(agent), weights(usual))
