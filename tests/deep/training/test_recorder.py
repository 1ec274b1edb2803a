"""Resuming, locking, and what a run's folder holds."""

import json
import random
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import deep
import mdp_lab as ml
from deep.configs import CONFIGS
from deep.training.recorder import InexactResume
from tests.support.runs import ASYNCHRONOUS, CONTINUOUS, blank_curves, same_weights, small  # noqa: F401

pytestmark = pytest.mark.usefixtures("blank_curves")


def rows(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def copy_at_each_rename(monkeypatch, folder):
    """What a kill would leave just before, and just after, each file is put in place."""
    copies, rename = [], Path.replace

    def renaming(scratch, target):
        for act in (lambda: None), (lambda: rename(scratch, target)):
            act()
            copies.append(shutil.copytree(folder, folder.with_name(f"killed-{len(copies)}")))

    monkeypatch.setattr(Path, "replace", renaming)
    return copies


@pytest.mark.filterwarnings("error::deep.training.recorder.InexactResume")
@pytest.mark.parametrize("name", [name for name in CONFIGS if name not in ASYNCHRONOUS])
def test_every_agent_resumes_bit_for_bit(name, tmp_path, monkeypatch):
    env = "Pendulum-v1" if name in CONTINUOUS else "CartPole-v1"
    options = small(name) | {"time_limit": 17, "normalise_observations": True, "normalise_rewards": True}
    with monkeypatch.context() as patch:
        copies = copy_at_each_rename(patch, tmp_path / "run")
        unbroken = deep.train(name, env, 200, seed=1, out=tmp_path / "run", checkpoint_every=100, **options)
    killed = next(copy for copy in copies[1:] if deep.load(copy).steps > 0)
    assert not same_weights(deep.load(killed), unbroken)
    resumed = deep.train(name, env, out=killed, resume=True)
    assert same_weights(resumed, unbroken)
    assert resumed.history == unbroken.history == rows(killed)


def test_a_run_killed_at_any_moment_resumes(tmp_path, monkeypatch):
    arguments = "a2c", ml.zoo.random_model(termination=0.1), 80
    options = small("a2c") | {"checkpoint_every": 40, "anneal": True}
    with monkeypatch.context() as patch:
        copies = copy_at_each_rename(patch, tmp_path / "run")
        unbroken = deep.train(*arguments, out=tmp_path / "run", **options)
    assert len(copies) >= 16
    for killed in copies:
        if (killed / "metrics.jsonl").exists():
            with (killed / "metrics.jsonl").open("a") as log:
                log.write('{"steps": 9')
        assert same_weights(deep.train(*arguments, out=killed, resume=True, **options), unbroken)
        assert rows(killed) == unbroken.history
        names = {name.removesuffix(".000001") for name in contents(killed)}  # A resume's own events.
        assert names == contents(tmp_path / "run").keys()


def test_a_second_process_is_locked_out_until_the_first_is_killed(tmp_path):
    script = """
import sys, deep.runs.metrics
def wait(log, row):
    if row["steps"] == 60:
        print("waiting", flush=True)
        sys.stdin.read()
deep.runs.metrics.MetricsLog.write = wait
deep.train("a2c", "CartPole-v1", 100, out=sys.argv[1], checkpoint_every=20, n_envs=2, rollout=10)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as first:
        assert first.stdout.readline() == b"waiting\n"
        for flag in "resume", "overwrite":
            with pytest.raises(ValueError, match="being written by another run"):
                deep.train("a2c", "CartPole-v1", out=tmp_path, **{flag: True})
        assert deep.load(tmp_path).steps == 40
        first.send_signal(signal.SIGKILL)
    resumed = deep.train("a2c", "CartPole-v1", out=tmp_path, resume=True)
    assert same_weights(resumed, deep.train("a2c", "CartPole-v1", 100, n_envs=2, rollout=10))


def test_a_finished_run_is_left_alone_or_extended(tmp_path):
    deep.train("ppo", "FrozenLake-v1", 60, out=tmp_path, **small("ppo"))
    before = contents(tmp_path)
    assert deep.train("ppo", "FrozenLake-v1", out=tmp_path, resume=True).steps == 60
    for change, message in [
        ({"agent": "a2c"}, "the run is of ppo"),
        ({"env": "FrozenLake8x8-v1"}, "the environment was 'FrozenLake-v1'"),
        ({"env_options": {"is_slippery": False}}, "env_options was {}"),
        ({"seed": 1}, "seed was 0, not 1"),
        ({"lr": 0.5}, "lr was .*, not 0.5"),
        ({"steps": 20}, "has had 60 already"),
        ({"overwrite": True}, "exclude each other"),
    ]:
        with pytest.raises(ValueError, match=message):
            deep.train(**{"agent": "ppo", "env": "FrozenLake-v1", "out": tmp_path, "resume": True} | change)
    assert contents(tmp_path) == before
    longer = deep.train("ppo", "FrozenLake-v1", 120, out=tmp_path, resume=True)
    assert same_weights(longer, deep.train("ppo", "FrozenLake-v1", 120, **small("ppo")))


def test_an_inexact_resume_says_so(tmp_path):
    def opaque():
        env = gym.make("CartPole-v1")
        env.unwrapped.engine = threading.local()
        return env

    deep.train("a2c", opaque, 40, out=tmp_path, **small("a2c"))
    with pytest.warns(InexactResume, match="from step 40 on, this run is not bit-identical"):
        assert deep.train("a2c", opaque, 80, out=tmp_path, resume=True).steps == 80
    (resumption,) = json.loads((tmp_path / "config.json").read_text())["resumed"]
    assert resumption["step"] == 40
    assert "CartPole-v1" in resumption["inexact"]


def test_an_environment_on_the_global_generator_resumes_and_is_checked_unchanged(tmp_path):
    class Noisy(gym.RewardWrapper):
        def reward(self, reward):
            return random.random()

    def train(steps, global_seed, **options):
        random.seed(global_seed)
        return deep.train("a2c", lambda: Noisy(gym.make("FrozenLake-v1")), steps, **options, **small("a2c"))

    train(40, 0, out=tmp_path, check_every=20)
    assert same_weights(train(80, 1, out=tmp_path, resume=True), train(80, 0))
    assert not same_weights(train(80, 1), train(80, 0))


def test_the_folder_holds_config_versions_and_metrics(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    treadmill = ml.MDP.from_outcomes([0], [0], [0], 1.0, 2, gamma=0.9)
    options = small("a2c") | {"time_limit": 5, "check_every": 40}
    deep.train("a2c", treadmill, 40, out=tmp_path, **options)
    deep.train("a2c", treadmill, 80, out=tmp_path, resume=True)
    config = json.loads((tmp_path / "config.json").read_text())
    assert (config["version"], config["steps"], config["options"]["gamma"]) == (2, 80, 0.9)
    assert config["versions"]["numpy"] == np.__version__
    logged = [
        (row["steps"], row.get("episodes"), row.get("return"), row.get("length")) for row in rows(tmp_path)
    ]
    assert logged == [(0, None, None, None), (40, 8, 10, 5), (80, 8, 10, 5)]
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("j")
    assert [(event.step, event.value) for event in events] == [(0, 20), (40, 20), (80, 20)]
