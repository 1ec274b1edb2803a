"""The options that every agent has, and how an option is checked.

The command line is generated from the configs, so they import neither torch nor numpy.
"""

import math
import sys
from dataclasses import dataclass, fields
from numbers import Real
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin


@dataclass(frozen=True)
class Range:
    """The numbers that an option accepts, and how a message says so."""

    low: float
    high: float
    words: str


Fraction = Annotated[float, Range(0, 1, "a number from 0 to 1")]
Positive = Annotated[float, Range(math.ulp(0), sys.float_info.max, "a finite number above 0")]
NonNegative = Annotated[float, Range(0, sys.float_info.max, "a finite number, at least 0")]
Count = Annotated[int, Range(1, 2**62, "a whole number, at least 1")]
Whole = Annotated[int, Range(0, 2**62, "a whole number, at least 0")]
Widths = Annotated[tuple[int, ...], Range(1, 16_384, "a whole number from 1 to 16,384")]
Threads = Annotated[int, Range(1, 1024, "a whole number from 1 to 1,024")]


@dataclass(frozen=True, kw_only=True)
class Config:
    """The options of every agent."""

    name: ClassVar[str]
    # "module:function", so that a config can be read without importing what it names.
    networks: ClassVar[str]
    recipe: ClassVar[str]
    critic_truth: ClassVar[str] = "v"

    gamma: Fraction = 0.99
    """The discount. An explicit model's own is the default there."""
    lr: Positive = 1e-3
    """The learning rate."""
    hidden: Widths = (64, 64)
    """The widths of the hidden layers."""
    normalise_observations: bool = False
    """Standardise observations by their running mean and variance."""
    normalise_rewards: bool = False
    """Divide rewards by the running size of the discounted return."""
    time_limit: Count | None = None
    """Truncate episodes at this length, in place of the environment's own limit."""
    device: str = "cpu"
    """Where the networks run: cpu, or cuda."""
    threads: Threads = 1
    """Torch's threads during training. Small networks are fastest on one."""

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, checked(field.name, getattr(self, field.name), field.type))
        object.__setattr__(self, "device", str(self.device))

    def to_dict(self) -> dict[str, Any]:
        """The options as JSON-able data, from which `configure` builds the config again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def refuse_ignored(self, reason: str, *names: str) -> None:
        """Raise if one of these options is not at its default, since it would have no effect."""
        for name in names:
            if getattr(self, name) != getattr(type(self), name):
                raise ValueError(f"{name}={getattr(self, name)!r} would have no effect: {reason}")


def checked(name: str, value: Any, hint: Any) -> Any:
    """`value` as the plain type that `hint` names, or a ValueError that says what is accepted."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Union:
        return None if value is None else checked(name, value, arguments[0])
    if origin is Literal and not (isinstance(value, str) and value in arguments):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, arguments))}, got {value!r}")
    if hint is bool:
        if value not in (True, False):
            raise ValueError(f"{name} must be True or False, got {value!r}")
        return bool(value)
    if origin is not Annotated or not isinstance(arguments[1], Range):
        return value
    kind, accepted = arguments[:2]
    if get_origin(kind) is not tuple:
        return _number(name, value, kind, accepted)
    if not isinstance(value, tuple | list):
        raise ValueError(f"{name} must be a tuple of widths, such as (64, 64), got {value!r}")
    return tuple(_number(f"each of {name}", item, int, accepted) for item in value)


def _number(name: str, value: Any, kind: type, accepted: Range) -> Any:
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and accepted.low <= value <= accepted.high and (kind is float or value % 1 == 0)):
        raise ValueError(f"{name} must be {accepted.words}, got {value!r}")
    return kind(value)
