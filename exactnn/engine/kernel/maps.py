"""Affine maps as balls: a settled unit adds its share to the next layer's map, once."""

import numpy as np

from exactnn.engine.kernel.marks import compiled, inlined
from exactnn.engine.kernel.state import (
    FIRST,
    ROUNDOFF,
    SAFETY,
    STRIDE,
    TARGETS,
    TINY,
    WIDTH,
    Array,
    Program,
    Scratch,
    Stack,
)
from exactnn.engine.kernel.vectors import add_multiples, at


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
    """Begin the map of the layer after this one with its biases."""
    first, stride = program.layers[layer + 1, FIRST], program.layers[layer + 1, STRIDE]
    errors, relative = start + coordinates(stack) * stride, summation_error(program, layer)
    for index in range(start, errors + stride):
        stack.arena[at(index)] = 0.0
    for row in range(program.layers[layer + 1, WIDTH]):
        bias = program.biases[at(first + row)]
        stack.arena[at(start + row)] = bias
        stack.arena[at(errors + row)] = abs(bias) * relative


@inlined
def queue_share(program: Program, stack: Stack, scratch: Scratch, layer: int, row: int, queued: int) -> int:
    """Queue the output of a settled row, unless it is zero. Returns the length of the queue."""
    unit = at(program.layers[layer, FIRST] + row)
    rule, side = at(program.rule_of[unit]), at(stack.sides[unit] + 1)
    slope, offset = program.rules[rule, side, 0], program.rules[rule, side, 1]
    if slope == 0 and offset == 0:
        return queued
    size, stride, form = coordinates(stack), program.layers[layer, STRIDE], stack.maps[layer] + row
    for k in range(size):
        scratch.shares[k, at(queued)] = slope * stack.arena[at(form + k * stride)]
    scratch.shares[0, at(queued)] += offset
    error, norm = stack.arena[at(form + size * stride)], stack.arena[at(form + (size + 1) * stride)]
    rounding = summation_error(program, layer) * (abs(slope) * norm + abs(offset))
    scratch.shares[size, at(queued)] = abs(slope) * error + rounding + TINY
    scratch.rows[at(queued)] = unit
    return queued + 1


@inlined
def add_shares(program: Program, stack: Stack, scratch: Scratch, layer: int, start: int, queued: int) -> None:
    """Add the queued outputs, times their weights, to the sum at `start`. Errors add with |weights|."""
    size, stride = coordinates(stack), program.layers[layer + 1, STRIDE]
    if program.layers[layer, TARGETS] >= 0:
        for index in range(queued):
            _scatter(program, stack.arena[start:], stride, scratch.shares[:, index], scratch.rows[index])
        return
    for index in range(queued):
        scratch.rows[index] = program.starts[at(scratch.rows[index])]
    for k in range(size + 1):
        target, shares = start + k * stride, scratch.shares[k]
        add_multiples(stack.arena, target, stride, program.weights, scratch.rows, shares, queued, k == size)


@inlined
def _scatter(program: Program, total: Array, stride: int, share: Array, unit: int) -> None:
    size, shift = len(share) - 1, program.layers[program.layer_of[unit], TARGETS]
    for entry in range(program.starts[unit], program.starts[unit + 1]):
        weight, target = program.weights[at(entry)], program.targets[at(entry - shift)]
        for k in range(size):
            total[at(k * stride + target)] += weight * share[k]
        total[at(size * stride + target)] += abs(weight) * share[size]


@inlined
def finish_map(arena: Array, start: int, size: int, stride: int) -> None:
    """Round the errors up, and add the norms: each bounds the 1-norm of the true and the computed form."""
    errors, norms = start + size * stride, start + (size + 1) * stride
    for row in range(stride):
        error = arena[at(errors + row)] * SAFETY + TINY
        norm = error
        for k in range(size):
            norm += abs(arena[at(start + k * stride + row)])
        arena[at(errors + row)], arena[at(norms + row)] = error, norm * SAFETY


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
