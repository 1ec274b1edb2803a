"""Torch's global modes, which a caller may have set for work of their own."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import lru_cache

import torch
from threadpoolctl import ThreadpoolController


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
        # A check's products and solves are NumPy's, whose own threads would come on top of torch's.
        with _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"), usual_modes():
            yield
    finally:
        torch.set_num_threads(callers_threads)


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes as long as setting up a small run, and only an import brings new ones."""
    return ThreadpoolController()
