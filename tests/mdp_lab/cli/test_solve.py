import json
import subprocess
import sys

import numpy as np
import pytest

import mdp_lab as ml
from mdp_lab.cli.inputs import parse_options, read_critic


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def solve(cli):
    def run(*arguments):
        status, out, err = cli("solve", *arguments, "--json")
        assert (status, err) == (0, "")
        return json.loads(out)

    return run


def test_the_lake_is_labelled_and_loads_nothing_heavy():
    program = (
        "import sys; from mdp_lab.cli.main import main; main(['solve', 'FrozenLake-v1']);"
        "print({'numba', 'matplotlib', 'torch', 'sympy'} & set(sys.modules))"
    )
    out = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    for text in (
        "gamma 0.99",
        "optimal policy, no time limit",
        "J 0.54202593",
        "S F F F     < ^ ^ ^",
        "Q left",
    ):
        assert text in out
    assert out.endswith("set()\n")


def test_gamma_horizon_options_and_variance(solve):
    timed = solve("FrozenLake-v1", "--gamma", 1, "--horizon", 100, "--variance")
    assert (timed["horizon"], timed["j"]) == (100, pytest.approx(0.74419029))
    assert timed["return_variance"]["start"] == pytest.approx(timed["j"] * (1 - timed["j"]))
    assert solve("FrozenLake-v1", "-o", "is_slippery=False")["j"] == pytest.approx(0.99**5)
    assert solve("gridworld", "--option", "map=S.G", "-o", "gamma=1/2")["j"] == pytest.approx(0.5)


def test_soft_values(solve):
    # One state, where staying pays 0 and a lap pays 1.
    soft = solve("cycle", "-o", "states=1", "--gamma", 0.5, "--temperature", 1)
    assert soft["j"] == pytest.approx(2 * np.log(1 + np.e))


def test_policies_from_files_by_index_or_name(solve, tmp_path):
    (tmp_path / "named.json").write_text(
        '\ufeff{"s4": "rest", "s1": "rest", "s2": 0, "s3": {"rest": 1}}', "utf-8"
    )
    np.save("actions.npy", np.zeros(4, dtype=np.int8))
    np.save("table.npy", np.asfortranarray([[1, 0]] * 4, dtype=">f4"))
    for name in "named.json", "actions.npy", "table.npy":
        assert solve("death-state", "--policy", name)["v"] == pytest.approx([0, 1, 2, 3])


def test_critics_from_words_and_files(tmp_path):
    mdp = ml.zoo.forest()
    (tmp_path / "critic.json").write_text("[1, 2, 3]")
    assert read_critic(mdp, "critic.json").tolist() == [1, 2, 3]
    assert read_critic(mdp, "zero").tolist() == [0, 0, 0]
    assert read_critic(mdp, "optimal")[0] == pytest.approx(26.244)
    assert read_critic(mdp, "exact", [1, 1, 1]) == pytest.approx([0, 1, 2])


def test_pictures_and_the_model_are_written(solve, tmp_path):
    first = solve("forest", "--plot", "v.png", "--graph", "g.pdf", "--save", "forest.json")
    assert (tmp_path / "v.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "g.pdf").read_bytes().startswith(b"%PDF")
    assert solve("forest.json") == first


def test_a_large_model_does_not_flood_the_terminal(cli):
    out = cli("solve", "random-model", "-o", "states=200", "-o", "actions=30", "--variance").out
    assert len(out.splitlines()) < 32
    assert max(map(len, out.splitlines())) < 110
    assert "180 more states" in out
    assert "stake 50" in cli("solve", "gambler", "--state", 50).out


@pytest.mark.parametrize(("width", "tables"), [(80, 2), (120, 1)])
def test_a_narrow_terminal_gets_advantages_in_a_second_table(cli, monkeypatch, width, tables):
    monkeypatch.setenv("COLUMNS", str(width))
    lines = cli("solve", "jump-grid").out.splitlines()
    assert sum(line.startswith("state") for line in lines) == tables
    assert max(map(len, lines)) <= width


def test_names_reach_the_terminal_as_text(cli):
    name = "[red]\x1b[2J"
    ml.save(ml.MDP.from_outcomes([name], [name], [name], 1, 1, name=name), "odd.json")
    for extra in (), ("--state", 0):
        out = cli("solve", "odd.json", *extra).out
        assert "\x1b" not in out
        assert out.count(r"[red]\x1b[2J") >= 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["FrozenLak-v1"], "did you mean 'FrozenLake-v1'"),
        (["absent.json"], "absent.json"),
        (["CartPole-v1"], "no transition table"),
        (["forest", "--gamma", "1.5"], "gamma"),
        (["forest", "--gamma", "0.5", "-o", "gamma=0.6"], "twice"),
        (["forest", "-o", "states"], "KEY=VALUE"),
        (["forest", "-o", "model=1"], "no option 'model'"),
        (["FrozenLake-v1", "-o", "env=1"], "env=1"),
        (["forest", "--horizon", "0"], "horizon"),
        (["forest", "--state", "9"], "no state 9"),
        (["forest", "--policy", "unifrom"], "uniform, optimal or a JSON or .npy file"),
        (["forest", "--policy", "short.json"], "short.json: policy has shape (2,)"),
        (["forest", "--policy", "objects.npy"], "objects.npy"),
        (["forest", "--policy", "cut.npy"], "cut.npy"),
        (["forest", "--policy", "empty.npy"], "empty.npy"),
        (["forest", "--plot", "absent/v.png"], "absent"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(cli, tmp_path, arguments, message):
    (tmp_path / "short.json").write_text("[0.5, 0.5]")
    np.save("objects.npy", np.array([{}, {}, {}]))
    np.save("cut.npy", np.zeros(3))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-8])
    (tmp_path / "empty.npy").touch()
    status, out, err = cli("solve", *arguments)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_option_values():
    given = ["a=true", "b=None", 'c=["SF", "FG"]', "d=(1, 0)", "e=...", "f=S#G/...", "g=1/0"]
    assert list(parse_options(given).values()) == [True, None, ["SF", "FG"], (1, 0), "...", "S#G/...", "1/0"]


def test_the_zoo_is_listed(cli):
    assert [model["name"] for model in json.loads(cli("zoo", "--json").out)] == ml.zoo.names()
    assert "forest: 3 states, 2 actions" in cli("zoo").out
    assert "The state is the capital" in cli("zoo", "gambler").out
    assert cli("zoo", "gambl").status == 2
