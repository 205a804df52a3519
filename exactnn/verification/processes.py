"""Runs independent checks on several cores. The checker is plain Python, so threads would not help."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from exactnn.job import Job

_ALONE = 0.3  # seconds of work in this process, before others are worth starting
_CAN_FORK = sys.platform == "linux"
_MOST_ON_WINDOWS = 61  # processes in a pool
_inherited: list[Callable[[], Any]] = []  # in a child process: all tasks


def results_of(tasks: Sequence[Callable[[], Any]], job: Job, can_pickle: bool = False) -> Iterator[Any]:
    """In order. A task's exception is raised here, and so is the death of a process.

    A forked process inherits the tasks, FLINT's matrices and all. Without fork, they must be pickled.
    """
    may_share = _may_share(job.workers) and (_CAN_FORK or can_pickle)
    for done, task in enumerate(tasks):
        if may_share and job.seconds > _ALONE and done + 1 < len(tasks):
            yield from _shared(tasks[done:], job.workers)
            return
        job.check_time()
        yield task()


def results_apart(tasks: Sequence[Callable[[], Any]], workers: int) -> Iterator[Any]:
    """The same for tasks that pickle and may be long or fatal: with several workers, none runs here."""
    return _shared(tasks, workers) if _may_share(workers) else (task() for task in tasks)


def _may_share(workers: int) -> bool:
    return workers > 1 and not multiprocessing.current_process().daemon


def _shared(tasks: Sequence[Callable[[], Any]], workers: int) -> Iterator[Any]:
    context = multiprocessing.get_context("fork" if _CAN_FORK else "spawn")
    size = min(workers, len(tasks), _MOST_ON_WINDOWS if sys.platform == "win32" else workers)
    pool = ProcessPoolExecutor(size, context, _inherit, (tasks,))
    try:
        with _script_hidden():  # `map` starts all processes before it returns
            results = pool.map(_run, range(len(tasks)), chunksize=1 + len(tasks) // 2000)
        yield from results
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _script_hidden() -> Iterator[None]:
    """A spawned process would run the user's script again, which may have no `__main__` guard."""
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def _inherit(tasks: Sequence[Callable[[], Any]]) -> None:
    _inherited[:] = tasks


def _run(number: int) -> Any:
    return _inherited[number]()
