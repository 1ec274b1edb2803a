"""The global random generators. Our code draws from none of them, but an environment or a network may."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def global_state() -> dict[str, Any]:
    """As plain values, which compare with == and can be stored."""
    kind, keys, *rest = np.random.get_state()  # noqa: NPY002
    return {
        "python": random.getstate(),
        "numpy": (kind, np.asarray(keys).tolist(), *rest),
        **{name: one.get_state().numpy().tobytes().hex() for name, one in _torch_generators().items()},
    }


def set_global_state(state: dict[str, Any]) -> None:
    """Set those generators that `state` has."""
    if "python" in state:
        random.setstate(state["python"])
    if "numpy" in state:
        np.random.set_state(state["numpy"])  # noqa: NPY002
    for name, generator in _torch_generators().items():
        if name in state:
            generator.set_state(torch.frombuffer(bytearray.fromhex(state[name]), dtype=torch.uint8))


@contextmanager
def borrowed(seed: int) -> Iterator[None]:
    """Seed them for the block, and then leave them as they were."""
    before = global_state()
    try:
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        for generator in _torch_generators().values():
            generator.manual_seed(seed)
        yield
    finally:
        set_global_state(before)


def _torch_generators() -> dict[str, torch.Generator]:
    """CUDA lists its own only once something has used it."""
    return {"torch": torch.default_generator} | {
        f"cuda:{index}": generator for index, generator in enumerate(torch.cuda.default_generators)
    }
