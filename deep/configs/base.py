"""The options that every agent has, and how an option is checked.

The command line is generated from the configs, so they import neither torch nor numpy.
"""

from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Literal,
    TypeAlias,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from deep.configs.rate_schedules import RateChoice, as_saved, checked_rate, is_schedule, rate_at
from mdp_lab.validation import fraction, non_negative, positive, whole_number

# An option's type carries the function that checks it.
Fraction = Annotated[float, fraction]
Positive = Annotated[float, positive]
NonNegative = Annotated[float, non_negative]
Count = Annotated[int, partial(whole_number, most=2**62)]
Whole = Annotated[int, partial(whole_number, least=0, most=2**62)]
Widths = Annotated[tuple[int, ...], partial(whole_number, most=16_384)]
Threads = Annotated[int, partial(whole_number, most=1024)]
if TYPE_CHECKING:
    Rate: TypeAlias = RateChoice
else:
    Rate = Annotated[float | str, checked_rate]  # All that a command line can give.


# These reach an update only as the values of its tensors, or not at all.
ONLY_NUMBERS = {
    "lr",
    "critic_lr",
    "anneal",
    "gamma",
    "lam",
    "epsilon",
    "explore_steps",
    "noise",
    "time_limit",
}

Default = TypeVar("Default")


def later(default: Default) -> Default:
    """An option that released runs did not have. Its default must be what they did, so that they go on."""
    return field(default=default, metadata={"later": True})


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
    lr: Rate = 1e-3
    """The learning rate, or a schedule through evenly spaced rates: linear:1e-3:0, or cosine:0:1e-3:0."""
    anneal: bool = False
    """Lower each learning rate that has no schedule linearly, to 0 at the last step."""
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
    tape: bool = later(True)
    """Replay updates from a recording. Without it they run as ordinary torch, for hooks and debuggers."""
    bfloat16: bool = later(False)
    """Multiply an update's large matrices in bfloat16, where the processor can. It pays from 256 x 256."""
    mask_actions: bool = later(False)
    """Obey info["action_mask"]. A model's legal actions and an environment's action_masks() always are."""
    pictures: Literal["auto", "cnn", "flat"] = later("auto")
    """How a picture is read: by a small convolutional network, or as one flat row. New runs take cnn."""

    def __post_init__(self) -> None:
        for option in fields(self):
            object.__setattr__(
                self, option.name, checked(option.name, getattr(self, option.name), option.type)
            )
        object.__setattr__(self, "device", str(self.device))
        if self.anneal and all(map(is_schedule, self.given_rates.values())):
            self.refuse_ignored("the learning rate has a schedule", "anneal")

    @property
    def frozen(self) -> bool:
        """Whether the policy is held fixed, so that only the critic learns."""
        return False

    @property
    def given_rates(self) -> dict[str, RateChoice]:
        return {"lr": self.lr}

    @cached_property
    def has_schedule(self) -> bool:
        return any(map(is_schedule, self.given_rates.values()))

    def rate(self, role: str, remaining: float = 1.0) -> float:
        """The learning rate of an optimiser, when this share of the run remains."""
        own = self.given_rates.get(f"{role}_lr")
        given = self.lr if own is None else own
        rate = rate_at(given, remaining)
        if role == "critic" and own is None:
            rate = self.critic_rate(rate)
        return rate * remaining if self.anneal and not is_schedule(given) else rate

    def critic_rate(self, lr: float) -> float:
        """That of a critic which is given none of its own."""
        return lr

    @property
    def batch_steps(self) -> int | None:
        """The steps behind one round of learning. None for whole episodes."""
        return 1

    @property
    def convolves(self) -> bool:
        return self.pictures == "cnn"

    @property
    def has_linear_actor(self) -> bool:
        return False

    @property
    def structure(self) -> dict[str, Any]:
        """The options that may shape the operations of an update. Runs that agree on them can share it."""
        options = {option.name: getattr(self, option.name) for option in fields(self)}
        return {"agent": self.name} | {name: options[name] for name in options if name not in ONLY_NUMBERS}

    @classmethod
    def later_options(cls) -> dict[str, Any]:
        return {option.name: option.default for option in fields(cls) if option.metadata.get("later")}

    def to_dict(self) -> dict[str, Any]:
        """The options as JSON-able data, from which `configure` builds the config again."""
        rates = {name: as_saved(rate) for name, rate in self.given_rates.items()}
        return {option.name: getattr(self, option.name) for option in fields(self)} | rates

    def refuse_ignored(self, reason: str, *names: str) -> None:
        """Raise if one of these options is not at its default, since it would have no effect."""
        for name in names:
            if getattr(self, name) != getattr(type(self), name):
                raise ValueError(f"{name}={getattr(self, name)!r} would have no effect: {reason}")


@dataclass(frozen=True, kw_only=True)
class ActorConfig(Config):
    """An actor beside the critic."""

    critic_lr: Rate | None = None
    """The critic's learning rate, if it is not lr."""
    actor: Literal["learned", "frozen", "table"] = "learned"
    """frozen fits only the critic. table is a frozen table of probabilities, which `policy` fills."""

    @property
    def frozen(self) -> bool:
        return self.actor != "learned"

    @property
    def given_rates(self) -> dict[str, RateChoice]:
        return super().given_rates | ({} if self.critic_lr is None else {"critic_lr": self.critic_lr})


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
