"""Proven lines around any function of one variable, from its support function."""

from collections.abc import Callable
from functools import cache

import numpy as np

from exactnn.branching.curves.arcs import Arc, arcs_of
from exactnn.branching.curves.taylor_table import MAX_OCTAVE, Function, TaylorTable
from exactnn.branching.relaxations import RELU, Lines, Rectifier
from exactnn.errors import LimitError
from exactnn.network.operations import Activation, Operation, Smooth
from exactnn.network.rectifier import is_relu
from exactnn.numbers.matrix import Floats

_SHARES = np.array([0, 2, 4, 7, 9, 12, 14, 16]) / 16  # of an interval, where chords start and end
_NARROW = 2.0**-10  # below this width the slope is that in the middle, since chords would be noisy
_ROOM, _ROOM_FOR_SLOPES = 2.0**-42, 2.0**-29  # left for the checker, whose tables are other ones

# Unproven, and quicker than a table.
_GUESSES: dict[Function, tuple[Callable[[Floats], Floats], ...]] = {
    Smooth("tanh"): (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    Smooth("sigmoid"): (lambda z: (1 + np.tanh(z / 2)) / 2, lambda z: (1 - np.tanh(z / 2) ** 2) / 4),
}


class TooClose(LimitError):
    """A branch that the lines can neither close nor split: the claim is within their rounding of the truth."""


def relaxation_of(operation: Operation) -> "Curve | Rectifier":
    """For a layer of a `prepared` network."""
    assert isinstance(operation, Activation)
    return RELU if is_relu(operation) else curve_of(operation.functions[0])


@cache
def curve_of(function: Function) -> "Curve":
    return Curve(function)


class Curve:
    """A `Relaxation`. Its table grows with the arguments that it meets."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self._arcs: list[Arc] = []

    def __reduce__(self) -> tuple[object, ...]:
        return curve_of, (self.function,)

    @np.errstate(all="ignore")
    def support(
        self, weights: Floats, multipliers: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats]:
        """At least the maximum of weights · f(z) − multipliers · z between the bounds, and about where it is."""
        arrays = np.broadcast_arrays(weights, multipliers, lower, upper)
        arcs = self._covering(lower, upper)
        g, lam, low, high = (np.ravel(array).astype(float, copy=False) for array in arrays)
        low, high = np.minimum(low, high), np.maximum(low, high)
        is_known = (low >= arcs[0].nodes[0]) & (high <= arcs[-1].nodes[-1])
        bounds, places = np.where(is_known, -np.inf, np.inf), low.copy()
        for arc in arcs:
            start, stop = arc.nodes[[0, -1]]
            if not (meets := is_known & (low <= stop) & (high >= start)).any():
                continue
            is_concave = arc.sign * g < 0
            for method, chosen in ((arc.above_tangent, is_concave), (arc.above_ends, ~is_concave)):
                if len(k := np.flatnonzero(meets & chosen)):
                    found, at = method(g[k], lam[k], np.maximum(low[k], start), np.minimum(high[k], stop))
                    places[k] = np.where(found > bounds[k], at, places[k])
                    bounds[k] = np.maximum(bounds[k], found)
        size = np.abs(g) + np.abs(lam)
        bounds += _ROOM * (size + np.abs(bounds) + np.abs(lam * places)) + 2.0**-1000
        bounds += _ROOM_FOR_SLOPES * size * (high - low)
        shape = arrays[0].shape
        return np.where(np.isfinite(bounds), bounds, np.inf).reshape(shape), places.reshape(shape)

    @np.errstate(all="ignore")
    def lines(self, lower: Floats, upper: Floats) -> Lines:
        """The tangents of the convex hull in the middle, which enclose the least area."""
        points = lower + np.multiply.outer(_SHARES, upper - lower)
        values, half = self.values(points), len(_SHARES) // 2
        chords = (values[half:, None] - values[:half]) / (points[half:, None] - points[:half])
        slopes = np.stack([chords.min(axis=0).max(axis=0), chords.max(axis=0).min(axis=0)])
        if (is_narrow := upper - lower < _NARROW).any():
            slopes = np.where(is_narrow, self.slopes((lower + upper) / 2), slopes)
        slopes, signs = np.where(np.isfinite(slopes), slopes, 0), _both_signs(lower)
        below, above = self.support(signs, signs * slopes, lower, upper)[0]
        return Lines(slopes[0], -below, slopes[1], above)

    def image(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        below, above = self.support(_both_signs(lower), np.zeros(()), lower, upper)[0]
        return -below, above

    @np.errstate(all="ignore")
    def split_points(self, lower: Floats, upper: Floats) -> Floats:
        """Most units bend most around 0, or change the way that they bend there."""
        margin = (upper - lower) / 16
        return np.where((lower < -margin) & (upper > margin), 0, (lower + upper) / 2)

    @np.errstate(all="ignore")
    def spread(self, lower: Floats, upper: Floats) -> Floats:
        """About how much f′ varies between the bounds."""
        points = [lower, np.clip(0, lower, upper), (lower + upper) / 2, upper]
        return np.ptp(self.slopes(np.stack(points)), axis=0)

    def values(self, arguments: Floats) -> Floats:
        return self._approximately(0, arguments)

    def slopes(self, arguments: Floats) -> Floats:
        return self._approximately(1, arguments)

    @np.errstate(all="ignore")
    def _approximately(self, order: int, arguments: Floats) -> Floats:
        if self.function in _GUESSES:
            return _GUESSES[self.function][order](arguments)
        table = self._covering(arguments)[0].table
        points = np.clip(arguments, table.edges[0], table.edges[-1])
        return table.derivative(order, points, table.cells_of(points))

    def _covering(self, *points: Floats) -> list[Arc]:
        reach = max(np.max(size := np.abs(own), where=size <= 2.0**MAX_OCTAVE, initial=4) for own in points)
        if not self._arcs or reach > self._arcs[-1].nodes[-1]:
            self._arcs = [*arcs_of(TaylorTable(self.function, min(int(np.frexp(reach)[1]), MAX_OCTAVE)))]
        return self._arcs


def _both_signs(like: Floats) -> Floats:
    return np.array([-1.0, 1.0]).reshape(2, *[1] * np.ndim(like))
