"""Prunes a cell in which no goal can be met, and says where to look in the others.

A goal is a set of output rows that must all reach its threshold. It is out of reach if some weighted sum of
those rows stays below, with a margin that leaves room for a checker's different rounding.
"""

import numpy as np

from exactnn.engine.kernel.bounds.dead_layers import dead_layer_lead
from exactnn.engine.kernel.bounds.dual_weights import best_dual_weights
from exactnn.engine.kernel.bounds.error_bounds import VALUES, error_bound, load_forms, note_attempt
from exactnn.engine.kernel.bounds.primal_heuristic import try_point
from exactnn.engine.kernel.bounds.zonotope import HIGH, MAGNITUDE, SLACK, relax
from exactnn.engine.kernel.decorators import compiled, inlined
from exactnn.engine.kernel.maps import coordinates
from exactnn.engine.kernel.output import named
from exactnn.engine.kernel.state import (
    CELLS,
    CERTIFY,
    COUNT,
    LAYER,
    LOGGED,
    MAXIMISE,
    ORIGINS,
    SLOTS,
    START,
    STRIDE,
    TOP,
    Goals,
    Program,
    Scratch,
    Stack,
    Target,
    Zonotope,
)
from exactnn.engine.kernel.vectors import at
from exactnn.engine.kernel.vertices import COARSE_RADIUS, refine_members
from exactnn.numbers.floats import TINY, Array

# The log is the tree in preorder. SPLIT is followed by its first decision, RULED_OUT by a goal and its weights.
SPLIT, RULED_OUT, LISTED, CLOSED = range(4)
PRUNED, ANY_ROW = -2, -1

_MARGIN, _SLACKS = 2.0**-22, 16  # of the magnitude of the terms; times their error
_PATIENCE = 16  # with bounds on an error in the last hidden layer, where they are cheap


@compiled
def prune_by_goals(
    program: Program,
    stack: Stack,
    scratch: Scratch,
    goals: Goals,
    zonotope: Zonotope,
    cell: Array,
    opens: Array,
) -> int:
    """Rule out goals on the top cell. Returns PRUNED if none is left, or else a good row to cut by, or ANY_ROW."""
    refine_members(program, stack, scratch, cell, COARSE_RADIUS)
    symbols = relax(program, stack, scratch, zonotope, cell, opens)
    if symbols < 0:
        return ANY_ROW
    top, vertices = stack.registers[TOP], zonotope.vertices[: cell[COUNT]]
    hardest, excess, promising = _rule_out(program, stack, goals, zonotope, symbols, vertices)
    if hardest < 0:
        record(stack, goals, CLOSED)
        return PRUNED
    if goals.aim == MAXIMISE:
        promising = dead_layer_lead(program, stack, goals, zonotope, cell, opens, promising)
        if promising < 0:
            return PRUNED
    goals.excess[top] = min(goals.excess[top], excess)
    if goals.aim != MAXIMISE:
        try_point(program, stack, scratch, goals, zonotope, cell, opens, promising, hardest)
    return _next_cut(stack, zonotope, cell, promising)


@compiled
def prune_by_error(
    program: Program,
    stack: Stack,
    scratch: Scratch,
    target: Target,
    zonotope: Zonotope,
    cell: Array,
    opens: Array,
) -> int:
    """The same for the one goal of passing the error that is reached."""
    refine_members(program, stack, scratch, cell, COARSE_RADIUS)
    symbols = relax(program, stack, scratch, zonotope, cell, opens)
    if symbols < 0:
        return ANY_ROW
    table, stride, size = zonotope.tables[0], program.layers[program.last, STRIDE], zonotope.vertices.shape[1]
    load_forms(target, zonotope, table, stride, symbols)
    bound, _, promising = error_bound(target, zonotope.vertices[: cell[COUNT]], VALUES, True)
    is_below = bound < target.reached[0]
    note_attempt(target.waits, cell[LAYER], is_below, _PATIENCE * (cell[LAYER] == program.last - 1))
    if is_below:
        return PRUNED
    for index in range(zonotope.facts[ORIGINS]):
        zonotope.scores[index] = 0.0
        for row in range(len(target.spans)):
            zonotope.scores[index] += abs(table[at((size + 1 + index) * stride + row)])
    return _next_cut(stack, zonotope, cell, promising)


@inlined
def _rule_out(
    program: Program, stack: Stack, goals: Goals, zonotope: Zonotope, symbols: int, vertices: Array
) -> tuple[int, float, int]:
    """Returns the goal that can pass its threshold by most (−1 if none is left), by how much, and at which member."""
    alive, stride = goals.alive[stack.registers[TOP]], program.layers[program.last, STRIDE]
    hardest, excess, promising = -1, 0.0, 0
    for index in range(zonotope.facts[ORIGINS]):
        zonotope.scores[index] = 0.0
    for goal in range(len(goals.thresholds)):
        if not alive[goal]:
            continue
        rows, threshold = goals.rows[goals.starts[goal] : goals.starts[goal + 1]], goals.thresholds[goal]
        bound, vertex = _least_bound(zonotope, stride, symbols, vertices, rows, threshold)
        if bound < threshold:
            alive[goal] = 0
            _log_multipliers(stack, goals, goal, zonotope.weights[: len(rows)])
            continue
        for index in range(zonotope.facts[ORIGINS]):
            zonotope.scores[index] += abs(zonotope.combined[coordinates(stack) + 1 + index])
        if hardest < 0 or bound - threshold > excess:
            hardest, excess, promising = goal, bound - threshold, vertex
    return hardest, excess, promising


@inlined
def _next_cut(stack: Stack, zonotope: Zonotope, cell: Array, promising: int) -> int:
    """The row of the highest score. A cut takes the side of the first member first, so that is the promising one."""
    members, first = stack.members, cell[START]
    members[first], members[first + promising] = members[first + promising], members[first]
    best = 0
    for index in range(zonotope.facts[ORIGINS]):
        best = index if zonotope.scores[index] > zonotope.scores[best] else best
    return zonotope.origins[best] if zonotope.facts[ORIGINS] else ANY_ROW


@inlined
def _least_bound(
    zonotope: Zonotope, stride: int, symbols: int, vertices: Array, rows: Array, threshold: float
) -> tuple[float, int]:
    """An upper bound on the least of the rows, and the vertex where it is reached.

    The weights start on the lowest row. Each maximiser that they meet joins a game, whose solution is tried next.
    """
    weights, payoffs, lowest, least, place = zonotope.weights, zonotope.payoffs, 0, np.inf, 0
    for index in range(len(rows)):
        weights[index] = 0
        lowest = index if zonotope.bounds[HIGH, rows[index]] < zonotope.bounds[HIGH, rows[lowest]] else lowest
    weights[lowest] = 1
    for played in range(len(payoffs)):
        allowance = _combine(zonotope, stride, vertices.shape[1] + 1 + symbols, rows)
        value, vertex = _supremum(zonotope.combined, symbols, vertices)
        if allowance < 2.0**900 and value + allowance < least:
            least, place = value + allowance, vertex
        if least < threshold or len(rows) == 1 or least == np.inf:
            break
        _add_payoffs(zonotope, stride, symbols, vertices[vertex], rows, payoffs[played])
        if (
            best_dual_weights(payoffs[: played + 1], len(rows), zonotope.tableau, zonotope.labels, weights)
            >= threshold
        ):
            break  # a mixture of the maximisers meets the goal, so no weights can rule it out
    return least, place


@inlined
def _combine(zonotope: Zonotope, stride: int, lines: int, rows: Array) -> float:
    """The weighted mean of the rows. Returns what to add to its bound for errors and for the margin."""
    total, allowance, bounds = 0, 0.0, zonotope.bounds
    for index in range(len(rows)):
        total += zonotope.weights[index]
    for line in range(lines):
        zonotope.combined[line] = 0.0
    for index in range(len(rows)):
        if zonotope.weights[index]:
            share, row = zonotope.weights[index] / total, rows[index]
            allowance += share * (_SLACKS * bounds[SLACK, row] + _MARGIN * bounds[MAGNITUDE, row])
            for line in range(lines):
                zonotope.combined[line] += share * zonotope.tables[0, at(line * stride + row)]
    return allowance + TINY if total else np.inf


@inlined
def _supremum(combined: Array, symbols: int, vertices: Array) -> tuple[float, int]:
    size, best, place = vertices.shape[1], -np.inf, 0
    for vertex in range(len(vertices)):
        value = 0.0
        for k in range(size):
            value += combined[k] * vertices[vertex, k]
        if value > best:
            best, place = value, vertex
    for line in range(size + 1, size + 1 + symbols):
        best += abs(combined[at(line)])
    return best, place


@inlined
def _add_payoffs(
    zonotope: Zonotope, stride: int, symbols: int, vertex: Array, rows: Array, payoffs: Array
) -> None:
    """Each row's value where the combination is greatest."""
    table, size = zonotope.tables[0], len(vertex)
    for index in range(len(rows)):
        value = 0.0
        for k in range(size):
            value += table[at(k * stride + rows[index])] * vertex[k]
        for line in range(size + 1, size + 1 + symbols):
            value += table[at(line * stride + rows[index])] * np.copysign(1.0, zonotope.combined[at(line)])
        payoffs[index] = value


@inlined
def _log_multipliers(stack: Stack, goals: Goals, goal: int, weights: Array) -> None:
    record(stack, goals, RULED_OUT)
    record(stack, goals, goal)
    for weight in weights:
        record(stack, goals, weight)


@inlined
def record(stack: Stack, goals: Goals, entry: int) -> None:
    if goals.aim == CERTIFY:
        goals.log[stack.registers[LOGGED]] = entry
        stack.registers[LOGGED] += 1


@inlined
def is_log_full(stack: Stack, goals: Goals) -> bool:
    needed = stack.registers[LOGGED] + len(goals.rows) + 2 * len(goals.thresholds) + 2
    return goals.aim == CERTIFY and len(goals.log) < needed


@inlined
def follow_step(program: Program, stack: Stack, goals: Goals, top: int, finished: int) -> None:
    """Given the top of the stack and the number of finished cells before the step."""
    if stack.registers[TOP] > top:
        _inherit(program, stack, goals)
    if stack.registers[CELLS] > finished:
        record(stack, goals, LISTED)


@inlined
def _inherit(program: Program, stack: Stack, goals: Goals) -> None:
    """After a split: the new top cell has the goals and the bound of the old."""
    top = stack.registers[TOP]
    for goal in range(len(goals.thresholds)):
        goals.alive[at(top), goal] = goals.alive[at(top - 1), goal]
    goals.excess[top] = goals.excess[top - 1]
    record(stack, goals, SPLIT)
    record(stack, goals, named(program, stack.path[stack.frames[top, SLOTS] - 1]))
