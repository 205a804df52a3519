"""Rule out, by the engine's float balls, the cells that cannot hold the largest value of something."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from exactnn.engine.cells import Batch
from exactnn.engine.checkpoint import Task
from exactnn.engine.gathering import Gathering
from exactnn.engine.kernel.state import Array
from exactnn.engine.plan import Plan
from exactnn.engine.tasks import spread
from exactnn.job import Job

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
    total, fold = _Shortlist(-math.inf), _Screen(plan, bounds)
    tasks: list[Task] = [()]
    while tasks:
        job.check_time()
        total, tasks = spread(fold, total._replace(held=()), tasks, job)
        yield total.reached, total.held


class _Screen(Gathering[_Shortlist]):
    def __init__(self, plan: Plan, bounds: Bounds) -> None:
        super().__init__(plan)
        self.bounds = bounds

    def fresh(self, known: _Shortlist) -> _Shortlist:
        return _Shortlist(known.reached)

    def of_batch(self, batch: Batch, so_far: _Shortlist) -> _Shortlist:
        with np.errstate(all="ignore"):
            reached, uppers = self.bounds(batch, so_far.reached)
        found = Contenders(batch, np.arange(len(batch)), np.where(np.isnan(uppers), math.inf, uppers))
        return _Shortlist(reached, (found,), len(batch))

    def merged(self, total: _Shortlist, part: _Shortlist) -> _Shortlist:
        reached = max(total.reached, part.reached)
        held = (entry.reaching(reached) for entry in (*total.held, *part.held))
        return _Shortlist(reached, tuple(entry for entry in held if len(entry.cells)), total.seen + part.seen)

    def is_settled(self, total: _Shortlist) -> bool:
        """For now: it is time to hand over what is held."""
        return sum(len(entry.batch) for entry in total.held) > _MAX_HELD

    def progress(self, total: _Shortlist) -> str:
        return f"{total.seen:,} regions"
