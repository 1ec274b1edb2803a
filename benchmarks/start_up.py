"""Whole commands, each in a new process, beside the time that it takes to import a peer."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from benchmarks.timing import OURS, Race, seconds_per_call

COMMAND = str(Path(sys.executable).with_name("mdp-lab"))
AUDITED = Path(__file__).parents[1] / "examples" / "audit_my_gae.py"
FIRST_RUN = "ours with nothing compiled yet"
ROUNDS = 3


def command(*arguments: str, compiled: bool = True) -> Callable[[], None]:
    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            empty = {} if compiled else {"NUMBA_CACHE_DIR": folder}
            finished = subprocess.run(arguments, capture_output=True, cwd=folder, env=os.environ | empty)
        if finished.returncode and not finished.stdout:  # An audit that finds a fault exits with 1.
            raise RuntimeError(finished.stderr.decode())

    return run


def timed(call: Callable[[], None]) -> list[float]:
    call()
    return [seconds_per_call(call) for _ in range(ROUNDS)]


@cache
def import_seconds(peer: str) -> list[float]:
    return timed(command(sys.executable, "-c", f"import {peer}"))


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
        seconds = {
            OURS: timed(command(COMMAND, *line.split())),
            FIRST_RUN: [seconds_per_call(command(COMMAND, *line.split(), compiled=False))],
            f"import {peer}": import_seconds(peer),
        }
        print(Race(line.replace(str(AUDITED), AUDITED.name), seconds), flush=True)


if __name__ == "__main__":
    main()
