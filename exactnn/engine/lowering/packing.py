"""Packs a chain of stages into the kernel's arrays of floats."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, zip_longest
from typing import NamedTuple
from weakref import WeakKeyDictionary, ref

import numpy as np

from exactnn.engine.kernel.state import FIRST, FIRST_WORD, WIDTH, ZERO, Program
from exactnn.engine.kernel.vectors import LANES
from exactnn.engine.lowering.stages import Stage
from exactnn.numbers.floats import SMALLEST, Array
from exactnn.numbers.matrix import Floats, Indices, Matrix
from exactnn.numbers.structured import Structured

_SPARSE_BELOW = 0.1  # the share of nonzero weights under which scattering beats whole rows


class _Packed(NamedTuple):
    """The weights of a network's latest program. Once that is gone, the next domain rewrites only its chart's."""

    stages: Sequence[Stage]  # of the network, before the last
    memory: Floats
    view: ref[Floats]  # which the program holds


_latest: WeakKeyDictionary[Stage, _Packed] = WeakKeyDictionary()  # by the last stage


def stride(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned_zeros(length: int) -> Floats:
    """Starting on a cache line, so that no vector straddles two."""
    padded = np.zeros(length + 8)
    return padded[-padded.ctypes.data // 8 % 8 :][:length]


def to_words(members: Array) -> Array:
    """A boolean array as a set in 64-bit words."""
    padded = np.zeros(-(-len(members) // 64) * 64, bool)
    padded[: len(members)] = members
    return np.packbits(padded, bitorder="little").view("<i8")


def from_words(words: Array) -> Array:
    """Sets in 64-bit words, along the last axis, as boolean arrays."""
    return np.unpackbits(np.ascontiguousarray(words, "<i8").view(np.uint8), -1, bitorder="little").view(bool)


def weight_places(matrix: Matrix) -> Array:
    """Where each entry of a stage's weights is packed, counted from the first."""
    if _is_sparse(matrix):
        return np.argsort(np.argsort(matrix.columns, kind="stable"))
    return matrix.columns * stride(matrix.shape[0]) + matrix.rows


def pack(chart: Sequence[Stage], network: Sequence[Stage], is_whole: bool = True) -> Program:
    """The program that walks to the last stage. Unless it is whole, the network's stages just have their places."""
    stages, weighted = (*chart, *network), None if is_whole else len(chart)
    matrices = [stage.weights.written for stage in stages[1:weighted]]
    layers = _layer_table(stages, matrices)
    firsts, units = layers[:, FIRST].tolist(), layers[-1, FIRST]
    layer_of = np.repeat(np.arange(len(stages)), layers[:-1, WIDTH])
    starts = _weight_starts(matrices, firsts)
    rules = [rule for stage in stages for rule in stage.rules]
    rule_starts = accumulate((len(stage.rules) for stage in stages), initial=0)
    rule_of = np.concatenate([stage.rule_of + start for stage, start in zip(stages, rule_starts)])
    words = _row_sets(stages, layers)
    return Program(
        layers=layers,
        layer_of=layer_of,
        starts=starts,
        weights=_weights(matrices, starts[firsts], network if is_whole else ()),
        targets=np.concatenate([np.zeros(0, np.int64), *(m.T.columns for m in matrices if _is_sparse(m))]),
        biases=np.concatenate([stage.float_bias for stage in stages]),
        rule_of=rule_of,
        rules=np.concatenate([stage.float_rules for stage in stages]),
        tested=words[:, 3].copy(),
        grouped=words[:, 4].copy(),
        passing=words[:, :3].copy(),
        groups=np.array([group for stage in stages for group in stage.groups], np.int64).reshape(-1, 2),
        supports=_supports(stages[1].weights),
        linear=(firsts[2], firsts[_linear_stages(stages[:weighted])]),
        ties=_ties(stages, firsts),
        names=np.arange(units),
        settled=np.zeros(0, np.int8),
        last=len(stages) - 1,
        is_partial=False,
        continuous=not any(rule.jumps for rule in rules),
    )


def _row_sets(stages: Sequence[Stage], layers: Array) -> Array:
    """[word, set]: the rows that pass something on each side, the tested, and the grouped. A layer starts a word."""
    sets = np.zeros((5, 64 * layers[-1, FIRST_WORD]), bool)
    for word, stage in zip(layers[:, FIRST_WORD].tolist(), stages):
        sets[:, 64 * word : 64 * word + stage.width] = stage.marks
    return to_words(sets.ravel()).reshape(5, -1).T


def _ties(stages: Sequence[Stage], firsts: list[int]) -> Indices:
    """A comparison ties its candidates, each named by the unit that it copies if there is one.

    A unit without offsets ties its own output to ZERO, and any other to itself.
    """
    if not any(stage.groups for stage in stages):
        return np.zeros((0, 2), np.int64)
    ties = np.arange(firsts[-1]).repeat(2).reshape(-1, 2)
    for before, first, stage in zip(firsts, firsts[1:], stages[1:]):
        vanishes = ~stage.float_rules[stage.rule_of, :, 1].any(axis=1) & ~stage.marks[4]
        ties[first + np.flatnonzero(vanishes), 1] = ZERO
        if stage.groups:
            sources, (rows, *pairs) = _copied_rows(stage), stage.comparisons
            values = np.where(sources >= 0, before + sources, ZERO - 1 - first - np.arange(stage.width))
            ties[first + rows] = values[np.array(pairs)].T
    return ties


def _copied_rows(stage: Stage) -> Indices:
    """For each row, the row of the stage before whose output it equals; or −1."""
    weights, sources = stage.weights, np.full(stage.width, -1)
    if not isinstance(weights, Structured) and weights.holds_floats:
        copies = (np.diff(weights.row_starts)[weights.rows] == 1) & (weights.values == 1)
        sources[weights.rows[copies]] = weights.columns[copies]
        sources[stage.bias.rows] = -1
    return sources


def _linear_stages(stages: Sequence[Stage]) -> int:
    """The stage, from 2 on, in which constants first reach the rows of the network."""
    inputs = stages[2].weights.shape[1] if len(stages) > 2 else 0
    if ((stages[1].weights.columns == 0) & (stages[1].weights.rows < inputs)).any():
        return 2
    for number, (before, stage) in enumerate(pairwise(stages[1:]), 2):
        if stage.bias.nonzeros or any(offset for rule in before.rules for _, offset in rule.lines):
            return number
    return len(stages)


def _supports(forms: Matrix) -> Array:
    rows, size = forms.shape
    if size > 63:
        return np.zeros(0, np.int64)
    supports = np.concatenate([1 << np.arange(size), np.zeros(rows, np.int64)])
    np.bitwise_or.at(supports, size + forms.rows, 1 << forms.columns)
    return supports


def _layer_table(stages: Sequence[Stage], matrices: Sequence[Matrix]) -> Array:
    table, first, word, group, dense_weights = [], 0, 0, 0, 0
    for stage, following in zip_longest(stages, matrices):
        shift, words = -1, -(-stage.width // 64)
        if following is not None and _is_sparse(following):
            shift = dense_weights
        elif following is not None:
            dense_weights += following.shape[1] * stride(following.shape[0])
        tests = any(rule.tested for rule in stage.rules)
        table.append((first, stage.width, stride(stage.width), word, words, shift, group, tests, 0))
        first, word, group = first + stage.width, word + words, group + len(stage.groups)
    return np.array([*table, (first, 0, 0, word, 0, -1, group, 0, 0)], np.int64)


def _weight_starts(matrices: Sequence[Matrix], firsts: list[int]) -> Indices:
    """Weights are packed by their source unit."""
    lengths = np.zeros(firsts[-1] + 1, np.int64)
    for first, matrix in zip(firsts, matrices):
        own = np.diff(matrix.T.row_starts) if _is_sparse(matrix) else stride(matrix.shape[0])
        lengths[first + 1 : first + 1 + matrix.shape[1]] = own
    return np.cumsum(lengths)


def _weights(matrices: Sequence[Matrix], starts: Indices, network: Sequence[Stage]) -> Floats:
    """Each matrix from its start on. The last ones are those of the network's stages."""
    old = _latest.pop(network[-1], None) if network else None
    if old and old.view() is None and old.stages == network[:-1] and len(old.memory) == starts[-1]:
        memory, matrices = old.memory, matrices[: -len(network)]
        memory[: starts[len(matrices)]] = 0
    else:
        memory = aligned_zeros(starts[-1])
    weights = memory[:]
    for matrix, start, stop in zip(matrices, starts, starts[1:]):
        (rows, columns), own = matrix.shape, weights[start:stop]
        if _is_sparse(matrix):
            own[:] = _floats(matrix.T)
        elif matrix.nonzeros == rows * columns:
            own.reshape(columns, -1)[:, :rows] = _floats(matrix).reshape(rows, columns).T
        else:
            own[weight_places(matrix)] = _floats(matrix)
    if network:
        _latest[network[-1]] = _Packed(network[:-1], memory, ref(weights))
    return weights


def _is_sparse(matrix: Matrix) -> bool:
    rows, columns = matrix.shape
    return rows > 32 and matrix.nonzeros < _SPARSE_BELOW * rows * columns


def _floats(matrix: Matrix) -> Floats:
    """The nearest doubles; NaN, which leaves every sign to exact arithmetic, for those that are too small."""
    values = matrix.nearest_values
    small = (values < SMALLEST) & (values > -SMALLEST)
    return np.where(small, np.nan, values) if small.any() else values
