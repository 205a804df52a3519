"""The exact suprema of a network's outputs on a domain of few dimensions."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from exactnn.engine.enumeration.cells import Batch, strata
from exactnn.engine.enumeration.planning import plans
from exactnn.engine.enumeration.region import Region
from exactnn.engine.kernel.state import MAXIMISE, Goals
from exactnn.engine.lowering.chart import Chart
from exactnn.engine.lowering.plan import Plan
from exactnn.engine.search.best_first import BestFirstSearch, SearchWalk, excess_of, root_tasks
from exactnn.engine.search.rewriting import folded, keeps_maxima
from exactnn.engine.search.vertex_maxima import (
    NO_PEAK,
    Peak,
    beaten_on_dead_layers,
    peak_at,
    peak_of_region,
    peaks_among,
    value_bounds,
)
from exactnn.errors import OutOfTime
from exactnn.expressions.quantity import Extended, Quantity
from exactnn.geometry.polytope import Domain
from exactnn.network.duplicate_units import without_duplicate_units
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps, rectified
from exactnn.numbers.floats import SAFETY, Array
from exactnn.numbers.rational import float_below, parse_number, to_fraction
from exactnn.numbers.text import exact_text
from exactnn.parallel.reduction import run_in_parallel
from exactnn.runtime.job import Job

_MAX_WAITING = 16  # batches whose exact values are put off, in the hope that floats will outdo them


class _Best(NamedTuple):
    """Within a slice, `floors` are values that balls show to be reached, and `waiting` has what may reach them."""

    peaks: tuple[Peak, ...]
    floors: Array = np.zeros(0)
    waiting: tuple[tuple[Batch, Array], ...] = ()  # with upper bounds, [vertex, output]


def maxima(network: Network, domain: Domain, job: Job, jointly: bool = False) -> list[Quantity]:
    """The supremum of each output; or, `jointly`, the one over all outputs.

    Out of time, a supremum that is not known by then is an enclosure, with `exact` None.
    """
    if has_jumps(network):
        regions = (region for plan in plans(network, domain, job) for region in strata(plan, job))
        return maxima_among(regions, network.outputs, jointly)
    if not keeps_maxima(network, job):
        network = without_duplicate_units(rectified(folded(network, job) or network))
    reduction = _Maxima(plans(network, domain, job), network.outputs, jointly)
    peaks = (NO_PEAK,) * (1 if jointly else network.outputs)
    peaks = _improved(peaks, _at_centre(network, reduction.plans[0].chart))
    best, unfinished = run_in_parallel(reduction, _Best(peaks), root_tasks(len(reduction.plans)), job)
    return [_quantity(peak, max(map(excess_of, unfinished), default=None)) for peak in best.peaks]


def maxima_among(regions: Iterable[Region], outputs: int, jointly: bool = False) -> list[Quantity]:
    """As `maxima`, by looking at each of these regions."""
    peaks = (NO_PEAK,) * (1 if jointly else outputs)
    try:
        for region in regions:
            peaks = _improved(peaks, ((output, peak_of_region(region, output)) for output in range(outputs)))
    except OutOfTime:
        return [_quantity(peak, math.inf) for peak in peaks]
    return [_quantity(peak, None) for peak in peaks]


def _improved(peaks: tuple[Peak, ...], found: Iterable[tuple[int, Peak]]) -> tuple[Peak, ...]:
    """With the peaks that were found for some outputs. A single peak stands for all outputs."""
    better = list(peaks)
    for output, peak in found:
        better[output % len(peaks)] = max(better[output % len(peaks)], peak)
    return tuple(better)


def _at_centre(network: Network, chart: Chart) -> Iterable[tuple[int, Peak]]:
    """The values at the centre of a box, so that the first cells have something to be measured against."""
    ends = [(low, high) for low, high in chart.polytope.bounds if low is not None and high is not None]
    centre = tuple((low + high) / 2 for low, high in ends)
    if len(centre) < chart.polytope.dimension or not chart.polytope.contains(centre):
        return ()
    return enumerate(peak_at(chart, centre, value) for value in network(chart.polytope.to_inputs(centre)))


def _quantity(peak: Peak, excess: float | None) -> Quantity:
    at, ray = peak.place or ((), ())
    if excess is None or peak.value == math.inf:
        return Quantity.of(peak.value, at=at, attained=peak.attained, ray=ray or None)
    if not isinstance(peak.value, Fraction):
        return Quantity(None, -math.inf, math.inf)
    upper = peak.value + Fraction(excess * SAFETY) if excess * SAFETY < math.inf else math.inf
    return Quantity(None, peak.value, upper, at or None)


class _Maxima(BestFirstSearch[_Best]):
    """Goal k is to reach the best value of output k so far, so that ties are seen."""

    name = "_Maxima"

    def __init__(self, plans: Sequence[Plan], outputs: int, jointly: bool) -> None:
        super().__init__(plans, [[[output] for output in range(outputs)]] * len(plans), MAXIMISE)
        self.peak_of = [0] * outputs if jointly else list(range(outputs))

    def fresh(self, known: _Best) -> _Best:
        values = [float_below(p.value) if isinstance(p.value, Fraction) else p.value for p in known.peaks]
        return _Best(known.peaks, np.array(values)[self.peak_of])

    def prepare(self, goals: Goals, total: _Best) -> None:
        goals.thresholds[:] = total.floors

    def examine(self, walk: SearchWalk, part: int, batch: Batch | None, total: _Best) -> _Best:
        if batch is None:
            return total
        lows, highs = value_bounds(batch)
        floors = np.maximum(total.floors, lows.max(axis=0 if len(total.peaks) > 1 else None))
        rivals = np.flatnonzero(_reaches(highs, floors).any(axis=1))
        highs[beaten_on_dead_layers(batch, rivals, walk.goals.dead_layers)] = -np.inf
        waiting = tuple(
            (b, tops) for b, tops in (*total.waiting, (batch, highs)) if _reaches(tops, floors).any()
        )
        total = _Best(total.peaks, floors, waiting)
        is_urgent = (_reaches(highs, floors) & (highs == np.inf)).any()
        if is_urgent or len(waiting) > _MAX_WAITING:
            return self.fresh(self.concluded(total))
        return total

    def concluded(self, total: _Best) -> _Best:
        found = (
            peak for batch, tops in total.waiting for peak in peaks_among(batch, _reaches(tops, total.floors))
        )
        return _Best(_improved(total.peaks, found))

    def merged(self, total: _Best, part: _Best) -> _Best:
        return _Best(tuple(map(max, total.peaks, part.peaks)))

    def is_settled(self, total: _Best) -> bool:
        return all(peak.value == math.inf for peak in total.peaks)

    def progress(self, total: _Best) -> str:
        return "Searching the cells"

    def identity(self) -> Iterator[object]:
        yield from super().identity()
        yield self.peak_of

    def to_saved(self, total: _Best) -> Any:
        def saved(peak: Peak) -> list[Any]:
            value = exact_text(peak.value) if isinstance(peak.value, Fraction) else str(peak.value)
            points = (to_fraction(peak.tie_break),), *(peak.place or ())
            return [value, peak.attained, *(list(map(exact_text, point)) for point in points)]

        return [saved(peak) for peak in total.peaks]

    def from_saved(self, saved: Any) -> _Best:
        def peak(text: str, attained: bool, *points: list[str]) -> Peak:
            value: Extended = float(text) if text.endswith("inf") else parse_number(text)
            [tie_break], at, ray = (tuple(map(parse_number, point)) for point in points)
            return Peak(value, attained, tie_break, (at, ray))

        return _Best(tuple(peak(*fields) for fields in saved))


def _reaches(highs: Array, floors: Array) -> Array:
    return (highs >= floors) & (highs > -np.inf) & (floors < np.inf)
