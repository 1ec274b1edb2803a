"""Refuse a computation that would not fit, before anything is allocated for it."""

import math

MOST_ENTRIES = 2**26  # Of one dense table: 512 MiB. A solve holds about eight such tables at once.


class TooLargeError(ValueError):
    """The request is valid, but past a stated limit."""


def require_room(what: str, shape: tuple[int, ...], advice: str) -> None:
    """Refuse `what` if the dense float64 table that it needs is past the limit."""
    entries = math.prod(shape)
    if entries > MOST_ENTRIES:
        size = " x ".join(f"{length:,}" for length in shape)
        raise TooLargeError(
            f"{what} needs a {size} table ({entries / 2**27:,.2f} GiB), "
            f"past the limit of {MOST_ENTRIES / 2**27:g} GiB; {advice}"
        )


def require_steps(what: str, steps: int, most: int) -> None:
    if steps > most:
        raise TooLargeError(f"{what} of {steps:,} steps is past the limit of {most:,}")
