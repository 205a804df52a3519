"""Rigorous integrals of transcendental spans: Taylor polynomials with enclosed remainders, by bisection."""

import math
from fractions import Fraction
from typing import Literal

from flint import arb

from exactnn.enclosures.bisection import Integrator
from exactnn.enclosures.taylor_model import TaylorModel, can_split, halfway
from exactnn.errors import OutOfTime, UnsupportedError
from exactnn.expressions.quantity import Quantity
from exactnn.geometry.interval import is_finite
from exactnn.numbers.algebraic import Real, enclose
from exactnn.numbers.balls import Undefined, bits_for, coefficients, ends, integer_power, precision, variable
from exactnn.piecewise.integral import root_of
from exactnn.piecewise.line import Line
from exactnn.runtime.job import Job

Integrand = int | Literal["f"]  # the power of |f|, or f itself
_Part = tuple[Real, Real, Fraction | None]  # its ends, and a good place to split it

_DOUBLINGS = 2  # of the precision, for an integral that cancellation or its being 0 leaves loose
_MAX_PARTS = 8_000  # of one span, per twelve digits
_MAX_ORDER = 120


def enclosed_norm(spans: list[TaylorModel], power: int, line: Line, digits: int, job: Job) -> Quantity:
    """The L^power norm; out of time, the enclosure that was reached."""
    lower, upper = Fraction(0), math.inf
    for doubling in range(_DOUBLINGS + 1):
        bits = bits_for(digits) << doubling
        with precision(bits):
            total = arb(0)
            for done, span in enumerate(spans):
                job.report(f"{done:,} of {len(spans):,} pieces integrated")
                try:
                    total += integral(span, power, line, digits, bits, job)
                except OutOfTime:
                    return root_of(max(lower, ends(total)[0], Fraction(0)), upper, power, digits)
                if total == arb.pos_inf():
                    return Quantity.of(math.inf)
            lower, upper = ends(total)
            if total.rad() * 10**digits <= abs(total) or total.rad() > arb((1, -bits // 2)):
                break  # tight, or loose for another reason than the precision
    return root_of(max(lower, Fraction(0)), upper, power, digits)


def integral(span: TaylorModel, integrand: Integrand, line: Line, digits: int, bits: int, job: Job) -> arb:
    """To so many digits where the working precision of `bits` allows. It may be infinite."""
    low, high = span.interval[:2]
    if low == high:
        return arb(0)
    quadrature = _Quadrature(span, integrand, digits, bits, job)
    quadrature.include(low, high)
    quadrature.refine(_MAX_PARTS * (1 + digits // 12))
    if quadrature.diverges:
        return arb.pos_inf()
    ((left, right, _), estimate), _ = quadrature.heaviest
    if not estimate.is_finite():
        place = line.part_text(left, right)
        raise UnsupportedError(
            f"The integral cannot be bounded{place}; give a bounded domain without that place."
        )
    return quadrature.total()


class _Quadrature(Integrator[_Part]):
    def __init__(self, span: TaylorModel, integrand: Integrand, digits: int, bits: int, job: Job) -> None:
        super().__init__(arb(10) ** -(digits + 1), job)
        self.span, self.integrand, self.bits, self.diverges = span, integrand, bits, False
        self.order, self.allowance = min(2 * (digits // 4 + 2), _MAX_ORDER), arb((1, 24 - bits))

    def include(self, low: Real, high: Real) -> None:
        estimate, root = _estimate(self.span, low, high, self.integrand, self.order)
        self.diverges |= estimate == arb.pos_inf()
        self.add((low, high, root), estimate)

    def is_enough(self, weight: arb) -> bool:
        return self.diverges or super().is_enough(weight)

    def split(self, part: tuple[_Part, arb], weight: arb) -> bool:
        low, high, root = part[0]
        if is_wide := can_split(low, high, self.bits):
            cut = halfway(low, high) if root is None else root
            self.include(low, cut)
            self.include(cut, high)
        return is_wide


def _estimate(
    span: TaylorModel, low: Real, high: Real, integrand: Integrand, order: int
) -> tuple[arb, Fraction | None]:
    """The integral over one part, or NaN; and a good place to split it, if f changes sign once."""
    try:
        bounds = span.range(low, high)
    except Undefined:
        return _tail(span, low, high, integrand), None
    left, right, power = enclose(low), enclose(high), 1 if integrand == "f" else integrand
    width, radius = right - left, (right - left) / 2
    total = width * integer_power(bounds.lower.union(bounds.upper), power)
    terms = [c * radius**k for k, c in enumerate(_taylor(span, left, right, power, order))]
    # How far it reaches to its lesser side of 0.
    stray = integer_power(min(bounds.upper, -bounds.lower), power)
    if all(term.is_finite() for term in terms):
        total = total.intersection(width * sum(terms[k] / (k + 1) for k in range(0, order + 1, 2)))
        stray = min(stray, (sum(map(arb.abs_upper, terms[1:])) - terms[0].abs_lower()).upper())
    if integrand == "f" or power % 2 == 0:
        return total, None
    # ∫|f| exceeds |∫f| by twice the smaller of the positive and the negative part.
    excess = 2 * width * max(arb(0), stray)
    root = _secant(span, low, high) if bounds.trend and excess > total.rad() else None
    return abs(total) + excess.union(arb(0)), root


def _taylor(span: TaylorModel, left: arb, right: arb, power: int, order: int) -> list[arb]:
    """The coefficients of f^power at the middle, and last the remainder's on the whole part.

    The order is even, so that the remainder's weight (x − middle)^order has one sign.
    """
    try:
        middle = integer_power(span(variable((left + right) / 2, order)), power)
        whole = integer_power(span(variable(left.union(right), order + 1)), power)
    except Undefined:
        return [arb.nan()]
    return coefficients(middle, order) + coefficients(whole, order + 1)[-1:]


def _secant(span: TaylorModel, low: Real, high: Real) -> Fraction | None:
    """Near the one root, but a little towards the middle, so that the part that keeps it shrinks fast."""
    left, right = enclose(low), enclose(high)
    share = span(left) / (span(left) - span(right))
    share = 2 * share if share < 0.125 else 2 * share - 1 if share > 0.875 else share
    cut = ends((left + share * (right - left)).mid())[0]
    return cut if low < cut < high else None


def _tail(span: TaylorModel, low: Real, high: Real, integrand: Integrand) -> arb:
    try:
        end, growth = span.tail(low, high)
        bound = growth.integral(1 if integrand == "f" else integrand, -2 if is_finite(end) else 0)
    except Undefined:
        return arb.nan()
    return bound.union(-bound) if integrand == "f" else bound
