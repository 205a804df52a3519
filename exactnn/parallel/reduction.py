"""Runs a reduction over subtrees in slices: on one thread, on several, or on a Dask cluster.

A slice is a pure function from some subtrees to a partial total and the subtrees that are left, and its result
is taken whole or not at all. So a lost worker costs only its slice, and the total together with the
unfinished subtrees is at every moment a complete checkpoint.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from exactnn.errors import OutOfTime
from exactnn.parallel.checkpoint import Checkpoint, Task
from exactnn.parallel.workers import Workers, workers
from exactnn.runtime.job import Clock, Job
from exactnn.runtime.turns import turn

Total = TypeVar("Total")

_FIRST_SLICE = 0.02  # seconds; a job that ends within it starts no workers
_LONGEST_SLICE = 0.25


def key_of(upper_bound: float) -> int:
    """An integer that holds a double, and sorts like it. A search starts each of its tasks with one."""
    [bits] = struct.unpack("q", struct.pack("d", abs(upper_bound)))
    return bits if upper_bound >= 0 else -bits


def bound_of(key: int) -> float:
    [size] = struct.unpack("d", struct.pack("q", abs(key)))
    return size if key >= 0 else -size


class Reduction(ABC, Generic[Total]):
    """An analysis that can be put together from disjoint tasks. It must pickle, and totals are never mutated."""

    @abstractmethod
    def work(self, tasks: list[Task], known: Total, clock: Clock) -> Total:
        """Pop tasks, and push what is left of them, until the clock says to stop.

        `known` comes from `fresh`, and may help to prune; the result is to be merged into it.
        This runs on several threads at once.
        """

    @abstractmethod
    def merged(self, total: Total, part: Total) -> Total: ...

    @abstractmethod
    def progress(self, total: Total) -> str:
        """The total in words."""

    def identity(self) -> Iterator[object] | None:
        """Values whose texts tell this job from every other, if it can have a checkpoint."""
        return None

    def fresh(self, total: Total) -> Total:
        """What a slice is told of the total so far."""
        return total

    def is_settled(self, total: Total) -> bool:
        """Whether the rest can no longer change the answer."""
        return False

    @abstractmethod
    def uses_threads(self) -> bool:
        """Whether `work` now runs mostly outside the interpreter, which has only one core."""

    def news(self) -> str | None:
        """What matters more to a waiting user than the total."""
        return None

    def to_saved(self, total: Total) -> Any:
        """The total as JSON."""
        return total

    def from_saved(self, saved: Any) -> Total:
        return saved

    def timed_work(
        self, tasks: list[Task], known: Total, seconds: float, limit: float
    ) -> tuple[Total, list[Task]]:
        rest = list(tasks)
        return self.work(rest, known, Clock(seconds, limit)), rest


class SideTask(ABC):
    """Work that takes a share of the time between a reduction's slices, and may make the rest of it needless."""

    share = 0.15
    is_done = False

    def __init__(self, job: Job) -> None:
        self.job, self._paid_until = job, job.seconds + 0.05

    @abstractmethod
    def step(self) -> bool:
        """False if it has nothing to do."""

    def catch_up(self) -> None:
        with suppress(OutOfTime):  # the reduction may just have finished, and knows the time itself
            while not self.is_done and (started := self.job.seconds) > self._paid_until and self.step():
                self._paid_until += (self.job.seconds - started) / self.share


class Standing(NamedTuple, Generic[Total]):
    total: Total
    unfinished: list[Task]  # none, unless it has stopped early


def run_in_parallel(
    reduction: Reduction[Total], total: Total, tasks: list[Task], job: Job, side: SideTask | None = None
) -> Standing[Total]:
    """Work until the tasks are done, the total is settled, the side task is done, or the time is up."""
    if (identity := reduction.identity()) is None:
        job.refuse_checkpoint()
    checkpoint = Checkpoint(job.checkpoint, identity) if job.checkpoint and identity else None
    standing = Standing(total, tasks)
    if checkpoint and (resumed := checkpoint.load()):
        standing = Standing(reduction.from_saved(resumed[0]), resumed[1])
    try:
        for reached, news in _standings(reduction, standing, job):
            standing = reached
            job.report(news or reduction.news() or reduction.progress(standing.total))
            if checkpoint and checkpoint.is_due:
                checkpoint.save(reduction.to_saved(standing.total), standing.unfinished)
            if side:
                side.catch_up()
                if side.is_done:
                    break
    finally:
        if checkpoint:
            checkpoint.save(reduction.to_saved(standing.total), standing.unfinished)
    return standing


def _standings(
    reduction: Reduction[Total], standing: Standing[Total], job: Job
) -> Iterator[tuple[Standing[Total], str | None]]:
    """Each with any news of the workers. Alone at first, and for as long as threads would not help."""
    (total, tasks), seconds = standing, _FIRST_SLICE
    while tasks and job.remaining > 0 and not reduction.is_settled(total):
        may_use_threads = job.workers > 1 and seconds > _FIRST_SLICE
        if job.scheduler is not None or (may_use_threads and reduction.uses_threads()):
            with workers(reduction.timed_work, job) as pool:
                for reached in _shared(reduction, total, list(tasks), pool, job):
                    yield reached, pool.news()
            return
        part, tasks = reduction.timed_work(tasks, reduction.fresh(total), seconds, job.remaining)
        total, seconds = reduction.merged(total, part), _LONGEST_SLICE
        yield Standing(total, tasks), None
        turn.offer()


def _shared(
    reduction: Reduction[Total],
    total: Total,
    tasks: list[Task],
    pool: Workers[tuple[Total, list[Task]]],
    job: Job,
) -> Iterator[Standing[Total]]:
    """Deal the waiting tasks among the idle workers. Slices are short while there is too little to deal."""
    running: dict[Future[tuple[Total, list[Task]]], list[Task]] = {}
    seconds = _FIRST_SLICE
    while (tasks or running) and job.remaining > 0 and not reduction.is_settled(total):
        idle = pool.size - len(running)
        seconds = min(2 * seconds, pool.longest_slice) if len(tasks) > idle else _FIRST_SLICE
        # Keep some back, so that a worker that runs dry need not wait for the end of another's slice.
        dealt = tasks[len(tasks) // 4 :] if idle > 0 else []
        for hand in filter(None, (dealt[start::idle] for start in range(idle))):
            running[pool.submit(hand, reduction.fresh(total), seconds, job.remaining)] = hand
        del tasks[len(tasks) - len(dealt) :]
        for future in pool.finished(running, min(_LONGEST_SLICE, job.remaining)):
            part, rest = future.result()
            total = reduction.merged(total, part)
            tasks += rest
            del running[future]
        yield Standing(total, [*tasks, *(task for hand in running.values() for task in hand)])
