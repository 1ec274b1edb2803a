"""A piece of a run that has state to save."""

from typing import Any


class Part:
    @property
    def inexact(self) -> str | None:
        """Why a run resumed from `state_dict()` would differ from an unbroken one. None if it would not."""
        return None

    def state_dict(self) -> dict[str, Any]:
        """Nested arrays, tensors and plain values."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def close(self) -> None:
        pass
