"""Cell trees, for few free inputs: splits by units, with leaves that relax the network or list its pieces."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from flint import fmpq, fmpq_mat

from ..cell import MAX_RAYS, cell_of
from ..domain import Part, Row
from ..evidence import Obligation
from ..maps import rounded
from ..pieces import Piece, pieces
from ..reading import Array, Invalid, Json, items, require, well_formed, within
from ..rewriting import Layer, Rewritten
from ..words import point_text
from .hulls import Hulls
from .zonotopes import Relaxation, bounds

SPLIT, RULING, EXHAUSTIVE, CLOSED = range(4)
_SHARE, _BATCH = 16_384, 128  # nodes in one obligation, and in one batch
_CROWDED = 2_000  # vertices of a cell in doubles
_NO_OVERFLOW = 1e280  # a radius is at least 2^−46 times the size of its terms
_CHOSEN = 2  # ± this is the side of a unit that was split; ±1 that of one whose sign follows


def tree_obligations(
    network: Rewritten, part: Part, excluded: list[tuple[Row, ...]], tree: Json
) -> Iterator[Obligation]:
    """That no point of the part satisfies any of the alternatives."""
    checker = _Tree(network, part, excluded, tree)
    is_bounded = all(ray[0] for ray in checker.cell.generators)
    if network.jumps or not is_bounded or tree == [EXHAUSTIVE]:
        yield partial(checker.exhaust, range(len(excluded)), {})
    elif not checker.cell.is_empty:
        yield from (partial(checker.walk, start) for start in range(0, len(checker.codes), _SHARE))


class _Tree:
    def __init__(self, network: Rewritten, part: Part, excluded: list[tuple[Row, ...]], tree: Json) -> None:
        self.network, self.excluded, (self.cell, self.inputs) = network, excluded, cell_of(part)
        rows = {row: number for number, row in enumerate({row: 0 for rows in excluded for row in rows})}
        self.places = [[rows[row] for row in alternative] for alternative in excluded]
        self.slacks = Layer(network.slacks(rows) or [{}], network.variables)
        well_formed({*map(type, items(tree))} <= {int}, "A tree holds more than whole numbers")
        self._read(iter(tree))

    def _read(self, numbers: Iterator[int]) -> None:
        """The nodes in preorder. The subtree of each holds the nodes before its end."""
        self.rulings: list[dict[int, list[int]]] = []
        codes, splits, units = [], [], self.network.variables - self.network.inputs - 1
        try:
            for code in numbers:
                self.rulings.append(rulings := {})
                while code == RULING:
                    require(0 <= (chosen := next(numbers)) < len(self.places), "A ruling has no alternative.")
                    rulings[chosen] = [min(next(numbers), 2**1000) for _ in self.places[chosen]]
                    require(min(rulings[chosen], default=0) >= 0, "A ruling has a negative weight.")
                    require(any(rulings[chosen]), "A ruling has no weight.")
                    code = next(numbers)
                codes.append(code)
                splits.append(next(numbers) if code == SPLIT else 0)
                require(
                    code in (EXHAUSTIVE, CLOSED) or 0 < abs(splits[-1]) <= units,
                    "A node is of no known kind.",
                )
            ends, heights = [*range(1, len(codes) + 1)], [0] * len(codes)
            for node in reversed(np.flatnonzero(splits).tolist()):
                second = ends[node + 1]
                ends[node], heights[node] = ends[second], 1 + max(heights[node + 1], heights[second])
            require(ends[0] == len(codes), "A tree goes on after its last leaf.")
        except (StopIteration, IndexError):
            raise Invalid("A branch of a tree is missing.") from None
        self.codes, self.splits, self.ends = np.array(codes), np.array(splits), np.array(ends)
        self.margin = (heights[0] + len(self.cell.walls) + len(self.cell.walls[0]) + 8) * 2.0**-49

    def _root(self) -> tuple[Relaxation, Hulls]:
        """In coordinates u in which the cell lies between 1/4d and 3/4d. A point gets one that it does not use."""
        corners = [[fmpq(x, ray[0]) for x in ray[1:]] for ray in self.cell.rays]
        size = max(len(corners[0]), 1)
        chart = fmpq_mat(len(corners[0]) + 1, size + 1)
        chart[0, 0] = 1
        for k, values in enumerate(zip(*corners), 1):
            width = max(values) - min(values)
            chart[k, 0], chart[k, k] = min(values) - width / 2, 2 * size * width
        hulls = Hulls.simplex(size)
        for wall in (fmpq_mat(self.cell.walls) * chart).tolist():
            hulls = hulls.cut(np.array([[float(x / (max(map(abs, wall)) or 1)) for x in wall]]), self.margin)
            within(len(hulls.points), MAX_RAYS, "vertices of a cell")
        inputs = (fmpq_mat([self.cell.walls[0], *self.inputs]) * chart).transpose().tolist()
        layers = [*self.network.layers, self.slacks]
        return Relaxation(layers, np.array([[*map(rounded, row)] for row in inputs])), hulls

    @np.errstate(all="ignore")
    def walk(self, start: int) -> None:
        """Check a share of the nodes. A node's cell is where the units above it have their chosen signs."""
        relaxation, hulls = self._root()
        sides, most = np.zeros((1, self.network.variables), np.int8), max(_CROWDED, 8 * len(hulls.points))
        pending = [(hulls, np.array([0]), sides, np.ones((1, len(self.places)), bool))]
        while pending:
            hulls, nodes, sides, remaining = pending.pop()
            self._rule_out(relaxation, hulls, nodes, sides, remaining, start)
            # Where many walls meet in one vertex, their widened copies make many more. Exact cells do not.
            is_split, is_crowded = self.codes[nodes] == SPLIT, hulls.counts > most
            for cell in np.flatnonzero(is_split & is_crowded).tolist():
                self.exhaust(np.flatnonzero(remaining[cell]).tolist(), _path(sides[cell]))
            if not len(inner := np.flatnonzero(is_split & ~is_crowded)):
                continue
            hulls, nodes, sides = self._split(relaxation, hulls.of(inner), nodes[inner], sides[inner])
            wanted = np.flatnonzero(
                (hulls.counts > 0) & (self.ends[nodes] > start) & (nodes < start + _SHARE)
            )
            wanted, remaining = wanted[np.argsort(hulls.counts[wanted])], np.tile(remaining[inner], (2, 1))
            size = 1 + min(_BATCH, 2**23 // (int(hulls.counts.max()) ** 2 + 8 * sides.shape[1]))
            for cells in np.array_split(wanted, -(-len(wanted) // size)) if len(wanted) else ():
                pending.append((hulls.of(cells), nodes[cells], sides[cells], remaining[cells]))

    def _split(
        self, relaxation: Relaxation, hulls: Hulls, nodes: Array, sides: Array
    ) -> tuple[Hulls, Array, Array]:
        """All first children, and then all second ones. Where ±z ≥ 0, ±(its form) + radius ≥ 0."""
        units, signs = np.abs(self.splits[nodes]) + self.network.inputs, np.sign(self.splits[nodes])
        depths, both = relaxation.starts.searchsorted(units, "right") - 2, np.tile(np.arange(len(nodes)), 2)
        forms, reach = np.zeros((len(nodes), hulls.points.shape[1])), np.zeros(len(nodes))
        for depth, (table, radii) in zip(range(depths.max() + 1), relaxation.arguments(hulls, sides, depths)):
            here = np.flatnonzero(depths == depth)
            places = units[here] - relaxation.starts[depth + 1]
            forms[here], reach[here] = table[here, :, places], radii[here, places]
        signs, sides = np.hstack([signs, -signs]), sides[both]
        forms = forms[both] * signs[:, None]
        forms[:, 0] += reach[both]
        sides[np.arange(len(both)), units[both]] = _CHOSEN * signs
        return hulls.of(both).cut(forms, self.margin), np.hstack([nodes + 1, self.ends[nodes + 1]]), sides

    def _rule_out(
        self, relaxation: Relaxation, hulls: Hulls, nodes: Array, sides: Array, remaining: Array, start: int
    ) -> None:
        """Strike the alternatives that each node settles from `remaining`. What doubles leave open is exact."""
        sums = []
        for cell, node in enumerate(nodes.tolist()):
            for chosen, weights in self.rulings[node].items():
                sums += [(cell, chosen, weights)] * bool(node >= start and remaining[cell, chosen])
                remaining[cell, chosen] = False
        require(not remaining[self.codes[nodes] == CLOSED].any(), "A leaf leaves an alternative open.")
        if sums:
            owners = np.array([cell for cell, _, _ in sums])
            cells, places = np.unique(owners, return_inverse=True)
            *_, (table, radii) = relaxation.arguments(hulls.of(cells), sides[cells])
            shares = np.zeros((len(sums), table.shape[2], 1))
            for number, (_, chosen, weights) in enumerate(sums):
                for place, weight in zip(self.places[chosen], weights):
                    shares[number, place, 0] += float(weight)
            radii = (radii[places, None] @ shares)[:, 0]
            highs = bounds(hulls.points[hulls.of(owners).members()], table[places] @ shares, radii)[1]
            for number in np.flatnonzero(~((highs < 0) & (radii < _NO_OVERFLOW))).tolist():
                cell, chosen, _ = sums[number]
                self.exhaust([chosen], _path(sides[cell]), f"A ruling at node {nodes[cell]} fails. ")
        is_listed = (self.codes[nodes] == EXHAUSTIVE) & (nodes >= start) & remaining.any(axis=1)
        for cell in np.flatnonzero(is_listed).tolist():
            self.exhaust(np.flatnonzero(remaining[cell]).tolist(), _path(sides[cell]))

    def exhaust(self, chosen: Sequence[int], path: dict[int, bool], failure: str = "") -> None:
        for piece in pieces(self.network, self.cell, self.inputs, path):
            forms = piece.forms(self.slacks).numer_denom()[0].tolist()
            for number in chosen:
                cell = piece.cell
                for place, row in zip(self.places[number], self.excluded[number]):
                    if (cell := cell.cut(forms[place], row.strict)).is_empty:
                        break
                else:
                    point = Piece(cell, piece.values).point(self.network.inputs)
                    raise Invalid(f"{failure}A case of the proof fails at {point_text(point)}.")


def _path(sides: Array) -> dict[int, bool]:
    return {unit: bool(sides[unit] > 0) for unit in np.flatnonzero(np.abs(sides) == _CHOSEN).tolist()}
