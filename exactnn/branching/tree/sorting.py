"""A round on many alternatives that each have a box of their own: splits of the inputs sort them by place.

Neighbours so share their bounds on the units, and most close in one pass with the default slopes.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from exactnn.branching.folded_network import Ranges
from exactnn.branching.proof import ABOVE, BELOW, ONLY, Note, Path, Step, turn
from exactnn.branching.root_bounds import batches
from exactnn.branching.tree.node_bounds import NodeBounds
from exactnn.branching.tree.nodes import Find, Node, Problem
from exactnn.numbers.matrix import Indices
from exactnn.parallel.checkpoint import Task

_FEW = 32  # alternatives, which are not sorted further
_LOPSIDED = 0.75  # the largest share of them that a split may leave on one side


class Sorting:
    """As a `NodeBatch`, for joint nodes."""

    def __init__(
        self, search: Problem, tasks: Sequence[Task], best: Find | None, tick: Callable[[], None]
    ) -> None:
        self.search, self.case, self.tick, self.tasks, self.best = search, search.case, tick, tasks, best
        self.closed, self.notes, self.children = 0, list[Note](), dict[Task, Node]()
        self.nodes, steps = zip(*map(search.node_of, tasks))
        for task, own in zip(tasks, steps):
            self._note(task[1:], *own)

    def _note(self, path: Path, *steps: Step) -> None:
        if self.search.record:
            self.notes += [(path, step) for step in steps]

    def run(self) -> None:
        alone = [node._replace(alternatives=[0], starts=None) for node in self.nodes]
        batch = NodeBounds(self.search, alone, Fraction(0), self.tick)
        if self.search.can_tighten:
            batch.tighten()
        for k, (task, node) in enumerate(zip(self.tasks, self.nodes)):
            self._note(task[1:], *batch.steps[k])
            node = node._replace(bounds=batch.bounds[:, k].copy(), slopes=batch.slopes[k])
            if not self._splits(task, node):
                for some in batches(np.array(node.alternatives, int), max(self.case.folded.width, 4096)):
                    self.tick()
                    self._try_defaults(task, node, some)

    def _splits(self, task: Task, node: Node) -> bool:
        """At the median of the boxes, on the input that parts them best."""
        if len(node.alternatives) <= _FEW or not node.box.size:
            return False
        low, high = self.search.boxes_in(node.box, node.alternatives)
        medians = np.median((low + high) / 2, axis=0)
        fuller = np.maximum((low <= medians).sum(axis=0), (high >= medians).sum(axis=0))
        if fuller[place := int(fuller.argmin())] > _LOPSIDED * len(node.alternatives):
            return False
        variable, at = int(self.case.folded.free[place]), float(medians[place])
        self._note(task[1:], ["split", variable, at])
        for way, is_there in ((BELOW, low[:, place] <= at), (ABOVE, high[:, place] >= at)):
            child = node._replace(
                alternatives=np.array(node.alternatives)[is_there].tolist(), box=node.box.copy()
            )
            child.box[int(way == BELOW), place] = at
            self.children[*task, *turn(way, variable, at)] = child
        return True

    def _try_defaults(self, task: Task, node: Node, alternatives: Indices) -> None:
        case, folded, boxes = (
            self.case,
            self.case.folded,
            self.search.boxes_in(node.box, alternatives.tolist()),
        )
        rows, mask = case.rows.used(alternatives.tolist(), False)
        mu = (mask.T & (rows >= len(case.rows.cuts))).astype(float)
        ranges = Ranges(folded.shifted(boxes)[:, None], node.bounds[:, None, None])
        weights = folded.combined(mu[None], *case.forms(rows, Fraction(0)))
        [ceilings] = folded.highest(folded.substitute(weights, ranges), ranges)
        for k, alternative in enumerate(alternatives.tolist()):
            self._note(task[1:], ["only", alternative])
            path = task[1:] + turn(ONLY, alternative)
            if not ceilings[k] < 0:
                own = node._replace(alternatives=[alternative], is_joint=False, box=boxes[:, k].copy())
                self.children[task[0], *path] = own
                continue
            self.closed += 1
            if self.search.record:
                numbers = [case.rows.number_in_proof(row, alternative) for row in rows[mu[k] > 0].tolist()]
                self._note(path, ["close", [numbers, [1] * len(numbers), [], []]])
