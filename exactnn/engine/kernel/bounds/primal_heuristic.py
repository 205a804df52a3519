"""Tries the most promising point of a cell in plain floats. A find is only a hint, which the driver confirms."""

import numpy as np

from exactnn.engine.kernel.bits import bit
from exactnn.engine.kernel.decorators import compiled, inlined
from exactnn.engine.kernel.maps import add_weighted, enqueue
from exactnn.engine.kernel.max_units import group_range, is_open
from exactnn.engine.kernel.state import (
    COUNT,
    FIRST,
    FIRST_WORD,
    LAYER,
    STRIDE,
    SUM,
    TAIL,
    WIDTH,
    Goals,
    Program,
    Scratch,
    Stack,
    Zonotope,
)
from exactnn.engine.kernel.vectors import at
from exactnn.numbers.floats import Array

_INWARDS = 2.0**-12  # the share of the way to the centre, so that the point is inside in spite of rounding


@compiled
def try_point(
    program: Program,
    stack: Stack,
    scratch: Scratch,
    goals: Goals,
    zonotope: Zonotope,
    cell: Array,
    opens: Array,
    vertex: int,
    goal: int,
) -> None:
    """Keep the point in goals.finds if it passes the goal by more than any before. Overwrites the tables."""
    point, values, following = goals.finds[1], zonotope.tables[0], zonotope.tables[1]
    _near_vertex(zonotope.vertices[: cell[COUNT]], vertex, point)
    _evaluate(stack.arena[stack.maps[cell[LAYER]] :], program.layers[cell[LAYER], STRIDE], point, values)
    for layer in range(cell[LAYER], program.last):
        is_own, first = layer == cell[LAYER], program.layers[layer + 1, FIRST]
        if is_own:
            _evaluate(stack.arena[cell[SUM] :], program.layers[layer + 1, STRIDE], point, following)
        tail = program.layers[layer, TAIL]
        for row in range(0 if is_own else program.layers[layer + 1, WIDTH]):
            following[row] = (
                values[program.layers[layer, WIDTH] - tail + row] if tail else program.biases[at(first + row)]
            )
        queued = _queue_outputs(program, scratch, layer, values, opens, is_own)
        add_weighted(program, scratch, layer, following, 1, 0, queued, False)
        values, following = following, values
    lead = np.inf
    for row in goals.rows[goals.starts[goal] : goals.starts[goal + 1]]:
        lead = min(lead, values[row])
    if lead > goals.finds[0, 0]:
        for k in range(len(point)):
            goals.finds[0, k] = point[k] if k else lead


@inlined
def _near_vertex(vertices: Array, vertex: int, point: Array) -> None:
    for k in range(len(point)):
        total = 0.0
        for other in range(len(vertices)):
            total += vertices[other, k]
        point[k] = vertices[vertex, k] + _INWARDS * (total / len(vertices) - vertices[vertex, k])


@inlined
def _evaluate(table: Array, stride: int, point: Array, values: Array) -> None:
    for row in range(stride):
        values[row] = 0.0
    for k in range(len(point)):
        for row in range(stride):
            values[row] += point[k] * table[at(k * stride + row)]


@inlined
def _queue_outputs(
    program: Program, scratch: Scratch, layer: int, values: Array, opens: Array, is_own: bool
) -> int:
    queued, groups, (first, last) = 0, program.groups, group_range(program, layer)
    for row in range(program.layers[layer, WIDTH] - program.layers[layer, TAIL]):
        word = at(program.layers[layer, FIRST_WORD] + (row >> 6))
        passes = (values[row] > 0 or not program.tested[word] & bit(row)) and not program.grouped[word] & bit(
            row
        )
        if passes and (not is_own or is_open(opens, row)):
            scratch.rows[at(queued)], queued = row, queued + 1
    for group in range(first, last):
        winner, stop = groups[group, 0], groups[group, 0] + groups[group, 1]
        if not is_own or is_open(opens, stop):
            for row in range(winner + 1, stop):
                winner = row if values[row] > values[winner] else winner
            scratch.rows[at(queued)], queued = winner, queued + 1
    for index in range(queued):
        enqueue(program, scratch, program.layers[layer, FIRST] + scratch.rows[index], index)
        scratch.shares[0, index] = values[at(scratch.rows[index])]
    return queued
