"""Polynomials, the reciprocal and rational functions, from multiplications."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

from exactnn.constructions.layered import NOTHING, split
from exactnn.constructions.parameters import check_size, halvings, positive, quarterings
from exactnn.constructions.products import Terms, multiply, sums_of_products
from exactnn.constructions.targets import OnCube, rounded_up
from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.numbers.rational import to_fraction
from exactnn.numbers.text import show
from exactnn.typing import Formula, Number

MAX_TERMS = 20_000  # that a polynomial may have, going by its degrees


def polynomial(target: Formula, accuracy: Number, inputs: int | None = None) -> Network:
    """A polynomial on [−1, 1]^inputs, with one chain of multiplications for each monomial.

    Parameters
    ----------
    target : Formula
        A polynomial with rational coefficients.
    accuracy : Number
        The largest error to allow.
    inputs : int, optional
        How many; by default up to the last that the target names.

    Examples
    --------
    >>> exactnn.constructions.polynomial("x0^2 - x0*x1", "1e-3")([1, "1/2"])
    (Fraction(1, 2),)
    """
    function = OnCube.of(target, inputs)
    x = Signal.input(function.inputs)
    return Network(x, _polynomials(x, [_terms(function, function.formula)], positive("accuracy", accuracy)))


def reciprocal(accuracy: Number, low: Number = "1/2", high: Number = 1) -> Network:
    """1/x on [low, high], by a geometric series whose length doubles with each round of multiplications.

    Parameters
    ----------
    accuracy : Number
        The largest error to allow.
    low : Number, optional
        The least input, above 0.
    high : Number, optional
        The largest input.

    Examples
    --------
    >>> round(float(exactnn.constructions.reciprocal("1e-3")("4/5")[0]), 2)
    1.25
    """
    least, most = positive("low", low), positive("high", high)
    if least > most:
        raise InputError(f"The interval from {show(least)} to {show(most)} is empty; give low ≤ high.")
    x = Signal.input(1)
    return Network(x, _inverse(x / most, least / most, positive("accuracy", accuracy) * least)[0] / least)


def rational(target: Formula, accuracy: Number, inputs: int | None = None) -> Network:
    """A rational function p/q on the unit cube, as p times the reciprocal of q.

    Parameters
    ----------
    target : Formula
        A rational function with rational coefficients, and no pole on the cube.
    accuracy : Number
        The largest error to allow.
    inputs : int, optional
        How many; by default up to the last that the target names.

    Examples
    --------
    >>> round(float(exactnn.constructions.rational("1/(1 + x^2)", "1e-2")("1/2")[0]), 1)
    0.8
    """
    function, allowed = OnCube.of(target, inputs), positive("accuracy", accuracy)
    top, bottom = function.formula.as_numer_denom()
    p, q = _terms(function, top), _terms(function, bottom)
    if q.get((), 0) < 0:
        top, bottom, p, q = -top, -bottom, _terms(function, -top), _terms(function, -bottom)
    x = Signal.input(function.inputs)
    if list(q) == [()]:
        return Network(x, _polynomials(x, [p], allowed * q[()]) / q[()])
    least = function.like(bottom).lower()
    if least <= 0:
        raise InputError(
            "The denominator is not seen to stay away from 0 on the unit cube; change the target."
        )
    # Errors δ ≤ least/2 in p and q move p/q by at most 2δ(1 + |p|/least)/least, which gets half the accuracy.
    size = function.like(top).size()
    delta = min(least / 2, allowed * least / (4 * (1 + size / least)))
    low, high = -rounded_up(delta - least), rounded_up(function.like(bottom).upper() + delta)
    size = rounded_up(size + delta)
    numerator, denominator = split(_polynomials(x, [p, q], delta), 1, 1)
    # p/q = (size/low)·(p/size)·(low/q); the reciprocal and the last product share the other half.
    share = allowed * low / (4 * size)
    inverse, lifted = _inverse(denominator / high, low / high, share, numerator / size + 1)
    return Network(x, multiply(lifted - 1, inverse, max(1, quarterings(1 / share)))[0] * (size / low))


def _inverse(
    q: Signal, least: Fraction, accuracy: Fraction, carried: Signal = NOTHING
) -> tuple[Signal, Signal]:
    """least/q for q in [least, 1], as least·Σ_(i < 2^j) t^i = least·Π_(i < j) (1 + t^(2^i)) with t = 1 − q.

    The tail is at most (1 − least)^(2^j) ≤ 2^-(least·2^j). Products err only downwards, by η, so all values
    stay in [0, 1]. After j rounds the power is within (2^j − 1)η, and the sum within j·2^(j−1)·η.
    """
    rounds = max(1, halvings(halvings(2 / accuracy) / least))
    steps = max(1, quarterings(rounds * 2**rounds / accuracy))
    check_size(depth=rounds * (steps + 1) + 1)
    total, power = Signal.constant(least), 1 - q
    for _ in range(rounds):
        both, kept = Signal.concatenate([total, power]), Signal.concatenate([total, carried])
        products, kept = multiply(both, power[[0, 0]], steps, kept)
        total, carried = split(kept, 1, len(carried))
        total, power = total + products[0], products[1]
    return total, carried


def _polynomials(x: Signal, sums: list[Terms], accuracy: Fraction) -> Signal:
    worst = max(sum(abs(c) * (len(chain) - 1) for chain, c in terms.items() if chain) for terms in sums)
    return sums_of_products(x, sums, max(1, quarterings(worst / accuracy)))


def _terms(function: OnCube, formula: Any) -> Terms:
    import sympy

    if not formula.is_polynomial(*function.symbols) or not function.like(formula).is_rational:
        raise UnsupportedError(
            "A part of the target is no polynomial with rational coefficients; try sobolev."
        )
    if _most_terms(formula, len(formula.free_symbols))[0] > MAX_TERMS:
        raise LimitError(f"The polynomial may have over {MAX_TERMS:,} terms; give one of lower degree.")
    return {
        tuple(axis for axis, exponent in enumerate(exponents) for _ in range(exponent)): to_fraction(value)
        for exponents, value in sympy.poly(formula.doit(), *function.symbols).terms()
        if value
    }


def _most_terms(formula: Any, variables: int) -> tuple[int, int]:
    """Bounds on the number of terms and on the degree, without expanding."""
    if formula.is_Pow:
        terms, degree = _most_terms(formula.base, variables)
        exponent = abs(int(formula.exp))
        terms, degree = math.comb(terms + exponent - 1, exponent), degree * exponent
    elif formula.args:
        counts, degrees = zip(*(_most_terms(part, variables) for part in formula.args))
        terms, degree = (sum(counts), max(degrees)) if formula.is_Add else (math.prod(counts), sum(degrees))
    else:
        terms, degree = 1, int(formula.is_Symbol)
    return min(terms, math.comb(degree + variables, variables), MAX_TERMS + 1), degree
