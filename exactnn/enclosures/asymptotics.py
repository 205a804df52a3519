"""How an expression in t behaves on a whole tail [start, ∞), where no ball reaches."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import sympy
from flint import arb

from exactnn.expressions.evaluator import compile_expression
from exactnn.expressions.functions import FUNCTIONS
from exactnn.numbers import balls
from exactnn.numbers.balls import Ball, Undefined, ball
from exactnn.numbers.rational import to_fraction

T = sympy.Symbol("t", positive=True)
LEAST_START = 3  # so that log t > 1

Scale = tuple[Fraction | int, ...]  # (q, p, l) is exp(q t) · t^p · log(t)^l, so tuples compare by growth
_CONSTANT, _LINEAR = (0, 0, 0), (0, 1, 0)
_MAX_REWRITTEN = 200  # operations; expanding a larger expression could take very long


class Growth(NamedTuple):
    """At every t ≥ start, the value over the scale lies in the ball `factor`."""

    factor: arb
    scale: Scale
    start: Fraction

    @property
    def is_unbounded(self) -> bool:
        return self.scale > _CONSTANT and not self.factor.contains(0)

    def upper(self, sign: int) -> arb:
        """A bound on sign · value. Raises Undefined if there is none."""
        if self.scale > _CONSTANT and sign * self.factor < 0:
            return (sign * self.factor).upper() / self.fading(_times(self.scale, -1)).upper()
        return (sign * self.factor * self.fading(self.scale)).upper()

    def integral(self, power: int, jacobian: int) -> arb:
        """∫ |value|^power · t^jacobian over the tail, which may be infinite."""
        scale = _plus(_times(self.scale, power), (0, jacobian, 0))
        if scale >= (0, -1, 0) and not self.factor.contains(0):
            return arb.pos_inf()
        margin = Fraction(1) if scale[0] else Fraction(-1 - scale[1], 2)
        if margin <= 0:
            raise Undefined
        majorant = self.factor.abs_upper() ** power * self.fading(_plus(scale, (0, 1 + margin, 0)))
        return majorant * ball(self.start) ** ball(-margin) / ball(margin)

    def fading(self, scale: Scale) -> arb:
        """The range on the tail of a scale that never rises there."""
        if scale == _CONSTANT:
            return arb(1)
        (q, p, l), start = map(ball, scale), ball(self.start)  # noqa: E741
        rise = l.max(arb(0)) / start.log()
        # The logarithmic derivative is q + (p + l / log t) / t.
        if not (q + (p + rise).max(arb(0)) / start <= 0 and scale < _CONSTANT):
            raise Undefined
        return ((q * start).exp() * start**p * start.log() ** l).union(arb(0))


def forms(expression: sympy.Expr) -> list[sympy.Expr]:
    """The expression, and equal ones in which leading terms may have cancelled."""
    if sympy.count_ops(expression) > _MAX_REWRITTEN:
        return [expression]
    u = sympy.Wild("u")
    fading = expression.replace(sympy.tanh, lambda z: 1 - 2 / (1 + sympy.exp(2 * z)))
    fading = fading.replace(sympy.erf, lambda z: 1 - sympy.erfc(z))
    fading = fading.rewrite([sympy.sinh, sympy.cosh], sympy.exp)
    flipped = fading.replace(sympy.log(1 + sympy.exp(u)), u + sympy.log(1 + sympy.exp(-u)))
    top, bottom = sympy.fraction(sympy.together(fading))
    radicals = expression.replace(_is_radical, lambda power: sympy.cancel(power.base) ** power.exp)
    return [*dict.fromkeys([expression, sympy.expand_mul(flipped), sympy.expand_mul(top) / bottom, radicals])]


def _is_radical(node: sympy.Basic) -> bool:
    """A root of a rational function of low degree, such as sqrt(1 − x²) at an end of its domain."""
    if not (node.is_Pow and not node.exp.is_Integer and node.base.is_rational_function(T)):
        return False
    return math.prod(abs(p.exp) for p in node.base.atoms(sympy.Pow) if p.exp.is_Integer) <= _MAX_REWRITTEN


def growth(equal_forms: list[sympy.Expr], start: Fraction) -> Growth:
    """The sharpest that one of the forms shows. Raises Undefined if none shows any."""
    found = []
    for form in equal_forms if start >= LEAST_START else []:
        try:
            found.append(_Tail(start).of(form))
        except Undefined:
            continue
    if not found:
        raise Undefined
    return min(found, key=lambda g: (g.scale, g.factor.rad()))


class _Tail:
    def __init__(self, start: Fraction) -> None:
        self.start = start

    def made(self, factor: arb, scale: Scale = _CONSTANT) -> Growth:
        return Growth(balls.finite(factor), scale, self.start)

    def of(self, expression: sympy.Expr) -> Growth:
        if expression == T:
            return self.made(arb(1), _LINEAR)
        if not expression.has(T):
            return self.made(compile_expression(expression, [])([]))
        if expression.func is sympy.exp:
            return self._exp(expression.args[0])
        if expression.func is sympy.log:
            return self._log(expression.args[0])
        if expression.is_Pow:
            return self._power(*expression.args)
        if expression.is_Piecewise:
            raise Undefined
        parts = [self.of(argument) for argument in expression.args]
        if expression.is_Mul:
            return reduce(lambda a, b: self.made(a.factor * b.factor, _plus(a.scale, b.scale)), parts)
        if expression.func in (sympy.Add, sympy.Max, sympy.Min, sympy.Abs):  # these commute with a scale
            top = max(part.scale for part in parts)
            factors = [part.factor * part.fading(_plus(part.scale, _times(top, -1))) for part in parts]
            return self.made(_applied(expression.func, factors), top)
        return self._function(expression, parts[0])

    def _power(self, base: sympy.Expr, exponent: sympy.Expr) -> Growth:
        if not exponent.is_Rational:
            return self._exp(exponent * sympy.log(base))
        inner = self.of(base)
        factor = _applied(lambda z: sympy.Pow(z, exponent), [inner.factor])
        return self.made(factor, _times(inner.scale, to_fraction(exponent)))

    def _exp(self, argument: sympy.Expr) -> Growth:
        slope = argument.coeff(T)
        if slope.is_Rational and slope:
            rest = self._exp(argument - slope * T)
            return self.made(rest.factor, _plus(rest.scale, (to_fraction(slope), 0, 0)))
        inner = self.of(argument)
        if inner.scale >= _LINEAR and inner.factor < 0:  # argument ≤ −rate · t
            largest_ratio = inner.fading(_plus(_LINEAR, _times(inner.scale, -1))).upper()  # of t to the scale
            rate = -balls.ends(inner.factor / largest_ratio)[1]
            return self.made(ball(0, 1), (-rate, 0, 0))
        return self.made((inner.factor * inner.fading(inner.scale)).exp())

    def _log(self, argument: sympy.Expr) -> Growth:
        constant, rest = argument.as_coeff_Add()
        if constant == 1 and (small := self.of(rest)).scale < _CONSTANT:  # the mean value theorem
            return self.made(small.factor / (1 + small.factor * small.fading(small.scale)), small.scale)
        inner = self.of(argument)
        terms = [(balls.log(inner.factor), _CONSTANT)]
        terms += [(ball(c), scale) for c, scale in zip(inner.scale, (_LINEAR, (0, 0, 1))) if c]
        if inner.scale[2]:
            raise Undefined
        top = max(scale for _, scale in terms)
        return self.made(sum(c * inner.fading(_plus(scale, _times(top, -1))) for c, scale in terms), top)

    def _function(self, expression: sympy.Expr, inner: Growth) -> Growth:
        function = expression.func
        if inner.scale <= _CONSTANT:
            argument = inner.factor * inner.fading(inner.scale)
            if inner.scale < _CONSTANT and function(0) == 0:  # the mean value theorem
                slope = balls.coefficients(_applied(function, [balls.variable(argument, 2)]), 2)[1]
                return self.made(inner.factor * slope, inner.scale)
            return self.made(_applied(function, [argument]))
        if function in (sympy.sin, sympy.cos):
            return self.made(ball(-1, 1))
        if function is sympy.erfc and inner.factor > 0:
            gaussian = self._exp(-(expression.args[0] ** 2))
            return self.made(gaussian.factor * ball(0, 1), gaussian.scale)
        limit = FUNCTIONS[function.__name__].limit if function.__name__ in FUNCTIONS else None
        if limit is None or not inner.is_unbounded:
            raise Undefined
        sign = 1 if inner.factor > 0 else -1
        nearest = _applied(function, [-sign * inner.upper(-sign)])
        return self.made(nearest.union(sign * limit()))


def _applied(function: Callable[..., sympy.Expr], arguments: list[Ball]) -> Ball:
    symbols = sympy.symbols(f"z:{len(arguments)}")
    return compile_expression(function(*symbols), symbols)(arguments)


def _plus(first: Scale, second: Scale) -> Scale:
    return tuple(a + b for a, b in zip(first, second))


def _times(scale: Scale, factor: Fraction | int) -> Scale:
    return tuple(factor * exponent for exponent in scale)
