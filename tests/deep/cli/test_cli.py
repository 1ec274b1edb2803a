import json
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import deep
from deep.configs import CONFIGS
from tests.support.runs import blank_curves, same_weights  # noqa: F401

SMALL = "--n-envs", 2, "--rollout", 10
OWN_CODE = """
import gymnasium as gym, mdp_lab as ml, torch

def lake():
    print("chatter")
    return gym.make("FrozenLake-v1", is_slippery=False)

def linear(inputs, outputs):
    return torch.nn.Linear(inputs, outputs)

class Halved(ml.Estimator):
    def rest(self, step):
        return step.reward + step.gamma * step.next_value - step.value, step.gamma / 2

gym.register("Own-v0", lake)
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_advice_can_be_pasted_into_a_terminal(cli):
    options = deep.check(deep.train("ppo", "FrozenLake8x8-v1", 1, out="first")).diagnosis.options
    flags = shlex.split(cli("check", "first").out.rpartition("mdp-lab train:")[2])
    assert cli("train", "ppo", "FrozenLake8x8-v1", "--steps", 1, "--out", "second", *flags)[0] == 0
    assert options["hidden"] == ()
    assert options.items() <= vars(deep.load("second").config).items()


def test_train_resume_and_check(cli):
    arguments = (
        "--steps",
        40,
        "--seed",
        2,
        "--hidden",
        "8,4",
        "--no-normalise-advantages",
        "-o",
        "is_slippery=false",
    )
    status, out, err = cli("train", "ppo", "FrozenLake-v1", *arguments, *SMALL)
    assert (status, "40/40" in err) == (0, True)
    assert out.endswith("mdp-lab check runs/ppo-FrozenLake-v1-1\n")
    folder = Path("runs/ppo-FrozenLake-v1-1")
    assert (folder / "curve.png").read_bytes().startswith(b"\x89PNG")
    resumed = cli("train", "ppo", "FrozenLake-v1", "--out", folder, "--resume", "--steps", 80, "--json")
    assert json.loads(resumed.out)["steps"] == 80
    options = {"hidden": (8, 4), "normalise_advantages": False, "n_envs": 2, "rollout": 10}
    direct = deep.train("ppo", "FrozenLake-v1", 80, seed=2, env_options={"is_slippery": False}, **options)
    assert same_weights(deep.load(folder), direct)
    assert cli("check", folder).out.startswith(f"ppo after 80 steps\n{deep.check(direct)}\n")
    data = json.loads(cli("check", folder, "--json", "--plot", "check.png").out)
    assert data["optimal_j"] == pytest.approx(0.99**5)
    assert Path("check.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("blank_curves")
def test_a_model_keeps_its_own_gamma_and_each_run_gets_a_folder(cli):
    for number, given, gamma in (1, (), 0.9), (2, ("--gamma", 0.99), 0.99):
        assert cli("train", "a2c", "forest", "--steps", 20, *SMALL, *given).status == 0
        assert json.loads(cli("check", f"runs/a2c-forest-{number}", "--json").out)["gamma"] == gamma


@pytest.mark.usefixtures("blank_curves")
def test_an_interrupted_run_says_how_to_go_on(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("deep.runs.metrics.MetricsLog.write", interrupt)
        status, _, err = cli("train", "a2c", "forest", "--steps", 20, *SMALL)
    assert status == 130
    advice = err.partition("to go on, add: ")[2].splitlines()[0].split()
    assert json.loads(cli("train", "a2c", "forest", *advice, "--json").out)["steps"] == 20


@pytest.mark.usefixtures("blank_curves")
def test_own_environment_network_and_estimator(cli, monkeypatch):
    Path("own.py").write_text(OWN_CODE)
    monkeypatch.delitem(sys.modules, "own", raising=False)
    assert cli("train", "a2c", "own:Own-v0", "--steps", 20, *SMALL).status == 0
    own = "--network", "own:linear", "--out", "run", "--steps", 40, *SMALL
    assert json.loads(cli("train", "a2c", "own:lake", "--advantage", "own:Halved", *own, "--json").out)
    loaded = deep.load("run", network=sys.modules["own"].linear)
    module = sys.modules["own"]
    direct = deep.train("a2c", module.lake, 40, network=module.linear, lam=0.5, n_envs=2, rollout=10)
    assert loaded.values() == pytest.approx(direct.values(), abs=1e-6)
    assert "--env" in cli("check", "run", "--network", "own:linear").err
    assert "optimal 0.951" in cli("check", "run", "--network", "own:linear", "--env", "own:lake").out
    del deep.envs.tasks.gym.registry["Own-v0"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "the agents are reinforce"),
        ("train pop CartPole-v1 --steps 5", "unknown agent 'pop'; the agents are"),
        ("train ppo CartPole-v1 --buffer 5", "ppo does not take '--buffer'; its options are --steps"),
        ("train ppo Nowhere-v0", "a Gymnasium id, a zoo name"),
        ("train ppo CartPole-v1 --gamma 1.5", "gamma must be"),
        ("train ppo CartPole-v1 --steps 0", "steps must be"),
        ("train ppo CartPole-v1 --check-every 0", "check_every must be"),
        ("train ppo CartPole-v1 --hidden wide", "such as 64 64"),
        ("train ppo CartPole-v1 -o wind=1", "cannot make CartPole-v1, wind=1"),
        ("train ppo CartPole-v1 --resume", "--resume needs --out"),
        ("train ppo CartPole-v1 --advantage nowhere:Mine", "cannot import nowhere:Mine"),
        ("train dqn Pendulum-v1 --steps 1 --out run", "Discrete"),
        ("check nowhere", "there is no such folder"),
        ("check .", "has no checkpoint.safetensors"),
    ],
)
def test_bad_input_is_one_message_and_leaves_nothing(cli, arguments, message):
    status, out, err = cli(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not list(Path().iterdir())


def test_help_explains_every_option_and_imports_nothing_heavy():
    script = """
import os, sys
from deep.configs import CONFIGS
from deep.cli.agent_options import option_help
from dataclasses import fields
from mdp_lab.cli.main import main
assert all(option_help(config, field.name) for config in CONFIGS.values() for field in fields(config))
assert not any(main([*words, "--help"]) for words in (["check"], ["train"], ["train", "sac"]))
assert not {"torch", "numpy", "scipy", "gymnasium"} & set(sys.modules)
"""
    out = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert all(f"--{field.name.replace('_', '-')}" in out for field in fields(CONFIGS["sac"]))
    assert "--epochs" not in out


def test_a_models_options_go_with_its_name_only(cli):
    assert cli("train", "a2c", "forest", "-o", "states=5", "--steps", 20, "--out", "run", *SMALL)[0] == 0
    assert cli("train", "a2c", "forest", "--steps", 40, "--out", "run", "--resume")[0] == 0
    assert deep.load("run", "forest").task.mdp.n_states == 5
    assert (
        "the environment was 'forest', not 'baird'"
        in cli("train", "a2c", "baird", "--out", "run", "--resume")[2]
    )


def test_the_check_that_is_offered_works_for_own_code(cli):
    Path("own.py").write_text(OWN_CODE.partition("gym.register")[0])
    out = cli("train", "a2c", "own.py:lake", "--network", "own.py:linear", "--steps", 20, *SMALL)[1]
    assert cli(*shlex.split(out.partition("check it with: mdp-lab")[2]))[0] == 0
