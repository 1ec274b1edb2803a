from pathlib import Path

import pytest

import deep
from deep.sweeps.expansion import plan_settings
from deep.sweeps.grid_file import parse_grid
from deep.sweeps.grouping import groups

SMALL = {"hidden": [4], "n_envs": 2, "rollout": 8}
GRID = {"agents": "a2c", "envs": "forest", "seeds": 3, "steps": 64, "options": SMALL | {"lr": [0.01, 0.1]}}


@pytest.mark.parametrize(
    ("changes", "sizes"),
    [
        ({}, [6]),
        ({"seeds": 10}, [10, 10]),
        ({"envs": ["forest", "CartPole-v1"]}, [6, 6]),
        ({"options": SMALL | {"entropy": [0.1, 0.2]}}, [3, 3]),
        ({"steps": 10**6}, [1] * 6),
        ({"agents": "reinforce", "options": {}}, [1] * 3),
        ({"envs": "gymnasium.envs.classic_control:CartPoleEnv"}, [1] * 6),
    ],
)
def test_short_runs_that_differ_only_in_numbers_are_grouped(changes, sizes):
    grid = parse_grid(GRID | changes, Path.cwd())
    assert [len(group) for group in groups(plan_settings(grid, remote=False), grid.seeds)] == sizes


def test_a_group_that_lost_records_gives_the_same_tables_on_other_workers(tmp_path):
    grid = GRID | {"keep_agents": True}
    whole = deep.sweep(grid, out=tmp_path, jobs=0)
    for record in sorted((tmp_path / "records").iterdir())[1::3]:
        record.unlink()
    again = deep.sweep(grid, out=tmp_path, jobs=1)
    assert again.reused == 4
    assert (again.rows, again.curves) == (whole.rows, whole.curves)
    assert len({row["j"] for row in whole.rows}) == 6


def test_a_run_that_diverges_leaves_its_group_alone():
    options = SMALL | {"optimiser": "sgd", "lr": [0.01, 1e30]}
    rows = deep.sweep(GRID | {"options": options, "seeds": 2}, jobs=0).rows
    assert [row["status"] for row in rows] == ["finished", "finished", "failed", "failed"]
