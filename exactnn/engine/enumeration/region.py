"""One cell of a network, exactly. Everything is computed on first use."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from exactnn.engine.kernel.state import FIRST
from exactnn.engine.lowering.chart import Chart, Form
from exactnn.engine.lowering.exact_maps import Forms, generator
from exactnn.engine.lowering.jacobians import exact_jacobians
from exactnn.engine.lowering.plan import Plan
from exactnn.engine.lowering.stages import Stage
from exactnn.geometry.inequalities import Inequality, variable_names
from exactnn.geometry.polytope import Point, Polytope
from exactnn.network.graph import INPUT
from exactnn.numbers.floats import Array
from exactnn.numbers.integers import Integers, to_flint
from exactnn.numbers.text import exact_text
from exactnn.runtime.caching import cached_property

Face = frozenset[int]  # positions in `Region.generators`


class AffineMap(NamedTuple):
    """weights · point + bias, with one row of weights per output."""

    weights: tuple[Point, ...]
    bias: Point

    def __call__(self, point: Sequence[Fraction]) -> Point:
        return tuple(sum((w * x for w, x in zip(row, point)), b) for row, b in zip(self.weights, self.bias))


class Region:
    """A convex set on which the network is affine. Iterating over `regions` yields them.

    Coordinates are the domain's parameters: the inputs, or those of a segment or a triangle. On a flat domain
    the map, the walls and the volume are in terms of the `free` parameters. The vertices and walls are those of
    the closure; points on `open_walls` are left out. Each attribute is exact, and computed on first use.

    Attributes
    ----------
    vertices, rays, lines
        The closure is hull(vertices) + cone(rays) + span(lines).
    map
        The network there, with `weights` and `bias`. It can be called.
    domain, free, dimension
        Its part of the domain, the parameters that vary there, and how many they are.
    is_bounded, vertex_count
        Whether it has neither rays nor lines, and how many vertices it has.

    Examples
    --------
    >>> [region] = exactnn.regions(exactnn.constructions.sawtooth(1), ("1/2", 1))
    >>> sorted(region.vertices), region.map.weights
    ([(Fraction(1, 2),), (Fraction(1, 1),)], ((Fraction(-2, 1),),))
    """

    def __init__(self, plan: Plan, sides: Array, path: Array, tight: Array, gauges: Array) -> None:
        """From the side of each unit, the decisions that led here, and which of them hold at each vertex."""
        self.chart, self._plan, self._sides, self._path = plan.chart, plan, sides, path
        lines = gauges > 0
        self._lines = list(zip(tight[lines], gauges[lines].tolist()))
        self._tight = tight[gauges == 0]
        self._facets_of: dict[Face, list[Face]] = {}

    @property
    def domain(self) -> Polytope:
        return self.chart.polytope

    @property
    def free(self) -> tuple[int, ...]:
        return self.chart.free

    @property
    def dimension(self) -> int:
        return len(self.free)

    @cached_property
    def generators(self) -> tuple[Point, ...]:
        """The vertices, then the rays."""
        return tuple(map(self.generator, range(len(self._tight))))

    @cached_property
    def vertices(self) -> tuple[Point, ...]:
        """In a region with lines, one point of each minimal face."""
        return self.generators[: self.vertex_count]

    @cached_property
    def vertex_count(self) -> int:
        return int(np.count_nonzero(~self._tight[:, 0]))

    def generator(self, index: int) -> Point:
        """One of the `generators`, without computing the others."""
        return self.chart.to_parameters(self._vectors[index])

    def highest_face(self, output: int) -> tuple[Fraction, Face]:
        """The greatest value of an output at a vertex, and the generators of the face that has it."""
        numerators, denominator = self._forms[-1]
        values, weights, best = self._vectors @ numerators[output, 0], self._vectors[:, 0], 0
        for index in range(self.vertex_count):
            best = index if values[index] * weights[best] > values[best] * weights[index] else best
        face = frozenset(np.flatnonzero(values * weights[best] == values[best] * weights).tolist())
        return Fraction(values[best], weights[best] * denominator), face

    def extent(self, form: Callable[[Point], Fraction]) -> tuple[Fraction | float, Fraction | float]:
        """The least and greatest value of an affine form, which may be infinite."""
        constant = form((Fraction(0),) * self.domain.dimension)
        ways = [form(ray) - constant for ray in self.rays]
        ways += [sign * (form(line) - constant) for line in self.lines for sign in (1, -1)]
        values: list[Fraction | float] = [math.inf if way > 0 else -math.inf for way in ways if way]
        values += map(form, self.vertices)
        return min(values), max(values)

    def rising_direction(self, output: int) -> Point | None:
        """A direction within the region along which an output grows."""
        if self.is_bounded:
            return None
        lines = [generator(self._walls, *line) for line in self._lines]
        directions = [*self._vectors[self.vertex_count :], *lines, *(-line for line in lines)]
        rising = (way for way in directions if way @ self._forms[-1].numerators[output, 0] > 0)
        return next(map(self.chart.to_parameters, rising), None)

    @property
    def rays(self) -> tuple[Point, ...]:
        return self.generators[self.vertex_count :]

    @cached_property
    def lines(self) -> tuple[Point, ...]:
        return tuple(self.chart.to_parameters(generator(self._walls, *line)) for line in self._lines)

    @property
    def is_bounded(self) -> bool:
        return not (self._lines or self._tight[:, 0].any())

    @cached_property
    def map(self) -> AffineMap:
        numerators, denominator = self._forms[-1]
        forms = [self.chart.to_form(row, denominator) for row in numerators[:, 0]]
        rows = (dict(form.terms) for form in forms)
        weights = tuple(tuple(row.get(k, Fraction(0)) for k in range(self.domain.dimension)) for row in rows)
        return AffineMap(weights, tuple(form.constant for form in forms))

    @cached_property
    def input_map(self) -> AffineMap:
        """The map in the network's inputs: the one that the region's pattern gives, on a flat domain too.

        A unit that is on a breakpoint throughout the region counts with the slope to its left.
        """
        numerators, denominator = exact_jacobians(self._plan, self._sides[None])
        weights = tuple(tuple(Fraction(top, denominator) for top in row) for row in numerators[0].tolist())
        point, zero = self.generator(0), (Fraction(0),) * len(weights)
        linear = AffineMap(weights, zero)(self.domain.to_inputs(point))
        return AffineMap(weights, tuple(y - part for y, part in zip(self.map(point), linear)))

    @cached_property
    def walls(self) -> tuple[Inequality, ...]:
        """One for each facet."""
        return tuple(map(self.wall, self.facet_slots))

    @property
    def closure(self) -> tuple[Inequality, ...]:
        """The walls, and the equalities of a flat domain."""
        solved = self.chart.solved.items()
        forms = [Form.of({**dict(form.terms), index: Fraction(-1)}, form.constant) for index, form in solved]
        return (*(side for form in forms for side in form.as_equality()), *self.walls)

    def wall(self, slot: int) -> Inequality:
        """The inequality in one of the `facet_slots`."""
        return self.chart.to_wall(self._walls[slot])

    def generators_on(self, wall: Inequality) -> tuple[frozenset[Point], ...]:
        """The vertices, the rays and the lines of a face, which determine it only while they are kept apart."""
        return (
            frozenset(vertex for vertex in self.vertices if wall.slack(vertex) == 0),
            frozenset(ray for ray in self.rays if wall.slack(ray) == wall.constant),
            frozenset(self.lines),
        )

    def vector_on(self, tight: Array, gauge: int) -> Integers:
        """The generator on the walls in these slots, in the chart."""
        return generator(self._walls, tight, gauge)

    @property
    def facets(self) -> tuple[Face, ...]:
        """The generators on each wall."""
        return tuple(self.facet_slots.values())

    @cached_property
    def open_walls(self) -> tuple[Inequality, ...]:
        """Strict inequalities that fail somewhere on the boundary: of the domain, or at a jump."""
        strict = [constraint for constraint in self.chart.constraints if constraint.strict]
        return (*(c for c in strict if any(c.slack(vertex) == 0 for vertex in self.vertices)), *self.jumps)

    @cached_property
    def jumps(self) -> tuple[Inequality, ...]:
        """The open walls on which a unit has another value than its limit from inside."""
        if self._plan.program.continuous:
            return ()
        walls = (side * self._forms[layer].numerators[row, 0] for layer, row, side in self._jumping_rows())
        finite = self._vectors[: self.vertex_count]
        return tuple(dict.fromkeys(self.chart.to_wall(w, True) for w in walls if (finite @ w == 0).any()))

    def includes(self, point: Sequence[Fraction]) -> bool:
        """Whether a point of the closure belongs to the region, so that the map gives its value."""
        return all(wall.holds(point) for wall in self.open_walls)

    def inner_point(self, face: Face | None = None) -> Point:
        """A point in the relative interior of a face that has a vertex; by default, of the region."""
        chosen = sorted(range(len(self._tight)) if face is None else face)
        share = Fraction(1, sum(index < self.vertex_count for index in chosen))
        return tuple(share * sum(column) for column in zip(*(self.generator(index) for index in chosen)))

    @cached_property
    def pattern(self) -> dict[str, tuple[int, ...]]:
        """For each hidden node, the piece that each unit is on, from 0; for a maximum, the winning argument."""
        tables = patterns(self._plan, self._sides[None])
        return {name: tuple(table[0].tolist()) for name, table in tables.items()}

    @cached_property
    def volume(self) -> Fraction | float:
        """Infinite if the region is unbounded."""
        if not self.is_bounded:
            return math.inf
        total = self._joined(frozenset(range(self.vertex_count)), (), {})
        return total * math.prod(self.chart.scales) / math.factorial(self.dimension)

    def _joined(self, face: Face, apexes: tuple[int, ...], ratios: dict[Face, Fraction]) -> Fraction:
        """The sum of the determinants of the face's simplices with the apexes.

        Its ratio to the first of them is the same for all apexes, so each face is divided only once.
        """
        corners = self._vectors[[*apexes, *next(self.triangulation(face))]]
        first = Fraction(abs(int(to_flint(corners).det())), math.prod(corners[:, 0]))
        if len(face) + len(apexes) == len(corners):
            return first
        if face not in ratios:
            bases = (facet for facet in self.facets_of(face) if min(face) not in facet)
            ratios[face] = sum(self._joined(base, (*apexes, min(face)), ratios) for base in bases) / first
        return ratios[face] * first

    def simplices(self) -> Iterator[tuple[int, ...]]:
        """A triangulation of a bounded region, as positions in `vertices`."""
        return self.triangulation(frozenset(range(self.vertex_count)))

    def triangulation(self, face: Face) -> Iterator[tuple[int, ...]]:
        """Of a bounded face: its first vertex, joined to a triangulation of each facet that does not hold it."""
        if len(face) <= 3:  # a point, an edge or a triangle
            yield tuple(face)
            return
        for facet in self.facets_of(face):
            if min(face) not in facet:
                yield from ((min(face), *simplex) for simplex in self.triangulation(facet))

    def facets_of(self, face: Face) -> list[Face]:
        """Without those at infinity."""
        if face not in self._facets_of:
            parts = {face & facet for facet in self.facets} - {face, frozenset()}
            self._facets_of[face] = _maximal([part for part in parts if min(part) < self.vertex_count])
        return self._facets_of[face]

    def to_json(self) -> dict[str, Any]:
        """With exact numbers as text, as `Regions.save` writes it."""

        def texts(points: Sequence[Point]) -> list[list[str]]:
            return [[exact_text(value) for value in point] for point in points]

        return {
            "vertices": texts(self.vertices),
            "rays": texts(self.rays),
            "lines": texts(self.lines),
            "walls": [wall_text(self.chart, wall) for wall in (*self.walls, *self.open_walls)],
            "weights": texts(self.map.weights),
            "bias": texts([self.map.bias])[0],
            "pattern": {name: list(pieces) for name, pieces in self.pattern.items()},
            "volume": exact_text(self.volume) if isinstance(self.volume, Fraction) else "oo",
        }

    def __repr__(self) -> str:
        return f"<Region of dimension {self.dimension} with {len(self._tight)} vertices and rays>"

    @cached_property
    def _forms(self) -> list[Forms]:
        return self._plan.forms.up_to(len(self._plan.stages) - 1, self._sides)

    @cached_property
    def _walls(self) -> Integers:
        return self._plan.forms.walls(self._forms, self._path)

    @cached_property
    def _ordered_tight(self) -> Array:
        """Slot 0 is the wall at infinity."""
        return self._tight[np.argsort(self._tight[:, 0], kind="stable")]

    @cached_property
    def _vectors(self) -> Integers:
        return np.array([generator(self._walls, tight, 0) for tight in self._ordered_tight])

    @cached_property
    def facet_slots(self) -> dict[int, Face]:
        """Each facet by the decision that made it. A facet is a maximal proper face that is not at infinity."""
        tight, size = self._ordered_tight, self.dimension + 1
        slots = [0, *(size + np.flatnonzero(tight[:, size:].any(axis=0))).tolist()]
        faces = {frozenset(np.flatnonzero(tight[:, slot]).tolist()): slot for slot in reversed(slots)}
        return {faces[face]: face for face in _maximal(list(faces)) if faces[face]}

    def _jumping_rows(self) -> Iterator[tuple[int, int, int]]:
        for layer, (stage, first) in enumerate(zip(self._plan.stages, self._plan.program.layers[:, FIRST])):
            for row, side in enumerate(self._sides[first : first + stage.width].tolist()):
                rule = stage.rules[stage.rule_of[row]]
                if rule.tested and rule.lines[side + 1][1] != rule.lines[1][1]:
                    yield layer, row, side


def wall_text(chart: Chart, wall: Inequality) -> str:
    text = wall.text(variable_names(chart.polytope.dimension))
    return text if chart.polytope.corners is None else text.replace("x", "t")


def patterns(plan: Plan, sides: Array) -> dict[str, Array]:
    """`Region.pattern` for many cells: [cell, unit] for each hidden node."""
    found: dict[str, Array] = {}
    for stage, first in zip(plan.stages, plan.program.layers[:, FIRST]):
        for name in stage.readout:
            if name not in found and name != INPUT:
                found[name] = _pieces(stage, name, sides[:, first : first + stage.width])
    return found


def _pieces(stage: Stage, name: str, sides: Array) -> Array:
    """A unit's piece is the number of its breakpoints that it is past; a candidate counts by its position."""
    rows = stage.readout[name]
    is_candidate = stage.is_candidate[rows.columns]
    worth = np.where(is_candidate, np.arange(rows.nonzeros) - rows.row_starts[rows.rows], 1)
    return np.add.reduceat(worth * (sides[:, rows.columns] > 0), rows.row_starts[:-1], axis=1)


def _maximal(faces: list[Face]) -> list[Face]:
    return [face for face in faces if not any(face < other for other in faces)]
