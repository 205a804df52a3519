"""Expressions in a few symbols, evaluated on polynomials and on Arb's balls."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import sympy
from flint import fmpq_mpoly

from exactnn.expressions import derivatives
from exactnn.expressions.evaluator import Compiled, compile_expression
from exactnn.geometry.simplex import ring
from exactnn.numbers.rational import to_fmpq
from exactnn.runtime.caching import cached_property

X, OUTPUT = sympy.symbols("x y", real=True)  # the parameter of a line, and a network's output

_MAX_TERMS = 5_000  # a polynomial that may have more is enclosed like any other function


class NotPolynomial(Exception):
    """Or too large a one."""


class Formula:
    """An expression that is proved to be defined wherever it is used."""

    def __init__(self, expression: sympy.Expr, symbols: Sequence[sympy.Symbol] = (X,)) -> None:
        self.expression, self.symbols = expression, tuple(symbols)

    @cached_property
    def on_balls(self) -> Compiled:
        return compile_expression(self.expression, self.symbols, defined=True)

    @cached_property
    def may_jump(self) -> bool:
        return derivatives.may_jump(self.expression)

    @cached_property
    def curved(self) -> list[bool]:
        """For each symbol, whether it occurs in a term that is not linear."""

        def found(node: sympy.Basic) -> set[Any]:
            varying = [argument for argument in node.args if argument.free_symbols]
            if node.is_Symbol or node.is_Add or (node.is_Mul and len(varying) == 1):
                return set().union(*map(found, varying))
            return node.free_symbols

        return list(map(found(self.expression).__contains__, self.symbols))

    @cached_property
    def derivative(self) -> Formula:
        """The directional derivative. Its arguments are a point and then a direction."""
        rates = [sympy.Symbol(f"d{symbol}", real=True) for symbol in self.symbols]
        slope = derivatives.derivative(self.expression, dict(zip(self.symbols, rates)))
        return Formula(slope, (*self.symbols, *rates))

    @cached_property
    def slope(self) -> Formula:
        """The derivative by its one symbol."""
        return Formula(derivatives.derivative(self.expression, {self.symbols[0]: 1}), self.symbols)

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

        def value(node: sympy.Basic) -> fmpq_mpoly:
            if node.is_Symbol or node.is_Rational:
                return known[node] if node.is_Symbol else context.constant(to_fmpq(node))
            if node.is_Add or node.is_Mul:
                return reduce(operator.add if node.is_Add else product, map(value, node.args))
            if node.is_Pow and node.exp.is_Integer:
                return power(value(node.base), int(node.exp))
            raise NotPolynomial

        return value(self.expression)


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
