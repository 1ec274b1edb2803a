"""Saving and loading."""

import json
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch

import deep
import mdp_lab as ml
from deep.runs.checkpoint import read_checkpoint, write_checkpoint
from tests.support.runs import blank_curves, same_weights, small  # noqa: F401

pytestmark = pytest.mark.usefixtures("blank_curves")


def edit_description(folder, change):
    path = folder / "checkpoint.safetensors"
    sections = read_checkpoint(path, ["description", "agent", "history", "training"])
    change(sections["description"])
    write_checkpoint(path, sections)


def test_a_loaded_agent_acts_and_values_as_it_did(tmp_path):
    options = small("ppo") | {
        "normalise_observations": True,
        "normalise_rewards": True,
        "advantage": ml.NStep(3),
    }
    agent = deep.train("ppo", "Pendulum-v1", 100, seed=3, env_options={"g": 5.0}, **options)
    agent.save(tmp_path / "new" / "folder")
    loaded = deep.load(tmp_path / "new" / "folder")
    states = agent.encode(np.random.default_rng(0).normal(size=(5, 3)))
    np.testing.assert_array_equal(loaded.values(states), agent.values(states))
    np.testing.assert_array_equal(loaded.choose(states, True), agent.choose(states, True))
    assert (loaded.steps, loaded.seed, loaded.history) == (100, 3, agent.history)
    assert loaded.config.advantage_estimator == ml.NStep(3)
    assert loaded.task.make().unwrapped.g == 5


def test_a_model_travels_with_its_agent(tmp_path):
    agent = deep.train("a2c", ml.zoo.random_model(gamma=0.8), 40, **small("a2c"))
    agent.save(tmp_path)
    assert deep.check(deep.load(tmp_path)).rmse == deep.check(agent).rmse
    ml.save(ml.zoo.random_model(gamma=0.8, seed=1), tmp_path / "mdp.json")
    with pytest.raises(ValueError, match="environment is not known"):
        deep.check(deep.load(tmp_path))


def test_own_code_must_be_passed_again(tmp_path):
    class Halved(ml.Estimator):
        def rest(self, step):
            return step.reward + step.gamma * step.next_value - step.value, step.gamma / 2

    lake = lambda: gym.make("FrozenLake-v1")  # noqa: E731
    agent = deep.train("a2c", lake, 128, out=tmp_path, network=torch.nn.Linear, advantage=Halved())
    with pytest.raises(ValueError, match="your own network"):
        deep.load(tmp_path)
    with pytest.raises(ValueError, match=r"Discrete\(16\).*but Taxi(-v\d)? has"):
        deep.load(tmp_path, "Taxi", network=torch.nn.Linear)
    loaded = deep.load(tmp_path, network=torch.nn.Linear)
    assert same_weights(loaded, agent)
    report = deep.check(loaded, lake)
    assert report.rmse == deep.check(agent).rmse
    assert "Halved is not saved" in str(report)


def test_loading_imports_no_module_that_a_stored_id_names(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "planted", raising=False)
    deep.train("a2c", "FrozenLake-v1", 20, out=tmp_path, **small("a2c"))
    for stored, found in ("planted:Other-v0", False), ("planted:FrozenLake-v1", True):
        edit_description(tmp_path, lambda saved, stored=stored: saved["env"].update(id=stored, name=stored))
        assert (deep.load(tmp_path).task is not None) == found
        assert "planted" not in sys.modules
    gym.make("planted:FrozenLake-v1")
    assert "planted" in sys.modules


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved.pop("agent"), "missing required field `agent`"),
        (lambda saved: saved["options"].update(recipe="os:system"), "no option 'recipe'"),
        (lambda saved: saved["options"].update(hidden=[9]), "do not fit"),
        (lambda saved: saved["action_space"].update(n=-1), "cannot use"),
    ],
)
def test_a_damaged_description_is_refused(tmp_path, change, message):
    deep.train("a2c", "FrozenLake-v1", 20, out=tmp_path, **small("a2c"))
    edit_description(tmp_path, change)
    with pytest.raises(ValueError, match=message):
        deep.load(tmp_path)


def test_nothing_is_overwritten_unasked(tmp_path):
    first, second = (deep.train("a2c", "FrozenLake-v1", 20, seed=seed, **small("a2c")) for seed in (0, 1))
    first.save(tmp_path / "run")
    with pytest.raises(ValueError, match="already holds a run"):
        second.save(tmp_path / "run")
    with pytest.raises(ValueError, match="already holds a run"):
        deep.train("a2c", "FrozenLake-v1", out=tmp_path / "run")
    with pytest.raises(ValueError, match="no optimiser"):
        deep.train("a2c", "FrozenLake-v1", out=tmp_path / "run", resume=True)
    with pytest.raises(ValueError, match="lr must be"):
        deep.train("a2c", "FrozenLake-v1", out=tmp_path / "run", overwrite=True, lr=-1)
    assert same_weights(deep.load(tmp_path / "run"), first)
    second.save(tmp_path / "run", overwrite=True)
    assert same_weights(deep.load(tmp_path / "run"), second)
    (tmp_path / "config.json").write_text('"mine"')
    with pytest.raises(ValueError, match=r"has a config\.json"):
        deep.train("a2c", "FrozenLake-v1", out=tmp_path, resume=True)
    assert json.loads((tmp_path / "config.json").read_text()) == "mine"
    with pytest.raises(ValueError, match=r"holds no run.* such as .*run$"):
        deep.load(tmp_path)
