"""Tiny sweeps, and an environment that logs its runs and comes to grief on cue."""

import csv
import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

SMALL = {"hidden": [4], "n_envs": 1, "rollout": 8}


def tiny(**keys):
    options = SMALL | keys.pop("options", {})
    return {"agents": "a2c", "envs": "CartPole-v1", "seeds": 2, "steps": 48, "options": options} | keys


class Logged(gym.Env):
    """Logs the pid of each process that trains on it. The `at`th run to begin meets `fate`."""

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, log, fate=None, at=0):
        self.log, self.fate, self.at, self.time = Path(log), fate, at, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed == 0:  # The sweep is only trying it.
            self.time = 4
            self.log.touch()
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        if self.time == 1:
            with self.log.open("a") as file:
                print(os.getpid(), file=file, flush=True)
                place = file.tell()
            if self.log.read_bytes()[:place].count(b"\n") == self.at:
                self.meet_fate()
        # The global generator, which the runs before this one have used.
        return np.zeros(1, np.float32), action + np.random.rand(), self.time % 4 == 0, False, {}  # noqa: NPY002

    def meet_fate(self):
        if self.fate == "raise":
            raise RuntimeError("=the simulator\nbroke")
        if self.fate == "interrupt":
            raise KeyboardInterrupt
        if self.fate == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(600)


def pids(log):
    return list(map(int, log.read_text().split())) if log.exists() else []


def figures(results):
    return [(row["seed"], row["status"], row["return"], row["j"], row["critic_rmse"]) for row in results.rows]


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_left(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def blank_plots(monkeypatch):
    """Drawing takes longer than these sweeps do."""
    monkeypatch.setattr("deep.sweeps.sweep_results.SweepResults.plot", lambda _, path: path.touch())
