"""Affine maps as balls: a settled unit adds its share to the next layer's map, once."""

import numpy as np

from exactnn.engine.kernel.decorators import compiled, inlined
from exactnn.engine.kernel.state import FIRST, STRIDE, TAIL, TARGETS, WIDTH, Program, Scratch, Stack
from exactnn.engine.kernel.vectors import LINES_AT_ONCE, add_products, at
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY, Array


@inlined
def coordinates(stack: Stack) -> int:
    return stack.points.shape[1] - 1


@inlined
def map_size(program: Program, stack: Stack, layer: int) -> int:
    return (coordinates(stack) + 2) * program.layers[layer, STRIDE]


@inlined
def summation_error(program: Program, layer: int) -> float:
    """The relative error of a weighted sum over this layer, in any order, with rounded weights."""
    return (program.layers[layer, WIDTH] + 8) * ROUNDOFF


@inlined
def start_sum(program: Program, stack: Stack, layer: int, start: int) -> None:
    """Begin the map of the layer after this one."""
    for index in range(start, start + (coordinates(stack) + 1) * program.layers[layer + 1, STRIDE]):
        stack.arena[at(index)] = 0.0
    if not program.layers[at(layer), TAIL]:
        add_biases(program, layer, stack.arena, start, coordinates(stack))
        return
    source, relative = stack.arena[stack.maps[layer] :], summation_error(program, layer)
    _pass_tail(program.layers[layer:], source, stack.arena[start:], coordinates(stack), relative)


@compiled
def _pass_tail(layers: Array, source: Array, total: Array, size: int, relative: float) -> None:
    """From the first of these layers to the second: as `add_weighted` would, for rows with one weight of 1."""
    tail, stride, next_stride = layers[0, TAIL], layers[0, STRIDE], layers[1, STRIDE]
    first = layers[0, WIDTH] - tail
    for line in range(size + 1):
        for row in range(tail):
            total[at(line * next_stride + row)] = source[at(line * stride + first + row)]
    for row in range(tail):
        total[at(size * next_stride + row)] += relative * source[at((size + 1) * stride + first + row)]


@inlined
def add_biases(program: Program, layer: int, table: Array, start: int, size: int) -> None:
    """Write the next layer's biases, and their errors, into a map of zeros."""
    first, stride = program.layers[layer + 1, FIRST], program.layers[layer + 1, STRIDE]
    errors, relative = start + size * stride, summation_error(program, layer)
    for row in range(program.layers[layer + 1, WIDTH]):
        bias = program.biases[at(first + row)]
        table[at(start + row)] = bias
        table[at(errors + row)] = abs(bias) * relative


@inlined
def enqueue(program: Program, scratch: Scratch, unit: int, position: int) -> None:
    scratch.starts[at(position)] = program.starts[at(unit)]
    scratch.stops[at(position)] = program.starts[at(unit + 1)]


@inlined
def queue_shares(program: Program, stack: Stack, scratch: Scratch, layer: int, queued: int) -> None:
    """Queue the outputs of the settled rows that scratch.rows lists."""
    size, stride, first = (
        coordinates(stack),
        program.layers[at(layer), STRIDE],
        program.layers[at(layer), FIRST],
    )
    start, relative, shares = stack.maps[at(layer)], summation_error(program, layer), scratch.shares
    for index in range(queued):
        unit, form = first + scratch.rows[index], start + scratch.rows[index]
        rule, side = at(program.rule_of[at(unit)]), at(stack.sides[at(unit)] + 1)
        slope, offset = program.rules[rule, side, 0], program.rules[rule, side, 1]
        error, norm = stack.arena[at(form + size * stride)], stack.arena[at(form + (size + 1) * stride)]
        shares[0, index] = slope * stack.arena[at(form)] + offset
        shares[at(size), index] = abs(slope) * error + relative * (abs(slope) * norm + abs(offset)) + TINY
        scratch.slopes[index] = slope
        enqueue(program, scratch, unit, index)
    for k in range(1, size):
        for index in range(queued):
            shares[at(k), index] = (
                scratch.slopes[index] * stack.arena[at(start + k * stride + scratch.rows[index])]
            )


@inlined
def add_weighted(
    program: Program,
    scratch: Scratch,
    layer: int,
    total: Array,
    lines: int,
    first: int,
    stop: int,
    errors: bool,
) -> None:
    """Add the outgoing weights of some queued units, times their shares, to these lines of the next layer.

    If the last line is of `errors`, it takes the magnitudes of the weights.
    """
    shift, stride = program.layers[at(layer), TARGETS], program.layers[at(layer + 1), STRIDE]
    if shift < 0:
        add_lines(total, stride, program.weights, scratch.starts, scratch.shares[:lines], first, stop, errors)
        return
    for line in range(lines):
        absolute = errors and line == lines - 1
        for index in range(first, stop):
            factor = scratch.shares[line, at(index)]
            for entry in range(scratch.starts[at(index)], scratch.stops[at(index)] if factor else 0):
                weight, row = program.weights[at(entry)], program.targets[at(entry - shift)]
                total[at(line * stride + row)] += factor * (abs(weight) if absolute else weight)


@compiled
def add_lines(
    total: Array,
    stride: int,
    source: Array,
    starts: Array,
    factors: Array,
    first: int,
    stop: int,
    errors: bool,
) -> None:
    """`add_products` for any number of lines."""
    step = LINES_AT_ONCE if len(factors) % LINES_AT_ONCE == 0 else LINES_AT_ONCE - 1
    for line in range(0, len(factors), step):
        own, is_last = factors[line : line + step], line + step >= len(factors)
        add_products(total[line * stride :], stride, source, starts, own, first, stop, errors and is_last)


@inlined
def finish_map(arena: Array, start: int, size: int, stride: int) -> None:
    """Round the errors up, and add the norms: each bounds the 1-norm of the true and the computed form."""
    errors, norms = arena[start + size * stride :], arena[start + (size + 1) * stride :]
    for row in range(stride):
        errors[row] = norms[row] = errors[row] * SAFETY + TINY
    for k in range(size):
        coefficients = arena[start + k * stride :]
        for row in range(stride):
            norms[row] += abs(coefficients[row])
    for row in range(stride):
        norms[row] *= SAFETY
        # A coefficient can overflow although its error, which is far smaller, does not.
        errors[row] = errors[row] if norms[row] < np.inf else np.inf


@compiled
def snap_map(arena: Array, start: int, size: int, stride: int, grids: Array) -> None:
    """Coefficients are multiples of 1/grid, so a ball narrower than that step names them exactly.

    This stops the error from growing with depth in networks with short weights.
    """
    for row in range(len(grids)):
        grid, error, norm = grids[row], start + size * stride + row, start + (size + 1) * stride + row
        if grid > 0 and (arena[error] + arena[norm] * ROUNDOFF) * grid < 0.25:
            for index in range(start + row, error, stride):
                arena[index] = np.rint(arena[index] * grid) / grid
            arena[norm] *= SAFETY
            arena[error] = arena[norm] * ROUNDOFF + TINY
