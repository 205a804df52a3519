"""The error of a network on a one-dimensional domain.

It is exact against a piecewise rational or algebraic target, and enclosed against a transcendental one.
Integrals and derivatives are with respect to the domain's own parameter.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from operator import itemgetter
from typing import NamedTuple, cast

import sympy

from exactnn.analysis.approximation import radicals
from exactnn.analysis.approximation.cell_errors import Comparison, Target
from exactnn.analysis.approximation.line_integrals import MAX_DEGREE, Differences
from exactnn.analysis.approximation.sup_norm import candidate_regions
from exactnn.analysis.function_of import (
    end_of,
    function_within,
    is_rational,
    line_of,
    linear_pieces,
    piece_of,
)
from exactnn.analysis.regions.region_bounds import bounds
from exactnn.enclosures.interval_maximum import enclosed_supremum
from exactnn.enclosures.line_cases import along, branches, rational_function, require_defined
from exactnn.enclosures.quadrature import enclosed_norm
from exactnn.enclosures.taylor_model import TaylorModel, taylor_model
from exactnn.engine import Chart, Intervals
from exactnn.errors import OutOfTime, UnsupportedError
from exactnn.expressions.combining import negated
from exactnn.expressions.formula import X
from exactnn.expressions.quantity import Quantity
from exactnn.formats.properties.typed_targets import input_symbols
from exactnn.geometry.interval import Interval, Partition
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps
from exactnn.numbers.algebraic import Real, to_sympy
from exactnn.numbers.balls import bits_for, precision
from exactnn.numbers.incumbent import BOTH, Signs
from exactnn.piecewise.integral import Integral
from exactnn.piecewise.line import Line
from exactnn.piecewise.piece import Part, Piece, value_of
from exactnn.piecewise.piecewise import Piecewise
from exactnn.piecewise.supremum import Supremum
from exactnn.results import Method
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job

_MAX_ROOT_DEGREE = 200  # FLINT isolates more roots too slowly
_MAX_DENOMINATORS = 128  # their degree in one layer of the network, for the same reason
_MAX_FILTERED = 32  # pieces of a Piecewise; each is filtered apart
_FEW_CELLS, _LOW_DEGREE = 32, 8  # up to which solving all cells costs less than the filter
_RADICAL_DEGREE = 32  # about that of the resultants for a formula with roots

Parts = Iterator[tuple[Interval, Part]]


class Graph(NamedTuple):
    """One output along a line. If it is continuous and piecewise linear, it is read as a stream of cells."""

    network: Network
    chart: Chart
    line: Line
    function: Piecewise | None


def graphs_on(network: Network, chart: Chart, job: Job) -> list[Graph] | None:
    """One for each output, if the chart is a line or a point on which they are rational, of a moderate degree."""
    line = line_of(chart.polytope, job) if chart.dimension <= 1 and is_rational(network) else None
    if line is None:
        return None
    graphs = []
    for single in [network] if network.outputs == 1 else [network[k] for k in range(network.outputs)]:
        if single.is_piecewise_linear and not has_jumps(single) and chart.dimension:
            graphs.append(Graph(single, chart, line, None))
        elif (function := function_within(single, line, job, _MAX_DENOMINATORS)) is None:
            return None
        else:
            graphs.append(Graph(single, chart, line, require_defined(function, line, "The network")))
    return graphs


def rational_target(target: Target, graph: Graph, needs_roots: bool) -> Piecewise | None:
    """In the line's parameter, if the target is piecewise rational there, and any roots can be found."""
    if isinstance(target, Piecewise):  # of the network's one input
        [start], [step] = graph.line.origin, graph.line.direction
        moved = target if (start, step) == (0, 1) else target(Piecewise.identity() * step + start)
        return require_defined(moved, graph.line, "The target")
    function = rational_function(along(target, input_symbols(graph.network.inputs), graph.line), graph.line)
    is_too_high = function and needs_roots and any(p.top.degree() > _MAX_ROOT_DEGREE for p in function.pieces)
    return None if is_too_high else function


class _LineSolver(ABC):
    """Out of time, an answer is the enclosure that was reached; OutOfTime is raised only before there is any."""

    degree: int  # of the equations that it solves on each cell

    def __init__(self, graph: Graph, target: Target, digits: int, job: Job) -> None:
        self.network, self.chart, self.line, self.function = graph
        self.target, self.digits, self.job = target, digits, job

    def supremum(self, signs: Signs, derivatives: bool) -> Quantity:
        derivatives &= bool(self.chart.dimension)
        if derivatives and (jump := self.first_jump()) is not None:  # its weak derivative is no function
            return Quantity.of(math.inf, attained=False, **self.line.place(jump, self.digits))
        return self.largest(signs, derivatives)

    def norms(self, power: int) -> list[Quantity]:
        """On a point, all norms agree."""
        return [self.integral(power) if self.chart.dimension else self.largest(BOTH, False)]

    @abstractmethod
    def largest(self, signs: Signs, derivatives: bool) -> Quantity: ...

    @abstractmethod
    def first_jump(self) -> Real | None: ...

    @abstractmethod
    def integral(self, power: int) -> Quantity: ...

    def all_parts(self, closed: bool = True) -> Parts:
        """The network's pieces; without their ends if they are not `closed`, except those of the line itself."""
        if self.function:
            return self.function.parts()
        stream = linear_pieces(self.network, self.line, self.job)
        return (self.cell(cells, index, closed) for cells in stream for index in range(len(cells.tops) - 1))

    def candidate_parts(self, signs: Signs) -> Parts:
        """Among them are all that reach the largest sign · (network − target)."""
        if self.function or not self._is_worth_filtering():
            yield from self.all_parts()
            return
        [free] = self.chart.free
        comparison = Comparison(self.network, self.target)
        for region in candidate_regions(comparison, self.chart, signs, False, self.job):
            piece = Piece((region.map.bias[0], region.map.weights[0][free]))
            yield Interval(*region.extent(itemgetter(free)), True, True) & self.line.interval, piece

    def _is_worth_filtering(self) -> bool:
        if isinstance(self.target, Piecewise) and self.target.count > _MAX_FILTERED:
            return False
        few = _FEW_CELLS * _LOW_DEGREE // max(_LOW_DEGREE, self.degree)
        is_small = sum(node.size for node in self.network.nodes) <= few
        return not is_small or bounds(self.network, 1)["product"] > few

    def cell(self, cells: Intervals, index: int, closed: bool = True) -> tuple[Interval, Piece]:
        low, high, within = end_of(cells, index), end_of(cells, index + 1), self.line.interval
        interval = Interval(low, high, closed or low == within.low, closed or high == within.high)
        return interval & within, piece_of(cells, index)


class ExactLineSolver(_LineSolver):
    """Against a piecewise rational target, which is `aim` in the line's parameter."""

    method = Method.ROOTS

    def __init__(self, graph: Graph, target: Target, aim: Piecewise, digits: int, job: Job) -> None:
        super().__init__(graph, target, digits, job)
        self.aim, self.degree = aim, max(piece.top.degree() + piece.bottom.degree() for piece in aim.pieces)

    def largest(self, signs: Signs, derivatives: bool) -> Quantity:
        found = Supremum(signs)
        try:
            for interval, piece in chain(self._values(signs), self._slopes() if derivatives else ()):
                found.scan(interval, piece)
                self.job.check_time()
        except OutOfTime:
            extremum = found.so_far(self.line, self.digits)
        else:
            extremum = found.quantity(self.line, self.digits)
        return negated(extremum) if signs == (-1,) else extremum

    def first_jump(self) -> Real | None:
        difference = self.function - self.aim if self.function else self.aim
        joints = ((x, left, right) for (_, x, left), (_, _, right) in pairwise(difference.spans()))
        return next((x for x, left, right in joints if left.limit(x, -1) != right.limit(x, 1)), None)

    def integral(self, power: int) -> Quantity:
        total = Integral()
        parts = (self.function - self.aim).parts() if self.function else self._left_over(total, power)
        try:
            for (low, high, _, _), piece in parts:
                self.job.check_time()
                if low != high and isinstance(piece, Piece):
                    total.add_magnitude(piece, power, low, high)
        except OutOfTime:
            return Quantity.enclosed(total.quantity(self.digits, power).lower, math.inf, self.digits)
        return total.quantity(self.digits, power)

    def _values(self, signs: Signs) -> Parts:
        if self.function:
            return (self.function - self.aim).parts()
        return _less(self.candidate_parts(signs), self.aim)

    def _slopes(self) -> Parts:
        if self.function:
            return (self.function - self.aim).derivative().parts()
        slopes = ((part, cast(Piece, piece).derivative()) for part, piece in self.all_parts(closed=False))
        return _less(slopes, self.aim.derivative())

    def _left_over(self, total: Integral, power: int) -> Parts:
        """Cells strictly inside one polynomial piece are added to the total at once. These parts are the rest."""
        partition = Partition(self.aim.parts())
        for cells in linear_pieces(self.network, self.line, self.job):
            ends, done = range(len(cells.tops)), 0
            chosen: list[int] = []
            for (low, high, _, _), piece in partition.meeting(Interval(end_of(cells, 0), end_of(cells, -1))):
                first = bisect_right(ends, low, key=lambda k: end_of(cells, k))
                inside = range(first, bisect_left(ends, high, key=lambda k: end_of(cells, k)) - 1)
                if len(inside) > 1 and isinstance(piece, Piece) and _is_short_polynomial(piece):
                    value, mixed = Differences(cells, inside, piece.top).integral(power)
                    total.add_rational(value)
                    chosen += [*range(done, first), *mixed.tolist()]
                    done = inside.stop
            yield from _less((self.cell(cells, index) for index in [*chosen, *ends[done:-1]]), self.aim)


def _is_short_polynomial(piece: Piece) -> bool:
    return piece.is_polynomial and piece.top.degree() <= MAX_DEGREE


def _less(parts: Parts, function: Piecewise) -> Parts:
    partition = Partition(function.parts())
    for interval, own in parts:
        for common, part in partition.meeting(interval):
            if isinstance(own, Piece) and isinstance(part, Piece):
                yield common, own - part
            else:
                yield common, value_of(own, common.low) - value_of(part, common.low)


class EnclosedLineSolver(_LineSolver):
    """Against any other formula. With no function but roots, its answers may still be exact."""

    method = Method.TAYLOR_MODELS

    def __init__(self, graph: Graph, target: Target, digits: int, job: Job) -> None:
        super().__init__(graph, target, digits, job)
        expression = along(target, input_symbols(self.network.inputs), self.line)
        parts = branches(expression, self.line, job)
        self.branches = Partition(parts)
        self._is_algebraic = all(radicals.is_algebraic(formula.expression) for _, formula in parts)
        self.degree = _RADICAL_DEGREE if self._is_algebraic else 0

    def largest(self, signs: Signs, derivatives: bool) -> Quantity:
        spans = self._all_spans + self._slopes() if derivatives else self._spans(self.candidate_parts(signs))
        if self._is_algebraic:
            spans = list(spans)
            if exact := radicals.supremum(spans, signs, self.line, self.digits, self.job):
                self.method = Method.ROOTS
                return exact
        return enclosed_supremum(spans, signs, self.line, self.digits, self.job)

    def _slopes(self) -> list[TaylorModel]:
        """A slope has no value at the ends of a span, except at those of the line."""
        slopes, whole = [], self.line.interval
        for span in self._proper_spans:
            low, high = span.interval[:2]
            inner = Interval(low, high, low == whole.low, high == whole.high) & span.interval
            slopes.append(TaylorModel(inner, span.formula.slope, span.piece.derivative(), True))
        return slopes

    def first_jump(self) -> Real | None:
        doubt = any(span.formula.may_jump for span in self._proper_spans)
        for left, right in pairwise(self._proper_spans):
            x = left.interval.high
            if not (left.interval.has_high and right.interval.has_low):
                with precision(2 * bits_for(self.digits)):
                    before, after = left.at(x), right.at(x)
                if before is not None and after is not None and not before.overlaps(after):
                    return x
                doubt |= sympy.expand(left.expression - right.expression).subs(X, to_sympy(x)) != 0
        if doubt:
            raise UnsupportedError(
                "The target may jump, which cannot be decided; write it with max, min or abs."
            )
        return None

    def integral(self, power: int) -> Quantity:
        if exact := radicals.norm(self._proper_spans, power, self.digits, self.job):
            self.method = Method.ROOTS
            return exact
        return enclosed_norm(self._proper_spans, power, self.line, self.digits, self.job)

    @cached_property
    def _all_spans(self) -> list[TaylorModel]:
        spans = []
        for span in self._spans(self.all_parts()):
            self.job.check_time()
            spans.append(span)
        return spans

    @cached_property
    def _proper_spans(self) -> list[TaylorModel]:
        return [span for span in self._all_spans if span.interval.low != span.interval.high]

    def _spans(self, parts: Iterable[tuple[Interval, Part]]) -> Iterator[TaylorModel]:
        return (
            taylor_model(common, formula, own)
            for part, own in parts
            for common, formula in self.branches.meeting(part)
        )
