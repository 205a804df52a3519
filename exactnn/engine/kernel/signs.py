"""The signs of a layer's rows at vertices: from balls, then from proofs of zero, or left undecided."""

import numpy as np

from exactnn.engine.kernel.bits import Word, bit, lowest
from exactnn.engine.kernel.decorators import compiled, inlined
from exactnn.engine.kernel.state import (
    COUNT,
    EVALUATED,
    FIRST,
    FIRST_PARENT,
    FIRST_WORD,
    LAYER,
    REFINED,
    SECOND_PARENT,
    SLOTS,
    START,
    STRIDE,
    WORDS,
    ModularTables,
    Program,
    Scratch,
    Stack,
)
from exactnn.engine.kernel.vectors import at, certain_signs
from exactnn.engine.kernel.vertices import form_of, refine, value_at
from exactnn.engine.kernel.zeros import height, integer_bits, is_at_origin, is_tie, vanishes_modulo
from exactnn.numbers.floats import Array

NOT_KNOWN = 2


@inlined
def sign_layer(program: Program, modular: ModularTables, stack: Stack, scratch: Scratch, cell: Array) -> None:
    """Test every row of the cell's layer at its vertices.

    In a continuous network a vertex keeps the signs that it got in a neighbouring cell.
    """
    layer = at(cell[LAYER])
    stride, first_word = program.layers[layer, STRIDE], program.layers[layer, FIRST_WORD]
    for member in range(cell[START], cell[START] + cell[COUNT]):
        vertex = stack.members[at(member)]
        if program.continuous and stack.facts[at(vertex), EVALUATED] >= cell[LAYER]:
            continue
        stack.facts[at(vertex), EVALUATED] = cell[LAYER]
        for word in range(program.layers[layer, WORDS]):
            rows = program.tested[at(first_word + word)]
            start, length = stack.maps[layer] + 64 * word, min(64, stride - 64 * word) if rows else 0
            positive, negative = certain_signs(stack.arena, start, stride, length, stack.points[at(vertex)])
            _store(
                program, modular, stack, scratch, cell, vertex, word, rows, positive & rows, negative & rows
            )


@inlined
def sign_rows(
    program: Program,
    modular: ModularTables,
    stack: Stack,
    scratch: Scratch,
    cell: Array,
    vertex: int,
    word: int,
    rows: Word,
) -> None:
    """Test these rows of one word at a new vertex; the word's other rows count as zero there.

    The vertex lies strictly between its parents, so only a row that has both signs on them needs arithmetic.
    """
    layer, first, second = (
        at(cell[LAYER]),
        stack.facts[at(vertex), FIRST_PARENT],
        stack.facts[at(vertex), SECOND_PARENT],
    )
    column = 2 * (program.layers[layer, FIRST_WORD] + word)
    positive = stack.signs[at(first), at(column)] | stack.signs[at(second), at(column)]
    negative = stack.signs[at(first), at(column + 1)] | stack.signs[at(second), at(column + 1)]
    start, stride = stack.maps[layer] + 64 * word, program.layers[layer, STRIDE]
    rest = mixed = rows & positive & negative
    positive, negative = positive & rows & ~mixed, negative & rows & ~mixed
    while rest:
        row = lowest(rest)
        rest &= rest - 1
        value, error = value_at(stack, start + row, stride, vertex)
        positive |= Word(value > error) << row
        negative |= Word(-value > error) << row
    _store(program, modular, stack, scratch, cell, vertex, word, mixed, positive, negative)


@inlined
def _store(
    program: Program,
    modular: ModularTables,
    stack: Stack,
    scratch: Scratch,
    cell: Array,
    vertex: int,
    word: int,
    rows: Word,
    positive: Word,
    negative: Word,
) -> None:
    """Record the signs, after a closer look at those of `rows` that have none."""
    close = rows & ~(positive | negative)
    while close:
        row = lowest(close)
        close &= close - 1
        unit = program.layers[cell[LAYER], FIRST] + 64 * word + row
        sign = _close_sign(program, modular, stack, scratch, unit, vertex, cell[SLOTS])
        positive |= Word(sign > 0) << row
        negative |= Word(sign < 0 or sign == NOT_KNOWN) << row
    column = 2 * (program.layers[at(cell[LAYER]), FIRST_WORD] + word)
    stack.signs[at(vertex), at(column)] = positive
    stack.signs[at(vertex), at(column + 1)] = negative


@compiled
def sign_again(
    program: Program,
    modular: ModularTables,
    stack: Stack,
    scratch: Scratch,
    cell: Array,
    row: int,
    vertices: Array,
) -> bool:
    """Try a row's undecided signs with the tables that the driver has made since. False if one is left."""
    layer = program.layers[cell[LAYER]]
    column = 2 * (layer[FIRST_WORD] + (row >> 6))
    for vertex in vertices:
        sign = _close_sign(program, modular, stack, scratch, layer[FIRST] + row, vertex, cell[SLOTS])
        if sign == NOT_KNOWN:
            return False
        stack.signs[vertex, column] ^= bit(row) * (sign <= 0)
        stack.signs[vertex, column + 1] ^= bit(row) * (sign >= 0)
    return True


@compiled
def _close_sign(
    program: Program,
    modular: ModularTables,
    stack: Stack,
    scratch: Scratch,
    unit: int,
    vertex: int,
    slots: int,
) -> int:
    """The sign of a value whose ball held zero, or NOT_KNOWN."""
    # The first slots are the coordinates: the form vanishes where all of its own do.
    if unit < len(program.supports) and not program.supports[unit] & ~stack.tight[vertex, 0]:
        return 0
    if (
        is_tie(program, stack, scratch, unit, vertex, slots)
        or is_at_origin(program, stack, scratch, unit, vertex, slots)
        or height(program, modular, stack, unit) < -1
    ):
        return 0
    form, stride = form_of(program, stack, unit)
    scale = integer_bits(program, modular, stack, scratch, unit, vertex, slots)
    while True:
        value, error = value_at(stack, form, stride, vertex)
        if abs(value) > error:
            return 1 if value > 0 else -1
        bits = np.log2(abs(value) + error) + scale
        if bits < 0:
            return 0
        if stack.facts[vertex, REFINED]:
            return 0 if vanishes_modulo(program, modular, stack, unit, vertex, bits) else NOT_KNOWN
        refine(program, stack, scratch, vertex, slots)


@inlined
def sign_of(signs: Array, first_word: int, row: int) -> int:
    """A row's sign in a pair of sets; NOT_KNOWN if it is in both."""
    column = 2 * (first_word + (row >> 6))
    positive, negative = int(signs[at(column)] & bit(row) != 0), int(signs[at(column + 1)] & bit(row) != 0)
    return positive - negative + NOT_KNOWN * positive * negative
