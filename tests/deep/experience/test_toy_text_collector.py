import numpy as np
import pytest
import torch
from gymnasium.envs.toy_text import frozen_lake

import deep
import mdp_lab as ml
from deep.envs.tasks import resolve_task
from deep.experience.toy_text_collector import ToyTextCollector, toy_text_table
from deep.training import start

SMALL = {"hidden": (8,), "n_envs": 4, "rollout": 16}


def weights(agent):
    return list(agent.networks.parameters())


def test_an_id_trains_as_its_table_does():
    by_id = deep.train("a2c", "FrozenLake-v1", 640, **SMALL)
    model = deep.train("a2c", ml.from_gym("FrozenLake-v1"), 640, **SMALL)
    assert all(map(torch.equal, weights(by_id), weights(model)))
    assert by_id.description().env.table is None


def test_the_table_keeps_the_ids_options_and_time_limit():
    with start("ppo", "FrozenLake-v1", env_options={"is_slippery": False}, time_limit=1) as run:
        batch = run.parts["collector"].rollout(20)
    assert batch.truncated.all()
    np.testing.assert_array_equal(batch.next_observations, np.array([0, 4, 1, 0])[batch.actions])


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("FrozenLake-v1", {"env_options": {"map_name": None}}),
        ("Taxi", {"env_options": {"fickle_passenger": True}}),
        ("Taxi", {"mask_actions": True}),
        ("Blackjack-v1", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*action_mask")
def test_an_id_with_no_verified_table_is_stepped(env, options):
    with start("a2c", env, **SMALL | options) as run:
        assert not isinstance(run.parts["collector"], ToyTextCollector)


@pytest.mark.parametrize("stepped", [False, True])
def test_a_run_resumes_as_it_began(stepped, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        if stepped:  # As release 0.1.0 did.
            patch.setattr("deep.experience.collector_choice.toy_text_table", lambda *_: None)
        unbroken = deep.train("a2c", "FrozenLake-v1", 384, **SMALL)
        deep.train("a2c", "FrozenLake-v1", 128, out=tmp_path, **SMALL)
    for steps in 256, 384:
        resumed = deep.train("a2c", "FrozenLake-v1", steps, out=tmp_path, resume=True)
    assert all(map(torch.equal, weights(resumed), weights(unbroken)))


def test_a_table_is_kept_for_the_next_seed_only_while_copies_follow_it(monkeypatch):
    task = resolve_task("FrozenLake-v1")
    first = toy_text_table(task, 0.9)
    assert toy_text_table(task, 0.9) is first
    monkeypatch.setitem(frozen_lake.MAPS, "4x4", ["SFFF", "FFFF", "FFFF", "FFFG"])
    assert toy_text_table(task, 0.9).same_as(ml.from_gym("FrozenLake-v1", 0.9))
    assert not first.same_as(ml.from_gym("FrozenLake-v1", 0.9))
