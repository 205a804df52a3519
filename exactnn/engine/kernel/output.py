"""Hands finished cells to the driver."""

from exactnn.engine.kernel.decorators import compiled, inlined
from exactnn.engine.kernel.state import (
    CELLS_OUT,
    COUNT,
    FIRST,
    GAUGE,
    LAYER,
    SHAPES,
    SLOTS,
    START,
    VERTICES_OUT,
    Output,
    Program,
    Scratch,
    Stack,
)
from exactnn.engine.kernel.vectors import at
from exactnn.engine.kernel.vertices import FINE_RADIUS, refine_members
from exactnn.numbers.floats import Array


@compiled
def emit(program: Program, stack: Stack, scratch: Scratch, cell: Array, output: Output) -> bool:
    """Copy the cell out. False if there is no room."""
    index, vertices, shapes = output.filled[CELLS_OUT], output.filled[VERTICES_OUT], output.detail == SHAPES
    if index == len(output.maps) or (shapes and vertices + cell[COUNT] > len(output.points)):
        return False
    _copy(stack.arena[stack.maps[cell[LAYER]] :], output.maps[index])
    _write_sides(program, stack.sides, output.sides[index])
    output.filled[CELLS_OUT] += 1
    if shapes:
        refine_members(program, stack, scratch, cell, FINE_RADIUS)
        for slot in range(output.paths.shape[1]):
            output.paths[index, slot] = named(program, stack.path[slot]) if slot < cell[SLOTS] else 0
        for member in range(cell[COUNT]):
            vertex, place = at(stack.members[cell[START] + member]), at(vertices + member)
            _copy(stack.points[vertex], output.points[place])
            _copy(stack.tight[vertex], output.tight[place])
            output.gauges[place] = stack.facts[vertex, GAUGE]
        output.ends[index] = output.filled[VERTICES_OUT] = vertices + cell[COUNT]
    return True


@inlined
def named(program: Program, decision: int) -> int:
    """The decision ±(unit + 1) with the unit's number in the plan."""
    unit = program.names[at(abs(decision) - 1)]
    return unit + 1 if decision > 0 else -unit - 1


@inlined
def _write_sides(program: Program, sides: Array, target: Array) -> None:
    if not len(program.settled):
        _copy(sides, target)
        return
    _copy(program.settled, target)
    for unit in range(program.layers[1, FIRST], len(sides)):
        if program.names[unit] >= 0:
            target[at(program.names[unit])] = sides[unit]


@compiled
def _copy(source: Array, target: Array) -> None:
    for index in range(len(target)):
        target[index] = source[index]
