"""Plateaus: where all units of one layer give 0, the outputs are always the same.

Trained networks often have their extrema there, on a great many cells that no bound can tell apart.
Only the place with the greatest tilt matters, so a cell whose vertices all fall behind is pruned.
"""

import numpy as np

from exactnn.engine.kernel.marks import inlined
from exactnn.engine.kernel.state import (
    COUNT,
    FIRST,
    LAYER,
    SILENT,
    START,
    WORDS,
    Array,
    Goals,
    Program,
    Relaxation,
    Stack,
)


@inlined
def plateau_lead(
    program: Program, stack: Stack, goals: Goals, zonotope: Relaxation, cell: Array, opens: Array, usual: int
) -> int:
    """The member to follow first: on a plateau that of greatest tilt, or −1 if it is beaten; else the usual."""
    layer = zonotope.facts[SILENT]
    if (
        layer < 0
        and cell[LAYER] == program.last - 1
        and _is_empty(opens[: program.layers[cell[LAYER], WORDS]])
    ):
        layer = _silent_layer(program, stack.sides)
    if layer < 0:
        return usual
    lead, reached, possible = 0, -np.inf, -np.inf
    for member in range(cell[COUNT]):
        point, tilt = stack.points[stack.members[cell[START] + member]], 0.0
        for k in range(len(goals.tilts)):
            tilt += goals.tilts[k] * zonotope.vertices[member, k]
        error = 4 * len(goals.tilts) * point[-1] / point[0] ** 2
        lead = member if tilt - error > reached else lead
        reached, possible = max(reached, tilt - error), max(possible, tilt + error)
    goals.plateaus[layer] = max(goals.plateaus[layer], reached)
    return lead if possible >= goals.plateaus[layer] else -1


@inlined
def _silent_layer(program: Program, sides: Array) -> int:
    """Among the layers of a finished cell."""
    for layer in range(program.last - 1, 1, -1):
        silent = True
        for unit in range(program.layers[layer, FIRST], program.layers[layer + 1, FIRST]):
            silent &= program.rules[program.rule_of[unit], sides[unit] + 1, 0] == 0
        if silent:
            return layer
    return -1


@inlined
def _is_empty(words: Array) -> bool:
    empty = True
    for word in words:
        empty &= word == 0
    return empty
