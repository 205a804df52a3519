"""Piecewise rational functions to and from SymPy.

An expression is read by putting a function x in the place of its symbol, and doing the arithmetic on that.
The tree is read as it stands, so no pole cancels.
"""

import math
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from operator import add, mul
from typing import Any

import sympy

from exactnn.errors import InputError, UnsupportedError
from exactnn.exact import algebraic
from exactnn.exact.enclosure import RELATIONS, as_cases
from exactnn.exact.partition import Partition
from exactnn.exact.piece import UNDEFINED, Piece, monomial
from exactnn.exact.rational import to_fraction

Function = Any  # a `Piecewise`, which is built on this module

_FOLDS: dict[Any, Callable[[Any, Any], Any]] = {
    sympy.Add: add,
    sympy.Mul: mul,
    sympy.Max: lambda f, g: f.maximum(g),
    sympy.Min: lambda f, g: f.minimum(g),
    sympy.And: mul,
    sympy.Or: lambda f, g: f.maximum(g),
}


class NotRational(UnsupportedError):
    """An expression is not piecewise rational with rational coefficients."""


def substituted(expression: Any, x: Function) -> Function:
    if not isinstance(expression, sympy.Expr):
        raise InputError(f"This is a {type(expression).__name__}; give a SymPy expression.")
    if len(expression.free_symbols) > 1:
        raise InputError(f"{str(expression)[:40]} has several symbols; give a function of one.")
    return _function(expression, x)


def _function(expression: Any, x: Function) -> Function:
    expression = as_cases(expression)
    if expression.is_Symbol:
        return x
    if expression.is_Rational or expression.is_Float:
        return x.of(float(expression) if expression.is_Float else to_fraction(expression))
    if expression in (sympy.nan, sympy.zoo):
        return x.of(UNDEFINED)
    if expression.func in _FOLDS:
        return reduce(_FOLDS[expression.func], (_function(part, x) for part in expression.args))
    if expression.is_Pow and expression.exp.is_Integer:
        return _function(expression.base, x) ** int(expression.exp)
    if isinstance(expression, sympy.Abs):
        return abs(_function(expression.args[0], x))
    if isinstance(expression, sympy.Piecewise):
        function = x.of(UNDEFINED)
        for value, condition in reversed(expression.args):
            function = indicator(condition, x).choose(_function(value, x), function)
        return function
    raise NotRational(f"{str(expression)[:40]} is not piecewise rational; `error` can enclose such a target.")


def indicator(condition: Any, x: Function) -> Function:
    """1 where a SymPy condition holds, and 0 elsewhere."""
    condition = as_cases(condition)
    if condition in (sympy.true, sympy.false):
        return x.of(int(bool(condition)))
    if isinstance(condition, sympy.Not):
        return 1 - indicator(condition.args[0], x)
    if isinstance(condition, sympy.And | sympy.Or):
        return reduce(_FOLDS[condition.func], (indicator(part, x) for part in condition.args))
    if not condition.is_Relational:
        raise NotRational(f"The condition {str(condition)[:40]} is not supported; use <, <=, and, or.")
    difference, signs = condition.lhs - condition.rhs, RELATIONS[condition.rel_op]
    constant, varying = difference.as_independent(*difference.free_symbols, as_Add=True)
    if constant.is_Rational or constant.is_Float:
        return (_function(condition.lhs, x) - _function(condition.rhs, x)).has_sign(signs)
    return _function(varying, x).has_sign(signs, -_number(constant))


def _number(constant: Any) -> algebraic.Real:
    """An algebraic number as `algebraic.to_sympy` writes one."""
    if constant.is_Rational:
        return to_fraction(constant)
    if isinstance(constant, sympy.CRootOf) and constant.is_real:
        return algebraic.from_root_of(constant)
    if constant.is_Add or constant.is_Mul:
        return reduce(_FOLDS[constant.func], map(_number, constant.args))
    if constant.is_Pow and constant.base.is_Rational and constant.base > 0 and constant.exp.is_Rational:
        radicand = to_fraction(constant.base**constant.exp.p)
        return monomial(int(constant.exp.q)).solve(radicand, 0, math.inf)[0]
    raise NotRational(f"{str(constant)[:40]} is not an algebraic number; `error` can enclose such a target.")


def to_sympy(function: Partition, symbol: Any = None) -> Any:
    x = sympy.Symbol("x") if symbol is None else symbol
    cases = []
    for point, value, (left, right) in zip(function.breakpoints, function.values, pairwise(function.pieces)):
        place = algebraic.to_sympy(point)
        joins_left, joins_right = (
            p.at(point) == value and p.is_defined == (value is not None) for p in (left, right)
        )
        cases.append((piece_to_sympy(left, x), x <= place if joins_left else x < place))
        if not (joins_left or joins_right):
            cases.append((sympy.nan if value is None else algebraic.to_sympy(value), x <= place))
    return sympy.Piecewise(*cases, (piece_to_sympy(function.pieces[-1], x), True))


def piece_to_sympy(piece: Piece, x: Any) -> Any:
    top, bottom = (
        sympy.Add(*(sympy.sympify(c) * x**k for k, c in enumerate(coefficients)))
        for coefficients in (piece.numerator, piece.denominator)
    )
    return top / bottom
