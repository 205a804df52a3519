"""Arb balls and power series: to and from rationals, and the real functions that Arb lacks or blurs.

A `Ball` is an `arb`, or an `arb_series` whose coefficient k encloses the k-th Taylor coefficient at every
point of a ball. Its value (coefficient 0) is always finite: a function raises `Undefined` instead.
A later coefficient is NaN where the derivative may not exist, with one exception: across a kink,
coefficient 1 encloses the slopes of both sides, so the mean value theorem still holds.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, TypeAlias

from flint import arb, arb_series, ctx, fmpq

from exactnn.numbers.rational import to_fmpq
from exactnn.runtime.turns import turn

Ball: TypeAlias = arb | arb_series

MAX_EXPONENT = 1 << 20  # binary; an end that is further from 1 is rounded outwards to 0, 2^±this or infinity
_MAX_TERMS = 256
_LOST_BITS = 32  # of the precision, in a ball that is still thin


class Undefined(ArithmeticError):
    """The function may be undefined somewhere on the ball. A smaller ball may not raise this."""


@contextmanager
def precision(bits: int) -> Iterator[None]:
    """Arb's working precision is global to the process, and so is its cap on the length of a series."""
    with turn.taken():
        before = ctx.prec, ctx.cap
        try:
            ctx.prec, ctx.cap = bits, _MAX_TERMS
            yield
        finally:
            ctx.prec, ctx.cap = before


def bits_for(digits: int) -> int:
    """A working precision for so many decimal digits, with room for cancellation."""
    return digits * 10 // 3 + 88


def ball(low: Any, high: Any = None) -> arb:
    """A ball around a rational, or around the interval between two. It may be a little wider."""
    point = arb(fmpq(low.numerator, low.denominator) if type(low) is Fraction else to_fmpq(low))
    return point if high is None else point.union(ball(high))


def ends(value: arb) -> tuple[Any, Any]:
    """Fractions low ≤ value ≤ high, or ±inf."""
    if not value.is_finite():
        return -math.inf, math.inf
    return -_above(-value), _above(value)


def _above(value: arb) -> Fraction | float:
    mantissa, exponent = map(int, value.upper().man_exp())
    size = exponent + mantissa.bit_length()
    if size > MAX_EXPONENT:
        return math.inf if mantissa > 0 else Fraction(-1 << (MAX_EXPONENT - 1))
    if size < -MAX_EXPONENT:
        return Fraction(mantissa > 0, 1 << MAX_EXPONENT)
    return Fraction(mantissa << exponent) if exponent >= 0 else Fraction(mantissa, 1 << -exponent)


def variable(value: arb, terms: int) -> arb_series:
    """The identity as a series of so many terms; a function of it gives that function's Taylor series."""
    return arb_series([value, 1], prec=terms)


def coefficients(value: Ball, terms: int) -> list[arb]:
    """Arb drops trailing zeros, and a constant function returns a bare ball."""
    known = value.coeffs() if isinstance(value, arb_series) else [value]
    return (known + [arb(0)] * terms)[:terms]


def head(value: Ball) -> arb:
    """The value, without derivatives."""
    return value[0] if isinstance(value, arb_series) else value


def with_head(value: Ball, first: arb) -> Ball:
    """The same derivatives, with a better enclosure of the value."""
    if not isinstance(value, arb_series):
        return first
    return arb_series([first, *value.coeffs()[1:]], prec=value.prec)


def rough(known: Sequence[arb], *like: Ball) -> Ball:
    """These first coefficients and no knowledge of the rest, as a series if one of `like` is."""
    terms = [value.prec for value in like if isinstance(value, arb_series)]
    if not terms:
        return known[0]
    return arb_series([*known, *[arb.nan()] * terms[0]][: terms[0]], prec=terms[0])


def finite(value: Ball) -> Ball:
    if not head(value).is_finite():
        raise Undefined
    return value


def is_thin(value: arb) -> bool:
    """Nearly as narrow as the precision allows, so that a look at its ends would gain nothing."""
    return value.rel_accuracy_bits() > max(ctx.prec - _LOST_BITS, _LOST_BITS) and value.is_finite()


def monotone(function: Callable[[arb], arb], low: arb, high: arb) -> arb:
    """The range of a monotone function between two points: tight even where they are far apart."""
    return finite(function(low)).union(finite(function(high)))


def monotone_on(function: Callable[[arb], arb], value: Ball) -> arb:
    """The same between the ends of a ball."""
    if is_thin(first := head(value)) and is_thin(direct := function(first)):
        return direct
    return monotone(function, first.lower(), first.upper())


def reciprocal(value: Ball) -> Ball:
    if head(value).contains(0):
        raise Undefined
    return with_head(1 / value, monotone_on(lambda end: 1 / end, value))


def integer_power(value: Ball, exponent: int) -> Ball:
    if exponent < 0:
        return integer_power(reciprocal(value), -exponent)
    first = head(value)
    if not (is_thin(first) and is_thin(span := first**exponent)):
        low, high = (first.lower(), first.upper()) if exponent % 2 else (first.abs_lower(), first.abs_upper())
        span = monotone(lambda end: end**exponent, low, high)
    if not isinstance(value, arb_series):
        return span
    # Arb's own power goes through a logarithm, which fails on a ball around 0.
    result = arb_series([1], prec=value.prec)
    for bit in f"{exponent:b}":
        result = result * result * value if bit == "1" else result * result
    return with_head(result, span)


def on_closed_domain(
    function: Callable[[Ball], Ball], value: Ball, low: int, high: int | None, defined: bool
) -> Ball:
    """A monotone function that is smooth strictly between low and high, and continuous up to them.

    If the argument is known to be `defined`, what lies outside is the ball's excess, and is cut off.
    """
    first = head(value)
    if first > low and (high is None or first < high):
        return with_head(function(value), monotone_on(function, value))
    if not (defined or (first >= low and (high is None or first <= high))):
        raise Undefined
    top = first.upper() if high is None else min(first.upper(), arb(high))
    return rough([monotone(function, max(first.lower(), arb(low)), top)], value)


def real_power(value: Ball, exponent: fmpq | arb, defined: bool) -> Ball:
    """With an exponent that is not an integer, a negative base is undefined."""

    def power(base: Ball) -> Ball:
        if isinstance(base, arb) and base.is_zero() and exponent > 0:
            return base
        return base.sqrt() if exponent == fmpq(1, 2) else (base.log() * exponent).exp()

    return on_closed_domain(power, value, 0, None, defined)


def log(value: Ball) -> Ball:
    return on_closed_domain(lambda argument: argument.log(), value, 0, None, False)


def tanh(value: Ball) -> Ball:
    span = monotone_on(arb.tanh, value)
    if not isinstance(value, arb_series):
        return span
    # With tanh(u) = span + r, each round of r = ∫ (1 − span² − r·(2·span + r)) u' fixes one more coefficient.
    rise, slope, steepness = arb_series([], prec=1), value.derivative(), 1 - integer_power(span, 2)
    for _ in range(value.prec - 1):
        rise = ((steepness - rise * (rise + 2 * span)) * slope).integral()
    return rise + span


def maximum(first: Ball, second: Ball) -> Ball:
    left, right = head(first), head(second)
    if left > right or right > left:
        return first if left > right else second
    span = max(left.lower(), right.lower()).union(max(left.upper(), right.upper()))
    return rough([span, coefficients(first, 2)[1].union(coefficients(second, 2)[1])], first, second)


def minimum(first: Ball, second: Ball) -> Ball:
    return -maximum(-first, -second)


def absolute(value: Ball) -> Ball:
    first = head(value)
    return with_head(maximum(value, -value), first.abs_lower().union(first.abs_upper()))
