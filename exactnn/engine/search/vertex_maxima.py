"""The exact supremum of an output on one region, or among many vertices."""

import math
from fractions import Fraction

import numpy as np

from exactnn.engine.enumeration.cells import Batch
from exactnn.engine.enumeration.region import Region
from exactnn.engine.lowering.chart import Chart
from exactnn.engine.lowering.exact_maps import last_silent, passing_rows
from exactnn.geometry.polytope import Point
from exactnn.numbers.floats import ROUNDOFF, TINY, Array
from exactnn.numbers.incumbent import Incumbent
from exactnn.numbers.integers import Integers, argmax

# Its place is an input and a ray. Peaks compare in full, so that no order of work shows.
Peak = Incumbent[tuple[Point, Point]]
NO_PEAK: Peak = Incumbent(place=((), ()))


def peak_at(chart: Chart, parameters: Point, value: Fraction, attained: bool = True) -> Peak:
    terms = zip(chart.free, chart.centres, chart.scales, chart.tie_breaks[1:])
    tie_break = sum((parameters[k] - centre) / scale * Fraction(factor) for k, centre, scale, factor in terms)
    return Incumbent(value, attained, Fraction(tie_break), (chart.polytope.to_inputs(parameters), ()))


def peak_of_region(region: Region, output: int) -> Peak:
    to_inputs = region.domain.to_inputs
    if direction := region.rising_direction(output):
        return Incumbent(
            math.inf, place=(to_inputs(region.inner_point()), to_inputs(direction, direction=True))
        )
    value, face = region.highest_face(output)
    corners = [region.generator(index) for index in face if index < region.vertex_count]
    reached = [point for point in corners if region.includes(point)]
    if not reached and region.includes(inner := region.inner_point(face)):
        reached = [inner]
    return max(peak_at(region.chart, point, value, bool(reached)) for point in reached or corners)


def peaks_among(batch: Batch, wanted: Array) -> list[tuple[int, Peak]]:
    """Outputs with peaks, among which is the highest of each output at its wanted[vertex, output]."""
    irregular = np.ones(len(wanted), bool) if batch.plan.chart.is_open else batch.at_infinity
    vertices, outputs = np.nonzero(wanted & irregular[:, None])
    pairs = sorted(set(zip(batch.owners[vertices].tolist(), outputs.tolist())))
    regions = {cell: batch.region(cell) for cell, _ in pairs}
    peaks = [(output, peak_of_region(regions[cell], output)) for cell, output in pairs]
    wanted = wanted & ~irregular[:, None]
    return peaks + _peaks_at_vertices(batch, wanted) if wanted.any() else peaks


def _peaks_at_vertices(batch: Batch, wanted: Array) -> list[tuple[int, Peak]]:
    """All at once, which keeps a great many ties cheap."""
    vertices = np.flatnonzero(wanted.any(axis=1))
    points, (maps, denominator) = batch.exact_points(vertices)
    chart, peaks = batch.plan.chart, []
    for output in np.flatnonzero(wanted[vertices].any(axis=0)).tolist():
        own = np.flatnonzero(wanted[vertices, output])
        ties = own[_greatest((maps[output, own] * points[own]).sum(axis=1), points[own, 0])]
        lows, highs = _tie_break_bounds(batch, vertices[ties])
        for index in ties[highs >= lows.max()]:
            value = Fraction(maps[output, index] @ points[index], points[index, 0] * denominator)
            peaks.append((output, peak_at(chart, chart.to_parameters(points[index]), value)))
    return peaks


def _silent_at(batch: Batch, vertices: Array) -> Array:
    """The last stage whose ReLUs all give 0 at each vertex. Where it is the same, so are the outputs."""
    passing = passing_rows(batch.plan.stages, batch.sides)[batch.owners[vertices]]
    rows, decisions = batch.walls_at(vertices)
    units = np.abs(decisions) - 1
    falls_silent = (decisions > 0) & (batch.plan.candidate_ends[units] == 0)
    np.subtract.at(passing, (rows, batch.plan.program.layer_of[units]), falls_silent)
    passing[:, : len(batch.plan.chart.stages)] = 1
    return last_silent(passing)


def _greatest(tops: Integers, bottoms: Integers) -> Array:
    """Which of the fractions are greatest."""
    best = argmax(tops, bottoms)
    return tops * bottoms[best] == tops[best] * bottoms


def _tie_break_bounds(batch: Batch, vertices: Array) -> tuple[Array, Array]:
    points, radii = batch.points[vertices], batch.radii[vertices]
    with np.errstate(all="ignore"):
        tie_breaks = np.nan_to_num(points @ batch.plan.chart.tie_breaks / points[:, 0])
        errors = np.where(points[:, 0] > 2 * radii, 4 * points.shape[1] * radii / points[:, 0] ** 2, np.inf)
        return tie_breaks - errors, tie_breaks + errors


def beaten_on_dead_layers(batch: Batch, vertices: Array, dead_layers: Array) -> Array:
    """Those with the outputs of a place whose tie-break is greater. Raises the kernel's record of such."""
    if batch.plan.chart.is_open:
        return vertices[:0]
    silent, (lows, highs) = _silent_at(batch, vertices), _tie_break_bounds(batch, vertices)
    np.maximum.at(dead_layers, silent, lows)
    return vertices[(silent > 0) & (highs < dead_layers[silent])]


def value_bounds(batch: Batch) -> tuple[Array, Array]:
    """Lower and upper bounds, [vertex, output]. A direction has no lower bound, and −inf above if the output falls."""
    values, errors = batch.values()
    weight, radius = batch.points[:, :1], batch.radii[:, None]

    def upper_bound(top: Array) -> Array:
        quotient = top / np.where(top > 0, weight - radius, weight + radius)
        quotient += 4 * ROUNDOFF * np.abs(quotient) + TINY
        return np.where((weight > 2 * radius) & ~np.isnan(quotient), quotient, np.inf)

    with np.errstate(all="ignore"):
        lows, highs = -upper_bound(errors - values), upper_bound(errors + values)
        highs[batch.at_infinity[:, None] & (values + errors < 0)] = -np.inf
    return lows, highs
