"""Stop whatever gets past the overlay: writes by other routes, other programs, and the network."""

import ctypes
import multiprocessing
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

from mdp_lab.auditing.scripts.child.overlay import WRITING, is_device

# Python's audit events that change a file, and which of their arguments name one.
CHANGES = {"os.rename": (0, 1), "os.link": (0, 1), "os.symlink": (1,)} | {
    f"os.{name}": (0,) for name in ("remove", "rmdir", "mkdir", "truncate", "chmod", "chown", "utime")
}
CREATE_RULESET, ADD_RULE, RESTRICT_SELF, NO_NEW_PRIVILEGES = 444, 445, 446, 38


def confine(scratch: Path) -> None:
    def refuse(event: str, args: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto") and args[0].family != socket.AF_UNIX:
            raise ConnectionRefusedError("the network is off during an audit")
        for index in (0,) if event == "open" and args[2] & WRITING else CHANGES.get(event, ()):
            if not isinstance(args[index], int):
                path = os.path.abspath(os.fsdecode(args[index]))  # noqa: PTH100
                if not (path.startswith(str(scratch)) or is_device(path)):
                    raise PermissionError(f"an audit lets nothing change {path}")

    _hold_programs(may_run=_landlock(scratch))
    _always_fork()
    sys.addaudithook(refuse)


def _landlock(scratch: Path) -> bool:
    """Have Linux refuse every write outside the scratch folder, by native code and other programs too."""
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None)
    version = libc.syscall(CREATE_RULESET, None, 0, 1)
    if version < 3:  # Earlier ones do not cover truncation.
        return False
    changes = 0b111_1111_1111_0010  # Every right up to truncation, but those to read and execute.
    rules = libc.syscall(CREATE_RULESET, struct.pack("Q", changes), 8, 0)
    for folder in (scratch, "/dev"):
        libc.syscall(ADD_RULE, rules, 1, struct.pack("=Qi", changes, os.open(folder, os.O_PATH)), 0)
    return bool(libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) == 0 == libc.syscall(RESTRICT_SELF, rules, 0))


def _hold_programs(may_run: bool) -> None:
    """A program stays in our process group. If nothing would stop its writes, `true` runs in its place."""
    start = subprocess.Popen.__init__

    def held(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        options |= {"start_new_session": False, "process_group": None}
        if not may_run:
            args, options["executable"] = "true", None
        start(self, args, *rest, **options)

    subprocess.Popen.__init__ = held  # type: ignore[method-assign]
    os.system = lambda command: subprocess.call(command, shell=True)


def _always_fork() -> None:
    """A worker that started afresh would have neither the overlay nor the probes."""
    contexts = multiprocessing.context._concrete_contexts  # type: ignore[attr-defined]
    contexts.update(dict.fromkeys(contexts, contexts["fork"]))
    vars(multiprocessing.context._default_context).update(
        _default_context=contexts["fork"], _actual_context=None
    )
