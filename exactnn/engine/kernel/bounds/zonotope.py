"""Bounds the outputs on a cell of a network of ReLUs and maxima, as a zonotope over the cell's vertices.

Each row is an affine function of the point, plus multiples of noise symbols that range over [−1, 1], plus an
error. A ReLU whose argument z ranges over [low, high] around 0 becomes slope · z + shift · (1 + a new symbol).
A maximum is one of its candidates, plus shift · (1 + a new symbol) for the most by which another exceeds it.
A table has the layout of a map: coordinates, then the error, then (in place of the norm) one line per symbol.
"""

import numpy as np

from exactnn.engine.kernel.bits import bit
from exactnn.engine.kernel.decorators import compiled, inlined
from exactnn.engine.kernel.maps import (
    add_biases,
    add_lines,
    add_weighted,
    coordinates,
    enqueue,
    summation_error,
)
from exactnn.engine.kernel.max_units import comparison, group_range, is_open
from exactnn.engine.kernel.state import (
    COUNT,
    FIRST,
    FIRST_WORD,
    LAYER,
    ORIGINS,
    SILENT,
    START,
    STRIDE,
    SUM,
    TAIL,
    WIDTH,
    Program,
    Scratch,
    Stack,
    Zonotope,
)
from exactnn.engine.kernel.vectors import at, extreme_values
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY, Array

LOW, HIGH, ERROR, SLACK, MAGNITUDE = range(5)  # the lines of Zonotope.bounds
_HUGE = 2.0**500


@inlined
def relax(
    program: Program, stack: Stack, scratch: Scratch, zonotope: Zonotope, cell: Array, opens: Array
) -> int:
    """Fill the table and the bounds of the outputs. Returns the number of symbols, or −1 if there is no bound.

    The first symbols are those of the cell's open rows, which are listed in `zonotope.origins`.
    """
    radius, reach = _affine_vertices(stack, cell, zonotope)
    if not radius < 1:
        return -1
    size, symbols, vertices = coordinates(stack), 0, zonotope.vertices[: cell[COUNT]]
    zonotope.facts[SILENT] = -1
    table = stack.arena[stack.maps[cell[LAYER]] :]
    for layer in range(cell[LAYER], program.last + 1):
        is_own, stride = layer == cell[LAYER], program.layers[at(layer), STRIDE]
        _bound_rows(table, stride, symbols, vertices, radius, reach, reach if is_own else 1.0, zonotope)
        if layer == program.last:
            break
        following = zonotope.tables[(program.last - layer - 1) & 1]
        queued, added = _queue_units(program, scratch, zonotope, layer, opens, is_own)
        if added >= 0:
            queued, added = _queue_maxima(program, scratch, zonotope, layer, opens, is_own, queued, added)
        has_tail = not is_own and program.layers[at(layer), TAIL] > 0
        if not queued and not is_own and not has_tail:
            zonotope.facts[SILENT] = layer
        if added < 0 or (size + 1 + symbols + added) * program.layers[at(layer + 1), STRIDE] > len(following):
            return -1
        _start_table(
            program, stack, following, layer, size + 1 + symbols + added, cell[SUM] if is_own else -1, reach
        )
        if has_tail:
            _copy_tail(program, zonotope, table, following, layer, size, symbols)
        _add_units(program, scratch, zonotope, table, following, layer, size, symbols, queued)
        table, symbols = following, symbols + added
    return symbols


@inlined
def bound_outputs(program: Program, stack: Stack, zonotope: Zonotope, cell: Array) -> bool:
    """The same bounds on a finished cell of any network, whose map is the table. False if there are none."""
    radius, reach = _affine_vertices(stack, cell, zonotope)
    table, stride = stack.arena[stack.maps[program.last] :], program.layers[program.last, STRIDE]
    if radius < 1:
        _bound_rows(table, stride, 0, zonotope.vertices[: cell[COUNT]], radius, reach, reach, zonotope)
    return radius < 1


@inlined
def _affine_vertices(stack: Stack, cell: Array, zonotope: Zonotope) -> tuple[float, float]:
    """Scale the vertices to (1, u). Returns a radius for all, and a bound on their coordinates."""
    size, radius, reach = coordinates(stack), 0.0, 1.0
    for member in range(cell[COUNT]):
        point = stack.points[at(stack.members[at(cell[START] + member)])]
        if not point[0] > 2 * point[at(size)]:
            return 1.0, 1.0
        scale = 1 / point[0]
        for k in range(size):
            zonotope.vertices[member, k] = point[k] * scale
        radius, reach = max(radius, point[at(size)] * scale), max(reach, scale)
    radius = zonotope.radius[0] = 2 * radius * (1 + reach) * SAFETY
    return radius, (reach + radius) * SAFETY


@inlined
def _bound_rows(
    table: Array,
    stride: int,
    symbols: int,
    vertices: Array,
    radius: float,
    reach: float,
    error_scale: float,
    zonotope: Zonotope,
) -> None:
    """Each row's bounds, the part of them that is error, and a bound on the sum of its terms' magnitudes."""
    size, bounds, lines = vertices.shape[1], zonotope.bounds, zonotope.lines
    low, high, slack, magnitude = bounds[LOW], bounds[HIGH], bounds[SLACK], bounds[MAGNITUDE]
    extreme_values(table, stride, vertices, low, high)
    for line in range(size + 1 + symbols):
        lines[line] = line * stride
    for row in range(stride):
        slack[row] = magnitude[row] = 0.0
    add_lines(slack, stride, table, lines, zonotope.ones, 0, size, True)
    add_lines(magnitude, stride, table, lines, zonotope.ones, size + 1, size + 1 + symbols, True)
    rounding = (size + symbols + 64) * ROUNDOFF
    for row in range(stride):
        norm, noise, error = slack[row], magnitude[row], table[at(size * stride + row)] * error_scale
        magnitude[row] = (norm * reach + noise + error) * SAFETY
        slack[row] = (error + norm * radius + magnitude[row] * rounding) * SAFETY + TINY
        low[row] -= noise + slack[row]
        high[row] += noise + slack[row]
        bounds[ERROR, row] = error


@inlined
def _queue_units(
    program: Program, scratch: Scratch, zonotope: Zonotope, layer: int, opens: Array, is_own: bool
) -> tuple[int, int]:
    """Queue the rows that may be positive, with their slopes and shifts; counts them, and those that get a symbol."""
    bounds, queued, added = zonotope.bounds, 0, 0
    first, first_word = program.layers[at(layer), FIRST], program.layers[at(layer), FIRST_WORD]
    for row in range(program.layers[at(layer), WIDTH] - program.layers[at(layer), TAIL]):
        if is_own and not opens[at(row >> 6)] & bit(row):
            continue
        if not bounds[MAGNITUDE, row] < _HUGE:
            return 0, -1
        if program.grouped[at(first_word + (row >> 6))] & bit(row):
            continue
        low, high, slope, shift = bounds[LOW, row], bounds[HIGH, row], 1.0, 0.0
        if program.tested[at(first_word + (row >> 6))] & bit(row) and low < 0:
            if high <= 0:
                continue
            slope = high / (high - low)
            shift = max(-slope * low, (1 - slope) * high) * (SAFETY / 2) + TINY
            if is_own:
                zonotope.origins[at(added)] = row
            added += 1
        enqueue(program, scratch, first + row, queued)
        scratch.rows[at(queued)] = row
        scratch.slopes[at(queued)], zonotope.shifts[at(queued)] = slope, shift
        queued += 1
    if is_own:
        zonotope.facts[ORIGINS] = added
    return queued, added


@inlined
def _queue_maxima(
    program: Program,
    scratch: Scratch,
    zonotope: Zonotope,
    layer: int,
    opens: Array,
    is_own: bool,
    queued: int,
    added: int,
) -> tuple[int, int]:
    """Go on with one candidate of each maximum."""
    groups, (first, stop) = program.groups, group_range(program, layer)
    for group in range(first, stop):
        if not is_own or is_open(opens, groups[group, 0] + groups[group, 1]):
            row, gap = _leader(zonotope.bounds, groups[group, 0], groups[group, 1])
            enqueue(program, scratch, program.layers[layer, FIRST] + row, queued)
            scratch.rows[queued], scratch.slopes[queued] = row, 1.0
            zonotope.shifts[queued] = gap * (SAFETY / 2) + TINY if gap > 0 else 0.0
            queued, added = queued + 1, added + (gap > 0)
    return queued, added


@compiled
def _leader(bounds: Array, first: int, candidates: int) -> tuple[int, float]:
    """The row of the candidate that the others exceed by least, and by how much at most."""
    leader, least = first, np.inf
    for candidate in range(candidates):
        gap = 0.0
        for rival in range(candidates):
            if rival != candidate:
                row = comparison(first, candidates, candidate, rival)
                gap = max(gap, -bounds[LOW, row] if candidate < rival else bounds[HIGH, row])
        if gap < least:
            leader, least = first + candidate, gap
    return leader, least


@compiled
def _copy_tail(
    program: Program, zonotope: Zonotope, table: Array, following: Array, layer: int, size: int, symbols: int
) -> None:
    """Begin the next layer's rows with their partial sums."""
    stride, next_stride = program.layers[layer, STRIDE], program.layers[layer + 1, STRIDE]
    tail, bounds, relative = program.layers[layer, TAIL], zonotope.bounds, summation_error(program, layer)
    own = program.layers[layer, WIDTH] - tail
    for line in range(size + 1 + symbols):
        for row in range(tail):
            following[at(line * next_stride + row)] = table[at(line * stride + own + row)]
    for row in range(tail):
        error = bounds[ERROR, at(own + row)] + relative * bounds[MAGNITUDE, at(own + row)]
        following[at(size * next_stride + row)] = error * SAFETY + TINY


@inlined
def _start_table(
    program: Program, stack: Stack, table: Array, layer: int, lines: int, settled: int, reach: float
) -> None:
    """Begin the table of the next layer with the cell's `settled` sum, or without one with the biases."""
    size, stride = coordinates(stack), program.layers[at(layer + 1), STRIDE]
    for index in range(lines * stride):
        table[index] = 0.0
    if settled < 0:
        add_biases(program, layer, table, 0, size)
        return
    for index in range(size * stride):
        table[index] = stack.arena[at(settled + index)]
    for index in range(size * stride, (size + 1) * stride):
        table[at(index)] = stack.arena[at(settled + index)] * reach


@inlined
def _add_units(
    program: Program,
    scratch: Scratch,
    zonotope: Zonotope,
    table: Array,
    following: Array,
    layer: int,
    size: int,
    symbols: int,
    queued: int,
) -> None:
    """Pass on the queued units: their affine parts and errors, their old symbols, and each one's new symbol."""
    stride, next_stride = program.layers[at(layer), STRIDE], program.layers[at(layer + 1), STRIDE]
    shares, bounds, relative = scratch.shares, zonotope.bounds, summation_error(program, layer)
    _scale_lines(scratch, table, stride, shares[:size], queued)
    for index in range(queued):
        row, slope, shift = at(scratch.rows[index]), scratch.slopes[index], zonotope.shifts[index]
        shares[0, index] += shift
        shares[size, index] = (
            slope * bounds[ERROR, row] + relative * (slope * bounds[MAGNITUDE, row] + 2 * shift) + TINY
        )
    add_weighted(program, scratch, layer, following, size + 1, 0, queued, True)
    stop = size + 1 + symbols
    for line in range(size + 1, stop, len(shares)):
        lines = min(len(shares), stop - line)
        _scale_lines(scratch, table[line * stride :], stride, shares[:lines], queued)
        add_weighted(program, scratch, layer, following[line * next_stride :], lines, 0, queued, False)
    for index in range(queued):
        if zonotope.shifts[index] > 0:
            shares[0, index] = zonotope.shifts[index]
            add_weighted(program, scratch, layer, following[stop * next_stride :], 1, index, index + 1, False)
            stop += 1


@inlined
def _scale_lines(scratch: Scratch, table: Array, stride: int, shares: Array, queued: int) -> None:
    for line in range(len(shares)):
        for index in range(queued):
            shares[line, index] = scratch.slopes[index] * table[at(line * stride + scratch.rows[index])]
