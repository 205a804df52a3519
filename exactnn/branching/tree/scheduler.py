"""Branch and bound as a reduction, so that it has workers and checkpoints."""

import hashlib
from collections.abc import Callable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from exactnn.branching.constraint_rows import MAX_JOINT
from exactnn.branching.proof import Note
from exactnn.branching.root_bounds import BATCH_ENTRIES
from exactnn.branching.tree.dives import Dive
from exactnn.branching.tree.node_batch import NodeBatch
from exactnn.branching.tree.nodes import Find, Node, Problem
from exactnn.branching.tree.sorting import Sorting
from exactnn.errors import OutOfTime
from exactnn.network.digest import digest
from exactnn.numbers.rational import parse_number
from exactnn.numbers.text import exact_text
from exactnn.parallel.checkpoint import Task, read_checkpoint
from exactnn.parallel.reduction import Reduction
from exactnn.runtime.job import Clock, Job

_LARGEST_BATCH = 256
_WIDE_FRONT = 20_000  # tasks, beyond which the deepest go first, so that memory stays bounded
_REMEMBERED = 1 << 26  # the same in numbers that they keep


class Findings(NamedTuple):
    best: Find | None = None
    closed: int = 0
    notes: tuple[list[Note], ...] = ()


def _findings(done: NodeBatch | Sorting | Dive) -> Findings:
    return Findings(done.best, done.closed, (done.notes,) * bool(done.notes))


class Branching(Reduction[Findings]):
    """The subproblems with the highest upper bounds go first."""

    def __init__(self, search: Problem) -> None:
        self.search, self.batch = search, _LARGEST_BATCH

    def work(self, tasks: list[Task], known: Findings, clock: Clock) -> Findings:
        def tick() -> None:
            if clock.is_over(False):
                raise OutOfTime

        total, progressed = Findings(known.best), False
        while tasks and not self.is_settled(total) and not clock.is_over(progressed):
            try:
                total, progressed = self.merged(total, self._round(tasks, total.best, tick)), True
            except OutOfTime:
                break
        return total

    def _round(self, tasks: list[Task], best: Find | None, tick: Callable[[], None]) -> Findings:
        kept, units = self.search.kept, len(self.search.case.folded.units)
        size = units * (8 + (16 + units // 4) * self._kind(tasks[-1])[0])
        is_wide = len(tasks) > _WIDE_FRONT or len(tasks) * size > _REMEMBERED
        tasks.sort(key=len if is_wide else itemgetter(0))
        places = self._next(tasks)
        total, children = self._expanded([tasks[place] for place in places], Findings(best), tick)
        for place in places:
            kept.pop(tasks.pop(place), None)
        kept |= children
        tasks += children
        return total

    @np.errstate(all="ignore")
    def _expanded(
        self, tasks: list[Task], total: Findings, tick: Callable[[], None]
    ) -> tuple[Findings, dict[Task, Node]]:
        """Tasks of one kind; what a dive does not close has a round together."""
        search, (tightens, is_joint) = self.search, self._kind(tasks[0])
        is_sorted = search.case.rows.bounds and is_joint
        can_dive = tightens and search.can_dive and not is_sorted
        for task in [task for task in tasks if can_dive and search.node_of(task)[0].dives]:
            dive = Dive(search, task, total.best, tick)
            total = self.merged(total, _findings(dive) if dive.is_done else Findings(dive.best))
            if dive.is_done:
                tasks.remove(task)
        if not tasks or (total.best and not search.rising):
            return total, {}
        done = (Sorting if is_sorted else NodeBatch)(search, tasks, total.best, tick)
        done.run()
        return self.merged(total, _findings(done)), done.children

    def _kind(self, task: Task) -> tuple[bool, bool]:
        node = self.search.node_of(task)[0]
        return node.tightens, node.is_joint

    def _next(self, tasks: list[Task]) -> list[int]:
        """The places of the last tasks of one kind, backwards."""
        case, (tightens, is_joint) = self.search.case, (kind := self._kind(tasks[-1]))
        folded = case.folded
        entries = folded.width * (min(MAX_JOINT, len(case.rows.alternatives)) if is_joint else 1) * 2
        for block in folded.blocks if tightens else ():
            entries = max(entries, len(block.doubts) * (folded.first + block.places.start) * 2)
        size = min(self.batch, max(1, BATCH_ENTRIES // entries))
        last = range(len(tasks) - 1, max(-1, len(tasks) - 1 - 3 * size), -1)
        return [place for place in last if self._kind(tasks[place]) == kind][:size]

    def merged(self, total: Findings, part: Findings) -> Findings:
        best = max(filter(None, (total.best, part.best)), key=lambda find: find.value, default=None)
        return Findings(best, total.closed + part.closed, total.notes + part.notes)

    def fresh(self, total: Findings) -> Findings:
        return Findings(total.best)

    def is_settled(self, total: Findings) -> bool:
        return total.best is not None and not self.search.rising

    def uses_threads(self) -> bool:
        """NumPy lets threads overlap only in large products."""
        return not self.search.is_small

    def progress(self, total: Findings) -> str:
        return f"{total.closed:,} branches closed"

    def identity(self) -> Iterator[object]:
        case = self.search.case
        yield "branching", 2, self.search.record, self.search.rising, self.search.tolerance
        yield digest(case.layers.network)
        for rows in (case.rows.polytope.constraints, *case.rows.alternatives):
            yield [row.text("v{}".format) for row in rows]
        yield hashlib.sha256(np.r_[case.bounds.lower, case.bounds.upper].tobytes()).hexdigest()

    def to_saved(self, total: Findings) -> Any:
        best = total.best and [exact_text(value) for value in (*total.best.point, total.best.value)]
        return {"best": best, "closed": total.closed, "notes": [note for own in total.notes for note in own]}

    def from_saved(self, saved: Any) -> Findings:
        numbers = tuple(map(parse_number, saved["best"] or ()))
        notes = [(tuple(path), step) for path, step in saved["notes"]]
        return Findings(Find(numbers[:-1], numbers[-1]) if numbers else None, saved["closed"], (notes,))

    def after_first_release(self, total: Findings, job: Job) -> tuple[Findings, Job]:
        """With the best point of a checkpoint of 0.1.0, if the job names one, and then a new file beside it.

        Such a file names its job by the bits of bounds that are no longer computed. Nothing in it can be trusted
        to be about this search, so its point is tested again, and its branches are closed again.
        """
        match job.checkpoint and read_checkpoint(Path(job.checkpoint)):
            case {"version": 1, "total": [None, int(), list()]}:
                return total, job.beside(".2")
            case {"version": 1, "total": [[*texts, str()], int(), list()]}:
                case, point = self.search.case, tuple(map(parse_number, texts))
                outputs = case.layers.outputs(point) if len(point) == case.layers.inputs else None
                if outputs and case.rows.is_met(point, outputs, self.search.level(total.best)):
                    total = total._replace(best=Find(point, max(outputs[0])))
                return total, job.beside(".2")
        return total, job
