"""Checks of our own agents on a table."""

import json

import numpy as np
import pytest
import torch

import deep
import mdp_lab as ml
from deep.checking.readout import AgentReadout
from deep.configs import CONFIGS
from tests.support.paths import enumerate_paths, returns_to_go, small_case
from tests.support.runs import ASYNCHRONOUS, CONTINUOUS, same_weights, small

MDP = small_case(0, "acyclic").mdp
IN_PROCESS = [name for name in CONFIGS if name not in ASYNCHRONOUS]


def enumerated_j(policy):
    paths = enumerate_paths(MDP, policy)
    return paths.probability @ returns_to_go(paths)[:, 0]


@pytest.mark.parametrize("name", [name for name in CONFIGS if name not in CONTINUOUS])
def test_every_discrete_agent_gets_an_exact_report(name):
    if name in ASYNCHRONOUS:  # Their workers take seconds to start, and a check never meets them.
        task = deep.envs.tasks.resolve_task(MDP)
        agent = deep.Agent(
            CONFIGS[name](gamma=MDP.gamma), task.observation_space, task.action_space, task=task
        )
    else:
        agent = deep.train(name, MDP, 60, **small(name))
    report = deep.check(agent)
    assert report.j == pytest.approx(enumerated_j(agent.probabilities()))
    assert report.policy[1].argmax() == agent.act(1, deterministic=True)
    assert (report.critic is None) == (name in ("reinforce", "grpo"))
    assert (report.gradient_cosine is None) == (name == "dqn")
    assert f"policy   J {report.j:.3g}" in str(report)
    assert json.loads(json.dumps(report.to_json(), allow_nan=False))["j"] == report.j


def test_scores_give_the_gradient_that_finite_differences_of_j_do():
    agent = deep.train("a2c", MDP, 60, **small("a2c") | {"hidden": (3,), "lr": 0.05})
    found = ml.gradient_moments(MDP, agent.probabilities(), ml.TD(), scores=deep.network_scores(agent)).truth
    slopes = []
    for parameter in agent.actor_parameters():
        for entry in np.ndindex(parameter.shape):
            js = []
            for change in 0.01, -0.02, 0.01:
                parameter.data[entry] += change
                js.append(ml.evaluate(MDP, agent.probabilities()).j)
            slopes.append((js[0] - js[1]) / 0.02)
    assert np.abs(slopes).max() > 0.01
    np.testing.assert_allclose(found, slopes, atol=1e-4)


@pytest.mark.parametrize("shared", [False, True])
def test_compact_scores_and_the_pullback_agree_with_the_full_scores(shared, monkeypatch):
    agent = deep.train("a2c", "FrozenLake-v1", 60, shared=shared, **small("a2c") | {"hidden": (32,)})
    full = deep.network_scores(agent).reshape(64, -1)
    monkeypatch.setattr("deep.checking.actor_scores.MOST_ENTRIES", 0)
    compact = deep.network_scores(agent, compact=True).reshape(64, -1)
    assert compact.shape[1] < full.shape[1] / 2
    np.testing.assert_allclose(compact @ compact.T, full @ full.T, atol=1e-12)
    weights = np.random.default_rng(0).normal(size=(16, 4)) * 1e-60
    np.testing.assert_allclose(
        AgentReadout(agent).policy_weights(agent.task.table(0.99)).pullback(weights),
        weights.ravel() @ full,
        atol=1e-65,
    )


def test_a_report_is_of_the_weights_at_the_time_of_the_check():
    agent = deep.train("a2c", MDP, 60, **small("a2c"))
    expected, late = str(deep.check(agent)), deep.check(agent)
    with torch.no_grad():
        for parameter in agent.networks.parameters():
            parameter.mul_(3)
    assert str(late) == expected


def test_an_oracle_critic_is_perfect():
    report = deep.check(deep.train("a2c", MDP, 60, critic="oracle", **small("a2c")))
    assert report.rmse < 1e-6
    assert report.gradient_cosine == pytest.approx(1)


def test_a_network_trained_with_a_planted_fault_is_caught(monkeypatch):
    treadmill = ml.MDP.from_outcomes([0], [0], [0], 1.0, 1, gamma=0.9, time_limit=5)
    options = {"advantage": "td", "hidden": (), "lr": 0.1, "n_envs": 1, "rollout": 5, "anneal": True}
    sound = deep.check(deep.train("a2c", treadmill, 4000, **options))
    assert (sound.rmse < 0.1, sound.faults) == (True, ())

    class Ending(ml.envs.MDPEnv):
        def step(self, action):
            state, reward, _, truncated, info = super().step(action)
            return state, reward, truncated, False, info

    faulty = deep.train("a2c", lambda: Ending(treadmill, 5), 2000, gamma=0.9, **options)
    assert deep.check(faulty, treadmill).faults == ("truncation-as-termination",)


@pytest.mark.parametrize("name", IN_PROCESS)
def test_checks_during_training_change_nothing(name):
    env, options = ("Pendulum-v1", {"gamma": 0.3, "time_limit": 5}) if name in CONTINUOUS else (MDP, {})
    plain = deep.train(name, env, 80, **small(name), **options)
    checked = deep.train(name, env, 80, check_every=40, **small(name), **options)
    assert same_weights(plain, checked)
    observation = np.zeros(3) if name in CONTINUOUS else 0
    np.testing.assert_array_equal(
        *([agent.act(observation) for _ in range(20)] for agent in (plain, checked))
    )
    if name in CONTINUOUS:
        assert [row["steps"] for row in checked.history if "sampled_critic_rmse" in row] == [0, 40, 80]
    else:
        assert checked.history[0]["steps"] == 0
        assert checked.history[-1]["j"] == pytest.approx(enumerated_j(plain.probabilities()))
        assert checked.history[-1].get("gradient_cosine") == deep.check(plain).gradient_cosine


def test_a_policy_with_no_value_does_not_end_training():
    endless = ml.MDP.from_outcomes([0], [0], [0], 1.0, 1, gamma=1, time_limit=5)
    agent = deep.train("a2c", endless, 40, check_every=20, **small("a2c"))
    assert agent.steps == 40
    assert not any("j" in row for row in agent.history)


def test_torch_modules_serve_as_functions():
    actor, critic = torch.nn.Embedding(3, 2), torch.nn.Embedding(3, 1)
    report = ml.check(
        MDP,
        lambda state: torch.distributions.Categorical(logits=actor(torch.tensor([state]))),
        lambda state: critic(torch.tensor([state])),
    )
    np.testing.assert_allclose(report.policy, actor.weight.detach().softmax(1), atol=1e-6)
    np.testing.assert_array_equal(report.critic, critic.weight.detach()[:, 0])


def test_what_cannot_be_checked_is_refused():
    with pytest.raises(ValueError, match=r"takes two functions"):
        deep.check("runs/lake")
    agent = deep.train("a2c", "CartPole-v1", 20, **small("a2c"))
    with pytest.raises(ValueError, match="but FrozenLake-v1 has Discrete"):
        deep.check(agent, "FrozenLake-v1")
    with pytest.raises(ValueError, match="rollouts must be"):
        deep.check(agent, rollouts=1)
    with pytest.raises(ValueError, match="Discrete observations"):
        deep.network_scores(agent)
