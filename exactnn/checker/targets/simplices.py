"""Simplices, and Taylor's theorem on the box around one."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations

from flint import arb, arb_series, fmpq

from ..cell import Cell, Vector
from ..points import Undecided
from . import need
from .expressions import Expression, coefficients, value_at

Corner = tuple[fmpq, ...]
Simplex = tuple[Corner, ...]


def is_bounded(cell: Cell) -> bool:
    return all(ray[0] for ray in cell.generators)


def vertex(ray: Vector) -> Corner:
    return tuple(fmpq(x, ray[0]) for x in ray[1:])


def triangulation(cell: Cell) -> Iterator[Simplex]:
    need(is_bounded(cell), "On an unbounded piece, only an error that is constant can be confirmed.")
    corners = [*map(vertex, cell.rays)]
    return (tuple(corners[k] for k in simplex) for simplex in simplices_of(cell))


def simplices_of(cell: Cell) -> Iterator[tuple[int, ...]]:
    """By the numbers of its rays. A face is the cones from its first vertex over its facets that lack it."""
    walls = {frozenset(k for k, t in enumerate(cell.touches) if t >> w & 1) for w in range(len(cell.walls))}

    def of(face: frozenset[int]) -> Iterator[tuple[int, ...]]:
        apex, sides = min(face), {face & wall for wall in walls} - {face}
        facets = sorted((s for s in sides if apex not in s and not any(s < t for t in sides)), key=sorted)
        yield from [(apex,)] if len(face) == 1 else ((apex, *rest) for side in facets for rest in of(side))

    return of(frozenset(range(len(cell.rays))))


def split(simplex: Simplex, i: int, k: int, share: fmpq) -> tuple[Simplex, Simplex]:
    """At so much of the way from corner i to corner k."""
    new = tuple(a + share * (b - a) for a, b in zip(simplex[i], simplex[k]))
    return (*simplex[:k], new, *simplex[k + 1 :]), (*simplex[:i], new, *simplex[i + 1 :])


def halves(simplex: Simplex, bits: int) -> Sequence[Simplex]:
    """Across the longest edge; none if that is shorter than 2^−bits."""
    edges = combinations(range(len(simplex)), 2)
    lengths = ((sum((a - b) ** 2 for a, b in zip(simplex[i], simplex[k])), i, k) for i, k in edges)
    length, i, k = max(lengths, default=(0, 0, 0))
    return split(simplex, i, k, fmpq(1, 2)) if length * 4**bits > 1 else ()


def ball_at(term: Expression, point: Sequence[fmpq | arb]) -> arb:
    """NaN unless it is surely defined."""
    try:
        return arb(value_at(term, point))
    except (Undecided, ZeroDivisionError):
        return arb.nan()


def taylor(term: Expression, simplex: Simplex, count: int) -> list[arb]:
    """On the simplex, f is a polynomial of degree below k plus a number in ball k of these."""
    box = [reduce(arb.union, map(arb, column)) for column in zip(*simplex)]
    return series(term, box, [arb(0, side.rad()) for side in box], count)


def series(
    term: Expression, start: Sequence[fmpq | arb], direction: Sequence[fmpq | arb], count: int
) -> list[arb]:
    """The first coefficients of f(start + t · direction)."""
    try:
        value = value_at(term, [arb_series([x, d], prec=count) for x, d in zip(start, direction)])
    except (Undecided, ZeroDivisionError):
        return [arb.nan()] * count
    return [*map(arb, coefficients(value, count))]


def deviation(balls: list[arb]) -> arb:
    """How far f is from the affine function with its values at the corners, given its `taylor`."""
    return min((2 * ball.rad() for ball in balls[:3] if ball.is_finite()), default=arb.nan())
