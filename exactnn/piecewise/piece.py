"""Rational functions of one variable with rational coefficients, in lowest terms."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from flint import fmpq_poly

from exactnn.errors import LimitError
from exactnn.numbers.algebraic import Algebraic, Finite, Real, real_roots
from exactnn.numbers.balls import Ball, reciprocal
from exactnn.numbers.horner import polynomial
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.runtime.caching import cached_property
from exactnn.typing import Number

MAX_DEGREE = 10_000
_ZERO, _ONE = Fraction(0), Fraction(1)


@dataclass(frozen=True)
class Piece:
    """A quotient of polynomials with rational coefficients, in lowest terms. It can be called.

    `+`, `-`, `*` and `/` take other pieces.

    Attributes
    ----------
    numerator, denominator : tuple[Fraction, ...]
        Coefficients, from the constant one up. Equal functions get equal ones: the numerator has at least two,
        and the denominator is monic, or 0 for no function at all.
    top, bottom
        The same as FLINT's polynomials.
    is_defined, is_polynomial, is_constant
        What kind of function it is.

    Examples
    --------
    >>> piece = exactnn.Piece((1, 0, 1), (0, 2))  # (1 + x²)/(2x)
    >>> piece(2), piece.derivative()(1)
    (Fraction(5, 4), Fraction(0, 1))
    """

    numerator: tuple[Fraction, ...]
    denominator: tuple[Fraction, ...] = (_ONE,)

    def __post_init__(self) -> None:
        if len(self.numerator) == 2 and self.denominator == (_ONE,):
            vars(self).update(numerator=tuple(map(to_fraction, self.numerator)), denominator=(_ONE,))
        else:
            vars(self).update(vars(Piece.of(_polynomial(self.numerator), _polynomial(self.denominator))))

    @classmethod
    def of(cls, top: fmpq_poly, bottom: fmpq_poly | None = None) -> Piece:
        """From FLINT's polynomials."""
        if bottom is None:
            bottom = fmpq_poly([1])
        elif bottom.is_zero():
            top = bottom
        elif not bottom.is_one():
            common = top.gcd(bottom) * bottom.leading_coefficient()
            top, bottom = top // common, bottom // common
        _check_degree(max(top.degree(), bottom.degree()))
        numerator = tuple(to_fraction(top[k]) for k in range(max(2, top.length())))
        denominator = tuple(map(to_fraction, bottom.coeffs())) or (_ZERO,)
        piece = object.__new__(cls)
        vars(piece).update(numerator=numerator, denominator=denominator, top=top, bottom=bottom)
        return piece

    @classmethod
    def constant(cls, value: Number) -> Piece:
        """The piece with this value everywhere."""
        return cls((to_fraction(value), _ZERO))

    @cached_property
    def top(self) -> fmpq_poly:
        return _polynomial(self.numerator)

    @cached_property
    def bottom(self) -> fmpq_poly:
        return _polynomial(self.denominator)

    @property
    def is_defined(self) -> bool:
        return bool(self.denominator[-1])

    @property
    def is_polynomial(self) -> bool:
        return len(self.denominator) == 1 and self.is_defined

    @property
    def is_constant(self) -> bool:
        return self.line is not None and not self.numerator[1]

    @property
    def line(self) -> tuple[Fraction, Fraction] | None:
        """(slope, intercept), if the piece is affine."""
        is_affine = len(self.numerator) == 2 and self.is_polynomial
        return (self.numerator[1], self.numerator[0]) if is_affine else None

    def at(self, x: Real) -> Finite | None:
        """The value, or None at a pole."""
        try:
            return self(x)
        except ZeroDivisionError:
            return None

    def __call__(self, x: Real) -> Finite:
        if isinstance(x, Algebraic):
            return x.image(self.top, self.bottom)
        point = to_fmpq(x)
        return to_fraction(self.top(point) / self.bottom(point))

    def enclosure(self, x: Ball) -> Ball:
        """The value on a ball or a series. Raises Undefined if that may hold a pole."""
        top = polynomial(self.top.coeffs(), x)
        return top if self.is_polynomial else top * reciprocal(polynomial(self.bottom.coeffs(), x))

    def limit(self, x: Real, side: int) -> Real:
        """The limit from the right (side 1) or the left (side −1). Both x and the limit may be infinite."""
        if isinstance(x, float):
            excess, leading = self.top.degree() - self.bottom.degree(), self.top.leading_coefficient()
            if excess <= 0:
                return to_fraction(leading) if excess == 0 else _ZERO
            return math.inf if (leading > 0) == (x > 0 or excess % 2 == 0) else -math.inf
        if (value := self.at(x)) is not None:
            return value
        # Near a pole, the denominator has the sign of its first derivative that does not vanish.
        bottom, sign = self.bottom, 1 if Piece.of(self.top)(x) > 0 else -1
        while (leading := Piece.of(bottom)(x)) == 0:
            bottom, sign = bottom.derivative(), sign * side
        return math.inf if (leading > 0) == (sign > 0) else -math.inf

    def solve(self, level: Real, low: Real, high: Real) -> list[Finite]:
        """Where a piece that is not constant takes this value, strictly between low and high."""
        if not isinstance(level, Algebraic):
            return real_roots(self.top - self.bottom * to_fmpq(level), low, high)
        conjugates = Piece.of(level.polynomial).after(self)
        return [root for root in real_roots(conjugates.top, low, high) if self(root) == level]

    def after(self, inner: Piece) -> Piece:
        """The composition x ↦ self(inner(x))."""
        if not (self.is_defined and inner.is_defined):
            return UNDEFINED
        degree = max(self.top.degree(), self.bottom.degree())
        _check_degree(degree * max(inner.top.degree(), inner.bottom.degree()))
        top, bottom, power = fmpq_poly(), fmpq_poly(), fmpq_poly([1])
        for k in range(degree, -1, -1):  # Horner's rule, with both polynomials made homogeneous
            top, bottom = top * inner.top + power * self.top[k], bottom * inner.top + power * self.bottom[k]
            power *= inner.bottom
        return Piece.of(top, bottom)

    def derivative(self) -> Piece:
        """By the quotient rule."""
        return Piece.of(
            self.top.derivative() * self.bottom - self.top * self.bottom.derivative(), self.bottom**2
        )

    def __add__(self, other: Piece) -> Piece:
        return Piece.of(self.top * other.bottom + other.top * self.bottom, self.bottom * other.bottom)

    def __neg__(self) -> Piece:
        return Piece.of(-self.top, self.bottom)

    def __sub__(self, other: Piece) -> Piece:
        return Piece.of(self.top * other.bottom - other.top * self.bottom, self.bottom * other.bottom)

    def __mul__(self, other: Piece) -> Piece:
        return Piece.of(self.top * other.top, self.bottom * other.bottom)

    def __truediv__(self, other: Piece) -> Piece:
        return Piece.of(self.top * other.bottom, self.bottom * other.top)

    def __reduce__(self) -> tuple[Any, ...]:
        return Piece, (self.numerator, self.denominator)  # without FLINT's cached polynomials


Part = Piece | Finite  # a number stands on a single point, since no piece is an irrational constant


def value_of(part: Part, x: Real) -> Finite:
    return part(x) if isinstance(part, Piece) else part


def monomial(degree: int) -> Piece:
    _check_degree(abs(degree))
    power = fmpq_poly([1]).left_shift(abs(degree))
    return Piece.of(power) if degree >= 0 else Piece.of(fmpq_poly([1]), power)


def _polynomial(coefficients: tuple[Any, ...]) -> fmpq_poly:
    return fmpq_poly([to_fmpq(coefficient) for coefficient in coefficients])


def _check_degree(degree: int) -> None:
    if degree > MAX_DEGREE:
        raise LimitError(f"A polynomial would have a degree above {MAX_DEGREE:,}; use lower or fewer powers.")


UNDEFINED = Piece((_ZERO,), (_ZERO,))
