"""Runs independent checks on several cores. The checker is plain Python, so threads would not help."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from exactnn.job import Job

_ALONE = 0.3  # seconds of work in this process, before others are worth starting
_inherited: list[Callable[[], Any]] = []  # in a child process: all tasks


def results_of(tasks: Sequence[Callable[[], Any]], job: Job) -> Iterator[Any]:
    """In order. A task's exception is raised here, and so is the death of a process."""
    may_fork = job.workers > 1 and sys.platform == "linux" and not multiprocessing.current_process().daemon
    for done, task in enumerate(tasks):
        if may_fork and job.seconds > _ALONE and done + 1 < len(tasks):
            yield from _forked(tasks[done:], job.workers)
            return
        job.check_time()
        yield task()


def _forked(tasks: Sequence[Callable[[], Any]], workers: int) -> Iterator[Any]:
    """A forked process inherits the tasks, so FLINT's objects are never pickled."""
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(min(workers, len(tasks)), context, _inherit, (tasks,))
    try:
        yield from pool.map(_run, range(len(tasks)), chunksize=1 + len(tasks) // 2000)
    finally:
        pool.shutdown(cancel_futures=True)


def _inherit(tasks: Sequence[Callable[[], Any]]) -> None:
    _inherited[:] = tasks


def _run(number: int) -> Any:
    return _inherited[number]()
