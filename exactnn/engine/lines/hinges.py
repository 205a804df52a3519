"""Piecewise-linear units along a stretch: where they cross their knots, and the kinks that they pass on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactnn.engine.lines.curves import Curves
from exactnn.engine.lines.doubts import Events
from exactnn.engine.lines.kinks import NONE, Births, Kinks
from exactnn.engine.lines.layers import Hinges
from exactnn.numbers.floats import ROUNDOFF, SAFETY, Array
from exactnn.numbers.matrix import Indices
from exactnn.numbers.spectral import SMALL, lengths


class States(NamedTuple):
    """Of a layer's units: the piece or the winner that each has throughout, but for the `unsettled` ones."""

    chosen: Indices
    unsettled: Indices


class Crossings:
    """The grid settles most units, and the others are `traced`. Event k gives units[k] a kink of sizes[k]."""

    def __init__(self, hinges: Hinges, curves: Curves) -> None:
        self._hinges, self._curves = hinges, curves
        values, slack = curves.on_grid()
        lowest, highest = values.min(axis=0) - hinges.knots, values.max(axis=0) - hinges.knots
        self._pieces = (curves.z.table[0] > hinges.knots).sum(axis=0)
        self._is_traced = ~(np.maximum(lowest, -highest) > slack).all(axis=0)
        self._is_traced[hinges.zeros] = False
        self.traced = np.flatnonzero(self._is_traced)
        self._block = curves.z.table.take(self.traced, 1)
        self._traces = curves.traces(self._block)
        self._rounding = curves.rounding[self.traced]
        self._margins = (curves.error + 2 * self._rounding) * SAFETY
        self._above: list[Array] = []  # for each knot, by (node, traced unit)
        self._is_unsettled = np.zeros(len(self.traced), bool)
        found = [self._of_knot(knot) for knot in range(len(hinges.knots))]
        columns = zip(*found) if found else [[NONE]] * 4
        times, radii, self._owners, self.sizes = (np.concatenate(column) for column in columns)
        self.events, self.units = Events(times, radii), self.traced[self._owners]

    @property
    def states(self) -> States:
        return States(self._pieces, self.traced[self._is_unsettled])

    def _of_knot(self, knot: int) -> tuple[Array, Array, Indices, Array]:
        hinges, curves, (values, slopes) = self._hinges, self._curves, self._traces
        values = values if hinges.is_relu else values - hinges.knots[knot, self.traced]
        above, is_clear = values > 0, np.abs(values) > self._margins
        cells, owners = np.divmod(np.flatnonzero(above[1:] != above[:-1]), max(1, len(self.traced)))
        self._above.append(above)
        if not is_clear.all():
            self._is_unsettled |= ~is_clear.all(axis=0)
            curves.doubt(is_clear)
        self._is_unsettled[owners] = True
        before, after = values[cells, owners], values[cells + 1, owners]
        steepness = np.where(after > 0, 1, -1) * slopes[cells, owners]
        radii = self._margins[owners] / np.maximum(steepness - self._rounding[owners], 0)
        events = curves.events_at(cells, before / (before - after), radii, steepness > 0)
        return *events, owners, steepness * hinges.changes[knot, self.traced[owners]]

    def passed(self, first_event: int, compact: bool) -> Kinks:
        """The units' outputs. It uses up the table of their arguments. If `compact`, dead units are left out."""
        hinges, z, traced = self._hinges, self._curves.z, self.traced
        errors, deviation = self._errors()
        every, factors = np.arange(len(self._pieces)), self._factors()
        slopes = self._pieces if hinges.is_relu else hinges.slopes[self._pieces, every]
        table, low, units = z.table, z.low[: None if hinges.is_exact else 0] * slopes, None
        low[:, traced] = z.low[: len(low), traced] * factors[: len(low)]
        if compact and hinges.is_relu:
            units = np.concatenate([traced, np.flatnonzero((slopes > 0) & ~self._is_traced)])
            table, low = table.take(units, 1), low[:, units]
            table[:, : len(traced)] *= factors
        else:
            table *= slopes.astype(float)
            table[:, traced] = self._block * factors
        if hinges.offset_length > 2.0**-400:
            pieces = np.tile(self._pieces, (2, 1))
            pieces[1, traced] = sum(above[-1] for above in self._above)
            table[:2] += hinges.offsets[pieces, every]
        rows = np.arange(len(self.units))
        return Kinks(
            table,
            low,
            z.events,
            errors,
            deviation,
            Births(first_event + rows, rows, self.units, self.sizes),
            units,
        )

    def _factors(self) -> Array:
        """By (row of the table, traced unit): the slope that the unit has at that row's time."""
        hinges, nodes = self._hinges, self._curves.node_of
        if hinges.is_relu:
            return self._above[0].take(nodes, 0)
        factors = np.broadcast_to(hinges.slopes[0, self.traced], self._block.shape)
        for above, slopes in zip(self._above, hinges.slopes[1:]):
            factors = np.where(above.take(nodes, 0), slopes[self.traced], factors)
        return factors

    def _errors(self) -> tuple[Array, float]:
        hinges, curves, z = self._hinges, self._curves, self._curves.z
        switches = np.bincount(self._owners, minlength=len(self.traced))
        ends, rounding = curves.end_rounding[self.traced], self._rounding * (1 + switches)
        errors, deviation = curves.errors_after(ends, rounding, hinges.lipschitz, hinges.variation)
        if not hinges.is_exact:
            products = 3 * ROUNDOFF * hinges.lipschitz * lengths(z.table) + SMALL
            products[:2] += 2 * ROUNDOFF * hinges.offset_length
            errors, deviation = errors + products, deviation + float(products[2:].sum())
        return errors * SAFETY, deviation * SAFETY
