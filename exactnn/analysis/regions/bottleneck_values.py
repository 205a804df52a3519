"""Suprema, slopes and integrals without listing, along the links of `bottlenecks.py`."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, partial
from operator import itemgetter, mul, sub
from typing import NamedTuple, cast

from exactnn.analysis.regions.bottlenecks import (
    Part,
    Span,
    cells_on,
    image_of,
    links_of,
    mapped,
    value_on_line,
    values_by_interval,
)
from exactnn.engine import Chart, Plan, Region, cells, charts, plans
from exactnn.expressions.combining import largest_of
from exactnn.expressions.quantity import Extended, Quantity
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.interval import Interval
from exactnn.geometry.polytope import Domain, Point, Polytope
from exactnn.network.graph import Network
from exactnn.runtime.job import Job

_ZERO, _ONE = Fraction(0), Fraction(1)


class _Arc(NamedTuple):
    """slope · t + intercept on an interval. In the first link, t stands for the input start + t · way."""

    span: Interval
    slope: Fraction
    intercept: Fraction
    start: Point = ()
    way: Point = ()

    @property
    def image(self) -> Interval:
        if not self.slope:
            return Interval.closed(self.intercept, self.intercept)
        flags = self.span[2:] if self.slope > 0 else self.span[:1:-1]
        return Interval(*mapped(self._ends, self.slope, self.intercept), *flags)

    @property
    def inner(self) -> Fraction:
        low, high = self._ends
        if isinstance(low, Fraction):
            return (low + high) / 2 if isinstance(high, Fraction) else low + 1
        return high - 1 if isinstance(high, Fraction) else _ZERO

    @property
    def _ends(self) -> Span:
        return cast(Span, self.span[:2])


def maxima(network: Network, domain: Domain, job: Job, jointly: bool) -> list[Quantity]:
    """The supremum of each output; or, `jointly`, the one over all outputs."""
    by_part = [list(maxima_on(network, chart, job.aside())) for chart in charts(domain, job)]
    peaks = [largest_of(own) for own in zip(*by_part)]
    return [largest_of(peaks)] if jointly else peaks


def maxima_on(network: Network, chart: Chart, job: Job) -> Iterator[Quantity]:
    """A continuous link maps an interval onto an interval, so only one arrives at each."""
    first, *later = links_of(network)
    both = Plan.of(first[[0, 0]] * [1, -1], chart)
    levels = [[_arc(region, side) for region in cells(both, job) for side in (0, 1)]]
    listed = cache(partial(cells_on, job=job))
    for link in later:
        job.check_time()
        images = [arc.image for arc in levels[-1]]
        low, lacks_low = min((image.low, not image.has_low) for image in images)
        high, has_high = max((image.high, image.has_high) for image in images)
        span = Interval(low, high, not lacks_low, has_high)
        own = [(Interval.closed(cell.low, cell.high) & span, cell) for cell in listed(link, (low, high))]
        arcs = [[_Arc(part, c.slope[k], c.intercept[k]) for part, c in own] for k in range(link.outputs)]
        levels.append(arcs[0])
    for last in arcs:
        yield _peak([*levels[:-1], last])


def _arc(region: Region, side: int) -> _Arc:
    """From inside a region to where its output `side` is greatest."""
    inner, span = region.inner_point(), Interval.closed(0)
    if (way := region.rising_direction(side)) is None:
        end = region.inner_point(region.highest_face(side)[1])
        way = tuple(map(sub, end, inner))
        span = Interval(_ZERO, _ONE, True, region.includes(end))
    slope, to_inputs = sum(map(mul, region.map.weights[0], way), _ZERO), region.domain.to_inputs
    return _Arc(span, slope, region.map(inner)[0], to_inputs(inner), to_inputs(way, direction=True))


def _peak(levels: list[list[_Arc]]) -> Quantity:
    """The greatest value of the last link, traced back to an input; or to a ray, if `sign` is not 0."""
    top, attained = max((arc.image.high, arc.image.has_high) for arc in levels[-1])
    value, sign = (top, 0) if isinstance(top, Fraction) else (_ZERO, 1)
    for arcs in reversed(levels):
        if sign:
            arc = next(arc for arc in arcs if sign * math.inf in arc.image[:2])
        else:
            arc = max(arcs, key=lambda arc: (arc.image.holds(value), value in arc.image[:2]))
        value = (value - arc.intercept) / arc.slope if arc.slope else arc.inner
        if sign:
            value, sign = value if arc.span.holds(value) else arc.inner, sign if arc.slope > 0 else -sign
    at = tuple(x + value * step for x, step in zip(arc.start, arc.way))
    return Quantity.of(top, at=at, attained=attained, ray=arc.way if sign else None)


class _Slope(NamedTuple):
    """The later links are steepest, to this `power`, on the interval `span` of their input."""

    power: Fraction
    output: int
    span: Span


def steepest(
    network: Network, heads: list[tuple[Fraction, Region]], exponent: int, jointly: bool, job: Job
) -> tuple[Fraction, int, Region]:
    """The greatest slope to the `exponent`, from that of the first link on each of its regions."""

    def step(parts: list[Part], later: Sequence[Network], rest: dict[Span, _Slope]) -> _Slope:
        found = []
        for cell, span, image in parts:
            powers = [abs(slope) ** exponent for slope in cell.slope]
            if later and image:
                power, output, within = rest[image]
                back = mapped(within, 1 / cell.slope[0], -cell.intercept[0] / cell.slope[0])
                found.append(_Slope(powers[0] * power, output, back))
            else:
                power = sum(powers, _ZERO) if jointly else max(powers)
                found.append(_Slope(power, powers.index(max(powers)), span))
        return max(found, key=itemgetter(0))

    images = [image_of(region) for _, region in heads]
    rest = values_by_interval(
        links_of(network)[1:], {span for span in images if span[0] < span[1]}, step, job
    )
    flat = _Slope(_ZERO, 0, (-math.inf, math.inf))
    pairs = [(own, region, rest.get(span, flat)) for (own, region), span in zip(heads, images)]
    own, region, best = max(pairs, key=lambda pair: pair[0] * pair[2].power)
    return own * best.power, best.output, _region_within(network, region, best.span, job)


def steepest_on_line(network: Network, chart: Chart, job: Job) -> Quantity:
    """The largest |derivative| of an output, in the free parameter of a chart of one dimension."""
    [free], first = chart.free, Plan.of(links_of(network)[0], chart)
    heads = [(abs(region.map.weights[0][free]), region) for region in cells(first, job)]
    slope, _, region = steepest(network, heads, 1, False, job)
    return Quantity.of(slope, at=region.domain.to_inputs(region.inner_point()), attained=True)


def _region_within(network: Network, head: Region, span: Span, job: Job) -> Region:
    """The network's one region in that of its first link, where that link has these values."""
    [weights], [bias], whole = *head.map, head.domain
    walls = [
        Inequality.of({k: sign * w for k, w in enumerate(weights)}, sign * (bias - end))
        for sign, end in zip((1, -1), span)
        if isinstance(end, Fraction)
    ]
    part = Polytope(whole.dimension, (*whole.constraints, *head.walls, *walls), whole.corners)
    return next(cells(plans(network, Domain((part,)), job)[0], job))


def integrals(network: Network, chart: Chart, power: int, job: Job) -> list[Extended]:
    """∫ |output|^power for each output, along a chart of one dimension."""

    def step(parts: list[Part], later: Sequence[Network], rest: dict[Span, list[Extended]]) -> list[Extended]:
        terms = []
        for cell, span, image in parts:
            job.check_time()
            if not later:
                terms.append([_integral(*line, span, power) for line in zip(cell.slope, cell.intercept)])
            elif image:
                terms.append([v / abs(cell.slope[0]) if v != math.inf else v for v in rest[image]])
            else:
                terms.append([_integral(_ZERO, v, span, power) for v in values(len(later), cell.intercept)])
        return [math.inf if math.inf in own else sum(own) for own in zip(*terms)]

    def values(remaining: int, point: Point) -> Point:
        """Of the last so many links. Orbits that meet share the rest of their way."""
        path = []
        while remaining and (remaining, point) not in known:
            path.append((remaining, point))
            remaining, point = remaining - 1, links[-remaining](point)
        point = known.get((remaining, point), point)
        known.update(dict.fromkeys(path, point))
        return point

    links, known = links_of(network), dict[tuple[int, Point], Point]()
    return value_on_line(network, chart, step, job.aside())


def _integral(slope: Fraction, intercept: Fraction, span: Span, power: int) -> Extended:
    """Of |slope · t + intercept|^power. An antiderivative of |y|^p is y · |y|^p / (p + 1)."""
    low, high = span
    if not (isinstance(low, Fraction) and isinstance(high, Fraction)):
        return math.inf if slope or intercept else _ZERO
    if not slope:
        return (high - low) * abs(intercept) ** power
    first, last = (slope * t + intercept for t in (low, high))
    return (last * abs(last) ** power - first * abs(first) ** power) / (slope * (power + 1))
