"""Where slices run: threads, which compiled code does not block, or the workers of a Dask scheduler."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Generic, TypeVar

from exactnn.errors import InputError
from exactnn.runtime.job import Job
from exactnn.runtime.turns import turn

if TYPE_CHECKING:
    from distributed import Client

Value = TypeVar("Value")

_LOST = "The Dask scheduler has gone, so the analysis ends with what it has reached."
_ASK_EVERY = 1.0  # seconds without a result, after which the scheduler is asked for its workers


class Workers(Generic[Value]):
    """They run one function, on the arguments that are submitted."""

    longest_slice = 0.25  # seconds

    def __init__(self, executor: Executor, function: Callable[..., Value], size: int) -> None:
        self._executor, self._function, self.size = executor, function, size

    def submit(self, *arguments: object) -> Future[Value]:
        return self._executor.submit(self._function, *arguments)

    def finished(self, running: Collection[Future[Value]], seconds: float) -> set[Future[Value]]:
        """Wait for the first, but no longer than this."""
        with turn.passed_on():
            return wait(running, max(seconds, 0), FIRST_COMPLETED).done

    def news(self) -> str | None:
        return None


class _Cluster(Workers[Value]):
    longest_slice = 2.0

    def __init__(self, client: Client, function: Callable[..., Value], job: Job) -> None:
        # The function travels with every slice, so that no worker holds the only copy of anything.
        travelling = partial(_call_pickled, pickle.dumps(function))
        super().__init__(client.get_executor(pure=False), travelling, job.workers)
        self._client, self._job = client, job
        self._count_threads()

    def submit(self, *arguments: object) -> Future[Value]:
        try:
            return super().submit(*arguments)
        except Exception:
            if self._is_connected():
                raise
            return Future()  # which never ends

    def finished(self, running: Collection[Future[Value]], seconds: float) -> set[Future[Value]]:
        done = super().finished(running, seconds)
        good = {future for future in done if not (future.cancelled() or future.exception())}
        if done != good or time.monotonic() - self._asked > _ASK_EVERY:
            self._count_threads()
        if self._is_connected():
            return done
        self._job.give_up(_LOST)
        return good

    def news(self) -> str | None:
        return None if self._threads else "Waiting for the Dask scheduler to have a worker"

    def close(self) -> None:
        with suppress(Exception):  # the scheduler may have gone
            self._executor.shutdown(wait=False)

    def _is_connected(self) -> bool:
        return bool(self._client.status == "running" and self._threads is not None)

    def _count_threads(self) -> None:
        self._threads: int | None = None
        with suppress(Exception):  # Dask has many ways to say that it has no scheduler
            if self._client.status == "running":
                self._threads = sum(self._client.nthreads().values())
        self.size, self._asked = max(self._job.workers, self._threads or 0), time.monotonic()


@contextmanager
def workers(function: Callable[..., Value], job: Job) -> Iterator[Workers[Value]]:
    if job.scheduler is None:
        with ThreadPoolExecutor(job.workers) as threads:
            yield Workers(threads, function, job.workers)
        return
    with _connected(job.scheduler) as client:
        cluster = _Cluster(client, function, job)
        try:
            yield cluster
        finally:
            cluster.close()


@contextmanager
def _connected(scheduler: str | Client) -> Iterator[Client]:
    """A client of the caller's stays open."""
    try:
        with Job.start_up():
            from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask; install exactnn with its `cluster` extra.") from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        client = Client(scheduler, set_as_default=False, timeout=10)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler!r}; check the address.") from error
    try:
        yield client
    finally:
        with suppress(Exception):
            client.close(timeout=1)


def _call_pickled(function: bytes, *arguments: object) -> Value:  # type: ignore[type-var]
    return _unpickled(function)(*arguments)


_unpickled = lru_cache(maxsize=2)(pickle.loads)
