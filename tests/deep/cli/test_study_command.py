import json
import subprocess
import sys

import pytest

import mdp_lab as ml


def test_an_exact_study_writes_its_page_without_torch(tmp_path):
    code = (
        "import sys; from mdp_lab.cli.main import main;"
        "status = main(['study', 'networks', '--random', '1', '--out', sys.argv[1]]);"
        "sys.exit(status or 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True)
    assert "needs --neural" in done.stdout
    assert done.stderr.startswith("networks ...")
    assert "Network design" in (tmp_path / "index.html").read_text(encoding="utf-8")


def test_json_holds_the_result_on_the_users_model_and_policy(cli, tmp_path):
    (policy := tmp_path / "policy.json").write_text("[[0.9, 0.1]]")
    status, out, _ = cli(
        "study", "baselines", "--model", "two-arms", "--policy", policy, "--random", 1, "--json"
    )
    own = json.loads(out)["studies"][0]["claims"][2]["trials"][0]["own"]
    assert (status, own) == (0, pytest.approx({"left": 0.1152, "right": 0.0018, "holds": False}))


def test_one_study_prints_its_figures(cli):
    status, out, _ = cli("study", "discounting", "--random", 1)
    assert status == 0
    assert "true gradient: 0.0625" in out


def test_the_help_names_every_study(cli):
    letters = "".join(filter(str.isalpha, cli("study", "--help").out))
    assert [name for name in ml.studies.names() if name.replace("-", "") not in letters] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["baseline"], "baselines"),
        (["--random", 0], "random must be"),
        (["--seed", -1], "seed must be"),
        (["--seeds", 12], "--seeds needs --neural"),
        (["--neural", "--seeds", 9], "seeds must be"),
        (["--gamma", 0.5], "need a --model"),
        (["--model", "treadmill", "--gamma", 1], "diverges"),
        (["--model", "chain", "-o", "states=2001"], "at most 2,000 states"),
        (["--out", __file__], "not a folder"),
    ],
)
def test_bad_input_is_explained(cli, arguments, message):
    status, out, err = cli("study", *arguments)
    assert (status, out) == (2, "")
    assert message in err
