"""How each kind of Python object is taken apart and put together again.

An object is a label, which is hashable plain data, and children, which are other objects.
"""

import types
from collections import defaultdict, deque
from collections.abc import Collection
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from mdp_lab.envs.gym_internals import FIXED_NAMES
from mdp_lab.envs.mujoco_fields import read_fields, write_fields

Parts: TypeAlias = tuple[Any, Collection[Any]]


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


ARRAY = Array()
