"""Reductions over batches of cells that come in any order, on all workers."""

from abc import abstractmethod

from exactnn.engine.enumeration.cells import Batch, Listing
from exactnn.engine.enumeration.walk_reduction import WalkReduction
from exactnn.engine.kernel.state import DONE, GO
from exactnn.engine.lowering.plan import Plan
from exactnn.parallel.checkpoint import Task
from exactnn.parallel.reduction import Total
from exactnn.runtime.job import Clock


class MapReduce(WalkReduction[Total]):
    """A task is a subtree of the one plan. The total holds arrays, so it has no checkpoint.

    A slice adds to what `fresh` gives it, which must be harmless to merge again.
    """

    def __init__(self, plan: Plan, shapes: bool = True) -> None:
        self.plan, self.shapes = plan, shapes

    @abstractmethod
    def of_batch(self, batch: Batch, so_far: Total) -> Total: ...

    def new_walk(self, known: Total) -> Listing:
        return Listing(self.plan, self.shapes)

    def work(self, tasks: list[Task], known: Total, clock: Clock) -> Total:
        total, walk, is_first = known, self.new_walk(known), True
        while tasks and not clock.is_over(not is_first):
            walk.start(tasks.pop())
            status, is_first = GO, False
            while status != DONE and not clock.is_over(walk.has_progressed):
                status = walk.advance()
                if status not in (GO, DONE):
                    total = self._with(total, walk.take(status))
            tasks += walk.unfinished()
        return self._with(total, walk.take(DONE))

    def _with(self, total: Total, batch: Batch | None) -> Total:
        return self.merged(total, self.of_batch(batch, total)) if batch else total
