import json

import pytest

import mdp_lab as ml
from tests.support import own_simulators


def test_a_class_in_a_file_is_solved_and_saved(cli, tmp_path):
    (tmp_path / "cell.py").write_text("def cell(env):\n    return env.x\n")
    options = "-o", "length=5", "-o", f"state={tmp_path}/cell.py:cell", "--save", str(tmp_path / "walk.json")
    status, out, _ = cli("solve", f"{own_simulators.__file__}:CountingWalk", "--simulate", "--json", *options)
    best = pytest.approx(own_simulators.walk_value(0.99, length=5))
    assert (status, json.loads(out)["j"], ml.optimal(ml.load(tmp_path / "walk.json")).j) == (0, best, best)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["MountainCar-v0"], "--simulate"),
        (["walk.py:Walk"], "--simulate"),
        (["CartPole-v1", "--simulate"], "continuous"),
        ([f"{own_simulators.__file__}:Walk", "--simulate", "-o", "size=3"], "size"),
    ],
)
def test_errors_say_what_to_do(cli, arguments, words):
    status, _, err = cli("solve", *arguments)
    assert (status, words in err) == (2, True)
