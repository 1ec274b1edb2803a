"""What release 0.1.0 trained and saved. Weights are compared to rounding, which differs by processor."""

import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import deep
import mdp_lab as ml
from tests.released.settings import RUNS, SAVED_STEPS, SEEDED, SEEDED_STEPS, SWEEP
from tests.support.runs import blank_curves, weights  # noqa: F401
from tests.support.sweeps import blank_plots, read_table  # noqa: F401

SAVED = Path(__file__).with_name("saved")


def assert_as_recorded(found, name):
    with np.load(SAVED / "weights.npz") as recorded:
        np.testing.assert_allclose(found, recorded[name], rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("case", SEEDED)
def test_a_seed_gives_the_same_weights(case):
    name, env, options = SEEDED[case]
    assert_as_recorded(weights(deep.train(name, env, SEEDED_STEPS, seed=3, **options)), case)


def test_the_model_file_opens():
    lake = ml.load(SAVED / "model.json")
    fresh = ml.from_gym("FrozenLake-v1")  # Gymnasium's releases round a third differently.
    np.testing.assert_allclose(lake.probability, fresh.probability, rtol=1e-15)
    assert replace(lake, probability=fresh.probability).same_as(fresh)
    assert ml.optimal(lake).j == pytest.approx(0.54202593)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_and_acts_alike(name):
    agent = deep.load(SAVED / name)
    seen = np.linspace(-1, 1, 5 * agent.observations.size, dtype=np.float32).reshape(5, -1)
    assert_as_recorded([agent.act(one, deterministic=True) for one in seen], f"{name} actions")
    critic = agent.values(seen) if name == "ppo" else agent.q_values(seen, np.zeros((5, 1)))
    assert_as_recorded(critic, f"{name} critic")


def test_a_run_gets_the_check_that_it_logged():
    """It came from: mdp-lab train a2c FrozenLake-v1 --steps 5000 --hidden 4 --lr 0.03 --check-every 5000."""
    agent = deep.load(SAVED / "a2c")
    report, logged = deep.check(agent), agent.history[-1]
    assert (report.j, report.rmse) == pytest.approx((logged["j"], logged["critic_rmse"]), rel=1e-4)
    assert report.j != pytest.approx(agent.history[0]["j"], rel=0.1)


@pytest.mark.usefixtures("blank_curves")
@pytest.mark.filterwarnings("ignore:.*went from")  # The versions of the libraries.
@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_as_if_it_had_not_stopped(name, tmp_path):
    folder = shutil.copytree(SAVED / name, tmp_path / name)
    agent = deep.train(name, RUNS[name][0], 2 * SAVED_STEPS, out=folder, resume=True)
    assert_as_recorded(weights(agent), f"{name} resumed")


@pytest.mark.usefixtures("blank_plots")
def test_a_sweep_is_reused(tmp_path):
    folder = shutil.copytree(SAVED / "sweep", tmp_path / "sweep")
    reused = deep.sweep(SWEEP, out=folder, jobs=0).reused
    # The forest's runs come first. The others name CartPole by its source, which another release may change.
    assert reused in ((4,) if gym.__version__.startswith("1.4.") else (2, 4))
    before, after = (read_table(place / "results.csv")[:reused] for place in (SAVED / "sweep", folder))
    assert [{key: new[key] for key in old} for old, new in zip(before, after, strict=True)] == before
