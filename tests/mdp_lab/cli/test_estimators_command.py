import json

import numpy as np
import pytest

from mdp_lab.model.model_file import save
from tests.support.paths import model

OWN_ESTIMATOR = """
import mdp_lab as ml

class Halved(ml.Estimator):
    def rest(self, step):
        return ml.td_error(step), step.gamma / 2
"""


@pytest.fixture
def treadmill(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(model(0, [0, 1], 0, 1, 1, gamma=0.9, name="a\x1b[2J $x^$"), "treadmill.json")
    (tmp_path / "policy.json").write_text("[[0.9, 0.1]]")
    (tmp_path / "own.py").write_text(OWN_ESTIMATOR)
    return "treadmill.json"


def by_name(rows):
    return {row.pop("name"): row for row in rows}


def test_frozen_lake_as_tables_and_a_picture(cli, tmp_path):
    status, out, _ = cli("estimators", "FrozenLake-v1", "--sample", 200, "--plot", tmp_path / "bias.png")
    assert status == 0
    for text in (
        "uniform policy (J 0.01236), zero critic",
        "GAE(lam=0.95)",
        "batch mean",
        "200 sampled",
        "100-step",
    ):
        assert text in out
    assert (tmp_path / "bias.png").read_bytes().startswith(b"\x89PNG")


def test_json_has_infinite_variance_and_the_fixed_points(cli, treadmill):
    np.save("features.npy", [[2.0]])
    options = "--behaviour", "uniform", "--time-limit", 10, "--features", "features.npy", "--json"
    data = json.loads(cli("estimators", treadmill, "--policy", "policy.json", *options).out)
    advantages = by_name(data["advantages"])
    assert advantages["VTrace(rho_max=inf, c_max=inf)"]["std"] == "inf"
    assert advantages["TD()"]["bias"] == pytest.approx(1)
    assert by_name(data["gradients"])["importance sampling"]["variance"] == "inf"
    assert [row["j"] for row in data["fixed_points"]] == pytest.approx([1 / (1 - 0.9 * 0.9), 10, 10, 10])


def test_a_users_estimator_beside_a_named_one(cli, treadmill):
    chosen = "--estimator", "own.py:Halved", "--estimator", "gae:0.5", "--no-gradients", "--json"
    rows = by_name(json.loads(cli("estimators", treadmill, *chosen).out)["advantages"])
    assert rows["Halved()"] == rows["GAE(lam=0.5)"]
    assert rows["Halved()"]["bias"] == pytest.approx(1 / (1 - 0.45))


def test_a_models_name_stays_text(cli, treadmill):
    status, out, _ = cli("estimators", treadmill, "--policy", "optimal", "--plot", "name.svg")
    assert (status, "\x1b" in out) == (0, False)
    assert "deterministic policy" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--estimator", "gae:1.5"], "lam must be a number from 0 to 1, got 1.5"),
        (["--estimator", "sarsa"], "--estimator must be mc, td"),
        (["--estimator", "own.py:Missing"], "cannot import"),
        (["--estimator", "builtins:dict"], "expected an Estimator"),
        (["--behaviour", "optimal"], "behaviour never takes action 1 in state 0"),
        (["--critic", "missing.npy"], "no file"),
        (["--features", "missing.npy"], "no file"),
        (["--sample", "1"], "sample must be"),
        (["--episodes", "0"], "episodes must be"),
        (["--no-gradients", "--plot", "picture.doc"], "must end in"),
    ],
)
def test_bad_input_is_one_clear_line(cli, treadmill, arguments, message):
    status, out, err = cli("estimators", treadmill, *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
