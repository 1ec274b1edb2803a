import json
import subprocess
import sys

import pytest

from mdp_lab.cli.main import COMMANDS
from mdp_lab.reporting.atomic import replacing


def test_no_help_imports_a_heavy_library():
    program = f"""
import sys
from mdp_lab.cli.main import main
for words in [[], ["train", "ppo"], *([name] for name in {list(COMMANDS)})]:
    assert main([*words, "--help"]) == 0
sys.exit(", ".join({{"torch", "scipy", "numba", "sympy"}} & set(sys.modules)) or None)
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert finished.stdout.count("Usage:") == len(COMMANDS) + 2


@pytest.mark.parametrize(
    "words", [["nonsense"], ["solve"], ["solve", "forest", "--nonsense"], ["demo", "--steps", "x"]]
)
def test_bad_usage_is_one_message_and_exit_2(cli, words):
    status, out, err = cli(*words)
    assert (status, out) == (2, "")
    assert err.startswith("error: ")
    assert "Traceback" not in err


def test_an_audit_says_where_a_scripts_own_options_go(cli):
    status, _, err = cli("audit", "train.py", "--env-id", "CartPole-v1")
    assert status == 2
    assert "come after --" in err
    assert "come after --" not in cli("solve", "forest", "--nonsense")[2]


def test_the_demo_tells_the_whole_story(cli, tmp_path):
    status, out, _ = cli("demo", "--steps", 2000, "--plot", tmp_path / "demo.png")
    assert status == 0
    for part in "optimal J 0.542026", "a perfect critic would score", "GAE(lam=0.95)", "proved":
        assert part in out
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_as_json(cli, tmp_path):
    story = json.loads(cli("demo", "--steps", 1000, "--plot", tmp_path / "demo.svg", "--json").out)
    assert story["optimal"]["j"] == pytest.approx(0.54202593)
    assert 0 < story["check"]["j"] < story["optimal"]["j"]
    assert story["proved"] is True


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    def write_half():
        with replacing(path) as scratch:
            scratch.write_text("half")
            raise OSError("the disk is full")

    path = tmp_path / "result.txt"
    path.write_text("old")
    with pytest.raises(OSError, match="full"):
        write_half()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
