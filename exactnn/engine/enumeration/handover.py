"""Moves the top cell of a walk from one program to a restriction of it, and back when the cell is done.

The cell keeps its frame, its vertices and its slots. Its walls become the rows of the restriction's first layer.
"""

import numpy as np

from exactnn.engine.enumeration import memory
from exactnn.engine.kernel import state
from exactnn.engine.kernel.state import (
    BOTTOM,
    COUNT,
    EVALUATED,
    FIRST,
    FIRST_WORD,
    LAYER,
    SLOTS,
    START,
    STRIDE,
    SUM,
    TOP,
    WIDTH,
    WORDS,
    Program,
    Stack,
)
from exactnn.engine.lowering.packing import from_words
from exactnn.engine.lowering.restriction import Restriction
from exactnn.engine.lowering.settling import OPEN, Cell
from exactnn.numbers.floats import Array


def plan_sides(program: Program, sides: Array) -> Array:
    """The sides of all the plan's units, from those of the program's."""
    if not len(program.settled):
        return sides
    first, known = program.layers[1, FIRST], program.settled.copy()
    own = first + np.flatnonzero(program.names[first:] >= 0)
    known[program.names[own]] = sides[own]
    return known


def top_cell(program: Program, stack: Stack, required: Array) -> Cell:
    top = stack.registers[TOP]
    frame, layer = stack.frames[top], program.layers[stack.frames[top, LAYER]]
    is_open = from_words(stack.opens[top])[: layer[WIDTH]]
    own = stack.sides.copy()
    own[layer[FIRST] :][: layer[WIDTH]][is_open] = own[layer[FIRST] + layer[WIDTH] :] = OPEN
    walls = np.abs(stack.path[: frame[SLOTS]]) - 1
    points = stack.points[stack.members[frame[START] : frame[START] + frame[COUNT]]]
    return Cell(points, program.names[walls], plan_sides(program, own), required, int(is_open.sum()))


class Handover:
    """What a restriction overwrites, and the frames that wait need again."""

    def __init__(self, program: Program, stack: Stack) -> None:
        frame = stack.frames[stack.registers[TOP]]
        self._program, self._stack, self._bottom = program, stack, int(stack.registers[BOTTOM])
        self._walls = np.abs(stack.path[: frame[SLOTS]]) - 1
        self._vertices = stack.members[frame[START] : frame[START] + frame[COUNT]].copy()
        self._signs, self._evaluated = stack.signs[self._vertices], stack.facts[self._vertices, EVALUATED]

    def to(self, restriction: Restriction) -> tuple[Program, Stack]:
        program, forms = restriction.program, self._wall_forms()
        stack, (slots, lines) = self._stack_for(restriction), forms.shape
        top = stack.registers[BOTTOM] = stack.registers[TOP]
        start = stack.maps[0] = stack.frames[top, SUM]
        middle, stop = start + lines * np.cumsum(program.layers[:2, STRIDE])
        while stop > len(stack.arena):
            stack = memory.grown(stack, state.NO_ARENA)
        stack.arena[start:stop] = 0
        stack.arena[start:middle].reshape(lines, -1)[:, :slots] = forms.T
        stack.arena[middle:stop].reshape(lines, -1)[:-1, : restriction.sums.shape[1]] = restriction.sums
        stack.frames[top, LAYER], stack.frames[top, SUM], stack.opens[top] = 0, middle, 0
        stack.path[:slots] = np.sign(stack.path[:slots]) * np.arange(1, slots + 1)
        stack.facts[self._vertices, EVALUATED] = 0
        return program, stack

    def back(self, stack: Stack) -> tuple[Program, Stack]:
        slots, old = len(self._walls), self._stack
        stack.path[:slots] = np.sign(stack.path[:slots]) * (self._walls + 1)
        stack.signs[self._vertices, : self._signs.shape[1]] = self._signs
        stack.facts[self._vertices, EVALUATED], stack.registers[BOTTOM] = self._evaluated, self._bottom
        return self._program, stack._replace(
            sides=old.sides, required=old.required, maps=old.maps, few_open=old.few_open
        )

    def _wall_forms(self) -> Array:
        """[slot, line of a map]."""
        program, stack = self._program, self._stack
        layers = program.layer_of[self._walls]
        starts = stack.maps[layers] + self._walls - program.layers[layers, FIRST]
        lines = np.arange(stack.points.shape[1] + 1)
        return stack.arena[starts[:, None] + program.layers[layers, STRIDE, None] * lines]

    def _stack_for(self, restriction: Restriction) -> Stack:
        program, layers = restriction.program, restriction.program.layers
        return self._stack._replace(
            opens=memory.padded(self._stack.opens, layers[:, WORDS].max()),
            signs=memory.padded(self._stack.signs, 2 * layers[-1, FIRST_WORD]),
            sides=np.zeros(len(program.names), np.int8),
            required=memory.required_rows(program, restriction.required),
            maps=np.zeros(len(layers), np.int64),
            few_open=np.zeros((len(layers), 2), np.int64),
        )
