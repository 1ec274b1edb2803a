"""Whole commands, each in a new process, beside the time that it takes to import a peer."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.timing import OURS, race

COMMAND = str(Path(sys.executable).with_name("mdp-lab"))
AUDITED = Path(__file__).parents[1] / "examples" / "audit_my_gae.py"
FIRST_RUN = "ours with nothing compiled yet"


def command(*arguments: str, compiled: bool = True) -> Callable[[], None]:
    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            cache = {} if compiled else {"NUMBA_CACHE_DIR": folder}
            finished = subprocess.run(arguments, capture_output=True, cwd=folder, env=os.environ | cache)
        if finished.returncode and not finished.stdout:  # An audit that finds a fault exits with 1.
            raise RuntimeError(finished.stderr.decode())

    return run


def main() -> None:
    for line, peer in [
        ("--help", "torch"),
        ("train ppo --help", "torch"),
        ("solve FrozenLake-v1", "quantecon"),
        ("solve Taxi", "quantecon"),
        ("estimators FrozenLake-v1", "quantecon"),
        (f"audit {AUDITED}:my_gae", "torch"),
        ("prove telescoping", "torch"),
        ("train ppo FrozenLake-v1 --steps 20000", "stable_baselines3"),
    ]:
        rivals = {
            OURS: command(COMMAND, *line.split()),
            FIRST_RUN: command(COMMAND, *line.split(), compiled=False),
            f"import {peer}": command(sys.executable, "-c", f"import {peer}"),
        }
        race(line.replace(str(AUDITED), AUDITED.name), rivals, rounds=3, patience=10)


if __name__ == "__main__":
    main()
