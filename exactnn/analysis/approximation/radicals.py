"""Exact errors on a line against formulas with roots, such as sqrt(x). None means that it must be enclosed."""

import math
from collections.abc import Iterator
from functools import lru_cache, reduce

import sympy
from flint import arb, fmpq_mpoly, fmpq_mpoly_ctx, fmpq_poly

from exactnn.enclosures.taylor_model import TaylorModel
from exactnn.errors import OutOfTime
from exactnn.expressions.combining import negated
from exactnn.expressions.formula import X
from exactnn.expressions.quantity import Quantity
from exactnn.geometry.interval import is_finite
from exactnn.numbers.algebraic import Algebraic, Real, between, enclose, radical, real_roots, root_within
from exactnn.numbers.balls import Undefined, precision
from exactnn.numbers.incumbent import Signs
from exactnn.numbers.rational import to_fmpq
from exactnn.piecewise.integral import Integral
from exactnn.piecewise.line import Line
from exactnn.piecewise.piece import Piece
from exactnn.piecewise.piecewise import Piecewise
from exactnn.piecewise.supremum import Supremum
from exactnn.piecewise.symbolic import NotRational, substituted
from exactnn.runtime.job import Job

_RING = fmpq_mpoly_ctx.get(("x", "y", "u", "v"))
_x, _y, _u, _v = _RING.gens()
_MAX_SIZE = 48  # the product of an equation's degrees in x and y; resultants have about twice that degree
_MAX_SPANS = 256  # of an exact integral, which has a radical for each
_SCREEN_BITS = 192
_OPERATIONS = {  # the equation of y = operation(u, v)
    sympy.Add: _y - _u - _v,
    sympy.Mul: _y - _u * _v,
    sympy.Max: (_y - _u) * (_y - _v),
    sympy.Min: (_y - _u) * (_y - _v),
}


class _NoEquation(Exception):
    """Or too large a one."""


def is_algebraic(expression: sympy.Expr) -> bool:
    try:
        return bool(_equation(expression))
    except _NoEquation:
        return False


def supremum(spans: list[TaylorModel], signs: Signs, line: Line, digits: int, job: Job) -> Quantity | None:
    """The largest of sign · f, if each span is bounded and f is continuous up to its ends."""
    found = Supremum(signs)
    try:
        for span in spans:
            job.check_time()
            if not span.interval.is_bounded:
                return None
            if span.is_slope:  # unlike the target, it has not been proved to be defined
                span.range(*span.interval[:2])
            top, bottom = _in_ring(span.piece.top), _in_ring(span.piece.bottom)
            curve = _solved((_y + _u) * bottom - top, _equation(span.formula.expression), "u")
            for place, attained in _places(span, curve):
                with precision(_SCREEN_BITS):
                    if (near := span.at(place)) is None or not near.is_finite():
                        return None
                    if is_finite(best := found.best.value) and all(s * near < enclose(best) for s in signs):
                        continue
                found.offer(_value(span, curve, place), place, attained)
    except (_NoEquation, Undefined):
        return None
    except OutOfTime:
        extremum = found.so_far(line, digits)
    else:
        extremum = found.quantity(line, digits)
    return negated(extremum) if signs == (-1,) else extremum


def _places(span: TaylorModel, curve: fmpq_mpoly) -> Iterator[tuple[Real, bool]]:
    """Where ∂curve/∂x is not 0, x is locally a function of f(x). So f is monotone, and has no extremum."""
    low, high, has_low, has_high = span.interval
    yield from ((low, has_low), (high, has_high))
    if low != high:
        slope = curve.derivative("x")
        if slope:
            equation = _univariate((curve / curve.gcd(slope)).resultant(slope, "y"))
            yield from ((place, True) for place in real_roots(equation, low, high))
        if not (has_low and has_high):  # f may be constant
            yield between(low, high), True


def _value(span: TaylorModel, curve: fmpq_mpoly, place: Real) -> Real:
    def enclosure() -> arb:
        value = span.at(place)
        return arb.nan() if value is None else value

    own = _in_ring(place.polynomial) if isinstance(place, Algebraic) else _x - to_fmpq(place)
    return root_within(_univariate(curve.resultant(own, "x")), enclosure)


@lru_cache(maxsize=256)
def _equation(expression: sympy.Expr) -> fmpq_mpoly:
    """A polynomial in x and y that is 0 on the graph of a continuous function."""
    if expression == X or expression.is_Rational:
        return _y - (_x if expression == X else to_fmpq(expression))
    if (operation := _OPERATIONS.get(expression.func)) is not None:
        return reduce(
            lambda a, b: _solved(_solved(operation, a, "u"), b, "v"), map(_equation, expression.args)
        )
    if expression.func == sympy.Abs:
        return _solved(_y**2 - _u**2, _equation(expression.args[0]), "u")
    if expression.is_Pow and expression.exp.is_Rational:
        top, bottom = expression.exp.p, expression.exp.q
        if abs(top) * bottom <= _MAX_SIZE:
            power = _y**bottom * _u ** max(0, -top) - _u ** max(0, top)
            return _solved(power, _equation(expression.base), "u")
    raise _NoEquation


def _solved(relation: fmpq_mpoly, argument: fmpq_mpoly, name: str) -> fmpq_mpoly:
    """Without the variable that stands for the argument. By continuity, factors in x alone can go too."""
    own = argument.compose(_x, _u if name == "u" else _v, _u, _v)
    factors = [f for f, _ in relation.resultant(own, name).factor()[1] if f.degrees()[1]]
    curve = math.prod(factors, start=_RING.constant(1))
    if not factors or max(1, curve.degrees()[0]) * curve.degrees()[1] > _MAX_SIZE:
        raise _NoEquation
    return curve


def _in_ring(polynomial: fmpq_poly) -> fmpq_mpoly:
    return _RING.from_dict({(k, 0, 0, 0): c for k, c in enumerate(polynomial.coeffs())})


def _univariate(polynomial: fmpq_mpoly) -> fmpq_poly:
    terms = {sum(powers): c for powers, c in polynomial.terms()}
    return fmpq_poly([terms.get(k, 0) for k in range(polynomial.total_degree() + 1)])


def norm(spans: list[TaylorModel], power: int, digits: int, job: Job) -> Quantity | None:
    """The L^power norm, if on each span all roots are of one affine function, whose root makes f rational."""
    total = Integral()
    for span in spans:
        job.check_time()
        if len(spans) > _MAX_SPANS or not span.interval.is_bounded:
            return None
        if (change := _rationalised(span.formula.expression)) is None:
            return None
        base, degree, x, aim = change
        low, high = sorted(radical(base(end), degree) for end in span.interval[:2])
        speed = x.derivative() if base.numerator[1] > 0 else -x.derivative()
        total.add_magnitude(span.piece.after(x) - aim, power, low, high, speed)
    return total.quantity(digits, power)


@lru_cache(maxsize=256)
def _rationalised(expression: sympy.Expr) -> tuple[Piece, int, Piece, Piece] | None:
    """An affine base and a degree; then x and the expression, as functions of that root of the base."""
    if not is_algebraic(expression) or expression.has(sympy.Abs, sympy.Max, sympy.Min):
        return None
    roots = [power for power in expression.atoms(sympy.Pow) if not power.exp.is_Integer]
    if len(bases := {root.base for root in roots}) != 1:
        return None
    try:
        base = _piece(*bases)
    except NotRational:
        return None
    if base.line is None or base.is_constant:
        return None
    degree, (slope, start) = math.lcm(*(root.exp.q for root in roots)), base.line
    inverse = (X**degree - sympy.Rational(start)) / sympy.Rational(slope)
    aim = expression.xreplace({X: inverse} | {root: X ** (root.exp * degree) for root in roots})
    return base, degree, _piece(inverse), _piece(aim)


def _piece(expression: sympy.Expr) -> Piece:
    function = substituted(expression, Piecewise.identity())
    return function.pieces[0]
