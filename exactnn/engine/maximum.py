"""The exact suprema of a network's outputs on a domain of few dimensions."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from exactnn.engine.cells import Batch, Listing, strata
from exactnn.engine.chart import Chart
from exactnn.engine.goals import GoalSearch, excess_of, root_tasks
from exactnn.engine.kernel.state import ROUNDOFF, SAFETY, TINY, Array, Goals
from exactnn.engine.lowering import lower
from exactnn.engine.plan import Plan
from exactnn.engine.planning import charts
from exactnn.engine.region import Region
from exactnn.engine.tasks import spread
from exactnn.exact.polytope import Domain, Point
from exactnn.exact.quantity import Extended, Quantity
from exactnn.exact.rational import exact_text, float_below, parse_number
from exactnn.job import Job
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps, rectified


class _Peak(NamedTuple):
    """The best so far. Peaks compare by value, then attainment, then place, so no order of work shows."""

    value: Extended
    attained: bool = False
    tilt: Fraction = Fraction(0)
    at: Point = ()
    ray: Point = ()


_FEW = 8  # vertices, below which their regions are examined one by one

Peaks = tuple[_Peak, ...]
_NONE = _Peak(-math.inf)


def maxima(network: Network, domain: Domain, job: Job, jointly: bool = False) -> list[Quantity]:
    """The supremum of each output; or, `jointly`, the one over all outputs.

    Out of time, a supremum that is not known by then is an enclosure, with `exact` None.
    """
    jumps = has_jumps(network)
    network = network if jumps else rectified(network)
    fold = _Maxima([Plan(chart, lower(network)) for chart in charts(domain, job)], network.outputs, jointly)
    peaks = (_NONE,) * (1 if jointly else network.outputs)
    if jumps:
        for region in (region for plan in fold.plans for region in strata(network, plan, job)):
            peaks = fold.improved(peaks, region, range(network.outputs))
        return [_quantity(peak, None) for peak in peaks]
    peaks, unfinished = spread(
        fold, _seeded(peaks, network, fold.plans[0].chart), root_tasks(len(fold.plans)), job
    )
    return [_quantity(peak, max(map(excess_of, unfinished), default=None)) for peak in peaks]


def _quantity(peak: _Peak, excess: float | None) -> Quantity:
    place: dict[str, Any] = {"at": peak.at or None, "attained": peak.attained, "ray": peak.ray or None}
    if excess is None or peak.value == math.inf:
        return Quantity.of(peak.value, **place)
    known = isinstance(peak.value, Fraction) and excess * SAFETY < math.inf
    upper = peak.value + Fraction(excess * SAFETY) if known else math.inf
    return Quantity(None, peak.value, upper, at=place["at"])


class _Maxima(GoalSearch[Peaks]):
    """Goal k is to reach the best value of output k so far, so that ties are seen."""

    def __init__(self, plans: Sequence[Plan], outputs: int, jointly: bool) -> None:
        super().__init__(plans, [[[output] for output in range(outputs)]] * len(plans))
        self.peak_of = [0] * outputs if jointly else list(range(outputs))

    def equipped(self, goals: Goals, plan: Plan) -> Goals:
        tilts = np.append(0.0, _tilt_factors(plan.chart))
        return goals._replace(plateaus=np.full(len(plan.stages), -np.inf), tilts=tilts)

    def prepare(self, goals: Goals, total: Peaks) -> None:
        goals.thresholds[:] = self._floors(total)

    def _floors(self, peaks: Peaks) -> Array:
        values = [float_below(p.value) if isinstance(p.value, Fraction) else p.value for p in peaks]
        return np.array(values)[self.peak_of]

    def examine(self, walk: Listing, part: int, batch: Batch | None, total: Peaks) -> Peaks:
        if batch is None:
            return total
        region = cache(batch.region)
        for output, highs in enumerate(_upper_bounds(batch).T):
            # The best vertex first, since it usually puts all others out of the running.
            first = batch.owners[highs.argmax()]
            if highs.max() >= self._floors(total)[output] < math.inf:
                total = self.improved(total, region(first), [output])
                rivals = np.flatnonzero((highs >= self._floors(total)[output]) & (batch.owners != first))
                for cell in _contenders(batch, rivals, output):
                    total = self.improved(total, region(cell), [output])
        return total

    def improved(self, peaks: Peaks, region: Region, outputs: Sequence[int]) -> Peaks:
        better = list(peaks)
        for output in outputs:
            better[self.peak_of[output]] = max(better[self.peak_of[output]], _peak(region, output))
        return tuple(better)

    def merged(self, total: Peaks, part: Peaks) -> Peaks:
        return tuple(map(max, total, part))

    def is_settled(self, total: Peaks) -> bool:
        return all(peak.value == math.inf for peak in total)

    def progress(self, total: Peaks) -> str:
        return "Searching the cells"

    def identity(self) -> Iterator[object]:
        yield from super().identity()
        yield self.peak_of

    def to_saved(self, total: Peaks) -> Any:
        return [
            [p.value > 0 if isinstance(p.value, float) else exact_text(p.value), p.attained]
            + [list(map(exact_text, point)) for point in ((p.tilt,), p.at, p.ray)]
            for p in total
        ]

    def from_saved(self, saved: Any) -> Peaks:
        def value(text: str | bool) -> Extended:
            return parse_number(text) if isinstance(text, str) else math.inf if text else -math.inf

        return tuple(
            _Peak(
                value(text),
                attained,
                parse_number(tilt),
                tuple(map(parse_number, at)),
                tuple(map(parse_number, ray)),
            )
            for text, attained, [tilt], at, ray in saved
        )


def _peak(region: Region, output: int) -> _Peak:
    """The supremum of one output on one region."""
    to_inputs = region.domain.to_inputs
    if direction := region.rising_direction(output):
        return _Peak(
            math.inf, False, Fraction(0), to_inputs(region.inner_point()), to_inputs(direction, True)
        )
    value, face = region.highest_face(output)
    corners = [region.generator(index) for index in face if index < region.vertex_count]
    reached = [point for point in corners if region.includes(point)]
    if not reached and region.includes(inner := region.inner_point(face)):
        reached = [inner]
    tilt, place = max((_tilt(region.chart, point), point) for point in reached or corners)
    return _Peak(value, bool(reached), tilt, to_inputs(place))


def _seeded(peaks: Peaks, network: Network, chart: Chart) -> Peaks:
    """With the values at the centre of a box, so that the first cells have something to be measured against."""
    ends = [(low, high) for low, high in chart.polytope.bounds if low is not None and high is not None]
    centre = tuple((low + high) / 2 for low, high in ends)
    if len(centre) < chart.polytope.dimension or not chart.polytope.contains(centre):
        return peaks
    point = chart.polytope.to_inputs(centre)
    found = [_Peak(value, True, _tilt(chart, centre), point) for value in network(point)]
    return tuple(found) if len(found) == len(peaks) else (max(found),)


def _tilt(chart: Chart, parameters: Point) -> Fraction:
    """Breaks ties between places. It is linear, with factors that no ordinary wall is parallel to."""
    coordinates = zip(chart.free, chart.centres, chart.scales, _tilt_factors(chart))
    return sum(
        ((parameters[k] - centre) / scale * Fraction(factor) for k, centre, scale, factor in coordinates),
        Fraction(0),
    )


def _tilt_factors(chart: Chart) -> Array:
    return -1 / (np.arange(chart.dimension) + math.e)


def _upper_bounds(batch: Batch) -> Array:
    """[vertex, output]. A direction has −inf if the output surely falls along it, and otherwise inf."""
    values, errors = batch.values()
    weight, radius = batch.points[:, :1], batch.radii[:, None]
    with np.errstate(all="ignore"):
        top = values + errors
        highs = top / np.where(top > 0, weight - radius, weight + radius)
        highs += 4 * ROUNDOFF * np.abs(highs) + TINY
        highs = np.where((weight > 2 * radius) & ~np.isnan(highs), highs, np.inf)
    highs[batch.at_infinity[:, None] & (top < 0)] = -np.inf
    return highs


def _contenders(batch: Batch, vertices: Array, output: int) -> Array:
    """The cells of these vertices that may hold the peak among them. This keeps a great many ties cheap."""
    is_open = any(constraint.strict for constraint in batch.plan.chart.constraints)
    if len(vertices) < _FEW or is_open or batch.at_infinity[vertices].any():
        return np.unique(batch.owners[vertices])
    cells, owner = np.unique(batch.owners[vertices], return_inverse=True)
    maps = batch.exact_maps(cells).numerators[output][owner]
    tops, bottoms = maps[:, 0].copy(), np.ones(len(maps), object)
    if len(sloped := np.flatnonzero((maps[:, 1:] != 0).any(axis=1))):
        points = batch.exact_points(vertices[sloped])
        tops[sloped], bottoms[sloped] = (maps[sloped] * points).sum(axis=1), points[:, 0]
    best = 0
    while len(higher := np.flatnonzero(tops * bottoms[best] > tops[best] * bottoms)):
        best = higher[len(higher) // 2]
    ties = vertices[tops * bottoms[best] == tops[best] * bottoms]
    points, radii = batch.points[ties], batch.radii[ties]
    with np.errstate(all="ignore"):
        tilts = points[:, 1:] @ _tilt_factors(batch.plan.chart) / points[:, 0]
        errors = np.where(points[:, 0] > 2 * radii, 4 * points.shape[1] * radii / points[:, 0] ** 2, np.inf)
        return np.unique(batch.owners[ties[~(tilts + errors < (tilts - errors).max())]])
