"""Bounds on a ReLU network over a batch of cells, in doubles. docs/internals/format/rounding.md derives the radii.

On a cell, a value is within its radius of a column of the table times (1, u, ε), where each unit that may
change sign adds an unknown ε in [−1, 1]. Tables are indexed by cell, coefficient and value.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ..reading import Array
from ..rewriting import Layer
from .hulls import Hulls


class Relaxation:
    def __init__(self, layers: Sequence[Layer], inputs: Array) -> None:
        """`inputs` has 1 and the inputs as columns of coefficients on (1, u). The last layer has no units."""
        self.layers, self.inputs, self.blocks = layers, inputs, []
        self.starts = np.array([0, *(layer.units.start for layer in layers)])
        self.terms = sum(len(layer.forms) for layer in layers[-1:]) + max(
            len(layer.columns) for layer in layers
        )
        for layer in layers:
            columns, blocks = np.array(layer.columns), {}
            sources = self.starts.searchsorted(columns, "right") - 1
            for source in np.unique(sources).tolist():
                weights = np.zeros((self.starts[source + 1] - self.starts[source], len(layer.forms)))
                weights[columns[sources == source] - self.starts[source]] = layer.floats.T[sources == source]
                blocks[source] = weights, np.abs(weights)
            self.blocks.append(blocks)

    def arguments(
        self, hulls: Hulls, sides: Array, until: Array | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """The table and radii of each layer in turn. `sides` is > 0 or < 0 for units whose sign is known.

        With `until`, a layer for each cell, no ε is made, and signs that are found before it go into `sides`.
        """
        points, table = hulls.points[hulls.members()], np.tile(self.inputs, (len(sides), 1, 1))
        values = [(table, self._slack(np.abs(table).sum(axis=1), table))]
        for depth, (layer, blocks) in enumerate(zip(self.layers, self.blocks)):
            table, radii = np.zeros((len(sides), table.shape[1], len(layer.forms))), np.zeros(1)
            for source, (weights, sizes) in blocks.items():
                parent, errors = values[source]
                image = parent.reshape(-1, len(weights)) @ weights
                table[:, : parent.shape[1]] += image.reshape(len(sides), parent.shape[1], -1)
                radii = radii + errors @ sizes
            radii = radii + self._slack((size := np.abs(table).sum(axis=1)) + radii, table)
            yield table, radii
            if layer is self.layers[-1]:
                return
            known, low, high = sides[:, layer.units], -size - radii, size + radii
            wanted = ~known.all(axis=1) & (until is None or depth < until)
            low[wanted], high[wanted] = bounds(points[wanted], table[wanted], radii[wanted])
            found = np.where(known != 0, known, np.where(high <= 0, -1, low >= 0))
            if until is not None:
                known[wanted] = found[wanted]
            values.append(_relu(table, radii, low, high, found, until is None))
            table = values[-1][0]

    def _slack(self, size: Array, table: Array) -> Array:
        return (self.terms + table.shape[1] + 16) * 2.0**-50 * size + 1e-300


def bounds(points: Array, table: Array, radii: Array) -> tuple[Array, Array]:
    corners = points @ table[:, : points.shape[2]]
    reach = np.abs(table[:, points.shape[2] :]).sum(axis=1) + radii
    return corners.min(axis=1) - reach, corners.max(axis=1) + reach


def _relu(
    table: Array, radii: Array, low: Array, high: Array, sides: Array, grow: bool
) -> tuple[Array, Array]:
    """For 0 ≤ λ ≤ 1 and z in [l, h], relu(z) − λz lies in [0, 2μ] if 2μ ≥ max(−λl, (1 − λ)h)."""
    slopes = np.where(sides == 0, high / (high - low), sides > 0)
    gaps = np.where(sides == 0, np.maximum(-slopes * low, (1 - slopes) * high) / 2, 0)
    cells, units = np.nonzero((sides == 0) & grow)
    symbols = table.shape[1] + np.arange(len(cells)) - cells.searchsorted(cells)
    values = np.zeros((len(table), symbols.max(initial=table.shape[1] - 1) + 1, table.shape[2]))
    np.multiply(table, slopes[:, None], out=values[:, : table.shape[1]])
    values[:, 0] += gaps
    values[cells, symbols, units] = gaps[cells, units]
    return values, radii * slopes + (sides == 0) * 1e-300 + (0 if grow else gaps * 1.001)
