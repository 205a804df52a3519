"""Piecewise rational functions to and from SymPy.

An expression is read by putting a function x in the place of its symbol, and doing the arithmetic on that.
The tree is read as it stands, so no pole cancels.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from operator import add, mul
from typing import Any

import sympy

from exactnn.errors import InputError, UnsupportedError
from exactnn.expressions.evaluator import RELATIONS, as_cases
from exactnn.geometry.interval import Interval, is_finite
from exactnn.numbers import algebraic
from exactnn.numbers.algebraic import Real
from exactnn.numbers.rational import plain_number, to_fraction
from exactnn.numbers.text import formula_latex
from exactnn.piecewise.partition import Partition
from exactnn.piecewise.piece import UNDEFINED, Piece, monomial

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


def require_one_variable(
    expressions: Sequence[sympy.Expr],
    low: Real | None = None,
    high: Real | None = None,
    names: Sequence[str] = (),
) -> None:
    """They hold at most one symbol between them, which may run from low to high.

    Beside a `Piecewise`, only some `names` surely mean its variable. Any other may be a parameter's.
    """
    for expression in expressions:
        if not isinstance(expression, sympy.Expr):
            raise InputError(f"This is a {type(expression).__name__}; give a SymPy expression.")
    symbols = sorted({symbol for expression in expressions for symbol in expression.free_symbols}, key=str)
    if len(symbols) > 1:
        names = " and ".join(map(str, symbols[:2]))
        raise InputError(f"There are several symbols, {names}; give a function of one, declared once.")
    for symbol in symbols:
        if names and str(symbol) not in names:
            raise InputError(
                f"The variable of a Piecewise is x, not {symbol}; put a number in its place, "
                f"or use Piecewise.from_sympy for a function of {symbol}."
            )
        require_range(symbol, low, high)


def require_range(symbol: sympy.Symbol, low: Real | None, high: Real | None) -> None:
    """SymPy simplifies by what a symbol is declared to be, so that must hold between the ends."""
    positive, negative = low is not None and low >= 0, high is not None and high <= 0
    inner = sympy.Dummy(**{"positive" if positive else "negative" if negative else "real": True})
    if sympy.failing_assumptions(inner, **symbol.assumptions0):
        raise InputError(
            f"An assumption on {symbol}, such as positive or integer, fails on part of its range, "
            "and SymPy may have simplified by it; declare the symbol as real only."
        )


def float_value(number: sympy.Float) -> Fraction:
    """What the bare float would mean, unless that loses some of its digits."""
    value = plain_number(float(number))
    if sympy.Float(sympy.Rational(value), precision=number._prec) != number:
        raise InputError(f"The Float {number} is no double; give a sympy.Rational.")
    return value


def substituted(expression: sympy.Expr, x: Function) -> Function:
    """The caller has seen to it that there is only one symbol."""
    expression = as_cases(expression)
    if expression.is_Symbol:
        return x
    if expression.is_Rational or expression.is_Float:
        return x.of(float_value(expression) if expression.is_Float else to_fraction(expression))
    if expression in (sympy.nan, sympy.zoo):
        return x.of(UNDEFINED)
    if expression.func in _FOLDS:
        return reduce(_FOLDS[expression.func], (substituted(part, x) for part in expression.args))
    if expression.is_Pow and expression.exp.is_Integer:
        return substituted(expression.base, x) ** int(expression.exp)
    if isinstance(expression, sympy.Abs):
        return abs(substituted(expression.args[0], x))
    if isinstance(expression, sympy.Piecewise):
        function = x.of(UNDEFINED)
        for value, condition in reversed(expression.args):
            function = indicator(condition, x).choose(substituted(value, x), function)
        return function
    raise NotRational(f"{str(expression)[:40]} is not piecewise rational; `error` can enclose such a target.")


def indicator(condition: sympy.Basic, x: Function) -> Function:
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
        return (substituted(condition.lhs, x) - substituted(condition.rhs, x)).has_sign(signs)
    return substituted(varying, x).has_sign(signs, -_number(constant))


def _number(constant: sympy.Expr) -> Real:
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


def to_sympy(function: Partition, symbol: Any = None) -> sympy.Expr:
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


def to_latex(function: Partition, symbol: str) -> str:
    x, rows = sympy.Symbol(symbol), []
    for interval, part in function.parts():
        formula = formula_latex(
            piece_to_sympy(part, x) if isinstance(part, Piece) else algebraic.to_sympy(part)
        )
        if interval == Interval():
            return formula
        rows.append(rf"{formula} & \text{{if }} {_condition(interval, sympy.latex(x))}")
    cases = " \\\\\n".join(rows) or r"\text{undefined}"
    return f"\\begin{{cases}}\n{cases}\n\\end{{cases}}"


def _condition(interval: Interval, x: str) -> str:
    low, high = (formula_latex(algebraic.to_sympy(end)) if is_finite(end) else "" for end in interval[:2])
    if interval.low == interval.high:
        return f"{x} = {low}"
    after, before = (r"\le" if is_closed else "<" for is_closed in interval[2:])
    return (low and f"{low} {after} ") + x + (high and f" {before} {high}")


def piece_to_sympy(piece: Piece, x: Any) -> sympy.Expr:
    top, bottom = (
        sympy.Add(*(sympy.sympify(c) * x**k for k, c in enumerate(coefficients)))
        for coefficients in (piece.numerator, piece.denominator)
    )
    return top / bottom
