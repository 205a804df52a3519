"""A function along a bounded line, as the search for lower bounds looks at it: by values and integrals."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import TypeAlias

from flint import arb, arb_poly, fmpq
from sympy import Expr

from exactnn.analysis.function_of import function_within, is_rational, linear_pieces
from exactnn.enclosures.line_cases import along, branches, rational_function, require_defined
from exactnn.errors import InputError
from exactnn.expressions.formula import Formula
from exactnn.formats.properties.typed_targets import input_symbols
from exactnn.geometry.interval import Interval, Partition
from exactnn.network.enclosed_layers import enclose_layer
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps
from exactnn.network.shallow import shallow
from exactnn.numbers.algebraic import enclose
from exactnn.numbers.balls import Ball, Undefined, coefficients, ends, finite, precision, variable
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.piecewise.line import Line
from exactnn.piecewise.piece import Part, Piece
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.job import Job

Subject: TypeAlias = Network | Piecewise | Expr  # what is approximated
OnBalls = Callable[[Ball], Ball]

_NUDGE = fmpq(1, 2**48)  # of the line's length: how near to an open end or a jump a point may be
_MAX_DEGREE = 128  # of the denominators in a layer; beyond it a rational network is treated as a smooth one
_MAX_BITS = 1 << 16
_BLOCK, _ORDER = 64, 8  # integrals from one Taylor polynomial, and its coefficients


class Polyline:
    """A continuous piecewise-linear network. Its `knots` run from the first usable point to the last."""

    is_linear = True

    def __init__(self, network: Network, line: Line, job: Job) -> None:
        self.knots: list[fmpq] = []
        self.heights: list[fmpq] = []
        for cells in linear_pieces(network, line, job):
            tops, bottoms, [slopes], [intercepts], denominator = cells
            self.knots += map(fmpq, tops[:-1], bottoms[:-1])
            values = slopes * tops[:-1] + intercepts * bottoms[:-1]
            self.heights += map(fmpq, values, bottoms[:-1] * denominator)
        self.knots.append(fmpq(tops[-1], bottoms[-1]))
        self.heights.append((slopes[-1] * self.knots[-1] + intercepts[-1]) / denominator)
        low, high = _usable(line.interval, self.knots[1:-1])
        inner = slice(bisect_right(self.knots, low), bisect_left(self.knots, high))
        self.heights = [self.enclosure(low), *self.heights[inner], self.enclosure(high)]
        self.knots = [low, *self.knots[inner], high]

    def enclosure(self, x: fmpq) -> fmpq:
        k = min(bisect_right(self.knots, x), len(self.knots) - 1) - 1
        rise, run = self.heights[k + 1] - self.heights[k], self.knots[k + 1] - self.knots[k]
        return self.heights[k] + rise * (x - self.knots[k]) / run

    certain = enclosure

    def steepness(self, low: fmpq, high: fmpq) -> fmpq:
        """The largest absolute slope of the pieces that meet this interval."""
        near = slice(max(0, bisect_left(self.knots, low) - 1), bisect_right(self.knots, high) + 1)
        points = zip(self.knots[near], self.heights[near])
        return max(abs(g - f) / (b - a) for (a, f), (b, g) in pairwise(points))

    def integral(self, low: fmpq, high: fmpq) -> arb:
        inner = slice(bisect_right(self.knots, low), bisect_left(self.knots, high))
        heights = self.enclosure(low), *self.heights[inner], self.enclosure(high)
        points = zip((low, *self.knots[inner], high), heights)
        return sum(arb((b - a) * (f + g)) for (a, f), (b, g) in pairwise(points)) / 2

    def integrals(self, low: fmpq, step: fmpq, count: int) -> Iterator[arb]:
        return (self.integral(low + k * step, low + (k + 1) * step) for k in range(count))


class Curve:
    """Any other function. It has `knots` on both sides of each change of formula."""

    is_linear = False

    def __init__(
        self, spans: Iterable[tuple[Interval, OnBalls]], line: Line, exact: Piecewise | None = None
    ) -> None:
        self.spans, self.exact = Partition(spans), exact
        changes = {interval.low for interval, _ in self.spans.parts[1:]}
        with precision(256):
            places = [to_fmpq(x if isinstance(x, Fraction) else ends(enclose(x))[0]) for x in changes]
        low, high = _usable(line.interval, places)
        self.changes = sorted(places)
        near = {x + side * _NUDGE * (high - low) for x in places for side in (-1, 0, 1)}
        self.knots = [low, *sorted(x for x in near if low < x < high), high]

    def change_near(self, x: fmpq) -> fmpq | None:
        """The change of formula that a search in floats may mean by x."""
        room = (self.knots[-1] - self.knots[0]) / 2**36
        k = bisect_left(self.changes, x - room)
        return next((change for change in self.changes[k : k + 1] if change <= x + room), None)

    def look_at(self, x: fmpq) -> bool:
        """Sample here from now on. False if that is nothing new."""
        if is_new := self.knots[0] < x < self.knots[-1] and x not in self.knots:
            insort(self.knots, x)
        return is_new

    def enclosure(self, x: fmpq) -> arb:
        span = self.spans.parts[0][1]
        if len(self.spans.parts) > 1:
            [(_, span), *_] = self.spans.meeting(Interval.closed(to_fraction(x), to_fraction(x)))
        try:
            return span(arb(x))
        except Undefined:
            raise InputError(
                f"The function cannot be evaluated near {float(x):.9g}; give a domain without that place."
            ) from None

    def certain(self, x: fmpq) -> fmpq | arb:
        """Rational if the function is."""
        value = self.exact.at(to_fraction(x)) if self.exact else None
        return to_fmpq(value) if isinstance(value, Fraction) else self.enclosure(x)

    def integral(self, low: fmpq, high: fmpq) -> arb:
        """Tight on short intervals only."""
        if len(self.spans.parts) == 1:
            return _midpoint_rule(self.spans.parts[0][1], arb(low), arb(high))
        parts = self.spans.meeting(Interval(to_fraction(low), to_fraction(high)))
        return sum(_midpoint_rule(f, enclose(part.low), enclose(part.high)) for part, f in parts)

    def integrals(self, low: fmpq, step: fmpq, count: int) -> Iterator[arb]:
        """Over consecutive steps."""
        for first in range(0, count, _BLOCK):
            cuts = [low + k * step for k in range(first, min(count, first + _BLOCK) + 1)]
            [(_, f), *others] = self.spans.meeting(Interval(to_fraction(cuts[0]), to_fraction(cuts[-1])))
            found = None if others else _taylor_rule(f, cuts)
            yield from found or (self.integral(a, b) for a, b in pairwise(cuts))


def _taylor_rule(function: OnBalls, cuts: list[fmpq]) -> list[arb] | None:
    """Between equidistant cuts, by one polynomial; None where its remainder is worse than the midpoint rule's."""
    low, high, centre = arb(cuts[0]), arb(cuts[-1]), arb((cuts[0] + cuts[-1]) / 2)
    with suppress(Undefined):
        last = coefficients(function(variable(low.union(high), _ORDER + 1)), _ORDER + 1)[_ORDER]
        rest = (last * (high - centre) ** _ORDER * (cuts[1] - cuts[0])).abs_upper()
        if rest.is_finite() and rest <= _midpoint_rule(function, low, arb(cuts[1])).rad():
            primitive = arb_poly(coefficients(function(variable(centre, _ORDER)), _ORDER)).integral()
            return [b - a + arb(0, rest) for a, b in pairwise(primitive(x - centre) for x in cuts)]
    return None


def _midpoint_rule(function: OnBalls, low: arb, high: arb) -> arb:
    """With its remainder; at a kink or a singularity, the width times the range. It may be NaN."""
    width, whole = high - low, low.union(high)
    with suppress(Undefined):
        bend = coefficients(function(variable(whole, 3)), 3)[2]
        if bend.is_finite():
            return width * (function((low + high) / 2) + bend * width * width / 12)
    with suppress(Undefined):
        return width * function(whole)
    return arb.nan()


def curve_of(subject: Subject, line: Line, job: Job) -> Polyline | Curve:
    """A network must have one output."""
    if isinstance(subject, Network):
        if subject.is_piecewise_linear and not has_jumps(subject):
            return Polyline(subject, line, job)
        exact = function_within(subject, line, job, _MAX_DEGREE) if is_rational(subject) else None
        if exact is None:
            return Curve([(line.interval, partial(_network_on, subject, line))], line)
        exact = require_defined(exact, line, "The network")
    elif isinstance(subject, Piecewise):
        inputs = Piecewise.identity() * line.direction[0] + line.origin[0]
        exact = require_defined(subject(inputs), line, "The target")
    else:
        expression = along(subject, input_symbols(len(line.origin)), line)
        if (exact := rational_function(expression, line)) is None:
            found = branches(expression, line, job)
            return Curve([(part, partial(_formula_on, formula)) for part, formula in found], line)
    is_linear = all(piece.line for _, _, piece in exact.spans())
    if is_linear and all(isinstance(x, Fraction) for x in exact.breakpoints) and exact.is_continuous:
        return Polyline(shallow(exact), Line(line.interval), job)
    return Curve([(part, _on_balls(piece)) for part, piece in exact.parts()], line, exact)


def _formula_on(formula: Formula, t: Ball) -> Ball:
    return formula.on_balls([t])


def _network_on(network: Network, line: Line, t: Ball) -> Ball:
    inputs = [t * to_fmpq(step) + to_fmpq(start) for start, step in zip(line.origin, line.direction)]
    return finite(0 * t + network.propagate(inputs, enclose_layer)[0])


def _on_balls(part: Part) -> OnBalls:
    return (lambda t: 0 * t + part.enclosure(t)) if isinstance(part, Piece) else lambda _: enclose(part)


def lower_end(value: fmpq | arb) -> fmpq:
    """Of a number that is not negative."""
    return value if isinstance(value, fmpq) else middle(value.abs_lower()) if value.is_finite() else fmpq(0)


def power_of_two(length: fmpq, bits: int) -> fmpq:
    """About length / 2^bits."""
    return fmpq(2) ** (length.p.bit_length() - length.q.bit_length() - bits)


def bits_to_resolve(curve: Polyline | Curve, error: fmpq | None) -> int:
    """Enough that rounding is far below the error, and below how much the function bends."""
    least = 128 + 2 * (40 if error is None else max(0, error.q.bit_length() - error.p.bit_length()))
    for bits in (least << k for k in range(6)):
        with precision(bits):
            sags = _sags(curve)
            blur = sorted(arb(sag).rad() for sag in sags)[len(sags) // 2]
            if blur * 2**96 <= (error or max(map(lower_end, sags))):
                return bits
    return least


def sag_of(curve: Polyline | Curve) -> fmpq:
    """About how far the function is from its chord; 1 if the samples do not show that."""
    return max(map(lower_end, _sags(curve))) or fmpq(1)


def _sags(curve: Polyline | Curve) -> list[fmpq | arb]:
    low, high = curve.knots[0], curve.knots[-1]
    first, last = curve.enclosure(low), curve.enclosure(high)
    shares = (fmpq(k, 41) ** 2 for k in range(1, 41))
    return [abs(curve.enclosure(low + (high - low) * t) - first - (last - first) * t) for t in shares]


def middle(value: fmpq | arb) -> fmpq:
    """The midpoint; or a number nearer to 0, if that is absurdly large or small."""
    if isinstance(value, fmpq):
        return value
    mantissa, exponent = value.mid().man_exp()
    size = exponent + mantissa.bit_length()
    if size < -_MAX_BITS:
        return fmpq(0)
    return mantissa * fmpq(2) ** int(exponent - max(0, size - _MAX_BITS))


def _usable(interval: Interval, breakpoints: Sequence[fmpq]) -> tuple[fmpq, fmpq]:
    """An open end moves inwards, but past no breakpoint."""
    low, high = to_fmpq(interval.low), to_fmpq(interval.high)
    gaps = (min(x - low, high - x) / 2 for x in breakpoints if low < x < high)
    nudge = 0 if interval.has_low and interval.has_high else min([_NUDGE * (high - low), *gaps])
    return low if interval.has_low else low + nudge, high if interval.has_high else high - nudge
