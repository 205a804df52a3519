"""The values of a layer's arguments along a stretch: roughly for all units, and at each event for a few."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from exactnn.engine.lines.doubts import Events
from exactnn.engine.lines.kinks import Kinks
from exactnn.numbers.floats import ROUNDOFF, SAFETY, Array
from exactnn.numbers.matrix import Indices
from exactnn.numbers.spectral import SMALL, lengths

LARGEST = 2.0**300  # of a value, a slope or an error
_FINEST = 16  # parts of the grid
_PER_PART = 16  # kinks


class Unbounded(Exception):
    """Doubles say nothing about a layer."""


class Traces(NamedTuple):
    """Of some units: values[node, unit], and slopes[cell, unit] between the nodes."""

    values: Array
    slopes: Array


class Curves:
    """The nodes are 0, the times of the events in order, and 1.

    The function that the kinks stand for is within `error` of the true one, and no steeper than `lipschitz`.
    A value or a slope that is computed from it is within `rounding`.
    """

    def __init__(self, z: Kinks, times: Array) -> None:
        table, count = z.table, len(z.events)
        self.z, self._times = z, times[z.events]
        order = np.argsort(self._times)
        self._rows = np.concatenate([[0], order + 2, [1]])  # for each node, its row of the table
        self.node_of = np.empty_like(self._rows)
        self.node_of[self._rows] = np.arange(count + 2)
        self.nodes = np.concatenate([[0.0], self._times[order], [1.0]])
        self.widths = self.nodes[1:] - self.nodes[:-1]
        self.is_doubted = np.zeros(count + 1, bool)
        self._lengths = np.sqrt(np.einsum("ij,ij->j", table[2:], table[2:])) + SMALL
        self.end_rounding = 2 * ROUNDOFF * (np.abs(table[0]) + np.abs(table[1])) + SMALL
        self.lipschitz = (np.abs(table[1] - table[0]) + math.sqrt(count) * self._lengths) * SAFETY
        self.lipschitz += self.end_rounding
        self.rounding = self.end_rounding + 4 * (count + 4) * ROUNDOFF * self.lipschitz
        self.end_error = float(z.errors[:2].max())
        self.error = (z.deviation + self.end_error) * SAFETY
        if not self.error + self.lipschitz.max() + self.end_rounding.max() / ROUNDOFF < LARGEST:
            raise Unbounded

    def on_grid(self) -> tuple[Array, Array]:
        """values[point, unit] on an even grid, and how far each true unit can be from the polygon through them."""
        times, table = self._times, self.z.table
        parts = min(_FINEST, 1 << (len(times) // _PER_PART).bit_length() >> 1 or 1)
        slack = self.error + 2 * self.rounding
        if len(times):
            crowd = np.bincount((times * parts).astype(np.int64)).max()
            slack += math.sqrt(crowd) / (4 * parts) * self._lengths
        if parts == 1:
            return table[:2], slack * SAFETY
        grid = np.arange(parts + 1)[:, None] / parts
        tents = np.minimum(grid, times) * (np.maximum(grid, times) - 1)
        deviations = tents @ table[2:] + grid * (table[1] - table[0])
        return deviations + table[0], slack * SAFETY

    def traces(self, block: Array) -> Traces:
        """Of the units that have these columns of the table."""
        slopes = block.take(self._rows[:-1], 0)
        slopes[0] = (block[1] - block[0]) + (self._times - 1) @ block[2:]
        values = np.empty((len(block), block.shape[1]))
        values[0] = 0
        np.multiply(_accumulated(slopes), self.widths[:, None], out=values[1:])
        _accumulated(values)
        values += block[0]
        values[-1] = block[1]
        return Traces(values, slopes)

    def doubt(self, is_clear: Array) -> None:
        """The cells beside each node where not all is_clear[node, unit]."""
        nodes = np.logical_and.reduce(is_clear, axis=1)
        self.is_doubted |= ~(nodes[1:] & nodes[:-1])

    def events_at(self, cells: Indices, shares: Array, radii: Array, is_sure: Array) -> Events:
        """At these shares of their cells. The cells of those that are not sure are doubted."""
        self.is_doubted[cells[~(is_sure & (radii < 1))]] = True
        times = np.minimum(self.nodes[cells] + self.widths[cells] * shares, self.nodes[cells + 1])
        return Events(times, np.fmin(radii, self.widths[cells]))

    @property
    def doubts(self) -> Events:
        radii = self.widths[self.is_doubted] / 2
        return Events(self.nodes[:-1][self.is_doubted] + radii, radii)

    def errors_after(
        self, ends: Array, rounding: Array, lipschitz: float, variation: float
    ) -> tuple[Array, float]:
        """Of the rows and of the deviation, behind units with this Lipschitz constant and variation of slope.

        For each traced unit, `ends` is its `end_rounding`, and `rounding` is summed over its pieces.
        """
        errors, own = self.z.errors * lipschitz, float(lengths(ends)) * variation
        errors[:2] += own
        inherited = self.z.deviation + (2 * self.end_error if len(ends) else 0)
        return errors, inherited * lipschitz + 2 * own + 4 * variation * float(lengths(rounding))


def _accumulated(table: Array) -> Array:
    """In place, down the rows. NumPy goes number by number, so two columns go as one complex number."""
    even = table.shape[1] & ~1
    for part in (table[:, :even].view(complex), table[:, even:]):
        np.add.accumulate(part, axis=0, out=part)
    return table
