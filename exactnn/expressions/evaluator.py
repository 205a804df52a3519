"""SymPy expressions on Arb balls and power series. The tree is compiled to closures; no text is executed.

    with precision(128):
        f = compile_expression(sympy.exp(x) * abs(y), [x, y])
        ends(f([ball(0, 1), ball(-1, 1)]))                          # Fractions around the range
        coefficients(f([variable(ball(0, 1), 3), ball(2)]), 3)      # f, ∂f/∂x, ½ ∂²f/∂x² on that box

`balls` has the conversions, and says what a series means at a kink or a jump.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from operator import add, mul
from typing import TYPE_CHECKING, Literal

from flint import arb, fmpq, fmpq_poly

from exactnn.errors import UnsupportedError
from exactnn.expressions.functions import FUNCTIONS, log1p
from exactnn.numbers import balls
from exactnn.numbers.algebraic import enclose, from_root_of
from exactnn.numbers.balls import Ball, Undefined, head
from exactnn.numbers.horner import MAX_DEGREE, polynomial
from exactnn.numbers.rational import to_fmpq

if TYPE_CHECKING:
    from sympy import Basic, Expr, Symbol

Compiled = Callable[[Sequence[Ball]], Ball]
Condition = Callable[[Sequence[Ball]], bool | None]  # None where the ball does not settle it
Requirement = Literal["nonzero", "positive", "nonnegative"]

_CONSTANTS = {"Pi": arb.pi, "Exp1": arb.const_e, "EulerGamma": arb.const_euler}
_FOLDS = {"Add": add, "Mul": mul, "Max": balls.maximum, "Min": balls.minimum}
# The signs of left − right for which a relation holds.
RELATIONS = {"<": {-1}, "<=": {-1, 0}, "==": {0}, "!=": {-1, 1}, ">=": {0, 1}, ">": {1}}


def compile_expression(expression: Expr, symbols: Sequence[Symbol], defined: bool = False) -> Compiled:
    """A function from one ball or series per symbol to an enclosure of the expression.

    It raises `Undefined` where the expression is undefined, or may be. No ball around [0, 1] stays clear of
    the negative numbers, so for sqrt(x) it always would: a caller who has proved the `requirements` on its
    domain says `defined`, and gets enclosures that hold on the part of the ball within that domain.
    """
    compiled = _Compiler(symbols, defined).value(expression)
    return lambda point: balls.finite(compiled(point))


def requirements(expression: Basic) -> Iterator[tuple[Expr, Requirement]]:
    """What makes the expression defined, innermost first. Branches of a Piecewise are not entered."""
    if type(expression).__name__ not in ("Piecewise", "ComplexRootOf"):
        for argument in expression.args:
            yield from requirements(argument)
        yield from _own_requirements(expression)


def _own_requirements(expression: Basic) -> Iterator[tuple[Expr, Requirement]]:
    import sympy

    name = type(expression).__name__
    if name == "Pow":
        base, exponent = expression.args
        if not exponent.is_Integer:
            yield base, "nonnegative" if exponent.is_number and exponent.is_positive else "positive"
        elif exponent < 0:
            yield base, "nonzero"
    elif function := FUNCTIONS.get(name):
        argument = expression.args[0]
        room: Requirement = "nonnegative" if function.has_ends else "positive"
        if function.high is not None:
            yield function.high - argument, room
        if function.low is not None:
            yield argument - function.low if function.low else argument, room
        if function.divisor:
            yield getattr(sympy, function.divisor)(argument), "nonzero"


def as_cases(expression: Basic) -> Basic:
    """A sign or a Heaviside step as a SymPy Piecewise, an if-then-else of conditions as an Or; else as it is."""
    import sympy

    if isinstance(expression, sympy.ITE):
        test, first, second = expression.args
        return (test & first) | (sympy.Not(test, evaluate=False) & second)
    if not isinstance(expression, sympy.sign | sympy.Heaviside):
        return expression
    argument = expression.args[0]
    below, at = (-1, 0) if isinstance(expression, sympy.sign) else (0, expression.args[1])
    negative, positive = (sympy.Rel(argument, 0, relation, evaluate=False) for relation in "<>")
    return sympy.Piecewise((below, negative), (1, positive), (at, True), evaluate=False)


class _Compiler:
    def __init__(self, symbols: Sequence[Symbol], defined: bool) -> None:
        self.places = {symbol: index for index, symbol in enumerate(symbols)}
        self.defined = defined

    def value(self, expression: Expr) -> Compiled:
        expression = as_cases(expression)
        name = type(expression).__name__
        if expression in self.places:
            index = self.places[expression]
            return lambda point: point[index]
        if name == "Pow":
            return self._power(*expression.args)
        if name == "Piecewise":
            return self._cases(expression.args)
        if name == "Add" and (terms := _monomials(expression)):
            return self._polynomial(expression, terms)
        if name == "log" and expression.args[0].is_Add and expression.args[0].args[0] == 1:
            rest = _folded(add, [self.value(term) for term in expression.args[0].args[1:]])
            return lambda point: log1p(rest(point))
        if name in _FOLDS:
            return _folded(_FOLDS[name], [self.value(argument) for argument in expression.args])
        if name in FUNCTIONS and len(expression.args) == 1:
            (on_balls, low, high, has_ends, *_), inner = FUNCTIONS[name], self.value(expression.args[0])
            if has_ends and low is not None:
                return lambda point: balls.on_closed_domain(on_balls, inner(point), low, high, self.defined)
            return lambda point: balls.finite(on_balls(inner(point)))
        return _constant(expression)

    def _polynomial(self, total: Expr, terms: list[fmpq]) -> Compiled:
        """On a wide ball, terms of one sign are tighter as they are written."""
        argument = self.value(*total.free_symbols)
        as_written = _folded(add, [self.value(term) for term in total.args])

        def evaluate(point: Sequence[Ball]) -> Ball:
            centred, heads = balls.finite(polynomial(terms, argument(point))), [*map(head, point)]
            written = balls.finite(as_written(heads))
            return balls.with_head(centred, head(centred).intersection(written))

        return evaluate

    def _power(self, base: Expr, exponent: Expr) -> Compiled:
        inner, defined = self.value(base), self.defined
        if exponent.is_Integer:
            whole = int(exponent)
            return lambda point: balls.integer_power(inner(point), whole)
        if exponent.is_Rational:
            ratio = to_fmpq(exponent)
            return lambda point: balls.real_power(inner(point), ratio, defined)
        outer = self.value(exponent)
        if exponent.is_number:
            return lambda point: balls.real_power(inner(point), outer(point), defined)
        return lambda point: balls.finite((balls.log(inner(point)) * outer(point)).exp())

    def _cases(self, pairs: Sequence[tuple[Expr, Basic]]) -> Compiled:
        cases = [(self.value(value), self._condition(test)) for value, test in pairs]

        def evaluate(point: Sequence[Ball]) -> Ball:
            possible = []
            for value, condition in cases:
                holds = condition(point)
                if holds is not False:
                    possible.append(value(point))
                if holds:
                    span = reduce(arb.union, map(head, possible))
                    return possible[0] if len(possible) == 1 else balls.rough([span], *point)
            if not (self.defined and possible):
                raise Undefined
            return balls.rough([reduce(arb.union, map(head, possible))], *point)

        return evaluate

    def _condition(self, condition: Basic) -> Condition:
        condition = as_cases(condition)
        name = type(condition).__name__
        if name in ("BooleanTrue", "BooleanFalse"):
            return lambda point: name == "BooleanTrue"
        if name == "Not":
            inner = self._condition(condition.args[0])
            return lambda point: None if (holds := inner(point)) is None else not holds
        if name in ("And", "Or"):
            parts = [self._condition(part) for part in condition.args]
            return lambda point: _joined({part(point) for part in parts}, decisive=name == "Or")
        if not condition.is_Relational:
            raise UnsupportedError(f"The condition {condition} is not supported; use <, <=, and, or.")
        left, right, signs = self.value(condition.lhs), self.value(condition.rhs), RELATIONS[condition.rel_op]
        return lambda point: _has_sign(left(point) - right(point), signs)


def _folded(fold: Callable[[Ball, Ball], Ball], parts: Sequence[Compiled]) -> Compiled:
    if len(parts) == 2:  # the usual case, in half the time
        first, second = parts
        return lambda point: fold(first(point), second(point))
    return lambda point: reduce(fold, [part(point) for part in parts])


def _constant(expression: Expr) -> Compiled:
    name = type(expression).__name__
    if expression.is_Rational:
        ratio = to_fmpq(expression)
        return lambda point: arb(ratio)
    if name in _CONSTANTS:
        return lambda point: _CONSTANTS[name]()
    if name == "ComplexRootOf":
        with suppress(IndexError):  # it is not real; asking SymPy would isolate its roots again, slowly
            root = from_root_of(expression)
            return lambda point: enclose(root)
    if name in ("NaN", "ComplexInfinity", "Infinity", "NegativeInfinity", "ImaginaryUnit"):
        return lambda point: balls.finite(arb.nan())
    known = ", ".join(["sqrt", *FUNCTIONS, "max", "min"]).lower()
    raise UnsupportedError(f"{str(expression)[:40]} cannot be enclosed; use rationals, the inputs, {known}.")


def _monomials(total: Expr) -> list[fmpq] | None:
    """The coefficients of a sum of three or more rational multiples of powers of one symbol."""
    if len(total.args) < 3 or len(total.free_symbols) != 1:
        return None
    terms = [fmpq(0)] * (MAX_DEGREE + 1)
    for term in total.args:
        factor, power = term.as_coeff_Mul()
        base, degree = power.args if power.is_Pow else (power, int(power != 1))
        is_monomial = power == 1 or (base.is_Symbol and degree in range(1, MAX_DEGREE + 1))
        if not (factor.is_Rational and is_monomial):
            return None
        terms[int(degree)] += to_fmpq(factor)
    return fmpq_poly(terms).coeffs()


def _has_sign(difference: Ball, signs: set[int]) -> bool | None:
    first = head(difference)
    if first > 0 or first < 0:
        return (1 if first > 0 else -1) in signs
    # A series speaks of a neighbourhood, in which the other signs may occur.
    return 0 in signs if isinstance(difference, arb) and first.is_zero() else None


def _joined(truths: set[bool | None], decisive: bool) -> bool | None:
    return decisive if decisive in truths else None if None in truths else not decisive
