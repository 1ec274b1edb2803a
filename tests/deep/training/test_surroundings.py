"""Training under the caller's settings, and on a machine that is not kind to it."""

import errno
import os
import signal
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest
import torch

import deep
from deep.envs import processes
from deep.envs.global_generators import borrowed
from mdp_lab.reporting.atomic import replacing
from tests.support.runs import blank_curves, same_weights, small  # noqa: F401
from tests.support.toy_envs import Counter

pytestmark = pytest.mark.usefixtures("blank_curves")


@contextmanager
def setting(change, unusual, usual):
    change(unusual)
    try:
        yield
    finally:
        change(usual)


MODES = {
    "anomaly": partial(setting, torch.autograd.set_detect_anomaly, True, False),
    "device": partial(setting, torch.set_default_device, "meta", None),
    "device block": partial(torch.device, "meta"),
    "dtype": partial(setting, torch.set_default_dtype, torch.float64, torch.float32),
    "deterministic": partial(setting, torch.use_deterministic_algorithms, True, False),
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "autocast": partial(torch.autocast, "cpu"),
}


def modes_now():
    return (
        torch.get_default_device(),
        torch.get_default_dtype(),
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("cpu"),
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("name", "env", "options"),
    [
        ("sac", "Pendulum-v1", small("sac")),
        ("a2c", "chain", {"rollout": 4, "n_envs": 2, "network": torch.nn.Linear}),
    ],
)
def test_torchs_modes_change_nothing_and_stay(mode, name, env, options, tmp_path):
    usual = deep.train(name, env, 44, tape=mode != "anomaly", **options)  # That mode needs ordinary torch.
    with MODES[mode]():
        before = modes_now()
        deep.train(name, env, 44, out=tmp_path, **options)
        loaded = deep.load(tmp_path, network=options.get("network"))
        assert modes_now() == before
    assert same_weights(loaded, usual)


def test_cudas_generators_are_seeded_and_put_back(monkeypatch):
    stand_in = torch.Generator().manual_seed(1)
    monkeypatch.setattr(torch.cuda, "default_generators", (stand_in,))
    before = stand_in.get_state()
    with borrowed(5):
        assert torch.rand(1, generator=stand_in) == torch.rand(1, generator=torch.Generator().manual_seed(5))
    assert torch.equal(stand_in.get_state(), before)


def test_a_running_tensorboard_follows_a_resumed_run(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.plugin_event_accumulator")

    def shown(reader):
        return [event.step for event in reader.Reload().Tensors("updates")]

    train = partial(
        deep.train, "a2c", "CartPole-v1", out=tmp_path, resume=True, checkpoint_every=20, **small("a2c")
    )
    running = events.EventAccumulator(str(tmp_path))
    for steps in 40, 80, 120:
        train(steps)
        assert shown(running) == shown(events.EventAccumulator(str(tmp_path))) == [*range(20, steps + 1, 20)]


def test_a_full_disk_is_one_message_and_spares_the_checkpoint(cli, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    agent = deep.train("a2c", "CartPole-v1", 20, out=tmp_path, **small("a2c"))
    monkeypatch.setattr(os, "fsync", full)
    status, _, err = cli("train", "a2c", "CartPole-v1", "--steps", 40, "--out", tmp_path, "--resume")
    assert status == 2
    assert err == f"error: cannot write {tmp_path / 'checkpoint.safetensors'}: {os.strerror(errno.ENOSPC)}\n"
    assert same_weights(deep.load(tmp_path), agent)


def test_on_windows_a_writer_waits_for_a_reader(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(errno.EACCES, "in use")] * 2, Path.replace

    def blocked(scratch, target):
        if refusals:
            raise refusals.pop()
        replace(scratch, target)

    with monkeypatch.context() as patch, replacing(tmp_path / "file") as scratch:
        scratch.write_text("new")
        patch.setattr(Path, "replace", blocked)
        patch.setattr(sys, "platform", "win32")
    assert (tmp_path / "file").read_text() == "new"


def doomed():
    return Counter(spoil=lambda *_: os.kill(os.getpid(), signal.SIGKILL))


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_worker_is_one_message(cli, tmp_path):
    status, _, err = cli("train", "a3c", f"{__name__}:doomed", "--workers", 1, "--out", tmp_path)
    assert status == 2
    assert "error: worker 0 died with exit code -9 (Killed" in err


@pytest.mark.parametrize("text", ["GAE:0.9", "gea:0.9", "VTrace:0.9:1:inf", "n-step:5"])
def test_a_misspelt_estimator_is_not_taken_for_a_module(cli, tmp_path, text):
    status, _, err = cli("train", "a2c", "chain", "--steps", 1, "--advantage", text, "--out", tmp_path)
    assert "import" not in err
    assert status == 0 or "gae[:LAM" in err


def test_spawned_workers_know_the_ids_that_a_script_registered(monkeypatch):
    class Local(Counter):
        pass

    monkeypatch.setattr(processes, "start_method", lambda: "spawn")
    monkeypatch.setattr(sys.modules["__main__"], "Local", Local, raising=False)
    for name, maker in ("Inner-v0", "__main__:Local"), ("Outer-v0", lambda: gym.make("Inner-v0")):
        monkeypatch.setitem(gym.registry, name, gym.envs.registration.EnvSpec(name, maker))
    assert deep.train("a2c", "Outer-v0", 6, n_envs=1, rollout=6, workers=1).history[-1]["return"] == 3


@pytest.mark.parametrize(
    "held", [torch.eye(3).to_sparse(), torch.ones(3).bfloat16(), torch.ones(3, device="meta")]
)
def test_an_environment_may_hold_a_tensor_that_no_array_can(held, tmp_path):
    def make():
        env = gym.make("CartPole-v1")
        env.unwrapped.held = held.clone()
        return env

    holding = deep.train("a2c", make, 40, out=tmp_path, **small("a2c"))
    assert same_weights(holding, deep.train("a2c", "CartPole-v1", 40, **small("a2c")))
