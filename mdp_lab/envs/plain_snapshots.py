"""A snapshot as plain data for a file, and back.

A file names classes and constants, and reading it looks each name up among those that the environment is seen
to use. So it imports nothing, and calls no constructor.
"""

import enum
import hashlib
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from mdp_lab.envs.births import Birth
from mdp_lab.envs.keepers import Snapshot
from mdp_lab.envs.kind_lookup import ATOMS, kind_of_class
from mdp_lab.envs.object_graph import Node
from mdp_lab.envs.object_kinds import Holder, Unsaveable
from mdp_lab.envs.special_kinds import Code, MethodName, Pickled
from mdp_lab.lqg.system import LQG
from mdp_lab.model.mdp import MDP

_CONTAINERS = (
    *(list, tuple, dict, set, frozenset, slice, deque, defaultdict, OrderedDict, Counter),
    *(types.SimpleNamespace, np.ndarray, np.random.Generator),
)


def to_plain(snapshot: Snapshot) -> dict[str, Any]:
    return {"key": _mapped(snapshot.key, _plain), "positions": snapshot.positions}


def from_plain(saved: Iterable[dict[str, Any]], births: Iterable[Birth]) -> list[Snapshot]:
    """`births` show what the environment uses. One that is taken after some steps shows more."""
    known = _vocabulary(births)

    def live(leaf: dict[str, Any]) -> Any:
        if "dtype" in leaf:
            return np.frombuffer(leaf["bytes"], leaf["dtype"])[0]
        if leaf["name"] not in known:
            raise Unsaveable(f"it held {leaf['name']}, which a new copy was not seen to use")
        found = known[leaf["name"]]
        return found.fromisoformat(leaf["date"]) if "date" in leaf and issubclass(found, date) else found

    return [Snapshot(_mapped(plain["key"], live), plain["positions"]) for plain in saved]


def digest(node: Node) -> str:
    """The same in every process."""

    def text(leaf: Any) -> str:
        return hashlib.sha256(leaf.contents).hexdigest() if isinstance(leaf, Pickled) else _name(leaf)

    def feed(node: Node) -> None:
        if type(node) is bytes:
            found.update(node)
        elif type(node) is tuple and not {int, float}.issuperset(map(type, node)):
            found.update(b"(%d" % len(node))
            for part in node:
                feed(part)
        elif type(node) is tuple:
            found.update(
                np.array(node).astype(str).tobytes() if len(node) < 64 else np.array(node, float).data
            )
        else:
            found.update(f"{node if type(node) in ATOMS else text(node)!r},".encode())

    found = hashlib.sha256()
    feed(node)
    return found.hexdigest()[:16]


def used_by(births: Iterable[Birth]) -> Iterator[Any]:
    """The classes, code and constants in them."""
    for birth in births:
        for original in birth.originals.values():
            found = [type(original.value)]
            _mapped((original.label, original.nodes), found.append)
            yield from found


def _mapped(node: Node, function: Callable[[Any], Any]) -> Node:
    """With `function` applied to every leaf that is not a number or a text."""
    if type(node) is not tuple:
        return node if type(node) in ATOMS else function(node)
    return node if ATOMS.issuperset(map(type, node)) else tuple([_mapped(part, function) for part in node])


def _plain(leaf: Any) -> dict[str, Any]:
    if isinstance(leaf, Pickled):
        raise Unsaveable("it makes an object that only pickle can store")
    if isinstance(leaf, np.generic) and leaf.nbytes and not leaf.dtype.names:
        return {"dtype": leaf.dtype.str, "bytes": leaf.tobytes()}
    if isinstance(leaf, date):
        return {"name": _name(type(leaf)), "date": leaf.isoformat()}
    return {"name": _name(leaf)}


def _name(leaf: Any) -> str:
    match leaf:
        case type():  # Not by its module, which is `__main__` in one process and not in the next.
            return f"the class {leaf.__qualname__}"
        case enum.Enum():
            return f"{type(leaf).__qualname__}.{leaf.name}"
        case Code():
            return f"the function {leaf.code.co_qualname} {digest(leaf.code.co_code)}"
        case MethodName() | types.ModuleType():
            return leaf.name if isinstance(leaf, MethodName) else leaf.__name__
        case EnvSpec():
            return leaf.id
        case MDP() | LQG():
            columns = (
                [getattr(leaf, x.name) for x in fields(leaf)] if is_dataclass(leaf) else vars(leaf).values()
            )
            return digest(tuple(x.tobytes() for x in columns if isinstance(x, np.ndarray)))
    return repr(leaf).partition(" at 0x")[0]


def _vocabulary(births: Iterable[Birth]) -> dict[str, Any]:
    """What they use, and the harmless classes that stand in the same modules, which they may use later."""
    used = list({id(one): one for one in used_by(births)}.values())
    modules = {getattr(one, "__module__", "") for one in used if isinstance(one, type)}
    beside = [
        one
        for module in modules
        if module in sys.modules and not _is_standard(module)
        for one in vars(sys.modules[module]).values()
        if isinstance(one, type) and _is_harmless(one)
    ]
    found = [*beside, *_CONTAINERS, *(type(one) for one in used if isinstance(one, enum.Enum | date)), *used]
    members = [member for one in found if isinstance(one, enum.EnumMeta) for member in one]  # type: ignore[var-annotated]
    return {_name(one): one for one in (*found, *members)}


def _is_harmless(cls: type) -> bool:
    with suppress(AttributeError):
        is_data = isinstance(kind_of_class(cls), Holder) or issubclass(cls, enum.Enum | tuple)
        return is_data and not _is_standard(cls.__module__) and not hasattr(cls, "__del__")
    return False


def _is_standard(module: str) -> bool:
    return module != "__main__" and module.partition(".")[0] in sys.stdlib_module_names
