"""One round of branch and bound: each node of a batch is closed, split, or yields a point."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from exactnn.branching.alpha_beta_crown import Pace
from exactnn.branching.curves import TooClose
from exactnn.branching.proof import ABOVE, BELOW, ONLY, Note, Path, Step, spelled_reason, turn
from exactnn.branching.tree.node_bounds import NodeBounds
from exactnn.branching.tree.node_program import NEGLIGIBLE, NodeProgram
from exactnn.branching.tree.nodes import Find, History, Node, Problem
from exactnn.branching.tree.splits import Gains, gains_of, scores_of, tightening_pays
from exactnn.geometry.polytope import Point
from exactnn.numbers.matrix import Floats
from exactnn.numbers.rational import float_above, float_below
from exactnn.parallel.checkpoint import Task
from exactnn.parallel.reduction import bound_of, key_of

_EXPLAINED = 0.3  # the share of a bound that gaps must explain, for a split to come before a small program
_BARELY_EXPLAINED = 1e-3  # the same before a larger one
_PATIENCE = 8  # such splits in a row
_DIRECT_ENOUGH = 8  # for a dive: all that splits gain, over what they gain directly
_TRIED = 16  # points in a round
_INSET = 2.0**-20  # of a box


class NodeBatch:
    """Its nodes all tighten their bounds, or none does. It changes nothing but itself."""

    def __init__(
        self,
        search: Problem,
        tasks: Sequence[Task],
        best: Find | None,
        tick: Callable[[], None],
        nodes: Sequence[Node] = (),
    ) -> None:
        self.search, self.case, self.tick, self.tasks, self.best = search, search.case, tick, tasks, best
        self.closed, self.notes, self.children = 0, list[Note](), dict[Task, Node]()
        starts = [(node, list[Step]()) for node in nodes] or [*map(search.node_of, tasks)]
        self.nodes = [node for node, _ in starts]
        for task, (_, own) in zip(tasks, starts):
            self._note(task[1:], *own)
        self.batch, self._bounded_at = NodeBounds(search, self.nodes, self.level, tick), self.level

    @property
    def level(self) -> Fraction:
        return self.search.level(self.best)

    def _note(self, path: Path, *steps: Step) -> None:
        if self.search.record:
            self.notes += [(path, step) for step in steps]

    def bound(self, pace: Pace | None = None) -> dict[int, list[int]]:
        """Close what the descent can. Returns, for each other node, the columns of its open alternatives."""
        batch, rest = self.batch, {}
        batch.bound(pace)
        is_closed, is_crossed = (batch.ceilings < 0).tolist(), batch.bounds[0] > batch.bounds[1]
        for k, (task, node, is_empty) in enumerate(zip(self.tasks, self.nodes, is_crossed.any(axis=1))):
            self._note(path := task[1:], *batch.steps[k])
            if is_empty:
                self.closed += 1
                self._note(path, ["empty", int(self.case.folded.units[is_crossed[k].argmax()])])
            elif columns := [
                c for c in range(len(node.alternatives)) if not self._closes(k, c, is_closed[k][c])
            ]:
                rest[k] = columns
        return rest

    def _closes(self, k: int, column: int, is_closed: bool) -> bool:
        batch, alternative = self.batch, self.nodes[k].alternatives[column]
        if is_closed:
            mu, multipliers = batch.settings.mu[k, column], batch.multipliers[k, column]
            self._close(
                self._own_path(k, column), self.search.record and batch.reason(alternative, mu, multipliers)
            )
            return True
        is_root = len(self.tasks[k]) == 1 + 2 * (not self.nodes[k].is_joint)
        if (
            is_root
            and not self.case.layers.is_curved
            and (reason := self.case.plain_reason(alternative, self.level))
        ):
            self._close(self._own_path(k, column), spelled_reason(reason))
            return True
        return False

    def _own_path(self, k: int, column: int) -> Path:
        """Of the subtree for one alternative, which this opens."""
        path, node = self.tasks[k][1:], self.nodes[k]
        if not node.is_joint:
            return path
        self._note(path, ["only", node.alternatives[column]])
        return path + turn(ONLY, node.alternatives[column])

    def _close(self, path: Path, reason: Step | bool) -> None:
        self.closed += 1
        self._note(path, ["close", reason])

    def key(self, k: int, columns: list[int]) -> int:
        ceiling = max(self.batch.ceilings[k, columns].tolist())
        if self.search.rising:
            ceiling = math.nextafter(ceiling + float_above(self._bounded_at), math.inf)
            ceiling = min(ceiling, bound_of(self.tasks[k][0]))
        return key_of(ceiling)

    def run(self) -> None:
        batch, tightens = self.batch, self.nodes[0].tightens
        if tightens:
            before = batch.gaps()
            batch.tighten()
        if not (rest := self.bound()):
            return
        self._try_corners(rest)
        self.scores = scores = scores_of(batch)
        # Where the gaps do not explain the bound, it needs better multipliers, or there is a point.
        values, explained = (
            batch.reached.value,
            (scores.splits if self.case.layers.is_curved else scores.losses).sum(axis=-1),
        )
        self._gains = None
        if tightens:
            self._gains = gains_of(batch, scores, before)
        share = 0 if self.case.layers.is_curved else _EXPLAINED if self.search.is_small else _BARELY_EXPLAINED
        self._is_explained = (explained > share * np.maximum(values, 0)) & ((values > 0) | (not share))
        for k, columns in rest.items():
            if self.nodes[k].is_joint and len(columns) > 1 and scores.splits[k, columns].any():
                node = self._narrowed(k, columns, True)
                is_explained = self._is_explained[k, columns].any()
                if node.tightens and (is_explained or self._can_wait(node, k, columns[0])):
                    node = node._replace(stalls=0 if is_explained else self.nodes[k].stalls + 1)
                    shares = np.maximum(values[k, columns], 0)
                    choice = int((shares @ scores.splits[k, columns]).argmax())
                    self._split(self.tasks[k][1:], node, k, columns, choice)
                    continue
            for column in columns:
                self._branch(k, column)

    def _narrowed(self, k: int, columns: list[int], is_joint: bool) -> Node:
        """The node with its new bounds and multipliers, and only these alternatives."""
        node, batch, history, tightens, dives = self.nodes[k], self.batch, History(), False, False
        if self._gains is not None:
            worst = columns[0] if len(columns) == 1 else columns[batch.reached.value[k, columns].argmax()]
            tightens, history = tightening_pays(self.search, node, latest := Gains(*self._gains[k][worst]))
            dives = latest.indirect < _DIRECT_ENOUGH
        return node._replace(
            alternatives=[node.alternatives[column] for column in columns],
            is_joint=is_joint,
            bounds=batch.bounds[:, k],
            tightens=tightens,
            starts=[batch.start(k, column) for column in columns],
            split=None,
            slopes=batch.slopes[k] if tightens else None,
            history=history,
            cuts=batch.cuts[k] if tightens else (),
            dives=dives,
            stalls=0,
        )

    def _branch(self, k: int, column: int) -> None:
        path, node = self._own_path(k, column), self._narrowed(k, [column], False)
        if self.best and not self.search.rising:
            self.children[self.key(k, [column]), *path] = node
        elif self._is_explained[k, column]:
            self._split(path, node, k, [column], self.scores.splits[k, column].argmax())
        elif self._can_wait(node, k, column):
            stalled = node._replace(stalls=self.nodes[k].stalls + 1)
            self._split(path, stalled, k, [column], self.scores.splits[k, column].argmax())
        elif self.case.layers.is_curved:
            raise TooClose("The claim is too close to call for smooth units in doubles; give it some room.")
        else:
            self._solve(path, node, k, column)

    def _solve(self, path: Path, node: Node, k: int, column: int) -> None:
        program = NodeProgram(self.search, node, self.level, self._cap(self.key(k, [column])), self.tick)
        reason, place = program.solve(self._try, self._confirm)
        if reason is not None:
            self._close(path, self.search.record and spelled_reason(reason))
        elif place is not None:
            self._split(path, node, k, [column], self.scores.splits.shape[-1] - len(node.sides) + place)
        else:
            self.children[self.key(k, [column]), *path] = node

    def _can_wait(self, node: Node, k: int, column: int) -> bool:
        """A large program costs as much as several levels of tightening."""
        is_dear = node.tightens and not self.search.is_small and self.nodes[k].stalls < _PATIENCE
        return is_dear and self.scores.splits[k, column].max() > 0

    def _split(self, path: Path, node: Node, k: int, columns: list[int], choice: int) -> None:
        """Choices count through the inputs that may be split, and then the units."""
        folded, key = self.case.folded, self.key(k, columns)
        place = int(choice) - (self.scores.splits.shape[-1] - len(node.sides))
        if place < 0:
            variable, at = int(folded.free[choice]), float(node.box[:, choice].mean())
        elif self.search.is_relu[place]:
            variable, at = int(folded.units[place]), 0.0
        else:
            block = next(block for block in folded.blocks if place < block.places.stop)
            variable, at = (
                int(folded.units[place]),
                float(block.relaxation.split_points(*node.bounds[:, place])),
            )
        self._note(path, ["split", variable, at])
        for way, side in ((BELOW, -1), (ABOVE, 1)):
            if place < 0:
                child = node._replace(box=node.box.copy(), bounds=node.bounds.copy())
                child.box[int(side < 0), choice] = at
            else:
                child = self._on_side(node, place, side, self.batch.weights[k, columns, folded.first + place])
                child.bounds[int(side < 0), place] = at
            self.children[key, *path, *turn(way, variable, at)] = child

    def _on_side(self, node: Node, place: int, side: int, weights: Floats) -> Node:
        """It starts with the multipliers that its parent had, where a β can keep them."""
        sides, starts = node.sides, node.starts or []
        if self.search.is_relu[place]:
            sides, starts = sides.copy(), [start._replace(theta=start.theta.copy()) for start in starts]
            sides[place] = side
            for (theta, _, _), weight in zip(starts, weights.tolist()):
                theta[place] = max(0.0, -weight) * (1 - theta[place] if side > 0 else theta[place])
        return node._replace(bounds=node.bounds.copy(), sides=sides, starts=starts, split=(place, side))

    def _try_corners(self, rest: dict[int, list[int]]) -> None:
        """Where the relaxed networks reach their bounds."""
        nodes, columns = np.array([(k, column) for k, own in rest.items() for column in own]).T
        order = np.argsort(-self.batch.reached.value[nodes, columns])
        chosen = order[:: -(-len(order) // _TRIED)]
        weights, ranges = self.batch.reached.weights[..., : self.case.folded.first], self.batch.ranges
        corners = np.where(weights > 0, ranges.high, ranges.low)[nodes[chosen], columns[chosen]]
        if self.case.layers.is_curved and len(self.case.rows.cuts) > self.case.rows.planes:
            # An open domain may lack the corner, and no linear program will find a point beside it.
            opposite = np.where(weights > 0, ranges.low, ranges.high)[nodes[chosen], columns[chosen]]
            corners = corners + _INSET * (opposite - corners)
        self._try(self.case.folded.inputs(corners))

    def _try(self, points: Floats) -> bool:
        """Test exactly the point that looks best in doubles, if it looks good."""
        layers, rows, level = self.case.layers, self.case.rows, float_below(self.level)
        used, masks = rows.used(sorted({number for node in self.nodes for number in node.alternatives}))
        slacks = rows.table[used] @ layers.values(points)[layers.ends] + rows.constants[used, None]
        slacks -= level * (used >= len(rows.cuts))[:, None]
        margins = np.max([slacks[mask].min(axis=0, initial=np.inf) for mask in masks.T], axis=0)
        if not margins.max() > NEGLIGIBLE * abs(level) * (not self.search.tolerance) - float(
            self.search.tolerance
        ):
            return False
        return self._confirm(rows.nearest_point(points[:, margins.argmax()]))

    def _confirm(self, point: Point) -> bool:
        outputs = self.case.layers.outputs(point)
        if outputs is None or not self.case.rows.is_met(point, outputs, self.level - self.search.tolerance):
            return False
        self.best = Find(point, max(outputs[0]))
        return True

    def _cap(self, key: int) -> Fraction:
        """A bound on the margin. At a rising level it is out of reach, or else lets the level grow fast."""
        if not self.search.rising:
            return Fraction(1)
        upper_bound, size = abs(bound_of(key)), int(abs(self.level)) + 2
        return 2 * (size + Fraction(upper_bound)) if np.isfinite(upper_bound) else Fraction(size**2)
