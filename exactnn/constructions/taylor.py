"""A partition of unity of the unit cube, and Taylor polynomials blended by it."""

from __future__ import annotations

import itertools
import math
from fractions import Fraction

from flint import fmpz

from exactnn.constructions.boxes import trapezoids
from exactnn.constructions.family import side_by_side
from exactnn.constructions.layered import carrying
from exactnn.constructions.opaque import Opaque
from exactnn.constructions.parameters import check_size, integer, positive, size_or_accuracy
from exactnn.constructions.products import steps_for, sums_of_products
from exactnn.constructions.targets import MAX_INPUTS, OnCube
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.typing import Formula, Number

MAX_ORDER = 12


def partition(
    cells: int, inputs: int = 1, steps: int | None = None, *, accuracy: Number | None = None
) -> Network:
    """A partition of unity of the unit cube: one output for each node m/cells, in row-major order.

    With one input it is exact. With more, the trapezoids of the sides are multiplied, to an accuracy.

    Parameters
    ----------
    cells : int
        How many along each side.
    inputs : int, optional
        The dimension.
    steps : int, optional
        The layers of each square in a product.
    accuracy : Number, optional
        The largest error to allow in each output, in place of steps.

    Examples
    --------
    >>> exactnn.constructions.partition(2)("1/4")
    (Fraction(1, 2), Fraction(1, 2), Fraction(0, 1))
    """
    count, d = integer("cells", cells), integer("inputs", inputs, most=MAX_INPUTS)
    if d > 1 and (allowed := size_or_accuracy(accuracy, steps=steps)):
        steps = steps_for(d, allowed)
    check_size(neurons=(count + 1) ** d * (4 if d == 1 else 15))
    if d == 1:
        return _bumps(1, count)
    x = Signal.input(d)
    sums = [{_sides(node, count): Fraction(1)} for node in itertools.product(range(count + 1), repeat=d)]
    return Network(x, sums_of_products(_factors(x, count, False), sums, integer("steps", steps)))


def sobolev_parameters(accuracy: Number, inputs: int, order: int) -> tuple[int, Fraction]:
    """Cells per side and the accuracy of each product, for a target of W^(order,∞) norm 1.

    The Taylor remainders and the products each get half of the accuracy.

    Parameters
    ----------
    accuracy, inputs, order
        As for `sobolev`.

    Examples
    --------
    >>> exactnn.constructions.sobolev_parameters("1/10", 1, 2)
    (5, Fraction(1, 80))
    """
    d, r = integer("inputs", inputs, most=MAX_INPUTS), integer("order", order, most=MAX_ORDER)
    share = positive("accuracy", accuracy) / 2 ** (d + 1)
    least = math.ceil(d**r / (math.factorial(r) * share))
    return int(fmpz(least - 1).root(r)) + 1, share / max(d**r, math.comb(d + r - 1, d))


def sobolev(
    target: Formula,
    accuracy: Number | None = None,
    *,
    order: int = 2,
    cells: int | None = None,
    steps: int | None = None,
    inputs: int | None = None,
) -> Network:
    """A smooth target on the unit cube, by Taylor polynomials that a partition of unity blends.

    Parameters
    ----------
    target : Formula
        A formula with bounded derivatives up to the order. They are bounded from the formula.
    accuracy : Number, optional
        The largest error to allow.
    order : int, optional
        One more than the degree of the Taylor polynomials.
    cells : int, optional
        How many along each side; with steps, in place of accuracy.
    steps : int, optional
        The layers of each square in a product.
    inputs : int, optional
        How many; by default up to the last that the target names.

    Examples
    --------
    >>> round(float(exactnn.constructions.sobolev("sin(x)", "1/10")("1/2")[0]), 1)
    0.5
    """
    allowed, function = size_or_accuracy(accuracy, cells=cells, steps=steps), OnCube.of(target, inputs)
    d, r = function.inputs, integer("order", order, most=MAX_ORDER)
    check_size(neurons=15 * 2**d * math.comb(d + r - 1, d))
    # A monomial is the list of its variables: x0²·x1 is (0, 0, 1).
    derivatives = {
        axes: function.derivative([axes.count(j) for j in range(d)])
        for degree in range(r + (allowed is not None))
        for axes in itertools.combinations_with_replacement(range(d), degree)
    }
    norm, rounding = max(derivative.size() for derivative in derivatives.values()), function.rounding(allowed)
    if allowed:
        cells, delta = sobolev_parameters((allowed - rounding) / (norm or allowed), d, r)
        steps = steps_for(d + r - 1, delta)
        check_size(neurons=cells)
    count, steps = integer("cells", cells), integer("steps", steps)
    monomials = [
        axes for axes, derivative in derivatives.items() if len(axes) < r and derivative.formula != 0
    ]
    multiplied = sum(d + len(axes) > 1 for axes in monomials)
    check_size(neurons=(count + 1) ** d * max(4, multiplied * (9 * steps + 6)))

    terms, tolerance = {}, rounding / (2**d * len(derivatives))
    for node, axes in itertools.product(itertools.product(range(count + 1), repeat=d), monomials):
        if value := derivatives[axes].value([Fraction(m, count) for m in node], tolerance):
            sides = _sides(node, count)
            offsets = tuple(d * (count + 1) + sides[j] for j in axes)
            terms[sides + offsets] = value / math.prod(math.factorial(axes.count(j)) for j in range(d))
    x = Signal.input(d)
    return Network(x, sums_of_products(_factors(x, count, r > 1), [terms], steps))


def _sides(node: tuple[int, ...], count: int) -> tuple[int, ...]:
    """Where `_factors` has the trapezoids of this node."""
    return tuple(j * (count + 1) + m for j, m in enumerate(node))


def _factors(x: Signal, count: int, with_offsets: bool) -> Signal:
    """The trapezoid of x_j around m/count for every j and m; then, if asked, every x_j − m/count."""
    if not with_offsets:
        return _bumps(len(x), count).of(x)
    bumps, x = carrying(_bumps(len(x), count), x, x)
    axes = [j for j in range(len(x)) for _ in range(count + 1)]
    return Signal.concatenate([bumps, x[axes] - [Fraction(m, count) for m in range(count + 1)] * len(x)])


def _bumps(inputs: int, count: int) -> Network:
    x = Signal.input(inputs)
    return Network(x, side_by_side(_bump, x, count, cells=count))


def _bump(x: Signal, k: Opaque, cells: Opaque) -> list[Signal]:
    third = 1 / (3 * cells)
    return trapezoids(x, (3 * k - 2) * third, (3 * k + 2) * third, third)
