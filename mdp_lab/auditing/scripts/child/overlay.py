"""Lay a scratch folder over the file system: the script reads through it, and changes only it."""

# Paths stay strings here, since pathlib calls the functions that are being replaced.
# ruff: noqa: PTH100, PTH103, PTH112, PTH113, PTH117, PTH118, PTH120
import errno
import gc
import io
import os
import posix
import shutil
import sqlite3
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

import safetensors
import torch
from torch.jit._script import RecursiveScriptModule

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
real = SimpleNamespace(
    **vars(os),
    io_open=io.open,
    rmtree=shutil.rmtree,
    save=torch.save,
    connect=sqlite3.connect,
    serialize_file=safetensors.serialize_file,
    safe_open=safetensors.safe_open,
    save_script=RecursiveScriptModule.save,
)


def is_device(path: str) -> bool:
    return path.startswith(("/dev/", "/proc/")) and not path.startswith("/dev/shm/")


def _exists(path: str) -> bool:
    return bool(real.access(path, os.F_OK, follow_symlinks=False))


def _is_folder(path: str) -> bool:
    return real.access(path, os.F_OK) and stat.S_ISDIR(real.stat(path).st_mode)


def _redirected(name: str, place: Callable[[Any], Any]) -> Callable[..., Any]:
    """A partial, like a built-in function, does not become a method in a class that holds it."""
    return partial(lambda path, *args, **options: vars(real)[name](place(path), *args, **options))


class Overlay:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self.root = str(scratch), str(scratch / "files")
        self.deleted: set[str] = set()

    def install(self) -> None:
        reads = "stat", "lstat", "access", "readlink", "chdir", "listxattr", "getxattr"
        writes = "chmod", "chown", "utime", "truncate", "mkfifo", "setxattr"
        by_name: dict[str, Callable[..., Any]] = {
            **{name: _redirected(name, self.to_read) for name in reads},
            **{name: _redirected(name, self.to_write) for name in writes},
            **dict.fromkeys(("remove", "unlink"), self._remove),
            **dict.fromkeys(("rename", "replace"), self._rename),
            "open": self._os_open,
            "mkdir": self._mkdir,
            "rmdir": self._rmdir,
            "listdir": self._listdir,
            "scandir": self._scandir,
            "symlink": self._symlink,
            "link": lambda source, path, **_: shutil.copyfile(source, path),
        }
        swaps = {vars(os)[name]: new for name, new in by_name.items() if name in vars(os)}
        for able in (os.supports_follow_symlinks, os.supports_fd):
            able |= {new for old, new in swaps.items() if old in able}
        swaps |= {real.io_open: self._open, real.rmtree: self._rmtree}
        # These open a named file in native code.
        swaps[real.save] = lambda obj, f, *a, **k: real.save(obj, self.to_write(f), *a, **k)
        swaps[real.serialize_file] = lambda obj, f, *a, **k: real.serialize_file(
            obj, self.to_write(f), *a, **k
        )
        swaps[real.safe_open] = lambda filename, *a, **k: real.safe_open(self.to_read(filename), *a, **k)
        RecursiveScriptModule.save = lambda m, f, **k: real.save_script(m, self.to_write(f), **k)  # type: ignore[method-assign]
        swaps[real.connect] = lambda database, *a, **k: real.connect(
            database if database in ("", ":memory:") else self.to_write(database), *a, **k
        )
        # Modules that are already imported may hold the originals under any name. The importer keeps its own.
        new_by_id = {id(old): new for old, new in swaps.items()}
        for holder in gc.get_referrers(*swaps):
            if isinstance(holder, dict) and holder is not vars(real) and holder is not vars(posix):
                holder.update({k: new_by_id[id(old)] for k, old in holder.items() if id(old) in new_by_id})
        for function in gc.get_objects():
            if type(function) is FunctionType and new_by_id.keys() & map(id, function.__defaults__ or ()):
                function.__defaults__ = tuple(
                    new_by_id.get(id(old), old) for old in function.__defaults__ or ()
                )

    def to_read(self, path: Any) -> Any:
        if (name := self._outside(path)) is None:
            return path
        shadow = self.root + name
        if self._is_deleted(name) or (_exists(shadow) and not (_is_folder(shadow) and _is_folder(name))):
            return shadow
        return path

    def to_write(self, path: Any, keep: bool = True) -> Any:
        """The path's place in the scratch folder. With `keep`, it holds what the real one does."""
        if (name := self._outside(path)) is None:
            return path
        shadow = self.root + name
        if os.path.isdir(parent := os.path.dirname(name)):
            os.makedirs(self.root + parent, exist_ok=True)
        if keep and not _exists(shadow) and real.access(name, os.F_OK) and not self._is_deleted(name):
            if _is_folder(name):
                real.mkdir(shadow)
            else:
                with real.io_open(name, "rb") as source, real.io_open(shadow, "wb") as copy:
                    shutil.copyfileobj(source, copy)
        return shadow

    def _outside(self, path: Any) -> str | None:
        """The absolute name of a path that is to be protected."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        name = os.path.abspath(os.fsdecode(path))
        if name.startswith(self.root + os.sep) and not _exists(name) and not os.path.isabs(path):
            return name.removeprefix(self.root)  # The script has moved into a folder that it made.
        return None if name.startswith(self.scratch) or is_device(name) else name

    def _is_deleted(self, name: str) -> bool:
        return any(name == gone or name.startswith(gone + os.sep) for gone in self.deleted)

    def _open(self, file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        if options.get("opener") is None:  # An opener goes through os.open.
            file = self.to_write(file, "w" not in mode) if set(mode) & set("wax+") else self.to_read(file)
        elif set(mode) & set("wax+"):
            file = options.pop("opener")(file, os.O_RDWR | os.O_CREAT | os.O_TRUNC * ("w" in mode))
        return real.io_open(file, mode, *args, **options)

    def _os_open(self, path: Any, flags: int, *args: Any, **options: Any) -> Any:
        place = (
            self.to_write(path, not (flags & os.O_TRUNC and flags & os.O_CREAT))
            if flags & WRITING
            else self.to_read(path)
        )
        return real.open(place, flags, *args, **options)

    def _symlink(self, target: Any, path: Any, *args: Any, **options: Any) -> None:
        """A link to a real file would let writes through."""
        target = os.path.join(os.path.dirname(os.path.abspath(path)), target)
        real.symlink(self.to_write(target), self.to_write(path), *args, **options)

    def _mkdir(self, path: Any, *args: Any, **options: Any) -> None:
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
        real.mkdir(self.to_write(path), *args, **options)

    def _entries(self, path: Any) -> list[Any]:
        if (name := self._outside(path)) is None:
            return list(real.scandir(path))
        entries = {}
        if _is_folder(self.root + name):
            entries = {
                e.name: _Entry(Path(os.fsdecode(path), e.name)) for e in real.scandir(self.root + name)
            }
        if self.to_read(path) is not path:
            real.stat(self.root + name)
            return list(entries.values())
        kept = [
            e for e in real.scandir(path) if not self._is_deleted(os.path.join(name, os.fsdecode(e.name)))
        ]
        return list((entries | {entry.name: entry for entry in kept}).values())

    def _listdir(self, path: Any = ".") -> list[Any]:
        return [entry.name for entry in self._entries(path)]

    def _scandir(self, path: Any = ".") -> "_Listing":
        return _Listing(self._entries(path))

    def _remove(self, path: Any, **_: Any) -> None:
        os.lstat(path)
        place = self.to_write(path, keep=False)
        if _exists(place):
            (real.rmdir if stat.S_ISDIR(real.lstat(place).st_mode) else real.remove)(place)
        if (name := self._outside(path)) and _exists(name):
            self.deleted.add(name)

    def _rmdir(self, path: Any, **_: Any) -> None:
        if self._entries(path):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), path)
        self._remove(path)

    def _rmtree(self, path: Any, ignore_errors: bool = False, *_: Any, **__: Any) -> None:
        with suppress(*[OSError] * ignore_errors):
            for entry in self._entries(path):
                (self._rmtree if entry.is_dir(follow_symlinks=False) else self._remove)(entry.path)
            self._remove(path)

    def _rename(self, source: Any, target: Any, **_: Any) -> None:
        if os.path.isdir(source):
            shutil.copytree(source, target, dirs_exist_ok=True)
            return self._rmtree(source)
        real.replace(self.to_write(source), self.to_write(target, keep=False))
        if (name := self._outside(source)) and _exists(name):
            self.deleted.add(name)
        return None


class _Entry:
    """A file of the scratch folder, listed under the name that the script knows it by."""

    def __init__(self, path: Path) -> None:
        self.name, self.path = path.name, str(path)
        self.stat, self.is_symlink = path.stat, path.is_symlink

    def is_dir(self, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def is_junction(self) -> bool:
        return False

    def __fspath__(self) -> str:
        return self.path


class _Listing:
    """What `os.scandir` returns."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> "_Listing":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
