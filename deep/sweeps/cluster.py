"""Send a sweep's runs to a Dask cluster. Its workers need mdp-lab, and no shared disk."""

import multiprocessing
import uuid
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from deep.sweeps.crew import Crew, Order
from deep.sweeps.job import Record

CONNECT_SECONDS = 10
IDLE_SECONDS = 60  # Then an idle process leaves, as one whose client was killed is never dismissed.
IN_FLIGHT = 4096  # Groups on the scheduler at a time, which bounds its memory.


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A client for an address or a cluster. A caller's own client is used as it is, and left open."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs Dask: pip install 'mdp-lab[cluster]'") from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    address = getattr(scheduler, "scheduler_address", scheduler)
    if not isinstance(address, str) or not address.strip():
        raise ValueError(f"scheduler must be an address, a Dask cluster or a Dask client, not {scheduler!r}")
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client


def run_on_cluster(orders: Iterable[Order], client: Any) -> Generator[tuple[str, Record], None, None]:
    """Each run's name and record, as they finish. The scheduler hands a dead worker's runs to the others."""
    from distributed import KilledWorker, as_completed

    token, waiting, finishing = uuid.uuid4().hex, iter(orders), as_completed(loop=client.loop)
    envs: dict[bytes, Any] = {}
    sent: dict[Any, Order] = {}

    def submit() -> None:
        """Fill the scheduler's queue, but pause for a finished run, which must be recorded at once."""
        for order in islice(waiting, IN_FLIGHT - len(sent)):
            name, packed_jobs, packed_env = next(filter(None, order.names)), *order[1:]
            if packed_env not in envs:  # A task, as scattered data would be lost with its worker.
                envs[packed_env] = client.submit(bytes, packed_env, pure=False)
            future = client.submit(_perform, token, packed_jobs, envs[packed_env], key=f"{name}-{token}")
            sent[future] = order
            finishing.add(future)
            if finishing.has_ready():
                return

    try:
        submit()
        for future in finishing:
            try:
                records = future.result()
            except KilledWorker as error:
                records = [Record(error="several Dask workers died while they held it", traceback=str(error))]
            except CancelledError as error:
                raise ConnectionError(
                    f"the cluster gave up the sweep; run it again to go on: {error}"
                ) from None
            except ImportError as error:
                raise ValueError(f"the cluster's workers need this version of mdp-lab: {error}") from None
            yield from sent.pop(future).named(records)
            submit()
    finally:
        for future in (*sent, *envs.values()):
            future.release()
        if client.status == "running":
            with suppress(OSError, CancelledError):
                client.run(_dismiss, token, on_error="ignore")


def _perform(token: str, packed_jobs: bytes, packed_env: bytes) -> list[Record]:
    """A Dask worker's threads share torch's state and one interpreter, so each hands its run to a process."""
    # A daemon may start no process, lest it be orphaned. A crew's processes leave with their parent.
    multiprocessing.current_process().daemon = False
    return _crew(token).perform(packed_jobs, packed_env)


def _dismiss(token: str) -> None:
    """Dask cannot stop a task that has begun, so an interrupted sweep would train on."""
    _crew(token).close()


@lru_cache(maxsize=8)
def _crew(token: str) -> Crew:
    """One for each sweep, so that no process holds on to an earlier edit of the user's code."""
    return Crew(IDLE_SECONDS)
