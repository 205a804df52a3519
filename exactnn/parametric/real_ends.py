"""Domains that end at real constants, such as pi.

Such a box lies between two with rational ends. Counts, extrema, norms and failures only grow with the domain, so
the answers on those two enclose its own.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import sympy
from sympy.logic.boolalg import Boolean

from exactnn.analysis.approximation.result import Approximation
from exactnn.analysis.extrema.output_range import Extremes, Range
from exactnn.analysis.regions.pieces import Pieces
from exactnn.errors import InputError, UnsupportedError
from exactnn.expressions.evaluator import compile_expression
from exactnn.expressions.quantity import DIGITS, Quantity
from exactnn.formats.properties.domains import DescribedDomain, SymbolicDomain, box_ends, domain, is_bound
from exactnn.formats.properties.typed_parameters import as_term
from exactnn.formats.properties.typed_targets import Reader
from exactnn.geometry.polytope import Domain
from exactnn.numbers.algebraic import to_sympy
from exactnn.numbers.balls import Undefined, bits_for, ends, precision
from exactnn.numbers.rational import plain_number, to_fraction
from exactnn.parametric.setting import Setting, is_box
from exactnn.results import Verdict
from exactnn.runtime.job import Job

_GUARD_DIGITS = 8


def has_real_ends(spec: Any, inputs: int) -> bool:
    """Whether it is a box whose ends are all numbers, and not all written as rational ones."""
    try:
        terms = [term for pair in _terms(spec, inputs) for term in pair] if is_box(spec) else []
    except InputError:
        return False
    return any(term is not None and not term.is_Rational for term in terms)


def enclosed(
    solve: Callable[[Domain], Any], given: SymbolicDomain, inputs: int, digits: int, job: Job
) -> Any:
    """The result of one of the four analyses. A verdict or a count that stays open is tried with closer ends."""
    terms = _terms(given.spec, inputs)
    setting = Setting(sympy.symbols(f"x:{inputs}"), {}, [])
    box = [
        relation(x, end, evaluate=False)
        for x, pair in zip(setting.inputs, terms)
        for relation, end in zip((sympy.Ge, sympy.Le), pair)
        if end is not None
    ]
    words = " and ".join([setting.words(box), *given.where])
    for factor in (1, 8):
        boxes = ([*_box(terms, way, factor * (digits + _GUARD_DIGITS))] for way in (-1, 1))
        inner, outer = (domain(own, inputs=inputs, where=given.where or None) for own in boxes)
        result = _between(partial(solve, inner), solve(outer), digits)
        is_final = getattr(result, "verdict", None) != Verdict.UNKNOWN or factor > 1 or job.remaining <= 0
        if result is not None and is_final:
            return replace(result, domain=DescribedDomain(result.domain.parts, words), seconds=job.seconds)
    raise UnsupportedError(
        "A breakpoint cannot be told from an end of the domain; write that end as a fraction."
    )


def _terms(spec: Any, inputs: int) -> list[list[sympy.Expr | None]]:
    pairs = (((entry[0], -1), (entry[-1], 1)) for entry in box_ends(spec, inputs))
    return [
        [as_term(end, Reader(0)) if is_bound(end, side) else None for end, side in pair] for pair in pairs
    ]


def _box(
    terms: list[list[sympy.Expr | None]], way: int, digits: int
) -> Iterator[tuple[Fraction | None, ...]]:
    """Rounded outwards (way 1) or inwards (way −1)."""
    for low, high in terms:
        if low is not None and low == high and not low.is_Rational:
            raise UnsupportedError(
                f"An input cannot be fixed at {low}; give it an interval, or a rational value."
            )
        yield tuple(
            None if end is None else _rounded(end, up, digits)
            for end, up in ((low, way < 0), (high, way > 0))
        )


def algebraic_sides(conditions: list[Boolean], way: int) -> list[Boolean]:
    """With each side of the box that is a transcendental number rounded outwards (way 1) or inwards (way −1)."""

    def rounded(side: Boolean) -> Boolean:
        if not isinstance(side, sympy.Ge | sympy.Le) or not side.rhs.is_number:
            return side
        if not side.rhs.atoms(sympy.NumberSymbol, sympy.Function):
            return side
        upwards = isinstance(side, sympy.Le) == (way > 0)
        end = _rounded(side.rhs, upwards, DIGITS + _GUARD_DIGITS)
        return side.func(side.lhs, to_sympy(end), evaluate=False)

    return [*map(rounded, conditions)]


def _rounded(end: sympy.Expr, upwards: bool, digits: int) -> Fraction:
    if end.is_Rational:
        return to_fraction(end)
    try:
        with precision(bits_for(digits)):
            return plain_number(ends(compile_expression(end, [])([]))[upwards])
    except Undefined:
        raise InputError(f"The end {end} of the domain may be no real number; correct it.") from None


def _between(solve_inner: Callable[[], Any], outer: Any, digits: int) -> Any:
    """None if two counts differ. Places and counterexamples are those of the inner box, so they lie in the domain."""
    if not isinstance(outer, Pieces | Range | Approximation):
        if outer.verdict != Verdict.REFUTED:
            return outer
        inner = solve_inner()
        unknown = replace(outer, verdict=Verdict.UNKNOWN, counterexample=None)
        return inner if inner.verdict == Verdict.REFUTED else unknown
    inner = solve_inner()
    if isinstance(outer, Pieces):
        return inner if inner.count == outer.count else None
    late = inner.out_of_time or outer.out_of_time
    if isinstance(outer, Range):
        pairs = zip(inner.outputs, outer.outputs)
        outputs = (
            Extremes(_hull(b.min, a.min, a.min, digits), _hull(a.max, b.max, a.max, digits)) for a, b in pairs
        )
        return replace(inner, outputs=tuple(outputs), out_of_time=late)
    verdict = inner.verdict if inner.verdict == outer.verdict else Verdict.UNKNOWN
    if verdict == Verdict.REFUTED and inner.at_most is not None and inner.at_least is not None:
        is_astride = inner.error.lower <= inner.at_most and outer.error.upper >= inner.at_least
        verdict = Verdict.UNKNOWN if is_astride else verdict
    error = _hull(inner.error, outer.error, inner.error, digits)
    return replace(inner, error=error, verdict=verdict, out_of_time=late)


def _hull(least: Quantity, most: Quantity, inner: Quantity, digits: int) -> Quantity:
    if least.exact is not None and least.exact == most.exact:
        return inner if inner.attained is not False else replace(inner, attained=None)
    return Quantity.enclosed(least.lower, most.upper, digits, at=inner.at)
