"""The regions of a line through plain dense layers, from their values at all events so far.

This is the quickest way where no two events are close. It proves the whole count, or says nothing.
docs/internals/lines.md derives the bounds.
"""

from __future__ import annotations

import math
from contextlib import suppress
from itertools import pairwise

import numpy as np

from exactnn.engine.lines.curves import LARGEST
from exactnn.engine.lines.doubts import MARGIN
from exactnn.engine.lines.layers import keep_freed_tables
from exactnn.network.graph import INPUT, Network, Node
from exactnn.network.operations import Activation
from exactnn.numbers.floats import ROUNDOFF, SAFETY, Array
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.multipliers import relative_error
from exactnn.numbers.spectral import SMALL, dense_norm, lengths
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job

_NARROWEST = 16  # units in the mean layer; narrower networks tend to be built by hand, with ties
_MAX_WEIGHTS = 2**17  # of a layer after the first, beyond which a sweep is quicker
_MAX_ENTRIES = 2**22  # of one table
_RISK = 2.0**-8  # an estimate of the chance of a doubt, up to which the attempt pays
_SPARSEST = 8  # entries of a matrix for each that is not zero


class Doubt(Exception):
    """Doubles do not prove the count."""


class DenseLayer:
    """max(z, leak · z) of z = x · table + bias. In doubles, z is off by at most rounding · ‖x‖ + floor."""

    def __init__(self, node: Node, leak: float, squarings: int) -> None:
        """Without `squarings`, the Frobenius norm stands for the spectral one."""
        [(parent, matrix)] = node.weights.items()
        is_full = matrix.nonzeros == math.prod(matrix.shape)
        weights = matrix.nearest_values.reshape(matrix.shape) if is_full else matrix.to_floats()
        self.table = weights.T if parent == INPUT else weights.T.copy()
        self.bias, self.leak, self._squarings = node.bias.to_floats()[:, 0], leak, squarings
        self.frobenius, relative = float(lengths(weights.ravel())), relative_error(matrix.shape[1] + 3)
        self.rounding, self.floor = relative * self.frobenius, relative * float(lengths(self.bias)) + SMALL

    @cached_property
    def norm(self) -> float:
        crude = self.frobenius
        return dense_norm(self.table.T, crude, self._squarings) if self._squarings else crude


class Polyline:
    """It has values[node, unit] at the `nodes`, and is within `error` of a layer's arguments all along.

    The `times` are the nodes and the layer's own events. Each inner one has one true event within its radius.
    """

    def __init__(self, nodes: Array, radii: Array, values: Array, error: float) -> None:
        self.nodes, self.values, self.error = nodes, values, error
        is_positive, size = values > error, values.shape[1]
        if not error < LARGEST or np.count_nonzero(is_positive) != np.count_nonzero(values >= -error):
            raise Doubt
        places = (is_positive[1:] != is_positive[:-1]).ravel().nonzero()[0]
        self._cells, self._units = np.divmod(places, size)
        before, starts = values.take(places), nodes[self._cells]
        drops, widths = before - values.take(places + size), nodes[self._cells + 1] - starts
        events, self._slopes = starts + widths * (before / drops), np.abs(drops / widths)
        self._shares, times = (events - starts) / widths, np.concatenate([nodes, events])
        self._order, radii = times.argsort(), np.concatenate([radii, error * SAFETY / self._slopes + MARGIN])
        self.times, self.radii = times[self._order], radii[self._order]
        if not (self.times[1:] - self.times[:-1] > self.radii[1:] + self.radii[:-1]).all():
            raise Doubt

    @classmethod
    def between(cls, ends: Array, first: DenseLayer) -> Polyline:
        """For two rows, BLAS takes longer to pack the weights than to read them twice."""
        error = (first.frobenius * ROUNDOFF + first.rounding) * float(lengths(ends).max()) + first.floor
        values = np.array([end @ first.table for end in ends]) + first.bias
        return cls(np.array([0.0, 1.0]), np.zeros(2), values, error * SAFETY)

    def passed(self, leak: float, layer: DenseLayer) -> Polyline:
        """Through its own units, which have this leak, and the next layer's map."""
        values, table = self.values, layer.table
        if len(self.times) * max(table.shape) > _MAX_ENTRIES:
            raise Doubt
        if not leak:
            is_live = values[0] > 0
            is_live[self._units] = True
            live = is_live.nonzero()[0]
            values, table = values.take(live, 1), table.take(live, 0)
        length = math.sqrt(np.vecdot(values, values).max()) * SAFETY + SMALL
        left, right = values.take(self._cells, 0), values.take(self._cells + 1, 0)
        outputs = np.concatenate([values, left + (right - left) * self._shares[:, None]]).take(self._order, 0)
        np.maximum(outputs, leak * outputs if leak else np.zeros(len(table)), out=outputs)
        values = outputs @ table
        values += layer.bias
        error = self.error + 8 * ROUNDOFF * (length + float(lengths(self._slopes)))
        error = layer.norm * error + layer.rounding * length + layer.floor
        return Polyline(self.times, self.radii, values, error * SAFETY)


@np.errstate(all="ignore")
def count_regions(chain: list[DenseLayer], ends: Array, job: Job) -> int | None:
    """Between two inputs, each rounded to nearest. None if there is a doubt."""
    job.check_time()
    with suppress(Doubt):
        line = Polyline.between(ends, chain[0])
        for before, layer in pairwise(chain):
            job.check_time()
            line = line.passed(before.leak, layer)
        return len(line.times) - 1
    return None


@np.errstate(all="ignore")
def dense_chain(network: Network) -> list[DenseLayer] | None:
    """The hidden layers, if each reads only the one before, and their sizes and units suit this method."""
    nodes = network.nodes[:-1]
    parents = [INPUT, *(node.name for node in nodes)]
    if not nodes or any([*node.weights] != [parent] for node, parent in zip(nodes, parents)):
        return None
    matrices = [matrix for node in nodes for matrix in node.weights.values()]
    units, sizes = sum(node.size for node in nodes), [math.prod(matrix.shape) for matrix in matrices]
    if units < _NARROWEST * len(nodes) or sizes[0] > _MAX_ENTRIES or max(sizes[1:], default=0) > _MAX_WEIGHTS:
        return None
    if any(type(m) is not Matrix or size > _SPARSEST * m.nonzeros for m, size in zip(matrices, sizes)):
        return None
    leaks = [leak for node in nodes if (leak := _leak(node)) is not None]
    if len(leaks) < len(nodes):
        return None
    # The cheapest norms that will do, by how much they make the error grow in a random layer of this width.
    width = units / len(nodes)
    allowed = _RISK / (units**2 * max(m.shape[1] for m in matrices) * math.sqrt(2 * width) * 2.0**-53)
    growths = {0: math.sqrt(2 * width), 1: 2 * width ** (1 / 8), 3: 2.45 * width ** (1 / 32)}
    for squarings, growth in growths.items():
        if len(nodes) - 1 <= math.log(allowed, growth):
            keep_freed_tables()
            return [DenseLayer(node, leak, squarings) for node, leak in zip(nodes, leaks)]
    return None


def _leak(node: Node) -> float | None:
    """The a in [−1, 1) for which all its units are max(z, a·z), if there is one."""
    if not isinstance(node.operation, Activation):
        return None
    [function, *others] = node.operation.functions
    if others or not isinstance(function, Piecewise) or not function.is_continuous:
        return None
    match [piece.line for piece in function.pieces]:
        case [(slope, 0), (1, 0)] if -1 <= slope < 1 and (float(slope) or not slope):
            return float(slope)
    return None
