"""The numbers in MuJoCo's model and data, by name. Nothing here imports MuJoCo."""

from functools import reduce
from operator import attrgetter
from typing import Any

import numpy as np

_NAMES: dict[tuple[type, int], tuple[str, ...]] = {}


def is_physics(cls: type) -> bool:
    return cls.__name__ in ("MjModel", "MjData") and cls.__module__.startswith("mujoco")


def read_fields(physics: Any) -> dict[str, Any]:
    """Arrays as their bytes, and numbers as they are."""
    names = _names(physics)
    values = attrgetter(*names)(physics)
    return {n: v.tobytes() if type(v) is np.ndarray else v for n, v in zip(names, values, strict=True)}


def write_fields(physics: Any, fields: dict[str, Any]) -> None:
    for name, now in read_fields(physics).items():
        if (value := fields[name]) != now:
            *owners, last = name.split(".")
            owner = reduce(getattr, owners, physics)
            if isinstance(value, bytes):
                array = getattr(owner, last)
                array[...] = np.frombuffer(value, array.dtype).reshape(array.shape)
            else:
                setattr(owner, last, value)


def _names(physics: Any) -> tuple[str, ...]:
    key = type(physics), physics.nbuffer
    if key not in _NAMES:
        if type(physics).__name__ == "MjData":
            # Contacts and constraints are empty in new data, and every step works them out again.
            _NAMES[key] = ("time", *_arrays(type(physics)(physics.model)))
        else:
            options = (f"opt.{name}" for name in dir(physics.opt) if not name.startswith("_"))
            _NAMES[key] = (*_arrays(physics), *options)
    return _NAMES[key]


def _arrays(physics: Any) -> list[str]:
    fields = ((name, getattr(physics, name)) for name in dir(physics) if not name.startswith("_"))
    return [name for name, x in fields if type(x) is np.ndarray and x.size and x.flags.writeable]
