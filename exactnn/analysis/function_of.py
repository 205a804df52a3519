"""A network on a one-dimensional domain, as a piecewise function of that domain's parameter."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import reduce
from itertools import cycle
from typing import Any, Unpack

import numpy as np

from exactnn.engine import MAX_BOUNDED, Intervals, chart_of, free_inputs, inhabited, intervals
from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.models.loading import load
from exactnn.formats.properties.domains import as_domain
from exactnn.geometry.polytope import Polytope
from exactnn.network.graph import Network
from exactnn.network.operations import Activation, Maximum, Operation, Product
from exactnn.network.rectifier import has_jumps
from exactnn.numbers.algebraic import Real
from exactnn.piecewise.line import Line
from exactnn.piecewise.piece import UNDEFINED, Piece
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis
from exactnn.typing import DomainLike, Model


@analysis
def function_of(
    network: Model, domain: DomainLike | None = None, output: int = 0, **options: Unpack[Options]
) -> Piecewise:
    """One output as an exact function of the one free input, or of t in [0, 1] on a segment.

    It is undefined outside the domain, and at the poles of rational units.

    Parameters
    ----------
    output : int, optional
        Which one, counted from 0.

    Examples
    --------
    >>> f = exactnn.function_of(exactnn.constructions.square(1), (0, 1))
    >>> f.count, f.integral()
    (2, 3/8)
    """
    job = Job(**options)
    network = load(network)
    [polytope, *others] = inhabited(as_domain(domain, network), job).parts
    line = None if others else line_of(polytope, job)
    if line is None:
        raise InputError(
            "The domain is not one interval or segment; fix all inputs but one, or give a segment."
        )
    return function_on(network.output(output), line, job)


def line_of(polytope: Polytope, job: Job) -> Line | None:
    """The polytope in its one free parameter, if it is a point or one-dimensional. It must not be empty."""
    if free_inputs(polytope) > MAX_BOUNDED:
        return None
    chart = chart_of(polytope, job)
    if chart and chart.dimension > 1:
        return None
    line = None
    if chart:
        start, step = [Fraction(0)] * polytope.dimension, [Fraction(1)] * polytope.dimension
        for index, form in chart.solved.items():
            start[index], step[index] = form.constant, sum((factor for _, factor in form.terms), Fraction(0))
        if not chart.dimension:  # a point is an interval of the first parameter
            start[0], step[0] = Fraction(0), Fraction(1)
        line = Line.within(polytope, start, step)
    if line is None:
        raise InputError(f"The domain is empty: no point has {polytope.text()}. Check its bounds.")
    return line


def is_rational(network: Network) -> bool:
    """Whether it is piecewise rational along every line, so that `function_of` takes it."""
    return all(node.operation is None or _is_rational(node.operation) for node in network.nodes)


class _HighDegree(Exception):
    pass


def function_within(network: Network, line: Line, job: Job, max_degree: int) -> Piecewise | None:
    """`function_on`, unless the denominators of some layer's units pass this degree in all."""
    with suppress(_HighDegree):
        return function_on(network, line, job, max_degree)
    return None


def function_on(network: Network, line: Line, job: Job, max_degree: float = math.inf) -> Piecewise:
    """For a network with one output."""
    if not network.is_piecewise_linear or line.interval.low == line.interval.high:
        return _propagated(network, line, job, max_degree)
    jumps = has_jumps(network)
    points: list[Real] = []
    pieces, values = [UNDEFINED], []

    def add_end(t: Real, piece: Piece) -> None:
        job.check_time()
        points.append(t)
        values.append(
            None if not line.interval.holds(t) else network(line.point(t))[0] if jumps else piece(t)
        )

    for cells in linear_pieces(network, line, job, merge=not jumps):
        for index in range(len(cells.tops) - 1):
            piece = piece_of(cells, index)
            if cells.bottoms[index]:
                add_end(end_of(cells, index), piece)
                pieces.append(piece)
            else:
                pieces[0] = piece
    if line.interval.high != math.inf:
        add_end(line.interval.high, pieces[-1])
        pieces.append(UNDEFINED)
    return Piecewise(tuple(points), tuple(pieces), tuple(values))


def linear_pieces(network: Network, line: Line, job: Job, merge: bool = True) -> Iterator[Intervals]:
    """The cells of a piecewise-linear network. If it has one output, they can be joined where their maps agree."""
    chart = chart_of(line.closure, job)
    assert chart, "A line is not empty."
    cells = intervals(network, chart, job)
    return _merged(cells) if merge else cells


def end_of(cells: Intervals, index: int) -> Real:
    top, bottom = cells.tops[index], cells.bottoms[index]
    return Fraction(top, bottom) if bottom else math.inf if top > 0 else -math.inf


def piece_of(cells: Intervals, index: int) -> Piece:
    return Piece(
        tuple(Fraction(row[0, index], cells.denominator) for row in (cells.intercepts, cells.slopes))
    )


def _merged(stream: Iterable[Intervals]) -> Iterator[Intervals]:
    held = None
    for cells in stream:
        changes = (np.diff(cells.slopes[0]) != 0) | (np.diff(cells.intercepts[0]) != 0)
        ends = np.flatnonzero(np.concatenate([[True], changes, [True]]))
        maps = cells.slopes[:, ends[:-1]], cells.intercepts[:, ends[:-1]]
        cells = Intervals(cells.tops[ends], cells.bottoms[ends], *maps, cells.denominator)
        if held and piece_of(held, -1) == piece_of(cells, 0):  # the piece goes on in this batch
            cells.tops[0], cells.bottoms[0] = held.tops[-2], held.bottoms[-2]
            held = held._replace(**{name: getattr(held, name)[..., :-1] for name in held._fields[:4]})
        if held and len(held.tops) > 1:
            yield held
        held = cells
    if held:
        yield held


def _propagated(network: Network, line: Line, job: Job, max_degree: float) -> Piecewise:
    """By arithmetic on functions, layer by layer."""
    for node in network.nodes:
        if node.operation and not _is_rational(node.operation):
            raise UnsupportedError(
                f"Node {node.name!r} ({node.operation.kind}) is not piecewise rational, as this analysis "
                "needs; `eval`, `range` and `error` can enclose such networks."
            )

    def operate(operation: Operation, totals: Any) -> list[Piecewise]:
        units, degree = [], 0
        for unit in _units(operation, [Piecewise.of(total) for total in totals]):
            job.check_time()
            units.append(unit)
            degree += max(0, *(piece.bottom.degree() for piece in Piecewise.of(unit).pieces))
            if degree > max_degree:
                raise _HighDegree
        return units

    t = Piecewise.identity().restrict(line.interval)
    [output] = network.propagate(
        [t * step + start for start, step in zip(line.origin, line.direction)], operate
    )
    return Piecewise.of(output).restrict(line.interval)


def _is_rational(operation: Operation) -> bool:
    if isinstance(operation, Activation):
        return all(isinstance(function, Piecewise) for function in operation.functions)
    return isinstance(operation, Maximum | Product)


def _units(operation: Operation, arguments: list[Any]) -> Iterator[Any]:
    if isinstance(operation, Activation):
        return (function(argument) for function, argument in zip(cycle(operation.functions), arguments))
    if isinstance(operation, Maximum):
        return (reduce(Piecewise.maximum, arguments[group]) for group in operation.groups)
    return iter(operation(arguments))
