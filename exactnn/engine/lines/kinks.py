"""Piecewise-linear functions on [0, 1] as their ends and their kinks, and affine maps of them.

    z(τ) = (1 − τ) z(0) + τ z(1) − Σₖ Kₖ · tent(τ, τₖ),   where tent(τ, s) = min(τ, s) · (1 − max(τ, s)).

The vector Kₖ is the change of slope at the event k. The sum is the function's deviation from its chord.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from exactnn.engine.lines.layers import Edge, Layer
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.doubled import Doubled
from exactnn.numbers.floats import SAFETY, Array
from exactnn.numbers.matrix import Indices
from exactnn.numbers.spectral import lengths
from exactnn.runtime.caching import cached_property

NONE = np.zeros(0, np.int64)


class Births(NamedTuple):
    """The kinks that a layer's own units make, as entries. Kink rows[i] of `events` has sizes[i] at units[i].

    The rows ascend, and each kink has an entry.
    """

    events: Indices = NONE
    rows: Indices = NONE
    units: Indices = NONE
    sizes: Array = np.zeros(0)


NO_BIRTHS = Births()


@dataclass(frozen=True, eq=False)
class Kinks:
    """The rows of `table` are the two ends, and then a kink for each of `events`, which ascend.

    Its first rows may have `low` parts. `errors` bounds the Euclidean error of each row, and `deviation` that of the
    deviation at any τ. If there are `units`, the columns are only those, and the others are zero.
    """

    table: Array
    low: Array
    events: Indices
    errors: Array
    deviation: float
    births: Births = NO_BIRTHS
    units: Indices | None = None

    @cached_property
    def all_events(self) -> Indices:
        return np.concatenate([self.events, self.births.events])

    @cached_property
    def all_errors(self) -> Array:
        return np.concatenate([self.errors, np.zeros(len(self.births.events))])

    @cached_property
    def all_lengths(self) -> Array:
        born = np.bincount(self.births.rows, np.abs(self.births.sizes), len(self.births.events))
        return np.concatenate([lengths(self.table), born * SAFETY])

    def written(self, size: int, rows: int) -> Doubled:
        """So many of the first rows, the births among them, with a column for each of `size` units."""
        high, low = np.zeros((rows, size)), np.zeros((rows, size))
        columns = slice(None) if self.units is None else self.units
        high[: len(self.table), columns], low[: len(self.low), columns] = self.table[:rows], self.low
        if rows > len(self.table):
            high[len(self.table) + self.births.rows, self.births.units] = self.births.sizes
        return Doubled.of(high, low)


def argument(layer: Layer, known: Mapping[str, Kinks], times: Array, precise: int) -> Kinks:
    """The layer's affine map of its parents. So many of the first rows are in doubled precision."""
    parents = [known[edge.parent] for edge in layer.edges]
    events = parents[0].all_events if len(parents) == 1 else events_of(parents)
    table, deviation = np.zeros((2 + len(events), layer.size)), 0.0
    errors, rounding = np.zeros((2, len(table)))
    places = [_places(parent, events) for parent in parents]
    for edge, parent, rows in zip(layer.edges, parents, places):
        if edge is layer.edges[0] and isinstance(rows, slice):
            _multiply(edge, parent, table[rows])
        else:
            table[rows] += _multiply(edge, parent, np.zeros((len(parent.all_errors), layer.size)))
        errors[rows] += edge.norm * parent.all_errors
        deviation += edge.norm * parent.deviation
        if not layer.is_copy:
            rounding[rows] += edge.rounding * parent.all_lengths + edge.floor
    table[:2] += layer.nearest_bias
    rounding[:2] += layer.bias_rounding
    low = table[:0]
    if precise:
        high, low, error = _doubled(layer, parents, places, min(precise, len(table)))
        table[: len(high)], rounding[: len(high)] = high, error[:, 0] * math.sqrt(layer.size)
    at = times[events]
    deviation += float(rounding[2:] @ (at * (1 - at)))
    return Kinks(table, low, events, (errors + rounding) * SAFETY, deviation * SAFETY)


def events_of(parents: list[Kinks]) -> Indices:
    return reduce(np.union1d, (parent.all_events for parent in parents), NONE)


def _places(parent: Kinks, events: Indices) -> slice | Indices:
    """Where its rows go among those for these events."""
    own = parent.all_events
    if not len(own) or events[len(own) - 1] == own[-1]:
        return slice(2 + len(own))
    return np.concatenate([[0, 1], 2 + np.searchsorted(events, own)])


def _multiply(edge: Edge, x: Kinks, image: Array) -> Array:
    """Into an array of zeros. A birth is a column of the weights, or a few, so it needs no product."""
    matrix, weights, births = edge.matrix, edge.table, x.births
    older, born = image[: len(x.table)], image[len(x.table) :]
    if weights is not None:
        live = weights if x.units is None else weights.take(x.units, 0)
        # For two rows, BLAS takes longer to pack the weights than to read them twice.
        for rows in range(2) if len(older) == 2 else [slice(None)]:
            np.matmul(x.table[rows], live, out=older[rows])
        if len(births.rows) == len(born):
            np.multiply(weights.take(births.units, 0), births.sizes[:, None], out=born)
        else:
            np.add.at(born, births.rows, weights.take(births.units, 0) * births.sizes[:, None])
    elif isinstance(matrix, Convolution):
        older[:] = matrix.forward(x.table)
        _add_patches(matrix, births, born)
    elif matrix.is_identity:
        older[:], born[births.rows, births.units] = x.table, births.sizes
    else:
        columns = np.zeros((len(born), matrix.shape[1]))
        columns[births.rows, births.units] = births.sizes
        older[:], born[:] = matrix.forward(x.table), matrix.forward(columns)
    return image


def _add_patches(convolution: Convolution, births: Births, image: Array) -> None:
    kernel, reached = convolution.nearest_weights, convolution.windows.T.reading
    groups, outputs, inputs, _ = kernel.shape
    block, channel, place = np.unravel_index(
        births.units, (convolution.samples * groups, inputs, len(reached))
    )
    entry, tap = np.nonzero(reached[place] >= 0)
    patches = kernel[block[entry] % groups, :, channel[entry], tap] * births.sizes[entry, None]
    channels = block[entry, None] * outputs + np.arange(outputs)
    columns = channels * math.prod(convolution.windows.outputs) + reached[place[entry], tap, None]
    np.add.at(
        image.reshape(-1), (births.rows[entry, None] * image.shape[1] + columns).ravel(), patches.ravel()
    )


def _doubled(layer: Layer, parents: list[Kinks], places: list[slice | Indices], count: int) -> Doubled:
    """The first rows again: the ends, or all."""
    total = Doubled.of(np.zeros((count, layer.size)))
    for whole, part in zip(total, layer.doubled_bias):
        whole[:2] = part
    for edge, parent, rows in zip(layer.edges, parents, places):
        own = slice(2) if count == 2 else rows
        x = parent.written(edge.matrix.shape[1], 2 if count == 2 else len(parent.all_errors))
        term = edge.doubled.forward(x)
        for whole, part in zip(
            total, term if layer.is_copy else term.plus(Doubled(*(a[own] for a in total)))
        ):
            whole[own] = part
    return total
