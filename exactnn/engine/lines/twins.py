"""Units that are equal all along a segment, as on an image's flat background. Floats cannot tell that they tie.

Units of one layer that have one label are equal, and those with the label 0 are zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from exactnn.engine.lines.layers import Layers
from exactnn.network.graph import INPUT
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Indices, Matrix
from exactnn.numbers.structured import Composition, Structured, Sum

_MAX_TERMS = 16  # in a row of a plain matrix, up to which rows are compared


def without_ties(layers: Layers, corners: Matrix) -> Layers:
    """The same on this segment. A maximum reads one of each set of twins, and units that are zero are marked."""
    known, rewritten = {INPUT: _through(corners, np.array([1, 2]))}, []
    for layer in layers.all[:-1]:
        terms = [_through(edge.matrix, known[edge.parent]) for edge in layer.edges]
        labels = _joined([_through(layer.bias, np.array([1])), *terms])
        hinges, pool = layer.hinges, layer.pool
        if hinges:
            hinges = hinges.with_zeros(labels == 0)
            keeps_zero = np.array([not function(0) for function in hinges.functions])[hinges.function_of]
            labels = _joined([labels, (hinges.function_of + 1) * ((labels > 0) | ~keeps_zero)])
        if pool:
            read = np.append(labels, (0, 0))[pool.sources]
            labels = _joined([*read, *(pool.sources > pool.size)])
            # The zero of the ReLUs comes last, and stays. So does one of the units that are zero, in another pool.
            is_twin = [
                ((read[k + 1 :] == own) & (pool.sources[k + 1 :] <= pool.size)).any(axis=0)
                for k, own in enumerate(read)
            ]
            pool = pool.without(np.array(is_twin))
        known[layer.name] = labels
        rewritten.append(replace(layer, hinges=hinges, pool=pool))
    return layers.with_all([*rewritten, layers.all[-1]])


def _through(matrix: Matrix, labels: Indices) -> Indices:
    if matrix.is_identity:
        return labels
    if isinstance(matrix, Composition):
        return reduce(lambda own, factor: _through(factor, own), reversed(matrix.operands), labels)
    if isinstance(matrix, Sum):
        return _joined([_through(term, labels) for term in matrix.operands])
    if isinstance(matrix, Convolution):
        return _convolved(matrix, labels)
    assert not isinstance(matrix, Structured)
    is_read = labels[matrix.columns] > 0
    rows = matrix.rows[is_read]
    counts = np.bincount(rows, minlength=matrix.shape[0])
    if counts.max() > _MAX_TERMS:
        return (np.arange(len(counts)) + 1) * (counts > 0)
    table = np.zeros((2, max(1, counts.max()), len(counts)), np.int64)
    terms = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    weights = _labels(matrix.values[None, is_read], matrix.nearest_values[is_read])
    table[:, terms, rows] = labels[matrix.columns[is_read]], weights
    return _joined([*table[0], *table[1]])


def _convolved(convolution: Convolution, labels: Indices) -> Indices:
    """In one channel, the places whose windows hold the same. Padding is zero."""
    windows, (groups, outputs, _, _) = convolution.windows, convolution.kernel.shape
    channels = labels.reshape(-1, int(np.prod(windows.inputs)))
    places = _joined([*np.append(_joined([*channels]), 0)[windows.reading].T])
    is_used = (convolution.kernel != 0).any(axis=(2, 3))
    if convolution.scale is not None:
        is_used &= convolution.scale != 0
    firsts = np.arange(convolution.samples * groups * outputs)[:, None] * (places.max() + 1)
    return ((firsts + places) * (places > 0) * np.tile(is_used.ravel(), convolution.samples)[:, None]).ravel()


def _joined(parts: Sequence[Array]) -> Indices:
    """Equal only where all these labels are, and 0 where all are 0."""
    table = np.array(parts, np.int64)
    return _labels(table, np.random.default_rng(0).integers(2**63, size=len(table)) @ table) * table.any(
        axis=0
    )


def _labels(table: Array, hashes: Array) -> Indices:
    """Of its columns, from 1. Each is compared with the first that has its hash."""
    _, firsts, classes = np.unique(hashes, return_index=True, return_inverse=True)
    twins = firsts[classes]
    return 1 + np.where((table == table.take(twins, 1)).all(axis=0), twins, np.arange(len(twins)))
