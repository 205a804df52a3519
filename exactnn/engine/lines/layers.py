"""A network prepared for sweeps, once for all segments: its weights in doubles, their norms, and its units."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import TypeVar, cast

import numpy as np

from exactnn.network.graph import INPUT, Network, Node
from exactnn.network.operations import Activation, Maximum
from exactnn.network.rectifier import is_relu
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.doubled import Doubled, DoubledMatrix
from exactnn.numbers.floats import SAFETY, Array
from exactnn.numbers.matrix import LEAST, Indices, Matrix, ranges
from exactnn.numbers.multipliers import relative_error
from exactnn.numbers.rational import nearest_float
from exactnn.numbers.spectral import lengths, majorant_norm, spectral_norm
from exactnn.numbers.structured import Structured
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.caching import cached_property

FAR = 2.0**500  # beyond all values that a sweep accepts

_DOUBLES_UP_TO = 2.0**-25  # an estimate of the error, beyond which the ends start in doubled precision
_HEAVY = 2**17  # weights, from which an exact sweep is quicker than the kernel
_SHORT = 8  # bits of a matrix in fixed point, which leave the kernel's doubles exact
_MAX_KNOTS = 16  # of one function
_MAX_UNITS = 2**22  # in one layer; the error bounds assume it
_TAME = Fraction(2) ** 100  # a knot, a slope, an offset or a change of slope is 0, or within this factor of 1
_SHALLOW = 6  # affine maps, up to which rough norms do
_SPARSEST = 8  # a matrix is multiplied as a dense one if it takes at most so many times the work

Value = TypeVar("Value")


class Edge:
    """‖W·x‖ ≤ norm · ‖x‖, and a product in doubles is off by at most rounding · ‖x‖ + floor."""

    def __init__(self, parent: str, matrix: Matrix, squarings: int, terms: int) -> None:
        """The product is one of so many terms of a sum."""
        self.parent, self.matrix, self._squarings = parent, matrix, squarings
        self._majorant = majorant_norm(matrix)
        self.rounding = relative_error(matrix.roundings[0] + terms + 1) * self._majorant
        self.floor = float(lengths(matrix.forward_abs(np.full(matrix.shape[1], LEAST))))

    @cached_property
    def norm(self) -> float:
        """What the input brings is little beside the product's own rounding, so a rough norm does there."""
        return self._majorant if self.parent == INPUT else spectral_norm(self.matrix, self._squarings)

    @cached_property
    def table(self) -> Array | None:
        """[column, row], if the matrix is best multiplied so."""
        matrix, (rows, columns) = self.matrix, self.matrix.shape
        if matrix.is_identity or rows * columns > _SPARSEST * matrix.cost:
            return None
        if isinstance(matrix, Convolution) and columns <= 2**10:
            return matrix.forward(np.identity(columns))
        return None if isinstance(matrix, Structured) else np.ascontiguousarray(matrix.to_floats().T)

    @cached_property
    def doubled(self) -> DoubledMatrix:
        return DoubledMatrix(self.matrix)


class Hinges:
    """Continuous piecewise-linear units. Tables are by (knot or piece, unit); missing knots are far away."""

    def __init__(self, activation: Activation, size: int) -> None:
        self.name, self.is_relu = activation.name, is_relu(activation)
        self.zeros = np.zeros(0, np.int64)  # units whose argument is known to be zero throughout
        numbers = {f: n for n, f in enumerate(dict.fromkeys(activation.functions))}
        self.functions = cast("list[Piecewise]", list(numbers))
        self.function_of = np.resize([numbers[f] for f in activation.functions], size)
        count = max(len(f.breakpoints) for f in self.functions)
        self.lines = [[*(own := _lines(f)), *own[-1:] * count][: count + 1] for f in self.functions]
        knots = [[*dict(f.knots), *[Fraction(FAR)] * count][:count] for f in self.functions]
        changes = [[right[0] - left[0] for left, right in pairwise(own)] for own in self.lines]
        self.knots, self.changes = self._by_unit(knots), self._by_unit(changes)
        self.slopes, self.offsets = (
            self._by_unit([[line[k] for line in own] for own in self.lines]) for k in (0, 1)
        )
        self.lipschitz = float(np.abs(self.slopes).max()) * SAFETY
        self.variation = max(float(np.abs(self.changes).sum(axis=0).max()) * SAFETY, self.lipschitz)
        self.offset_length = float(lengths(np.abs(self.offsets).max(axis=0)))
        self.is_exact = all(
            (slope, offset) == (1, 0) or (not slope and float(offset) == offset)
            for own in self.lines
            for slope, offset in own
        )

    def with_zeros(self, is_zero: Array) -> Hinges:
        other = copy(self)
        other.zeros = np.flatnonzero(is_zero)
        return other

    def _by_unit(self, by_function: Sequence[Sequence[Fraction]]) -> Array:
        table = np.array([[nearest_float(number) for number in own] for own in by_function])
        return np.ascontiguousarray(table[self.function_of].T)


class Pool:
    """Maxima. sources[k, group] is one of the layer's `size` arguments; or `size`, for 0; or one more, for none."""

    def __init__(self, sizes: Sequence[int], arguments: Indices, size: int) -> None:
        counts = np.array(sizes)
        self.size, self.sources = size, np.full((counts.max(), len(counts)), size + 1)
        self.sources[ranges(0 * counts, counts), np.arange(len(counts)).repeat(counts)] = arguments
        self.sources.sort(axis=0)
        self.sources[1:][self.sources[1:] == self.sources[:-1]] = size + 1
        self.overlap = int(np.bincount(self.sources.ravel())[:size].max())  # the most groups of one argument

    def without(self, is_dropped: Array) -> Pool:
        other = copy(self)
        other.sources = np.sort(np.where(is_dropped, self.size + 1, self.sources), axis=0)
        return other

    def add_zero(self) -> None:
        self.sources = np.vstack([self.sources, np.full(self.sources.shape[1], self.size)])


@dataclass(frozen=True, eq=False)
class Layer:
    """A node. With both `hinges` and a `pool` it is two: ReLUs that only feed maxima, as max(0, z₁, z₂, …).

    Dead units would tie there.
    """

    name: str
    edges: tuple[Edge, ...]
    bias: Matrix
    hinges: Hinges | None
    pool: Pool | None

    @property
    def size(self) -> int:
        """Of its argument."""
        return self.bias.shape[0]

    @cached_property
    def is_copy(self) -> bool:
        return len(self.edges) == 1 and self.edges[0].matrix.is_identity and not self.bias.stored

    @cached_property
    def nearest_bias(self) -> Array:
        return self.bias.to_floats()[:, 0]

    @cached_property
    def bias_rounding(self) -> float:
        return relative_error(len(self.edges) + 2) * float(lengths(self.nearest_bias)) + 2.0**-450

    @cached_property
    def doubled_bias(self) -> Doubled:
        return Doubled.nearest(self.bias.to_exact().T)


class Layers:
    """The last is the output."""

    @np.errstate(all="ignore")
    def __init__(self, network: Network) -> None:
        keep_freed_tables()
        squarings = 1 if max(network.levels.values()) <= _SHALLOW else 3
        readers = Counter(parent for node in network.nodes for parent in node.weights)
        layers: dict[str, Layer] = {}
        for node in network.nodes:
            layer = _layer(node, squarings)
            before = layers.get(layer.edges[0].parent) if layer.pool and layer.is_copy else None
            if layer.pool and before and readers[before.name] == 1 and _is_plain_relu(before):
                layer.pool.add_zero()
                layer = replace(layers.pop(before.name), name=node.name, pool=layer.pool)
            layers[node.name] = layer
        self.all = tuple(layers.values())
        self.units = network.inputs + sum(layer.size for layer in self.all)
        self._last_reader = {edge.parent: layer.name for layer in self.all for edge in layer.edges}
        # The nodes that are read by dense tables only, which need no place for dead units.
        self.compact = set(self._last_reader) - {edge.parent for edge in self.edges if edge.table is None}

    @np.errstate(all="ignore")
    def finish(self, norms: Sequence[float]) -> None:
        """Does now what sweeps would do on first use, given the norms of the edges."""
        for edge, norm in zip(self.edges, norms):
            edge.norm = norm
        for edge in self.edges:
            _ = edge.table, self.starts_doubled and edge.doubled

    def needed_after(self, layer: Layer, known: dict[str, Value]) -> dict[str, Value]:
        """Of values by the names of their nodes, those that a later layer reads."""
        return {name: x for name, x in known.items() if self._last_reader.get(name, layer.name) != layer.name}

    def with_all(self, layers: Sequence[Layer]) -> Layers:
        """With others in their places, which have the same edges."""
        other = copy(self)
        other.all = tuple(layers)
        return other

    @property
    def edges(self) -> list[Edge]:
        return [edge for layer in self.all for edge in layer.edges]

    @property
    def is_structured(self) -> bool:
        return any(isinstance(edge.matrix, Structured) for edge in self.edges)

    @cached_property
    def is_heavy(self) -> bool:
        """Whether exact work is better done by a sweep than by the kernel."""
        if self.is_structured:
            return True
        matrices = [edge.matrix for edge in self.edges]
        return sum(matrix.stored for matrix in matrices) >= _HEAVY and not all(map(_is_short, matrices))

    @cached_property
    def starts_doubled(self) -> bool:
        """By an estimate of the bound on a value's error in doubles."""
        errors = {INPUT: 0.0}
        for layer in self.all:
            terms = (
                e.norm * errors[e.parent] + e.rounding * math.sqrt(e.matrix.shape[1]) for e in layer.edges
            )
            errors[layer.name] = sum(terms)
        return not max(errors[layer.name] for layer in self.all[:-1]) < _DOUBLES_UP_TO


def can_prepare(network: Network) -> bool:
    """Whether all its units are continuous and piecewise linear, and within the limits of the error bounds."""
    return network.inputs <= _MAX_UNITS and all(map(_suits, network.nodes))


def _suits(node: Node) -> bool:
    operation = node.operation
    if node.bias.shape[0] > _MAX_UNITS:
        return False
    if isinstance(operation, Maximum):
        return max(operation.sizes) * node.size <= 4 * _MAX_UNITS
    if isinstance(operation, Activation):
        return all(isinstance(f, Piecewise) and _is_tame(f) for f in set(operation.functions))
    return operation is None


def _is_tame(function: Piecewise) -> bool:
    if not (function.is_linear and function.is_continuous and len(function.breakpoints) <= _MAX_KNOTS):
        return False
    lines = _lines(function)
    changes = [right[0] - left[0] for left, right in pairwise(lines)]
    numbers = [*(knot for knot, _ in function.knots), *changes, *(n for line in lines for n in line)]
    return all(changes) and all(1 / _TAME <= abs(number) <= _TAME for number in numbers if number)


def _lines(function: Piecewise) -> list[tuple[Fraction, Fraction]]:
    return [line for piece in function.pieces if (line := piece.line)]


def _layer(node: Node, squarings: int) -> Layer:
    weights, bias, hinges, pool = node.weights, node.bias, None, None
    if isinstance(node.operation, Activation):
        hinges = Hinges(node.operation, node.size)
    elif isinstance(node.operation, Maximum):
        [(parent, matrix), *others] = weights.items()
        arguments = np.arange(bias.shape[0])
        if not others and not bias.stored and _is_selection(matrix):
            arguments, size = matrix.columns, matrix.shape[1]
            weights, bias = {parent: Matrix.identity(size)}, Matrix.zeros(size, 1)
        pool = Pool(node.operation.sizes, arguments, bias.shape[0])
    edges = tuple(Edge(parent, w, squarings, len(weights)) for parent, w in weights.items() if w.stored)
    return Layer(node.name, edges, bias, hinges, pool)


def _is_short(matrix: Matrix) -> bool:
    if not matrix.holds_floats:
        return False
    scaled = np.ldexp(matrix.values, _SHORT - np.frexp(np.abs(matrix.values).max())[1])
    return bool((np.rint(scaled) == scaled).all())


def _is_selection(matrix: Matrix) -> bool:
    if isinstance(matrix, Structured) or matrix.nonzeros != matrix.shape[0] or not matrix.holds_floats:
        return False
    return bool(((matrix.rows == np.arange(matrix.nonzeros)) & (matrix.values == 1)).all())


def _is_plain_relu(layer: Layer) -> bool:
    return layer.pool is None and layer.hinges is not None and layer.hinges.is_relu


def keep_freed_tables() -> None:
    """glibc keeps twice the largest block that it has freed, of up to 32 MB. Fresh pages would slow each sweep."""
    np.empty(31 * 2**20, np.uint8)
