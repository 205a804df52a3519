"""A target along a line: proved to be defined there, and cut where it changes formula."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NoReturn

import sympy
from flint import arb

from exactnn.enclosures.bisection import Bisection
from exactnn.enclosures.taylor_model import TaylorModel, can_split, halfway
from exactnn.errors import InputError
from exactnn.expressions.evaluator import Requirement, as_cases, requirements
from exactnn.expressions.formula import Formula, X
from exactnn.geometry.interval import Interval
from exactnn.numbers import algebraic
from exactnn.numbers.algebraic import Real, between
from exactnn.numbers.balls import Undefined, precision
from exactnn.numbers.horner import MAX_DEGREE
from exactnn.piecewise.line import Line
from exactnn.piecewise.piecewise import Piecewise
from exactnn.piecewise.symbolic import NotRational, indicator, piece_to_sympy, substituted
from exactnn.runtime.job import Job

_BITS = 256
_MAX_PARTS = 20_000  # in the proof of one requirement
_VIOLATING = {"nonzero": {0}, "positive": {-1, 0}, "nonnegative": {-1}}


def along(target: sympy.Expr, symbols: tuple[sympy.Symbol, ...], line: Line) -> sympy.Expr:
    """The target as an expression in the line's parameter X. Nothing is simplified, so no pole cancels."""
    moving = zip(symbols, line.origin, line.direction)
    inputs = {s: sympy.sympify(a) + sympy.sympify(b) * X for s, a, b in moving if target.has(s)}
    with sympy.evaluate(False):
        return sympy.sympify(target).xreplace(inputs)


def rational_function(expression: sympy.Expr, line: Line) -> Piecewise | None:
    """The expression on the line's interval, if it is piecewise rational."""
    function = _rational(expression)
    return function and require_defined(function, line, "The target")


def require_defined(function: Piecewise, line: Line, subject: str) -> Piecewise:
    """The function on the line's interval. A pole or a gap there is an error that names the place."""
    part, within = function.restrict(line.interval), line.interval
    for x, value in zip(part.breakpoints, part.values):
        if value is None and within.holds(x):
            _refuse(line, x, subject)
    for low, high in pairwise([within.low, *part.breakpoints, within.high]):
        if low < high and not part.beside(low, 1).is_defined:
            _refuse(line, between(low, high), subject)
    return part


def branches(expression: sympy.Expr, line: Line, job: Job) -> list[tuple[Interval, Formula]]:
    """Points and intervals that make up the line's interval, in order, each with its formula.

    Choices that rest on rational functions are made here, exactly. The others stay in the formula.
    """
    within = line.interval
    inner = {x for x in _cuts(expression) if within.holds(x)}
    cuts, jumps = sorted({within.low, within.high, *inner}), inner if Formula(expression).may_jump else set()
    parts = [Interval(x, x, True, True) for x in cuts if within.holds(x)]
    parts += [Interval(low, high) for low, high in pairwise(cuts)]
    found = []
    for part in sorted(parts, key=lambda interval: interval[:2]):
        job.check_time()
        formula = _resolved(expression, part, line)
        with precision(_BITS):
            _prove_defined(formula, part, line, job)
        has_low, has_high = (within.holds(x) and x not in jumps for x in part[:2])
        if not part.has_low:
            found.append((Interval(part.low, part.high, has_low, has_high), Formula(formula)))
        elif not has_low or len(parts) == 1:
            found.append((part, Formula(formula)))
    return found


@cache
def _rational(expression: sympy.Expr) -> Piecewise | None:
    read = substituted if isinstance(expression, sympy.Expr) else indicator
    try:
        return read(expression, Piecewise.identity())
    except NotRational:
        return None


def _cuts(expression: sympy.Expr) -> Iterator[Real]:
    expression = as_cases(expression)
    if not isinstance(expression, sympy.Tuple) and (function := _rational(expression)):
        yield from function.breakpoints
    elif not isinstance(expression, sympy.CRootOf):
        for argument in expression.args:
            yield from _cuts(argument)


def _resolved(expression: sympy.Expr, part: Interval, line: Line) -> sympy.Expr:
    """The expression on a part without cuts, with each piecewise rational subtree as its one piece.

    Arithmetic whose degree is too high to be enclosed in expanded form stays as it is written.
    """
    expression, inside = as_cases(expression), _inside(part)
    if function := _rational(expression):
        if (value := function.at(inside)) is None:
            _refuse(line, inside)
        if not isinstance(expression, sympy.Expr):
            return sympy.sympify(bool(value))
        if part.has_low:
            return algebraic.to_sympy(value)
        piece = function.beside(inside, 1)
        is_arithmetic = expression.func in (sympy.Add, sympy.Mul, sympy.Pow)
        if not is_arithmetic or max(piece.top.degree(), piece.bottom.degree()) <= MAX_DEGREE:
            return piece_to_sympy(piece, X)
    if isinstance(expression, sympy.Piecewise):
        return _resolved_cases(expression, part, line)
    if not expression.args or isinstance(expression, sympy.CRootOf):
        return expression
    return expression.func(*(_resolved(argument, part, line) for argument in expression.args), evaluate=False)


def _resolved_cases(expression: sympy.Piecewise, part: Interval, line: Line) -> sympy.Expr:
    cases = []
    for value, condition in expression.args:
        if (holds := _resolved(condition, part, line)) != sympy.false:
            cases.append((_resolved(value, part, line), holds))
        if holds == sympy.true:
            return cases[0][0] if len(cases) == 1 else sympy.Piecewise(*cases, evaluate=False)
    _refuse(line, _inside(part), proved=not cases)


def _inside(part: Interval) -> Real:
    return part.low if part.has_low else between(part.low, part.high)


def _prove_defined(formula: sympy.Expr, part: Interval, line: Line, job: Job) -> None:
    """Cases that are still undecided must each be defined on the whole part."""
    undecided = [side for cases in formula.atoms(sympy.Piecewise) for pair in cases.args for side in pair]
    for subtree in (formula, *undecided):
        for argument, requirement in requirements(subtree):
            if function := _rational(argument):
                violated = function.restrict(part).has_sign(_VIOLATING[requirement])
                for interval, value in violated.runs():
                    if value:
                        _refuse(line, _inside(interval), proved=subtree is formula)
            else:
                _prove_sign(TaylorModel(part, Formula(-argument)), requirement, line, job)


def _prove_sign(span: TaylorModel, requirement: Requirement, line: Line, job: Job) -> None:
    """By bisection. It ends at a point that violates the requirement, or where it cannot be shown."""
    low, high = span.interval[:2]
    if low == high:
        value = span.at(low)
        if value is None or not _satisfied(value, value, requirement):
            _refuse(line, low, proved=_is_violated(value, requirement))
        return
    proof = _SignProof(span, requirement, line, job)
    proof.keep((low, high), arb.pos_inf())
    proof.refine(_MAX_PARTS)
    if len(proof):
        _refuse(line, halfway(*proof.heaviest[0]), proved=False)


class _SignProof(Bisection[tuple[Real, Real]]):
    """It keeps the parts on which the sign is not shown yet."""

    def __init__(self, span: TaylorModel, requirement: Requirement, line: Line, job: Job) -> None:
        super().__init__(job)
        self.span, self.requirement, self.line = span, requirement, line

    def is_enough(self, weight: arb) -> bool:
        return False

    def split(self, part: tuple[Real, Real], weight: arb) -> bool:
        if _has_sign(self.span, *part, self.requirement):
            return True
        if _is_violated(self.span.at(middle := halfway(*part)), self.requirement):
            _refuse(self.line, middle)
        if is_wide := can_split(*part, _BITS // 2):
            self.keep((middle, part[1]), weight)
            self.keep((part[0], middle), weight)
        return is_wide


def _has_sign(span: TaylorModel, low: Real, high: Real, requirement: Requirement) -> bool:
    try:
        bounds = span.range(low, high)
    except Undefined:
        try:
            factor = span.tail(low, high)[1].factor
        except Undefined:
            return False
        return _satisfied(factor, factor, requirement)
    # A strictly monotone function may be 0 at an end of the span, which is not part of it.
    least, most = (low, high)[:: bounds.trend or 1]
    if bounds.trend and bounds.lower.is_zero() and least in span.interval[:2]:
        return True
    if bounds.trend and bounds.upper.is_zero() and most in span.interval[:2] and requirement == "nonzero":
        return True
    return _satisfied(bounds.lower, bounds.upper, requirement)


def _satisfied(lower: arb, upper: arb, requirement: Requirement) -> bool:
    if requirement == "nonnegative":
        return bool(lower >= 0)
    return bool(lower > 0 or (requirement == "nonzero" and upper < 0))


def _is_violated(value: arb | None, requirement: Requirement) -> bool:
    """Surely, and not merely for all that this enclosure shows."""
    return value is not None and (value.is_zero() or value < 0) and not _satisfied(value, value, requirement)


def _refuse(line: Line, t: Real, subject: str = "The target", proved: bool = True) -> NoReturn:
    state = "is undefined" if proved else "has a pole or an undefined value, or too nearly so to tell,"
    place = line.place_text(t) if proved else line.part_text(t, t)
    raise InputError(f"{subject} {state}{place}; choose a domain that leaves this out.")
