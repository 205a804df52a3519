"""A transcendental function on an interval, and what Taylor's theorem says of it on each part."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import sympy
from flint import arb

from exactnn.enclosures import asymptotics
from exactnn.expressions.formula import Formula, X
from exactnn.geometry.interval import Interval, is_finite
from exactnn.numbers import balls
from exactnn.numbers.algebraic import Real, between, enclose, to_sympy
from exactnn.numbers.balls import Ball, Undefined, coefficients, head, variable
from exactnn.piecewise.piece import Part, Piece
from exactnn.piecewise.symbolic import piece_to_sympy
from exactnn.runtime.caching import cached_property

ZERO = Piece.constant(0)


class Range(NamedTuple):
    """On part of an interval: lower ≤ f ≤ upper, and 1 or −1 if f surely rises or falls."""

    lower: arb
    upper: arb
    trend: int


@dataclass(frozen=True)
class TaylorModel:
    """piece − formula on an interval, which may be one point. At an end that it lacks, f is a limit."""

    interval: Interval
    formula: Formula
    piece: Piece = ZERO
    is_slope: bool = False  # then only its limits count where it jumps

    def __call__(self, x: Ball) -> Ball:
        return self.piece.enclosure(x) - self.formula.on_balls([x])

    def at(self, x: Real) -> arb | None:
        """The value or limit at x. None at infinity, or where the formula does not extend to x."""
        if not is_finite(x):
            return None
        # A series speaks of a neighbourhood, so it encloses the limits where the formula itself jumps at x.
        is_limit = self.formula.may_jump and (self.is_slope or not self.interval.holds(x))
        try:
            return head(self(variable(enclose(x), 2))) if is_limit else self(enclose(x))
        except Undefined:
            return None

    @property
    def expression(self) -> sympy.Expr:
        return piece_to_sympy(self.piece, X) - self.formula.expression

    def range(self, low: Real, high: Real) -> Range:
        """Raises Undefined if the part is unbounded, or too wide or too near a singularity to enclose."""
        if not (is_finite(low) and is_finite(high)):
            raise Undefined
        left, right = enclose(low), enclose(high)
        radius = ((right - left) / 2).abs_upper()
        value, slope, curvature = coefficients(self(variable(left.union(right), 3)), 3)
        middle, middle_slope = coefficients(self(variable((left + right) / 2, 2)), 2)
        if curvature.is_finite() and middle_slope.is_finite():
            slope = slope.intersection(middle_slope + 2 * curvature * arb(0, radius))
        if slope > 0 or slope < 0:
            first, last = (self(left), self(right))[:: 1 if slope > 0 else -1]
            return Range(first.lower(), last.upper(), 1 if slope > 0 else -1)
        bounds = []
        for sign in (-1, 1):
            rises = [slope.abs_upper() * radius, _rise(middle_slope.abs_upper(), sign * curvature, radius)]
            candidates = [sign * value, *(sign * middle + rise for rise in rises if rise.is_finite())]
            bounds.append(min(candidate.upper() for candidate in candidates))
        return Range(-bounds[0], bounds[1], 0)

    def tail(self, low: Real, high: Real) -> tuple[Real, asymptotics.Growth]:
        """For a part that ends at infinity or at a singularity: that end, and the growth towards it.

        The variable t of the growth is |x|, or 1/|x − end|. Raises Undefined for other parts.
        """
        for end, other, side in ((high, low, 1), (low, high, -1)):
            if end in self._tails and isinstance(other, Fraction):
                start = 1 / abs(end - other) if isinstance(end, Fraction) else side * other
                return end, asymptotics.growth(self._tails[end], start)
        raise Undefined

    @cached_property
    def _tails(self) -> dict[Real, list[sympy.Expr]]:
        tails: dict[Real, list[sympy.Expr]] = {}
        for end, side in ((self.interval.low, -1), (self.interval.high, 1)):
            if isinstance(end, Fraction | float) and self.at(end) is None:
                x = to_sympy(end) - side / asymptotics.T if is_finite(end) else side * asymptotics.T
                tails[end] = asymptotics.forms(self.expression.xreplace({X: x}).doit())
        return tails


def taylor_model(interval: Interval, formula: Formula, part: Part) -> TaylorModel:
    if isinstance(part, Piece):
        return TaylorModel(interval, formula, part)
    return TaylorModel(interval, Formula(formula.expression - to_sympy(part)))


def halfway(low: Real, high: Real) -> Fraction:
    """Where to split a part. A tail gives up a stretch as long as the way from 0 to it."""
    if isinstance(low, Fraction) and isinstance(high, Fraction):
        return (low + high) / 2
    near = between(low, high)
    if is_finite(low) == is_finite(high):
        return near
    return near + (abs(near) if high == math.inf else -abs(near))


def can_split(low: Real, high: Real, bits: int) -> bool:
    """Whether halves would be told apart at this precision."""
    if not (is_finite(low) and is_finite(high)):
        return not any(is_finite(end) and not -(1 << bits) <= end <= 1 << bits for end in (low, high))
    left = enclose(low)
    return bool((enclose(high) - left) * (1 << (bits - 8)) > abs(left) + arb((1, -bits)))


def _rise(slope: arb, curvature: arb, radius: arb) -> arb:
    """The largest value of slope · t + curvature · t² for t from 0 to the radius."""
    if not (curvature.is_finite() and slope.is_finite()):
        return arb.nan()
    bend = curvature.upper()
    if bend >= 0 or slope >= -2 * bend * radius:
        return (slope + bend * radius) * radius
    return balls.integer_power(slope, 2) / (-4 * bend)
