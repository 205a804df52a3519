"""Trapezoids, and the two ways to make the indicator of a box from them: narrow and deep, or wide."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from exactnn.constructions.family import Carry, Family
from exactnn.constructions.layered import NOTHING, layer
from exactnn.constructions.opaque import Opaque, is_unknown, refuse_below
from exactnn.constructions.parameters import check_size, length, number, numbers, positive
from exactnn.constructions.targets import Box
from exactnn.errors import InputError
from exactnn.network.activations import relu
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.text import show
from exactnn.typing import Number, Numbers

Sides = Sequence[tuple[Number, Number]]  # (low, high) for each input


def trapezoid(low: Number, high: Number, margin: Number) -> Network:
    """1 on [low + margin, high − margin], 0 outside [low, high] and linear between, from four neurons.

    Parameters
    ----------
    low : Number
        Where it begins to rise.
    high : Number
        Where it has fallen to 0.
    margin : Number
        The length of each slope, at most half the interval.

    Examples
    --------
    >>> exactnn.constructions.trapezoid(0, 1, "1/4")("1/8")
    (Fraction(1, 2),)
    """
    width, x = positive("margin", margin), Signal.input(1)
    return Network(x, _side(x, number("low", low), number("high", high), width)[0])


def _side(x: Signal, low: Any, high: Any, margin: Any, *carried: Signal) -> list[Signal]:
    _require_length(low, high, 2 * margin)
    return trapezoids(x, low, high, margin, *carried)


def trapezoids(x: Signal, lows: Any, highs: Any, margins: Any, *carried: Signal) -> list[Signal]:
    """One trapezoid of each entry of x, then the carried values ≥ 0, in one layer."""
    before, after = -x + lows, x - highs
    ramps = layer(before + margins, before, after + margins, after, *carried)
    return [1 - (ramps[0] - ramps[1] + ramps[2] - ramps[3]) / margins, *ramps[4:]]


def _next_side(level: Signal, x: Signal, low: Opaque, high: Opaque, margin: Opaque) -> Signal:
    side, level = _side(x, low, high, margin, level)
    return level + side - 1


BOX = Family(
    entry=lambda x, low, high, margin: _side(x, low, high, margin),
    block=_next_side,
    exit=lambda level: level.apply(relu),
    carry=Carry(lambda x: (x, -x), lambda above, below: above - below, keeps_used=True),
    name="box",
)


def box(lows: Numbers, highs: Numbers, margin: Number) -> Network:
    """1 on a box shrunk by the margin and 0 outside the box, with one layer for each side.

    Parameters
    ----------
    lows : Numbers
        The lower end of each side.
    highs : Numbers
        The upper end of each side.
    margin : Number
        At most half of each side.

    Examples
    --------
    >>> exactnn.constructions.box([0, 0], [1, 2], "1/10")(["1/2", 1])
    (Fraction(1, 1),)
    """
    starts, stops = _ends(lows, highs)
    inputs = length(starts)
    check_size(inputs + 2, (inputs + 1) * (2 * inputs + 7))
    return BOX(inputs - 1, low=starts, high=stops, margin=positive("margin", margin))


def box_sum(boxes: Sequence[Sides], heights: Numbers, margin: Number) -> Network:
    """Σ height·box, one box after another, at width at most 2·inputs + 7.

    Parameters
    ----------
    boxes, heights
        For each box, a pair (low, high) for each input, and its height.
    margin : Number
        As for `box`.

    Examples
    --------
    >>> exactnn.constructions.box_sum([[(0, 2)], [(1, 3)]], [1, 4], "1/10")("3/2")
    (Fraction(5, 1),)
    """
    width = positive("margin", margin)
    exact, weights = _boxes(boxes, heights, 2 * width)
    inputs = len(exact[0])
    check_size(len(exact) * inputs + 2, (len(exact) * inputs + 1) * (2 * inputs + 7))
    x = values = Signal.input(inputs)
    turns = [(sides, axis, weight) for sides, weight in zip(exact, weights) for axis in range(inputs)]
    # A layer holds the ramps of one side, the level after the side before, and the sum of earlier boxes.
    total, level, due = NOTHING, NOTHING, Fraction(0)
    for turn, (sides, axis, weight) in enumerate(turns, 1):
        needed = values if turn < len(turns) else NOTHING
        low, high = sides[axis]
        side, level, *parts = trapezoids(
            values[axis], [low], [high], [width], level, needed, -needed, total, -total
        )
        values, total = parts[0] - parts[1], parts[2] - parts[3]
        if axis == 0 and len(level):
            total = due * level + (total if len(total) else 0)
        level, due = side if axis == 0 else level + side - 1, weight
    level, above, below = layer(level, total, -total)
    return Network(x, due * level + (above - below if len(total) else 0))


def bump(lows: Numbers, highs: Numbers, margin: Number) -> Network:
    """1 on a box and 0 beyond a margin around it, from 4·inputs + 1 neurons in two hidden layers.

    Parameters
    ----------
    lows : Numbers
        The lower end of each side.
    highs : Numbers
        The upper end of each side.
    margin : Number
        How far it reaches past the box.

    Examples
    --------
    >>> exactnn.constructions.bump([0, 0], [1, 2], "1/10")([1, 2])
    (Fraction(1, 1),)
    """
    return bump_sum([list(zip(*_ends(lows, highs)))], [1], margin)


def bump_sum(boxes: Sequence[Sides], heights: Numbers, margin: Number) -> Network:
    """Σ height·bump, side by side in two hidden layers.

    Parameters
    ----------
    boxes, heights
        For each box, a pair (low, high) for each input, and its height.
    margin : Number
        As for `bump`.

    Examples
    --------
    >>> exactnn.constructions.bump_sum([[(0, 2)], [(1, 3)]], [1, 4], "1/10")(2)
    (Fraction(5, 1),)
    """
    width = positive("margin", margin)
    exact, weights = _boxes(boxes, heights, Fraction(0))
    count, inputs = len(exact), len(exact[0])
    check_size(neurons=count * (4 * inputs + 1))
    x = Signal.input(inputs)
    lows, highs = zip(*((low - width, high + width) for sides in exact for low, high in sides))
    [profiles] = trapezoids(x[list(range(inputs)) * count], lows, highs, [width] * len(lows))
    places = range(count * inputs)
    per_box = Matrix.sparse((count, len(places)), [place // inputs for place in places], places, 1.0)
    return Network(x, profiles.affine(per_box, 1 - inputs).apply(relu).affine([weights]))


def _ends(lows: Numbers, highs: Numbers) -> tuple[list[Fraction], list[Fraction]]:
    starts, stops = numbers("lows", lows), numbers("highs", highs)
    if not is_unknown(starts) and not len(starts) == len(stops) > 0:
        raise InputError(f"There are {len(starts)} lows and {len(stops)} highs; give one of each per input.")
    return starts, stops


def _boxes(boxes: Sequence[Sides], heights: Numbers, shortest: Fraction) -> tuple[list[Box], list[Fraction]]:
    weights, shape = numbers("heights", heights), np.array(boxes, object).shape
    if shape[2:] != (2,) or shape[0] != len(weights) or 0 in shape:
        raise InputError("The boxes do not fit together; give each a height, and a (low, high) per input.")
    return [_box(sides, shortest) for sides in boxes], weights


def _box(sides: Sides, shortest: Fraction) -> Box:
    exact = [(number("low", low), number("high", high)) for low, high in sides]
    for low, high in exact:
        _require_length(low, high, shortest)
    return exact


def _require_length(low: Any, high: Any, shortest: Any) -> None:
    def error() -> InputError:
        start, stop = Opaque(low).hidden, Opaque(high).hidden
        advice = "give low ≤ high" if stop < start else "give a margin of at most half of it"
        return InputError(f"The side from {show(start)} to {show(stop)} is too short; {advice}.")

    refuse_below(high - low, shortest, error)
