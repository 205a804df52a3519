"""Answers as formulas in one parameter.

Along x, terms are run on the polynomial x just right of a point, and hold up to the next root of a sign that was
asked. Along the parameter it is the same: the whole answer is worked out at a sample, and holds between the nearest
roots of the signs that were asked. The roots themselves, and what lies beyond them, get samples of their own.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sympy
from sympy import Basic, Expr

from exactnn.errors import InputError
from exactnn.numbers.algebraic import Algebraic, Finite, Real, between, real_roots, to_sympy
from exactnn.parametric.polynomials import ZERO, Polynomial, Sample, Value, X
from exactnn.parametric.setting import Setting
from exactnn.parametric.surds import Extended, Surd
from exactnn.parametric.terms import BySign, NoFormula, Undefined, evaluator, isolating, nodes, sign_of
from exactnn.piecewise.piece import Piece, monomial
from exactnn.piecewise.symbolic import piece_to_sympy
from exactnn.runtime.job import Job

METHOD = "intervals of the parameter"


class Cell(NamedTuple):
    """An open interval of x or a point, with the terms there; None outside the domain."""

    low: Value
    high: Value
    terms: list[Polynomial] | None


class _Case(NamedTuple):
    """An open interval of the parameter or a point, with the answer there."""

    low: Real
    high: Real
    answer: Sequence[Extended]


# The cells alternate, and start and end with intervals.
Measure = Callable[[list[Cell], Sample], Sequence[Extended]]


def formulas(terms: Sequence[Expr], measure: Measure, setting: Setting, job: Job) -> list[Expr]:
    """One for each value that is measured, under the assumptions. It is nan where there are fewer values."""
    job.refuse_checkpoint()
    if len(setting.inputs) > 1 or len(setting.parameters) > 1:
        raise NoFormula("that needs one input and one parameter")
    sweep = _Sweep(terms, measure, setting, job)
    cases = sorted(sweep.cases(), key=lambda case: (case.low, case.high))
    if not cases:
        raise InputError("No values meet the assumptions; correct them.")
    symbol = next(iter(setting.parameters.values()), None)
    return [_formula(cases, index, symbol) for index in range(max(len(case.answer) for case in cases))]


class _Sweep:
    def __init__(self, terms: Sequence[Expr], measure: Measure, setting: Setting, job: Job) -> None:
        self._terms, self._measure, self._setting, self._job = terms, measure, setting, job
        self._assumptions = [*map(_without_irrational_sides, setting.assumptions)]
        # Without a parameter, an irrational number takes its place.
        parts = nodes(*terms, *setting.inside, *setting.definitions.values())
        self._key: Any = next(iter(setting.parameters or filter(_is_radical, parts)), sympy.S.Zero)

    def cases(self) -> Iterator[_Case]:
        if not self._setting.parameters:
            yield from self._at(evaluator({})(self._key))
            return
        pending: list[tuple[Real, Real]] = [(-math.inf, math.inf)]
        while pending:
            low, high = pending.pop()
            sample = Sample(between(low, high))
            self._job.report(f"{self._key} near {float(sample.value):.6g}")
            answer = self._answer(monomial(1), sample)
            roots = {root for asked in sample.asked for root in real_roots(asked.top, low, high)}
            start = max([low, *(root for root in roots if root <= sample.value)])
            stop = min([high, *(root for root in roots if root >= sample.value)])
            if start != stop and answer is not None:
                yield _Case(start, stop, answer)
            pending += [(a, b) for a, b in ((low, start), (stop, high)) if a != b]
            for root in roots & {start, stop}:
                yield from self._at(root)

    def _at(self, value: Finite) -> Iterator[_Case]:
        parameter = monomial(1) if isinstance(value, Algebraic) else Piece.constant(value)
        if (answer := self._answer(parameter, Sample(value))) is not None:
            yield _Case(value, value, answer)

    def _answer(self, parameter: Piece, sample: Sample) -> Sequence[Extended] | None:
        """None where the assumptions fail."""
        point = {self._key: Polynomial.of(parameter)}
        place = f" at {self._key} = {to_sympy(sample.value)}" if self._setting.parameters else ""
        holds = evaluator(point, sign=lambda value: sample.sign(Polynomial.of(value)(ZERO)))
        try:
            if not _all_hold(self._assumptions, holds):
                return None
            cells = list(self._cells(point, sample))
        except Undefined:
            raise InputError(
                f"A denominator vanishes, or a term is otherwise undefined{place}; exclude that with `assume=`."
            ) from None
        if all(cell.terms is None for cell in cells):
            raise InputError(f"The domain is empty{place}; exclude that with `assume=`.")
        return self._measure(cells, sample)

    def _cells(self, point: dict[Any, Polynomial], sample: Sample) -> Iterator[Cell]:
        low: Value = -math.inf
        while True:
            self._job.check_time()
            terms, asked = self._beside(point, X, low, sample)
            yield Cell(low, high := sample.next_root(asked, low), terms)
            if not isinstance(high, Piece):
                return
            yield Cell(high, high, self._beside(point, Polynomial.of(high), high, sample)[0])
            low = high

    def _beside(
        self, point: dict[Any, Polynomial], x: Polynomial, low: Value, sample: Sample
    ) -> tuple[list[Polynomial] | None, list[Polynomial]]:
        """The terms just right of `low`, and the polynomials whose signs that took."""
        asked: list[Polynomial] = []

        def sign(value: Polynomial | Finite) -> int:
            asked.append(Polynomial.of(value))
            return sample.sign_beside(asked[-1], low, 1)

        value = evaluator(point | {self._setting.inputs[0].name: x}, self._setting.definitions, sign)
        if not _all_hold(self._setting.inside, value):
            return None, asked
        for term in self._setting.definitions.values():
            value(term)
        return [Polynomial.of(value(term)) for term in self._terms], asked


def _is_radical(node: Basic) -> bool:
    is_root = node.is_Pow and node.base.is_Rational and node.base > 0 and node.exp.is_Rational
    return isinstance(node, sympy.CRootOf) or bool(is_root and not node.exp.is_Integer)


def _without_irrational_sides(condition: Basic) -> Basic:
    """Between fractions that isolate an algebraic a, f − a has the sign of ±m(f), for its minimal polynomial m."""
    if isinstance(condition, sympy.And | sympy.Or | sympy.Not):
        return condition.func(*map(_without_irrational_sides, condition.args), evaluate=False)
    if not condition.is_Relational:
        return condition
    turned = condition.reversed if condition.lhs.is_number else condition
    with suppress(Undefined):
        if turned.rhs.is_number and isinstance(a := evaluator({})(turned.rhs), Algebraic):
            f, (low, high) = turned.lhs, isolating(a)
            m = sympy.Add(*(c * f**k for k, c in enumerate(a.coefficients)))
            near = m * sign_of(Piece.of(a.polynomial)(high))
            sign = BySign(f - low, -1, -1, BySign(f - high, near, 1, 1))
            return turned.func(BySign(f, sign, sign, sign), 0, evaluate=False)  # f keeps its poles
    return condition


def _all_hold(conditions: Sequence[Basic], holds: Callable[[Basic], bool]) -> bool:
    """One that fails excuses another that is undefined."""
    for condition in conditions:
        with suppress(Undefined):
            if not holds(condition):
                return False
    return all(map(holds, conditions))


def _formula(cases: Sequence[_Case], index: int, symbol: sympy.Symbol | None) -> Expr:
    """Neighbours that agree are merged, and a point joins a neighbour that has its value."""
    values = [case.answer[index] if index < len(case.answer) else None for case in cases]
    runs: list[tuple[Extended | Finite | None, _Case]] = []  # each with its last case
    for k, (case, given) in enumerate(zip(cases, values)):
        is_point = case.low == case.high
        value = _value_at(given, case.low) if is_point else given
        if runs and value == (_value_at(runs[-1][0], case.low) if is_point else runs[-1][0]):
            runs[-1] = (runs[-1][0], case)
        elif not (is_point and _continues(cases[k + 1 : k + 2], values[k + 1 : k + 2], case.low, value)):
            runs.append((value, case))
    bounded = []
    for value, (low, high, _) in runs[:-1]:
        is_below = sympy.Le if low == high else sympy.Lt
        bounded.append((_expression(value, symbol), is_below(symbol, to_sympy(high))))
    return sympy.Piecewise(*bounded, (_expression(runs[-1][0], symbol), True))


def _continues(following: Sequence[_Case], values: Sequence[Extended | None], x: Real, value: object) -> bool:
    return any(case.low == x and _value_at(own, x) == value for case, own in zip(following, values))


def _value_at(value: Extended | Finite | None, x: Real) -> Any:
    if not isinstance(value, Piece | Surd):
        return value
    return math.nan if (number := value.at(x)) is None else number  # a pole equals nothing


def _expression(value: Extended | Finite | None, symbol: sympy.Symbol | None) -> Expr:
    if isinstance(value, Surd):
        a, b, c = (_expression(part, symbol) for part in (value.a, value.b, value.c))
        return a + b * sympy.sqrt(c)
    if isinstance(value, Piece):
        formula = piece_to_sympy(value, sympy.S.One if symbol is None else symbol)
        return formula if value.is_polynomial else sympy.factor(formula)
    return sympy.nan if value is None else to_sympy(value)
