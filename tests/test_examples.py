"""Each example is run as a script, and must print the answer to its question."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
ANSWERS = {
    "audit_my_gae.py": ["truncation-as-termination", "correct"],
    "check_ppo_on_minigrid.py": ["part of the task", "hidden spread", "noise"],
    "check_sb3_on_taxi.py": ["RMSE", "gradient"],
    "compare_settings.py": ["interquartile mean", "less that of a2c lr=0.001"],
    "export_policy.py": ["torque: tensor([["],
    "fine_tune.py": ["mean of 200 episodes"],
    "keep_the_best.py": ["mean of 50 episodes"],
    "my_estimator.py": ["action bias", "interval over 8 seeds"],
    "ppo_to_audit.py": ["mean episode length"],
    "stop_and_resume_sac.py": ["never stopped: True"],
    "why_gae_telescopes.py": ["GAE in two parts: proved", "refuted"],
}
QUICKER = {"check_ppo_on_minigrid.py": ["1024", "12"]}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_an_example_answers_its_question(name, tmp_path, monkeypatch, capsys):
    if "minigrid" in name:
        pytest.importorskip("minigrid")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name, *QUICKER.get(name, [])])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    printed = capsys.readouterr().out.lower()
    assert [answer for answer in ANSWERS[name] if answer.lower() not in printed] == []
