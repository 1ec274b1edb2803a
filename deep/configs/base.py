"""The options that every agent has, and how an option is checked.

The command line is generated from the configs, so they import neither torch nor numpy.
"""

from dataclasses import dataclass, fields
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

from mdp_lab.validation import fraction, non_negative, positive, whole_number

# An option's type carries the function that checks it.
Fraction = Annotated[float, fraction]
Positive = Annotated[float, positive]
NonNegative = Annotated[float, non_negative]
Count = Annotated[int, partial(whole_number, most=2**62)]
Whole = Annotated[int, partial(whole_number, least=0, most=2**62)]
Widths = Annotated[tuple[int, ...], partial(whole_number, most=16_384)]
Threads = Annotated[int, partial(whole_number, most=1024)]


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
    if origin is not Annotated:
        return value
    kind, check = arguments[:2]
    if get_origin(kind) is not tuple:
        return check(value, name)
    if not isinstance(value, tuple | list):
        raise ValueError(f"{name} must be a tuple of widths, such as (64, 64), got {value!r}")
    return tuple(check(item, f"each of {name}") for item in value)
