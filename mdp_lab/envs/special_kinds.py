"""The kinds of object that are no containers: generators, tensors, functions, and what we cannot see into."""

import pickle
import random
import sys
import types
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from mdp_lab.envs.object_kinds import ARRAY, Kind, Parts, Unsaveable

_ANY_SEED = np.random.SeedSequence(0)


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

    @staticmethod
    def fits(value: Any) -> bool:
        """Whether an array can hold it, as none can a sparse one or one of bfloat16."""
        try:
            value.detach().new_empty(0).numpy(force=True)
        except (TypeError, RuntimeError, ValueError):
            return False
        return not value.is_nested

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


def _table_contents(table: Any) -> bytes:
    """The labels and values of a pandas table, whose pickle changes when it is only read."""
    hashes = sys.modules["pandas"].util.hash_pandas_object(table).to_numpy()
    return bytes(hashes.data) + repr([list(axis) for axis in table.axes[1:]]).encode()


CHANCE, FROZEN, SEALED = Chance(), Frozen(), Sealed()
