"""The backward scans. Each body (`.py_func`) also runs on arrays of sympy symbols."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numba.extending import register_jitable

from mdp_lab.arrays import Bools, Floats
from mdp_lab.compiled import kernel
from mdp_lab.estimators import descriptions
from mdp_lab.estimators.descriptions import Quantity, Step, gae_terms, td_error

NARROW = 8  # Up to this many columns are quicker one at a time than as vectors.


def _advantage(
    step: Step, terminated: bool, truncated: bool, lam: Quantity, later: Quantity, zero: Quantity
) -> Quantity:
    # A choice and not a product, since 0 * NaN is NaN. `zero` keeps the arithmetic in the arrays' type.
    next_value = zero if terminated else step.next_value
    c, w = gae_terms(Step(step.reward, step.value, next_value, step.gamma, step.ratio), lam)
    return c + (zero if terminated | truncated else w) * later


for function in td_error, gae_terms, _advantage:
    register_jitable(function)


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
    # Numba's cache watches this file and the closure, but not descriptions.py, which is compiled in too.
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
        """GAE's description and its scan in one pass over flat arrays. Returns whether `out` is finite."""
        _ = description_checksum
        width = len(out) // length
        gamma, lam, zero = out.dtype.type(gamma), out.dtype.type(lam), out.dtype.type(0)

        if width <= NARROW:
            for n in range(width):
                running = zero
                for position in range(len(out) - width + n, -1, -width):
                    at = np.uintp(position)  # Unsigned, so that it needs no check for wrapping around.
                    step = Step(rewards[at], values[at], next_values[at], gamma, 1)
                    out[at] = running = _advantage(step, terminated[at], truncated[at], lam, running, zero)
        else:
            later = np.full(width, zero)
            for t in range(length - 1, -1, -1):
                now = slice(t * width, (t + 1) * width)  # Only a loop along slices is vectorised.
                r, v, v_next, row = rewards[now], values[now], next_values[now], out[now]
                ends, is_cut = terminated[now], truncated[now]
                for n in range(width):
                    step = Step(r[n], v[n], v_next[n], gamma, 1)
                    row[n] = _advantage(step, ends[n], is_cut[n], lam, later[n], zero)
                later = row
        # A NaN or an infinity survives every product with w, so it always reaches the first step.
        finite = True
        for n in range(width):
            finite &= out[n] - out[n] == 0
        return finite

    return gae_scan


gae_scan = _gae_scan(zlib.crc32(Path(descriptions.__file__).read_bytes()))
