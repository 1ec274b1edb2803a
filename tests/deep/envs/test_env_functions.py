from functools import partial

import pytest

import deep
from mdp_lab.cli.main import main
from tests.support.runs import blank_curves  # noqa: F401

pytestmark = pytest.mark.usefixtures("blank_curves")

CODE = """
import gymnasium as gym

class Pay(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, wage=1.0, taxed=False):
        self.wage = wage

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, self.wage, True, False, {}
"""


@pytest.fixture
def pay():
    exec(CODE, names := {})
    return names["Pay"]


def test_a_class_in_a_file_takes_options_and_keeps_them_on_resuming(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "paying.py").write_text(CODE)
    command = ["train", "a2c", "paying.py:Pay", "--out", "run"]
    assert main([*command, "--steps", "512", "-o", "wage=7"]) == 0
    assert main([*command, "--steps", "1024", "--resume"]) == 0
    assert [row["return"] for row in deep.load("run").history] == [7, 7]
    assert main([*command, "--steps", "2048", "--resume", "-o", "wage=8"]) == 2


def test_saved_options_go_only_to_the_function_that_took_them(pay, tmp_path):
    deep.train("a2c", pay, 1, env_options={"wage": 7}, out=tmp_path)
    assert deep.load(tmp_path, pay).task.make().wage == 7
    assert deep.load(tmp_path, partial(pay, wage=3)).task.make().wage == 3


@pytest.mark.parametrize(
    ("options", "message"), [({"wages": 1}, "did you mean 'wage'"), ({"taxed": "no"}, "true or false")]
)
def test_a_wrong_option_is_named(pay, options, message):
    with pytest.raises(ValueError, match=message):
        deep.train("a2c", pay, 1, env_options=options)
