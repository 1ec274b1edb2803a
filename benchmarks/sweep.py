"""A sweep of short runs on two cores against one: the whole command, from its imports to its plot."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import OURS, Race

GRID = """
agents = ["a2c", "ppo"]
envs = ["FrozenLake-v1", "CartPole-v1"]
seeds = 30
steps = 10_000
"""
RUNS = 120
COMMAND = "from mdp_lab.cli.main import main; raise SystemExit(main())"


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


def main() -> None:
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
    main()
