"""All that a value is made of, as far as Python shows it: data, the user's code, and what that code can read.

Comments, layout and the place of a script do not count. Libraries, ours included, count only by name.
"""

import dis
import hashlib
import inspect
import os
import re
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
import torch

Parts: TypeAlias = Iterator[tuple[object, Any]]

OURS = "mdp_lab", "deep"
INSTALLED = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
NUMBERS = type(None), bool, int, float, complex
# Python's own notes on a class, and `__file__`, which would make all of a script count.
NOTES = {"__module__", "__doc__", "__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "__file__"}
NOTES |= {"__name__", "__annotations__", "__dataclass_fields__", "__orig_bases__", "_abc_impl"}
LONGEST_PATH = 255
MOST_FACTS = 2_000_000


class Ingredients:
    """`facts` has a line for each place that was reached. It is not `complete` if there were too many.

    `sources` are the files of the user's modules that were met.
    """

    def __init__(self, *values: object) -> None:
        self.facts: dict[bytes, str] = {}
        self.sources: set[Path] = set()
        self.has_own_code = False
        self._texts: set[str] = set()
        self._seen: dict[int, object] = {}  # It keeps them alive, so that no id is used twice.
        waiting: deque[tuple[bytes, object]] = deque([(b"", values)])
        while waiting and len(self.facts) < MOST_FACTS:
            place, value = waiting.popleft()
            self.facts[place] = type(value).__qualname__
            with suppress(Exception):  # Proxies and compiled objects may raise anything. Their type must do.
                self.facts[place] = self._summary(value)
                if type(value) not in NUMBERS and id(value) not in self._seen:
                    self._seen[id(value)] = value
                    waiting.extend((_inside(place, key), part) for key, part in self._parts(value))
        self.complete = not waiting

    def _summary(self, value: Any) -> str:
        match value:
            case str() | Path():
                self._texts.add(text := str(value))
                return repr((text, os.environ.get(text) if text.isidentifier() else None))
            case bytes() | bytearray():
                return digest(bytes(value))
            case np.ndarray() | np.generic() if not value.dtype.hasobject:
                return f"{value.dtype}{value.shape}{digest(value.tobytes())}"
            case list() | tuple() if _is_numbers(value):
                return digest(repr(value).encode())
            case CodeType():
                return repr((value.co_code, value.co_names, value.co_argcount))
            case ModuleType() if _is_users(value.__name__):
                return "module"
            case ModuleType():
                return value.__name__
            case FunctionType() | type():
                return value.__qualname__
            case gym.Space():  # Not its generator, which training seeds.
                return re.sub(r" at 0x\w+", "", repr(value))
        return repr(value) if isinstance(value, NUMBERS) else type(value).__qualname__

    def _parts(self, value: Any) -> Parts:
        match value:
            case FunctionType():
                yield from self._function(value)
            case CodeType():
                yield from enumerate(value.co_consts)
            case type() | ModuleType():
                yield from self._namespace(value)
            case property():
                yield from enumerate([value.fget, value.fset])
            case staticmethod() | classmethod():
                yield "function", value.__func__
            case torch.Tensor() if value.layout == torch.strided:
                yield "values", value.detach().cpu().double().numpy()
            case np.ndarray() if value.dtype.hasobject:
                yield "values", value.tolist()
            case set() | frozenset():  # Their order differs between processes.
                yield from enumerate(sorted(value, key=repr))
            case list() | tuple() if type(value) in (list, tuple):
                yield from () if _is_numbers(value) else enumerate(value)
            case dict() if type(value) is dict:
                for index, (key, part) in enumerate(value.items()):
                    yield from ((f"key {index}", key), (index, part))
            case str() | Path() | bytes() | bytearray() | np.ndarray() | np.generic() | gym.Space():
                pass
            case _:
                yield "class", type(value)
                yield from _state(value)

    def _function(self, function: FunctionType) -> Parts:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The cell is empty.
                yield f"cell {name}", cell.cell_contents
        yield "attributes", vars(function)
        if not self._meets(function.__globals__.get("__name__")):
            return
        self.has_own_code = True
        yield from {
            "code": function.__code__,
            "defaults": (function.__defaults__, function.__kwdefaults__),
        }.items()
        for step in _instructions(function.__code__):
            name = step.argval
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__.keys() - NOTES:
                yield f"global {name}", function.__globals__[name]
            elif step.opname == "IMPORT_NAME":
                for module in name, f"{function.__globals__.get('__package__')}.{name}".rstrip("."):
                    with suppress(Exception):  # An import that fails here fails in a run too.
                        if _is_users(module.partition(".")[0]):
                            yield f"import {module}", import_module(module)

    def _namespace(self, owner: type | ModuleType) -> Parts:
        is_class = isinstance(owner, type)
        module = owner.__module__ if is_class else owner.__name__
        if self._meets(module):
            for name, part in list(vars(owner).items()):
                if name not in NOTES and (is_class or not name.startswith("__")):
                    yield name, part
            if isinstance(owner, type):
                yield "the bases", owner.__bases__
        elif (
            isinstance(owner, type)
            and issubclass(owner, gym.Env)
            and _package(module) not in (*OURS, "gymnasium")
        ):
            with suppress(OSError, TypeError):  # An installed environment may be upgraded.
                yield "source", Path(inspect.getfile(owner)).read_bytes()
            yield "the bases", owner.__bases__

    def _meets(self, module: str | None) -> bool:
        """Whether the module is the user's, in which case it is noted."""
        if module is not None and not _is_users(module):
            return False
        if file := vars(sys.modules.get(module or "", ModuleType(""))).get("__file__"):
            self.sources.add(Path(file).absolute())
        return True

    def named_paths(self) -> dict[tuple[str, int], Path]:
        """The files and folders that some text names, from here or from beside the code."""
        homes = list(dict.fromkeys([Path.cwd(), *sorted(file.parent for file in self.sources)]))
        found = {}
        for text in self._texts:
            paths = (home / os.path.expanduser(text) for home in homes if len(text) <= LONGEST_PATH)  # noqa: PTH111
            real = dict.fromkeys(path.resolve() for path in paths if os.path.exists(path))  # noqa: PTH110
            for index, path in enumerate(real):
                if not any(home.is_relative_to(path) for home in homes):
                    found[text, index] = path
        return found


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _inside(place: bytes, key: object) -> bytes:
    return hashlib.blake2b(place + str(key).encode(), digest_size=16).digest()


def _is_numbers(items: list[Any] | tuple[Any, ...]) -> bool:
    return all(type(item) in NUMBERS for item in items)


def _state(value: Any) -> Parts:
    """An object's attributes, or else what pickling would keep of it."""
    attributes = dict(vars(value)) if hasattr(value, "__dict__") else {}
    module = type(value).__module__
    if _package(module) in OURS:  # The rest is a cache, or depends on our version.
        names = [field.name for field in fields(value)] if is_dataclass(value) else attributes
        attributes = {name: getattr(value, name) for name in names if not name.startswith("_")}
    elif "__wrapped__" in attributes and not _is_users(module):  # A cached or compiled function.
        attributes = {"__wrapped__": attributes["__wrapped__"]}
    elif not isinstance(value, gym.Env):  # Pickling may forget what was changed after it was made.
        with suppress(Exception):
            if not isinstance(recipe := value.__reduce_ex__(4), str):
                yield "pickled", [list(part) if isinstance(part, Iterator) else part for part in recipe]
                attributes = attributes if _is_users(module) else {}
            else:
                yield "name", recipe
    yield from ((f"attribute {name}", part) for name, part in attributes.items() if part is not None)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _package(module: str) -> str:
    return str(module).partition(".")[0]


def _is_users(module: str) -> bool:
    """What is typed at a prompt or in a notebook is the user's, and so is any file that is not installed."""
    package = _package(module)
    if package in OURS:
        return False
    if package == "__main__":
        return True
    if package in sys.modules:
        loaded = vars(sys.modules[package])
        places = [loaded.get("__file__"), *loaded.get("__path__", ())]
    else:
        spec = find_spec(package)
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    place = next(filter(None, places), None)
    return package not in sys.stdlib_module_names if place is None else is_users_file(Path(place))


@cache
def is_users_file(path: Path) -> bool:
    """Whether it is a real place, outside Python's own folders."""
    roots = (Path(root).resolve() for root in INSTALLED)
    return path.is_absolute() and not any(map(path.resolve().is_relative_to, roots))
