"""A function of one real variable as the line cut at its breakpoints, in a normal form."""

from __future__ import annotations

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby, pairwise
from typing import Any, Self, cast

from exactnn.errors import InputError
from exactnn.geometry.interval import Interval, as_real, is_finite
from exactnn.numbers.algebraic import Algebraic, Finite, Real, real_roots
from exactnn.numbers.rational import to_fraction
from exactnn.piecewise.piece import UNDEFINED, Part, Piece
from exactnn.runtime.caching import cached_property
from exactnn.typing import RealLike


@dataclass(frozen=True, repr=False)
class Partition:
    """pieces[i] holds strictly between breakpoints i − 1 and i, and values[i] at breakpoint i.

    Breakpoints and values are Fractions or `Algebraic`. Where the function is undefined, the piece is
    `UNDEFINED` or the value is None. Every pole becomes a breakpoint, and no needless breakpoint is kept,
    so `==` is equality of functions.
    """

    breakpoints: tuple[Real, ...]
    pieces: tuple[Piece, ...]
    values: tuple[Finite | None, ...]

    def __post_init__(self) -> None:
        given = [_exact(x) for x in self.breakpoints]
        heights = [None if y is None else _exact(y) for y in self.values]
        if not len(self.pieces) - 1 == len(given) == len(heights) or any(a >= b for a, b in pairwise(given)):
            raise InputError(
                "Give ascending breakpoints, a value at each, and one more piece than breakpoints."
            )
        points, pieces, values = list[Real](), [self.pieces[0]], list[Finite | None]()
        ends: list[Real] = [-math.inf, *given, math.inf]
        for (low, high), piece, value in zip(pairwise(ends), self.pieces, [None, *heights]):
            if is_finite(low) and (piece != pieces[-1] or value != piece.at(low) or _is_pole(piece, value)):
                points.append(low)
                pieces.append(piece)
                values.append(value)
            poles = real_roots(piece.bottom, low, high) if len(piece.denominator) > 1 else []
            points += poles
            pieces += [piece] * len(poles)
            values += [None] * len(poles)
        vars(self).update(breakpoints=tuple(points), pieces=tuple(pieces), values=tuple(values))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.breakpoints, self.pieces, self.values))

    @cached_property
    def is_linear(self) -> bool:
        """Whether every piece is affine and every breakpoint and value rational, as the engine needs."""
        rational = all(isinstance(number, Fraction) for number in self.breakpoints + self.values)
        return rational and all(piece.line for piece in self.pieces)

    @property
    def knots(self) -> list[tuple[Fraction, Fraction]]:
        """The breakpoints with their values, of a function that `is_linear`."""
        return cast(list[tuple[Fraction, Fraction]], list(zip(self.breakpoints, self.values)))

    @cached_property
    def is_continuous(self) -> bool:
        """On the set where it is defined."""
        sides = zip(self.breakpoints, self.values, pairwise(self.pieces))
        return all(y is None or p.at(x) == y for x, y, pieces in sides for p in pieces if p.is_defined)

    @property
    def count(self) -> int:
        """The fewest intervals on each of which it is one piece. A single point can be one."""
        return sum(1 for _ in self.parts())

    def spans(self) -> Iterator[tuple[Real, Real, Piece]]:
        """The open intervals on which it is defined, as (low, high, piece)."""
        spans = zip((-math.inf, *self.breakpoints), (*self.breakpoints, math.inf), self.pieces)
        return (span for span in spans if span[2].is_defined)

    def parts(self) -> Iterator[tuple[Interval, Part]]:
        """Each piece with the ends at which it gives the value, and each other value on its own."""
        low: Real = -math.inf
        has_low = False
        for x, value, (left, right) in zip(self.breakpoints, self.values, pairwise(self.pieces)):
            joins_left, joins_right = (value is not None and side.at(x) == value for side in (left, right))
            if left.is_defined:
                yield Interval(low, x, has_low, joins_left), left
            if value is not None and not (joins_left or joins_right):
                yield (
                    Interval(x, x, True, True),
                    value if isinstance(value, Algebraic) else Piece.constant(value),
                )
            low, has_low = x, joins_right
        if self.pieces[-1].is_defined:
            yield Interval(low, math.inf, has_low, False), self.pieces[-1]

    def at(self, x: Real) -> Finite | None:
        """The value, or None where there is none."""
        index = bisect_left(self.breakpoints, x)
        if index < len(self.breakpoints) and self.breakpoints[index] == x:
            return self.values[index]
        return self.pieces[index].at(x)

    def beside(self, x: Real, side: int) -> Piece:
        """The piece just right (side 1) or left (side −1) of x."""
        return self.pieces[(bisect_right if side > 0 else bisect_left)(self.breakpoints, x)]

    def limit(self, x: RealLike, side: str = "+") -> Real:
        """The limit from the right ("+") or the left ("-"), or at ±inf. It may be infinite."""
        x = as_real(x)
        direction = 1 if (side == "+" if is_finite(x) else x < 0) else -1
        if side not in ("+", "-") or not (piece := self.beside(x, direction)).is_defined:
            raise InputError(
                f'There is no limit at {x} from side {side!r}; give "+" or "-", where it is defined.'
            )
        return piece.limit(x, direction)

    def restrict(self, low: RealLike | Interval | None = None, high: RealLike | None = None) -> Self:
        """Undefined outside [low, high], or outside an `Interval` given alone."""
        within = low if isinstance(low, Interval) else Interval.closed(low, high)
        first, last = bisect_right(self.breakpoints, within.low), bisect_left(self.breakpoints, within.high)
        points, values = self.breakpoints[first:last], self.values[first:last]
        pieces = self.pieces[first : last + 1]
        if within.low == within.high:
            return type(self)((within.low,), (UNDEFINED, UNDEFINED), (self.at(within.low),))
        if is_finite(within.low):
            points, pieces = (within.low, *points), (UNDEFINED, *pieces)
            values = (self.at(within.low) if within.has_low else None, *values)
        if is_finite(within.high):
            points, pieces = (*points, within.high), (*pieces, UNDEFINED)
            values = (*values, self.at(within.high) if within.has_high else None)
        return type(self)(points, pieces, values)

    def runs(self) -> Iterator[tuple[Interval, Real | None]]:
        """For a step function: the maximal intervals of one value, or of none, in order."""
        parts = []
        for index, (low, high) in enumerate(pairwise((-math.inf, *self.breakpoints, math.inf))):
            parts += [(Interval(low, low, True, True), self.values[index - 1])] if index else []
            parts.append((Interval(low, high), self.pieces[index].at(0)))
        for value, group in groupby(parts, key=operator.itemgetter(1)):
            intervals = [interval for interval, _ in group]
            yield intervals[0]._replace(high=intervals[-1].high, has_high=intervals[-1].has_high), value


def _exact(number: Any) -> Finite:
    return number if isinstance(number, Fraction | Algebraic) else to_fraction(number)


def _is_pole(piece: Piece, value: Real | None) -> bool:
    return value is None and piece.is_defined
