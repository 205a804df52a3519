"""The pieces of a network along a line: where neighbouring cells differ, or a value jumps."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import numpy as np

from exactnn.analysis.regions import bottlenecks
from exactnn.analysis.regions.fraction_list import FractionList
from exactnn.engine import (
    Batch,
    Chart,
    Intervals,
    Plan,
    batches,
    chart_of,
    intervals,
    ordered_plan,
    output_forms,
    regions_on_line,
    segment_of,
)
from exactnn.errors import LimitError
from exactnn.geometry.polytope import Domain, Point
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps
from exactnn.numbers.floats import SAFETY, Array
from exactnn.numbers.integers import Integers
from exactnn.results import Method
from exactnn.runtime.job import Job

MAX_LISTED = 10**8  # pieces, where they can be counted beforehand

Line = tuple[int, ...]  # the numerators of the slopes, then of the intercepts, and their denominator


def counting_method(network: Network, needs_cells: bool = False) -> Method:
    """For regions and pieces alike."""
    return Method.BOTTLENECKS if not needs_cells and bottlenecks.links_of(network) else Method.ENUMERATION


def pieces_on(network: Network, chart: Chart, job: Job) -> int:
    if counting_method(network) == Method.BOTTLENECKS and chart.dimension:
        return bottlenecks.count_pieces(network, chart, job.aside())
    segment = segment_of(network, chart, job)
    if segment and (count := segment.count(regions=False)):
        return count
    if chart.dimension == 0 or has_jumps(network):
        return breakpoints(network, chart, job)[0]
    return _walked_pieces(network, Plan.of(network, chart), job)


def swept_regions(network: Network, domain: Domain, job: Job) -> dict[Chart, int]:
    """The activation regions of each part that has a point, if a sweep takes them all. Otherwise nothing."""
    counts = {}
    for chart in filter(None, (chart_of(part, job) for part in domain.parts)):
        is_listed = chart.dimension == 1 and counting_method(network) == Method.ENUMERATION
        if not (count := is_listed and regions_on_line(network, chart, job)):
            return {}
        counts[chart] = count
    return counts


def _walked_pieces(network: Network, plan: Plan, job: Job) -> int:
    count, previous = 1, None
    for batch in batches(ordered_plan(network, plan), job, shapes=False):
        count += _changes_of_slope(batch, previous)
        previous = batch
    return count


def _changes_of_slope(batch: Batch, previous: Batch | None) -> int:
    """Between neighbours, the last cell of the previous batch included. Balls tell most of them apart."""

    def joined(name: str) -> Array:
        own = getattr(batch, name)
        return own if previous is None else np.concatenate([getattr(previous, name)[-1:], own])

    slopes, errors = joined("maps")[:, :, 1], joined("map_errors")
    with np.errstate(all="ignore"):
        differ = (np.abs(np.diff(slopes, axis=0)) > (errors[1:] + errors[:-1]) * SAFETY).any(axis=1)
    close = np.flatnonzero(~differ)
    if len(close):
        needed = np.union1d(close, close + 1)
        exact = output_forms(batch.plan.stages, joined("sides")[needed]).numerators[:, :, 1]
        left = np.searchsorted(needed, close)
        differ[close] = (exact[:, left] != exact[:, left + 1]).any(axis=0)
    return int(differ.sum())


def breakpoints(network: Network, chart: Chart, job: Job) -> tuple[int, FractionList]:
    """The number of pieces, and the interior points between them.

    A point whose value continues neither neighbour is a piece of its own.
    """
    if chart.dimension == 0:
        return 1, FractionList([])
    if counting_method(network) == Method.BOTTLENECKS and pieces_on(network, chart, job) > MAX_LISTED:
        raise LimitError(
            f"There are more than {MAX_LISTED:,} breakpoints; count them, or list a smaller domain."
        )
    if not has_jumps(network):
        bends = FractionList(_bends(intervals(network, chart, job)))
        return len(bends) + 1, bends
    count, points = 1, []
    for point, left, right in _junctions(intervals(network, chart, job)):
        alone = _stands_alone(network, chart, point, left, right)
        if left and right and (alone or not _same(left, right)):
            count += 1
            points.append(point)
        count += alone
    return count, FractionList.of(points)


def _bends(stream: Iterable[Intervals]) -> Iterator[tuple[Integers, Integers]]:
    """Where a slope changes, batch by batch."""
    last = None
    for cells in stream:
        slopes = cells.slopes
        bends = last is not None and any(
            last.slopes[:, -1] * cells.denominator != slopes[:, 0] * last.denominator
        )
        ends = np.flatnonzero(np.append(bends, (slopes[:, 1:] != slopes[:, :-1]).any(axis=0)))
        yield cells.tops[ends], cells.bottoms[ends]
        last = cells


def _junctions(stream: Iterable[Intervals]) -> Iterator[tuple[Fraction, Line | None, Line | None]]:
    """Each finite end of a cell, with the maps on its left and right; None outside the domain."""
    left = None
    for cells in stream:
        for index, right in enumerate(_lines(cells)):
            if cells.bottoms[index]:
                yield Fraction(cells.tops[index], cells.bottoms[index]), left, right
            left = right
    if cells.bottoms[-1]:
        yield Fraction(cells.tops[-1], cells.bottoms[-1]), left, None


def _lines(cells: Intervals) -> Iterator[Line]:
    table = np.concatenate([cells.slopes, cells.intercepts]).T.tolist()
    return ((*numbers, cells.denominator) for numbers in table)


def _same(left: Line, right: Line) -> bool:
    return all(first * right[-1] == second * left[-1] for first, second in zip(left, right))


def _stands_alone(
    network: Network, chart: Chart, point: Fraction, left: Line | None, right: Line | None
) -> bool:
    u = (point - chart.centres[0]) / chart.scales[0]
    parameters = chart.to_parameters((u.denominator, u.numerator))
    if not chart.polytope.contains(parameters):
        return False
    value = network(chart.polytope.to_inputs(parameters))
    return all(_limit(line, point) != value for line in (left, right) if line is not None)


def _limit(line: Line, point: Fraction) -> Point:
    outputs = len(line) // 2
    return tuple((slope * point + intercept) / line[-1] for slope, intercept in zip(line, line[outputs:-1]))
