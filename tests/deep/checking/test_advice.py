"""Agents that are trained to have each limit, and trained again as their diagnosis advises."""

import numpy as np
import pytest

import deep
import mdp_lab as ml

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Two arms whose means are 0.3 apart, each with noise of 1.
BANDIT = ml.MDP.from_outcomes([0] * 4, [0, 0, 1, 1], [0] * 4, 0.5, [-1, 1, -0.7, 1.3], True)
SMALL = {"hidden": (16,), "epochs": 4}


def checked(name, env, steps, seed=0, **options):
    return deep.check(deep.train(name, env, steps, seed=seed, **options))


def test_ppo_that_is_stuck_on_taxi_gets_out_in_one_step(monkeypatch):
    monkeypatch.setattr("mdp_lab.checking.noise.MOST_WORK", 0)  # The exact noise takes seconds on Taxi.
    stuck = checked("ppo", "Taxi", 40_000)
    assert stuck.episode.reward < -190
    assert (stuck.diagnosis.name, stuck.diagnosis.options["mask_actions"]) == ("rare-reward", True)
    freed = checked("ppo", "Taxi", 40_000, **stuck.diagnosis.options)
    assert freed.kind == "exact"
    assert freed.episode.reward > 0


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
