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


class Reading:
    """`files` has a digest of each, as it was when read. They add up over runs, since code may cache them."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        self._met: set[Path] = set()
        self._written: set[Path] = set()

    @contextmanager
    def watched(self) -> Iterator[dict[str, str]]:
        self._met.clear()
        _watchers().append(self)
        try:
            yield self.files
        finally:
            _watchers().remove(self)

    def note(self, path: Path, writes: bool) -> None:
        if writes:  # A log or a cache of its own.
            self._written.add(path)
            self.files.pop(str(path), None)
        elif path not in self._met and path not in self._written:
            self._met.add(path)
            if _is_users(path):
                self.files[str(path)] = contents(path)


def reading_of(packed_env: bytes) -> Reading:
    return _READINGS[digest(packed_env)]


_READINGS = defaultdict[str, Reading](Reading)


def contents(path: Path) -> str:
    """A digest of a file, or of a folder's names. Empty if there is neither."""
    with suppress(OSError):
        if path.is_dir():
            return digest(repr(sorted(one.name for one in path.iterdir())).encode())
        if path.is_file():
            with path.open("rb") as opened:
                return hashlib.file_digest(opened, "sha256").hexdigest()
    return ""


@cache
def _watchers() -> list[Reading]:
    """Python cannot remove an audit hook, so there is one, from the first use on."""
    watchers: list[Reading] = []

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if watchers and (event == "open" or event in LISTINGS) and not isinstance(arguments[0], int):
            caller, name = sys._getframe(1), os.fsdecode(arguments[0] or ".")
            module = str(caller.f_globals.get("__name__"))
            # A traceback quotes source through `tokenize`, and an import lists every folder on the path.
            if module == "tokenize" or (event in LISTINGS and "importlib" in module):
                return
            if _is_environments(caller):
                with suppress(ValueError):
                    name = source_from_cache(name)
                if "__pycache__" not in name:
                    writes = event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_CREAT))
                    watchers[-1].note(Path(name).absolute(), writes)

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
