"""Expressions in a few symbols, evaluated on polynomials, on Arb's balls and on arrays of float balls."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import sympy
from flint import arb, fmpq_mpoly

from exactnn.analysis.float_balls import FloatBalls
from exactnn.engine.kernel.state import ROUNDOFF, SAFETY, TINY
from exactnn.exact import calculus
from exactnn.exact.balls import ends
from exactnn.exact.enclosure import Compiled, compile_expression
from exactnn.exact.rational import to_fmpq, to_fraction
from exactnn.exact.simplex import ring
from exactnn.exact.subdivision import taylor

OUTPUT = sympy.Symbol("y", real=True)

_MAX_TERMS = 5_000  # a polynomial that may have more is enclosed like any other function
_TABLE_TERMS = 6
_MAX_BUCKETS = 256
_Z = sympy.Symbol("z", real=True)


class NotPolynomial(Exception):
    """Or too large a one."""


class Formula:
    """An expression that is proved to be defined wherever it is used."""

    def __init__(self, expression: Any, symbols: Sequence[Any]) -> None:
        self.expression, self.symbols = expression, tuple(symbols)

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, (self.expression, self.symbols)

    @cached_property
    def on_balls(self) -> Compiled:
        return compile_expression(self.expression, self.symbols, defined=True)

    @cached_property
    def may_jump(self) -> bool:
        return calculus.may_jump(self.expression)

    @cached_property
    def curved(self) -> list[bool]:
        """For each symbol, whether it occurs in a term that is not linear."""

        def found(node: Any) -> set[Any]:
            varying = [argument for argument in node.args if argument.free_symbols]
            if node.is_Symbol or node.is_Add or (node.is_Mul and len(varying) == 1):
                return set().union(*map(found, varying))
            return node.free_symbols

        return list(map(found(self.expression).__contains__, self.symbols))

    @cached_property
    def derivative(self) -> Formula:
        """The directional derivative. Its arguments are a point and then a direction."""
        rates = [sympy.Symbol(f"d{symbol}", real=True) for symbol in self.symbols]
        slope = calculus.derivative(self.expression, dict(zip(self.symbols, rates)))
        return Formula(slope, (*self.symbols, *rates))

    @cached_property
    def quadratic(self) -> fmpq_mpoly | None:
        """As a polynomial in its symbols, if it is one of degree 2 at most."""
        with suppress(NotPolynomial):
            polynomial = self.on_polynomials(ring(len(self.symbols)).gens())
            return polynomial if polynomial.total_degree() <= 2 else None
        return None

    def on_polynomials(self, arguments: Sequence[fmpq_mpoly]) -> fmpq_mpoly:
        """Raises NotPolynomial."""
        known, context = dict(zip(self.symbols, arguments)), arguments[0].context()

        def value(node: Any) -> fmpq_mpoly:
            if node.is_Symbol or node.is_Rational:
                return known[node] if node.is_Symbol else context.constant(to_fmpq(node))
            if node.is_Add or node.is_Mul:
                return reduce(operator.add if node.is_Add else product, map(value, node.args))
            if node.is_Pow and node.exp.is_Integer:
                return power(value(node.base), int(node.exp))
            raise NotPolynomial

        return value(self.expression)

    def on_floats(self, arguments: Sequence[FloatBalls]) -> FloatBalls:
        known = dict(zip(self.symbols, arguments))

        def value(node: Any) -> FloatBalls:
            if node.is_Symbol or node.is_number:
                return known[node] if node.is_Symbol else _constant(node)
            if node.func in _FLOAT_FOLDS:
                return reduce(_FLOAT_FOLDS[node.func], map(value, node.args))
            if node.is_Pow and node.exp.is_Integer and node.exp:
                return (value(node.base) if node.exp > 0 else value(node.base).reciprocal()) ** abs(
                    int(node.exp)
                )
            varying = [argument for argument in node.args if argument.free_symbols]
            if len(varying) > 1 or isinstance(node, sympy.Piecewise):
                return FloatBalls(*np.full((2, len(arguments[0].middle)), math.nan))
            arguments_in_z = (_Z if argument.free_symbols else argument for argument in node.args)
            return _tabulated(node.func(*arguments_in_z, evaluate=False), value(varying[0]))

        return value(self.expression)


_FLOAT_FOLDS: dict[Any, Callable[[FloatBalls, FloatBalls], FloatBalls]] = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    sympy.Max: FloatBalls.maximum,
    sympy.Min: lambda first, second: -(-first).maximum(-second),
}


def product(first: fmpq_mpoly, second: fmpq_mpoly) -> fmpq_mpoly:
    _check_degree(first, first.total_degree() + second.total_degree())
    return first * second


def power(base: fmpq_mpoly, exponent: int) -> fmpq_mpoly:
    if exponent < 0:
        if not base.is_constant() or base.is_zero():
            raise NotPolynomial
        return base.context().constant(base.leading_coefficient() ** exponent)
    _check_degree(base, base.total_degree() * exponent)
    return base**exponent


def _check_degree(like: fmpq_mpoly, degree: int) -> None:
    if degree > 2 and math.comb(int(degree) + like.context().nvars(), int(degree)) > _MAX_TERMS:
        raise NotPolynomial


@lru_cache(maxsize=1 << 10)
def _constant(number: Any) -> FloatBalls:
    if number.is_Rational:
        return FloatBalls.of(to_fraction(number))
    return FloatBalls.between(*ends(taylor(compile_expression(number, []), [], [], 1)[0]))


def _tabulated(function: Any, argument: FloatBalls) -> FloatBalls:
    """A function of z from Arb's Taylor polynomials on a grid, so that nothing rests on the C library."""
    middles, usable = argument.middle, np.abs(argument.middle) < 2.0**30
    if not usable.all():
        middles = np.where(usable, middles, middles[usable.argmax()] if usable.any() else 0)
    width = max(np.ptp(middles), 2.0**-16)
    step = 2.0 ** math.ceil(math.log2(max(min(width / 8, 1 / 8), width / _MAX_BUCKETS)))
    nodes = np.rint(middles / step)
    first, offsets = int(nodes.min()), middles - step * nodes  # exact, and at most step/2
    table = np.array([_bucket(function, k, step) for k in range(first, int(nodes.max()) + 1)]).T.copy()
    buckets = nodes.astype(np.int64) - first
    errors, slopes, total, *terms = (row.take(buckets) for row in table)
    for term in terms:
        total *= offsets
        total += term
    radii = np.where(usable & (argument.radius <= step / 2), errors + slopes * argument.radius, math.nan)
    return FloatBalls(total, radii * SAFETY)


@lru_cache(maxsize=1 << 14)
def _bucket(function: Any, index: int, step: float) -> list[float]:
    """About index · step: bounds on Horner's error and on the slope, then the coefficients, last first."""
    compiled, centre = _compiled(function), arb(step) * index
    terms = taylor(compiled, [centre], [1], _TABLE_TERMS)
    around = taylor(compiled, [centre + arb(0, step)], [1], _TABLE_TERMS + 1)
    floats = [float(term.mid()) for term in terms]
    slips = [
        abs(term - near) + abs(term) * (2 * _TABLE_TERMS * ROUNDOFF) for term, near in zip(terms, floats)
    ]
    error: arb = sum(slip * arb(step / 2) ** k for k, slip in enumerate([*slips, abs(around[-1])]))
    return [*(float(bound.abs_upper()) * SAFETY + TINY for bound in (error, around[1])), *floats[::-1]]


@lru_cache(maxsize=1 << 6)
def _compiled(function: Any) -> Compiled:
    return compile_expression(function, [_Z])
