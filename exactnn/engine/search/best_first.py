"""What the two pruned searches share: subtrees in order of promise, each walked for a slice of time."""

import math
from abc import abstractmethod
from bisect import insort
from collections.abc import Iterator, Sequence

from exactnn.engine.enumeration.cells import Batch, Listing
from exactnn.engine.enumeration.driver import Search, Subtree
from exactnn.engine.enumeration.walk_reduction import WalkReduction
from exactnn.engine.jit.compiler import Mode
from exactnn.engine.kernel.state import DONE, GO, Goals
from exactnn.engine.lowering.plan import Plan
from exactnn.parallel.checkpoint import Task
from exactnn.parallel.reduction import Total, bound_of, key_of
from exactnn.runtime.job import Clock

_FEW = 64  # cells
_DIVES = 2  # calls of the kernel on one subtree before the most promising one is taken up again


def task(excess: float, part: int, subtree: Subtree = ()) -> Task:
    """Tasks sort by their excess."""
    return (key_of(max(excess, 0.0)), part, *subtree)


def excess_of(task: Task) -> float:
    """By how much a goal can pass its threshold in the task's subtree, at most."""
    return bound_of(task[0])


def root_tasks(parts: int) -> list[Task]:
    return [task(math.inf, part) for part in range(parts)]


class SearchWalk(Listing):
    goals: Goals


class BestFirstSearch(WalkReduction[Total]):
    """Each plan's network has only ReLUs and maxima, and its goals are lists of its outputs."""

    mode = Mode.SEARCH
    name: str  # in the identity of stored checkpoints

    def __init__(self, plans: Sequence[Plan], goals: Sequence[Sequence[Sequence[int]]], aim: int) -> None:
        self.plans, self.goals, self.aim = plans, goals, aim

    @abstractmethod
    def prepare(self, goals: Goals, total: Total) -> None:
        """Set the thresholds."""

    @abstractmethod
    def examine(self, walk: SearchWalk, part: int, batch: Batch | None, total: Total) -> Total:
        """Take in the cells that could not be pruned, and the kernel's probes."""

    def noted(self, walk: SearchWalk, part: int, subtree: Subtree, total: Total) -> Total:
        """Called when the walk leaves a subtree, finished or not."""
        return total

    def work(self, tasks: list[Task], known: Total, clock: Clock) -> Total:
        total, walk = known, None
        tasks.sort()
        while tasks and not self.is_settled(total) and not clock.is_over(walk is not None):
            current = tasks.pop()
            part, subtree = current[1], current[2:]
            if walk is None or walk.plan is not self.plans[part]:
                if walk is not None:
                    walk.plan.release()
                walk = SearchWalk(self.plans[part], search=Search(self.goals[part], self.aim))
            walk.start(subtree)
            walk.goals.excess[0] = excess_of(current)
            total = self.noted(walk, part, subtree, self._dive(walk, part, total, clock, len(tasks)))
            for excess, rest in zip(walk.excesses(), walk.unfinished()):
                insort(tasks, task(excess, part, rest))
        return self.concluded(total)

    def concluded(self, total: Total) -> Total:
        """The total with which a slice ends."""
        return total

    def _dive(self, walk: SearchWalk, part: int, total: Total, clock: Clock, waiting: int) -> Total:
        """The more subtrees wait, the longer a dive lasts, which keeps their number small."""
        calls, status = 0, GO
        while status != DONE and not self.is_settled(total) and not clock.is_over(walk.has_progressed):
            if walk.has_progressed and calls > _DIVES + waiting // 8:
                break
            self.prepare(walk.goals, total)
            status, calls = walk.advance(), calls + 1
            # Rare cells are looked at without delay, and common ones in full batches.
            batch = walk.take(status) if status != GO or walk.held < _FEW else None
            total = self.examine(walk, part, batch, total)
        return self.examine(walk, part, walk.take(GO), total) if walk.held else total

    def identity(self) -> Iterator[object]:
        yield self.name, self.goals
        for plan in self.plans:
            yield from plan.identity()
