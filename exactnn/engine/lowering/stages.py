"""Lowers the DAG to a chain of stages, in which every row has one wall, at zero.

An activation with k breakpoints becomes k rows whose outputs add up. A maximum becomes its candidates and
their pairwise differences. A value that skips a stage is carried through it by a row that never cuts.
A convolution stays a formula.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate
from weakref import WeakKeyDictionary

import numpy as np

from exactnn.errors import LimitError
from exactnn.network.graph import INPUT, Network, Node
from exactnn.network.operations import Activation, Maximum
from exactnn.numbers.doubled import Doubled, DoubledMatrix
from exactnn.numbers.floats import SMALLEST, Array
from exactnn.numbers.integers import IntegerMatrix
from exactnn.numbers.matrix import Floats, Indices, Matrix, ranges
from exactnn.numbers.rational import nearest_float
from exactnn.numbers.spectral import spectral_norm
from exactnn.numbers.structured import Structured, placed
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.caching import cached_property

MAX_ROWS = 2**22  # in one stage; the error bounds assume it
_MAX_COPIED = 2**22  # weights repeated for the further breakpoints of one node

Line = tuple[Fraction, Fraction]  # slope and offset
_NOTHING, _SAME = (Fraction(0), Fraction(0)), (Fraction(1), Fraction(0))


@dataclass(frozen=True)
class Rule:
    """A row's output as a function of its value: lines[sign + 1]. Rows that are not tested count as zero."""

    lines: tuple[Line, Line, Line]
    tested: bool

    @cached_property
    def jumps(self) -> bool:
        return len({offset for _, offset in self.lines}) > 1

    @cached_property
    def marks(self) -> tuple[bool, ...]:
        """Whether it passes something on, for each side; and whether it is tested."""
        return *map(any, self.lines), self.tested

    @cached_property
    def floats(self) -> list[list[float]]:
        """The nearest doubles, or NaN as for a weight that is too small."""
        return [[np.nan if 0 < abs(n) < SMALLEST else nearest_float(n) for n in line] for line in self.lines]


CARRIED = Rule((_SAME, _SAME, _SAME), False)
COMPARISON = Rule((_NOTHING, _NOTHING, _NOTHING), True)
CANDIDATE = Rule((_NOTHING, _NOTHING, _SAME), False)  # its side is 1 if it wins


@dataclass(frozen=True, eq=False)
class Stage:
    """Rows: bias + weights · (the outputs of the stage before, or of its first rows)."""

    weights: Matrix
    bias: Matrix
    rules: tuple[Rule, ...]
    rule_of: Indices
    groups: tuple[tuple[int, int], ...] = ()  # (first row, candidates) of each maximum
    readout: dict[str, Matrix] = field(default_factory=dict)  # each node's values from the rows' outputs

    @classmethod
    def carrying(cls, weights: Matrix, bias: Matrix) -> Stage:
        return cls(weights, bias, (CARRIED,), np.zeros(weights.shape[0], np.int64))

    @property
    def width(self) -> int:
        return self.weights.shape[0]

    @cached_property
    def marks(self) -> Array:
        """[mark, row]: the `marks` of its rule, and then whether it belongs to a maximum."""
        marks = np.zeros((5, self.width), bool)
        marks[:4] = np.array([rule.marks for rule in self.rules]).take(self.rule_of, axis=0).T
        if self.groups:
            marks[4, self.comparisons] = True
        return marks

    @cached_property
    def is_candidate(self) -> Array:
        """Per row. To choose the winner of a maximum is a decision without a wall."""
        return np.array([rule == CANDIDATE for rule in self.rules])[self.rule_of]

    @cached_property
    def comparisons(self) -> Indices:
        """Three rows of numbers: each comparison, and the earlier and the later candidate that it compares."""
        firsts, sizes = np.array(self.groups, np.int64).reshape(-1, 2).T
        later = ranges(firsts, sizes)
        starts = firsts.repeat(sizes)
        rows = ranges(firsts + sizes, sizes * (sizes - 1) // 2)
        return np.array([rows, ranges(starts, later - starts), later.repeat(later - starts)])

    @cached_property
    def float_rules(self) -> Floats:
        """[rule, side + 1] = (slope, offset)."""
        return np.array([rule.floats for rule in self.rules])

    @cached_property
    def float_lines(self) -> Floats:
        """The same with a third number: 0 if the line is 0 or ±z, which doubles follow exactly, and otherwise 1."""
        is_rounded = [
            [slope not in (-1, 0, 1) or offset != 0 for slope, offset in r.lines] for r in self.rules
        ]
        return np.dstack([self.float_rules, is_rounded])

    @cached_property
    def doubled(self) -> tuple[DoubledMatrix, Doubled]:
        """The weights and the bias."""
        return DoubledMatrix(self.weights), Doubled.nearest(self.bias.to_exact()[:, 0])

    @cached_property
    def spectral_norm(self) -> float:
        """At least that of the weights."""
        return spectral_norm(self.weights, squarings=2)

    @cached_property
    def float_bias(self) -> Floats:
        return self.bias.to_floats()[:, 0]

    @cached_property
    def integer_weights(self) -> IntegerMatrix:
        return IntegerMatrix(self.weights.written)

    @cached_property
    def denominator(self) -> int:
        """A common one of the weights, for which no convolution is written out."""
        if isinstance(self.weights, Structured):
            return self.weights.exact_times(np.zeros((1, self.weights.shape[1]), object))[1]
        return self.integer_weights.denominator

    @cached_property
    def integer_bias(self) -> IntegerMatrix:
        return IntegerMatrix(self.bias)

    @cached_property
    def integer_rules(self) -> IntegerMatrix:
        """Row 3 · rule + side + 1 is (slope, offset)."""
        return _rule_table(self.rules)


@lru_cache(maxsize=256)
def _rule_table(rules: tuple[Rule, ...]) -> IntegerMatrix:
    return IntegerMatrix(Matrix.of([line for rule in rules for line in rule.lines]))


_lowered: WeakKeyDictionary[Network, tuple[Stage, ...]] = WeakKeyDictionary()


def lower(network: Network) -> tuple[Stage, ...]:
    """The stages of a piecewise-linear network. The rows of the last are its outputs."""
    if network not in _lowered:
        network.require_piecewise_linear()
        _lowered[network] = _stages(network)
    return _lowered[network]


def _stages(network: Network) -> tuple[Stage, ...]:
    by_level, last_use = defaultdict[int, list[Node]](list), defaultdict[str, int](int)
    for node in network.nodes:
        by_level[network.levels[node.name]].append(node)
        for parent in node.weights:
            last_use[parent] = max(last_use[parent], network.levels[node.name])
    stages, readout = [], {INPUT: Matrix.identity(network.inputs)}
    for level in sorted(by_level):
        blocks = [_block(node, readout) for node in by_level[level]]
        blocks += [_carried(name, values) for name, values in readout.items() if last_use[name] > level]
        stages.append(joined(blocks))
        readout = stages[-1].readout
    return tuple(stages)


def first_units(stages: Iterable[Stage]) -> Indices:
    """Units are numbered through all stages: the first of each, and then the number of all."""
    return np.array([*accumulate((stage.width for stage in stages), initial=0)])


def written_size(stages: Iterable[Stage]) -> int:
    """About how many entries it takes to write out their convolutions."""
    return sum(stage.weights.cost for stage in stages if isinstance(stage.weights, Structured))


def joined(blocks: list[Stage]) -> Stage:
    """Stages over the same inputs, one above the other."""
    if len(blocks) == 1:
        return blocks[0]
    *tops, width = first_units(blocks).tolist()
    _check_width(width)
    numbers = {rule: n for n, rule in enumerate(dict.fromkeys(r for block in blocks for r in block.rules))}
    stacked = list(zip(tops, blocks))
    return Stage(
        placed((width, blocks[0].weights.shape[1]), [(top, 0, block.weights) for top, block in stacked]),
        Matrix.assemble((width, 1), [(top, 0, block.bias) for top, block in stacked]),
        tuple(numbers),
        np.concatenate([np.array([numbers[rule] for rule in b.rules])[b.rule_of] for b in blocks]),
        tuple((top + first, size) for top, block in stacked for first, size in block.groups),
        {
            name: Matrix((values.shape[0], width), values.rows, values.columns + top, values.values)
            for top, block in stacked
            for name, values in block.readout.items()
        },
    )


def _carried(name: str, values: Matrix) -> Stage:
    stage = Stage.carrying(values, Matrix.zeros(values.shape[0], 1))
    stage.readout[name] = Matrix.identity(stage.width)
    return stage


def _block(node: Node, readout: dict[str, Matrix]) -> Stage:
    parts = [_reading(weights, readout[parent]) for parent, weights in node.weights.items()]
    weights = placed(parts[0].shape, [(0, 0, part) for part in parts])
    if isinstance(node.operation, Activation):
        return _activation_block(node, node.operation, weights)
    if isinstance(node.operation, Maximum):
        return _maximum_block(node, node.operation, weights)
    return Stage.carrying(weights, node.bias)


def _reading(weights: Matrix, readout: Matrix) -> Matrix:
    """weights @ readout. Most nodes are a run of rows of their stage, and then the columns only move."""
    if readout.is_identity:
        return weights
    if isinstance(weights, Structured):
        return weights @ readout
    count, first = readout.shape[0], int(readout.columns[0]) if readout.nonzeros else 0
    if Matrix((count, count), readout.rows, readout.columns - first, readout.values).is_identity:
        return Matrix(
            (weights.shape[0], readout.shape[1]), weights.rows, weights.columns + first, weights.values
        )
    return weights @ readout


def _activation_block(node: Node, activation: Activation, weights: Matrix) -> Stage:
    functions = [_rows_of(function) for function in activation.functions]
    if len(functions) == len(functions[0]) == 1 and not functions[0][0][1]:
        _check_width(node.size)
        rule_of, readout = np.zeros(node.size, np.int64), {node.name: Matrix.identity(node.size)}
        return Stage(weights, node.bias, (functions[0][0][0],), rule_of, (), readout)
    rules, shifts = zip(*(row for rows in functions for row in rows))
    counts = np.array([len(rows) for rows in functions])
    function_of = np.arange(node.size) % len(functions)
    rule_of = ranges((np.cumsum(counts) - counts)[function_of], counts[function_of])
    _check_width(len(rule_of))
    copies = Matrix.identity(node.size)
    if len(rule_of) > node.size:
        lengths = 1 if isinstance(weights, Structured) else np.diff(weights.row_starts)
        if (lengths * (counts[function_of] - 1)).sum() > _MAX_COPIED:
            raise LimitError(
                f"Node {node.name!r} has {len(rule_of):,} breakpoints, too many for its inputs; "
                "of a quantised model, analyse a copy with only its weights quantised."
            )
        copies = Matrix.selection(np.repeat(np.arange(node.size), counts[function_of]), node.size)
    bias = copies @ node.bias
    if any(shifts):
        bias -= Matrix.selection(rule_of, len(rules)) @ Matrix.column(shifts)
    return Stage(copies @ weights, bias, rules, rule_of, (), {node.name: copies.T})


@lru_cache(maxsize=256)
def _rows_of(function: Piecewise) -> list[tuple[Rule, Fraction]]:
    """For each breakpoint b, a rule in z − b. The first gives the two leftmost pieces, the others corrections."""
    lines = [line for piece in function.pieces if (line := piece.line)]
    if not function.breakpoints:
        return [(Rule((lines[0], lines[0], lines[0]), False), Fraction(0))]
    rows: list[tuple[Rule, Fraction]] = []
    for index, (point, value) in enumerate(function.knots):
        left, right = ((slope, slope * point + intercept) for slope, intercept in lines[index : index + 2])
        sides = (left, (left[0], value), right)
        slope, offset = left if rows else _NOTHING
        negative, at_zero, positive = ((side[0] - slope, side[1] - offset) for side in sides)
        rows.append((Rule((negative, at_zero, positive), True), point))
    return rows


def _maximum_block(node: Node, maximum: Maximum, weights: Matrix) -> Stage:
    sizes = np.array(maximum.sizes)
    lengths = sizes * (sizes + 1) // 2
    _check_width(width := int(lengths.sum()))
    firsts, arguments = np.cumsum(lengths) - lengths, np.arange(weights.shape[0])
    candidates, starts = ranges(firsts, sizes), (np.cumsum(sizes) - sizes).repeat(sizes)
    compares = ranges(firsts + sizes, lengths - sizes)
    rows = Matrix.sparse(
        (width, len(arguments)),
        np.concatenate([candidates, compares, compares]),
        np.concatenate([arguments, ranges(starts, arguments - starts), arguments.repeat(arguments - starts)]),
        np.where(np.arange(width + len(compares)) < width, 1.0, -1.0),
    )
    rule_of = np.ones(width, np.int64)
    rule_of[candidates] = np.where(sizes > 1, 0, 2).repeat(sizes)
    readout = {
        node.name: Matrix.sparse((node.size, width), np.arange(node.size).repeat(sizes), candidates, 1.0)
    }
    groups = tuple(zip(firsts[sizes > 1].tolist(), sizes[sizes > 1].tolist()))
    return Stage(rows @ weights, rows @ node.bias, (CANDIDATE, COMPARISON, CARRIED), rule_of, groups, readout)


def _check_width(rows: int) -> None:
    if rows > MAX_ROWS:
        raise LimitError(
            f"A layer has more than {MAX_ROWS:,} walls (a maximum of k values has k(k + 1)/2); use a smaller one."
        )
