"""The fewest affine pieces that stay in a tube around a function, and the triples that force them.

Each link goes as far as it can, after Imai and Iri (1986). docs/reference/functions.md has the arguments.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from flint import arb, fmpq

from exactnn.analysis.lower_bounds.line_profiles import Curve, Polyline, lower_end, middle, power_of_two
from exactnn.runtime.job import Job

Local = Any  # a number in a frame: a float along a curve, an fmpq along a polyline
Triple = tuple[fmpq, fmpq, fmpq]

MAX_WITNESSES = 2**21  # a search stops here, with a bound that is true but may be weak
_MARGIN = 1 + fmpq(1, 2**40)  # so that enclosures confirm what floats have found
_COARSEST_BITS = 9  # a curve is sampled at least 2^9 times
_REFINEMENTS = 24
_HUGE = 1e100


@dataclass(frozen=True)
class Tube:
    """The points within `error` of a function f, or within error · |f|."""

    curve: Polyline | Curve
    error: fmpq
    relative: bool = False

    def forced(self, triple: Triple) -> fmpq:
        """No affine function has less than this error at all three points."""
        return abs(self.bend(triple))

    def bend(self, triple: Triple) -> fmpq:
        """The same, but negative if the middle point lies below the chord."""
        (a, b, c), (first, second, third) = triple, map(self.curve.certain, triple)
        share = (b - a) / (c - a)
        room = abs(second) + abs(first) * (1 - share) + abs(third) * share if self.relative else 2
        gap = (second - first - (third - first) * share) / room
        return lower_end(abs(gap)) * (1 if gap > 0 else -1)


class Sample(NamedTuple):
    """`sides` are the tube's floor and minus its ceiling; one is None where it does not bind."""

    t: Local
    sides: tuple[Local, Local]
    x: fmpq
    value: fmpq | arb


class _Frame:
    """Coordinates in which floats resolve the tube, however thin: it starts at 0, level, with the radius 1."""

    def __init__(self, tube: Tube, x: fmpq, value: fmpq | arb, step: fmpq) -> None:
        self.tube, self.origin, self.unit = tube, fmpq(0), fmpq(1)
        self.height, self.rise, self.scale = fmpq(0), fmpq(0), fmpq(1)
        if not tube.curve.is_linear:
            self.origin, self.unit, self.height = x, step, middle(value)
            before = x if x + step <= tube.curve.knots[-1] else x - 2 * step
            at_before = value if before == x else tube.curve.enclosure(before)
            self.rise = middle(tube.curve.enclosure(before + step) - at_before)
            self.scale = tube.error * (abs(self.height) if tube.relative else 1)
            self._balls = arb(self.height), arb(self.rise), 1 / arb(self.scale), 1 / arb(step)

    def sample(self, x: fmpq, value: fmpq | arb) -> Sample:
        if self.tube.curve.is_linear:
            radius = self.tube.error * abs(value) if self.tube.relative else self.tube.error
            return Sample(x, (value - radius, -value - radius), x, value)
        height, rise, per_scale, per_unit = self._balls
        t = per_unit * (x - self.origin)
        y = max(-_HUGE, min(_HUGE, float((value - height - rise * t) * per_scale)))
        radius = abs(float(value / height)) if self.tube.relative else 1.0
        return Sample(float(t), (y - radius, -y - radius), x, value)

    def above(self, t: Local, grid: fmpq) -> Sample:
        """At the next multiple of the grid."""
        x = (((self.origin + self.unit * _exact(t)) / grid).floor() + 1) * grid
        x = max(self.tube.curve.knots[0], min(x, self.tube.curve.knots[-1]))
        return self.sample(x, self.tube.curve.enclosure(x))


class _Steepest:
    """The steepest line in the tube at all samples so far, after O'Rourke (1981); on side 1, upside down.

    It touches the floor at a sample p, which is the first of the floor's upper hull, and the ceiling at q.
    """

    def __init__(self, side: int) -> None:
        self.side = side
        self.hull: deque[tuple[Local, Local, fmpq]] = deque()
        self.q: Sample | None = None
        self.slope: Local = 0

    def at(self, t: Local) -> Local:
        return self.hull[0][1] + self.slope * (t - self.hull[0][0])

    def excess(self, sample: Sample) -> Local:
        return sample.sides[self.side] - self.at(sample.t)

    def admits(self, sample: Sample) -> bool:
        """Whether some line is still in the tube, once it takes in this sample too."""
        hull, t, floor, depth = self.hull, sample.t, sample.sides[self.side], sample.sides[1 - self.side]
        level = None if self.q is None else self.at(t)
        if level is not None and floor is not None and floor > level:
            return False
        if hull and depth is not None and (level is None or -depth < level):
            self.q, self.slope = sample, _slope(hull[0], t, -depth)
            while len(hull) > 1 and (slope := _slope(hull[1], t, -depth)) <= self.slope:
                hull.popleft()
                self.slope = slope
        if floor is not None:
            while len(hull) > 1 and _slope(hull[-1], t, floor) >= _slope(hull[-2], t, floor):
                hull.pop()
            hull.append((t, floor, sample.x))
        return True

    @property
    def upright(self) -> tuple[Local, Local]:
        """Its slope and its intercept."""
        sign = 1 - 2 * self.side
        return sign * self.slope, sign * self.at(0)


class Link(NamedTuple):
    """A line that is nearly in the tube until the triple ends. The last has no triple."""

    frame: _Frame
    local: tuple[Local, Local]
    triple: Triple | None
    fullness: float = 1.0  # about what share of its greatest length it has

    @property
    def line(self) -> tuple[fmpq, fmpq]:
        """Its slope and its intercept."""
        frame, (slope, intercept) = self.frame, map(_exact, self.local)
        slope = (frame.rise + frame.scale * slope) / frame.unit
        return slope, frame.height + frame.scale * intercept - slope * frame.origin


def triples(tube: Tube, continuous: bool, job: Job) -> Iterator[Triple]:
    """Each forces one more piece on a function in the tube."""
    found = (link.triple for link in links(widened(tube), continuous, 30, job) if link.triple)
    return islice(found if tube.curve.is_linear else confirmed(tube, found, continuous), MAX_WITNESSES)


def widened(tube: Tube) -> Tube:
    return tube if tube.curve.is_linear else Tube(tube.curve, tube.error * _MARGIN, tube.relative)


def confirmed(tube: Tube, found: Iterable[Triple], continuous: bool) -> Iterator[Triple]:
    """Those that force more than the error and do not overlap; for a continuous function, opposite bends may."""
    ends = [tube.curve.knots[0]] * 2
    for a, b, c in found:
        bend = tube.bend((a, b, c)) if a < b < c else 0
        if abs(bend) > tube.error and ends[kind := continuous and bend > 0] <= a:
            ends[kind] = c
            yield a, b, c


def links(tube: Tube, continuous: bool, bits: int, job: Job) -> Iterator[Link]:
    """From left to right. They leave the tube by about 2^-bits of its width, or where samples miss a feature.

    A continuous function must cross the last link between q and the triple's end. Before that end, the next
    line is therefore bound by one side of the tube, the one that q touches.
    """
    curve, end = tube.curve, tube.curve.knots[-1]
    step = coarsest = power_of_two(end - curve.knots[0], _COARSEST_BITS)
    x, value, side, length = curve.knots[0], curve.enclosure(curve.knots[0]), 0, end - curve.knots[0]
    window: list[Sample] = []
    while True:
        job.check_time()
        if not curve.is_linear and x < end:
            step = min(step, power_of_two(end - x, 3))
        frame = _Frame(tube, x, value, step)
        behind = [_one_sided(frame.sample(s.x, s.value), side) for s in window]
        samples, lines, broken = _follow([*behind, frame.sample(x, value)], _ahead(frame, x, step, coarsest))
        if not curve.is_linear:
            if broken and len(samples) < len(behind) + 5 and step > coarsest / 2**64:
                step /= 4
                continue
            most = 16 * len(samples) + 512  # more peaks than that are the floats' noise
            for _ in range(_REFINEMENTS):
                peaks = _peaks(frame, samples, _line(samples, lines, broken), bool(broken), bits)
                if not peaks or len(samples) > most:
                    break
                samples, lines, broken = _follow(sorted(samples + peaks, key=attrgetter("t")), ())
        if not (broken and broken.q):
            yield Link(frame, _line(samples, lines, None), None, _fullness(samples, lines, length))
            return
        after = _earliest(frame, broken, samples[-2], samples[-1], bits)
        yield Link(frame, broken.upright, (broken.hull[0][2], broken.q.x, after.x))
        window = [s for s in samples if broken.q.x <= s.x < after.x] if continuous else []
        x, value, side, length = after.x, after.value, broken.side, after.x - broken.hull[0][2]
        step = step if curve.is_linear else min(coarsest, power_of_two(length, 3))


def _one_sided(sample: Sample, free: int) -> Sample:
    return sample._replace(sides=(sample.sides[0], None) if free else (None, sample.sides[1]))


def _ahead(frame: _Frame, x: fmpq, step: fmpq, coarsest: fmpq) -> Iterator[Sample]:
    """After x: the knots, and on a curve also a grid that widens as it goes."""
    curve = frame.tube.curve
    count, knot = 0, bisect_right(curve.knots, x)
    if isinstance(curve, Polyline):
        yield from (frame.sample(curve.knots[k], curve.heights[k]) for k in range(knot, len(curve.knots)))
        return
    while knot < len(curve.knots):
        x, count = min(x + step, curve.knots[knot]), count + 1
        knot += x == curve.knots[knot]
        step = min(coarsest, 2 * step) if count % 24 == 0 else step
        yield frame.sample(x, curve.enclosure(x))


def _follow(*streams: Iterable[Sample]) -> tuple[list[Sample], list[_Steepest], _Steepest | None]:
    """The samples up to the first that escapes one of the two extreme lines; those lines; and which it is."""
    samples: list[Sample] = []
    lines = [_Steepest(0), _Steepest(1)]
    for stream in streams:
        for sample in stream:
            if samples and sample.t <= samples[-1].t:  # floats do not tell them apart
                continue
            samples.append(sample)
            for line in lines:
                if not line.admits(sample):
                    return samples, lines, line
    return samples, lines, None


def _line(samples: list[Sample], lines: list[_Steepest], broken: _Steepest | None) -> tuple[Local, Local]:
    """The one that goes furthest, or else the one between the extremes."""
    found = [broken.upright] if broken else [line.upright for line in lines if line.q]
    if not found:
        return 0 * samples[-1].t, (samples[-1].sides[0] - samples[-1].sides[1]) / 2
    return (found[0][0] + found[-1][0]) / 2, (found[0][1] + found[-1][1]) / 2


def _fullness(samples: list[Sample], lines: list[_Steepest], length_before: fmpq) -> float:
    """Of the last link. Along a parabola it is exact near 0 and near 1, where the number of links changes."""
    last, width = samples[-1], -sum(samples[-1].sides)
    room = min((-line.excess(last) / width for line in lines if line.q and width), default=1)
    start = next(sample.x for sample in samples if None not in sample.sides)
    if (room := float(min(room, 1))) < 0.9:
        return 1 - room / 4
    return float(min(fmpq(3, 4), (last.x - start) / length_before))


def _peaks(
    frame: _Frame, samples: list[Sample], line: tuple[float, float], is_broken: bool, bits: int
) -> list[Sample]:
    """More samples around each place where a parabola suggests that the line may leave the tube."""
    found: list[Sample] = []
    span = samples[-1].t - samples[0].t
    for side, sign in enumerate((1, -1)):
        ts = [s.t for s in samples if s.sides[side] is not None]
        over = [s.sides[side] - sign * (line[0] * s.t + line[1]) for s in samples[len(samples) - len(ts) :]]
        last = len(ts) - 1
        for top in range(last + (not is_broken or over[-1] <= 0) if last > 1 else 0):
            if over[top] < over[max(0, top - 1)] or over[top] < over[min(last, top + 1)]:
                continue
            k = max(1, min(last - 1, top))
            left, right = ts[k] - ts[k - 1], ts[k + 1] - ts[k]
            rise, fall = (over[k] - over[k - 1]) / left, (over[k] - over[k + 1]) / right
            if (bend := (rise + fall) / (left + right)) <= 0:
                continue
            shift, blur = (rise / bend - left) / 2, 4 * left * right / span
            if -left < shift < right and over[k] + bend * (abs(shift) + blur) ** 2 > 2.0**-bits:
                gap = max(abs(shift) / 8, min(left, right) / 64)
                if gap > span * 2.0**-bits:
                    grid = power_of_two(frame.unit * _exact(gap), 4)
                    places = (ts[k] + shift + n * gap for n in (-1, 0, 1))
                    found += (frame.above(t, grid) for t in places if ts[k - 1] < t < ts[k + 1] - gap / 4)
    known = {sample.t for sample in samples}
    start = next(sample.x for sample in samples if None not in sample.sides)
    free = int(samples[0].sides[1] is None)
    return [s if s.x >= start else _one_sided(s, free) for s in found if s.t not in known]


def _earliest(frame: _Frame, line: _Steepest, before: Sample, after: Sample, bits: int) -> Sample:
    """The first point of a fine grid that escapes the line, by regula falsi with the Illinois rule."""
    # On a polyline the grid resolves this very piece, however short, or else the bend at its end is lost.
    start, aim = (before.x, 0) if frame.tube.curve.is_linear else (line.hull[0][2], 2.0 ** -(bits + 1))
    grid = power_of_two(after.x - start, bits + 4)
    low, below, above, side = before.t, line.excess(before) - aim, line.excess(after) - aim, 0
    if frame.tube.curve.is_linear and above > below and (width := -sum(before.sides)) > 0:
        # Over one step of the grid, the line must also gain little on the tube, however thin that is.
        grid = min(grid, power_of_two((after.x - start) * width / (above - below), bits + 4))
    for _ in range(2 * bits if above > aim else 0):
        if below == above:  # floats have lost the function
            break
        sample = frame.above(low + (after.t - low) * below / (below - above), grid)
        if sample.x >= after.x:
            break
        if (excess := line.excess(sample)) > 0:
            after, above, below, side = sample, excess - aim, below / 2 if side > 0 else below, 1
            if not aim or above <= aim:
                break
        else:
            low, below, above, side = sample.t, excess - aim, above / 2 if side < 0 else above, -1
    return after


def _slope(start: tuple[Local, Local, fmpq], t: Local, y: Local) -> Local:
    return (y - start[1]) / (t - start[0])


def _exact(value: Local) -> fmpq:
    return fmpq(*value.as_integer_ratio()) if isinstance(value, float) else fmpq(value)
