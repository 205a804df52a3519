"""Two definite executions in floats, which anybody can repeat: each sum from first to last, or the other way."""

from collections.abc import Iterator

import numpy as np

from exactnn.analysis.difference.units import Layers
from exactnn.network.graph import INPUT, Node
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Floats, Indices

ORDERS = ("first to last", "last to first")


class Execution:
    """Terms are in the order of their parents and units, and the bias is the last. Nothing is fused or flushed."""

    def __init__(self, layers: Layers, arithmetic: str) -> None:
        self._layers, self._type = layers, np.dtype(arithmetic)
        names = [INPUT, *(node.name for node in layers.nodes)]
        with np.errstate(over="ignore"):
            self._terms = [[*self._tables(node, names)] for node in layers.nodes]

    def _tables(self, node: Node, names: list[str]) -> Iterator[tuple[str, Indices, Array]]:
        """For the k-th term of every row, its parent, its column and its weight. Short rows have zeros."""
        for name in [*sorted(node.weights, key=names.index), ""]:
            matrix = (node.weights[name] if name else node.bias).written
            ranks = np.arange(matrix.nonzeros) - matrix.row_starts[matrix.rows]
            shape = int(ranks.max(initial=0)) + 1, matrix.shape[0]
            columns, weights = np.zeros(shape, np.int64), np.zeros(shape, self._type)
            columns[ranks, matrix.rows], weights[ranks, matrix.rows] = matrix.columns, matrix.nearest_values
            yield from ((name, *own) for own in zip(columns, weights))

    @np.errstate(all="ignore")
    def __call__(self, points: Floats, order: str) -> Floats:
        """The outputs at each point; NaN where anything has overflowed."""
        values = {"": np.ones((len(points), 1), self._type), INPUT: points.astype(self._type)}
        is_finite = np.isfinite(values[INPUT]).all(1)
        for node, terms, units in zip(self._layers.nodes, self._terms, [*self._layers.units, None]):
            total = np.zeros((len(points), node.bias.shape[0]), self._type)
            for name, columns, weights in terms if order == ORDERS[0] else reversed(terms):
                total += values[name][:, columns] * weights
            values[node.name] = units(total) if units else total
            is_finite &= np.isfinite(total).all(1) & np.isfinite(values[node.name]).all(1)
        return np.where(is_finite[:, None], total.astype(float), np.nan)
