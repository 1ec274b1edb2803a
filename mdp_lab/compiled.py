"""How every sequential loop is compiled. Importing this imports numba, so kernels are imported on use."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first call and cache on disk. No fastmath: NaN and infinity must keep their meaning.

    A kernel must hold no comprehension or inner function. After inlining one, numba (0.68) removes dead code
    without knowing that an array unpacked from a tuple is the caller's, and so drops the last write to it.
    """
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    except RuntimeError:  # A read-only install with a read-only home has nowhere to keep a cache.
        return cast(Function, numba.njit(nogil=True, error_model="numpy")(function))
