"""The connected components of the set itself, with its lower-dimensional parts and without what it leaves out.

The set is a finite union of convex *pieces*: one for each cell and each alternative that holds somewhere on it.
The union of two pieces is connected just if one meets the closure of the other.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

import numpy as np

from exactnn.analysis.complexes.cell_complex import CellComplex
from exactnn.engine import Batch, Region, chart_of, strata
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Point, Polytope, box_of
from exactnn.numbers.floats import Array
from exactnn.runtime.job import Job
from exactnn.verification.preimage.claim_cells import ClaimCells, Conjunction


class Components(NamedTuple):
    number: int
    labels: Array  # per cell; it means something only where the claim holds inside the cell


def components_by_vertices(
    claim: ClaimCells, cells: CellComplex, signs: Sequence[Array], job: Job
) -> Components:
    """Where cells meet in whole faces, which their vertices name. `signs` are those at the corners of each batch."""
    members, at_corners = np.concatenate(cells.members), np.concatenate(signs)
    sizes = np.concatenate([np.diff(batch.starts) for batch in cells.batches])
    inside = np.concatenate([claim.signs_inside(batch) for batch in cells.batches])
    at_vertices = np.zeros((len(cells.vertices), at_corners.shape[1]), np.int8)
    at_vertices[members], starts, is_finite = at_corners, np.cumsum(sizes) - sizes, ~cells.is_direction
    kinds, pieces, vertices, own_piece = list[Conjunction](), [], [], np.zeros(len(sizes), np.int64)
    for alternative in claim.alternatives:
        job.check_time()
        has_piece, kept = alternative.can_hold(at_corners, starts, is_finite[members])
        numbers = len(kinds) + np.cumsum(has_piece) - 1
        kept &= has_piece.repeat(sizes)
        pieces.append(numbers.repeat(sizes)[kept])
        vertices.append(members[kept])
        own_piece, kinds = (
            np.where(alternative.holds(inside), numbers, own_piece),
            kinds + [alternative] * has_piece.sum(),
        )
    table = _Pieces(kinds, np.concatenate(pieces), np.concatenate(vertices), at_vertices, is_finite)
    number, labels = table.components(claim.holds(at_vertices) & is_finite, job)
    return Components(number, labels[own_piece])


class _Pieces(NamedTuple):
    kinds: list[Conjunction]  # per piece
    pieces: Array  # ascending, each beside one of its …
    vertices: Array
    signs: Array  # per vertex
    is_finite: Array

    def components(self, is_in_set: Array, job: Job) -> tuple[int, Array]:
        """A vertex in the set joins all pieces around it. Around any other, those still apart are compared."""
        count, shared = len(self.kinds), is_in_set[self.vertices]
        some_piece = np.zeros(len(self.signs), np.int64)
        some_piece[self.vertices] = self.pieces
        number, labels = _connected(count, self.pieces[shared], some_piece[self.vertices[shared]])
        disputed = np.zeros(len(self.signs), bool)
        disputed[self.vertices[labels[self.pieces] != labels[some_piece[self.vertices]]]] = True
        if not disputed.any():
            return number, labels
        around, chosen = defaultdict(list), (disputed & self.is_finite)[self.vertices]
        for piece, vertex in zip(self.pieces[chosen].tolist(), self.vertices[chosen].tolist()):
            around[vertex].append(piece)
        groups, own = _Groups(number), labels.tolist()
        for near in around.values():
            job.check_time()
            for first, second in combinations(near, 2):
                if groups.are_apart(own[first], own[second]) and self._touch(first, second):
                    groups.join(own[first], own[second])
        number, merged = groups.numbered()
        return number, merged[labels]

    def _touch(self, first: int, second: int) -> bool:
        own, other = (self.vertices[slice(*self.pieces.searchsorted([k, k + 1]))] for k in (first, second))
        common = np.intersect1d(own, other)
        face = self.signs[common], np.zeros(1, np.int64), self.is_finite[common]
        return any(self.kinds[piece].can_hold(*face)[0][0] for piece in (first, second))


def _connected(count: int, first: Array, second: Array) -> tuple[int, Array]:
    with Job.start_up():
        from scipy.sparse import coo_array, csgraph
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)


class _Groups:
    def __init__(self, count: int) -> None:
        with Job.start_up():
            from networkx.utils import UnionFind
        self._count, self._sets = count, UnionFind()

    def are_apart(self, first: int, second: int) -> bool:
        return self._sets[first] != self._sets[second]

    def join(self, first: int, second: int) -> None:
        self._sets.union(first, second)

    def numbered(self) -> tuple[int, Array]:
        leaders, labels = np.unique([self._sets[k] for k in range(self._count)], return_inverse=True)
        return len(leaders), labels


class _Piece(NamedTuple):
    polytope: Polytope
    vertices: frozenset[Point]
    box: Array


def components_by_walls(claim: ClaimCells, batches: Sequence[Batch], job: Job) -> Components:
    """For networks that jump, whose values on faces are their own, and for cells with lines, which lack vertices."""
    pieces, number_at = list[_Piece](), dict[Point, int]()
    for region in (region for plan in claim.plans for region in strata(plan, job)):
        for piece, is_whole in _pieces_of(claim, region, job):
            number_at |= {region.inner_point(): len(pieces)} if is_whole else {}
            pieces.append(piece)
    groups, boxes = _Groups(len(pieces)), np.array([piece.box for piece in pieces])
    for touch in (_touch_at_vertices, _touch):
        for first, piece in enumerate(pieces):
            job.check_time()
            is_near = (boxes[:first, 0] <= piece.box[1]) & (piece.box[0] <= boxes[:first, 1])
            for second in np.flatnonzero(is_near.all(axis=1)).tolist():
                if groups.are_apart(first, second) and touch(piece, pieces[second], job):
                    groups.join(first, second)
    number, labels = groups.numbered()
    points = (batch.region(cell).inner_point() for batch in batches for cell in range(len(batch)))
    return Components(
        number, np.array([labels[number_at[p]] if p in number_at else 0 for p in points], np.int64)
    )


def _pieces_of(claim: ClaimCells, region: Region, job: Job) -> Iterator[tuple[_Piece, bool]]:
    """Each with whether it has the region's interior."""
    forms = [Inequality.of(dict(enumerate(row)), bias) for row, bias in zip(*region.map)][claim.outputs :]
    inner = region.inner_point()
    at_inner, *at_vertices = (np.array([_sign(f.slack(p)) for f in forms]) for p in (inner, *region.vertices))
    for alternative in claim.alternatives:
        kept = [v for v, signs in zip(region.vertices, at_vertices) if alternative.closure().holds(signs)]
        rows = [_oriented(forms[k], int(factor), bool(strict)) for k, factor, strict in zip(*alternative)]
        polytope = Polytope(region.domain.dimension, (*region.closure, *region.open_walls, *rows))
        if (is_whole := bool(alternative.holds(at_inner))) or (kept and chart_of(polytope, job)):
            yield _Piece(polytope, frozenset(kept), box_of(kept, region.rays, region.lines)), is_whole


def _sign(value: Fraction) -> int:
    return (value > 0) - (value < 0)


def _oriented(form: Inequality, factor: int, strict: bool) -> Inequality:
    return replace(form if factor > 0 else ~form, strict=strict)


def _touch_at_vertices(first: _Piece, second: _Piece, job: Job) -> bool:
    """The middle of their common vertices is in both closures. This is quick, and finds most that touch."""
    common = first.vertices & second.vertices
    middle = [sum(column, Fraction(0)) / len(common) for column in zip(*common)]
    return bool(common) and (first.polytope.contains(middle) or second.polytope.contains(middle))


def _touch(first: _Piece, second: _Piece, job: Job) -> bool:
    for own, other in ((first.polytope, second.polytope), (second.polytope, first.polytope)):
        closure = (replace(row, strict=False) for row in other.constraints)
        if chart_of(Polytope(own.dimension, (*own.constraints, *closure)), job):
            return True
    return False
