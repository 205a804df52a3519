"""Polynomial claims on a piecewise-linear network, simplex by simplex. See docs/internals/format/polynomial.md.

On a simplex of a region, each row is a homogeneous polynomial in the corners' weights. Inside a face only the
monomials in that face's weights remain, and they are positive: where their coefficients agree, the sign is known.
That is exact at a corner too, so a claim may be strict right up to a point that it leaves out.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache, reduce
from itertools import combinations
from operator import and_
from typing import NamedTuple

from flint import fmpq, fmpq_mat, fmpq_mpoly, fmpq_poly

from exactnn.engine import Face, Region
from exactnn.errors import InputError
from exactnn.geometry.inequalities import And, Formula, Inequality
from exactnn.geometry.polytope import Point
from exactnn.geometry.simplex import Vertex, affine, ring
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.runtime.job import Job
from exactnn.verification.questions import Product, Question

_MAX_DEPTH, _MAX_SPLITS = 160, 20_000  # of one simplex, and of all
_SHORT = 24  # bits of a simple root that is worth a split

Weights = dict[int, fmpq]  # of some corners; they are positive
Terms = dict[
    tuple[int, ...], fmpq
]  # the coefficients of a homogeneous polynomial, by the powers of the weights


class SimplexProof(NamedTuple):
    """For each simplex of one part in turn, depth first: the weights of the point that splits it, or none."""

    splits: list[tuple[Fraction, ...]]


class Undecidable(Exception):
    """Splitting does not end, as where a claim is tight at an irrational point."""


class _Corner(NamedTuple):
    values: Vertex  # the inputs and the outputs
    open_walls: int  # that it lies on, as bits


class _Simplex:
    def __init__(self, corners: Sequence[_Corner], depth: int = 0) -> None:
        self.corners, self.depth = corners, depth
        self.weights: Weights = {}
        self.parts: list[_Simplex] = []

    def point(self, weights: Weights) -> _Corner:
        own, total = [self.corners[k] for k in weights], sum(weights.values())
        columns = zip(*(corner.values for corner in own))
        values = tuple(affine(fmpq(), [*weights.values()], column) / total for column in columns)
        return _Corner(values, reduce(and_, (corner.open_walls for corner in own)))

    def split(self, weights: Weights) -> None:
        new, corners, self.weights = self.point(weights), self.corners, weights
        self.parts = [
            _Simplex([*corners[:k], new, *corners[k + 1 :]], self.depth + 1) for k in sorted(weights)
        ]

    def splits(self) -> Iterator[tuple[Fraction, ...]]:
        yield tuple(to_fraction(self.weights.get(k, 0)) for k in range(len(self.corners)) if self.weights)
        for part in self.parts:
            yield from part.splits()


class _Signs:
    """What the coefficients of the rows on one simplex show."""

    def __init__(self, simplex: _Simplex, products: Sequence[Product]) -> None:
        self._columns, self._products = [*zip(*(corner.values for corner in simplex.corners))], products
        self._ring = ring(len(simplex.corners))
        self._variables: dict[int, tuple[fmpq_mpoly, int]] = {}
        self._rows: dict[int, Terms] = {}

    def terms(self, row: Inequality, face: Sequence[int]) -> Terms:
        """Those in the weights of this face alone, by their powers of these."""
        if id(row) not in self._rows:
            self._rows[id(row)] = {tuple(map(int, p)): c for p, c in self._form(row)[0].terms()}
        terms = (
            (tuple(powers[k] for k in face), sum(powers), c) for powers, c in self._rows[id(row)].items()
        )
        return {own: c for own, degree, c in terms if sum(own) == degree}

    def truth(self, formula: Formula, face: Sequence[int]) -> bool | list[Inequality]:
        """Throughout the inside of a face; or else the rows that leave it open."""
        if isinstance(formula, Inequality):
            signs = {c > 0 for c in self.terms(formula, face).values()}
            return [formula] if len(signs) == 2 else signs.pop() if signs else not formula.strict
        is_and, rows = isinstance(formula, And), list[Inequality]()
        for part in formula.parts:
            if isinstance(found := self.truth(part, face), list):
                rows += found
            elif found != is_and:
                return found
        return rows or is_and

    def _form(self, row: Inequality) -> tuple[fmpq_mpoly, int]:
        """With its degree. The weights add up to 1, so their sum can raise each term to that."""
        terms = [(to_fmpq(c), *self._variable(k)) for k, c in row.terms]
        degree, one = max((own for *_, own in terms), default=0), sum(self._ring.gens())
        lifted = (c * value * one ** (degree - own) for c, value, own in terms)
        return sum(lifted, to_fmpq(row.constant) * one**degree), degree

    def _variable(self, number: int) -> tuple[fmpq_mpoly, int]:
        if number not in self._variables:
            if number < len(self._columns):
                found = affine(self._ring.constant(0), self._columns[number], self._ring.gens()), 1
            else:
                (left, m), (right, n) = map(self._form, self._products[number - len(self._columns)])
                found = left * right, m + n
            self._variables[number] = found
        return self._variables[number]


def by_simplices(
    question: Question, parts: Iterable[Iterable[Region]], job: Job
) -> Point | list[SimplexProof]:
    """A bad input, or a proof for each part of the domain, given its regions."""
    roots, pending = list[list[_Simplex]](), deque[_Simplex]()
    for regions in parts:
        roots.append([])
        for simplex in (simplex for region in regions for simplex in _simplices(region)):
            job.check_time()
            if point := _examined(simplex, question):
                return point
            roots[-1].append(simplex)
            pending += simplex.parts
    # Breadth first, so that a place where splitting does not end hides no counterexample.
    for count in range(_MAX_SPLITS + len(pending)):
        if not pending or pending[0].depth > _MAX_DEPTH:
            break
        job.check_time()
        job.report(f"Split {count:,} simplices; {len(pending):,} are open")
        if point := _examined(simplex := pending.popleft(), question):
            return point
        pending += simplex.parts
    if pending:
        raise Undecidable
    if not any(roots):
        raise InputError(f"The domain is empty: no point meets {question.domain.text()}. Check its bounds.")
    ordered = (sorted(own, key=lambda s: [corner.values for corner in s.corners]) for own in roots)
    return [SimplexProof([split for simplex in own for split in simplex.splits()]) for own in ordered]


def _simplices(region: Region) -> Iterator[_Simplex]:
    """A face is the cones from its least vertex over those of its facets that lack it."""
    corners = [
        _Corner(
            tuple(map(to_fmpq, region.domain.to_inputs(t) + region.map(t))),
            sum((wall.slack(t) == 0) << k for k, wall in enumerate(region.open_walls)),
        )
        for t in region.vertices
    ]

    def cones(face: Face) -> list[list[_Corner]]:
        if len(face) <= 3:
            return [sorted(corners[k] for k in face)]
        apex = min(face, key=corners.__getitem__)
        return [
            [corners[apex], *rest]
            for side in region.facets_of(face)
            if apex not in side
            for rest in cones(side)
        ]

    return map(_Simplex, cones(frozenset(range(len(corners)))))


@cache
def _faces(corners: int) -> list[tuple[int, ...]]:
    return [face for size in range(1, corners + 1) for face in combinations(range(corners), size)]


def _examined(simplex: _Simplex, question: Question) -> Point | None:
    """A bad input, if some face is all bad. Otherwise the simplex is split, if some face is in doubt."""
    signs, inputs = _Signs(simplex, question.products), question.network.inputs
    doubts: dict[tuple[int, ...], list[Inequality]] = {}
    for face in _faces(len(simplex.corners)):
        if reduce(and_, (simplex.corners[k].open_walls for k in face)):
            continue
        if (found := signs.truth(question.bad, face)) is True:
            return tuple(map(to_fraction, simplex.point(dict.fromkeys(face, fmpq(1))).values[:inputs]))
        if found:
            doubts[face] = found
    if doubts:
        points = [corner.values[:inputs] for corner in simplex.corners]
        rows = {id(row): signs.terms(row, range(len(points))) for own in doubts.values() for row in own}
        ordered = sorted(rows.values(), key=_degree)
        simplex.split(
            _tight_point(ordered, [*doubts], points) or _midpoint(ordered, points, simplex.depth % 2 == 0)
        )
    return None


def _tight_point(rows: list[Terms], faces: list[tuple[int, ...]], points: list[Vertex]) -> Weights | None:
    """Where a row only touches 0, no sign is known nearby until that point is a corner."""
    for terms in rows:
        for i, j in combinations(range(len(points)), 2):
            if root := _root(terms, i, j):
                return {i: fmpq(1), j: root}
    # A quadratic form touches 0 in its kernel. For higher degrees, the likeliest place is the origin.
    for face in faces:
        hessians = (_hessian(terms, face) for terms in rows if _degree(terms) == 2 and len(face) > 2)
        for matrix in (*hessians, [*map(list, zip(*(points[k] for k in face)))]):
            kernel, nullity = fmpq_mat(matrix).numer_denom()[0].nullspace()
            weights = [fmpq(kernel[k, 0]) for k in range(len(face))]
            if nullity == 1 and all(weight * weights[0] > 0 for weight in weights):
                return dict(zip(face, map(abs, weights)))
    return None


def _midpoint(rows: list[Terms], points: list[Vertex], is_angular: bool) -> Weights:
    """Of the longest edge. At a corner where a row is 0 the angles must shrink too, so its edges take turns."""
    edges, curved = [*combinations(range(len(points)), 2)], [terms for terms in rows if _degree(terms) > 1]
    tight = {k for terms in curved for k in range(len(points)) if not any(p[k] == sum(p) for p in terms)}
    edges = [edge for edge in edges if is_angular and tight.isdisjoint(edge)] or edges
    longest = max(edges, key=lambda edge: sum((a - b) ** 2 for a, b in zip(*(points[k] for k in edge))))
    return dict.fromkeys(longest, fmpq(1))


def _degree(terms: Terms) -> int:
    return sum(next(iter(terms)))


def _root(terms: Terms, i: int, j: int) -> fmpq | None:
    """The weight of corner j against 1 for corner i, at a rational zero between them that is worth a split."""
    degree = _degree(terms)
    along = {powers[j]: c for powers, c in terms.items() if powers[i] + powers[j] == degree}
    if len({c > 0 for c in along.values()}) < 2:
        return None
    roots = fmpq_poly([along.get(power, 0) for power in range(degree + 1)]).roots()
    return next(
        (r for r, times in roots if r > 0 and (degree == 1 or times > 1 or r.height_bits() <= _SHORT)), None
    )


def _hessian(terms: Terms, face: Sequence[int]) -> list[list[fmpq]]:
    axes = range(len(next(iter(terms))))
    return [
        [terms.get(tuple((k == i) + (k == j) for k in axes), fmpq()) * (1 + (i == j)) for j in face]
        for i in face
    ]
