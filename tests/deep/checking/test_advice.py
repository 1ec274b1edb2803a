"""Agents that are trained to have each limit, and trained again as their diagnosis advises."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import deep
import mdp_lab as ml
from deep.checking.remedies import TABLES, own_remedies, with_mask
from deep.configs import configure
from mdp_lab.checking.exact_diagnosis import KEEP, diagnose
from mdp_lab.checking.exact_figures import ExactFigures

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Two arms whose means are 0.3 apart, each with noise of 1.
BANDIT = ml.MDP.from_outcomes([0] * 4, [0, 0, 1, 1], [0] * 4, 0.5, [-1, 1, -0.7, 1.3], True)
SMALL = {"hidden": (16,), "epochs": 4}
BIG_LAKE, TAXI_TABLES = ml.from_gym("FrozenLake8x8-v1"), TABLES | {"critic_lr": 0.02}


def checked(name, env, steps, seed=0, **options):
    return deep.check(deep.train(name, env, steps, seed=seed, **options))


def advised(report, config, can_tabulate=True):
    remedies = own_remedies(config, can_tabulate)
    return diagnose(replace(report, learning=replace(report.learning, remedies=remedies)))


def share_of_optimum(agent, mdp):
    return ml.evaluate(mdp, agent.probabilities()).j / ml.optimal(mdp).j


def test_ppo_that_is_stuck_on_taxi_is_told_to_use_tables_and_the_mask(monkeypatch):
    for slow, nothing in ("suspects", ()), ("gradient_error", None):  # Each takes a second on Taxi.
        monkeypatch.setattr(ExactFigures, slow, nothing)
    found = checked("ppo", "Taxi", 8_000, **SMALL).diagnosis
    assert found.name == "rare-reward"
    assert found.options == TAXI_TABLES | {"epochs": 10, "mask_actions": True}


def test_the_advised_tables_solve_taxi_even_without_the_mask():
    taxi = ml.from_gym("Taxi")
    assert share_of_optimum(deep.train("ppo", taxi, 400_000, **TAXI_TABLES), taxi) > 0.9


def test_a_table_follows_no_noise_before_it_meets_a_reward():
    unpaid = ml.zoo.chain(200)
    policy = deep.train("ppo", unpaid, 3_000, **TABLES).probabilities()
    np.testing.assert_allclose(policy, 0.5, atol=0.005)


@pytest.mark.parametrize(
    ("name", "softness", "critic_share"),
    [("rare-reward", 1, 1), ("critic-lag", 0.3, 0), ("noisy-batches", 0.3, 1), ("too-random", 0.05, 1)],
)
def test_every_limit_on_the_big_lake_leads_to_tables(name, softness, critic_share):
    policy = (1 - softness) * ml.optimal(BIG_LAKE).policy + softness / 4
    report = ml.check(BIG_LAKE, policy, critic_share * ml.evaluate(BIG_LAKE, policy).v, episodes=12)
    found = advised(report, configure("ppo"))
    assert (found.name, found.options) == (name, TABLES | {"critic_lr": 0.0009})
    assert "hidden" not in advised(report, configure("ppo", **found.options)).options


@pytest.mark.parametrize("options", [{"shared": True}, {"advantage": "mc"}, {"critic": "none"}])
def test_tables_are_not_advised_beside_options_that_would_refuse_them(options):
    assert own_remedies(configure("ppo", **options), can_tabulate=True).tabulate is None


@pytest.mark.parametrize(
    ("mdp", "options"),
    [
        (BIG_LAKE, {"network": torch.nn.Linear}),
        (BIG_LAKE.with_observations(np.eye(64, dtype=np.float32)), {}),
        (BIG_LAKE.with_observations(np.arange(64) // 8), {}),
        (ml.zoo.chain(400, gamma=0.999), {"time_limit": 500}),
    ],
    ids=["own network", "no index", "hidden state", "out of reach"],
)
def test_tables_are_not_advised_where_they_cannot_help(mdp, options, monkeypatch):
    monkeypatch.setattr(ExactFigures, "suspects", ())
    assert "hidden" not in checked("ppo", mdp, 1, **options).diagnosis.options


def test_a_noisy_agent_is_told_of_a_mask_that_it_ignores():
    config, lake = configure("ppo"), ml.from_gym("FrozenLake-v1")
    policy = 0.7 * ml.optimal(lake).policy + 0.3 / 4
    report = ml.check(lake, policy, ml.evaluate(lake, policy).v, episodes=12)
    learning = replace(report.learning, remedies=with_mask(own_remedies(config), config))
    found = diagnose(replace(report, learning=learning))
    assert (found.name, found.options["mask_actions"]) == ("noisy-batches", True)


def test_a_noisy_agent_is_told_to_keep_exploring_only_where_a_new_run_may_miss_the_reward():
    for name, entropy in ("FrozenLake8x8-v1", 0.0003), ("FrozenLake-v1", None):
        lake = ml.from_gym(name)
        policy = 0.7 * ml.optimal(lake).policy + 0.3 / 4
        report = ml.check(lake, policy, ml.evaluate(lake, policy).v, episodes=12)
        found = advised(report, configure("ppo"), can_tabulate=False)
        assert found.name == "noisy-batches"
        assert found.options.get("entropy") == entropy
        assert found.options.keys() & {"anneal", "n_envs"}


@pytest.mark.parametrize(
    ("name", "harm"), [("collapsed", {"lr": 0.05, "clip": 1.0}), ("critic-lag", {"critic_lr": 1e-6})]
)
def test_the_advice_helps_on_the_lake(name, harm):
    before = checked("ppo", "FrozenLake-v1", 20_000, **harm)
    after = checked("ppo", "FrozenLake-v1", 20_000, **harm | before.diagnosis.options)
    assert before.diagnosis.name == name != after.diagnosis.name
    assert after.j > before.j


def test_the_advised_batch_learns_more_in_as_many_updates():
    found = checked("reinforce", BANDIT, 4, episodes=4, hidden=()).diagnosis
    assert found.name == "noisy-batches"

    def mean_j(episodes):
        options = {"episodes": episodes, "hidden": (), "lr": 0.02}
        return np.mean([checked("reinforce", BANDIT, 30 * episodes, seed, **options).j for seed in range(6)])

    assert mean_j(**found.options) > mean_j(4) + 0.03


def test_seeing_the_state_lifts_the_limit_of_hidden_state():
    corridor = ml.zoo.short_corridor()
    blind = checked("ppo", corridor, 20_000, **SMALL)
    assert blind.diagnosis.name == "hidden-state"
    assert checked("ppo", corridor.with_observations(None), 20_000, **SMALL).j > blind.j + 5


def test_sampling_finds_a_goal_that_is_never_reached():
    agent = deep.train("a2c", "MountainCar-v0", 1, gamma=0.8, time_limit=20)
    assert deep.check(agent, states=2, rollouts=2).diagnosis.name == "rare-reward"


def test_an_agent_that_walks_round_the_cliff_is_told_to_train_on():
    cliff = ml.from_gym("CliffWalking-v1")
    row, column = np.divmod(np.arange(cliff.n_states), 12)
    by_the_top = np.eye(4)[np.where(column == 11, 2, np.where(row == 0, 1, 0))]
    found = advised(ml.check(cliff, 0.96 * by_the_top + 0.01, episodes=2), configure("ppo"))
    assert (found.name, found.advice, found.options) == ("noisy-batches", KEEP, {})


@pytest.mark.parametrize(("exit_pays", "has_tables"), [(0.1, False), (-0.1, True)])
def test_tables_are_advised_against_a_penalty_but_not_a_decoy(exit_pays, has_tables):
    """Eight steps to the right pay 1. A step to the left ends the episode."""
    cell, right = np.divmod(np.arange(16), 2)
    is_goal = (cell == 7) & (right == 1)
    pay = is_goal + exit_pays * ((cell == 0) & (right == 0))
    mdp = ml.MDP.from_outcomes(cell, right, np.minimum(cell + 1, 7), 1.0, pay, is_goal | (right == 0))
    found = advised(ml.check(mdp, np.tile([0.99, 0.01], (8, 1)), episodes=12), configure("ppo"))
    assert ("hidden" in found.options) == has_tables
