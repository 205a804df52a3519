"""Piecewise rational functions of one real variable, as values with exact arithmetic and calculus."""

from __future__ import annotations

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

from exactnn.errors import InputError, UnsupportedError
from exactnn.exact.algebraic import Algebraic, Real, between, real_roots
from exactnn.exact.integral import Integral
from exactnn.exact.interval import Interval, as_real, is_finite
from exactnn.exact.line import Line
from exactnn.exact.piece import UNDEFINED, Part, monomial
from exactnn.exact.piece import Piece as Piece
from exactnn.exact.quantity import DIGITS, Quantity
from exactnn.exact.rational import plain_number, to_fraction
from exactnn.exact.supremum import Supremum

_SHOWN = 6  # pieces, up to which the formula is printed


@dataclass(frozen=True, repr=False)
class Piecewise:
    """pieces[i] holds strictly between breakpoints i − 1 and i, and values[i] at breakpoint i.

    Breakpoints and values are Fractions or `Algebraic`. Where the function is undefined, the piece is
    `UNDEFINED` or the value is None. Every pole becomes a breakpoint, and no needless breakpoint is kept,
    so `==` is equality of functions.
    """

    breakpoints: tuple[Real, ...]
    pieces: tuple[Piece, ...]
    values: tuple[Real, ...]

    __array_ufunc__ = None

    def __post_init__(self) -> None:
        given, heights = [_exact(x) for x in self.breakpoints], [_exact(y) for y in self.values]
        if not len(self.pieces) - 1 == len(given) == len(heights) or any(a >= b for a, b in pairwise(given)):
            raise InputError(
                "Give ascending breakpoints, a value at each, and one more piece than breakpoints."
            )
        points, pieces, values = [], [self.pieces[0]], []
        for low, high, piece, value in zip(
            [-math.inf, *given], [*given, math.inf], self.pieces, [None, *heights]
        ):
            if is_finite(low) and (piece != pieces[-1] or value != piece.at(low) or _is_pole(piece, value)):
                points.append(low)
                pieces.append(piece)
                values.append(value)
            poles = real_roots(piece.bottom, low, high) if len(piece.denominator) > 1 else []
            points += poles
            pieces += [piece] * len(poles)
            values += [None] * len(poles)
        vars(self).update(breakpoints=tuple(points), pieces=tuple(pieces), values=tuple(values))

    @classmethod
    def linear(
        cls, breakpoints: Sequence[Any], lines: Sequence[tuple[Any, Any]], values: Sequence[Any] | None = None
    ) -> Piecewise:
        """From (slope, intercept) pairs. Without `values`, a breakpoint belongs to the piece on its right."""
        points = tuple(map(to_fraction, breakpoints))
        pieces = tuple(Piece((intercept, slope)) for slope, intercept in lines)
        on_the_right = (piece(x) for piece, x in zip(pieces[1:], points))
        return cls(points, pieces, tuple(on_the_right if values is None else values))

    @classmethod
    def of(cls, value: Any) -> Piecewise:
        """From a number, a `Piece`, or a SymPy expression in one symbol. The float 0.1 is 1/10."""
        if isinstance(value, Piecewise):
            return value
        if hasattr(value, "free_symbols"):
            return cls.from_sympy(value)
        return cls((), (value if isinstance(value, Piece) else Piece.constant(plain_number(value)),), ())

    @classmethod
    def identity(cls) -> Piecewise:
        return cls.of(monomial(1))

    @classmethod
    def from_sympy(cls, expression: Any) -> Piecewise:
        """Sums, products, integer powers, Abs, Max, Min, sign, Heaviside and Piecewise. Poles stay."""
        from exactnn.exact.symbolic import from_sympy

        return from_sympy(expression)

    def to_sympy(self, symbol: Any = None) -> Any:
        """A SymPy Piecewise in the symbol (x by default), which is nan where this function is undefined."""
        from exactnn.exact.symbolic import to_sympy

        return to_sympy(self, symbol)

    def __repr__(self) -> str:
        if len(self.pieces) > _SHOWN:
            return f"<Piecewise with {self.count:,} pieces>"
        return f"<Piecewise {self.to_sympy()}>"

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.breakpoints, self.pieces, self.values))

    # What it is

    @cached_property
    def is_linear(self) -> bool:
        """Whether every piece is affine and every breakpoint and value rational, as the engine needs."""
        rational = all(isinstance(number, Fraction) for number in self.breakpoints + self.values)
        return rational and all(piece.line for piece in self.pieces)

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
        low, has_low = -math.inf, False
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

    def at(self, x: Real) -> Real | None:
        """The value, or None where there is none."""
        index = bisect_left(self.breakpoints, x)
        if index < len(self.breakpoints) and self.breakpoints[index] == x:
            return self.values[index]
        return self.pieces[index].at(x)

    def beside(self, x: Real, side: int) -> Piece:
        """The piece just right (side 1) or left (side −1) of x."""
        return self.pieces[(bisect_right if side > 0 else bisect_left)(self.breakpoints, x)]

    def __call__(self, x: Any) -> Any:
        """The value at a number, or the composition with a function."""
        if isinstance(x, Piecewise):
            return self._after(x)
        if (value := self.at(as_real(x))) is None:
            raise InputError(f"The function is undefined at {x}; keep its argument away from there.")
        return value

    def limit(self, x: Any, side: str = "+") -> Real:
        """The limit from the right ("+") or the left ("-"), or at ±inf. It may be infinite."""
        x = as_real(x)
        direction = 1 if (side == "+" if is_finite(x) else x < 0) else -1
        if side not in ("+", "-") or not (piece := self.beside(x, direction)).is_defined:
            raise InputError(
                f'There is no limit at {x} from side {side!r}; give "+" or "-", where it is defined.'
            )
        return piece.limit(x, direction)

    # Arithmetic. A result is undefined wherever an operand is.

    def __add__(self, other: Any) -> Piecewise:
        return _pointwise(operator.add, self, other)

    def __sub__(self, other: Any) -> Piecewise:
        return _pointwise(operator.sub, self, other)

    def __mul__(self, other: Any) -> Piecewise:
        return _pointwise(operator.mul, self, other)

    def __truediv__(self, other: Any) -> Piecewise:
        return self * Piecewise.of(other) ** -1

    def __pow__(self, exponent: int) -> Piecewise:
        if exponent != int(exponent):
            raise UnsupportedError(f"The power {exponent} is not piecewise rational; give an integer.")
        return Piecewise.of(monomial(int(exponent)))(self)

    def __neg__(self) -> Piecewise:
        return _pointwise(operator.neg, self)

    def __abs__(self) -> Piecewise:
        return Piecewise.linear([0], [(-1, 0), (1, 0)])(self)

    def __rsub__(self, other: Any) -> Piecewise:
        return -self + other

    def __rtruediv__(self, other: Any) -> Piecewise:
        return self**-1 * other

    __radd__ = __add__
    __rmul__ = __mul__

    def maximum(self, other: Any) -> Piecewise:
        """The larger of two functions at each point. For the largest value, see `supremum`."""
        return (self - other).has_sign({1}).choose(self, other)

    def minimum(self, other: Any) -> Piecewise:
        return (self - other).has_sign({-1}).choose(self, other)

    def has_sign(self, signs: Container[int], level: Any = 0) -> Piecewise:
        """1 where the sign of self − level is among these (of −1, 0 and 1), and 0 elsewhere."""
        return self._stepped(level, *(int(sign in signs) for sign in (-1, 0, 1)))

    def _stepped(self, level: Any, below: int, at: int, above: int) -> Piecewise:
        if isinstance(level, Piecewise) or getattr(level, "free_symbols", None):
            return (self - level)._stepped(0, below, at, above)
        return Piecewise((as_real(level),), (Piece.constant(below), Piece.constant(above)), (at,))(self)

    def choose(self, where_one: Any, where_zero: Any) -> Piecewise:
        """For a function that is 0 or 1: one of two others. What is not chosen may be undefined."""
        points, pieces, values = _aligned([self, Piecewise.of(where_one), Piecewise.of(where_zero)])
        chosen = [
            UNDEFINED if not test.is_defined else a if any(test.numerator) else b for test, a, b in pieces
        ]
        return Piecewise(
            points, tuple(chosen), tuple(None if t is None else a if t else b for t, a, b in values)
        )

    def restrict(self, low: Any = None, high: Any = None) -> Piecewise:
        """Undefined outside [low, high], or outside an `Interval` given alone."""
        within = low if isinstance(low, Interval) else Interval.closed(low, high)
        first, last = bisect_right(self.breakpoints, within.low), bisect_left(self.breakpoints, within.high)
        points, values = self.breakpoints[first:last], self.values[first:last]
        pieces = self.pieces[first : last + 1]
        if within.low == within.high:
            return Piecewise((within.low,), (UNDEFINED, UNDEFINED), (self.at(within.low),))
        if is_finite(within.low):
            points, pieces = (within.low, *points), (UNDEFINED, *pieces)
            values = (self.at(within.low) if within.has_low else None, *values)
        if is_finite(within.high):
            points, pieces = (*points, within.high), (*pieces, UNDEFINED)
            values = (*values, self.at(within.high) if within.has_high else None)
        return Piecewise(points, pieces, values)

    def _after(self, inner: Piecewise) -> Piecewise:
        points, pieces, values = [], [], []
        for index, piece in enumerate(inner.pieces):
            low = inner.breakpoints[index - 1] if index else -math.inf
            high = inner.breakpoints[index] if index < len(inner.breakpoints) else math.inf
            cuts = self._preimages(piece, low, high)
            ends = [low, *(x for x, _ in cuts), high]
            pieces += [self._after_piece(piece, left, right) for left, right in pairwise(ends)]
            if is_finite(high):
                cuts.append((high, None if inner.values[index] is None else self.at(inner.values[index])))
            points += [x for x, _ in cuts]
            values += [value for _, value in cuts]
        return Piecewise(tuple(points), tuple(pieces), tuple(values))

    def _preimages(self, inner: Piece, low: Real, high: Real) -> list[tuple[Real, Real]]:
        """Where `inner` meets a breakpoint, with the value there."""
        if inner.is_constant or not inner.is_defined:
            return []
        met: Iterable[int] = range(len(self.breakpoints))
        if inner.line:
            bottom, top = sorted((inner.limit(low, 1), inner.limit(high, -1)))
            met = range(bisect_right(self.breakpoints, bottom), bisect_left(self.breakpoints, top))
        cuts = [(x, self.values[k]) for k in met for x in inner.solve(self.breakpoints[k], low, high)]
        return sorted(cuts, key=operator.itemgetter(0))

    def _after_piece(self, inner: Piece, low: Real, high: Real) -> Piece:
        if not inner.is_defined:
            return UNDEFINED
        sample = inner(between(low, high))
        if not inner.is_constant:
            return self.beside(sample, 1).after(inner)
        value = self.at(sample)
        return UNDEFINED if value is None else Piece.constant(value)

    # Calculus, on the set where it is defined, or the part of that between low and high.

    def derivative(self) -> Piecewise:
        """Undefined at kinks and jumps, and one-sided at an end of the domain."""
        slopes = [piece.derivative() for piece in self.pieces]
        values = []
        for index, (x, value) in enumerate(zip(self.breakpoints, self.values)):
            sides = [k for k in (index, index + 1) if slopes[k].is_defined]
            limits = {slopes[k].at(x) if self.pieces[k].at(x) == value else None for k in sides}
            values.append(limits.pop() if len(limits) == 1 else None)
        return Piecewise(self.breakpoints, tuple(slopes), tuple(values))

    def antiderivative(self, start: Any = 0) -> Piecewise:
        """x ↦ the integral from `start` to x, for polynomial pieces with rational breakpoints."""
        spans = list(self.spans())
        irrational = any(isinstance(x, Algebraic) for x in self.breakpoints)
        gaps = any(left[1] != right[0] for left, right in pairwise(spans))
        if irrational or gaps or not spans or not all(piece.is_polynomial for _, _, piece in spans):
            raise UnsupportedError("This antiderivative may not be piecewise rational; use `integral`.")
        pieces, values = [Piece.of(self.pieces[0].top.integral())], []
        for x, piece in zip(self.breakpoints, self.pieces[1:]):
            values.append(pieces[-1](x))
            primitive = Piece.of(piece.top.integral())
            pieces.append(primitive + Piece.constant(values[-1] - primitive(x)))
        whole = Piecewise(self.breakpoints, tuple(pieces), tuple(values)).restrict(spans[0][0], spans[-1][1])
        return whole - whole(start)

    def integral(self, low: Any = None, high: Any = None, digits: int = DIGITS) -> Quantity:
        total = Integral()
        for left, right, piece in self.restrict(low, high).spans():
            total.add(piece, left, right)
        return total.quantity(digits)

    def supremum(self, low: Any = None, high: Any = None, digits: int = DIGITS) -> Quantity:
        """With its place, and whether it is attained there or only a one-sided limit."""
        return self._extremum(low, high, 1, digits)

    def infimum(self, low: Any = None, high: Any = None, digits: int = DIGITS) -> Quantity:
        return self._extremum(low, high, -1, digits)

    def _extremum(self, low: Any, high: Any, sign: int, digits: int) -> Quantity:
        found, parts = Supremum((sign,)), list(self.restrict(low, high).parts())
        if not parts:
            raise InputError("The function is defined nowhere in that interval; choose another.")
        for interval, piece in parts:
            found.scan(interval, piece)
        return found.quantity(Line(parts[-1 if found.place > 0 else 0][0]), digits)

    def level_set(self, level: Any = 0) -> list[Interval]:
        """The maximal intervals, mostly single points, on which it equals the level."""
        return [interval for interval, value in self.has_sign({0}, level).runs() if value]

    def crossings(self, level: Any = 0) -> list[Real]:
        """Where it passes from one side of the level to the other: a jump may, and a touch does not."""
        sides = [(interval, sign) for interval, sign in self._stepped(level, -1, 0, 1).runs() if sign]
        return [first.high for (first, sign), (_, following) in pairwise(sides) if sign != following]

    def runs(self) -> Iterator[tuple[Interval, Real | None]]:
        """For a step function: the maximal intervals of one value, or of none, in order."""
        parts = []
        for index, (low, high) in enumerate(pairwise((-math.inf, *self.breakpoints, math.inf))):
            parts += [(Interval(low, low, True, True), self.values[index - 1])] if index else []
            parts.append((Interval(low, high), self.pieces[index].at(0)))
        for value, group in groupby(parts, key=operator.itemgetter(1)):
            intervals = [interval for interval, _ in group]
            yield intervals[0]._replace(high=intervals[-1].high, has_high=intervals[-1].has_high), value


def _exact(number: Any) -> Real:
    return number if number is None or isinstance(number, Fraction | Algebraic) else to_fraction(number)


def _is_pole(piece: Piece, value: Real | None) -> bool:
    return value is None and piece.is_defined


def _aligned(functions: list[Piecewise]) -> tuple[tuple[Real, ...], list[Any], list[Any]]:
    """All their breakpoints, with each one's piece between them and value at them."""
    points = tuple(x for x, _ in groupby(sorted(x for function in functions for x in function.breakpoints)))
    all_pieces, all_values = [], []
    for function in functions:
        index, pieces, values = 0, [function.pieces[0]], []
        for x in points:
            own = index < len(function.breakpoints) and function.breakpoints[index] == x
            values.append(function.values[index] if own else pieces[-1].at(x))
            index += own
            pieces.append(function.pieces[index])
        all_pieces.append(pieces)
        all_values.append(values)
    return points, list(zip(*all_pieces)), list(zip(*all_values))


def _pointwise(operation: Callable[..., Any], *operands: Any) -> Piecewise:
    points, pieces, values = _aligned([Piecewise.of(operand) for operand in operands])
    combined = tuple(None if None in row else operation(*row) for row in values)
    return Piecewise(points, tuple(operation(*row) for row in pieces), combined)
