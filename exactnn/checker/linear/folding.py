"""Ceilings in doubles, on a network whose stable units may have been multiplied out.

It keeps the constant, the free inputs less their centres, and the other units. A batch of forms in these has a row
for each problem. docs/internals/format/rounding.md derives the errors; each test is one that NaN and overflow fail.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..domain import Row
from ..maps import rounded
from ..reading import MAX_TERMS, Array, within
from ..rewriting import Layer, Rewritten
from .ceilings import default_slopes

UNDERFLOW = 2.0**-900  # times the sum of all magnitudes
MAX_TABLE = 1 << 28  # variables of the network times those that are kept

Lines = tuple[Array, Array, Array, Array]  # the slope and the offset of a line below, and of one above


class Block(NamedTuple):
    """The arguments of some units of a layer: the rows of `table`, or without one the layer's own."""

    layer: Layer
    span: slice  # the places of the units
    table: Array | None
    doubts: Array  # what a multiplier of 1 can lose

    def push(self, multipliers: Array, weights: Array) -> None:
        if self.table is None:
            self.layer.operator.add_transposed(weights[:, : self.span.start].T, multipliers.T)
        else:
            weights[:, : self.span.start] += multipliers @ self.table

    def forms(self, units: Array, signs: Array) -> Array:
        """At least sign · argument, for each of these of its units."""
        if self.table is None:
            weights = np.zeros((len(units), self.span.start))
            chosen = np.zeros((len(units), len(self.doubts)))
            chosen[np.arange(len(units)), units] = signs
            self.push(chosen, weights)
        else:
            weights = signs[:, None] * self.table[units]
        weights[:, 0] += self.doubts[units]
        return weights


Choice = Callable[[Block, Array, Array], Array | None]  # multipliers, from a block's weights and the defaults


def image(layer: Layer, low: Array, high: Array) -> tuple[Array, Array]:
    return layer.curve.image(low, high) if layer.curve else (np.maximum(low, 0), np.maximum(high, 0))


@np.errstate(all="ignore")
def intervals(network: Rewritten, ends: Array) -> Array:
    """Ends as in a `Box`, for each unit from the given ones of the earlier variables alone.

    Where a unit has none, as when the search has left it out, they are also filled in.
    """
    values, found = np.zeros((network.variables, 3)), np.full(ends.shape, np.inf)
    for layer in [None, *network.layers]:
        span = layer.units if layer else slice(network.inputs + 1)
        low, high = -ends[0, span], ends[1, span]
        if layer:
            centres = layer.operator.times(values[: span.start, :1])[:, 0]
            radii, sizes = layer.operator.times(values[: span.start, 1:], "magnitudes").T
            radii = radii + (layer.operator.terms + 8) * 2.0**-50 * sizes
            found[:, span] = known(np.stack([radii - centres, radii + centres]))
            np.copyto(ends[:, span], found[:, span], where=ends[:, span] == np.inf)
            low, high = image(layer, -ends[0, span], ends[1, span])
        values[span] = np.stack([(low + high) / 2, (high - low) / 2, np.maximum(abs(low), abs(high))], axis=1)
        values[span, 1:] = abs(values[span, 1:]) + UNDERFLOW
    return found


def known(upper_bounds: Array) -> Array:
    return np.where(np.isfinite(upper_bounds), upper_bounds, np.inf)


class Folded:
    """It takes the layers in turn, so that the `ends` of each can be checked before anything rests on them.

    `kept` are the variables that stay, `places` says where each is or -1, and `reach` bounds their magnitudes.
    """

    def __init__(self, network: Rewritten, ends: Array, folds: bool) -> None:
        self.network, self.ends, self.blocks, inputs = network, ends, list[Block](), network.inputs + 1
        low, high = -ends[0], ends[1]
        is_kept = (low < 0) & (high > 0)
        is_kept[:inputs], is_kept[0] = high[:inputs] > np.nextafter(low[:inputs], np.inf), True
        for layer in network.layers:
            is_kept[layer.units] |= layer.curve is not None
        self.folds = folds and int(is_kept.sum()) * network.variables <= MAX_TABLE
        self.kept = np.flatnonzero(is_kept | (not self.folds))
        self.places, self.first = np.full(network.variables, -1), int(self.kept.searchsorted(inputs))
        self.places[self.kept] = np.arange(len(self.kept))
        self._output = Layer(network.outputs)
        terms = max(layer.operator.terms for layer in [*network.layers, self._output])
        self.rounding = (network.variables + self._output.size + terms + 16) * 2.0**-51
        self._magnitudes = np.maximum(abs(low), abs(high))[:inputs]
        self.centres = (low / 2 + high / 2)[:inputs] * self.folds
        self.centres[0] = 0
        self.low, self.high = self.bounds(ends)
        self._images = np.stack([self.low, self.high])
        self.reach, self.floor = abs(self._images).max(axis=0), 0.0
        self._raise_floor(slice(self.first))
        self._start_table(inputs)
        self._lines: dict[int, Lines] = {}

    def _start_table(self, inputs: int) -> None:
        """Each value is within an error of its row times the kept variables; both together are within a size."""
        self._table = np.zeros((self.network.variables if self.folds else 0, len(self.kept)))
        self._errors = np.zeros((self.network.variables, 3))  # errors, sizes, and zeros
        if self.folds:
            self._table[:inputs, 0] = self.centres
            self._table[self.kept[: self.first], np.arange(self.first)] = 1
        self._errors[:inputs, 0] = (self.places[:inputs] < 0) * (2.0**-50 * self._magnitudes + UNDERFLOW)
        self._errors[:inputs, 1] = self._magnitudes * (3 if self.folds else 1.01) + 2 * UNDERFLOW

    def _raise_floor(self, span: slice) -> None:
        self.floor += UNDERFLOW * (self.reach[span] + abs(self.low[span]) + abs(self.high[span])).sum()

    def bounds(self, ends: Array, stop: int | None = None) -> tuple[Array, Array]:
        """On the kept variables, from those of a box, whose last axis is the variable."""
        kept, inputs = self.kept[:stop], self.kept[1 : self.first]
        below, high = np.minimum(ends[..., kept], self.ends[:, kept]).swapaxes(0, -2)
        low, room = -below, 2.0**-50 * self._magnitudes[inputs] + UNDERFLOW
        low[..., 1 : self.first] = low[..., 1 : self.first] - self.centres[inputs] - room
        high[..., 1 : self.first] = high[..., 1 : self.first] - self.centres[inputs] + room
        return low, high

    def arguments(self, layer: Layer) -> tuple[Block, Array, Array]:
        """Of all units of the next layer, with their errors and sizes."""
        stop = layer.units.start or self.network.variables
        width = int(self.kept.searchsorted(stop))
        carried, sizes, lost = layer.operator.times(self._errors[:stop], "magnitudes").T
        errors = carried + (layer.operator.terms + 4) * 2.0**-52 * (sizes + carried)
        errors += lost * self.reach[:width].sum() + self.floor
        table = layer.operator.times(self._table[:stop, :width]) if self.folds else None
        sizes = sizes if table is None else abs(table) @ self.reach[:width]
        return Block(layer, slice(width, width), table, errors + self.rounding * sizes), errors, sizes

    def stable_ceilings(self, block: Block) -> Array:
        """Ends as in a `Box`, where each kept variable goes its own way."""
        if block.table is None:
            return np.full((2, len(block.doubts)), np.inf)
        low, high = self._images[:, : block.span.start]
        centres, radii = block.table @ ((low + high) / 2), abs(block.table) @ abs((high - low) / 2)
        return known(np.stack([radii - centres, radii + centres]) + block.doubts)

    def add(self, block: Block, errors: Array, sizes: Array) -> None:
        layer, start = block.layer, block.span.start
        own = np.flatnonzero(self.places[layer.units] >= 0)
        span, is_active = slice(start, start + len(own)), self.ends[1, layer.units] > 0
        self._images[:, span] = image(layer, self.low[span], self.high[span])
        self.reach[span] = abs(self._images[:, span]).max(axis=0)
        self._raise_floor(span)
        is_active[own] = False
        passed = np.where(is_active, [errors, (sizes + errors) * (1 + self.rounding)], 0)
        self._errors[layer.units, :2] = passed.T
        self._errors[self.kept[span], 1] = self.reach[span]
        if block.table is not None:
            self._table[layer.units.start + np.flatnonzero(is_active), :start] = block.table[is_active]
            self._table[self.kept[span], np.r_[span]] = 1
        if len(own):
            doubts = block.doubts[own] + self.rounding * np.maximum(abs(self.low[span]), abs(self.high[span]))
            self.blocks.append(Block(layer, span, None if block.table is None else block.table[own], doubts))

    def finish(self) -> None:
        self.output = self.arguments(self._output)[0]
        del self._table

    def row(self, row: Row) -> tuple[Array, float]:
        """Its left side as a form, with the doubt of a multiplier of 1. It ends at the inputs if it can."""
        inputs = self.network.inputs + 1
        weights = np.zeros(inputs + self._output.size)
        weights[0] = rounded(row.constant)
        weights[[k + 1 for k, _ in row.terms]] = [rounded(c) for _, c in row.terms]
        form = np.zeros((1, self.first if row.is_within(inputs - 1) else len(self.kept)))
        form[0, : self.first] = weights[self.kept[: self.first]]
        form[0, 0] += weights[:inputs] @ self.centres
        doubt = 4 * self.rounding * (abs(weights[:inputs]) @ (self._magnitudes + UNDERFLOW / self.rounding))
        if not row.is_within(inputs - 1):
            self.output.push(weights[None, inputs:], form)
            doubt += 2 * abs(weights[inputs:]) @ self.output.doubts
        return form[0], doubt + self.floor

    def combined(self, mu: Array, rows: list[tuple[Array, float]], width: int) -> Array:
        """At least Σ μ · row, for μ ≥ 0."""
        within(len(rows) * width, MAX_TERMS, "terms")
        table = np.zeros((len(rows), width))
        for line, (form, _) in zip(table, rows):
            line[: len(form)] = form
        sizes = (self.rounding + len(rows) * 2.0**-51) * (abs(table) @ self.reach[:width])
        weights = mu @ table
        weights[:, 0] += mu @ (sizes + [doubt + self.floor for _, doubt in rows]) + len(rows) * self.floor
        return weights

    def substitute(self, weights: Array, low: Array, high: Array, choose: Choice | None = None) -> Array:
        """Forms in the constant and the inputs that are at least the given ones, which are overwritten."""
        total = self.rounding * (abs(weights) @ self.reach[: weights.shape[1]]) + self.floor
        for block in reversed([block for block in self.blocks if block.span.stop <= weights.shape[1]]):
            g, a, b = weights[:, block.span], low[..., block.span], high[..., block.span]
            under, drop, over, lift = self._lines_of(block, a, b, low is self.low)
            default = g * np.where(g > 0, over, under)
            chosen = choose(block, g, default) if choose else None
            if curve := block.layer.curve:
                gains = g * np.where(g > 0, lift, drop) if chosen is None else curve.support(g, chosen, a, b)
            chosen = default if chosen is None else chosen
            if not curve:
                at_a, at_0, at_b = (
                    g * np.maximum(z, 0) - chosen * z for z in (a, np.minimum(np.maximum(a, 0), b), b)
                )
                gains = np.maximum(np.maximum(at_a, at_b), at_0)
            total += gains.sum(axis=1) + abs(chosen) @ block.doubts
            total += self.rounding * (abs(g) @ self.reach[block.span] + abs(gains).sum(axis=1))
            block.push(chosen, weights)
        weights[:, 0] += total
        return weights[:, : self.first]

    def _lines_of(self, block: Block, low: Array, high: Array, is_root: bool) -> Lines:
        """A ReLU needs no offsets."""
        if is_root and block.span.start in self._lines:
            return self._lines[block.span.start]
        if block.layer.curve:
            lines = block.layer.curve.lines(low, high)
        else:
            under, over = default_slopes(low, high)
            lines = under, under, over, over
        return self._lines.setdefault(block.span.start, lines) if is_root else lines

    def highest(self, forms: Array, low: Array, high: Array) -> Array:
        most = np.maximum(forms * low[..., : self.first], forms * high[..., : self.first]).sum(axis=1)
        return known(most + self.rounding * (abs(forms) @ self.reach[: self.first]) + self.floor)
