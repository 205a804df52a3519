"""Dual proofs, for any number of inputs: bounds on variables, each justified by a ceiling."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from flint import fmpq

from ..domain import Part, Row
from ..evidence import Obligation
from ..reading import Array, Invalid, Json, fields, flag, integer, items, require
from ..rewriting import Rewritten
from .ceilings import Box, above
from .goals import BATCH_ENTRIES, Judge, judge_exactly
from .steps import Goal, Reader, Tightening, one

_BATCH = 256
_MAX_LASTING = 64  # cuts that a node remembers

Leaf = Callable[[Box, Json], None]  # judges a step ["leaf", …], which another kind of claim defines


Chain = tuple[int, "Chain"] | None


class Node(NamedTuple):
    """What holds at each point that matters here. Without an `alternative`, all matter that are not `closed`."""

    box: Box
    alternative: int | None = None
    closed: Chain = None
    lasting: tuple[Goal, ...] = ()  # cuts, as are these, which end at the next split
    cuts: tuple[Goal, ...] = ()


def dual_obligations(
    network: Rewritten, part: Part, excluded: list[tuple[Row, ...]], proof: Json, leaf: Leaf | None = None
) -> Iterator[Obligation]:
    """That no point of the part satisfies any of the alternatives."""
    shared, trees, _, units, joint, folds = fields(
        proof, "shared", "trees", merged=False, units=[], joint=False, folds=None
    )
    require(part.corners is None, "A dual proof cannot be about a segment or a triangle.")
    require(not network.jumps, "The network jumps, so a dual proof does not apply.")
    count = 1 if flag(joint) else len(excluded)
    require(len(items(trees)) == count, "An alternative has no tree, or a tree no alternative.")
    walk = _Walk(network, part, excluded, Reader(network.inputs, network.variables, units), leaf)
    walk.share(items(shared), sum(len(items(tree)) for tree in trees), None if folds is None else flag(folds))
    yield walk.check_shared
    for number, tree in enumerate(trees):
        root = Node(walk.root, None if joint else number)
        yield partial(walk.check, root, tree)


class _Walk:
    def __init__(
        self,
        network: Rewritten,
        part: Part,
        excluded: list[tuple[Row, ...]],
        reader: Reader,
        leaf: Leaf | None,
    ) -> None:
        self.network, self.part, self.excluded, self.reader, self.leaf = network, part, excluded, reader, leaf
        self._goals, self._tightenings = list[Goal](), list[tuple[Tightening, Box]]()
        self._rows: tuple[int | None, tuple[Row, ...]] = None, part.rows

    def share(self, steps: list[Json], work: int, folds: bool | None) -> None:
        """Bounds on inputs come first. The run of bounds on units after them is one claim, of their last values."""
        box = Box(np.full((2, self.network.variables), np.inf), {})
        for variable, ends in enumerate([(fmpq(1), fmpq(1)), *self.part.bounds()]):
            for side, end in ((side, end) for side, end in enumerate(ends) if end is not None):
                box.rationals[side, variable] = value = end * (2 * side - 1)
                box.ends[side, variable] = above(value)
        first = [*takewhile(self._is_on_input, steps)]
        for step in first:
            box = self._after(Node(box), step).box
        self._first, self._goals, self._known = self._goals, [], box
        self._hints, seen, count = list[Tightening](), np.zeros(self.network.variables, bool), len(first)
        seen[: self.network.inputs + 1] = True
        for step in steps[count:]:
            match step:
                case ["bounds", _, _, _] if not seen[(bounds := self.reader.bounds(step))[1]].any():
                    box, seen[bounds[1]] = box.assigned(*bounds), True
                case ["tighten", _, _, _, _, _]:
                    self._hints.append(hint := self.reader.tightening(step, self.part.rows, ()))
                    box = box.assigned(*hint[:3])
                case _:
                    break
            count += 1
        self._claimed, self._later, self._work = box, steps[count:], work + len(steps) - count
        for step in self._later:
            box = self._after(Node(box), step).box
            self._goals, self._tightenings = [], []
        self.root, self._folds = box, folds

    def _is_on_input(self, step: Json) -> bool:
        return items(step)[:1] == ["bound"] and len(step) == 5 and integer(step[1]) < self.network.inputs

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.network, self._known, self._claimed, self._hints, self._work, self._folds)

    @cached_property
    def _batch(self) -> int:
        room = min(BATCH_ENTRIES // len(self.judge.folded.kept), 2**22 // self.network.variables)
        return max(1, min(_BATCH, room))

    def _bounds_of(self, alternative: int) -> Iterator[tuple[int, int, fmpq]]:
        """Its rows on single inputs, as ends of a box."""
        for row in self.excluded[alternative]:
            if len(row.terms) == 1 and row.is_within(self.network.inputs):
                [(k, factor)] = row.terms
                yield int(factor < 0), k + 1, row.constant / abs(factor)

    @cached_property
    def _own_bounds(self) -> Array:
        """Rows of: an alternative, a side, a variable, and an end that is rounded up."""
        own = [
            (n, side, k, above(end)) for n in range(len(self.excluded)) for side, k, end in self._bounds_of(n)
        ]
        return np.array(own).reshape(-1, 4).T

    def _is_open(self, node: Node) -> Array:
        """For each alternative: unless it is closed, or one of its own bounds misses the box."""
        numbers, sides, variables = self._own_bounds[:3].astype(int)
        is_open, chain = np.ones(len(self.excluded), bool), node.closed
        is_open[numbers[self._own_bounds[3] < -node.box.ends[1 - sides, variables]]] = False
        while chain:
            is_open[chain[0]], chain = False, chain[1]
        return is_open

    def check_shared(self) -> None:
        for goal in self._first:
            judge_exactly(self.network, goal)
        node, self._goals, self._tightenings = Node(self._claimed), [], []
        for step in self._later:
            node = self._after(node, step)
            self._flush(self._batch)
        self._flush()

    def check(self, root: Node, tree: list[Json]) -> None:
        pending, self._goals, self._tightenings = [root], [], []
        for number, step in enumerate(tree):
            require(pending, "A tree goes on after its last leaf.")
            pending += self._children(pending.pop(), step, number)
            self._flush(self._batch)
        self._flush()
        require(not pending, "A branch of a tree is missing.")

    def _flush(self, enough: int = 0) -> None:
        """The goals go first, since tightenings use their cuts. The judge is asked even if there are none."""
        size = self._batch
        if len(self._goals) + len(self._tightenings) < enough:
            return
        for start in range(0, len(self._goals), size):
            self.judge.goals(self._goals[start : start + size])
        for step, box in self._tightenings:
            self.judge.tightening(step, box)
        self._goals, self._tightenings = [], []

    def _children(self, node: Node, step: Json, number: int) -> list[Node]:
        """What is left to show after a step; the last comes first."""
        match step:
            case ["split", variable, at]:
                variable, at = self.reader.variable(variable), one(at)
                boxes = node.box.narrowed(0, variable, -at), node.box.narrowed(1, variable, at)
                return [node._replace(box=box, cuts=()) for box in boxes]
            case ["only", alternative] if node.alternative is None:
                box, number = node.box, integer(alternative, 0, len(self.excluded))
                for side, variable, end in self._bounds_of(number):
                    box = box.narrowed(side, variable, end)
                return [node._replace(closed=(number, node.closed)), Node(box, number, None, node.lasting)]
            case ["end"] if node.alternative is None:
                require(not self._is_open(node).any(), f"An alternative is still open at step {number}.")
            case ["close", reason]:
                reason = self.reader.reason(reason, self._rows_of(node))
                failure = f"The leaf at step {number} does not close."
                self._goals.append(Goal(node.box, reason, 0.0, failure, not reason.is_positive))
            case ["empty", variable]:
                below, high = node.box.ends[:, self.reader.variable(variable)]
                require(high < -below, f"The bounds at step {number} do not cross.")
            case ["leaf", *_] if self.leaf:
                self.leaf(node.box, step)
            case _:
                return [self._after(node, step)]
        return []

    def _after(self, node: Node, step: Json) -> Node:
        """It notes what must hold for that."""
        box = node.box
        match step:
            case ["bound", variable, -1 | 1 as sign, value, reason]:
                variable, value, sign = self.reader.variable(variable), one(value), integer(sign, -1)
                reason = self.reader.reason(reason, self._rows_of(node))
                self._goals.append(Goal.of_bound(box, int(sign > 0), variable, value, reason))
                return node._replace(box=box.changed(int(sign > 0), variable, value))
            case ["bounds", _, _, _]:
                sides, variables, limits = self.reader.bounds(step)
                is_new = limits < box.ends[sides, variables]
                new = zip(*(own[is_new].tolist() for own in (sides, variables, limits)))
                self._goals += (Goal.of_bound(box, *bound) for bound in new)
                return node._replace(box=box.assigned(sides, variables, limits))
            case ["cut", reason] | ["lasting cut", reason]:
                self._goals.append(cut := Goal(box, self.reader.reason(reason, self._rows_of(node)), None))
                if step[0] == "cut":
                    return node._replace(cuts=(*node.cuts, cut))
                return node._replace(lasting=(*node.lasting, cut)[-_MAX_LASTING:])
            case ["tighten", _, _, _, _, _]:
                own = self.reader.tightening(step, self.part.rows, node.lasting + node.cuts)
                self._tightenings.append((own, box))
                return node._replace(box=box.assigned(*own[:3]))
        raise Invalid("A step is of no known kind.")

    def _rows_of(self, node: Node) -> tuple[Row, ...]:
        if self._rows[0] != node.alternative:
            own = () if node.alternative is None else self.excluded[node.alternative]
            self._rows = node.alternative, (*self.part.rows, *own)
        return self._rows[1]
