"""A try at a whole subtree without tightening, for less than the price of tightening its root."""

from collections.abc import Callable
from contextlib import suppress

from exactnn.branching.proof import Note, Path
from exactnn.branching.tree.node_batch import NodeBatch
from exactnn.branching.tree.nodes import Find, Node, Problem
from exactnn.branching.tree.splits import levels_of
from exactnn.parallel.checkpoint import Task

_UNITS_PER_NODE = 4  # a dive may take a node for so many units
_SLACK = 4  # by which a forecast may exceed that


class _GiveUp(Exception):
    pass


class _Round(NodeBatch):
    def _solve(self, path: Path, node: Node, k: int, column: int) -> None:
        raise _GiveUp

    def forecast(self) -> float:
        """Of the nodes below it."""
        if not self.children:
            return 0
        is_open = ~(self.batch.ceilings < 0)
        for own, node in zip(is_open, self.nodes):
            own[len(node.alternatives) :] = False
        return (2.0 ** levels_of(self.batch, self.scores))[is_open].sum()


class Dive:
    """If it `is_done`, it has `closed` the whole subtree. Any point that it finds is `best`."""

    def __init__(self, search: Problem, task: Task, best: Find | None, tick: Callable[[], None]) -> None:
        node, steps = search.node_of(task)
        self.best, self.closed = best, 0
        self.notes: list[Note] = [(task[1:], step) for step in steps if search.record]
        nodes, budget = {task: node._replace(tightens=False)}, len(search.case.folded.units) / _UNITS_PER_NODE
        with suppress(_GiveUp):
            while nodes and self.best is best and len(nodes) <= budget:
                done = _Round(search, [*nodes], best, tick, [*nodes.values()])
                done.run()
                budget, nodes, self.best = budget - len(nodes), done.children, done.best
                self.closed += done.closed
                self.notes += done.notes
                if done.forecast() > _SLACK * budget and nodes:
                    break
        self.is_done = not nodes
