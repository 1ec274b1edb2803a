"""The script's process: set up the scratch folder, the probes and the taps, then run the script."""

import os
import random
import runpy
import signal
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn

import numpy as np
import torch

from mdp_lab.auditing.scripts.child.confinement import confine
from mdp_lab.auditing.scripts.child.gradient_taps import GradientTaps
from mdp_lab.auditing.scripts.child.network_taps import NetworkTaps
from mdp_lab.auditing.scripts.child.overlay import Overlay
from mdp_lab.auditing.scripts.child.probe_env import Stage
from mdp_lab.auditing.scripts.child.reward_taps import tap_rewards
from mdp_lab.auditing.scripts.record import Ending, Journal
from mdp_lab.user_code import describe_error


def main() -> NoReturn:
    scratch, at_limit, digit, script = (
        Path(sys.argv[1]),
        sys.argv[2] == "1",
        int(sys.argv[3]),
        Path(sys.argv[4]),
    )
    sys.argv = sys.argv[4:]
    sys.path.append(sys.path[0])
    sys.path[0] = str(script.resolve().parent)
    journal, group = Journal(scratch), os.getpid()

    def stop(ending: Ending) -> NoReturn:
        """Not by an exception, which the script could catch, or answer by saving its weights."""
        journal.write(ending)
        os.killpg(group, signal.SIGKILL)
        raise SystemExit

    def follow(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        stop(Ending("finished"))

    confine(scratch)
    Overlay(scratch).install()
    threading.Thread(target=follow, args=[os.getppid()], daemon=True).start()
    stage = Stage(journal, stop, at_limit, digit)
    stage.install()
    tap_rewards(stage)
    networks = NetworkTaps(stage)
    networks.install()
    GradientTaps(stage, networks).install()
    torch.distributions.Distribution.set_default_validate_args(False)  # For speed.
    _seed_everything()
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as error:
        if error.code:
            stop(Ending("crashed", f"it exited with status {error.code}"))
    except BaseException as error:
        stop(Ending("crashed", describe_error(error)))
    stop(Ending("finished"))


def _seed_everything() -> None:
    """So that a script with no seed of its own runs alike each time."""
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    torch.manual_seed(0)
    vars(np.random.bit_generator)["randbits"] = random.Random(0).getrandbits
