"""A learning rate: a number, or a function of the share of the run that remains, from 1 down to 0."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from mdp_lab.validation import non_negative, positive, shown

RateChoice: TypeAlias = float | str | Callable[[float], float]

OWN = "own:"  # How a user's function is saved, since a folder holds no code.
SAMPLES = 1000  # Of a user's function, which tell it from another.
# How far a rate has moved to the next one, at each share of the way there.
SHAPES: dict[str, Callable[[float], float]] = {
    "linear": lambda share: share,
    "cosine": lambda share: (1 - math.cos(math.pi * share)) / 2,
}


@dataclass(frozen=True)
class Through:
    """A schedule through evenly spaced rates.

    >>> [Through("linear", (0.0, 4.0, 2.0))(remaining) for remaining in (1, 0.75, 0.5, 0)]
    [0.0, 2.0, 4.0, 2.0]
    """

    shape: str
    rates: tuple[float, ...]

    def __call__(self, remaining: float) -> float:
        place = (1 - remaining) * (len(self.rates) - 1)
        index = min(int(place), len(self.rates) - 2)
        start, end = self.rates[index : index + 2]
        return start + (end - start) * SHAPES[self.shape](place - index)


def checked_rate(value: Any, name: str) -> RateChoice:
    if isinstance(value, str) and value.startswith(OWN):
        return value
    if isinstance(value, str) and value.partition(":")[0] in SHAPES:
        value = _parsed(value, name)
    if isinstance(value, str):
        raise ValueError(f"{name} must be a number or a schedule, such as linear:1e-3:0, got {shown(value)}")
    if not callable(value):
        return positive(value, name)
    if not any(_samples(value, name)):
        raise ValueError(f"the schedule of {name} is 0 throughout, so nothing would learn")
    schedule: Callable[[float], float] = value
    return schedule


def is_schedule(rate: RateChoice | None) -> bool:
    return isinstance(rate, str) or callable(rate)


def rate_at(rate: RateChoice, remaining: float) -> float:
    if isinstance(rate, str):
        raise ValueError("the learning rate was a function of your own, which is not saved: pass it again")
    return float(rate(remaining)) if callable(rate) else rate


def as_saved(rate: RateChoice | None) -> float | str | None:
    if isinstance(rate, Through):
        return ":".join([rate.shape, *map(repr, rate.rates)])
    if not callable(rate):
        return rate
    rates = [f"{one:.9g}" for one in _samples(rate, "lr")]
    return f"{OWN}{rates[0]}:{rates[-1]}:{hashlib.sha256(str(rates).encode()).hexdigest()[:8]}"


def _parsed(text: str, name: str) -> Through:
    shape, *words = text.split(":")
    try:
        rates = tuple(map(float, words))
    except ValueError:
        rates = ()
    if len(rates) < 2:
        raise ValueError(f"{name} needs a first and a last rate, such as {shape}:1e-3:0, got {shown(text)}")
    return Through(shape, tuple(non_negative(rate, f"each rate of {name}") for rate in rates))


def _samples(schedule: Callable[[float], float], name: str) -> list[float]:
    """Training never asks for the rate at 0."""
    shares = [index / SAMPLES for index in range(SAMPLES, 0, -1)]
    try:
        return [non_negative(float(schedule(share)), f"{name}({share})") for share in shares]
    except TypeError as error:
        raise ValueError(f"{name} must map the share of the run that remains to a number: {error}") from error
