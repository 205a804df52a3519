"""The cells of a network as a stream: in batches of float balls, or one by one and exactly."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from exactnn.engine.enumeration import memory
from exactnn.engine.enumeration.driver import Search, Walk
from exactnn.engine.enumeration.faces import Faces, elements
from exactnn.engine.enumeration.planning import chart_of
from exactnn.engine.enumeration.region import Region
from exactnn.engine.jit import compiler
from exactnn.engine.kernel.state import (
    CELLS_OUT,
    COUNT,
    DONE,
    FULL,
    GO,
    MAPS,
    SHAPES,
    TOP,
    VERTICES_OUT,
    Output,
    Target,
)
from exactnn.engine.lowering.exact_maps import Forms, intersections, output_forms, walls_and_outputs
from exactnn.engine.lowering.packing import from_words, to_words
from exactnn.engine.lowering.plan import Plan
from exactnn.geometry.polytope import Polytope
from exactnn.numbers.floats import Array
from exactnn.numbers.integers import Integers
from exactnn.numbers.matrix import ranges
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job

_BATCH_BYTES = 2**22
_FIRST_BATCH = 64  # cells; batches grow, so that the first cell comes at once
_BY_CELL, _BY_VERTEX = ("maps", "sides", "paths", "upper_bounds", "ends"), ("points", "tight", "gauges")


@dataclass(frozen=True, eq=False)
class Batch:
    """Cells in the homogeneous coordinates (1, u) of `plan.chart`. A ball may be NaN or infinite.

    Use the balls to find the few cells that matter, and `region` or `exact_maps` to decide.
    """

    plan: Plan
    _output: Output

    def __len__(self) -> int:
        return len(self._output.maps)

    @property
    def nbytes(self) -> int:
        return sum(getattr(self._output, name).nbytes for name in (*_BY_CELL, *_BY_VERTEX))

    @cached_property
    def _tables(self) -> Array:
        tables = self._output.maps.reshape(len(self), self.plan.chart.dimension + 3, -1)
        return tables[:, :, : self.plan.stages[-1].width].transpose(0, 2, 1)

    @property
    def maps(self) -> Array:
        """[cell, output, coordinate]."""
        return self._tables[:, :, :-2]

    @property
    def map_errors(self) -> Array:
        """[cell, output]: bounds the 1-norm of the error of that row of `maps`."""
        return self._tables[:, :, -2]

    @property
    def reached(self) -> float:
        """Of a walk with a target: an error that is surely reached, here or earlier."""
        return float(self._output.upper_bounds[-1, 0])

    @property
    def upper_bounds(self) -> Array:
        """Of a walk with a target: bounds on the cells' errors, or −inf for those below what is reached."""
        return self._output.upper_bounds[:, 1]

    @property
    def points(self) -> Array:
        """[vertex, coordinate], each at most 1 in magnitude. Rays and both ends of lines are among them."""
        return self._output.points[:, :-1]

    @property
    def radii(self) -> Array:
        """Per vertex: a positive multiple of the true vector is this near in the sup norm."""
        return self._output.points[:, -1]

    @property
    def at_infinity(self) -> Array:
        """Per vertex: whether it is a direction. This is exact."""
        return self._output.tight[:, 0] & 1 == 1

    @cached_property
    def starts(self) -> Array:
        """Cell i has the vertices from starts[i] up to starts[i + 1]."""
        return np.concatenate([[0], self._output.ends])

    @cached_property
    def owners(self) -> Array:
        """Per vertex: its cell."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def values(self) -> tuple[Array, Array]:
        """[vertex, output]: each cell's homogeneous map at its vertices, and bounds on the errors."""
        tables = self._tables[self.owners]
        with np.errstate(all="ignore"):
            values = np.einsum("vok,vk->vo", tables[:, :, :-2], self.points)
            return values, tables[:, :, -2] + tables[:, :, -1] * self.radii[:, None]

    def exact_maps(self, cells: Array | slice = slice(None)) -> Forms:
        """The maps of many cells at once: numerators[output, cell, coordinate] over one denominator."""
        return output_forms(self.plan.stages, self._output.sides[cells])

    @property
    def sides(self) -> Array:
        """[cell, unit]: −1, 0 or 1."""
        return self._output.sides

    @cached_property
    def is_bounded(self) -> Array:
        """Per cell."""
        return ~np.logical_or.reduceat(self.at_infinity, self.starts[:-1])

    @cached_property
    def _tight(self) -> Array:
        """Without what other subtrees have left in the slots past a cell's path."""
        used = np.packbits(self._output.paths != 0, axis=1, bitorder="little").view("<i8")
        return self._output.tight & used[self.owners]

    def decisions(self, cells: Array, slots: Array) -> Array:
        """±(unit + 1): the unit whose wall is in each slot, and the side that the cell is on."""
        return self._output.paths[cells, slots]

    def walls_at(self, vertices: Array) -> tuple[Array, Array]:
        """For each wall that one of these vertices lies on: the vertex's position here, and the decision."""
        rows, slots = elements(self._tight[vertices])
        return rows, self.decisions(self.owners[vertices[rows]], slots)

    def exact_points(self, vertices: Array) -> tuple[Integers, Forms]:
        """Many vertices at once, each with the map of its cell.

        The homogeneous vectors need not be primitive, and a direction may be reversed until it is `oriented`.
        """
        cells, owner = np.unique(self.owners[vertices], return_inverse=True)
        rows, decisions = self.walls_at(vertices)
        forms, maps = walls_and_outputs(
            self.plan.stages, self.sides[cells], owner[rows], np.abs(decisions) - 1
        )
        return intersections(forms, rows, len(vertices)), Forms(maps.numerators[:, owner], maps.denominator)

    def oriented(self, vertices: Array, vectors: Integers) -> Integers:
        """Turn the directions among these exact vectors the right way, in place."""
        for index in np.flatnonzero(self.at_infinity[vertices]).tolist():
            vertex = vertices[index]
            ball, cell = self.points[vertex], self.owners[vertex]
            if not abs(ball[axis := np.abs(ball).argmax()]) > self.radii[vertex]:
                tight = from_words(self._tight[vertex])[: np.count_nonzero(self._output.paths[cell])]
                vectors[index] = self.region(cell).vector_on(tight, int(self._output.gauges[vertex]))
            elif (vectors[index, axis] > 0) != (ball[axis] > 0):
                vectors[index] *= -1
        return vectors

    @property
    def gauges(self) -> Array:
        """Per vertex: ±k for an end of a line, with that sign in coordinate k; otherwise 0."""
        return self._output.gauges

    @cached_property
    def faces(self) -> Faces:
        """The cells themselves. A gauge is no wall."""
        slots = np.arange(self._output.paths.shape[1])
        is_wall = (slots == 0) | (slots > self.plan.chart.dimension)
        return Faces(self.starts, np.arange(len(self.points)), self._tight & to_words(is_wall))

    @cached_property
    def all_facets(self) -> tuple[Faces, Array, Array]:
        """With the cell and the slot of each. What lies at infinity is no facet."""
        facets, cells, slots = self.faces.facets()
        if slots.all():
            return facets, cells, slots
        return facets.take(slots > 0), cells[slots > 0], slots[slots > 0]

    def facets(self, cells: Array) -> tuple[Array, Array, Array]:
        """The cell, slot and unit of each facet of these cells, except those of the domain."""
        _, owners, slots = self.faces.take(cells).facets()
        units = np.abs(self.decisions(cells[owners], slots)) - 1
        inner = units >= self.plan.constraint_units.stop
        return cells[owners[inner]], slots[inner], units[inner]

    def take(self, cells: Array) -> "Batch":
        """Some of the cells."""
        output, sizes = self._output, np.diff(self.starts)[cells]
        vertices = ranges(self.starts[cells], sizes)
        by_cell = {name: getattr(output, name)[cells] for name in _BY_CELL}
        by_cell["ends"] = np.cumsum(sizes)
        by_vertex = {name: getattr(output, name)[vertices] for name in _BY_VERTEX}
        return Batch(self.plan, output._replace(**by_cell, **by_vertex))

    def parts(self, most: int) -> list["Batch"]:
        """Of at most so many cells each."""
        return [self.take(cells) for cells in np.array_split(np.arange(len(self)), -(-len(self) // most))]

    def region(self, cell: int) -> Region:
        output, vertices = self._output, slice(self.starts[cell], self.starts[cell + 1])
        path = output.paths[cell, : np.count_nonzero(output.paths[cell])].copy()
        tight = from_words(output.tight[vertices])[:, : len(path)]
        return Region(self.plan, output.sides[cell].copy(), path, tight, output.gauges[vertices])


class Listing(Walk):
    """A walk that hands out its cells. Without `shapes`, batches hold only their maps."""

    def __init__(
        self, plan: Plan, shapes: bool = True, search: Search | None = None, target: Target | None = None
    ) -> None:
        super().__init__(plan, SHAPES if shapes else MAPS, search, target)
        self._per_cell = 2 ** min(plan.chart.dimension, 10) + 2 * plan.chart.dimension + 1 if shapes else 0
        self._make_room(_FIRST_BATCH)

    @property
    def held(self) -> int:
        return int(self.output.filled[CELLS_OUT])

    def take(self, status: int) -> Batch | None:
        """The cells finished since the last call, given why the walk returned."""
        output = self.output
        cells, vertices = output.filled[CELLS_OUT], output.filled[VERTICES_OUT]
        if not cells:
            if status == FULL and self.stack.frames[self.stack.registers[TOP], COUNT] > len(output.points):
                self._per_cell *= 2
                self._make_room(len(output.maps))
            return None
        room = len(output.maps)
        may_grow = status == FULL and sum(array.nbytes for array in output[1:]) < _BATCH_BYTES
        self._make_room(2 * room if may_grow else room)
        by_cell = {name: getattr(output, name)[:cells] for name in _BY_CELL}
        by_vertex = {name: getattr(output, name)[:vertices] for name in _BY_VERTEX}
        return Batch(self.plan, output._replace(**by_cell, **by_vertex))

    def _make_room(self, cells: int) -> None:
        self.output = memory.new_output(
            self.plan, self.stack, self.output.detail, cells, cells * self._per_cell
        )


def batches(plan: Plan, job: Job, shapes: bool = True, target: Target | None = None) -> Iterator[Batch]:
    """All cells of full dimension, in an order that is from left to right in one dimension without maxima."""
    job.refuse_checkpoint()
    walk, status = Listing(plan, shapes, target=target), GO
    walk.start()
    while status != DONE:
        job.check_time()
        status = walk.advance()
        if status != GO and (batch := walk.take(status)):
            job.report(compiler.news() or f"{walk.cells:,} regions")
            yield batch


def cells(plan: Plan, job: Job) -> Iterator[Region]:
    """The activation regions."""
    for batch in batches(plan, job):
        for index in range(len(batch)):
            job.check_time()
            yield batch.region(index)


def strata(plan: Plan, job: Job) -> Iterator[Region]:
    """The activation regions, and then regions of lower dimension on the jumps.

    Every point of the domain is included in one of them at least, whose map gives its value.
    """
    strict = tuple(constraint for constraint in plan.chart.polytope.constraints if constraint.strict)
    pending, seen = [plan], set()
    while pending:
        current = pending.pop()
        for region in cells(current, job):
            yield region
            for jump in region.jumps:
                constraints = (*region.closure, *jump.as_equality(), *strict)
                face = Polytope(region.domain.dimension, constraints, region.domain.corners)
                if (key := region.generators_on(jump)) not in seen:
                    seen.add(key)
                    if chart := chart_of(face, job):
                        pending.append(Plan(chart, plan.network_stages))
