"""Where slices run: threads, which compiled code does not block, or the workers of a Dask scheduler."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple

from exactnn.errors import InputError
from exactnn.job import Job


class Workers(NamedTuple):
    submit: Callable[..., Future[Any]]  # takes the arguments of the function that they were started for
    size: int
    longest_slice: float  # seconds


@contextmanager
def workers(function: Callable[..., Any], job: Job) -> Iterator[Workers]:
    if job.scheduler is None:
        with ThreadPoolExecutor(job.workers) as threads:
            yield Workers(partial(threads.submit, function), job.workers, 0.25)
        return
    with _connect(job.scheduler) as client:
        executor = client.get_executor(pure=False)
        try:
            # The function travels with every slice, so that no worker holds the only copy of anything.
            submit = partial(executor.submit, _call_pickled, pickle.dumps(function))
            yield Workers(submit, max(job.workers, sum(client.nthreads().values())), 2.0)
        finally:
            executor.shutdown(wait=False)


def _connect(address: str) -> Any:
    try:
        with Job.start_up():
            from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask; install exactnn with its `cluster` extra.") from None
    try:
        return Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r}; check the address.") from error


def _call_pickled(function: bytes, *arguments: Any) -> Any:
    return _unpickled(function)(*arguments)


_unpickled = lru_cache(maxsize=2)(pickle.loads)
