"""Simplices with rational corners, and polynomials on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, combinations_with_replacement
from typing import Any, NamedTuple

from flint import arb_mat, fmpq, fmpq_mat, fmpq_mpoly, fmpq_mpoly_ctx

Vertex = tuple[fmpq, ...]
Edge = tuple[int, int]
Powers = tuple[int, ...]


@cache
def ring(variables: int) -> fmpq_mpoly_ctx:
    return fmpq_mpoly_ctx.get(("t", variables), "degrevlex")


def affine(constant: Any, weights: Sequence[Any], values: Sequence[Any]) -> Any:
    """constant + weights · values, for values of any kind that rationals multiply."""
    return sum((value * weight for weight, value in zip(weights, values) if weight), constant)


def mean(points: Sequence[Vertex]) -> Vertex:
    return tuple(sum(column, fmpq(0)) / len(points) for column in zip(*points))


class Simplex(NamedTuple):
    """It may have fewer dimensions than its space. `measure` is whatever its parts are to share out."""

    corners: tuple[Vertex, ...]
    measure: fmpq = fmpq(1)

    @classmethod
    def with_volume(cls, corners: tuple[Vertex, ...]) -> Simplex:
        """For one of full dimension."""
        sides = [x - origin for corner in corners[1:] for x, origin in zip(corner, corners[0])]
        dimension = len(corners) - 1
        return cls(corners, abs(fmpq_mat(dimension, dimension, sides).det()) / math.factorial(dimension))

    @property
    def edges(self) -> Iterator[Edge]:
        return combinations(range(len(self.corners)), 2)

    def side(self, edge: Edge) -> Vertex:
        return tuple(end - start for start, end in zip(self.corners[edge[0]], self.corners[edge[1]]))

    def length(self, edge: Edge) -> fmpq:
        """The square of the Euclidean one."""
        return sum((step * step for step in self.side(edge)), fmpq(0))

    def split(self, edge: Edge, share: fmpq = fmpq(1, 2)) -> tuple[Simplex, Simplex]:  # noqa: B008
        """At a point of the edge (i, j), which replaces corner j in the first part and i in the second."""
        (i, j), corners = edge, self.corners
        point = tuple(start + share * step for start, step in zip(corners[i], self.side(edge)))
        first, second = replaced(corners, j, point), replaced(corners, i, point)
        return Simplex(first, self.measure * share), Simplex(second, self.measure * (1 - share))

    def cut(self, heights: tuple[fmpq, ...]) -> Iterator[tuple[Simplex, tuple[fmpq, ...]]]:
        """Parts on which the affine function with these corner values has one sign, with its values."""
        edge = next(((i, j) for i, j in self.edges if heights[i] * heights[j] < 0), None)
        if edge is None:
            yield self, heights
            return
        i, j = edge
        for part, lost in zip(self.split(edge, heights[i] / (heights[i] - heights[j])), (j, i)):
            yield from part.cut(replaced(heights, lost, fmpq(0)))

    def bernstein(self, polynomial: fmpq_mpoly) -> list[fmpq]:
        """Its coefficients in the Bernstein basis. Its values lie between them, and its mean is theirs."""
        if polynomial.total_degree() <= 1:
            return [polynomial(*corner) for corner in self.corners]
        return [*self.bernstein_net(polynomial).values()]

    def bernstein_net(self, polynomial: fmpq_mpoly) -> dict[Powers, fmpq]:
        """The same, by the powers of the corners' weights."""
        degree, weights = int(polynomial.total_degree()), ring(len(self.corners))
        terms = {(degree - sum(powers), *powers): factor for powers, factor in polynomial.terms()}
        rows = [[1] * len(self.corners), *zip(*self.corners)]
        forms = [affine(weights.constant(0), row, weights.gens()) for row in rows]
        homogeneous = ring(len(rows)).from_dict(terms).compose(*forms, ctx=weights)
        return {
            powers: homogeneous[powers] / multinomial(powers) for powers in lattice(len(self.corners), degree)
        }

    def integral(self, polynomial: fmpq_mpoly) -> fmpq:
        return self.integral_of(self.bernstein(polynomial))

    def integral_of(self, bernstein: Sequence[fmpq]) -> fmpq:
        return sum(bernstein, fmpq(0)) * self.measure / len(bernstein)


def replaced(values: tuple[Any, ...], index: int, value: Any) -> tuple[Any, ...]:
    return (*values[:index], value, *values[index + 1 :])


def restricted(polynomial: fmpq_mpoly, origin: Vertex, sides: Sequence[Vertex]) -> fmpq_mpoly:
    """t ↦ polynomial(origin + Σ t_i · sides[i])."""
    local = ring(len(sides))
    forms = [
        affine(local.constant(x), [side[k] for side in sides], local.gens()) for k, x in enumerate(origin)
    ]
    return polynomial.compose(*forms, ctx=local)


def control_values(quadratic: fmpq_mpoly, points: Sequence[Vertex]) -> arb_mat:
    """The symmetric b with quadratic(Σ λ_i · points[i]) = Σ λ_i λ_j b_ij wherever Σ λ_i = 1."""
    form = fmpq_mat(len(points[0]) + 1, len(points[0]) + 1)
    for powers, factor in quadratic.terms():
        i, j, *_ = [k + 1 for k, power in enumerate(powers) for _ in range(power)] + [0, 0]
        form[i, j] += factor / 2
        form[j, i] += factor / 2
    vectors = arb_mat([[1, *point] for point in points])
    return vectors * arb_mat(form) * vectors.transpose()


def echelon_frame(origin: Vertex, sides: Sequence[Vertex]) -> tuple[Vertex, list[Vertex]]:
    """The same affine space, with coordinates as its parameters. Its numbers are usually far shorter."""
    rows = [tuple(row) for row in fmpq_mat(list(map(list, sides))).rref()[0].tolist()]
    shifts = [-next(x for x, entry in zip(origin, row) if entry) for row in rows]
    return tuple(affine(x, column, shifts) for x, column in zip(origin, zip(*rows))), rows


@cache
def lattice(size: int, degree: int) -> list[Powers]:
    """All exponents of this total degree."""
    return [
        tuple(map(choice.count, range(size))) for choice in combinations_with_replacement(range(size), degree)
    ]


@cache
def multinomial(powers: Powers) -> int:
    return math.factorial(sum(powers)) // math.prod(map(math.factorial, powers))
