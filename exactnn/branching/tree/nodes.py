"""What all rounds share, and what a node inherits from its parent."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactnn.branching.case_bounds import CaseBounds
from exactnn.branching.constraint_rows import MAX_JOINT
from exactnn.branching.lp_relaxation import Forms, WarmStart, float_arguments
from exactnn.branching.proof import ABOVE, ONLY, Path, Step, packed, turns
from exactnn.branching.relaxations import RELU
from exactnn.errors import LimitError
from exactnn.geometry.polytope import Point
from exactnn.numbers.matrix import Floats, Indices
from exactnn.parallel.checkpoint import Task
from exactnn.runtime.caching import cached_property

_SMALL_PROGRAM = 100_000  # entries, up to which a linear program costs less than splitting blindly
_LARGEST_PROGRAM = 200_000_000  # entries in the exact forms of all units
_SPLIT_INPUTS = 32  # free ones, up to which they are split too
_REFOLDED = 10_000_000  # entries in the tables
_TIGHTENED_WORK = 3e10  # up to which nodes may be tightened; more where they split inputs


class Find(NamedTuple):
    point: Point
    value: Fraction  # at most the largest output there


class Start(NamedTuple):
    """Where a parent's descent on one alternative ended. μ is over the rows of that alternative."""

    theta: Floats
    mu: Floats
    multipliers: Floats


class Slopes(NamedTuple):
    """Where a parent's tightening of one block ended, for each of its sorted targets."""

    targets: Indices
    theta: Floats
    mu: Floats


class History(NamedTuple):
    """What its ancestors have lately gained, as in `splits.Gains`."""

    tightened: float = 0.0
    split: float = 0.0
    indirect: float = 0.0


class Node(NamedTuple):
    """Only its `alternatives` are still open; unless it is `joint`, its path has named the one."""

    alternatives: list[int]
    is_joint: bool
    box: Floats  # ends of the free inputs
    bounds: Floats  # ends of the units' arguments
    sides: Floats  # 1 or -1 where a ReLU has been split
    tightens: bool
    starts: list[Start] | None = None  # one for each alternative
    split: tuple[int, int] | None = None  # the unit that was split last, and the side
    slopes: dict[int, Slopes] | None = None  # by the start of the block
    history: History = History()
    cuts: tuple[Floats, ...] = ()  # the latest splits of units, as forms in the inputs
    dives: bool = True  # whether to try it without tightening first
    stalls: int = 0  # ancestors in a row whose bounds their chords did not explain


@dataclass
class Problem:
    """If `rising`, each find, plus the tolerance, becomes the level that the alternatives must exceed.

    A task is the key of a proven ceiling, and a path. Its node is `kept` if it was made in this process.
    """

    case: CaseBounds
    record: bool = False
    rising: bool = False
    tolerance: Fraction = Fraction(0)
    kept: dict[Task, Node] = field(default_factory=dict)
    warm: WarmStart = field(default_factory=WarmStart)

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, (self.case, self.record, self.rising, self.tolerance)

    def level(self, best: Find | None) -> Fraction:
        return best.value + self.tolerance if best and self.rising else Fraction(0)

    @cached_property
    def arguments(self) -> Forms:
        if self.case.layers.size * self.case.folded.width > _LARGEST_PROGRAM:
            raise LimitError(
                "The claim is too close to call without a linear program, which would not fit in memory; "
                "give it some room, or narrow the domain."
            )
        return float_arguments(self.case.folded)

    @property
    def is_small(self) -> bool:
        return len(self.case.folded.units) * self.case.folded.width <= _SMALL_PROGRAM

    @property
    def splits_inputs(self) -> bool:
        return len(self.case.folded.free) <= _SPLIT_INPUTS

    @property
    def work(self) -> int:
        """About that of one pass for every unit."""
        return len(self.case.folded.units) ** 2 * self.case.folded.width

    @property
    def can_dive(self) -> bool:
        """Splits of inputs and of smooth units gain nothing without tightening."""
        return not (self.is_small or self.splits_inputs or self.case.layers.is_curved)

    @cached_property
    def can_tighten(self) -> bool:
        folded = self.case.folded
        is_affordable = 0 < self.work <= _TIGHTENED_WORK * (8 if self.splits_inputs else 1)
        return self.case.is_tame and folded.folds and is_affordable and bool(np.isfinite(folded.floor))

    @property
    def tightens_in_place(self) -> bool:
        """Whether the root is better tightened as a node than folded anew, which is dear but leaves fewer units."""
        rows, is_dear = self.case.rows, self.case.layers.size * self.case.folded.width > _REFOLDED
        return is_dear and self.can_tighten and len(rows.alternatives) <= MAX_JOINT and not rows.planes

    @cached_property
    def is_relu(self) -> NDArray[np.bool_]:
        blocks = self.case.folded.blocks
        return np.repeat([b.relaxation is RELU for b in blocks], [len(b.doubts) for b in blocks]).astype(bool)

    @cached_property
    def _boxes(self) -> Floats:
        return self.case.rows.boxes()[:, :, self.case.folded.free]

    def boxes_in(self, box: Floats, alternatives: list[int]) -> Floats:
        """The part of a node's box that each alternative allows."""
        low, high = self._boxes[:, alternatives]
        return np.stack([np.maximum(low, box[0]), np.minimum(high, box[1])])

    def node_of(self, task: Task) -> tuple[Node, list[Step]]:
        """And the steps that it must take first."""
        return (self.kept[task], []) if task in self.kept else self._rebuilt(task[1:])

    def _rebuilt(self, path: Path) -> tuple[Node, list[Step]]:
        """From the root's bounds and the splits alone; the steps take a proof back to these bounds."""
        folded, count = self.case.folded, len(self.case.rows.alternatives)
        box, bounds, sides = (
            folded.box[:, folded.free],
            folded.bounds.copy(),
            np.zeros(len(folded.units), "f4"),
        )
        ways = [way for way, _, _ in turns(path)]
        node = Node([] if ONLY in ways else [*range(count)], True, box, bounds, sides, self.can_tighten)
        for way, subject, at in turns(path):
            if way == ONLY:
                node = node._replace(alternatives=[subject], is_joint=False)
            elif subject < folded.layers.inputs:
                box[int(way != ABOVE), np.searchsorted(folded.free, subject)] = at
            else:
                place = np.searchsorted(folded.units, subject)
                bounds[int(way != ABOVE), place] = at
                sides[place] = self.is_relu[place] * (1 if way == ABOVE else -1)
        if self.case.rows.bounds:
            boxes = self.boxes_in(box, node.alternatives)
            is_there = (boxes[0] <= boxes[1]).all(axis=1) | (not node.is_joint)
            node = node._replace(alternatives=np.array(node.alternatives)[is_there].tolist())
            node = node if node.is_joint else node._replace(box=boxes[:, 0])
        elif len(path) == 2 and count > MAX_JOINT:
            return node._replace(tightens=False), []
        return node, [["bounds", folded.units.tolist(), *map(packed, bounds)]] if path and bounds.size else []
