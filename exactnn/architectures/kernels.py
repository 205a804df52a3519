"""The tangent kernel of infinitely many Gaussian ReLU units: k(x, y) = x·y (π − the angle between them)/(2π).

Coordinates are rational, or real SymPy constants such as sqrt(2)/2.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

from flint import arb, arb_mat

from exactnn.analysis.evaluate import check_digits
from exactnn.constructions.parameters import integer, listed, number
from exactnn.errors import InputError, UnsupportedError
from exactnn.expressions.evaluator import compile_expression
from exactnn.expressions.quantity import DIGITS, Quantity
from exactnn.numbers.balls import Undefined, bits_for, ends, precision
from exactnn.typing import RealLike

MAX_TERMS = 1000
_DOUBLINGS = 5  # of the precision


def limit_kernel(x: Sequence[RealLike], y: Sequence[RealLike], digits: int = DIGITS) -> Quantity:
    """The tangent kernel k(x, y) of an infinitely wide ReLU layer, as a formula and an enclosure.

    Parameters
    ----------
    x, y : Sequence[RealLike]
        Vectors of one length.
    digits : int, optional
        Of the enclosure.

    Examples
    --------
    >>> exactnn.architectures.limit_kernel([1, 0], [1, 1]).exact
    Fraction(3, 8)
    """
    return _quantity(_kernel(_vector(x), _vector(y)), digits)


def limit_kernel_series(terms: int, digits: int = DIGITS) -> list[Quantity]:
    """The first Taylor coefficients of k on the unit sphere, in z = x·y − 1/2.

    With t = z + 1/2, k = t/4 + t arcsin(t)/(2π), and A = arcsin t solves (1 − t²)A'' = tA'.

    Parameters
    ----------
    terms, digits
        How many, and the digits of each enclosure.

    Examples
    --------
    >>> exactnn.architectures.limit_kernel_series(1)[0].exact
    Fraction(1, 6)
    """
    from sympy import Rational, pi, sqrt

    arcsin = [pi / 6, 2 / sqrt(3)]
    for n in range(integer("terms", terms, most=MAX_TERMS) - 2):
        arcsin.append(
            (2 * (n + 1) * (2 * n + 1) * arcsin[-1] + 4 * n**2 * arcsin[-2]) / (3 * (n + 1) * (n + 2))
        )
    series = [((before + own / 2) / (2 * pi)).expand() for before, own in zip([0, *arcsin], arcsin)]
    series[0] += Rational(1, 8)
    series[1] += Rational(1, 4)
    return [_quantity(coefficient, digits) for coefficient in series[:terms]]


class KernelInterpolant:
    """The function Σ α_j k(·, x_j) of the `limit_kernel` that takes given values. It can be called.

    Parameters
    ----------
    points, values
        The x_j, and the value at each.
    digits : int, optional
        Of the enclosures.

    Attributes
    ----------
    coefficients, determinant
        Enclosures of the α_j, and of the determinant of the Gram matrix, which is shown to be positive.

    Examples
    --------
    >>> fit = exactnn.architectures.KernelInterpolant([[1, 0], [0, 1]], [1, 2])
    >>> round(float(fit([0, 1])), 6)
    2.0
    """

    def __init__(
        self, points: Sequence[Sequence[RealLike]], values: Sequence[RealLike], digits: int = DIGITS
    ) -> None:
        self._points, self._values, self._digits = [*map(_vector, points)], _vector(values), digits
        if not 0 < len(points) == len(self._values):
            raise InputError(f"There are {len(points)} points and {len(self._values)} values; pair them up.")
        self._gram = [[_kernel(x, y) for y in self._points[: i + 1]] for i, x in enumerate(self._points)]
        self._solutions: dict[int, list[arb]] = {}
        self.determinant, *self.coefficients = _enclosed(self._solution, digits)

    def __call__(self, point: Sequence[RealLike]) -> Quantity:
        row = [_kernel(_vector(point), x) for x in self._points]

        def value(bits: int) -> list[arb]:
            return [sum(_ball(k) * alpha for k, alpha in zip(row, self._solution(bits)[1:]))]

        return _enclosed(value, self._digits)[0]

    def _solution(self, bits: int) -> list[arb]:
        """The determinant, and then the coefficients."""
        if bits not in self._solutions:
            lower, size = [[*map(_ball, row)] for row in self._gram], len(self._gram)
            gram = arb_mat([[lower[max(i, j)][min(i, j)] for j in range(size)] for i in range(size)])
            alphas = gram.solve(arb_mat([[_ball(value)] for value in self._values]), nonstop=True).entries()
            determinant = gram.det()
            if not (determinant > 0 and all(alpha.is_finite() for alpha in alphas)):
                raise Undefined
            self._solutions[bits] = [determinant, *alphas]
        return self._solutions[bits]


def _vector(coordinates: Sequence[Any]) -> list[Any]:
    import sympy

    given = listed(coordinates)
    vector = [c if isinstance(c, sympy.Expr) else sympy.Rational(number("a point", c)) for c in given]
    if any(c.free_symbols or c.has(sympy.Float) or not c.is_real for c in vector):
        raise InputError("A coordinate is no exact real number; give a Fraction or a SymPy constant.")
    return vector


def _kernel(x: list[Any], y: list[Any]) -> Any:
    from sympy import Add, acos, pi, sqrt

    if len(x) != len(y):
        raise InputError(f"The points have {len(x)} and {len(y)} coordinates; make them agree.")
    t, xx, yy = (Add(*(a * b for a, b in zip(*pair))).expand() for pair in ((x, y), (x, x), (y, y)))
    if t == 0 or x == y:
        return t / 2
    cosine = t / sqrt(xx * yy)
    angle = acos(cosine, evaluate=(4 * cosine**2).is_Integer)  # SymPy's search for other angles is slow
    return t * (pi - angle) / (2 * pi)


def _ball(formula: Any) -> arb:
    return compile_expression(formula, [], defined=True)([])


def _quantity(formula: Any, digits: int) -> Quantity:
    if formula.is_Rational:
        return Quantity.of(Fraction(formula.p, formula.q))
    [value] = _enclosed(lambda bits: [_ball(formula)], digits)
    return Quantity(formula, value.lower, value.upper)


def _enclosed(compute: Callable[[int], list[arb]], digits: int) -> list[Quantity]:
    """At growing precision. A value that cancels to 0 never gains a digit, and gets the last enclosure."""
    check_digits(digits)
    found = None
    for doubling in range(_DOUBLINGS + 1):
        with precision(bits := bits_for(digits) << doubling), suppress(Undefined):
            values = compute(bits)
            found = [Quantity.enclosed(*ends(value), digits) for value in values]
            if all(value.rad() * 10 ** (digits + 1) <= value.abs_lower() for value in values):
                break
    if found is None:
        raise UnsupportedError("The Gram matrix may be singular; give points in distinct directions from 0.")
    return found
