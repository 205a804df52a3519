"""Sparse grids: a target that vanishes on the boundary of the unit cube, as a sum of products of hats."""

from __future__ import annotations

import functools
import itertools
import math
from fractions import Fraction

from exactnn.constructions.boxes import trapezoids
from exactnn.constructions.parameters import check_size, integer, size_or_accuracy
from exactnn.constructions.products import steps_for, sums_of_products
from exactnn.constructions.targets import MAX_INPUTS, OnCube
from exactnn.errors import InputError
from exactnn.geometry.polytope import Point
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.typing import Formula, Number

MAX_LEVEL = 16


def sparse_grid_nodes(level: int, inputs: int) -> list[Point]:
    """The points i/2^l with odd i and |l|_1 < level + inputs. A hat reaches 1/denominator to each side.

    Parameters
    ----------
    level, inputs : int
        Of the grid.

    Examples
    --------
    >>> exactnn.constructions.sparse_grid_nodes(2, 1)
    [(Fraction(1, 2),), (Fraction(1, 4),), (Fraction(3, 4),)]
    """
    n, d = integer("level", level, most=MAX_LEVEL), integer("inputs", inputs, most=MAX_INPUTS)
    check_size(neurons=_count(n, d))
    return [
        node
        for extra in range(n)
        for refined in itertools.combinations_with_replacement(range(d), extra)
        for node in itertools.product(*(_odd_points(2 << refined.count(j)) for j in range(d)))
    ]


def sparse_grid_tail(level: int, inputs: int) -> Fraction:
    """Σ 2^(−d − 2|l|_1) over the omitted l: the error where the mixed second derivative is at most 1.

    Parameters
    ----------
    level, inputs : int
        Of the grid.

    Examples
    --------
    >>> exactnn.constructions.sparse_grid_tail(2, 1)
    Fraction(1, 96)
    """
    n, d = integer("level", level), integer("inputs", inputs)
    kept = sum(Fraction(math.comb(d - 1 + extra, extra), 4**extra) for extra in range(n))
    return Fraction(1, 6**d) - kept / Fraction(8**d)


def surpluses(target: Formula, level: int, inputs: int | None = None) -> dict[Point, Fraction]:
    """The coefficient of each node's product of hats. Irrational ones are rounded to 2^-64.

    Parameters
    ----------
    target, level, inputs
        As for `sparse_grid`.

    Examples
    --------
    >>> exactnn.constructions.surpluses("x*(1 - x)", 1)
    {(Fraction(1, 2),): Fraction(1, 4)}
    """
    function = OnCube.of(target, inputs)
    return _surpluses(function, level, function.rounding(None))


def sparse_grid(
    target: Formula,
    accuracy: Number | None = None,
    *,
    level: int | None = None,
    steps: int | None = None,
    inputs: int | None = None,
) -> Network:
    """A smooth target that vanishes on the boundary of the unit cube, interpolated on a sparse grid.

    Parameters
    ----------
    target : Formula
        A formula with a bounded derivative of order 2 in every input at once.
    accuracy : Number, optional
        The largest error to allow. Interpolation and products each get half.
    level : int, optional
        Of the grid; with steps, in place of accuracy.
    steps : int, optional
        The layers of each square in a product.
    inputs : int, optional
        How many; by default up to the last that the target names.

    Examples
    --------
    >>> exactnn.constructions.sparse_grid("x*(1 - x)", "1/100")("1/4")
    (Fraction(3, 16),)
    """
    allowed, function = size_or_accuracy(accuracy, level=level, steps=steps), OnCube.of(target, inputs)
    d, rounding = function.inputs, function.rounding(allowed)
    _require_zero_boundary(function)
    if allowed:
        check_size(neurons=3**d)  # the points of one stencil
        seminorm, share, level = function.derivative([2] * d).size(), (allowed - rounding) / 2, 1
        while seminorm * sparse_grid_tail(level, d) > share:
            check_size(neurons=2 ** (level := level + 1) * 4)
        # Over all l, the largest coefficients add up to at most seminorm/6^d.
        steps = steps_for(d, share * 6**d / (seminorm or share))
    level, steps = integer("level", level, most=MAX_LEVEL), integer("steps", steps)
    check_size(neurons=_count(level, d) * (4 if d == 1 else 9 * steps + 6))

    coefficients = _surpluses(function, level, rounding / _count(level, d))
    hats = sorted({side for node in coefficients for side in enumerate(node)})
    places = {hat: place for place, hat in enumerate(hats)}
    reach = [Fraction(1, middle.denominator) for _, middle in hats]
    lows, highs = ([middle + sign * r for (_, middle), r in zip(hats, reach)] for sign in (-1, 1))
    x = Signal.input(d)
    [factors] = trapezoids(x[[axis for axis, _ in hats]], lows, highs, reach)
    terms = {tuple(places[side] for side in enumerate(node)): v for node, v in coefficients.items() if v}
    return Network(x, sums_of_products(factors, [terms], steps))


def _count(level: int, inputs: int) -> int:
    return sum(2**extra * math.comb(inputs - 1 + extra, extra) for extra in range(level))


def _odd_points(denominator: int) -> list[Fraction]:
    return [Fraction(i, denominator) for i in range(1, denominator, 2)]


def _surpluses(function: OnCube, level: int, tolerance: Fraction) -> dict[Point, Fraction]:
    """The stencil (−1/2, 1, −1/2) in every direction."""
    d, nodes = function.inputs, sparse_grid_nodes(level, function.inputs)
    check_size(neurons=len(nodes) * 3**d)
    value = functools.cache(lambda point: function.value(point, tolerance / 2**d))
    return {
        node: Fraction(
            sum(
                Fraction(-1, 2) ** sum(map(abs, shift))
                * value(tuple(x + Fraction(s, x.denominator) for x, s in zip(node, shift)))
                for shift in itertools.product((-1, 0, 1), repeat=d)
            )
        )
        for node in nodes
    }


def _require_zero_boundary(function: OnCube) -> None:
    import sympy

    for symbol, end in itertools.product(function.symbols, (sympy.S.Zero, sympy.S.One)):
        if function.formula.xreplace({symbol: end}).expand() != 0:
            raise InputError(f"The target is not seen to vanish at {symbol} = {end}; use sobolev for it.")
