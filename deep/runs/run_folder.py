"""The files of a run, and who may write them.

The checkpoint alone says what a folder holds. It is written first and replaced atomically, and everything
else can be made again from it and the environment, so a folder is usable whenever its writer dies.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from deep.envs.tasks import Task
from deep.runs.checkpoint import State, read_checkpoint, write_checkpoint
from deep.runs.description import Description
from deep.runs.metrics import CURVE, EVENTS, METRICS, MetricsLog, Row, learning_curve
from mdp_lab.reporting.atomic import replacing

CHECKPOINT = "checkpoint.safetensors"
CONFIG = "config.json"
MODEL = "mdp.json"
BEST = "best"
FILES = (CHECKPOINT, CONFIG, MODEL, METRICS, EVENTS, CURVE)


class RunFolder:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.checkpoint = self.path / CHECKPOINT

    @property
    def best(self) -> "RunFolder":
        """Where the checkpoint with the best evaluation is kept."""
        return RunFolder(self.path / BEST)

    def description(self) -> Description:
        return self.read()[0]

    def read(self, *sections: str) -> tuple[Description, dict[str, State]]:
        if not self.checkpoint.is_file():
            problem = f"it has no {CHECKPOINT}" if self.path.is_dir() else "there is no such folder"
            if inner := min(self.path.glob(f"*/{CHECKPOINT}"), default=None):
                problem += f". Choose a run inside it, such as {inner.parent}"
            raise ValueError(f"{self.path} holds no run: {problem}")
        found = read_checkpoint(self.checkpoint, ["description", *sections])
        with self.fitting():
            return msgspec.convert(found.pop("description"), Description), found

    @contextmanager
    def fitting(self) -> Iterator[None]:
        """Blame the checkpoint if what it holds does not fit where the block puts it."""
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, AssertionError) as error:
            raise ValueError(f"cannot use {self.checkpoint}: {type(error).__name__}: {error}") from error

    def require_unused(self) -> None:
        if self.checkpoint.exists():
            raise ValueError(
                f"{self.path} already holds a run. Choose another folder, go on with it (--resume, or "
                "resume=True in deep.train), or replace it (--overwrite, or overwrite=True)"
            )
        if taken := [name for name in (*FILES, f"{BEST}/{CHECKPOINT}") if (self.path / name).exists()]:
            raise ValueError(
                f"{self.path} holds no run, but has a {taken[0]} that a run would replace. "
                "Choose another folder, or allow that (--overwrite, or overwrite=True)"
            )

    @contextmanager
    def locked(self, wait_seconds: float = 0) -> Iterator[None]:
        """Be the only writer. The system frees the lock when its process dies, however it dies."""
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} is a file, and a run needs a folder")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=wait_seconds)
        except Timeout:
            raise ValueError(f"{self.path} is being written by another run") from None
        try:
            for name in map(Path, FILES):
                for abandoned in self.path.glob(f".{name.stem}.*.partial{name.suffix}"):
                    abandoned.unlink()
            yield
        finally:
            lock.release()

    def write(
        self, description: Description, agent: State, history: list[Row], training: State = None
    ) -> None:
        """`training` is the rest of what a resumed run needs."""
        plain = msgspec.to_builtins(description)
        sections = {"description": plain, "agent": agent, "history": history}
        write_checkpoint(self.checkpoint, sections | {"training": training})
        with replacing(self.path / CONFIG) as scratch:
            scratch.write_bytes(msgspec.json.format(msgspec.json.encode(plain)) + b"\n")

    def write_model(self, task: Task | None) -> None:
        from mdp_lab.model.model_file import save

        if task is not None and task.mdp is not None:
            save(task.mdp, self.path / MODEL)

    def clear(self) -> None:
        """Remove a run's own files, and no others."""
        for name in FILES:
            (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def logging(
        self, description: Description, task: Task | None, history: list[Row]
    ) -> Iterator[MetricsLog]:
        """Bring the other files into line with a new checkpoint. The curve comes last, and marks the end."""
        (self.path / CURVE).unlink(missing_ok=True)
        self.write_model(task)
        with closing(MetricsLog(self.path, history, bool(description.resumed))) as log:
            yield log
        from mdp_lab.plots import save_figure

        title = f"{description.agent} on {task.name}" if task else description.agent
        save_figure(learning_curve(history, f"{title}, seed {description.seed}"), self.path / CURVE)
