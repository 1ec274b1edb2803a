"""Sweeps: `python -m benchmarks.sweep [REVISION]`.

The first case is 100 runs on a small model, with their checks, in one process whose code is already loaded.
Given a git revision, that commit's code takes turns with today's, and nothing else is run. The second case is
the whole command, from its imports to its plot, on two cores against one.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from benchmarks.timing import OURS, Race

ROOT = Path(__file__).parents[1]
ROUNDS = 3
# It runs in either checkout, so it uses only what the first release had.
SMALL_MODEL = """
import gc, pathlib, time
import deep

assert pathlib.Path(deep.__file__).parents[1].samefile("."), "another checkout's code was imported"
grid = {"agents": "a2c", "envs": "gridworld", "steps": 10_000, "options": {"lr": [1e-3, 2e-3, 4e-3, 8e-3]}}
deep.sweep(grid, seeds=1, jobs=0)
gc.collect()  # The imports leave a full collection due, once in a process's life.
began = time.process_time()
rows = deep.sweep(grid, seeds=25, jobs=0).rows
seconds = time.process_time() - began
assert [row["status"] for row in rows] == 100 * ["finished"]
print(seconds, sum(row["j"] for row in rows) / 100)
"""
GRID = """
agents = ["a2c", "ppo"]
envs = ["FrozenLake-v1", "CartPole-v1"]
seeds = 30
steps = 10_000
"""
RUNS = 120
COMMAND = "from mdp_lab.cli.main import main; raise SystemExit(main())"


def small_model(checkouts: dict[str, Path]) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in checkouts}
    final_j = {}
    for _ in range(ROUNDS):
        for name, checkout in checkouts.items():
            printed = subprocess.check_output([sys.executable, "-c", SMALL_MODEL], cwd=checkout)
            took, final_j[name] = map(float, printed.split())
            seconds[name].append(took)
    print(Race("sweep of 100 runs on a small model", seconds))
    print("    mean final J:", ", ".join(f"{name} {j:.3f}" for name, j in final_j.items()), flush=True)


def beside(revision: str) -> None:
    archive = subprocess.check_output(["git", "archive", "--end-of-options", revision], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
        small_model({OURS: ROOT, revision: Path(folder)})


def timed(folder: Path, cores: list[int]) -> tuple[float, float, list[bytes]]:
    """Wall seconds, CPU seconds and the tables. The command and its workers can use only `cores`."""
    out = folder / str(len(cores))
    arguments = ["sweep", str(folder / "grid.toml"), "--out", str(out), "--jobs", str(len(cores))]
    before, began = os.times(), time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", COMMAND, *arguments],
        check=True,
        capture_output=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    wall, after = time.perf_counter() - began, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return wall, cpu, [(out / name).read_bytes() for name in ("results.csv", "curves.csv")]


def two_cores() -> None:
    cores = sorted(os.sched_getaffinity(0))[:2] if hasattr(os, "sched_getaffinity") else []
    if len(cores) < 2:
        print("skipped: this needs two cores, and Linux to hold a process to them")
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "grid.toml").write_text(GRID)
        # Two cores go first, so that cold caches count against the speed-up.
        two, two_cpu, two_tables = timed(Path(folder), cores)
        one, one_cpu, one_tables = timed(Path(folder), cores[:1])
    if one_tables != two_tables:
        raise AssertionError("one worker and two give different tables")
    print(Race(f"sweep of {RUNS} short runs, two cores", {OURS: [two], "one core": [one]}))
    print(f"CPU seconds: {two_cpu:.1f} on two cores, {one_cpu:.1f} on one")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        beside(sys.argv[1])
    else:
        small_model({OURS: ROOT})
        two_cores()
