"""The backward scans. Each body (`.py_func`) also runs on arrays of sympy symbols."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numba.extending import register_jitable

from mdp_lab import estimators
from mdp_lab.arrays import Bools, Floats
from mdp_lab.compiled import kernel
from mdp_lab.estimators import Quantity, Step, gae_terms, td_error

register_jitable(td_error)
register_jitable(gae_terms)


def masked(quantity: Quantity, hidden: bool, zero: Quantity) -> Quantity:
    """A choice and not a product, since 0 * NaN is NaN. `zero` has the type that the result must keep."""
    return zero if hidden else quantity


register_jitable(masked)


@kernel
def scan(c0: Floats, w0: Floats, c: Floats, w: Floats, ended: Bools, window: int, out: Floats) -> None:
    """out = c0 + w0 G' on [T, N], where G = c + w G' stops at an episode's end or the `window`'s."""
    length, width = out.shape
    for n in range(width):
        later = 0
        for t in range(length - 1, -1, -1):
            if window < length:
                last = t
                while last < min(t + window, length) - 1 and not ended[last, n]:
                    last += 1
                later = 0
                for k in range(last, t, -1):
                    later = c[k, n] + w[k, n] * later
            if ended[t, n]:
                later = 0
            out[t, n] = c0[t, n] + w0[t, n] * later
            later = c[t, n] + w[t, n] * later


def _gae_scan(description_checksum: int) -> Callable[..., bool]:
    # Numba's cache watches this file and the closure, but not estimators.py, which is compiled in too.
    @kernel
    def gae_scan(
        rewards: Floats,
        values: Floats,
        next_values: Floats,
        terminated: Bools,
        truncated: Bools,
        gamma: Quantity,
        lam: Quantity,
        length: int,
        out: Floats,
    ) -> bool:
        """GAE's description and its scan in one pass over flattened arrays. Returns whether `out` is finite."""
        _ = description_checksum
        width = len(out) // length
        gamma, lam, zero = out.dtype.type(gamma), out.dtype.type(lam), out.dtype.type(0)

        def advantage(at: Quantity, later: Quantity) -> Quantity:
            next_value = masked(next_values[at], terminated[at], zero)
            c, w = gae_terms(Step(rewards[at], values[at], next_value, gamma, 1), lam)
            return c + masked(w, terminated[at] | truncated[at], zero) * later

        # Unsigned indices need no check for wrapping around, which lets the loops be vectorised.
        if width == 1:
            running = zero
            for t in range(length - 1, -1, -1):
                out[np.uintp(t)] = running = advantage(np.uintp(t), running)
        else:
            later = np.full(width, zero)
            for t in range(length - 1, -1, -1):
                for n in range(width):
                    at = np.uintp(t * width + n)
                    out[at] = later[n] = advantage(at, later[n])
        # A NaN or an infinity survives every product with w, so it always reaches the first step.
        finite = True
        for n in range(width):
            finite &= out[n] - out[n] == 0
        return finite

    return gae_scan


gae_scan = _gae_scan(zlib.crc32(Path(estimators.__file__).read_bytes()))
