"""The processes in which runs happen, on this machine or under a cluster's worker.

Each is a joblib executor of its own. So it imports torch once, and when it dies, the run that it held is
known and no other is touched.
"""

import os
import signal
import threading
import time
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from copy import copy
from itertools import cycle, islice
from typing import Any, NamedTuple

import psutil
from joblib.externals.loky import ProcessPoolExecutor

from deep.sweeps.job import Record, perform
from deep.training.quick_import import import_training

ATTEMPTS = 3
# One thread each, however many workers there are: sums then round the same way, and cores are not shared.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Order(NamedTuple):
    """The runs of one group. A name is None if that run is recorded already, and is only company."""

    names: tuple[str | None, ...]
    packed_jobs: bytes
    packed_env: bytes

    def named(self, records: list[Record]) -> list[tuple[str, Record]]:
        """A lone record of a failure stands for the whole group."""
        each = zip(self.names, cycle(records), strict=False)
        return [(name, copy(record)) for name, record in each if name is not None]


class Crew:
    """As many processes as there are threads that call `perform` at once."""

    def __init__(self, idle_seconds: float | None = None) -> None:
        self._idle_seconds = idle_seconds
        self._idle: list[Any] = []
        self._hired: set[Any] = set()
        self._lock = threading.Lock()
        self._closed = False

    def warm_up(self, size: int) -> None:
        """Have processes import torch while the caller is still planning."""
        for _ in range(size):
            self._idle.append(self._hire())
            self._idle[-1].submit(import_training)

    def perform(self, packed_jobs: bytes, packed_env: bytes) -> list[Record]:
        """A run whose process dies is started again in a new one, unless it keeps happening."""
        for _ in range(ATTEMPTS):
            try:
                with self._lock:
                    if self._closed:
                        raise RuntimeError("the sweep has stopped")
                    worker = self._idle.pop() if self._idle else self._hire()
                    future = worker.submit(perform, packed_jobs, packed_env)
                records: list[Record] = future.result()
            except BrokenExecutor as error:
                self._hired.discard(worker)
                detail = str(error)
            else:
                self._idle.append(worker)
                return records
        return [
            Record(
                error=f"its process died {ATTEMPTS} times: a crash, or too little memory", traceback=detail
            )
        ]

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in list(self._hired):
            worker.shutdown(kill_workers=True)
        self._hired.clear()

    def _hire(self) -> Any:
        worker = ProcessPoolExecutor(
            1, timeout=self._idle_seconds, initializer=_settle_in, initargs=(os.getpid(),), env=ONE_THREAD
        )
        self._hired.add(worker)
        return worker


def run_locally(orders: Iterable[Order], crew: Crew, jobs: int) -> Generator[tuple[str, Record], None, None]:
    """Each run's name and record, as they finish. With no jobs, the runs happen in this process."""
    if jobs == 0:
        for order in orders:
            yield from order.named(perform(order.packed_jobs, order.packed_env))
        return
    threads, waiting = ThreadPoolExecutor(jobs), iter(orders)
    sent: dict[Future[list[Record]], Order] = {}
    try:
        while True:  # Few are queued at a time, so that packing a vast grid never holds up a record.
            for order in islice(waiting, 2 * jobs - len(sent)):
                sent[threads.submit(crew.perform, order.packed_jobs, order.packed_env)] = order
            if not sent:
                return
            for future in wait(sent, return_when=FIRST_COMPLETED).done:
                yield from sent.pop(future).named(future.result())
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        crew.close()


def _settle_in(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent answers it.
    os.dup2(2, 1)  # Whatever an environment prints is no result.
    threading.Thread(target=_leave_with, args=(parent,), daemon=True).start()


def _leave_with(parent: int) -> None:
    """A killed sweep must not leave processes training."""
    with suppress(psutil.NoSuchProcess):  # Not `getppid`, which never changes on Windows.
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)
