"""Deciding comparisons and identities exactly. Every answer may be "undecided", and none is a guess."""

import dis
import math
import re
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from exactnn.errors import InputError
from exactnn.expressions.evaluator import compile_expression
from exactnn.expressions.quantity import DIGITS, Quantity
from exactnn.formats.models.agreement import traced
from exactnn.geometry.interval import as_real
from exactnn.numbers.algebraic import Algebraic
from exactnn.numbers.balls import Undefined, bits_for, ends, precision
from exactnn.numbers.rational import is_mpf, to_fraction
from exactnn.piecewise.piecewise import Piecewise

# Instructions by which Python gets an answer from a symbol, whatever its value.
_DECIDING = re.compile(
    r"_IF_|CONTAINS_OP|IS_OP|UNARY_NOT|COMPARE_OP [=!]=|LOAD_(ATTR|METHOD|GLOBAL) (is_\w+|get|bool)$"
)


def quantity(value: Any) -> Quantity:
    """An int, Fraction, string, Quantity, algebraic number or SymPy constant. Of floats, only ±inf."""
    if isinstance(value, Quantity):
        return value
    if isinstance(value, Algebraic) or (isinstance(value, float) and math.isinf(value)):
        return Quantity.of(value)
    _refuse_floats(value)
    if not hasattr(value, "free_symbols") or value.is_Rational:
        return Quantity.of(to_fraction(value))
    if value.free_symbols:
        raise InputError(f"{value} is not a number; use `identity` or `nonnegative` for formulas.")
    with precision(bits_for(DIGITS)), suppress(Undefined):
        return Quantity.enclosed(*ends(compile_expression(value, [])([])), exact=value)
    raise InputError(f"{value} is not seen to be a real number; for infinity, give math.inf.")


def possible_signs(left: Quantity, right: Quantity) -> set[int]:
    """The signs that left − right may have, for all that is known of the two."""
    signs = {-1} if left.lower < right.upper else set()
    signs |= {1} if left.upper > right.lower else set()
    signs |= {0} if left.lower <= right.upper and right.lower <= left.upper else set()
    if len(signs) == 1 or left.exact is None or right.exact is None:
        return signs
    difference = expression(left.exact) - expression(right.exact)
    sign = Quantity(difference, left.lower - right.upper, left.upper - right.lower).compare(Fraction(0))
    if sign is not None:
        return {sign}
    return {0} if is_zero(difference) else signs


def expression(value: Any) -> Any:
    """As SymPy holds it. Text is read as a number, never evaluated."""
    import sympy

    _refuse_floats(value)
    return value if isinstance(value, sympy.Basic) else sympy.Rational(to_fraction(value))


def require_distinct_names(*formulas: Any) -> None:
    symbols = {symbol for formula in formulas for symbol in formula.free_symbols}
    if len({symbol.name for symbol in symbols}) < len(symbols):
        raise InputError("Two symbols have one name and differ in their assumptions; use one of them.")


def is_zero(formula: Any) -> bool | None:
    """Whether it vanishes wherever it is defined. Decided for rational functions and algebraic numbers."""
    import sympy

    require_distinct_names(formula)
    if formula.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
        return None
    numerator = sympy.expand(sympy.together(formula).as_numer_denom()[0])
    if numerator == 0:
        return True
    if not numerator.free_symbols and numerator.is_algebraic:
        return bool(sympy.minimal_polynomial(numerator).is_Symbol)
    polynomial = numerator.as_poly(*numerator.free_symbols) if numerator.free_symbols else None
    if polynomial is not None and (polynomial.domain.is_ZZ or polynomial.domain.is_QQ):
        return bool(polynomial.is_zero)
    for rewrite in (lambda e: e.rewrite(sympy.exp), _by_factorials, sympy.powsimp):
        if sympy.cancel(sympy.expand(rewrite(formula))) == 0:
            return True
    return None


def is_nowhere_defined(formula: Any) -> bool:
    """Whether it is seen to divide by something that is always 0."""
    import sympy

    return any(p.exp.is_negative and sympy.expand(p.base) == 0 for p in formula.atoms(sympy.Pow))


def _by_factorials(formula: Any) -> Any:
    """SymPy writes binomials and their kin as quotients of factorials, which is wrong at the poles of those."""
    import sympy

    for part in formula.atoms(sympy.binomial, sympy.rf, sympy.ff, sympy.catalan, sympy.factorial2):
        a, b = part.args if part.func is sympy.binomial else (sympy.S.NegativeOne, sympy.S.Zero)
        if not all((c + 1).is_positive for c in (a, b, a - b)):
            return formula
    return sympy.combsimp(formula)


def same_function(left: Any, right: Any, on: tuple[Any, Any] | None) -> bool | None:
    """As `Piecewise` functions. Undecided if the left one is defined nowhere, or lacks a stretch of `on`."""
    from exactnn.piecewise.symbolic import require_one_variable, substituted

    low, high = (None, None) if on is None else (as_real(quantity(end).exact) for end in on)
    formulas = [expression(f) for f in (left, right) if not isinstance(f, Piecewise)]
    require_one_variable(formulas, low, high, ("x", "x0", "t") if len(formulas) < 2 else ())
    first, second = (
        f if isinstance(f, Piecewise) else substituted(expression(f), Piecewise.identity())
        for f in (left, right)
    )
    if on is not None:
        first, second = first.restrict(low, high), second.restrict(low, high)
        joints = [low, *(end for span in first.spans() for end in span[:2]), high]
        if joints[::2] != joints[1::2]:
            return None
    return first == second if first.count else None


def is_nonnegative(formula: Any) -> bool | None:
    """By the signs that its symbols are declared to have, as written, expanded or factored."""
    import sympy

    require_distinct_names(formula)
    formula = formula.xreplace({s: sympy.Dummy(real=True) for s in formula.free_symbols if s.is_real is None})
    # Factoring cancels poles, and SymPy takes the absolute value of a complex number.
    if not all(part.is_real for part in formula.atoms(sympy.Pow, sympy.Function)):
        return None
    for rewrite in (lambda e: e, sympy.expand, sympy.factor):
        if (known := rewrite(formula).is_nonnegative) is not None:
            return bool(known)
    return None


def require_counting_from(n: Any, start: Any) -> None:
    """SymPy simplifies by what n is declared to be, so a step shows nothing where n is not that."""
    import sympy

    later = expression(start) + sympy.Dummy(integer=True, nonnegative=True)
    if not isinstance(n, sympy.Symbol) or not sympy.check_assumptions(later, n):
        raise InputError(
            f"{n!r} cannot count from {start}; give a symbol whose assumptions hold from there on."
        )


def is_defined_from(n: Any, start: Any, formula: Any) -> bool:
    """Whether each part of the formula is seen to have no pole at any n from the start on."""
    import sympy

    later = {s: sympy.Dummy(complex=True) for s in formula.free_symbols if s.is_finite is None}
    later[n] = expression(start) + sympy.Dummy(integer=True, nonnegative=True)
    powers = [p for p in formula.atoms(sympy.Pow) if p.base.has(n) or p.base == 0]
    return all(
        p.exp.subs(later).is_nonnegative or p.base.subs(later).is_zero is False for p in powers
    ) and all(f.subs(later).is_finite for f in formula.atoms(sympy.Function) if f.has(n))


def without_branches(step: Callable[[Any], Any], formula: Any) -> Any:
    """The step's value. To Python `n % 2 == 0` is false and `n % 2` is true, so it may ask nothing."""
    value, path = traced(step, formula)
    for code in {code for code, _ in path}:
        if any(_DECIDING.search(f"{i.opname} {i.argval}") for i in dis.get_instructions(code)):
            raise InputError("The step branches or compares in Python; use sympy.Piecewise and sympy.Eq.")
    return value


def every(outcomes: list[bool | None]) -> bool | None:
    """Three-valued "and". Of nothing, it is undecided: an empty comparison shows nothing."""
    return False if False in outcomes else True if set(outcomes) == {True} else None


def _refuse_floats(value: Any) -> None:
    inexact = hasattr(value, "atoms") and any(atom.is_Float for atom in value.atoms())
    if inexact or isinstance(value, float | np.floating) or is_mpf(value):
        raise InputError(f'{value} is or holds a float, which proves nothing; give a Fraction or "1/3".')
