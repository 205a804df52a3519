"""A network of units with one argument each, in doubles: its values, and its linear maps on a region.

Variables are the inputs, then the units' arguments, then the outputs. Arrays have a row for each variable
and a column for each point or function of a batch.
"""

from fractions import Fraction
from functools import lru_cache
from itertools import accumulate, pairwise
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactnn.branching.relaxations import RELU, Relaxation
from exactnn.geometry.polytope import Point
from exactnn.network.duplicate_units import without_duplicate_units
from exactnn.network.graph import INPUT, Network
from exactnn.network.rectifier import is_relu, rectified
from exactnn.numbers.matrix import Floats, Matrix
from exactnn.numbers.structured import Structured
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job

Table = Any  # a dense array or a SciPy sparse array

TAME_BITS = 200
TAME = 2.0**TAME_BITS
_ALWAYS_DENSE = 1 << 17  # entries
_SPARSE_BELOW = 0.08  # share of nonzero entries


def table_of(matrix: Matrix) -> Table:
    """The nearest doubles, dense unless that wastes much."""
    entries = matrix.shape[0] * matrix.shape[1]
    if entries <= _ALWAYS_DENSE or matrix.nonzeros >= _SPARSE_BELOW * entries:
        return matrix.to_floats()
    return sparse().csr_array((matrix.nearest_values, matrix.columns, matrix.row_starts), matrix.shape)


def sparse() -> Any:
    with Job.start_up():
        import scipy.sparse
    return scipy.sparse


def dense(table: Table) -> Floats:
    return table if isinstance(table, np.ndarray) else table.toarray()


class Layer(NamedTuple):
    span: slice
    parents: list[tuple[slice, Matrix]]
    bias: Floats
    relaxation: Relaxation  # of no meaning for the outputs

    def arguments(self, values: Floats) -> Floats:
        return sum((weights.forward(values[span].T).T for span, weights in self.parents), self.bias[:, None])


class Layers:
    """`hidden` are the layers of units, parents first. `size` counts all variables."""

    def __init__(self, network: Network, merge: bool) -> None:
        self.is_curved = not network.is_piecewise_linear
        plain = _curves().prepared(network) if self.is_curved else rectified(network)
        self.network = without_duplicate_units(plain) if merge and not self.is_curved else plain
        self.is_merged, self._given = self.network is not plain, network
        self.inputs, nodes = network.inputs, self.network.nodes
        ends = accumulate([self.inputs, *(node.size for node in nodes)], initial=0)
        spans = [slice(start, stop) for start, stop in pairwise(ends)]
        self.spans = dict(zip([INPUT, *(node.name for node in nodes)], spans))
        *self.hidden, self.output = (
            Layer(
                self.spans[node.name],
                [(self.spans[parent], weights) for parent, weights in node.weights.items()],
                node.bias.to_floats()[:, 0],
                _curves().relaxation_of(node.operation)
                if node.operation and not is_relu(node.operation)
                else RELU,
            )
            for node in nodes
        )
        self.size = self.output.span.stop
        self.ends = np.r_[: self.inputs, self.output.span]  # the variables that claims speak of

    @cached_property
    def is_tame(self) -> bool:
        """Whether all numbers are far from the ends of the range of doubles."""
        matrices = (matrix for node in self.network.nodes for matrix in (node.bias, *node.weights.values()))
        return all(is_tame(part) for matrix in matrices for part in matrix.parts)

    def values(self, points: Floats, slopes: Floats | None = None) -> Floats:
        """Approximately: the inputs, the units' values and the outputs. The units' derivatives go to `slopes`."""
        values = np.empty((points.shape[1], self.size)).T
        values[: self.inputs] = points
        for layer in self.hidden:
            arguments = layer.arguments(values)
            values[layer.span] = layer.relaxation.values(arguments)
            if slopes is not None:
                slopes[layer.span] = layer.relaxation.slopes(arguments)
        values[self.output.span] = self.output.arguments(values)
        return values

    def outputs(self, point: Point) -> tuple[Point, Point] | None:
        """Proven ends of the outputs, which are equal unless it is curved. None where they may be undefined."""
        if not self.is_curved:
            return (outputs := self._given(point)), outputs
        lows, highs = zip(*_curves().enclosed_outputs(self._given, point))
        return (lows, highs) if all(isinstance(end, Fraction) for end in lows + highs) else None

    def along_active(self, weights: Floats, top: Layer, slopes: NDArray[Any]) -> Floats:
        """Rewrite Σ weights · variables from the arguments of `top` down, in place; returns the constant.

        Each earlier unit passes on its weight times its slope, which may be whether it is active.
        """
        constant = np.zeros(weights.shape[1])
        for layer in [top, *(layer for layer in self.hidden[::-1] if layer.span.stop <= top.span.start)]:
            multiples = weights[layer.span] if layer is top else weights[layer.span] * slopes[layer.span]
            constant += layer.bias @ multiples
            for span, matrix in layer.parents:
                weights[span] += matrix.backward(multiples.T).T
        return constant


def is_tame(matrix: Matrix) -> bool:
    sizes = np.abs(matrix.nearest_weights)
    is_moderate = (sizes > 1 / TAME) & (sizes < TAME)
    return bool((is_moderate | (sizes == 0) if isinstance(matrix, Structured) else is_moderate).all())


def _curves() -> ModuleType:
    with Job.start_up():
        from exactnn.branching import curves
    return curves


@lru_cache(maxsize=2)
def layers_of(network: Network, merge: bool) -> Layers:
    return Layers(network, merge)
