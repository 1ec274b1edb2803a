"""Film an episode with Gymnasium's recorder."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym

from deep.envs.tasks import Env
from deep.serving.extras import require_extra
from mdp_lab.reporting.atomic import replacing


@contextmanager
def filming(path: str | PathLike[str]) -> Iterator[Callable[[Env], Env]]:
    """Yields the wrapper for one environment. Its first episode is at `path` once the block has closed it."""
    path = Path(path).expanduser()
    if path.suffix.lower() != ".mp4":
        raise ValueError(f"a video is an .mp4 file, got {path}")
    require_extra("a video", "video", "moviepy")
    with replacing(path) as scratch, TemporaryDirectory() as folder:
        try:
            yield lambda env: gym.wrappers.RecordVideo(_drawing(env), f"{folder}/film", lambda n: n == 0)
        except gym.error.DependencyNotInstalled as error:  # What draws the environment, such as pygame.
            raise ValueError(f"cannot make a video: {error}") from None
        if (film := next(Path(folder).rglob("*.mp4"), None)) is None:
            raise ValueError("the environment drew no picture: make it with render_mode='rgb_array'")
        shutil.copyfile(film, scratch)


def _drawing(env: Env) -> Env:
    if env.render_mode != "rgb_array":
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise ValueError(f"{env.unwrapped} cannot be filmed: rgb_array is not among its render modes")
        env.unwrapped.render_mode = "rgb_array"
    return env
