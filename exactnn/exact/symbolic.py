"""Piecewise rational functions to and from SymPy. The tree is read as it stands, so no pole cancels."""

from functools import reduce
from itertools import pairwise
from operator import add, mul
from typing import Any

import sympy

from exactnn.errors import InputError, UnsupportedError
from exactnn.exact import algebraic
from exactnn.exact.enclosure import RELATIONS, as_cases
from exactnn.exact.piece import UNDEFINED, Piece
from exactnn.exact.piecewise import Piecewise
from exactnn.exact.rational import plain_number, to_fraction

_FOLDS = {sympy.Add: add, sympy.Mul: mul, sympy.Max: Piecewise.maximum, sympy.Min: Piecewise.minimum}


class NotRational(UnsupportedError):
    """An expression is not piecewise rational with rational coefficients."""


def from_sympy(expression: Any) -> Piecewise:
    if len(expression.free_symbols) > 1:
        raise InputError(f"{str(expression)[:40]} has several symbols; give a function of one.")
    return _function(expression)


def _function(expression: Any) -> Piecewise:
    expression = as_cases(expression)
    if expression.is_Symbol:
        return Piecewise.identity()
    if expression.is_Rational or expression.is_Float:
        return Piecewise.of(
            plain_number(float(expression)) if expression.is_Float else to_fraction(expression)
        )
    if expression in (sympy.nan, sympy.zoo):
        return Piecewise.of(UNDEFINED)
    if expression.func in _FOLDS:
        return reduce(_FOLDS[expression.func], map(_function, expression.args))
    if expression.is_Pow and expression.exp.is_Integer:
        return _function(expression.base) ** int(expression.exp)
    if isinstance(expression, sympy.Abs):
        return abs(_function(expression.args[0]))
    if isinstance(expression, sympy.Piecewise):
        function = Piecewise.of(UNDEFINED)
        for value, condition in reversed(expression.args):
            function = indicator(condition).choose(_function(value), function)
        return function
    raise NotRational(f"{str(expression)[:40]} is not piecewise rational; `error` can enclose such a target.")


def indicator(condition: Any) -> Piecewise:
    """1 where a SymPy condition holds, and 0 elsewhere."""
    if condition in (sympy.true, sympy.false):
        return Piecewise.of(int(bool(condition)))
    if isinstance(condition, sympy.Not | sympy.ITE):
        return indicator(condition.to_nnf())
    if isinstance(condition, sympy.And | sympy.Or):
        return reduce(
            mul if isinstance(condition, sympy.And) else Piecewise.maximum, map(indicator, condition.args)
        )
    if not condition.is_Relational:
        raise NotRational(f"The condition {str(condition)[:40]} is not supported; use <, <=, and, or.")
    difference = condition.lhs - condition.rhs
    constant, varying = difference.as_independent(*difference.free_symbols, as_Add=True)
    if constant.is_Rational or constant.is_Float:
        return (_function(condition.lhs) - _function(condition.rhs)).has_sign(RELATIONS[condition.rel_op])
    return _function(varying).has_sign(RELATIONS[condition.rel_op], -_number(constant))


def _number(constant: Any) -> algebraic.Real:
    """An algebraic number as `algebraic.to_sympy` writes one."""
    if constant.is_Rational:
        return to_fraction(constant)
    if isinstance(constant, sympy.CRootOf) and constant.is_real:
        return algebraic.from_root_of(constant)
    if constant.is_Add or constant.is_Mul:
        return reduce(_FOLDS[constant.func], map(_number, constant.args))
    if constant.is_Pow and constant.base.is_Rational and constant.base > 0 and constant.exp.is_Rational:
        power = Piecewise.identity() ** int(constant.exp.q) - to_fraction(constant.base**constant.exp.p)
        return power.level_set()[-1].low
    raise NotRational(f"{str(constant)[:40]} is not an algebraic number; `error` can enclose such a target.")


def to_sympy(function: Piecewise, symbol: Any = None) -> Any:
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
