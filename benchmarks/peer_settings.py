"""The settings under which the peers are quickest on one core. None of them changes what is computed."""

from typing import Any


def speed_up(library: str) -> dict[str, Any]:
    """Set what is global, before its first use, and give what goes in a model's `policy_kwargs`."""
    import torch

    torch.set_num_threads(1)
    if library == "sbx":
        speed_up_jax()
        return {}
    torch.distributions.Distribution.set_default_validate_args(False)
    return {"optimizer_kwargs": {"fused": True}}


def speed_up_jax() -> None:
    """With one core, handing each call to another thread only costs time."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
