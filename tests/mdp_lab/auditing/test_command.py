import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from mdp_lab.auditing import FAULTS, assert_correct, audit
from tests.support.gae_variants import right, with_faults

pytestmark = pytest.mark.usefixtures("brief_audits")

SCRIPT = """
import argparse
from tests.support.gae_variants import right, with_faults
from beside import SCALE
argparse.ArgumentParser().parse_args()
print("starting")
wrong = with_faults("truncation-as-termination")
class Buffer:
    advantages = staticmethod(right)
def errors(rewards, values, next_values, gamma):
    return rewards + gamma * next_values - values
def waits(*inputs):
    __import__("time").sleep(600)
def collect(make_env):
    raise RuntimeError("no loop yet")
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "my_script.py").write_text(SCRIPT)
    (tmp_path / "beside.py").write_text("SCALE = 1")
    (tmp_path / "unfinished.py").write_text("def gae(:")
    (tmp_path / "quits.py").write_text("raise SystemExit(0)")
    (tmp_path / "my_package").mkdir()
    (tmp_path / "my_package/__init__.py").write_text("from tests.support.gae_variants import right")
    (tmp_path / "my_package/inner.py").write_text("from . import right")
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    for name in ("my_script", "beside", "unfinished", "quits", "my_package", "my_package.inner"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("target", ["my_script:Buffer.advantages", "my_package/inner.py:right"])
def test_correct_code_exits_with_0(cli, folder, target):
    status, out, _ = cli("audit", target)
    assert (status, out.splitlines()[0]) == (0, "gae: correct")


def test_a_fault_exits_with_1_and_json_is_all_that_is_on_stdout(cli, folder, monkeypatch):
    monkeypatch.chdir(folder / "my_package")
    status, out, err = cli("audit", f"{folder}/my_script.py:wrong", "--json", "--model", "forest")
    report = json.loads(out)
    assert (status, report["verdict"], report["faults"]) == (1, "fault", ["truncation-as-termination"])
    assert report["findings"][0]["example"]["expected"] == [0.5]
    assert report["findings"][0]["bias"]["rms"] > 0
    assert "starting" in err


def test_one_episode_and_the_timeout(cli, folder):
    assert [cli("audit", "my_script:errors", *more)[0] for more in ([], ["--one-episode"])] == [1, 0]
    status, out, _ = cli("audit", "my_script:waits", "--timeout", "0.1", "--json")
    assert (status, json.loads(out)["verdict"]) == (3, "undecided")


def test_a_collector(cli, folder):
    status, out, _ = cli("audit", "my_script:collect", "--collector")
    assert status == 3
    assert "no loop yet" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere:gae"], "No module named 'nowhere'"),
        (["nowhere.py:gae"], "FileNotFoundError"),
        (["my_script:missing"], "has no attribute 'missing'"),
        (["unfinished:gae"], "SyntaxError"),
        (["quits.py:gae"], "SystemExit"),
        (["beside:SCALE"], "is not a function"),
        (["my_script"], "expected module:function"),
        (["my_script:wrong", "--rollout", "8"], "--rollout needs --model"),
        (["my_script:collect", "--collector", "--n", "3"], "--n is not for a collector"),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(cli, folder, arguments, cause):
    status, out, err = cli("audit", *arguments)
    assert (status, out) == (2, "")
    assert cause in err
    assert "Traceback" not in err


def test_the_manual_lists_every_name():
    manual = "".join(
        page.read_text(encoding="utf-8") for page in Path(__file__).parents[3].glob("docs/audit*.md")
    )
    assert [name for name in FAULTS if f"`{name}`" not in manual] == []


def test_the_assertion_fails_with_the_whole_report():
    assert_correct(right)
    report = audit(with_faults("truncation-as-termination"))
    assert not report
    with pytest.raises(AssertionError) as failure:
        assert_correct(report)
    assert str(failure.value) == str(report)
    assert_correct(report, allow=["truncation-as-termination"])
    with pytest.raises(ValueError, match="no fault is called truncation"):
        assert_correct(report, allow=["truncation"])


def test_an_undecided_report_is_never_passed():
    shortcut = audit(with_faults("truncation-bootstraps-from-current"))
    report = replace(shortcut, undecided=("The loss was not seen.",))
    assert (report.verdict, report.ok, report.exit_code) == ("undecided", False, 3)
    with pytest.raises(AssertionError, match="The loss was not seen"):
        assert_correct(report, allow=report.faults)
    assert replace(audit(with_faults("flags-late")), undecided=report.undecided).exit_code == 1
