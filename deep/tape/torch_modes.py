"""Torch's global modes, which a caller may have set for work of their own."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import torch
from threadpoolctl import threadpool_limits


def without_autocast(kind: str) -> AbstractContextManager[object]:
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


@contextmanager
def usual_modes() -> Iterator[None]:
    """Run the block with gradients, in float32, on the CPU by default. Then restore the modes."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for kind in "cpu", "cuda":
            stack.enter_context(without_autocast(kind))
        if torch.get_default_device().type != "cpu":  # Any default device slows every call.
            stack.enter_context(torch.device("cpu"))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        yield


@contextmanager
def own_torch_settings(threads: int) -> Iterator[None]:
    """Neither depend on the caller's modes and threads, nor leave them changed."""
    callers_threads = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        # Some of an update's products are NumPy's, whose own threads would come on top of torch's.
        with threadpool_limits(1, "blas"), usual_modes():
            yield
    finally:
        torch.set_num_threads(callers_threads)
