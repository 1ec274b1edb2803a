"""Which kind an object is of."""

import datetime
import enum
import logging
import random
import types
from collections import deque
from functools import lru_cache, partial
from pathlib import PurePath

import numpy as np
from gymnasium.envs.registration import EnvSpec

from mdp_lab.envs.mujoco_fields import is_physics
from mdp_lab.envs.object_kinds import ARRAY, Cell, Holder, Items, Kind, Pairs, Physics
from mdp_lab.envs.special_kinds import CHANCE, FROZEN, SEALED, Tensor
from mdp_lab.lqg.system import LQG
from mdp_lab.model.mdp import MDP

NUMPY_ATOMS = {np.dtype(code).type for code in "?bhilqBHILQefd"}
ATOMS = frozenset({type(None), bool, int, float, str, bytes, *NUMPY_ATOMS})
DESCRIPTIONS = EnvSpec, MDP, LQG
_CONSTANTS = (
    *(type, types.ModuleType, types.CodeType, enum.Enum, np.dtype, np.ufunc, np.generic, complex, range),
    *(PurePath, datetime.date, datetime.timedelta, logging.Logger, *DESCRIPTIONS),
)
_METHODS = types.MethodType, types.BuiltinMethodType


def kind_of(value: object) -> Kind | None:
    """None for a constant, such as a class or a member of an enum."""
    cls: type = type(value)
    kind = kind_of_class(cls)
    if kind is ARRAY:
        base = value.base  # type: ignore[attr-defined]
        if type(base) is np.ndarray and base.flags.c_contiguous and base.dtype.kind in "biuf":
            return FROZEN  # A view follows changes to its base, and a copy would not.
    elif isinstance(kind, Tensor) and not kind.fits(value):
        return SEALED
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


def _is_written_in_python(cls: type) -> bool:
    """Whether its instances have no room for anything but attributes."""
    room = object.__basicsize__ + 8 * (2 + len(Holder(cls).slots))
    is_heap_type = cls.__flags__ & 1 << 9
    makes_itself = isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)
    return bool(is_heap_type) and not makes_itself and cls.__basicsize__ <= room
