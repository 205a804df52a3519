"""Packs what is left of a network on a cell, once its stable units are settled, into a small program.

The first layer holds the cell's walls. Each further one has the open rows of a stage, and then as its *tail* the
partial sums of all later rows. The last layer is the outputs, or a single row of no use.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exactnn.engine.kernel.state import (
    FIRST,
    FIRST_GROUP,
    FIRST_WORD,
    STRIDE,
    TAIL,
    TARGETS,
    TESTS,
    WIDTH,
    WORDS,
    ZERO,
    Program,
)
from exactnn.engine.lowering.packing import aligned_zeros, stride, to_words
from exactnn.engine.lowering.settling import Cell, Remainder, Settling
from exactnn.engine.lowering.stages import CARRIED, Stage
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Floats, Indices


class Restriction(NamedTuple):
    program: Program
    sums: Floats  # with which the layer after the walls begins: [coordinate or error, row]
    required: Array  # per unit of the plan


def packed(
    stages: Sequence[Stage],
    whole: Program,
    cell: Cell,
    settling: Settling,
    remainders: Sequence[Remainder],
    outputs: Remainder | None,
) -> Restriction:
    """`whole` is the plan's program, for its numbering."""
    size, slots = cell.points.shape[1] - 1, len(cell.walls)
    end = outputs or Remainder(0, np.zeros(1, np.int64), np.zeros((size, 1)), np.zeros(1), np.full(1, -1))
    parts = [*remainders, end]
    terms, layers = _joined_terms(parts), _layer_table(slots, [len(part.rows) for part in parts])
    names, marks = np.full(layers[-1, FIRST], -1), np.zeros((5, 64 * layers[-1, FIRST_WORD]), bool)
    names[:slots], groups = cell.walls, [np.zeros((0, 2), np.int64)]
    for layer, part in zip(layers[1:], remainders):
        own = stages[part.stage].marks[:, part.rows]
        names[layer[FIRST] :][: len(part.rows)] = whole.layers[part.stage, FIRST] + part.rows
        marks[:, 64 * layer[FIRST_WORD] :][:, : len(part.rows)] = own
        groups.append(_groups(part.symbols, own[4] & ~own[3]))
    layers[2:-1, FIRST_GROUP] = np.cumsum([len(own) for own in groups[1:]])
    layers[-1, FIRST_GROUP] = layers[-2, FIRST_GROUP]
    rule_of, words = np.where(names >= 0, whole.rule_of[names], -1), to_words(marks.ravel()).reshape(5, -1)
    rule_of[:slots] = -1
    starts, weights = _weights(layers, terms, remainders)
    program = whole._replace(
        layers=layers,
        layer_of=np.arange(len(layers) - 1).repeat(layers[:-1, WIDTH]),
        starts=starts,
        weights=weights,
        biases=np.zeros(len(names)),
        rule_of=rule_of % (len(whole.rules) + 1),
        rules=np.concatenate([whole.rules, [CARRIED.floats]]),
        tested=words[3],
        grouped=words[4],
        passing=words[:3].T.copy(),
        groups=np.concatenate(groups),
        supports=np.zeros(0, np.int64),
        linear=(0, 0),
        ties=_ties(whole.ties, names, slots, settling.is_silent),
        names=names,
        settled=settling.sides,
        last=len(parts),
    )
    errors = np.concatenate([part.errors for part in parts])
    return Restriction(program, np.vstack([terms[:size], errors]), settling.required)


def _joined_terms(parts: Sequence[Remainder]) -> Floats:
    """[symbol, row], with a last line of zeros for the rows that add to no symbol."""
    symbols = max(max(len(part.terms), part.symbols.max() + 1) for part in parts)
    terms, first = np.zeros((symbols + 1, sum(len(part.rows) for part in parts))), 0
    for part in parts:
        terms[: len(part.terms), first : first + len(part.rows)] = part.terms
        first += len(part.rows)
    return terms


def _layer_table(slots: int, counts: list[int]) -> Array:
    """For layers with so many rows of their own."""
    layers = np.zeros((len(counts) + 2, TAIL + 1), np.int64)
    widths = np.array([slots, *np.cumsum(counts[::-1])[::-1], 0])
    layers[:, WIDTH], layers[:, STRIDE], layers[:, WORDS] = widths, [*map(stride, widths)], -(-widths // 64)
    layers[1:, FIRST], layers[1:, FIRST_WORD] = np.cumsum(widths[:-1]), np.cumsum(layers[:-1, WORDS])
    layers[:, TARGETS], layers[1:-2, TESTS], layers[1:-1, TAIL] = -1, 1, widths[2:]
    return layers


def _groups(symbols: Indices, is_candidate: Array) -> Indices:
    candidates = np.flatnonzero(is_candidate)
    firsts = np.flatnonzero(np.diff(symbols[candidates], prepend=-1))
    return np.column_stack([candidates[firsts], np.diff(firsts, append=len(candidates))])


def _weights(layers: Array, terms: Floats, remainders: Sequence[Remainder]) -> tuple[Indices, Floats]:
    """Dense, from each open row to all later ones."""
    lengths = np.zeros(layers[-1, FIRST], np.int64)
    for number, part in enumerate(remainders, 1):
        lengths[layers[number, FIRST] :][: len(part.rows)] = layers[number + 1, STRIDE]
    starts = np.append(0, np.cumsum(lengths))
    weights = aligned_zeros(starts[-1])
    for number, part in enumerate(remainders, 1):
        (first, stop), tail = layers[number : number + 2, FIRST], layers[number, TAIL]
        own = weights[starts[first] : starts[stop]].reshape(len(part.rows), -1)
        own[:, :tail] = terms[part.symbols, -tail:]
    return starts, weights


def _ties(ties: Indices, names: Indices, slots: int, is_silent: Array) -> Indices:
    """With the new numbers of the open rows, ZERO for settled units that give 0, and fresh names for the others."""
    if not len(ties):
        return ties
    values = np.where(is_silent, ZERO, ZERO - 1 - len(ties) - np.arange(len(ties)))
    own = slots + np.flatnonzero(names[slots:] >= 0)
    values[names[own]] = own
    old = ties[names]
    return np.where(old >= 0, values[np.maximum(old, 0)], old)
