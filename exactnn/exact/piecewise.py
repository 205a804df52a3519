"""Piecewise rational functions of one real variable."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from exactnn.errors import InputError
from exactnn.exact.rational import to_fraction


@dataclass(frozen=True)
class Piece:
    """A quotient of polynomials, by their coefficients from the constant one up."""

    numerator: tuple[Fraction, ...]
    denominator: tuple[Fraction, ...] = (Fraction(1),)

    @property
    def line(self) -> tuple[Fraction, Fraction] | None:
        """(slope, intercept), if the piece is affine."""
        if len(self.numerator) > 2 or len(self.denominator) > 1:
            return None
        intercept, slope = (*self.numerator, Fraction(0), Fraction(0))[:2]
        return slope / self.denominator[0], intercept / self.denominator[0]

    def __call__(self, x: Fraction) -> Fraction:
        top, bottom = (sum(c * x**k for k, c in enumerate(p)) for p in (self.numerator, self.denominator))
        return Fraction(top) / bottom


@dataclass(frozen=True)
class Piecewise:
    """pieces[i] holds strictly between breakpoints i − 1 and i, and values[i] at breakpoint i."""

    breakpoints: tuple[Fraction, ...]
    pieces: tuple[Piece, ...]
    values: tuple[Fraction, ...]

    @classmethod
    def linear(
        cls, breakpoints: Sequence[Any], lines: Sequence[tuple[Any, Any]], values: Sequence[Any] | None = None
    ) -> Piecewise:
        """From (slope, intercept) pairs. Without `values`, a breakpoint belongs to the piece on its right."""
        points = [to_fraction(point) for point in breakpoints]
        if len(lines) != len(points) + 1 or points != sorted(set(points)):
            raise InputError("Give ascending breakpoints, and one more piece than breakpoints.")
        pieces = [Piece((to_fraction(intercept), to_fraction(slope))) for slope, intercept in lines]
        heights = [to_fraction(v) for v in values] if values else [p(x) for p, x in zip(pieces[1:], points)]
        kept = [i for i, x in enumerate(points) if pieces[i] != pieces[i + 1] or pieces[i](x) != heights[i]]
        return cls(
            tuple(points[i] for i in kept),
            (pieces[0], *(pieces[i + 1] for i in kept)),
            tuple(heights[i] for i in kept),
        )

    @property
    def is_linear(self) -> bool:
        """Whether every piece is affine and every breakpoint and value rational, as the engine needs."""
        return all(piece.line for piece in self.pieces)

    @property
    def is_continuous(self) -> bool:
        sides = zip(self.breakpoints, self.values, self.pieces, self.pieces[1:])
        return all(left(x) == value == right(x) for x, value, left, right in sides)

    def __call__(self, x: Fraction) -> Fraction:
        index = bisect_left(self.breakpoints, x)
        if index < len(self.breakpoints) and self.breakpoints[index] == x:
            return self.values[index]
        return self.pieces[index](x)
