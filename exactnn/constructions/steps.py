"""Step functions on a grid of the unit cube: exactly by threshold units, and in the mean by ReLU units."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from fractions import Fraction

from exactnn.constructions.boxes import box_sum, bump_sum
from exactnn.constructions.parameters import check_size, halvings, integer, positive, size_or_accuracy
from exactnn.constructions.targets import Box, OnCube, centre, halves
from exactnn.errors import LimitError
from exactnn.expressions.quantity import near_text
from exactnn.network.activations import threshold
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix
from exactnn.typing import Formula, Number

_RESOLVED = 256  # cells, from which on the error is extrapolated to refuse a hopeless accuracy early
_FINEST = 24  # halvings of a side, to below that of any grid within the limits


def staircase(target: Formula, accuracy: Number) -> Network:
    """A ρ-Lipschitz target on [0, 1], from ⌈ρ/accuracy⌉ threshold units. ρ is bounded from the formula.

    Parameters
    ----------
    target : Formula
        A formula in x with a bounded slope.
    accuracy : Number
        The largest error to allow.

    Examples
    --------
    >>> exactnn.error(exactnn.constructions.staircase("x", "1/10"), "x", (0, 1)).error <= "1/10"
    True
    """
    function, allowed = OnCube.of(target, 1), positive("accuracy", accuracy)
    slope, rounding = function.derivative([1]).size(), function.rounding(allowed)
    step = (allowed - rounding) / slope if slope else Fraction(1)
    check_size(neurons=(count := math.ceil(1 / step)))
    starts = [index * step for index in range(count)]
    levels = [Fraction(0), *(function.value([start], rounding) for start in starts)]
    x = Signal.input(1)
    rises = [after - before for before, after in itertools.pairwise(levels)]
    return Network(x, (x - starts).apply(threshold).affine([rises]))


def step_grid(
    target: Formula, cells: int | None = None, *, accuracy: Number | None = None, inputs: int | None = None
) -> Network:
    """On each cell of a grid of the unit cube, the target's value at its centre. Two threshold layers.

    Parameters
    ----------
    target : Formula
        A formula; for an accuracy, a continuous one.
    cells : int, optional
        How many along each side.
    accuracy : Number, optional
        The largest error to allow, in place of cells.
    inputs : int, optional
        How many; by default up to the last that the target names.

    Examples
    --------
    >>> exactnn.constructions.step_grid("x0*x1", 2)(["0.1", "0.9"])
    (Fraction(3, 16),)
    """
    allowed, function = size_or_accuracy(accuracy, cells=cells), OnCube.of(target, inputs)
    d = function.inputs
    if allowed:
        _refuse_jumps(function, allowed)
        cells = _cells(function, allowed, max, lambda boxes: check_size(neurons=boxes + d))
    count = integer("cells", cells)
    check_size(neurons=count**d + d)
    x = Signal.input(d)
    # Unit j·count + i says x_j ≥ i/count. The last cell of a side has no upper end, so it includes 1.
    past = (
        x[[j for j in range(d) for _ in range(count)]] - [Fraction(i, count) for i in range(count)] * d
    ).apply(threshold)
    entries = [
        (row, j * count + i + upper, (-1.0) ** upper)
        for row, cell in enumerate(itertools.product(range(count), repeat=d))
        for j, i in enumerate(cell)
        for upper in (0, 1)
        if i + upper < count
    ]
    inside = past.affine(Matrix.sparse((count**d, d * count), *zip(*entries)), -d).apply(threshold)
    return Network(x, inside.affine([_heights(function, _grid(count, d), allowed)]))


def narrow(target: Formula, accuracy: Number, inputs: int | None = None) -> Network:
    """The target on the unit cube and 0 outside it, in the L1 norm, at width at most 2·inputs + 7.

    Parameters
    ----------
    target : Formula
        A bounded formula, which may jump.
    accuracy : Number
        The largest L1 error to allow.
    inputs : int, optional
        How many; by default up to the last that the target names.

    Examples
    --------
    >>> exactnn.info(exactnn.constructions.narrow("x^2", "1/4")).width <= 9
    True
    """
    function, share = OnCube.of(target, inputs), positive("accuracy", accuracy) / 2
    d = function.inputs
    count = _cells(function, share, _mean, lambda boxes: check_size(depth=boxes * d + 2))
    heights = _heights(function, boxes := _grid(count, d), share)
    # The margins take up at most 2·d·margin·count of each cell.
    return box_sum(boxes, heights, Fraction(1, 2 * count * 2 ** halvings(d * _mean(heights) / share)))


def bump_network(target: Formula, accuracy: Number, inputs: int | None = None) -> Network:
    """The target on the unit cube in the L1 norm, by one bump for each cell, in two hidden layers.

    Parameters
    ----------
    target : Formula
        A bounded formula, which may jump.
    accuracy : Number
        The largest L1 error to allow.
    inputs : int, optional
        How many; by default up to the last that the target names.

    Examples
    --------
    >>> exactnn.info(exactnn.constructions.bump_network("x^2", "1/4")).depth
    3
    """
    function, share = OnCube.of(target, inputs), positive("accuracy", accuracy) / 2
    d = function.inputs
    count = _cells(function, share, _mean, lambda boxes: check_size(neurons=boxes * (4 * d + 1)))
    heights = _heights(function, boxes := _grid(count, d), share)
    margin, mass = Fraction(1, 2 * count), _mean(heights)
    while mass * ((1 + 2 * margin * count) ** d - 1) > share:  # Σ |height|·(the shell around its cell)
        margin /= 2
    return bump_sum(boxes, heights, margin)


def _mean(values: list[Fraction]) -> Fraction:
    return sum(map(abs, values), Fraction(0)) / len(values)


def _grid(count: int, inputs: int) -> list[Box]:
    sides = itertools.pairwise(Fraction(i, count) for i in range(count + 1))
    return list(itertools.product(sides, repeat=inputs))


def _heights(function: OnCube, boxes: list[Box], accuracy: Fraction | None) -> list[Fraction]:
    return [function.value(centre(box), function.rounding(accuracy)) for box in boxes]


def _cells(
    function: OnCube,
    accuracy: Fraction,
    combine: Callable[[list[Fraction]], Fraction],
    check: Callable[[int], None],
) -> int:
    """Cells per side: so many that the deviations within cells combine to the accuracy."""
    count, allowed = 1, accuracy - function.rounding(accuracy)
    while True:
        check(count**function.inputs)
        error = combine([_deviation(function, box) for box in _grid(count, function.inputs)])
        if error <= allowed:
            return count
        # The error falls about as 1/count once the grid resolves the target, and may fall faster before that.
        needed = 2 * count if error == math.inf else math.ceil(count * error / allowed)
        if count**function.inputs >= _RESOLVED:
            check((needed // 2) ** function.inputs)
        count = min(4 * count, max(needed, count + 1 + count // 16))


def _refuse_jumps(function: OnCube, accuracy: Fraction) -> None:
    """Follows the worse half down to one tiny cell, where `_cells` would try ever finer grids."""
    [box] = _grid(1, function.inputs)
    for axis in list(range(function.inputs)) * _FINEST:
        box = max(halves(box, axis), key=lambda half: _deviation(function, half))
    if _deviation(function, box) > accuracy:
        raise LimitError(
            f"The target jumps or is too steep{near_text(centre(box))}; ask for less accuracy, or give cells."
        )


def _deviation(function: OnCube, box: Box) -> Fraction:
    low, high = function.enclosure(box)
    least, most = function.enclosure([(middle, middle) for middle in centre(box)])
    return max(high - least, most - low)
