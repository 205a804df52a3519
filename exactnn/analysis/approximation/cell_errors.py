"""The error of a network, cell by cell: on each cell it is one formula in a few affine functions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from flint import arb_mat, fmpq, fmpq_mat, fmpq_mpoly
from sympy import Expr

from exactnn.analysis.approximation.features import Features
from exactnn.analysis.approximation.linear_prefix import polynomial_outputs, split_at_linear_prefix
from exactnn.enclosures.critical_points import Site
from exactnn.engine import Face, Region, chart_of
from exactnn.errors import UnsupportedError
from exactnn.expressions.formula import Formula, NotPolynomial
from exactnn.expressions.quantity import Quantity, as_number
from exactnn.formats.properties.typed_targets import input_symbols
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Point
from exactnn.geometry.simplex import Simplex, Vertex, affine, ring
from exactnn.network.algebra import pair
from exactnn.network.enclosed_layers import as_ball, enclose_layer
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps
from exactnn.numbers.balls import Ball
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job

Target: TypeAlias = Expr | Piecewise
Row = tuple[fmpq, Sequence[fmpq]]  # an affine function: its constant and its weights


class Cell:
    """A region in its free parameters, with FLINT's numbers and with all its faces."""

    def __init__(self, region: Region) -> None:
        self.region, self.ring = region, ring(region.dimension)

    def free_part(self, point: Point) -> Vertex:
        return tuple(to_fmpq(point[index]) for index in self.region.free)

    @cached_property
    def vertices(self) -> list[Vertex]:
        return list(map(self.free_part, self.region.vertices))

    @cached_property
    def directions(self) -> list[Vertex]:
        """The rays, then the lines."""
        return list(map(self.free_part, (*self.region.rays, *self.region.lines)))

    @cached_property
    def rows(self) -> list[Row]:
        return [(to_fmpq(bias), self.free_part(weights)) for weights, bias in zip(*self.region.map)]

    @cached_property
    def walls(self) -> list[fmpq_mpoly]:
        return list(map(self._slack, self.region.walls))

    @cached_property
    def open_walls(self) -> list[fmpq_mpoly]:
        return list(map(self._slack, self.region.open_walls))

    def polynomial(self, row: Row) -> fmpq_mpoly:
        return affine(self.ring.constant(row[0]), row[1], self.ring.gens())

    def includes(self, site: Site) -> bool:
        return all(site.sign(wall) > 0 for wall in self.open_walls)

    @cached_property
    def bounded_faces(self) -> list[Face]:
        """Every point of the cell is a point of one of these, moved along the `directions`."""
        faces, found = {frozenset(range(len(self.region.generators)))}, []
        while faces:
            found += [face for face in faces if max(face) < len(self.vertices)]
            faces = {child for face in faces if face not in found for child in self.region.facets_of(face)}
        return found

    def skeleton(self, dimension: int) -> set[Face]:
        """The bounded faces of this dimension, and the smaller ones that lie in none of those."""
        faces: set[Face] = set()
        for whole in self.bounded_faces:
            level = {whole}
            for _ in range(len(next(self.triangulation(whole))) - 1 - dimension):
                level = {child for face in level for child in self.region.facets_of(face)}
            faces |= level
        return faces

    def triangulation(self, face: Face) -> Iterator[tuple[Vertex, ...]]:
        return (
            tuple(self.vertices[index] for index in simplex) for simplex in self.region.triangulation(face)
        )

    @cached_property
    def simplices(self) -> list[Simplex]:
        """Of a bounded cell, with their volumes."""
        return list(map(Simplex.with_volume, self.triangulation(frozenset(range(len(self.vertices))))))

    def place(self, site: Site, digits: int) -> tuple[Fraction | Quantity, ...]:
        """The inputs at a point."""
        units = [tuple(fmpq(i == k) for i in self.region.free) for k in self.region.free]
        origin, *sides = self.inputs([[fmpq(0)] * len(units), *units])
        rows = (
            (to_fmpq(start), [to_fmpq(side[k] - start) for side in sides]) for k, start in enumerate(origin)
        )
        return tuple(as_number(site.value(self.polynomial(row)), digits) for row in rows)

    def inputs(self, points: Sequence[Sequence[fmpq]]) -> list[Point]:
        domain, found = self.region.domain, []
        chart = chart_of(domain, Job())  # without a time limit, since a late result still has its place
        assert chart, "A domain with a region is not empty."
        for point in points:
            known: Any = dict(zip(self.region.free, map(to_fraction, point)))
            known |= {index: form.slack(known) for index, form in chart.solved.items()}
            found.append(domain.to_inputs([known[index] for index in range(domain.dimension)]))
        return found

    def _slack(self, wall: Inequality) -> fmpq_mpoly:
        terms = dict(wall.terms)
        return self.polynomial((to_fmpq(wall.constant), [to_fmpq(terms.get(k, 0)) for k in self.region.free]))


class CellError:
    """formula(rows) on a cell. A `head` first turns as many rows as it takes into one value."""

    def __init__(
        self, cell: Cell, formula: Formula, rows: Sequence[Row], head: Network | None = None
    ) -> None:
        self.cell, self.formula, self.rows, self.head = cell, formula, rows, head

    def __call__(self, point: Sequence[Ball]) -> Ball:
        return self._of_rows([as_ball(affine(constant, weights, point)) for constant, weights in self.rows])

    def at_points(self, points: arb_mat) -> Iterable[Ball]:
        """Each row is 1, and then a point."""
        forms = arb_mat([[constant, *weights] for constant, weights in self.rows])
        return map(self._of_rows, (points * forms.transpose()).tolist())

    def _of_rows(self, values: list[Ball]) -> Ball:
        if self.head:
            outputs = self.head.propagate(values[: self.head.inputs], enclose_layer)
            values[: self.head.inputs] = map(as_ball, outputs)
        return self.formula.on_balls(values)

    @cached_property
    def polynomial(self) -> fmpq_mpoly | None:
        values = list(map(self.cell.polynomial, self.rows))
        try:
            if self.head:
                values[: self.head.inputs] = polynomial_outputs(self.head, values[: self.head.inputs])
            return self.formula.on_polynomials(values)
        except NotPolynomial:
            return None

    @property
    def is_continuous(self) -> bool:
        return not (self.formula.may_jump or (self.head and has_jumps(self.head)))

    @property
    def rank(self) -> int:
        """Along all directions but so many the cell error is affine, so it peaks on a face of this dimension."""
        curved = [True] * self.head.inputs + self.formula.curved[1:] if self.head else self.formula.curved
        slopes = [
            list(weights) for (_, weights), is_curved in zip(self.rows, curved) if is_curved and weights
        ]
        return fmpq_mat(slopes).rank() if slopes else 0

    def varies_along(self, direction: Vertex) -> bool:
        """This is exact for a polynomial. For other functions True means that they may."""
        if (polynomial := self.polynomial) is None:
            return any(affine(0, weights, direction) for _, weights in self.rows)
        return bool(affine(0, direction, [polynomial.derivative(k) for k in range(len(direction))]))

    def partial(self, axis: int) -> CellError:
        """The derivative by one free parameter."""
        if not self.is_continuous:
            raise UnsupportedError("The error may jump, which cannot be decided; use max, min or abs.")
        slopes = [(weights[axis], ()) for _, weights in self.rows]
        if not self.head:
            return CellError(self.cell, self.formula.derivative, [*self.rows, *slopes])
        if self.polynomial is None:
            raise UnsupportedError(
                "The w1inf error needs a piecewise polynomial network; choose another norm."
            )
        return self.of_polynomial(self.polynomial.derivative(axis))

    def of_polynomial(self, polynomial: fmpq_mpoly) -> CellError:
        """Another function on the same cell."""
        return _PolynomialError(self, polynomial)


class _PolynomialError(CellError):
    def __init__(self, like: CellError, polynomial: fmpq_mpoly) -> None:
        super().__init__(like.cell, like.formula, ())
        self.polynomial = self._known = polynomial

    def __call__(self, point: Sequence[Ball]) -> Ball:
        total = as_ball(fmpq(0))
        for powers, term in self._known.terms():
            for value, power in zip(point, powers):
                for _ in range(power):
                    term = value * term
            total += term
        return total

    def at_points(self, points: arb_mat) -> Iterable[Ball]:
        return (self(point) for _, *point in points.tolist())


class Comparison:
    """network − target. The outputs of `inner` are those of the linear prefix, then the target's features."""

    def __init__(self, network: Network, target: Target) -> None:
        head, self.prefix = split_at_linear_prefix(network)
        self.heads = head and [head[k] for k in range(network.outputs)]
        self.outputs = network.outputs
        formula = target.to_sympy(*input_symbols(1)) if isinstance(target, Piecewise) else target
        self.features = Features(formula, network.inputs)
        self.inner = pair(self.prefix, self.features.network)

    def cell_errors(self, region: Region) -> list[CellError]:
        """One for each output, on a region of `inner`."""
        cell, formula, width = Cell(region), self.features.difference(region.map.bias), self.prefix.outputs
        features = cell.rows[width : width + len(self.features.symbols)]
        if self.heads:
            return [CellError(cell, formula, [*cell.rows[:width], *features], head) for head in self.heads]
        return [CellError(cell, formula, [row, *features]) for row in cell.rows[:width]]
