"""The user's files that an environment reads during a run. No trial beforehand is sure to meet them all."""

import hashlib
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

import gymnasium as gym

import mdp_lab
from deep.envs.ingredients import digest, is_users_file

NOT_THEIRS = "/proc", "/sys", "/dev", "/usr/share", str(Path(__file__).parents[1]), *mdp_lab.__path__
LISTINGS = "os.listdir", "os.scandir"
# Each event that is heard, and which of its arguments is the path.
EVENTS = dict.fromkeys(("open", "os.mkdir", *LISTINGS), 0) | {"os.rename": 1}
WORKING = "$PWD"


class Reading:
    """`files` has a digest of each, as it was when read. They add up over runs, since code may cache them."""

    def __init__(self) -> None:
        self.files: dict[Path, str] = {}
        self._met: set[Path] = set()
        self._made: set[Path] = set()

    @contextmanager
    def watched(self) -> Iterator[dict[Path, str]]:
        self._met.clear()
        self._start = Path.cwd()
        _watchers().append(self)
        try:
            yield self.files
        finally:
            _watchers().remove(self)

    def note(self, given: Path, makes: bool) -> None:
        path = given.absolute()
        key = given if Path.cwd() == self._start else path
        if makes:  # A log, a cache or a temporary folder of its own.
            self._made.add(path)
            for name in key, path:
                self.files.pop(name, None)
        elif key not in self._met and self._made.isdisjoint((path, *path.parents)):
            self._met.add(key)
            if _is_users(path):
                self.files[key] = contents(path)


def reading_of(packed_env: bytes) -> Reading:
    return _READINGS[digest(packed_env)]


_READINGS = defaultdict[str, Reading](Reading)


def portable(path: Path, home: Path) -> str:
    """From the working folder if it was opened so, and else from `home`, the folder of the code.

    So a copy of a project goes by its own files, and a record does not say where the project lay.
    """
    return os.path.relpath(path, home) if path.is_absolute() else str(WORKING / path)


def located(name: str, home: Path) -> Path:
    path = Path(name)
    return path.relative_to(WORKING) if path.is_relative_to(WORKING) else Path(os.path.normpath(home / path))


def contents(path: Path) -> str:
    """A digest of a file, or of a folder's visible names. Empty if there is neither."""
    with suppress(OSError):
        if path.is_dir():
            names = (one.name for one in path.iterdir() if not one.name.startswith((".", "__pycache__")))
            return digest(repr(sorted(names)).encode())
        if path.is_file():
            with path.open("rb") as opened:
                return hashlib.file_digest(opened, "sha256").hexdigest()
    return ""


@cache
def _watchers() -> list[Reading]:
    """Python cannot remove an audit hook, so there is one, from the first use on."""
    watchers: list[Reading] = []

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if watchers and event in EVENTS and not isinstance(given := arguments[EVENTS[event]], int):
            caller, name = sys._getframe(1), os.fsdecode(given or ".")
            module = str(caller.f_globals.get("__name__"))
            # A traceback quotes source through `tokenize`, and an import lists every folder on the path.
            if module == "tokenize" or (event in LISTINGS and "importlib" in module):
                return
            if event == "os.mkdir" and Path(name).exists():
                return
            if _is_environments(caller):
                with suppress(ValueError):
                    name = source_from_cache(name)
                if "__pycache__" not in name:
                    makes = (
                        arguments[2] & (os.O_WRONLY | os.O_CREAT)
                        if event == "open"
                        else event not in LISTINGS
                    )
                    watchers[-1].note(Path(name), bool(makes))

    sys.addaudithook(hear)
    return watchers


def _is_users(path: Path) -> bool:
    return is_users_file(path) and not any(map(path.is_relative_to, NOT_THEIRS))


def _is_environments(frame: FrameType | None) -> bool:
    """Whether an environment, or the user's own code, stands between this frame and the training loop."""
    while frame is not None and not (module := str(frame.f_globals.get("__name__"))).startswith("deep."):
        if module == "__main__" or _is_users(Path(frame.f_code.co_filename)):
            return True
        if isinstance(frame.f_locals.get("self"), gym.Env):
            return True
        frame = frame.f_back
    return False
