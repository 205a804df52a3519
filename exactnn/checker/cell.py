"""Convex cells by the double description method, in integers.

A point t is the ray (1, t) of a cone, and a direction is (0, t). A *form* is a row of coefficients on those
coordinates. The cone is the closure of the cell; the cell itself leaves out its strict walls.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import and_, mul
from typing import NamedTuple

from flint import fmpq, fmpq_mat, fmpz

from .domain import Part
from .maps import ONE, combined
from .reading import within

MAX_DIMENSION = 64
MAX_RAYS = 5_000

Vector = list[fmpz]


class Cell(NamedTuple):
    rays: list[Vector]  # the extreme ones
    touches: list[int]  # for each ray, the set of walls that it lies on, as bits
    lines: list[Vector]  # a basis of the lines in the cone; they lie on all walls
    walls: tuple[Vector, ...]  # forms that are ≥ 0 on the cell
    strict: int  # the set of those that are > 0

    @classmethod
    def space(cls, dimension: int) -> Cell:
        origin, *axes = ([fmpz(int(i == k)) for k in range(dimension + 1)] for i in range(dimension + 1))
        return cls([origin], [0], axes, (origin,), 1)

    @property
    def is_empty(self) -> bool:
        """The sum of the rays is in the cell, unless they all lie on one strict wall."""
        return bool(reduce(and_, self.touches, self.strict))

    @property
    def generators(self) -> list[Vector]:
        """The cone is their sums with weights ≥ 0."""
        return [*self.rays, *self.lines, *([-x for x in line] for line in self.lines)]

    def inner_point(self) -> Vector:
        return [sum(column) for column in zip(*self.rays)]

    def cut(self, form: Vector, strict: bool = False) -> Cell:
        """The part where the form is ≥ 0, or > 0."""
        return self.halves(form)[1]._replace(strict=self.strict | strict << len(self.walls))

    def halves(self, form: Vector) -> tuple[Cell, Cell]:
        """The parts where the form is ≤ 0 and ≥ 0."""
        wall, lines = 1 << len(self.walls), self.lines
        rays = [(dot(form, ray), ray, touches) for ray, touches in zip(self.rays, self.touches)]
        if pivot := next((line for line in lines if dot(form, line)), None):
            # Slide all generators along that line onto the wall. The line itself becomes two rays.
            slope = dot(form, pivot)
            below, above = ([-x for x in pivot], pivot) if slope > 0 else (pivot, [-x for x in pivot])
            lines = [_mix(abs(slope), line, dot(form, line), below) for line in lines if line is not pivot]
            on = [(_mix(abs(slope), ray, value, below), touches | wall) for value, ray, touches in rays]
            sides = [(below, wall - 1)], [(above, wall - 1)]
        else:
            on = [(ray, touches | wall) for value, ray, touches in rays if not value]
            negative, positive = [r for r in rays if r[0] < 0], [r for r in rays if r[0] > 0]
            least = len(form) - len(lines) - 2  # an edge lies on at least so many walls
            on += [
                (_mix(high, first, -low, second), shared | wall)
                for low, first, its in negative
                for high, second, other in positive
                if (shared := its & other).bit_count() >= least and self._is_edge(shared)
            ]
            sides = [r[1:] for r in negative], [r[1:] for r in positive]
        within((len(rays) + len(on)) // 2, MAX_RAYS, "vertices of a cell")
        lower, upper = (
            Cell([r for r, _ in side + on], [t for _, t in side + on], lines, (*self.walls, f), self.strict)
            for side, f in zip(sides, ([-x for x in form], form))
        )
        return lower, upper

    def _is_edge(self, walls: int) -> bool:
        """Two rays span an edge if no third one lies on all the walls that they share."""
        return [touches & walls for touches in self.touches].count(walls) == 2


def cell_of(part: Part) -> tuple[Cell, list[list[fmpq]]]:
    """The part in its parameters that are not fixed, and the network's inputs as forms on those."""
    bounds = part.bounds()
    free = {k: None for k, (low, high) in enumerate(bounds) if low is None or low != high}
    within(len(free), MAX_DIMENSION, "free inputs of a cell")
    places, cell = {k: 1 + place for place, k in enumerate(free)}, Cell.space(len(free))
    parameters = [{places[k]: fmpq(1)} if k in free else {0: low} for k, (low, _) in enumerate(bounds)]
    axes, variables = range(len(free) + 1), [ONE, *parameters]
    for row in part.rows:
        if (form := row.form(parameters)).keys() - {0} or not row._replace(
            terms=(), constant=form.get(0, 0)
        ).holds(()):
            cell = cell.cut(whole([form.get(k, 0) for k in axes]), row.strict)
    inputs = (combined((c, variables[k]) for k, c in form.items()) for form in part.inputs())
    return cell, [[form.get(k, fmpq()) for k in axes] for form in inputs]


def whole(form: Sequence[fmpq]) -> Vector:
    """A positive multiple in integers."""
    return fmpq_mat([form]).numer_denom()[0].entries()


def dot(form: Sequence[fmpz], ray: Sequence[fmpz]) -> fmpz:
    return sum(map(mul, form, ray))


def _mix(a: fmpz, first: Vector, b: fmpz, second: Vector) -> Vector:
    """a · first + b · second, in lowest terms."""
    mixed = [a * x + b * y for x, y in zip(first, second)]
    divisor = reduce(fmpz.gcd, mixed)
    return [x // divisor for x in mixed]
