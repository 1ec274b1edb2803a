"""Run a script in a process group of its own, and leave nothing of it behind."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mdp_lab.auditing.scripts.record import Record

OFFLINE = {
    "WANDB_MODE": "disabled",
    "COMET_MODE": "offline",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "HF_HUB_OFFLINE": "1",
}
PLAIN = {
    "CUDA_VISIBLE_DEVICES": "",
    "TORCHDYNAMO_DISABLE": "1",
    "DEEP_TAPE": "0",
    "OMP_NUM_THREADS": "1",
    "MPLBACKEND": "Agg",
    "SDL_VIDEODRIVER": "dummy",
}
# The package may be importable here only through a path that the script's process would not have.
START = (
    "import sys; sys.path[0] = sys.argv.pop(1); "
    "from mdp_lab.auditing.scripts.child.watched_run import main; main()"
)


class Run(NamedTuple):
    record: Record
    timed_out: bool
    last_output: str


def run_script(script: Path, args: Sequence[str], timeout: float, at_limit: bool, digit: int) -> Run:
    """With `at_limit`, probes truncate only at the environment's own limit. For `digit`, see `trace`."""
    with tempfile.TemporaryDirectory(prefix="mdp-lab-audit-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        (scratch / "tmp").mkdir()
        places = {"TMPDIR": str(scratch / "tmp"), "MLFLOW_TRACKING_URI": (scratch / "mlruns").as_uri()}
        arguments = [str(scratch), str(int(at_limit)), str(digit), str(script), *args]
        child = start(arguments, {**os.environ, **OFFLINE, **PLAIN, **places}, scratch / "output")
        try:
            with suppress(subprocess.TimeoutExpired):
                child.wait(timeout)
        finally:
            timed_out = child.poll() is None
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        with (scratch / "output").open("rb") as printed:
            printed.seek(max(0, printed.seek(0, os.SEEK_END) - 300))
            lines = printed.read().decode(errors="replace").strip().splitlines()
        return Run(Record(scratch), timed_out, lines[-1] if lines else "")


def start(arguments: list[str], env: dict[str, str], output: Path) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-B", "-u", "-c", START, str(Path(__file__).parents[3]), *arguments]
    with output.open("wb") as file:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
        return subprocess.Popen(command, env=env, start_new_session=True, **streams)
