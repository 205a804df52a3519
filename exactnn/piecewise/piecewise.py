"""Piecewise rational functions of one real variable, as values with exact arithmetic and calculus."""

from __future__ import annotations

import operator
from collections.abc import Container, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast, overload

from exactnn.errors import InputError, UnsupportedError
from exactnn.expressions.quantity import DIGITS, Quantity
from exactnn.geometry.interval import Interval, as_real
from exactnn.numbers.algebraic import Algebraic, Finite, Real
from exactnn.numbers.rational import is_symbolic, plain_number, to_fraction
from exactnn.piecewise.integral import Integral
from exactnn.piecewise.line import Line
from exactnn.piecewise.overlay import chosen, composed, pointwise
from exactnn.piecewise.partition import Partition
from exactnn.piecewise.piece import Piece as Piece
from exactnn.piecewise.piece import monomial
from exactnn.piecewise.supremum import Supremum
from exactnn.typing import Function, Number, RealLike

if TYPE_CHECKING:
    from sympy import Expr

_SHOWN = 6  # pieces, up to which the formula is printed


class Piecewise(Partition):
    """A piecewise rational function of one variable, with exact arithmetic and calculus.

    It is immutable, and undefined at its poles. `+`, `-`, `*`, `/`, `**` and `abs` work point by point, calling it
    evaluates or composes, and `==` is equality of functions. Methods with `low` and `high` work between these, by
    default wherever it is defined, and enclose an irrational result to `digits` digits.

    Attributes
    ----------
    breakpoints
        Ascending, as Fractions or `Algebraic` numbers.
    pieces
        A `Piece` for each open interval before, between and after them.
    values
        At each breakpoint; None where it is undefined.

    Examples
    --------
    >>> x = exactnn.Piecewise.identity()
    >>> f = abs(x**2 - 1)
    >>> f.breakpoints, f(2), f.integral(-1, 1)
    ((Fraction(-1, 1), Fraction(1, 1)), Fraction(3, 1), 4/3)
    """

    __array_ufunc__ = None

    @classmethod
    def linear(
        cls,
        breakpoints: Sequence[Number],
        lines: Sequence[tuple[Number, Number]],
        values: Sequence[Number] | None = None,
    ) -> Piecewise:
        """A piecewise-linear function.

        Parameters
        ----------
        breakpoints : Sequence[Number]
            Ascending.
        lines : Sequence[tuple[Number, Number]]
            A pair (slope, intercept) for each interval, so one more than there are breakpoints.
        values : Sequence[Number], optional
            At the breakpoints. By default each belongs to the line on its right.

        Examples
        --------
        >>> exactnn.Piecewise.linear([0], [(0, 0), (1, 0)])(3)
        Fraction(3, 1)
        """
        points = tuple(map(to_fraction, breakpoints))
        pieces = tuple(Piece((to_fraction(intercept), to_fraction(slope))) for slope, intercept in lines)
        on_the_right = (piece(x) for piece, x in zip(pieces[1:], points))
        return cls(points, pieces, tuple(on_the_right if values is None else cast(Sequence[Finite], values)))

    @classmethod
    def of(cls, value: Function) -> Piecewise:
        """From a number, a `Piece`, or a SymPy expression in x. The float 0.1 is 1/10."""
        if isinstance(value, Piecewise):
            return value
        if is_symbolic(value):
            from exactnn.piecewise.symbolic import require_one_variable

            require_one_variable([value], names=("x", "x0"))
            return cls.from_sympy(value)
        return cls((), (value if isinstance(value, Piece) else Piece.constant(plain_number(value)),), ())

    @classmethod
    def identity(cls) -> Piecewise:
        """The function x, from which arithmetic makes others."""
        return cls.of(monomial(1))

    @classmethod
    def from_sympy(cls, expression: Expr) -> Piecewise:
        """As a function of its one symbol, whatever its name.

        It may hold sums, products, integer powers, Abs, Max, Min, sign, Heaviside and Piecewise. Poles stay.
        """
        from exactnn.piecewise.symbolic import require_one_variable, substituted

        require_one_variable([expression])
        return substituted(expression, cls.identity())

    def to_sympy(self, symbol: Expr | None = None) -> Expr:
        """A SymPy Piecewise in the symbol (x by default), which is nan where this function is undefined."""
        from exactnn.piecewise.symbolic import to_sympy

        return to_sympy(self, symbol)

    def to_latex(self, symbol: str = "x") -> str:
        r"""For math mode, as the `cases` of amsmath: each piece with the interval on which it holds.

        Examples
        --------
        >>> print(abs(exactnn.Piecewise.identity()).to_latex())
        \begin{cases}
        - x & \text{if } x \le 0 \\
        x & \text{if } 0 \le x
        \end{cases}
        """
        from exactnn.piecewise.symbolic import to_latex

        return to_latex(self, symbol)

    def _repr_latex_(self) -> str | None:
        return f"$\\displaystyle {self.to_latex()}$" if len(self.pieces) <= 4 * _SHOWN else None

    def __repr__(self) -> str:
        if len(self.pieces) > _SHOWN:
            return f"<Piecewise with {self.count:,} pieces>"
        return f"<Piecewise {self.to_sympy()}>"

    @overload
    def __call__(self, x: Piecewise) -> Piecewise: ...
    @overload
    def __call__(self, x: Fraction | int) -> Fraction: ...
    @overload
    def __call__(self, x: RealLike) -> Finite: ...
    def __call__(self, x: Piecewise | RealLike) -> Piecewise | Finite:
        """The value at a number, or the composition with a function."""
        if isinstance(x, Piecewise):
            return composed(self, x)
        if (value := self.at(as_real(x))) is None:
            raise InputError(f"The function is undefined at {x}; keep its argument away from there.")
        return value

    # Arithmetic. A result is undefined wherever an operand is.

    def __add__(self, other: Function) -> Piecewise:
        return pointwise(operator.add, self, Piecewise.of(other))

    def __sub__(self, other: Function) -> Piecewise:
        return pointwise(operator.sub, self, Piecewise.of(other))

    def __mul__(self, other: Function) -> Piecewise:
        return pointwise(operator.mul, self, Piecewise.of(other))

    def __truediv__(self, other: Function) -> Piecewise:
        return self * Piecewise.of(other) ** -1

    def __pow__(self, exponent: int) -> Piecewise:
        if exponent != int(exponent):
            raise UnsupportedError(f"The power {exponent} is not piecewise rational; give an integer.")
        return Piecewise.of(monomial(int(exponent)))(self)

    def __neg__(self) -> Piecewise:
        return pointwise(operator.neg, self)

    def __abs__(self) -> Piecewise:
        return Piecewise.linear([0], [(-1, 0), (1, 0)])(self)

    def __rsub__(self, other: Function) -> Piecewise:
        return -self + other

    def __rtruediv__(self, other: Function) -> Piecewise:
        return self**-1 * other

    __radd__ = __add__
    __rmul__ = __mul__

    def maximum(self, other: Function) -> Piecewise:
        """The larger of two functions at each point. For the largest value, see `supremum`."""
        return (self - other).has_sign({1}).choose(self, other)

    def minimum(self, other: Function) -> Piecewise:
        """The smaller of two functions at each point. For the least value, see `infimum`."""
        return (self - other).has_sign({-1}).choose(self, other)

    def has_sign(self, signs: Container[int], level: Function | Algebraic = 0) -> Piecewise:
        """1 where the sign of self − level is among these (of −1, 0 and 1), and 0 elsewhere."""
        return self._stepped(level, *(int(sign in signs) for sign in (-1, 0, 1)))

    def _stepped(self, level: Any, below: int, at: int, above: int) -> Piecewise:
        if isinstance(level, Piecewise) or (is_symbolic(level) and level.free_symbols):
            return (self - level)._stepped(0, below, at, above)
        step = Piecewise((as_real(level),), (Piece.constant(below), Piece.constant(above)), (Fraction(at),))
        return step(self)

    def choose(self, where_one: Function, where_zero: Function) -> Piecewise:
        """For a function that is 0 or 1: one of two others. What is not chosen may be undefined."""
        return chosen(self, Piecewise.of(where_one), Piecewise.of(where_zero))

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

    def antiderivative(self, start: Number = 0) -> Piecewise:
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

    def integral(
        self, low: RealLike | None = None, high: RealLike | None = None, digits: int = DIGITS
    ) -> Quantity:
        """The definite integral, exact or enclosed.

        Examples
        --------
        >>> (exactnn.Piecewise.identity() ** 2).integral(0, 1).exact
        Fraction(1, 3)
        """
        total = Integral()
        for left, right, piece in self.restrict(low, high).spans():
            total.add(piece, left, right)
        return total.quantity(digits)

    def supremum(
        self, low: RealLike | None = None, high: RealLike | None = None, digits: int = DIGITS
    ) -> Quantity:
        """The least upper bound, with its place, and whether it is attained there or only a one-sided limit.

        Examples
        --------
        >>> x = exactnn.Piecewise.identity()
        >>> peak = (x - x**2).supremum()
        >>> peak.exact, peak.at, peak.attained
        (Fraction(1, 4), (Fraction(1, 2),), True)
        """
        return self._extremum(low, high, 1, digits)

    def infimum(
        self, low: RealLike | None = None, high: RealLike | None = None, digits: int = DIGITS
    ) -> Quantity:
        """The greatest lower bound, as `supremum` gives the least upper one."""
        return self._extremum(low, high, -1, digits)

    def _extremum(self, low: Any, high: Any, sign: int, digits: int) -> Quantity:
        found, parts = Supremum((sign,)), list(self.restrict(low, high).parts())
        if not parts:
            raise InputError("The function is defined nowhere in that interval; choose another.")
        for interval, piece in parts:
            found.scan(interval, piece)
        return found.quantity(Line(parts[-1 if (found.best.place or 0) > 0 else 0][0]), digits)

    def level_set(self, level: Function | Algebraic = 0) -> list[Interval]:
        """The maximal intervals, mostly single points, on which it equals the level."""
        return [interval for interval, value in self.has_sign({0}, level).runs() if value]

    def crossings(self, level: Function | Algebraic = 0) -> list[Real]:
        """Where it passes from one side of the level to the other: a jump may, and a touch does not."""
        sides = [(interval, sign) for interval, sign in self._stepped(level, -1, 0, 1).runs() if sign]
        return [first.high for (first, sign), (_, following) in pairwise(sides) if sign != following]
