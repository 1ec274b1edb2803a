"""A limit on the time spent in the user's code, with progress on stderr while it runs."""

import ctypes
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from mdp_lab.reporting.display import printable
from mdp_lab.validation import positive

TICK, PROGRESS_EVERY = 0.1, 5.0  # Seconds.
Result = TypeVar("Result")


class Overdue(BaseException):
    """The time is up. It is no `Exception`, so that the user's code does not catch it."""


class Patience:
    """Allows `timeout` seconds over all calls. A call that runs past that is interrupted."""

    def __init__(self, name: str = "", timeout: float | None = None) -> None:
        self.name = printable(name)
        self.timeout = math.inf if timeout is None else positive(timeout, "timeout")
        self.calls, self.ran_out = 0, False
        self._spent = self._last = 0.0
        self._since: float | None = None  # When the call in progress began.

    @property
    def spent(self) -> float:
        since = self._since
        return self._spent + (0 if since is None else time.monotonic() - since)

    @property
    def is_half_gone(self) -> bool:
        return self.spent > self.timeout / 2

    @property
    def reason(self) -> str:
        cause = (
            "may never return" if self._last > self.timeout / 2 else "is slow (compile a JAX function first)"
        )
        return (
            f"The audit stopped after {self.timeout:g} s, in call {self.calls}, which had run for "
            f"{self._last:.2g} s. The code {cause}. To wait longer, raise `timeout`."
        )

    def call(self, fn: Callable[[], Result]) -> Result:
        if self.ran_out:
            raise Overdue
        self.calls += 1
        since = time.monotonic()
        try:
            self._since = since
            return fn()
        finally:
            self._since = None
            self._last = time.monotonic() - since
            self._spent += self._last

    @contextmanager
    def watching(self) -> Iterator[None]:
        finished = threading.Event()
        with ExitStack() as stack:
            watcher = threading.Thread(target=self._watch, args=(self._interrupter(stack), finished))
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(finished.set)
            yield

    def _interrupter(self, stack: ExitStack) -> Callable[[], object]:
        """A signal also ends a sleep or a wait, but reaches only the main thread, and not on Windows."""
        thread = threading.get_ident()
        if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
            target, error = ctypes.c_ulong(thread), ctypes.py_object(Overdue)
            return lambda: ctypes.pythonapi.PyThreadState_SetAsyncExc(target, error)

        def stop(*_: object) -> None:
            if self._since is not None:
                raise Overdue

        stack.callback(signal.signal, signal.SIGVTALRM, signal.signal(signal.SIGVTALRM, stop))
        return lambda: signal.pthread_kill(thread, signal.SIGVTALRM)

    def _watch(self, interrupt: Callable[[], object], finished: threading.Event) -> None:
        shown = 0.0
        while not finished.wait(TICK):
            if self.spent > shown + PROGRESS_EVERY:
                shown = self.spent
                limit = f" of at most {self.timeout:g}" * math.isfinite(self.timeout)
                print(f"Auditing {self.name}: call {self.calls}, {shown:.0f} s{limit}", file=sys.stderr)
            if self.spent > self.timeout and self._since is not None:
                self.ran_out = True
                interrupt()
