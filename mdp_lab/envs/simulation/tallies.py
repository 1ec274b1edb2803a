"""Find the attributes that are only added to, such as a count of sales or a log of actions.

One that changes is taken to be such a tally, and is left out of saved states. In its place goes a `Tally`,
which absorbs arithmetic and new entries but has no value. A search that never asks for one has shown that
none matters.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from mdp_lab.envs.kind_lookup import ATOMS, kind_of
from mdp_lab.envs.simulation.sentry import is_plain_holder
from mdp_lab.envs.simulation.tripwires import Revised

NUMBERS = ATOMS - {type(None), bool, np.bool_, str, bytes}  # `x is None` could not be noticed.
ADDERS = frozenset({"append", "appendleft", "add"})
RECORD_METHODS = frozenset({"__init__", "__repr__", "__eq__", "__replace__"})


class Tally:
    """`alarms` has one for each attribute that it comes from. `first` is a container as reset left it."""

    __slots__ = "alarms", "first"

    def __init__(self, alarms: frozenset[Callable[[], None]]) -> None:
        self.alarms = alarms
        self.first: Any = None

    def trip(self, *_: Any, **__: Any) -> NoReturn:
        for alarm in self.alarms:
            alarm()
        raise Revised

    def absorb(self, *others: Any) -> "Tally":
        return Tally(self.alarms.union(*(other.alarms for other in others if type(other) is Tally)))

    def __getitem__(self, key: Any) -> "Tally":
        try:
            self.first[key]
        except (LookupError, TypeError):  # Whether it is there by now would tell something.
            self.trip()
        return self.absorb()

    def get(self, _: Any, default: Any = None) -> "Tally":
        return self.absorb(default) if self.first is not None and is_number(default) else self.trip()

    def __setitem__(self, _: Any, value: Any) -> None:
        if self.first is None or not is_number(value):
            self.trip()

    def __getattr__(self, name: str) -> Any:
        if _is_record(self.first):
            return self.absorb() if name in vars(self.first) else self.trip()
        if self.first is not None and name in ADDERS:
            return lambda _: None
        return self.absorb if name == "copy" else self.trip()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Tally.__slots__:
            object.__setattr__(self, name, value)
        elif not (_is_record(self.first) and name in vars(self.first) and is_number(value)):
            self.trip()

    def __array_ufunc__(self, _: Any, method: str, *inputs: Any, **options: Any) -> "Tally":
        return self.absorb(*inputs) if method == "__call__" and not options else self.trip()

    __class__ = property(trip)  # What `isinstance` asks.


for _name in "add sub mul truediv floordiv mod pow".split():  # noqa: SIM905
    setattr(Tally, f"__{_name}__", Tally.absorb)
    setattr(Tally, f"__r{_name}__", Tally.absorb)
for _name in "neg", "abs", "round":
    setattr(Tally, f"__{_name}__", Tally.absorb)
for _name in (  # noqa: SIM905
    "bool int float index complex trunc floor ceil hash repr format len iter reversed contains delitem call "
    "lt le gt ge eq ne pos invert and rand or ror xor rxor lshift rlshift rshift rrshift divmod rdivmod "
    "matmul rmatmul array_function"
).split():
    setattr(Tally, f"__{_name}__", Tally.trip)


def _is_record(value: Any) -> bool:
    """Whether it has attributes and no code that could run in their place, as a plain dataclass does."""
    if not is_plain_holder(kind_of(value)) or type(value).__mro__[1:] != (object,):
        return False
    members = vars(type(value)).items()
    code = {name for name, member in members if callable(member) or isinstance(member, property)}
    return code <= RECORD_METHODS and vars(value).keys().isdisjoint(vars(Tally))


def is_number(value: Any) -> bool:
    return type(value) in NUMBERS or type(value) is Tally


def holds_only_numbers(value: Any) -> bool:
    """Whether it is a container through which no other object can be changed."""
    if type(value) is np.ndarray:
        return value.base is None and value.dtype.kind in "iuf"
    if _is_record(value):
        return all(map(is_number, vars(value).values()))
    if type(value) in (dict, defaultdict, Counter):
        return all(map(is_number, value.values()))
    return type(value) in (list, deque, set) and all(map(is_number, value))
