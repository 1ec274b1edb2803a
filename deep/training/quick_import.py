"""A quicker start for the processes that are ours: the command, and a sweep's workers."""

import gc
import sys
from importlib import import_module


def import_training() -> None:
    """Import torch and the agents, and exempt them from garbage collection, which is a quarter of the time.

    Whatever else is alive is exempted too, so this has no place in a user's process.
    """
    if "deep.training.trainer" not in sys.modules:
        gc.disable()
        import_module("deep.training.trainer")
        gc.freeze()
        gc.enable()
