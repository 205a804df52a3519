"""The depth-first walk through the cells of a network, one resumable step at a time."""

import numpy as np

from exactnn.engine.kernel.bits import EMPTY, ONE, Word, bit, lowest, size
from exactnn.engine.kernel.bounds.cell_bisection import bound_cell
from exactnn.engine.kernel.bounds.error_bounds import is_due
from exactnn.engine.kernel.bounds.pruning import (
    ANY_ROW,
    PRUNED,
    follow_step,
    is_log_full,
    prune_by_error,
    prune_by_goals,
)
from exactnn.engine.kernel.cuts import UNSURE, clear_slot, cut, sort_vertices
from exactnn.engine.kernel.decorators import compiled, inlined
from exactnn.engine.kernel.frames import pop, push
from exactnn.engine.kernel.maps import (
    add_weighted,
    coordinates,
    finish_map,
    map_size,
    queue_shares,
    snap_map,
    start_sum,
)
from exactnn.engine.kernel.max_units import close, group_range, next_contest, settle_groups, standing
from exactnn.engine.kernel.output import emit
from exactnn.engine.kernel.signs import sign_again, sign_layer, sign_of
from exactnn.engine.kernel.state import (
    BOTTOM,
    CELLS,
    CELLS_OUT,
    COUNT,
    COUNTS,
    CULPRIT,
    DONE,
    FIRST,
    FIRST_WORD,
    FULL,
    GO,
    LAYER,
    NO_ARENA,
    NO_FRAMES,
    NO_SLOTS,
    SLOTS,
    SMALL,
    SNAP,
    START,
    STRIDE,
    SUM,
    TAIL,
    TESTS,
    TOP,
    UNDECIDED,
    WIDTH,
    WORDS,
    Goals,
    ModularTables,
    Output,
    Program,
    Scratch,
    Stack,
    Target,
    Zonotope,
)
from exactnn.engine.kernel.vectors import at
from exactnn.engine.kernel.vertices import FINE_RADIUS, refine_members
from exactnn.numbers.floats import Array

_PRUNING_EFFORT = 8  # of a step, in the units of work
_NEAR = 2.0**-12  # the least first coordinate of a vertex that is not far out


@compiled
def walk(
    program: Program,
    modular: ModularTables,
    stack: Stack,
    scratch: Scratch,
    output: Output,
    goals: Goals | None,
    target: Target | None,
    zonotope: Zonotope,
    work: int,
) -> int:
    """Take steps until about this much work is done, or the driver is needed. A failed step can be repeated.

    Numba drops the branches for an argument that is None, so each mode compiles only what it uses.
    """
    status, effort = GO, 1
    if goals is not None:
        effort = _PRUNING_EFFORT
    if target is not None:
        effort = _PRUNING_EFFORT if target.prunes else 1
    while status == GO and work > 0:
        top, finished = stack.registers[TOP], stack.registers[CELLS]
        if top < stack.registers[BOTTOM]:
            return DONE
        if goals is not None and is_log_full(stack, goals):
            return FULL
        cell = stack.frames[at(top)]
        work -= (cell[COUNT] + program.layers[at(cell[LAYER]), WIDTH]) * effort
        status = _shortage(program, stack, cell)
        if status == GO:
            status = _step(program, modular, stack, scratch, output, goals, target, zonotope, cell)
        if goals is not None:
            follow_step(program, stack, goals, top, finished)
    if status == SMALL:
        refine_members(program, stack, scratch, stack.frames[stack.registers[TOP]], FINE_RADIUS)
    return status


@inlined
def _shortage(program: Program, stack: Stack, cell: Array) -> int:
    if stack.registers[TOP] + 2 > len(stack.frames):
        return NO_FRAMES
    if cell[SLOTS] + 1 > len(stack.path):
        return NO_SLOTS
    if cell[LAYER] < program.last:
        following = map_size(program, stack, cell[LAYER] + 1)
        if cell[SUM] + following + max(following, map_size(program, stack, cell[LAYER] + 2)) > len(
            stack.arena
        ):
            return NO_ARENA
    return GO


@inlined
def _step(
    program: Program,
    modular: ModularTables,
    stack: Stack,
    scratch: Scratch,
    output: Output,
    goals: Goals | None,
    target: Target | None,
    zonotope: Zonotope,
    cell: Array,
) -> int:
    """Settle what is stable on the top cell; then cut it, move it to the next layer, or finish it."""
    opens = stack.opens[at(stack.registers[TOP])]
    first, stop = group_range(program, cell[LAYER])
    layer, groups = cell[LAYER], program.groups[first:stop]
    if not _settle(program, stack, scratch, cell, opens, groups):
        pop(stack)
        return GO
    row, keep, remaining = _choose(program, stack, cell, opens)
    group, leader, candidates = next_contest(groups, opens) if len(groups) and not keep else (-1, 0, 0)
    if candidates == 1:
        row, keep = standing(scratch.signs, groups[group, 0], groups[group, 1], leader - groups[group, 0])
    if not keep and not program.is_partial and (row >= 0 or candidates or layer == program.last - 1):
        advice = _advice(program, stack, scratch, goals, target, zonotope, cell, opens)
        if advice == PRUNED:
            pop(stack)
            return GO
        row = row if advice == ANY_ROW else advice
    if (row >= 0 or candidates) and not keep and stack.few_open[at(layer), 1]:
        members, words = stack.members[cell[START] : cell[START] + cell[COUNT]], program.layers[layer, WORDS]
        if _is_small(stack.few_open[layer], opens[:words], members, stack.points):
            return SMALL
    if candidates > 1:
        _branch_on_winner(program, stack, cell, leader, groups[group, 0] + groups[group, 1])
        return GO
    if row >= 0:
        is_final = remaining == 1 and not keep and cell[LAYER] == program.last
        return _split(program, modular, stack, scratch, cell, row, keep, is_final)
    if cell[LAYER] < program.last:
        _enter_next_layer(program, modular, stack, scratch, cell, opens)
        return GO
    return _finish(program, modular, stack, scratch, output, target, zonotope, cell)


@compiled
def _is_small(few_open: Array, opens: Array, members: Array, points: Array) -> bool:
    """Whether the cell is bounded, and so few rows cut it that most units of later layers may be stable too."""
    rows = 0
    for word in opens:
        rows += size(word)
    is_small = few_open[0] <= rows <= few_open[1]
    for member in range(len(members) * is_small):
        is_small &= points[at(members[member]), 0] > _NEAR
    return is_small


@inlined
def _advice(
    program: Program,
    stack: Stack,
    scratch: Scratch,
    goals: Goals | None,
    target: Target | None,
    zonotope: Zonotope,
    cell: Array,
    opens: Array,
) -> int:
    """PRUNED, a good row to cut by, or ANY_ROW."""
    if goals is not None:
        return prune_by_goals(program, stack, scratch, goals, zonotope, cell, opens)
    if target is not None and target.prunes and is_due(target.waits, cell[LAYER]):
        return prune_by_error(program, stack, scratch, target, zonotope, cell, opens)
    return ANY_ROW


@inlined
def _finish(
    program: Program,
    modular: ModularTables,
    stack: Stack,
    scratch: Scratch,
    output: Output,
    target: Target | None,
    zonotope: Zonotope,
    cell: Array,
) -> int:
    """Count the cell and hand it out, unless a search finds its error too small."""
    if program.is_partial:
        return SMALL
    if target is not None:
        status = bound_cell(program, modular, stack, scratch, target, zonotope)
        if status != GO:
            return status
        if target.prunes and target.reached[1] == -np.inf:
            pop(stack)
            return GO
    index = output.filled[CELLS_OUT]
    if output.detail != COUNTS and not emit(program, stack, scratch, cell, output):
        return FULL
    if target is not None:
        output.upper_bounds[index, 0], output.upper_bounds[index, 1] = target.reached[0], target.reached[1]
    stack.registers[CELLS] += 1
    pop(stack)
    return GO


@inlined
def _settle(
    program: Program, stack: Stack, scratch: Scratch, cell: Array, opens: Array, groups: Array
) -> bool:
    """Close the rows with one sign on the cell, and pass their outputs on. False if the cell is a dead end."""
    layer, queued = cell[LAYER], 0
    sides, first_word = stack.sides[program.layers[at(layer), FIRST] :], program.layers[at(layer), FIRST_WORD]
    if not _gather_signs(program, stack, scratch, cell, opens):
        return False
    if len(groups):
        queued = settle_groups(groups, scratch.signs, opens, sides, scratch.rows)
        if queued < 0:
            return False
    for word in range(program.layers[at(layer), WORDS]):
        positive, negative = scratch.signs[at(2 * word)], scratch.signs[at(2 * word + 1)]
        stable = opens[word] & ~(positive & negative) & ~program.grouped[at(first_word + word)]
        opens[word] ^= stable
        if stable and layer < program.last:
            _record_sides(sides[64 * word :], stable, positive, negative)
            heard = program.passing[at(first_word + word)]
            active = negative & heard[0] | ~(positive | negative) & heard[1] | positive & heard[2]
            queued = _list_rows(stable & active, 64 * word, scratch.rows, queued)
    if queued and layer < program.last:
        queue_shares(program, stack, scratch, layer, queued)
        add_weighted(
            program, scratch, layer, stack.arena[cell[SUM] :], coordinates(stack) + 1, 0, queued, True
        )
    return True


@inlined
def _record_sides(sides: Array, rows: Word, positive: Word, negative: Word) -> None:
    while rows:
        row = lowest(rows)
        rows &= rows - 1
        sides[at(row)] = (positive >> row & 1) - (negative >> row & 1)


@inlined
def _list_rows(rows: Word, first: int, listed: Array, count: int) -> int:
    while rows:
        listed[at(count)] = first + lowest(rows)
        rows &= rows - 1
        count += 1
    return count


@inlined
def _gather_signs(program: Program, stack: Stack, scratch: Scratch, cell: Array, opens: Array) -> bool:
    """Unite the signs of the cell's vertices. False if a row has only the sign that it must not have."""
    layer = at(cell[LAYER])
    for word in range(program.layers[layer, WORDS]):
        positive, negative, column = EMPTY, EMPTY, 2 * (program.layers[layer, FIRST_WORD] + word)
        if opens[word] and program.layers[layer, TESTS]:
            for member in range(cell[START], cell[START] + cell[COUNT]):
                vertex = at(stack.members[at(member)])
                positive |= stack.signs[vertex, at(column)]
                negative |= stack.signs[vertex, at(column + 1)]
        scratch.signs[at(2 * word)], scratch.signs[at(2 * word + 1)] = positive, negative
        wrong = negative & ~positive & stack.required[at(column)]
        wrong = (wrong | positive & ~negative & stack.required[at(column + 1)]) & opens[word]
        if wrong:
            stack.registers[CULPRIT] = 64 * word + lowest(wrong)
            return False
    return True


@inlined
def _choose(program: Program, stack: Stack, cell: Array, opens: Array) -> tuple[int, int, int]:
    """A row to cut by (−1 if none), its required side, and the number of open rows outside maxima.

    Required rows come first. Otherwise the middle one keeps the tree shallow even if rows come sorted.
    """
    first_word, words = program.layers[at(cell[LAYER]), FIRST_WORD], program.layers[at(cell[LAYER]), WORDS]
    remaining = 0
    for word in range(words):
        rows, column = opens[word] & ~program.grouped[at(first_word + word)], 2 * (first_word + word)
        forced = rows & (stack.required[at(column)] | stack.required[at(column + 1)])
        if forced:
            row = 64 * word + lowest(forced)
            return row, sign_of(stack.required, first_word, row), 0
        remaining += size(rows)
    skip = remaining >> 1
    for word in range(words):
        rows = opens[word] & ~program.grouped[at(first_word + word)]
        if skip < size(rows):
            for _ in range(skip):
                rows &= rows - 1
            return 64 * word + lowest(rows), 0, remaining
        skip -= size(rows)
    return -1, 0, 0


@inlined
def _split(
    program: Program,
    modular: ModularTables,
    stack: Stack,
    scratch: Scratch,
    cell: Array,
    row: int,
    keep: int,
    is_final: bool,
) -> int:
    if not sort_vertices(program, stack, scratch, cell, row):
        unsure = scratch.sorted[UNSURE, : scratch.counts[UNSURE]]
        return GO if sign_again(program, modular, stack, scratch, cell, row, unsure) else UNDECIDED
    if is_final:
        # Only a count ends in a layer that cuts, and it needs no geometry for the last two cells.
        stack.registers[CELLS] += 2
        pop(stack)
        return GO
    return cut(program, modular, stack, scratch, cell, row, keep)


@inlined
def _branch_on_winner(program: Program, stack: Stack, cell: Array, leader: int, stop: int) -> None:
    """First the leader alone may win, then only the candidates after it."""
    clear_slot(stack, cell)
    stack.path[cell[SLOTS]] = program.layers[cell[LAYER], FIRST] + leader + 1
    cell[SLOTS] += 1
    push(program, stack)
    close(stack.opens[stack.registers[TOP] - 1], leader, leader + 1)
    close(stack.opens[stack.registers[TOP]], leader + 1, stop)


@inlined
def _enter_next_layer(
    program: Program, modular: ModularTables, stack: Stack, scratch: Scratch, cell: Array, opens: Array
) -> None:
    layer = cell[LAYER] = cell[LAYER] + 1
    first, width = program.layers[at(layer), FIRST], program.layers[at(layer), WIDTH]
    stride, first_word = program.layers[at(layer), STRIDE], program.layers[at(layer), FIRST_WORD]
    stack.maps[at(layer)] = cell[SUM]
    finish_map(stack.arena, cell[SUM], coordinates(stack), stride)
    if stack.registers[SNAP]:
        snap_map(stack.arena, cell[SUM], coordinates(stack), stride, modular.grid[first : first + width])
    cell[SUM] += map_size(program, stack, layer)
    if layer < program.last:
        start_sum(program, stack, layer, cell[SUM])
    own = width - program.layers[at(layer), TAIL]
    for word in range(program.layers[at(layer), WORDS]):
        rows = -ONE if own >= 64 * (word + 1) else bit(max(own, 64 * word)) - 1
        # A candidate that is required to be negative may not win.
        barred = program.grouped[at(first_word + word)] & stack.required[at(2 * (first_word + word) + 1)]
        opens[word] = rows & ~barred
    if program.layers[at(layer), TESTS]:
        sign_layer(program, modular, stack, scratch, cell)
