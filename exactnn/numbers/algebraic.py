"""Real algebraic numbers. A rational one is always a `Fraction`, so an `Algebraic` is irrational."""

from __future__ import annotations

import copyreg
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any

from flint import arb, arb_poly, ctx, fmpq, fmpq_mpoly, fmpq_mpoly_ctx, fmpq_poly, fmpz, fmpz_poly

from exactnn.numbers.balls import ball, ends, precision
from exactnn.numbers.rational import to_fmpq, to_fraction

_X = fmpq_poly([0, 1])
_ONE = fmpq_poly([1])
_MAX_RADICAND_BITS = 400  # SymPy looks for square factors under a radical, which is slow for long numbers


@dataclass(frozen=True, repr=False)
class Algebraic:
    """An irrational algebraic number, with exact arithmetic and comparisons.

    Attributes
    ----------
    coefficients, polynomial, degree
        Its irreducible polynomial. The integer coefficients, from the constant one up, are coprime and end in a
        positive one, so that equal numbers have equal fields.
    index : int
        Which real root it is, from the least and from 0.

    Examples
    --------
    >>> [_, root] = (exactnn.Piecewise.identity() ** 2).crossings(2)
    >>> root.coefficients, root * root, root > 1
    ((-2, 0, 1), Fraction(2, 1), True)
    """

    coefficients: tuple[int, ...]
    index: int

    @property
    def polynomial(self) -> fmpq_poly:
        return fmpq_poly(list(self.coefficients))

    @property
    def degree(self) -> int:
        return len(self.coefficients) - 1

    def ball(self) -> arb:
        """An enclosure at the working precision."""
        return _root_balls(self.coefficients, ctx.prec)[self.index]

    def image(self, top: fmpq_poly, bottom: fmpq_poly = _ONE) -> Finite:
        """The value of top/bottom here."""
        modulus = self.polynomial / self.coefficients[-1]
        top, bottom = top % modulus, bottom % modulus
        if bottom.is_zero():
            raise ZeroDivisionError
        ratio = top.leading_coefficient() / bottom.leading_coefficient()
        if top == bottom * ratio:
            return to_fraction(ratio)
        # The value is a root of Π (y · bottom − top) over the conjugates. As a characteristic polynomial
        # this is a hundred times slower at degree 100.
        norms = [modulus.resultant(y * bottom - top) for y in range(self.degree + 1)]
        return root_within(
            _interpolated(norms), lambda: arb_poly(top)(self.ball()) / arb_poly(bottom)(self.ball())
        )

    def __add__(self, other: object) -> Finite:
        if not isinstance(other, Algebraic | Fraction | int):
            return NotImplemented
        if not isinstance(other, Algebraic):
            return self.image(_X + to_fmpq(other))
        sums = _eliminated(self, other, lambda x, y, k: (x - y) ** k)
        return root_within(sums, lambda: self.ball() + other.ball())

    def __mul__(self, other: object) -> Finite:
        if not isinstance(other, Algebraic | Fraction | int):
            return NotImplemented
        if not isinstance(other, Algebraic):
            return self.image(_X * to_fmpq(other))
        products = _eliminated(self, other, lambda x, y, k: x**k * y ** (other.degree - k))
        return root_within(products, lambda: self.ball() * other.ball())

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Algebraic:
        flipped = tuple(-c if (self.degree - k) % 2 else c for k, c in enumerate(self.coefficients))
        return Algebraic(flipped, _count_roots(self.coefficients) - 1 - self.index)

    def __abs__(self) -> Algebraic:
        return -self if self < 0 else self

    def __sub__(self, other: Real) -> Finite:
        return self + -other

    def __rsub__(self, other: Real) -> Finite:
        return -self + other

    def __truediv__(self, other: Finite | int) -> Finite:
        return self * (Fraction(1) / other)

    def __rtruediv__(self, other: Finite | int) -> Finite:
        return self.image(_ONE, _X) * other

    def __pow__(self, exponent: int) -> Finite:
        return self.image(_X**exponent) if exponent >= 0 else self.image(_ONE, _X**-exponent)

    def __lt__(self, other: Real) -> bool:
        return self._compare(other) < 0

    def __le__(self, other: Real) -> bool:
        return self._compare(other) <= 0

    def __gt__(self, other: Real) -> bool:
        return self._compare(other) > 0

    def __ge__(self, other: Real) -> bool:
        return self._compare(other) >= 0

    def _compare(self, other: Real) -> int:
        if isinstance(other, float) and math.isinf(other):
            return -1 if other > 0 else 1
        if isinstance(other, Algebraic) and other.coefficients == self.coefficients:
            return self.index - other.index
        return sign_of(lambda: self.ball() - enclose(other))

    def __float__(self) -> float:
        with precision(64):
            return float(self.ball())

    def __repr__(self) -> str:
        return str(to_sympy(self))


Finite = Fraction | Algebraic
Real = Finite | float  # the float is ±math.inf, as the end of an interval or as a limit


def real_roots(polynomial: fmpq_poly, low: Real = -math.inf, high: Real = math.inf) -> list[Finite]:
    """The distinct roots strictly between low and high, ascending. The zero polynomial has none."""
    if polynomial.degree() < 1:
        return []
    return sorted(root for root in _roots(polynomial) if low < root < high)


def enclose(value: Real) -> arb:
    return value.ball() if isinstance(value, Algebraic) else ball(value)


def sign_of(nonzero: Callable[[], arb]) -> int:
    """The sign of a number that is known not to be 0, from ever finer enclosures."""
    bits = 64
    while True:
        with precision(bits):
            value = nonzero()
        if value > 0 or value < 0:
            return 1 if value > 0 else -1
        bits *= 2


def square_root(value: Real) -> Finite:
    return radical(value, 2)


def radical(value: Real, degree: int) -> Finite:
    """The root of this degree, of a number that is not negative."""
    if isinstance(value, Algebraic):
        return root_within(value.polynomial(_X**degree), lambda: value.ball().root(degree))
    # By Capelli's theorem x^n − a is irreducible, for a > 0, unless a is a p-th power for a prime p that divides n.
    terms = [fmpz(term) for term in to_fraction(value).as_integer_ratio()]
    for prime, count in fmpz(degree).factor():
        for _ in range(count):
            roots = [term.root(int(prime)) for term in terms]
            if [root**prime for root in roots] == terms:
                terms, degree = roots, degree // int(prime)
    top, bottom = map(int, terms)
    if degree == 1:
        return Fraction(top, bottom)
    return Algebraic((-top, *[0] * (degree - 1), bottom), 1 - degree % 2)


def between(low: Real, high: Real) -> Fraction:
    """A rational strictly between two different numbers, either of which may be infinite."""
    bits = 16
    while True:
        with precision(bits):
            left, right = (
                ends(end.ball())[side] if isinstance(end, Algebraic) else end
                for side, end in ((1, low), (0, high))
            )
        if isinstance(left, float):
            return Fraction(0) if isinstance(right, float) else right - 1
        if left < right:
            return left + 1 if isinstance(right, float) else (left + right) / 2
        bits *= 2


def to_sympy(value: Real) -> Any:
    """A radical where the polynomial is a binomial or a quadratic; otherwise a CRootOf."""
    import sympy

    if not isinstance(value, Algebraic):
        return sympy.sympify(value)
    constant, *middle, leading = value.coefficients
    if (bits := max(map(abs, value.coefficients)).bit_length()) <= _MAX_RADICAND_BITS:
        if value.degree == 2:
            spread = sympy.sqrt(middle[0] ** 2 - 4 * leading * constant)
            return (-middle[0] + (spread if value.index else -spread)) / (2 * leading)
        # SymPy clears the denominator, which raises it to the power degree − 1.
        if not any(middle) and bits * value.degree <= 4 * _MAX_RADICAND_BITS:
            return (1 if value > 0 else -1) * sympy.root(sympy.Rational(abs(constant), leading), value.degree)
    return _root_of(sympy.PurePoly(value.coefficients[::-1], sympy.Symbol("x")), value.index)


def _root_of(polynomial: Any, index: int) -> Any:
    """SymPy's constructor would try to factor the coefficients, and stall on long ones. So would its pickles."""
    from sympy import CRootOf

    copyreg.pickle(CRootOf, lambda root: (_root_of, (root.poly, root.index)))
    return CRootOf._new(polynomial, index)


def from_root_of(root: Any) -> Finite:
    """The value of a real CRootOf."""
    return real_roots(fmpq_poly([to_fmpq(c) for c in root.poly.all_coeffs()[::-1]]))[root.index]


def _roots(polynomial: fmpq_poly) -> Iterator[Finite]:
    factors = [polynomial] if polynomial.degree() == 1 else [f for f, _ in polynomial.numer().factor()[1]]
    for factor in factors:
        if factor.degree() == 1:
            yield -to_fraction(factor[0]) / to_fraction(factor[1])
        else:
            coefficients = tuple(map(int, factor.coeffs()))
            yield from (Algebraic(coefficients, index) for index in range(_count_roots(coefficients)))


def _count_roots(coefficients: tuple[int, ...]) -> int:
    return len(_root_balls(coefficients, 64))


@lru_cache(maxsize=1 << 14)
def _root_balls(coefficients: tuple[int, ...], bits: int) -> list[arb]:
    """Arb isolates all roots, and gives the real ones in order, with an imaginary part of exactly 0."""
    if not any(coefficients[1:-1]) and coefficients[0] < 0 < coefficients[-1]:  # a radical, perhaps very long
        with precision(bits + 16):
            root = (arb(-coefficients[0]) / coefficients[-1]).root(len(coefficients) - 1)
            return [-root, root] if len(coefficients) % 2 else [root]
    polynomial, centre = fmpz_poly(list(coefficients)), None
    degree, (third, second, first) = len(coefficients) - 1, coefficients[-3:]
    # Arb stalls on roots that are close for their size. Then their variance is tiny, and they are centred.
    if abs((degree - 1) * second**2 - 2 * degree * first * third) << 64 < second**2:
        centre = fmpq(-second, degree * first)
        polynomial, bits = fmpq_poly(polynomial)(_X + centre).numer(), bits + polynomial.height_bits()
    with precision(bits):
        roots = [root.real for root, _ in polynomial.complex_roots() if root.imag.is_zero()]
        return roots if centre is None else [root + centre for root in roots]


def root_within(polynomial: fmpq_poly, enclosure: Callable[[], arb]) -> Finite:
    """The number that is known to be a root of the polynomial, and can be enclosed ever more finely."""
    roots, bits = list(_roots(polynomial)), 64
    while len(roots) > 1:
        with precision(bits):
            target = enclosure()
            roots = [root for root in roots if not target.is_finite() or enclose(root).overlaps(target)]
        bits *= 2
    return roots[0]


def _interpolated(values: list[fmpq]) -> fmpq_poly:
    """The polynomial with these values at 0, 1, 2, …, by Newton's forward differences."""
    total, binomial = fmpq_poly(), _ONE
    for k in range(len(values)):
        total, binomial = total + binomial * values[0], binomial * (_X - k) / (k + 1)
        values = [after - before for before, after in pairwise(values)]
    return total


def _eliminated(first: Algebraic, second: Algebraic, monomial: Callable[..., fmpq_mpoly]) -> fmpq_poly:
    """The resultant in y of first's polynomial in y, and second's with its powers replaced by `monomial`."""
    x, y = fmpq_mpoly_ctx.get(("x", "y")).gens()
    left: fmpq_mpoly = sum(c * y**k for k, c in enumerate(first.coefficients))
    right = sum(c * monomial(x, y, k) for k, c in enumerate(second.coefficients))
    terms = left.resultant(right, "y").to_dict()
    return fmpq_poly([terms.get((k, 0), 0) for k in range(first.degree * second.degree + 1)])
