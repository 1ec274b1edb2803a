import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import torch

import deep
from deep.envs import processes
from deep.envs.processes import WorkerError
from deep.learners.value_learner import ValueLearner
from deep.training import start
from tests.support.toy_envs import Counter

FORKS = processes.start_method() == "fork"


def weights(agent):
    return torch.cat([parameter.detach().ravel() for parameter in agent.networks.parameters()])


@pytest.fixture(autouse=True)
def no_children_are_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize("name", ["a2c", "reinforce"])
def test_synchronous_workers_change_nothing_even_across_a_restore(name):
    with start(name, "CartPole-v1", workers=3) as run:
        list(run.advance(300))
        saved = run.state_dict()
    with start(name, "CartPole-v1", workers=2) as run:
        run.load_state_dict(saved)
        list(run.advance(600))
    assert torch.equal(weights(run.agent), weights(deep.train(name, "CartPole-v1", steps=600)))


def test_workers_can_be_spawned_with_an_environment_that_is_a_lambda(monkeypatch):
    monkeypatch.setattr(processes, "start_method", lambda: "spawn")
    assert deep.train("a3c", lambda: Counter(5), steps=10, workers=1).updates == 1


@pytest.mark.parametrize(("name", "lag"), [("a3c", 0), ("async-ac", 0.5)])
def test_the_lag_of_a_lone_worker(name, lag):
    """A3C's waits for its update. The other works on meanwhile, so one delivery in two is an update old."""
    with start(name, Counter, workers=1, n_envs=2, rollout=8) as run:
        assert [report.metrics["policy_lag"] for report in run.advance(192, every=64)][1:] == [lag, lag]
        assert "timing" in run.inexact


def test_the_lag_counts_the_updates_of_other_workers():
    with start("a3c", Counter, workers=3, n_envs=1, rollout=1) as run:
        team = run.parts["collector"]
        team.start("gradients")
        assert len({process.pid for process in team.workers.processes} - {os.getpid()}) == 3
        for _ in range(3):
            team.receive()
            run.agent.updates += 1
        assert team.metrics()["policy_lag"] == (0 + 1 + 2) / 3


@pytest.mark.skipif(not FORKS, reason="the workers must inherit the planted gradient")
def test_three_a3c_steps_of_unit_gradients_move_a_weight_by_three(monkeypatch):
    # The gradient of this loss is 1 for the actor's last bias, and comes through the worker's own autograd.
    def unit_loss(self, *_):
        return {"actor": self.networks.actor.biases[-1].sum()}

    monkeypatch.setattr(ValueLearner, "losses", unit_loss)
    agent = deep.train("a3c", Counter, steps=3, n_envs=1, rollout=1, optimiser="sgd", lr=1)
    assert agent.networks.actor.biases[-1].tolist() == [-3, -3]


def test_workers_draw_their_own_numbers_from_the_global_generator():
    def noisy(step, outcome):
        outcome[1] = np.random.rand()  # noqa: NPY002

    def rewards():
        with start("a2c", lambda: Counter(spoil=noisy), workers=2, n_envs=2) as run:
            return run.parts["collector"].rollout(5).rewards

    first = rewards()
    assert len(np.unique(first)) == 10
    np.testing.assert_array_equal(rewards(), first)


def crash(step, outcome):
    if step == 20:
        raise KeyError("the engine broke")


def vanish(step, outcome):
    if step == 20:
        os._exit(7)


def poison(step, outcome):
    if step == 20:
        outcome[1] = float("nan")


@pytest.mark.parametrize("name", ["a2c", "async-ac", "a3c"])
@pytest.mark.parametrize(
    ("spoil", "kind", "message"),
    [
        (crash, WorkerError, "KeyError: 'the engine broke'"),
        (vanish, WorkerError, "died with exit code 7"),
        (poison, ValueError, "step 20: the reward is nan"),
    ],
)
def test_a_failed_worker_fails_the_run_with_its_error(name, spoil, kind, message):
    with pytest.raises(kind, match=rf"worker \d.*{message}"):
        deep.train(name, lambda: Counter(spoil=spoil), steps=10**6, workers=2)


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_no_worker_outlives_a_stopped_run(how):
    code = (
        "import signal; from deep.training.trainer import start\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "with start('a3c', 'CartPole-v1') as run:\n"
        "    for _ in run.advance(10**9): print(flush=True)\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], start_new_session=True, text=True, **pipes) as run:
        try:
            assert run.stdout.readline() == "\n"
            if how == "kill":
                run.kill()
            else:
                os.killpg(run.pid, signal.SIGINT)
            errors = run.communicate(timeout=60)[1]  # Every worker holds these pipes open while it lives.
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
            raise
    assert errors.count("KeyboardInterrupt") == (how == "ctrl-c")
