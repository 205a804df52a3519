"""Where cells meet other cells or nothing, as oriented simplices. All of it is exact."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat

from exactnn.analysis.complexes.cell_complex import CellComplex
from exactnn.engine import Faces, Plan, first_alike, signed_volumes, triangulation
from exactnn.geometry.polytope import box_of
from exactnn.geometry.simplex import Simplex, Vertex, affine
from exactnn.numbers.floats import Array
from exactnn.numbers.integers import Integers
from exactnn.numbers.matrix import ranges
from exactnn.numbers.rational import nearest_float
from exactnn.runtime.job import Job

OUTSIDE = -1


class Boundary(NamedTuple):
    """Simplices on the facets of cells. With the sign 1, one turns anticlockwise as seen from outside its cell."""

    vectors: Integers  # homogeneous, in the free parameters
    simplices: Array  # [simplex, corner]
    signs: Array
    cells: Array
    across: Array  # the cell that has the same facet, or OUTSIDE

    @property
    def outward(self) -> Array:
        """The segments or triangles, all with the sign 1."""
        return np.where(self.signs[:, None] > 0, self.simplices, self.simplices[:, ::-1])

    def cones(self) -> list[fmpq]:
        """The signed volumes between the origin and the simplices. Where cells meet they cancel."""
        origin = np.identity(self.vectors.shape[1], int)[:1].astype(object)
        corners = np.column_stack([np.full(len(self.signs), len(self.vectors)), self.simplices])
        volumes, scale = (
            signed_volumes(np.vstack([self.vectors, origin]), corners),
            math.factorial(corners.shape[1] - 1),
        )
        return [volume * sign / scale for volume, sign in zip(volumes, self.signs.tolist())]


class Side(NamedTuple):
    """An outward segment or triangle, with its cell and the one across."""

    corners: tuple[Vertex, ...]
    cell: int
    across: int


def boundary_of(cells: CellComplex, labels: Array, rim: bool = True) -> Boundary:
    """Of bounded cells in one flat that do not overlap: the facets that two with different labels share whole.

    A cell with the label OUTSIDE counts as absent. The `rim` adds the facets that no other cell has.
    """
    free, facets = cells.batches[0].plan.chart.free, [batch.all_facets for batch in cells.batches]
    owners, twins = _facet_twins(cells, range(len(facets)))
    across = np.where((twins < 0) | (labels[owners[twins]] == OUTSIDE), OUTSIDE, owners[twins])
    wanted = np.where(across == OUTSIDE, rim, labels[owners] < labels[across]) & (labels[owners] != OUTSIDE)
    firsts = np.cumsum([0, *(len(slots) for _, _, slots in facets)])
    parts = [_cones(cells, k, np.flatnonzero(wanted[a:b]), a) for k, (a, b) in enumerate(pairwise(firsts))]
    cones, facet_of = map(np.concatenate, zip(*parts))
    used, corners = np.unique(cones, return_inverse=True)
    vectors, corners = cells.exact(used)[:, [0, *(1 + index for index in free)]], corners.reshape(cones.shape)
    signs = np.array([1 if volume > 0 else -1 for volume in signed_volumes(vectors, corners)], np.int64)
    return Boundary(vectors, corners[:, 1:], signs, owners[facet_of], across[facet_of])


def whole_neighbours(cells: CellComplex, plan: Plan) -> Array:
    """The pairs i < j of cells of one part of the domain whose facets have the same vertices."""
    owners, twins = _facet_twins(cells, [k for k, batch in enumerate(cells.batches) if batch.plan is plan])
    later = twins > np.arange(len(twins))
    return np.column_stack([owners[later], owners[twins[later]]])


def _facet_twins(cells: CellComplex, numbers: Sequence[int]) -> tuple[Array, Array]:
    """For each facet of these batches: its cell, and the facet with the same vertices or −1."""
    facets = {k: cells.batches[k].all_facets for k in numbers}
    owners = np.concatenate([own + cells.first_cells[k] for k, (_, own, _) in facets.items()])
    sets = [_ascending(faces, cells.members[k]) for k, (faces, _, _) in facets.items()]
    return owners, _twins([faces.sizes for faces, _, _ in facets.values()], sets, len(cells.vertices))


def _ascending(faces: Faces, numbers: Array) -> Array:
    """The numbers of each face's vertices. Those that fit in memory have 31 bits."""
    keys = np.repeat(np.arange(len(faces.sizes)) << 32, faces.sizes) | numbers[faces.members]
    return np.sort(keys).astype(np.int32)


def _cones(cells: CellComplex, number: int, chosen: Array, first: int) -> tuple[Array, Array]:
    """Simplices of the chosen facets of a batch, each after a vertex of its cell that is not on the facet."""
    batch = cells.batches[number]
    (facets, owners, slots), dimension = batch.all_facets, batch.plan.chart.dimension
    if not len(chosen):
        return np.zeros((0, dimension + 1), np.int64), chosen
    simplices, facet_of = triangulation(facets.take(chosen), dimension - 1)
    whole = batch.faces.take(owners[chosen])
    slots = np.repeat(slots[chosen], whole.sizes)
    is_off = whole.tight[whole.members, slots >> 6] >> (slots & 63) & 1 == 0
    apexes = np.maximum.reduceat(whole.members * is_off, whole.starts[:-1])
    return cells.members[number][np.column_stack([apexes[facet_of], simplices])], first + chosen[facet_of]


def _twins(sizes: Sequence[Array], sets: Sequence[Array], span: int) -> Array:
    """For each of some sets, which come in batches and of which at most two are equal: the other, or −1."""
    size, members = np.concatenate(sizes), np.concatenate(sets)
    if not len(size):
        return size
    starts, every = np.cumsum(size) - size, np.arange(len(size))
    for seed in count():  # a hash proposes, and a comparison decides
        words = np.random.default_rng(seed).integers(-(2**63), 2**63, span)
        hashes = [np.add.reduceat(words[own], np.cumsum(n) - n) for n, own in zip(sizes, sets)]
        firsts = first_alike(np.concatenate(hashes))
        theirs = np.split(starts[firsts], np.cumsum([*map(len, sizes)]))
        if (size == size[firsts]).all() and all(
            (own == members[ranges(first, n)]).all() for own, first, n in zip(sets, theirs, sizes)
        ):
            break
    twins, later = np.full(len(size), -1), np.flatnonzero(firsts != every)
    twins[later], twins[firsts[later]] = firsts[later], later
    return twins


def sides_of(boundary: Boundary, job: Job) -> list[Side]:
    """In two or three dimensions. Cells need not meet in whole facets, so those of the rim are cut by one another."""
    points = [tuple(fmpq(x, weight) for x in rest) for weight, *rest in boundary.vectors.tolist()]
    corners = (tuple(points[corner] for corner in simplex) for simplex in boundary.outward.tolist())
    sides = [*map(Side, corners, boundary.cells.tolist(), boundary.across.tolist())]
    by_plane: dict[Vertex, list[Side]] = defaultdict(list)
    for side in sides:
        if side.across == OUTSIDE:
            by_plane[_plane(side.corners)].append(side)
    found = [side for side in sides if side.across != OUTSIDE]
    for plane, own in by_plane.items():
        opposite = _Cover(plane, by_plane.get(tuple(-x for x in plane), []))
        for side in own:
            job.check_time()
            found += opposite.pieces(side)
    return found


def dividing_segments(cells: CellComplex, labels: Array) -> Array:
    """In a plane, [segment, end, free parameter]: where cells with different labels meet."""
    boundary = boundary_of(cells, labels, rim=not cells.batches[0].plan.program.continuous)
    sides = (side for side in sides_of(boundary, cells.job) if side.across != OUTSIDE)
    ends = [side.corners for side in sides if labels[side.cell] < labels[side.across]]
    return np.array([nearest_float(x) for own in ends for end in own for x in end]).reshape(-1, 2, 2)


def _plane(corners: Sequence[Vertex]) -> Vertex:
    """The cofactors of a further corner, scaled: equal for simplices in one hyperplane that face the same way."""
    rows = [(1, *corner) for corner in corners]
    form = [(-1) ** k * fmpq_mat([[*r[:k], *r[k + 1 :]] for r in rows]).det() for k in range(len(rows) + 1)]
    size = max(map(abs, form))
    return tuple(value / size for value in form)


class _Cover:
    """Simplices in one hyperplane, which do not overlap."""

    def __init__(self, plane: Vertex, sides: Sequence[Side]) -> None:
        self._sides, self._dropped = sides, next(k for k, factor in enumerate(plane[1:]) if factor)
        self._boxes = [box_of(side.corners, (), ()) for side in sides] or np.zeros((0, 2, len(plane) - 1))
        self._lows, self._highs = np.swapaxes(self._boxes, 0, 1)

    def pieces(self, side: Side) -> Iterator[Side]:
        """A partition of a simplex in the same hyperplane, by which of these covers it."""
        (low, high), rest = box_of(side.corners, (), ()), [Simplex(side.corners)]
        for index in np.flatnonzero(((self._lows <= high) & (low <= self._highs)).all(axis=1)).tolist():
            other = self._sides[index]
            walls = (
                fmpq_mat([[1, *self._flat(corner)] for corner in other.corners]).inv().transpose().tolist()
            )
            splits = [self._split(simplex, walls) for simplex in rest]
            yield from (Side(part.corners, side.cell, other.cell) for inside, _ in splits for part in inside)
            rest = [part for _, outside in splits for part in outside]
        yield from (side._replace(corners=simplex.corners) for simplex in rest)

    def _flat(self, point: Vertex) -> Vertex:
        return point[: self._dropped] + point[self._dropped + 1 :]

    def _split(self, simplex: Simplex, walls: list[list[fmpq]]) -> tuple[list[Simplex], list[Simplex]]:
        """The parts within all walls, and the others. A cut keeps the orientation."""
        inside, outside = [simplex], list[Simplex]()
        for constant, *factors in walls:
            parts = [
                part
                for own in inside
                for part in own.cut(tuple(affine(constant, factors, self._flat(x)) for x in own.corners))
            ]
            inside = [part for part, heights in parts if max(heights) > 0]
            outside += [part for part, heights in parts if max(heights) <= 0]
        return inside, outside if inside else [simplex]


def without_t_junctions(triangles: Sequence[tuple[Vertex, ...]]) -> list[tuple[Vertex, ...]]:
    """Of triangles that enclose a solid: cut so that each edge is run through as often in each direction.

    Along any line the edges cancel, so it is enough to cut those that are left over at one another's ends.
    """
    edges = Counter(edge for a, b, c in triangles for edge in ((a, b), (b, c), (c, a)))
    by_line: dict[tuple[Vertex, ...], set[tuple[Vertex, Vertex]]] = defaultdict(set)
    for (a, b), times in edges.items():
        if times != edges[b, a]:
            line = fmpq_mat([[1, *a], [1, *b]]).rref()[0].tolist()
            by_line[tuple(map(tuple, line))].add((min(a, b), max(a, b)))
    stops: dict[tuple[Vertex, Vertex], list[Vertex]] = {}
    for own in by_line.values():
        points = sorted({end for edge in own for end in edge})
        place = {point: index for index, point in enumerate(points)}
        for a, b in own:
            if place[b] > place[a] + 1:
                stops[a, b] = points[place[a] : place[b] + 1]
                stops[b, a] = stops[a, b][::-1]
    pending, done = list(triangles), list[tuple[Vertex, ...]]()
    while pending:
        a, b, c = pending.pop()
        if turned := next((own for own in ((a, b, c), (b, c, a), (c, a, b)) if own[:2] in stops), None):
            pending += [(p, q, turned[2]) for p, q in pairwise(stops[turned[:2]])]
        else:
            done.append((a, b, c))
    return done
