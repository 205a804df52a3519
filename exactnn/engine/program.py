"""Packs a chain of stages into the kernel's arrays of floats."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from exactnn.engine.kernel.state import Array, Program
from exactnn.engine.kernel.vectors import LANES
from exactnn.engine.lowering import Rule, Stage
from exactnn.exact.matrix import Floats, Matrix
from exactnn.exact.rational import nearest_float

_SMALLEST = 2.0**-1022  # below it, rounding a weight has no bounded relative error
_SPARSE_BELOW = 0.1  # the share of nonzero weights under which scattering beats whole rows


class _Packed(NamedTuple):
    """A stage's incoming weights by source, with its other arrays."""

    weights: Floats
    lengths: Array
    targets: Array | None  # None if dense
    biases: Floats
    tested: Array
    grouped: Array


_packed: WeakKeyDictionary[Stage, _Packed] = WeakKeyDictionary()


def stride(width: int) -> int:
    return -(-width // LANES) * LANES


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


def pack(stages: Sequence[Stage]) -> Program:
    """The program that walks to the last stage."""
    packs = [_packed.get(stage) or _packed.setdefault(stage, _pack(stage)) for stage in stages]
    widths = [stage.width for stage in stages]
    firsts = list(accumulate(widths, initial=0))
    lengths = np.zeros(firsts[-1] + 1, np.int64)
    for first, following in zip(firsts, packs[1:]):
        lengths[first + 1 : first + 1 + len(following.lengths)] = following.lengths
    rule_starts = accumulate((len(stage.rules) for stage in stages), initial=0)
    return Program(
        layers=_layer_table(stages, packs),
        layer_of=np.repeat(np.arange(len(stages)), widths),
        starts=np.cumsum(lengths),
        weights=np.concatenate([part.weights for part in packs]),
        targets=np.concatenate([np.zeros(0, np.int64), *(p.targets for p in packs if p.targets is not None)]),
        biases=np.concatenate([part.biases for part in packs]),
        rule_of=np.concatenate([stage.rule_of + start for stage, start in zip(stages, rule_starts)]),
        rules=np.concatenate([_rule_floats(stage.rules) for stage in stages]),
        tested=np.concatenate([part.tested for part in packs]),
        grouped=np.concatenate([part.grouped for part in packs]),
        groups=np.array([group for stage in stages for group in stage.groups], np.int64).reshape(-1, 2),
        supports=_supports(stages[1].weights),
        last=len(stages) - 1,
        continuous=not any(rule.jumps for stage in stages for rule in stage.rules),
    )


def _supports(forms: Matrix) -> Array:
    rows, size = forms.shape
    if size > 63:
        return np.zeros(0, np.int64)
    supports = np.concatenate([1 << np.arange(size), np.zeros(rows, np.int64)])
    np.bitwise_or.at(supports, size + forms.rows, 1 << forms.columns)
    return supports


def _layer_table(stages: Sequence[Stage], packs: Sequence[_Packed]) -> Array:
    table, first, word, group, dense_weights = [], 0, 0, 0, 0
    for stage, own, following in zip(stages, packs, [*packs[1:], None]):
        shift = -1
        if following is not None and following.targets is not None:
            shift = dense_weights
        elif following is not None:
            dense_weights += len(following.weights)
        table.append(
            (first, stage.width, stride(stage.width), word, len(own.tested), shift, group, own.tested.any())
        )
        first, word, group = first + stage.width, word + len(own.tested), group + len(stage.groups)
    return np.array([*table, (first, 0, 0, word, 0, -1, group, 0)], np.int64)


def _pack(stage: Stage) -> _Packed:
    matrix, (rows, columns) = stage.weights, stage.weights.shape
    if _is_sparse(matrix):
        weights, lengths, targets = _floats(matrix.T), np.diff(matrix.T.row_starts), matrix.T.columns
    else:
        table, lengths, targets = np.zeros((columns, stride(rows))), np.full(columns, stride(rows)), None
        if matrix.nonzeros == rows * columns:
            table[:, :rows] = _floats(matrix).reshape(rows, columns).T
        else:
            table[matrix.columns, matrix.rows] = _floats(matrix)
        weights = table.ravel()
    grouped = np.zeros(rows, bool)
    for first, size in stage.groups:
        grouped[first : first + size * (size + 1) // 2] = True
    tested = np.array([rule.tested for rule in stage.rules])[stage.rule_of]
    return _Packed(
        weights, lengths, targets, stage.bias.to_floats().ravel(), to_words(tested), to_words(grouped)
    )


def _is_sparse(matrix: Matrix) -> bool:
    rows, columns = matrix.shape
    return rows > 32 and matrix.nonzeros < _SPARSE_BELOW * rows * columns


def _floats(matrix: Matrix) -> Floats:
    """The nearest doubles; NaN, which leaves every sign to exact arithmetic, for those that are too small."""
    values = matrix.nearest_values
    small = (values < _SMALLEST) & (values > -_SMALLEST)
    return np.where(small, np.nan, values) if small.any() else values


@cache
def _rule_floats(rules: tuple[Rule, ...]) -> Floats:
    numbers = [number for rule in rules for line in rule[:3] for number in line]
    return np.array([np.nan if 0 < abs(n) < _SMALLEST else nearest_float(n) for n in numbers]).reshape(
        -1, 3, 2
    )
