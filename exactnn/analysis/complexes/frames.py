"""From the homogeneous coordinates of a chart to the domain's parameters, for whole arrays."""

import math
from fractions import Fraction

import numpy as np

from exactnn.engine import Chart, Forms
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY, Array
from exactnn.numbers.integers import Integers
from exactnn.numbers.rational import nearest_float
from exactnn.runtime.caching import cached_property


class Frame:
    """The parameters are table[0] + u @ table[1:]."""

    def __init__(self, chart: Chart) -> None:
        self.chart, self.free = chart, list(chart.free)
        self.table = [chart.to_parameters(axis) for axis in np.identity(chart.dimension + 1, int).tolist()]

    @cached_property
    def _integers(self) -> Integers:
        common = math.lcm(*(value.denominator for row in self.table for value in row))
        rows = (
            [0 if k else common, *(int(value * common) for value in row)] for k, row in enumerate(self.table)
        )
        return np.array([*rows], object)

    def vectors(self, vectors: Integers) -> Integers:
        """Homogeneous again: (w, w · parameters), or (0, direction)."""
        return vectors @ self._integers

    def forms(self, numerators: Integers, denominator: int = 1) -> Forms:
        """Along the last axis: the constant, then a factor for each parameter, which is 0 unless it is free."""
        centres, scales, common = self.chart.integer_frame
        largest = max(scales, default=1)
        factors = numerators[..., 1:] * np.array([largest // scale for scale in scales], object)
        found = np.zeros((*numerators.shape[:-1], self.chart.polytope.dimension + 1), object)
        found[..., 0] = numerators[..., 0] * largest - (factors * np.array(centres, object)).sum(axis=-1)
        found[..., [1 + index for index in self.free]] = factors * common
        return Forms(found, denominator * largest)

    @np.errstate(all="ignore")
    def balls(self, points: Array, radii: Array) -> tuple[Array, Array, Array]:
        """Of homogeneous balls: the parameters, their radii, and the radii as a share of the chart's scale.

        docs/internals/complexes.md derives the bound. Where nothing is known, a radius is infinite or NaN.
        """
        table = np.array([[*map(nearest_float, row)] for row in self.table])
        places, room = points[:, 1:] / points[:, :1], points[:, 0] - radii
        size = 1 + np.abs(places).max(axis=1, initial=0)
        blur, reach = np.where(room > 0, radii / room, np.inf), np.abs(table[1:]).sum(axis=0).max() + TINY
        rounding = (len(table) + 3) * ROUNDOFF * (np.abs(table[0]).max() + reach * size)
        return table[0] + places @ table[1:], (reach * size * blur + rounding + TINY * size) * SAFETY, blur

    @np.errstate(all="ignore")
    def maps(self, maps: Array) -> Array:
        """`forms`, in doubles."""
        centres, scales = (
            np.array([*map(nearest_float, own)]) for own in (self.chart.centres, self.chart.scales)
        )
        factors = maps[..., 1:] / scales
        found = np.zeros((*maps.shape[:-1], self.chart.polytope.dimension + 1))
        found[..., 0], found[..., [1 + index for index in self.free]] = (
            maps[..., 0] - factors @ centres,
            factors,
        )
        return found


def quotients(tops: Integers, bottoms: Integers | int) -> Array:
    """The nearest doubles; infinite past the largest."""
    try:
        return (tops / bottoms).astype(float)
    except OverflowError:
        return np.vectorize(lambda p, q: nearest_float(Fraction(p, q)), [float])(
            tops, np.array(bottoms, object)
        )
