"""Rule out, by the engine's float balls, the cells on a line that cannot hold the largest error."""

import heapq
import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain

import numpy as np
from flint import arb

from exactnn.analysis.function import plan_along
from exactnn.engine.cells import Batch
from exactnn.engine.line import Intervals, exact_intervals, ordered_batches
from exactnn.engine.region import Region
from exactnn.exact.balls import Undefined, ball, precision
from exactnn.exact.interval import Interval, Partition
from exactnn.exact.line import Line
from exactnn.exact.matrix import Floats
from exactnn.exact.span import Span
from exactnn.job import Job
from exactnn.network.graph import Network

_BITS = 64
_SPLITS = 48  # of one batch
_TRIAL_SPLITS = 6  # if so many rule out nothing, the network follows the target too closely
_CELLS_PER_REGION = 16  # a whole batch is made exact this much more cheaply, per cell, than a single cell
_MAX_WAITING = 6  # batches

_Block = tuple[arb, int, int]  # an upper bound for the cells from one index up to another


def contending_cells(
    network: Network, negated_target: Partition[Span], signs: tuple[int, ...], line: Line, job: Job
) -> Iterator[Intervals]:
    """Cells of a continuous network, among which are all that reach the largest sign · (network − target)."""
    screen = _Screen(negated_target, signs)
    waiting: list[tuple[Batch, list[_Block]]] = []  # later batches may still rule these out
    for batch in ordered_batches(network, plan_along(network, line, job), job):
        with precision(_BITS):
            waiting.append((batch, screen.blocks(batch)))
        waiting = [(held, blocks) for held, blocks in waiting if screen.survivors(blocks)]
        if len(waiting) > _MAX_WAITING:
            yield from _exactly(*waiting.pop(0), screen, job)
    for batch, blocks in waiting:
        yield from _exactly(batch, blocks, screen, job)


def _exactly(batch: Batch, blocks: list[_Block], screen: "_Screen", job: Job) -> Iterator[Intervals]:
    survivors = screen.survivors(blocks)
    if sum(map(len, survivors)) * _CELLS_PER_REGION > len(batch):
        job.check_time()
        yield exact_intervals(batch)
        return
    for cell in chain(*survivors):
        job.check_time()
        yield _as_intervals(batch.region(cell))


class _Screen:
    def __init__(self, negated_target: Partition[Span], signs: tuple[int, ...]) -> None:
        self.target, self.signs = negated_target, signs
        self.reached = arb.neg_inf()  # a lower bound on the supremum

    def survivors(self, blocks: list[_Block]) -> list[range]:
        return [range(first, stop) for bound, first, stop in blocks if not bound < self.reached]

    def blocks(self, batch: Batch) -> list[_Block]:
        """Runs of cells that may exceed what is reached, each with its upper bound."""
        places, values = _vertex_bounds(batch)
        chart = batch.plan.chart
        [centre], [scale] = chart.centres, chart.scales

        def entry(first: int, stop: int) -> tuple[arb, int, int]:
            vertices = slice(batch.starts[first], batch.starts[stop])
            low, high = places[0, vertices].min(), places[1, vertices].max()
            if not np.isfinite([low, high]).all() or not np.isfinite(values[:, vertices]).all():
                return arb.neg_inf(), first, stop
            window = Interval(centre + scale * Fraction(low), centre + scale * Fraction(high), True, True)
            return -self._bound(window, values[:, vertices]), first, stop

        heap, single = [entry(0, len(batch))], []
        for done in range(_SPLITS):
            if done == _TRIAL_SPLITS and not any(-bound < self.reached for bound, _, _ in heap):
                break
            while heap and heap[0][2] - heap[0][1] == 1:
                single.append(heapq.heappop(heap))
            if not heap or -heap[0][0] < self.reached:
                break
            _, first, stop = heapq.heappop(heap)
            heapq.heappush(heap, entry(first, (first + stop) // 2))
            heapq.heappush(heap, entry((first + stop) // 2, stop))
        return [(-bound, first, stop) for bound, first, stop in single + heap if not -bound < self.reached]

    def _bound(self, window: Interval, values: Floats) -> arb:
        """An upper bound for cells within the window, whose vertices have values within these bounds."""
        try:
            ranges = [span.range_on(part.low, part.high) for part, span in self.target.meeting(window)]
        except Undefined:
            return arb.pos_inf()
        bound = arb.neg_inf() if ranges else arb.pos_inf()
        for sign in self.signs if ranges else ():
            inner, outer = (float((sign * side).max()) for side in values[::sign])
            self.reached = max(self.reached, min((sign * part + ball(inner)).lower() for part in ranges))
            bound = max(bound, *((sign * part + ball(outer)).upper() for part in ranges))
        return bound


def _vertex_bounds(batch: Batch) -> tuple[Floats, Floats]:
    """[lower or upper, vertex] for the coordinate u and for the output. NaN where there are none."""
    values, errors = batch.values()
    weights = _outwards(batch.points[:, 0] - batch.radii, batch.points[:, 0] + batch.radii)
    weights[:, ~(weights[0] > 0)] = math.nan

    def quotients(middles: Floats, radii: Floats) -> Floats:
        with np.errstate(all="ignore"):
            corners = _outwards(middles - radii, middles + radii)[:, None] / weights
            return _outwards(corners.min(axis=(0, 1)), corners.max(axis=(0, 1)))

    return quotients(batch.points[:, 1], batch.radii), quotients(values[:, 0], errors[:, 0])


def _outwards(lower: Floats, upper: Floats) -> Floats:
    """Bounds that were each rounded once."""
    return np.array([np.nextafter(lower, -math.inf), np.nextafter(upper, math.inf)])


def _as_intervals(region: Region) -> Intervals:
    ends = [t.as_integer_ratio() for (t,) in sorted(region.vertices)] if not region.lines else []
    directions = [t for (t,) in region.rays] + [sign for _ in region.lines for sign in (-1, 1)]
    ends = [(-1, 0) for t in directions if t < 0] + ends + [(1, 0) for t in directions if t > 0]
    [[slope]], [intercept] = region.map
    common = math.lcm(slope.denominator, intercept.denominator)
    slopes, intercepts = (np.array([[int(value * common)]], object) for value in (slope, intercept))
    tops, bottoms = np.array(ends, object).T
    return Intervals(tops, bottoms, slopes, intercepts, common)
