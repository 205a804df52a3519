"""A function of one variable as polynomials in doubles, with errors that Arb has proved."""

import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from flint import arb

from exactnn.network.enclosed_layers import enclose_layer
from exactnn.network.operations import Activation, Smooth
from exactnn.numbers import balls
from exactnn.numbers.balls import Ball, Undefined
from exactnn.numbers.matrix import Floats, Indices
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.job import Job

Function = Smooth | Piecewise

MAX_OCTAVE = 60  # a table ends at ±2^this
_TERMS, _BITS = 10, 256
_TOLERANCE = 2.0**-47  # of a cell's remainder, as a share of 1 + |f|
_NARROWEST = 2.0**-40  # cell, as a share of its octave
_TRIALS, _FAR_TRIALS, _FAR = 2048, 32, 1024  # cells tried in an octave, and in one past ±_FAR
_HUGE = 2.0**700  # from here on values count as unknown, since one overflow would spoil a whole arc


def _softplus(z: Ball) -> Ball:
    """On the right it is z + softplus(−z), which loses nothing on a wide ball."""
    return z + _softplus(-z) if balls.head(z) > 0 else balls.log(1 + balls.finite(z.exp()))


# These spare the commonest networks the import of SymPy.
_SERIES: dict[Function, Callable[[Ball], Ball]] = {
    Smooth("tanh"): balls.tanh,
    Smooth("sigmoid"): lambda z: (1 + balls.tanh(z / 2)) / 2,
    Smooth("softplus"): _softplus,
    Smooth("mish"): lambda z: z * balls.tanh(_softplus(z)),
}


class _Cell(NamedTuple):
    """Taylor's coefficients at the centre, and how far each may be off; the last doubt is the remainder's.

    A rough cell only encloses the values, which are NaN where the function may be undefined.
    """

    low: float
    high: float
    coefficients: list[float]
    doubts: list[float]
    is_rough: bool


class TaylorTable:
    """On [−2^octaves, 2^octaves]. `errors[k]` bounds, for each cell, that of `derivative(k, …)`."""

    def __init__(self, function: Function, octaves: int) -> None:
        ends = [0.0, *(2.0**k for k in range(octaves + 1))]
        ends = [-end for end in ends[:0:-1]] + ends
        cells = _joined([cell for span in pairwise(ends) for cell in _cells(function, *span)])
        lows, highs, coefficients, doubts, self.is_rough = map(np.array, zip(*cells))
        self.edges, self.centres = np.append(lows, highs[-1]), (lows + highs) / 2
        powers = np.arange(_TERMS + 1)
        sizes = np.abs(np.pad(coefficients, ((0, 0), (0, 1))))
        doubts = doubts + 2.0**-50 * (powers + 1) * sizes
        radii = (highs - lows)[:, None] / 2
        factors = [np.array([math.perm(j, k) for j in range(k, _TERMS + 1)], float) for k in range(4)]
        reach = [own * radii ** powers[: len(own)] for own in factors]
        self._polynomials = [(coefficients[:, k:] * factors[k][:-1]).T.copy() for k in range(3)]
        self.errors = [(doubts[:, k:] * reach[k]).sum(axis=1) * (1 + 2.0**-40) + 2.0**-400 for k in range(3)]
        self.third_derivatives = (sizes[:, 3:] * reach[3]).sum(axis=1) * (1 + 2.0**-40)  # of the polynomials

    def cells_of(self, points: Floats) -> Indices:
        return np.searchsorted(self.edges[1:-1], points, "right")

    def derivative(self, order: int, points: Floats, cells: Indices) -> Floats:
        """By Horner's rule. Each point is in its cell."""
        steps, (*rest, last) = points - self.centres[cells], self._polynomials[order]
        total = last[cells]
        for coefficients in reversed(rest):
            total *= steps
            total += coefficients[cells]
        return total


@cache
def _cells(function: Function, low: float, high: float) -> list[_Cell]:
    """Halved until they are accurate. An octave that needs too many is one rough cell."""
    if isinstance(function, Smooth) and function not in _SERIES:
        with Job.start_up():
            import exactnn.network.smooth  # noqa: F401
    series = _SERIES.get(function) or (lambda z: enclose_layer(Activation("", (function,)), [z])[0])
    cells, pending = list[_Cell](), [(low, high)]
    with balls.precision(_BITS), np.errstate(all="ignore"):
        for _ in range(_TRIALS if abs(low) < _FAR else _FAR_TRIALS):
            a, b = pending.pop()
            if cell := _accurate_cell(series, a, b, b - a <= _NARROWEST * (high - low)):
                cells.append(cell)
            else:
                pending += [((a + b) / 2, b), (a, (a + b) / 2)]
            if not pending:
                return cells
        return [_rough(low, high, _taylor(series, arb(low).union(arb(high)), 1)[0])]


def _accurate_cell(series: Callable[[Ball], Ball], low: float, high: float, is_last: bool) -> _Cell | None:
    centre, radius = (low + high) / 2, (high - low) / 2  # exact, since the cell is dyadic
    values, *_, remainder = _taylor(series, arb(centre, radius), _TERMS + 1)
    if not values.is_finite():
        is_nowhere = not any(_taylor(series, arb(z), 1)[0].is_finite() for z in (low, centre, high))
        return _rough(low, high, values) if is_last or is_nowhere else None
    if values.abs_lower() > _HUGE:
        return _rough(low, high, arb.nan())
    tolerance = _TOLERANCE * (1 + float(values.abs_lower()))
    if values.rad() <= tolerance:
        return _rough(low, high, values)
    if not _above(remainder) * radius**_TERMS <= tolerance:
        return _rough(low, high, values) if is_last else None
    own = _taylor(series, arb(centre), _TERMS)
    doubts = [*(_above(c.rad()) for c in own), _above(remainder)]
    return _Cell(low, high, [float(c.mid()) for c in own], doubts, False)


def _taylor(series: Callable[[Ball], Ball], where: arb, terms: int) -> list[arb]:
    try:
        return balls.coefficients(series(balls.variable(where, terms) if terms > 1 else where), terms)
    except Undefined:
        return [arb.nan()] * terms


def _above(value: arb) -> float:
    """At least its magnitude."""
    return math.nextafter(float(value.abs_upper()), math.inf) if value.is_finite() else math.nan


def _rough(low: float, high: float, values: arb) -> _Cell:
    middle = float(values.mid()) if values.is_finite() else math.nan
    # Arb's radii are coarse, and the checker's must be within this one.
    doubt = _above(values.rad()) * (1 + 2.0**-20)
    return _Cell(low, high, [middle] + [0.0] * (_TERMS - 1), [doubt] + [0.0] * _TERMS, True)


def _joined(cells: list[_Cell]) -> list[_Cell]:
    """Neighbouring rough cells become one where that loses nothing, as in the tails of a sigmoid."""
    joined = cells[:1]
    for cell in cells[1:]:
        pair = joined[-1], cell
        if all(own.is_rough for own in pair):
            first, second = (own.coefficients[0] for own in pair)
            doubt = (abs(first - second) + max(own.doubts[0] for own in pair)) * (1 + 2.0**-50)
            if doubt <= 4 * _TOLERANCE or (math.isnan(first) and math.isnan(second)):
                joined[-1] = pair[0]._replace(high=cell.high, doubts=[doubt, *cell.doubts[1:]])
                continue
        joined.append(cell)
    return joined
