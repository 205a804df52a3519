"""Rule out, by the engine's float balls, the cells that cannot hold the largest value of something."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from exactnn.engine.cells import Batch, Listing
from exactnn.engine.checkpoint import Task
from exactnn.engine.kernel.state import DONE, GO, Array
from exactnn.engine.plan import Plan
from exactnn.engine.tasks import Fold, spread
from exactnn.errors import UnsupportedError
from exactnn.job import Clock, Job

# From a batch and a value that is reached: a better such value, and per cell an upper bound or NaN.
Bounds = Callable[[Batch, float], tuple[float, Array]]

_MAX_HELD = 200_000  # cells in the batches that wait for exact work


class Contenders(NamedTuple):
    batch: Batch
    cells: Array
    uppers: Array

    def reaching(self, value: float) -> "Contenders":
        kept = self.uppers >= value
        return Contenders(self.batch, self.cells[kept], self.uppers[kept])


class _Shortlist(NamedTuple):
    reached: float
    held: tuple[Contenders, ...] = ()
    seen: int = 0


def contenders(plan: Plan, bounds: Bounds, job: Job) -> Iterator[tuple[float, tuple[Contenders, ...]]]:
    """A value that is reached, with the cells that may reach more, a limited number at a time.

    Out of time, the best so far come before the error does.
    """
    if job.checkpoint:
        raise UnsupportedError("This analysis cannot resume; run it without --checkpoint.")
    total, fold = _Shortlist(-math.inf), _Screen(plan, bounds)
    tasks: list[Task] = [()]
    while tasks:
        job.check_time()
        total, tasks = spread(fold, total._replace(held=()), tasks, job)
        yield total.reached, total.held


class _Screen(Fold[_Shortlist]):
    def __init__(self, plan: Plan, bounds: Bounds) -> None:
        self.plan, self.bounds = plan, bounds

    def work(self, tasks: list[Task], known: _Shortlist, clock: Clock) -> _Shortlist:
        part, walk = _Shortlist(known.reached), None
        while tasks and not clock.is_over(walk is not None):
            walk, status = walk or Listing(self.plan), GO
            walk.start(tasks.pop())
            while status != DONE:
                status = walk.advance()
                if status != GO:
                    part = self._with(part, walk.take(status))
                if clock.is_over(walk.has_progressed):
                    break
            tasks += walk.unfinished()
        return self._with(part, walk.take(DONE)) if walk else part

    def _with(self, part: _Shortlist, batch: Batch | None) -> _Shortlist:
        if not batch:
            return part
        with np.errstate(all="ignore"):
            reached, uppers = self.bounds(batch, part.reached)
        found = Contenders(batch, np.arange(len(batch)), np.where(np.isnan(uppers), math.inf, uppers))
        return self.merged(part, _Shortlist(reached, (found,), len(batch)))

    def merged(self, total: _Shortlist, part: _Shortlist) -> _Shortlist:
        reached = max(total.reached, part.reached)
        held = (entry.reaching(reached) for entry in (*total.held, *part.held))
        return _Shortlist(reached, tuple(entry for entry in held if len(entry.cells)), total.seen + part.seen)

    def is_settled(self, total: _Shortlist) -> bool:
        """For now: it is time to hand over what is held."""
        return sum(len(entry.batch) for entry in total.held) > _MAX_HELD

    def progress(self, total: _Shortlist) -> str:
        return f"{total.seen:,} regions"

    def identity(self) -> Iterator[object]:
        return iter(())
