"""What double precision can resolve. Each figure is judged by the numbers behind it, and by no others."""

import numpy as np

from mdp_lab.arrays import Floats
from mdp_lab.exact.errors import Uncertified
from mdp_lab.exact.linear.series import ROUNDOFF

ROUNDING = 16 * ROUNDOFF
SQUARABLE = 1e140  # Leaves room for a square to be summed over the longest episode.


def resolved(x: Floats, size: Floats | float) -> Floats:
    """x, with 0 for each entry that is no more than the rounding of numbers of its own `size`."""
    return np.where(np.abs(x) <= ROUNDING * size, 0.0, x)


def require_squarable(size: float, what: str = "rewards or values") -> None:
    """Refuse a variance that would overflow to inf, or underflow to 0."""
    if size and not 1 / SQUARABLE <= size <= SQUARABLE:
        raise Uncertified(
            f"{what} of size {size:.3g} have a variance that double precision cannot hold; "
            f"rescale the rewards, so that it lies between {1 / SQUARABLE:g} and {SQUARABLE:g}"
        )
