"""A replay buffer's pictures. Each frame is kept once, however many stacks and steps show it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deep.envs.spaces import Picture

RECENT = 2048  # Frames, at least, among which a new one's twin is looked for.


class Frames:
    """A picture is stored as references to the bytes of its frames, which go when the last reference does."""

    def __init__(self, picture: Picture) -> None:
        self.picture = picture
        shape = list(picture.shape)
        # Three channels are colours, which are never shared out among other pictures.
        self._axis = None if len(shape) < 4 and picture.channels in (1, 3) else picture.stack_axis
        self.count = 1 if self._axis is None else shape.pop(self._axis)
        self._shape = self.count, *shape
        self._recent: dict[bytes, bytes] = {}
        self._older: dict[bytes, bytes] = {}

    def references(self, pictures: NDArray[np.uint8]) -> NDArray[np.object_]:
        """[B, count], for [B, ...] pictures."""
        if self._axis is not None:
            pictures = np.moveaxis(pictures, 1 + self._axis, 1)
        stacks = pictures.reshape(len(pictures), *self._shape)
        held = [self._shared(frame.tobytes()) for stack in stacks for frame in stack]
        return np.array(held, object).reshape(-1, self.count)

    def pictures(self, references: NDArray[np.object_]) -> NDArray[np.uint8]:
        """The inverse of `references`, with any leading axes."""
        batch = references.shape[:-1]
        stacks = _joined(references.ravel().tolist()).reshape(*batch, *self._shape)
        if self._axis is not None:
            stacks = np.moveaxis(stacks, len(batch), len(batch) + self._axis)
        return stacks.reshape(*batch, *self.picture.shape)

    def pack(self, columns: dict[str, NDArray[np.object_]]) -> dict[str, NDArray[Any]]:
        """The distinct `frames`, and each column as their numbers."""
        numbers: dict[bytes, int] = {}
        number = np.vectorize(lambda frame: numbers.setdefault(frame, len(numbers)), [np.int64])
        packed = {name: number(column) for name, column in columns.items()}
        return packed | {"frames": _joined(list(numbers)).reshape(-1, *self._shape[1:])}

    def unpack(self, state: dict[str, Any], names: tuple[str, ...]) -> dict[str, NDArray[np.object_]]:
        if "frames" not in state:  # Format version 1 has whole pictures, as flat rows of floats.
            shape = -1, *self.picture.shape
            return {name: self.references(state[name].astype(np.uint8).reshape(shape)) for name in names}
        frames = np.array([self._shared(frame.tobytes()) for frame in state["frames"]], object)
        return {name: frames[state[name]] for name in names}

    def _shared(self, frame: bytes) -> bytes:
        if len(self._recent) >= RECENT:
            self._older, self._recent = self._recent, {}
        frame = self._older.get(frame, frame)
        return self._recent.setdefault(frame, frame)


def _joined(frames: list[bytes]) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray().join(frames), np.uint8)
