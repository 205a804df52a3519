"""The zonotope relaxation of a ReLU network on a bounded cell, in integers that are rounded outwards.

A point of the cell is a mean Σ α_v · vertex_v, and each unit that may change sign adds an unknown ε_s in
[−1, 1]. A row (a, c, r) of a zonotope stands for a value within r of Σ α_v a_v + Σ c_s ε_s.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from exactnn.checker.pieces import Branch, Layer
from exactnn.checker.tables import ONE, Array, Table


class Zonotope(NamedTuple):
    """In units of 2^exponent. The first `vertices` columns hold the a, and the others the c."""

    table: Array
    radii: Array
    exponent: int
    vertices: int

    @property
    def rounding(self) -> int:
        """How far a value moves if each number in its row moves by less than 1."""
        return 1 + self.table.shape[1] - self.vertices

    def bounds(self) -> tuple[Array, Array]:
        corners = self.table[:, : self.vertices]
        reach = np.abs(self.table[:, self.vertices :]).sum(axis=1) + self.radii
        return corners.min(axis=1) - reach, corners.max(axis=1) + reach

    def magnitude(self) -> int:
        """An exponent whose power of two exceeds every value."""
        return self.exponent + int(np.abs(self.bounds()).max()).bit_length()

    def rescaled(self, exponent: int, columns: int) -> Zonotope:
        table = np.zeros((len(self.table), columns), self.table.dtype)
        table[:, : self.table.shape[1]] = self.table
        if (shift := exponent - self.exponent) <= 0:
            return Zonotope(table << -shift, self.radii << -shift, exponent, self.vertices)
        return Zonotope(table >> shift, (self.radii >> shift) + 1 + self.rounding, exponent, self.vertices)

    def is_negative(self, rows: Sequence[int], weights: Sequence[int]) -> bool:
        """Whether a sum of rows with weights ≥ 0 is negative on the whole cell."""
        shares = np.array([weights], object)
        table, radii = shares @ self.table[rows].astype(object), shares @ self.radii[rows].astype(object)
        return self._replace(table=table, radii=radii).bounds()[1][0] < 0


class Relaxation:
    """Factors have at most 2 · `half` bits, and are multiplied in halves.

    By default `half` is so small that every sum of products stays below 2^62, and NumPy's int64 holds it.
    With more bits, the same code runs on Python's integers.
    """

    def __init__(self, layers: list[Layer], inputs: int, half: int | None = None) -> None:
        terms = max(inputs + 1, *(sum(w.matrix.shape[1] for w in layer.weights.values()) for layer in layers))
        self.half, self.dtype = (half, object) if half else ((60 - terms.bit_length()) // 2, np.int64)
        self.bits = 2 * self.half
        self._weights: dict[Layer, tuple[Array, int]] = {}

    def of(self, branch: Branch) -> Zonotope:
        """The last layer, on a cell that has vertices only."""
        rays = np.array(branch.cell.rays, object).T
        table, exponent = self._rounded(rays, rays[0])
        cell = [Zonotope(table, np.ones(len(table), self.dtype), exponent, table.shape[1])]
        values = {ONE: cell[0]._replace(table=table[:1], radii=cell[0].radii[:1])}
        z, columns = self._exact(branch.arguments, cell), table.shape[1]
        for earlier, layer in zip(branch.layers[branch.depth :], branch.layers[branch.depth + 1 :]):
            values[earlier.name] = self._relu(z.rescaled(z.exponent, columns))
            columns = values[earlier.name].table.shape[1]
            values |= {name: self._exact(branch.maps[name], cell) for name in layer.weights.keys() - values}
            z = self._affine(*self._weights_of(layer), [values[name] for name in layer.weights])
        return z

    def _exact(self, forms: Table, cell: list[Zonotope]) -> Zonotope:
        return self._affine(*self._rounded(forms.top, forms.bottom), cell)

    def _weights_of(self, layer: Layer) -> tuple[Array, int]:
        if layer not in self._weights:
            parts = [Table(weights.dense.T, weights.values.bottom) for weights in layer.weights.values()]
            whole = Table.stack(parts)
            self._weights[layer] = self._rounded(whole.top.T, whole.bottom)
        return self._weights[layer]

    def _rounded(self, top: Array, bottom: Any) -> tuple[Array, int]:
        """top / bottom as integers of at most `bits` bits, each off by less than 1, and their exponent."""
        columns = np.broadcast(np.abs(top).max(axis=0), np.asarray(bottom, object))
        shift = self.bits - 2 - max(p.bit_length() - q.bit_length() for p, q in columns)
        scaled = (top << max(shift, 0)) // (bottom << max(-shift, 0))
        return np.fromiter(map(int, scaled.flat), self.dtype).reshape(top.shape), -shift

    def _product(self, multiply: Callable[..., Array], a: Array, b: Array) -> Array:
        """a · b / 2^bits, rounded down."""
        half, mask = self.half, (1 << self.half) - 1
        a1, a0, b1, b0 = a >> half, a & mask, b >> half, b & mask
        return multiply(a1, b1) + (multiply(a1, b0) + multiply(a0, b1) + (multiply(a0, b0) >> half) >> half)

    def _affine(self, weights: Array, scale: int, parents: list[Zonotope]) -> Zonotope:
        exponent = max(parent.magnitude() for parent in parents) + 1 - self.bits
        parts = [parent.rescaled(exponent, max(p.table.shape[1] for p in parents)) for parent in parents]
        table, radii = np.vstack([p.table for p in parts]), np.hstack([p.radii for p in parts])
        live = np.flatnonzero(table.any(axis=1))
        z = parts[0]._replace(table=self._product(np.matmul, weights[:, live], table[live]))
        # Each value is below 2^bits, so each weight's rounding moves a result by less than 1.
        radii = self._product(np.matmul, np.abs(weights), radii) + 1 + len(table) + z.rounding
        return z._replace(radii=radii, exponent=exponent + scale + self.bits)

    def _relu(self, z: Zonotope) -> Zonotope:
        """For 0 ≤ λ ≤ 1 and z in [l, u], relu(z) − λz lies in [0, 2μ] if 2μ ≥ max(−λl, (1 − λ)u)."""
        lows, highs = z.bounds()
        crossing, one = np.flatnonzero((lows < 0) & (highs > 0)), 1 << self.bits
        low, high = lows[crossing].astype(object), highs[crossing].astype(object)
        slopes = high * one // (high - low)
        gaps = (np.maximum(-slopes * low, (one - slopes) * high) // (2 * one) + 1).astype(self.dtype)
        table = np.hstack([z.table, np.zeros((len(lows), len(crossing)), self.dtype)])
        table[crossing] = self._product(np.multiply, slopes.astype(self.dtype)[:, None], table[crossing])
        table[crossing, : z.vertices] += gaps[:, None]
        table[crossing, z.table.shape[1] + np.arange(len(crossing))] = gaps
        table[highs <= 0] = 0
        return z._replace(table=table, radii=np.where(highs > 0, z.radii + z.rounding, 0))
