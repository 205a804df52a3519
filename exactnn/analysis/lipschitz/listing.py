"""The steepest region in few inputs, among all cells or through the network's bottlenecks."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple, cast

import numpy as np

from exactnn.analysis.discontinuities import borders, spanning_points
from exactnn.analysis.lipschitz.dual_norms import InducedNorm, float_under, induced_norm
from exactnn.analysis.regions import bottleneck_values, bottlenecks
from exactnn.engine import Batch, FloatBalls, FloatFilter, Plan, Region, batches, candidates, cells
from exactnn.geometry.polytope import Point
from exactnn.network.graph import Network
from exactnn.numbers.algebraic import Real
from exactnn.numbers.floats import Array
from exactnn.runtime.job import Job

_EXACT_AT_ONCE = 4_096  # cells times outputs


class Steepest(NamedTuple):
    power: Real  # the slope, or its square in the 2-norm
    output: int | None  # None where the outputs count together
    point: Point  # an input inside the region, or at a jump on its boundary
    region: Region | None = None


def _at(power: Real, output: int | None, region: Region, place: Point | None = None) -> Steepest:
    return Steepest(power, output, region.domain.to_inputs(place or region.inner_point()), region)


def steeper_regions(network: Network, plan: Plan, norm: str, jointly: bool, job: Job) -> Iterator[Steepest]:
    """Ever steeper regions."""
    for region, border in borders(network, plan, job):
        for point in _inside(border):
            for output, (limit, value) in enumerate(zip(region.map(point), border.map(point))):
                if limit != value:
                    yield _at(math.inf, output, region, point)
                    return
    if not plan.chart.dimension:
        [region] = cells(plan, job)
        yield _at(Fraction(0), None if jointly else 0, region)
    elif bottlenecks.links_of(network):
        job.refuse_checkpoint()
        yield _through_bottlenecks(network, plan, norm, jointly, job.aside())
    else:
        yield from _among_cells(network, plan, norm, jointly, job)


def _among_cells(network: Network, plan: Plan, norm: str, jointly: bool, job: Job) -> Iterator[Steepest]:
    induced, best, floor = induced_norm(plan.chart, norm, jointly, job), cast(Real, Fraction(-1)), -math.inf
    most = max(1, _EXACT_AT_ONCE // network.outputs)
    for _, held in candidates(_SlopeFilter(plan, induced), job):
        for batch, chosen, uppers in sorted(held, key=lambda entry: -entry.uppers.max()):
            # The most promising cells come first and in small groups, since their values may rule out the rest.
            waiting, size = np.argsort(-uppers, kind="stable"), 1
            while len(waiting := waiting[uppers[waiting] >= floor]):
                some, waiting, size = chosen[waiting[:size]], waiting[size:], min(8 * size, most)
                power, output, index = induced.steepest(batch.exact_maps(some))
                if power > best:
                    best, floor, region = (
                        power,
                        float_under(power, induced.float_power),
                        batch.region(some[index]),
                    )
                    yield _at(power, None if jointly else output, region)
                job.check_time()


def _through_bottlenecks(network: Network, plan: Plan, norm: str, jointly: bool, job: Job) -> Steepest:
    """The Jacobian is the column of slopes of the later links times the first one's gradient: norms multiply."""
    induced, heads = induced_norm(plan.chart, norm, False, job), []
    for batch in batches(Plan.of(bottlenecks.links_of(network)[0], plan.chart), job):
        for index in range(len(batch)):
            job.check_time()
            power = induced.steepest(batch.exact_maps(np.array([index])))[0]
            heads.append((cast(Fraction, power), batch.region(index)))
    power, output, region = bottleneck_values.steepest(network, heads, induced.power, jointly, job)
    return _at(power, None if jointly else output, region)


def _inside(region: Region) -> Iterator[Point]:
    """Points of the relative interior whose affine hull is the region's."""
    inner, *others = spanning_points(region)
    yield inner
    yield from (tuple((x + y) / 2 for x, y in zip(inner, other)) for other in others)


class _SlopeFilter(FloatFilter):
    def __init__(self, plan: Plan, norm: InducedNorm) -> None:
        super().__init__(plan)
        self.norm = norm

    def bounds(self, batch: Batch, reached: float) -> tuple[float, Array]:
        axes = range(1, batch.maps.shape[2])
        lows, highs = self.norm.bounds([FloatBalls(batch.maps[:, :, k], batch.map_errors) for k in axes])
        return lows.best_lower(reached), highs.upper.max(axis=1)
