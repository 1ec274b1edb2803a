import re
from pathlib import Path

import pytest

import deep
from deep.configs import CONFIGS
from deep.runs.metrics import PANELS, learning_curve
from tests.support.runs import ASYNCHRONOUS, CONTINUOUS, small


def test_the_curve_draws_what_was_logged():
    history = [{"steps": 0, "j": 0.1}, {"steps": 5, "return": 2.0}, {"steps": 9, "return": 3.0, "j": 0.4}]
    returns, checks = learning_curve(history).axes
    assert returns.lines[0].get_xydata().tolist() == [[5, 2], [9, 3]]
    assert checks.lines[0].get_xydata().tolist() == [[0, 0.1], [9, 0.4]]
    assert not learning_curve([]).axes[0].lines


@pytest.mark.parametrize("name", [name for name in CONFIGS if name not in ASYNCHRONOUS])
def test_every_logged_metric_is_explained(name):
    page = (Path(__file__).parents[3] / "docs/run-folders.md").read_text(encoding="utf-8")
    explained = set(re.findall(r"`(\w+)`", page.partition("## Metrics")[2]))
    agent = deep.train(name, "Pendulum-v1" if name in CONTINUOUS else "FrozenLake-v1", 50, **small(name))
    assert set(agent.history[-1]).union(*PANELS.values()) <= explained
