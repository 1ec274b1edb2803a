"""Worker processes that fail loudly and leave nothing behind."""

import multiprocessing
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import torch
from gymnasium.vector.utils import CloudpickleWrapper
from threadpoolctl import threadpool_limits

from deep.envs.global_generators import borrowed
from deep.envs.registrations import Registrations

GRACE_SECONDS = 2.0  # How long workers have to close their environments before they are killed.


class WorkerError(RuntimeError):
    """A worker process raised an exception, or died."""


class WorkerDied(WorkerError, ChildProcessError):
    """It left no traceback, so a command shows only the message."""


@dataclass(frozen=True)
class _Failure:
    """Text, because an exception may not survive pickling."""

    message: str
    trace: str
    bad_input: bool


class Workers:
    """One process per factory. Each builds an object, and then runs its methods on request.

    A worker leaves when its pipe closes, so none outlives this process even if this one is killed.
    Each seeds its global generators, or forked environments that use them would all draw the same numbers.
    """

    def __init__(self, factories: Sequence[Callable[[], Any]], seeds: Sequence[int]) -> None:
        context: Any = multiprocessing.get_context(start_method())
        ids = None if start_method() == "fork" else Registrations()
        self.pipes: list[Connection] = []
        self.processes: list[multiprocessing.Process] = []
        try:
            for factory, seed in zip(factories, seeds, strict=True):
                ours, theirs = context.Pipe()
                self.pipes.append(ours)
                with theirs:
                    arguments = CloudpickleWrapper(factory), ids, seed, theirs, self.pipes
                    process = context.Process(target=_serve, args=arguments, daemon=True)
                    process.start()
                    self.processes.append(process)
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self.processes)

    def request(self, index: int, method: str, *arguments: Any) -> None:
        """Start a call, whose result `receive` returns."""
        with suppress(ConnectionError):  # A worker that has died is reported by `receive`.
            self.pipes[index].send((method, arguments))

    def receive(self, index: int) -> Any:
        try:
            reply = self.pipes[index].recv()
        except (EOFError, OSError):
            self.processes[index].join(GRACE_SECONDS)
            code = self.processes[index].exitcode or 0
            cause = f" ({signal.strsignal(-code)}): a crash, a kill, or too little memory" if code < 0 else ""
            raise WorkerDied(f"worker {index} died with exit code {code}{cause}") from None
        if isinstance(reply, _Failure):
            error = (ValueError if reply.bad_input else WorkerError)(f"worker {index}: {reply.message}")
            error.add_note(reply.trace)
            raise error
        return reply

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]] | None = None) -> list[Any]:
        """Call every worker at once, each with its own arguments, and wait for them all."""
        for index in range(len(self)):
            self.request(index, method, *(arguments[index] if arguments else ()))
        return [self.receive(index) for index in range(len(self))]

    def close(self) -> None:
        for pipe in self.pipes:
            pipe.close()
        deadline = time.monotonic() + GRACE_SECONDS
        try:
            for process in self.processes:
                process.join(max(deadline - time.monotonic(), 0))
        finally:
            for process in self.processes:
                process.kill()
                process.join()


def start_method() -> str:
    """Forking is instant and needs no `__main__` guard, but is safe only on Linux, and not beside CUDA."""
    return "fork" if sys.platform == "linux" and not torch.cuda.is_available() else "spawn"


def _serve(
    factory: Callable[[], Any],
    ids: Registrations | None,
    seed: int,
    pipe: Connection,
    parents_ends: list[Connection],
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent answers it.
    for end in parents_ends:
        end.close()
    if ids is not None:
        ids.install()
    torch.set_num_threads(1)
    threadpool_limits(1, "blas")
    try:
        with borrowed(seed), closing(factory()) as served:
            while True:
                method, arguments = pipe.recv()
                pipe.send(getattr(served, method)(*arguments))
    except Exception as error:
        bad_input = isinstance(error, ValueError)
        message = str(error) if bad_input else f"{type(error).__name__}: {error}"
        with suppress(OSError):  # The usual way out: the parent has closed the pipe.
            pipe.send(_Failure(message, traceback.format_exc(), bad_input))
