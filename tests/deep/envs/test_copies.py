"""One table is trusted only if every copy of the environment has it."""

import itertools
import random

import gymnasium as gym
import pytest

import deep
import mdp_lab as ml
from deep.envs.tasks import resolve_task
from mdp_lab.envs.gym_tables import NoTableError

RANDOM_LAKES = {"env": "FrozenLake-v1", "env_options": {"map_name": None}}


def test_a_new_lake_for_each_copy_has_no_oracle():
    with pytest.raises(NoTableError, match="different tables"):
        deep.train("a2c", steps=1, critic="oracle", **RANDOM_LAKES)


def test_copies_that_differ_now_and_then_have_no_table():
    count = itertools.count()
    for make in (
        lambda: gym.make("FrozenLake-v1", is_slippery=next(count) % 8 != 7),
        lambda: gym.make("FrozenLake-v1", desc=random.choice([["SFG"], ["FSG"]])),
        lambda: ml.to_gym(ml.zoo.random_model(seed=next(count))),
    ):
        with pytest.raises(NoTableError, match="different tables"):
            resolve_task(make).table(0.9)


def test_one_random_lake_that_is_copied_has_its_table():
    lake = gym.make("FrozenLake-v1", map_name=None)
    assert resolve_task(lake).table(0.9).same_as(ml.from_gym(lake, 0.9))


def test_a_new_lake_for_each_copy_has_no_exact_figures(monkeypatch):
    monkeypatch.setattr("deep.checking.rollouts.PATIENCE", 1)  # It would wait for a reward that never comes.
    agent = deep.train("a2c", steps=8, check_every=8, n_envs=1, rollout=8, time_limit=5, **RANDOM_LAKES)
    assert [("j" in row, "sampled_j" in row) for row in agent.history] == [(False, True)] * 2
    report = deep.check(agent, states=2, rollouts=2)
    assert report.kind == "monte-carlo"
    assert "different tables" in str(report)
