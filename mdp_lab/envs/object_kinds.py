"""How each kind of Python object is taken apart and put together again.

An object is a label, which is hashable plain data, and children, which are other objects.
"""

import datetime
import enum
import logging
import pickle
import random
import sys
import types
from collections import defaultdict, deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np
from gymnasium.envs.registration import EnvSpec

from mdp_lab.envs.gym_internals import FIXED_NAMES
from mdp_lab.envs.mujoco_fields import is_physics, read_fields, write_fields
from mdp_lab.lqg.system import LQG
from mdp_lab.model.mdp import MDP

Parts: TypeAlias = tuple[Any, Collection[Any]]

NUMPY_ATOMS = {np.dtype(code).type for code in "?bhilqBHILQefd"}
ATOMS = frozenset({type(None), bool, int, float, str, bytes, *NUMPY_ATOMS})
DESCRIPTIONS = EnvSpec, MDP, LQG
_CONSTANTS = (
    *(type, types.ModuleType, types.CodeType, enum.Enum, np.dtype, np.ufunc, np.generic, complex, range),
    *(PurePath, datetime.date, datetime.timedelta, logging.Logger, *DESCRIPTIONS),
)
_ANY_SEED = np.random.SeedSequence(0)


class Unsaveable(ValueError):
    """The state holds something that cannot be copied, or cannot be put back."""


class Kind:
    """An object that changes in place. A new one starts `blank`, so that its children can refer to it."""

    mutable = True

    def split(self, value: Any) -> Parts:
        raise NotImplementedError

    def blank(self, cls: Any, label: Any) -> Any:
        return cls.__new__(cls)

    def fill(self, value: Any, label: Any, children: Collection[Any]) -> None:
        raise NotImplementedError

    def has(self, value: Any, label: Any, children: Collection[Any]) -> bool:
        """Whether `split` would give this label, and these very children."""
        now, held = self.split(value)
        return bool(now == label) and list(map(id, held)) == list(map(id, children))


class Holder(Kind):
    """An object with named attributes."""

    def __init__(self, cls: type) -> None:
        members = (item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
        self.slots = {name: slot for name, slot in members if isinstance(slot, types.MemberDescriptorType)}
        self.has_dict = bool(cls.__dictoffset__)

    def read(self, value: Any) -> dict[str, Any]:
        held: dict[str, Any] = value.__dict__ if self.has_dict else {}
        if self.slots:
            held = held | {name: getattr(value, name) for name in self.slots if hasattr(value, name)}
        return held if FIXED_NAMES.isdisjoint(held) else {n: held[n] for n in held if n not in FIXED_NAMES}

    def write(self, value: Any, attributes: dict[str, Any]) -> None:
        """Past any property or `__setattr__`, so that a name in a file never runs code."""
        for name, slot in self.slots.items():
            if name in attributes:
                slot.__set__(value, attributes.pop(name))
            elif hasattr(value, name):
                slot.__delete__(value)
        if self.has_dict:
            held = value.__dict__
            held.update(attributes)
            if len(held) > len(attributes):
                for name in held.keys() - attributes.keys() - FIXED_NAMES:
                    del held[name]

    def split(self, value: Any) -> Parts:
        held = self.read(value)
        return tuple(held), held.values()

    def blank(self, cls: Any, label: Any) -> Any:
        return object.__new__(cls) if cls is not types.SimpleNamespace else cls()

    def fill(self, value: Any, label: Any, children: Collection[Any]) -> None:
        self.write(value, dict(zip(label, children, strict=True)))


class Physics(Holder):
    def read(self, value: Any) -> dict[str, Any]:
        return read_fields(value)

    def write(self, value: Any, attributes: dict[str, Any]) -> None:
        write_fields(value, attributes)


class Items(Kind):
    """A list, a deque or a set."""

    def split(self, value: Any) -> Parts:
        if isinstance(value, set):
            return None, sorted(value, key=repr)
        return value.maxlen if isinstance(value, deque) else None, value

    def blank(self, cls: Any, label: Any) -> Any:
        return cls() if label is None else deque(maxlen=label)

    def fill(self, value: Any, label: Any, children: Collection[Any]) -> None:
        value.clear()
        (value.update if isinstance(value, set) else value.extend)(children)


class Pairs(Kind):
    """A dict: its keys, then its values, then any factory of defaults."""

    def split(self, value: Any) -> Parts:
        factory = [value.default_factory] if isinstance(value, defaultdict) else []
        return len(value), [*value, *value.values(), *factory]

    def fill(self, value: Any, label: Any, children: Collection[Any]) -> None:
        items = list(children)
        if isinstance(value, defaultdict):
            value.default_factory = items.pop()
        value.clear()
        for key, item in zip(items[:label], items[label:], strict=True):
            value[key] = item


class Array(Kind):
    def split(self, value: Any) -> Parts:
        dtype = value.dtype
        if dtype.hasobject:
            return (dtype.str, value.shape, None), value.ravel().tolist()
        return (dtype if dtype.names else dtype.str, value.shape, value.tobytes()), ()

    def blank(self, cls: Any, label: Any) -> Any:
        return np.empty(label[1], label[0])

    def fill(self, value: Any, label: Any, children: Collection[Any]) -> None:
        dtype, shape, data = label
        flat = np.fromiter(children, object) if data is None else np.frombuffer(data, dtype)
        value[...] = flat.reshape(shape)

    def has(self, value: Any, label: Any, children: Collection[Any]) -> bool:
        if label[2] is None or not value.flags.c_contiguous or value.dtype.kind in "mM":
            return super().has(value, label, children)
        return bool(value.shape == label[1] and label[2].startswith(value))  # Compares with no copy.


class Cell(Kind):
    """A variable of a closure."""

    def split(self, value: Any) -> Parts:
        with suppress(ValueError):  # It has no value yet.
            return None, [value.cell_contents]
        return None, []

    def fill(self, value: Any, label: Any, children: Collection[Any]) -> None:
        for child in children:
            value.cell_contents = child


class Chance(Kind):
    """A random generator. Its label is its algorithm, and where it stands in its stream is kept apart."""

    def split(self, value: Any) -> Parts:
        return type(value.bit_generator).__name__ if isinstance(value, np.random.Generator) else None, ()

    def blank(self, cls: Any, label: Any) -> Any:
        if label is None:
            return cls()
        return cls(
            {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}[label](_ANY_SEED)
        )

    def fill(self, value: Any, label: Any, children: Collection[Any]) -> None:
        pass

    @staticmethod
    def position(generator: Any) -> Any:
        match generator:
            case np.random.Generator():
                return generator.bit_generator.state
            case np.random.RandomState():
                return generator.get_state(legacy=False)
            case random.Random():
                return generator.getstate()
        return generator.get_state().numpy()

    @staticmethod
    def move(generator: Any, position: Any) -> None:
        match generator:
            case np.random.Generator():
                generator.bit_generator.state = position
            case np.random.RandomState():
                generator.set_state(position)
            case random.Random():
                generator.setstate(position)
            case _:
                generator.set_state(generator.get_state().new_tensor(position))

    @staticmethod
    def seed(generator: Any, seed: int) -> None:
        match generator:
            case np.random.Generator():
                generator.bit_generator.state = type(generator.bit_generator)(seed).state
            case np.random.RandomState() | random.Random():
                generator.seed(seed % 2**32)
            case _:
                generator.manual_seed(seed)


class Tensor(Kind):
    """One of torch's, which is not imported for this."""

    def split(self, value: Any) -> Parts:
        return ARRAY.split(value.numpy(force=True))

    def blank(self, cls: Any, label: Any) -> Any:
        import torch

        return torch.from_numpy(ARRAY.blank(cls, label))

    def fill(self, value: Any, label: Any, children: Collection[Any]) -> None:
        ARRAY.fill(value.detach().numpy(), label, children)


@dataclass(frozen=True)
class Pickled:
    """Made and read in this process only: no file can hold one."""

    data: bytes = field(compare=False)
    contents: bytes  # What tells it from another.


class Sealed(Kind):
    """An object that we cannot see into. Its pickle, if it has one, shows whether it has changed."""

    def split(self, value: Any) -> Parts:
        try:
            data = pickle.dumps(value)
            return Pickled(
                data, _table_contents(value) if hasattr(value, "axes") and hasattr(value, "iloc") else data
            ), ()
        except Exception:  # Each library refuses in its own way.
            return None, ()

    def blank(self, cls: Any, label: Any) -> Any:
        if not isinstance(label, Pickled):
            raise Unsaveable(f"a {cls.__name__} cannot be copied")
        return pickle.loads(label.data)

    def fill(self, value: Any, label: Any, children: Collection[Any]) -> None:
        pass


class Frozen(Kind):
    """An object that is made from its children, and then never changes."""

    mutable = False

    def split(self, value: Any) -> Parts:
        match value:
            case tuple():
                return None, value
            case frozenset():
                return None, sorted(value, key=repr)
            case slice():
                return None, (value.start, value.stop, value.step)
            case partial():
                return None, (value.func, value.args, value.keywords)
            case types.FunctionType():
                return Code(value), (value.__closure__, value.__defaults__, value.__kwdefaults__)
            case np.ndarray():
                offset = value.ctypes.data - value.base.ctypes.data  # type: ignore[union-attr]
                return (value.shape, value.dtype.str, offset, value.strides), (value.base,)
        return MethodName(value.__name__), (value.__self__,)

    def make(self, cls: Any, label: Any, children: Any) -> Any:
        if issubclass(cls, tuple):
            return tuple.__new__(cls, children)
        if cls is frozenset:
            return cls(children)
        if cls is slice:
            return cls(*children)
        if cls is partial:
            return cls(children[0], *children[1], **children[2])
        if cls is np.ndarray:
            if children[0].dtype.hasobject or np.dtype(label[1]).hasobject:
                raise Unsaveable("a view of objects cannot be rebuilt")
            return cls(label[0], label[1], children[0], *label[2:])
        if cls is types.FunctionType:
            function = cls(label.code, label.globals, None, children[1], children[0])
            function.__kwdefaults__ = children[2]
            return function
        return getattr(children[0], label.name)


class Code:
    """What a function does, apart from the variables that it holds."""

    def __init__(self, function: types.FunctionType) -> None:
        self.code, self.globals = function.__code__, function.__globals__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self.code == other.code

    def __hash__(self) -> int:
        return hash(self.code)


@dataclass(frozen=True)
class MethodName:
    """Not plain text, so that no file can name a method to be called."""

    name: str


ARRAY, CHANCE, FROZEN, SEALED = Array(), Chance(), Frozen(), Sealed()
_METHODS = types.MethodType, types.BuiltinMethodType


def kind_of(value: object) -> Kind | None:
    """None for a constant, such as a class or a member of an enum."""
    cls: type = type(value)
    kind = kind_of_class(cls)
    if kind is ARRAY:
        base = value.base  # type: ignore[attr-defined]
        if type(base) is np.ndarray and base.flags.c_contiguous and base.dtype.kind in "biuf":
            return FROZEN  # A view follows changes to its base, and a copy would not.
    elif cls in _METHODS and isinstance(value.__self__, types.ModuleType | None):  # type: ignore[attr-defined]
        return None
    return kind


@lru_cache(maxsize=1024)
def kind_of_class(cls: type) -> Kind | None:
    package = getattr(cls, "__module__", "").partition(".")[0]  # SWIG's classes have none.
    if issubclass(cls, _CONSTANTS) or cls is object:
        return None
    if cls is np.ndarray:
        return ARRAY
    if cls in (list, deque, set):
        return Items()
    if issubclass(cls, dict) and package in ("builtins", "collections"):
        return Pairs()
    if issubclass(cls, tuple) or cls in (frozenset, slice, partial, types.FunctionType, *_METHODS):
        return FROZEN
    if cls is types.CellType:
        return Cell()
    if cls in (np.random.Generator, np.random.RandomState, random.Random):
        return CHANCE
    if package == "torch" and cls.__name__ in ("Generator", "Tensor", "Parameter"):
        return CHANCE if cls.__name__ == "Generator" else Tensor()
    if is_physics(cls):
        return Physics(cls)
    is_python = package != "pandas" and all(map(_is_written_in_python, cls.__mro__[:-1]))
    return Holder(cls) if is_python or cls is types.SimpleNamespace else SEALED


def _table_contents(table: Any) -> bytes:
    """The labels and values of a pandas table, whose pickle changes when it is only read."""
    hashes = sys.modules["pandas"].util.hash_pandas_object(table).to_numpy()
    return bytes(hashes.data) + repr([list(axis) for axis in table.axes[1:]]).encode()


def _is_written_in_python(cls: type) -> bool:
    """Whether its instances have no room for anything but attributes."""
    room = object.__basicsize__ + 8 * (2 + len(Holder(cls).slots))
    is_heap_type = cls.__flags__ & 1 << 9
    makes_itself = isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)
    return bool(is_heap_type) and not makes_itself and cls.__basicsize__ <= room
