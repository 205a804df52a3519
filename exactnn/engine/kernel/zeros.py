"""Proves that a form vanishes at a vertex, without long integers.

Scaled to integers, the value is bounded by its ball times the sizes of the form's denominator and of the
vertex. If that bound is below 1, or below a product of primes that all divide the value, it is zero.
Residues are integers held in doubles, one per prime; all arithmetic on them is exact.
"""

import numpy as np

from exactnn.engine.kernel.decorators import compiled, inlined
from exactnn.engine.kernel.maps import coordinates
from exactnn.engine.kernel.state import (
    FIRST,
    FIRST_PARENT,
    KNOWN_LAYERS,
    KNOWN_VERTICES,
    PRIMES_WANTED,
    SECOND_PARENT,
    TARGETS,
    WALL,
    ZERO,
    ModularTables,
    Program,
    Scratch,
    Stack,
)
from exactnn.engine.kernel.vectors import at
from exactnn.engine.kernel.vertices import USABLE_RADIUS, form_of, tight_slots
from exactnn.numbers.floats import Array

PRIME_BITS = 25  # every prime lies between 2^25 and 2^26


@inlined
def is_tie(program: Program, stack: Stack, scratch: Scratch, unit: int, vertex: int, slots: int) -> bool:
    """Whether the unit compares two values that the walls of the vertex make equal, as in pooling after ReLUs.

    On the wall of a comparison its two values are equal, and on that of a ReLU its own output is ZERO.
    """
    if not len(program.ties) or program.ties[unit, 0] == unit:
        return False
    walls, values = tight_slots(stack, vertex, slots, scratch.walls), scratch.values
    for index in range(walls + 1):
        wall = abs(stack.path[scratch.walls[index]]) - 1 if index < walls else unit
        for end in range(2):
            value = program.ties[wall, end]
            values[2 * index + end] = ZERO if value >= 0 and _is_silent(program, stack, value) else value
    for index in range(0, 2 * walls, 2):
        for later in range(index + 2, 2 * walls + 2):
            values[later] = values[index + 1] if values[later] == values[index] else values[later]
    return values[2 * walls] == values[2 * walls + 1]


@inlined
def _is_silent(program: Program, stack: Stack, unit: int) -> bool:
    rule, side = program.rule_of[unit], stack.sides[unit] + 1
    return program.rules[rule, side, 0] == 0 and program.rules[rule, side, 1] == 0


@inlined
def is_at_origin(
    program: Program, stack: Stack, scratch: Scratch, unit: int, vertex: int, slots: int
) -> bool:
    """Whether the unit and all walls of the vertex have no constant term, as in a network without biases.

    Those walls meet in one point, and the origin is on them all.
    """
    first, stop = program.linear
    if not first <= unit < stop:
        return False
    walls = tight_slots(stack, vertex, slots, scratch.walls)
    for index in range(walls):
        wall = abs(stack.path[scratch.walls[index]]) - 1
        if not (first <= wall < stop or 0 < wall < coordinates(stack)):
            return False
    return True


@inlined
def integer_bits(
    program: Program,
    modular: ModularTables,
    stack: Stack,
    scratch: Scratch,
    unit: int,
    vertex: int,
    slots: int,
) -> float:
    """log2 of a bound on the factor that turns the unit's value at the vertex into an integer.

    The vertex is a vector of minors of its walls, which Hadamard's inequality bounds.
    """
    size = coordinates(stack)
    walls = tight_slots(stack, vertex, slots, scratch.walls)
    if walls > len(scratch.walls) or not stack.points[vertex, size] <= USABLE_RADIUS:
        return np.inf
    total, largest = 0.0, 0.0
    for index in range(walls):
        bits = height(program, modular, stack, abs(stack.path[scratch.walls[index]]) - 1)
        if not bits < np.inf:
            return np.inf
        total, largest = total + bits, max(largest, bits)
    return modular.grain[unit] + min(total, (size - 1) * largest) + 2


@inlined
def height(program: Program, modular: ModularTables, stack: Stack, unit: int) -> float:
    """log2 of a bound on the 1-norm of a unit's form, scaled to integers. Below 0, the form is zero."""
    form, stride = form_of(program, stack, unit)
    return np.log2(stack.arena[form + (coordinates(stack) + 1) * stride]) + modular.grain[unit]


@compiled
def vanishes_modulo(
    program: Program, modular: ModularTables, stack: Stack, unit: int, vertex: int, bits: float
) -> bool:
    """Whether residues prove that an integer value of fewer than `bits` bits is zero."""
    if not bits < PRIME_BITS * modular.primes.shape[1]:
        if bits < 2.0**30:
            stack.registers[PRIMES_WANTED] = int(bits / PRIME_BITS) + 1
        return False
    _update_residues(program, modular, stack, program.layer_of[unit], vertex)
    value, point = modular.scratch[0], modular.points[vertex]
    _dot(modular.maps[unit], point, modular.primes, value)
    for prime in range(int(bits / PRIME_BITS) + 1):
        # The residues are of a multiple of the vertex. If the prime divides that factor, they say nothing.
        informative = False
        for k in range(len(point)):
            informative |= point[k, prime] != 0
        if value[prime] != 0 or not informative:
            return False
    return True


@inlined
def _update_residues(program: Program, modular: ModularTables, stack: Stack, layer: int, vertex: int) -> None:
    """Catch up along the current path. Backtracking lowers the two marks."""
    registers = stack.registers
    for known in range(registers[KNOWN_LAYERS], layer + 1):
        _map_residues(program, modular, stack, known - 1)
    registers[KNOWN_LAYERS] = max(registers[KNOWN_LAYERS], layer + 1)
    for known in range(registers[KNOWN_VERTICES], vertex + 1):
        _vertex_residues(modular, stack.facts[known], known)
    registers[KNOWN_VERTICES] = max(registers[KNOWN_VERTICES], vertex + 1)


@inlined
def _map_residues(program: Program, modular: ModularTables, stack: Stack, layer: int) -> None:
    """The residues of the map that follows this layer."""
    following, shift = program.layers[layer + 1, FIRST], program.layers[layer, TARGETS]
    for unit in range(following, program.layers[layer + 2, FIRST]):
        _clear(modular.maps[unit])
        for prime in range(modular.primes.shape[1]):
            modular.maps[unit, 0, prime] = modular.biases[unit, prime]
    share = modular.scratch[2:]
    for unit in range(program.layers[layer, FIRST], following):
        if _is_silent(program, stack, unit):
            continue
        rule, side = program.rule_of[unit], stack.sides[unit] + 1
        _clear(share)
        for prime in range(modular.primes.shape[1]):
            share[0, prime] = modular.rules[rule, side, 1, prime]
        _add_multiple(share, modular.rules[rule, side, 0], modular.maps[unit], modular.primes)
        for entry in range(program.starts[unit], program.starts[unit + 1]):
            if program.weights[entry] != 0:
                row = entry - program.starts[unit] if shift < 0 else program.targets[entry - shift]
                _add_multiple(modular.maps[following + row], modular.weights[entry], share, modular.primes)


@inlined
def _vertex_residues(modular: ModularTables, facts: Array, vertex: int) -> None:
    """wall(b) · a − wall(a) · b, for parents a and b; a vertex with one parent twice is its copy."""
    first, second = modular.points[facts[FIRST_PARENT]], modular.points[facts[SECOND_PARENT]]
    here, there, point = modular.scratch[0], modular.scratch[1], modular.points[vertex]
    _dot(modular.maps[facts[WALL]], first, modular.primes, here)
    _dot(modular.maps[facts[WALL]], second, modular.primes, there)
    copy = facts[FIRST_PARENT] == facts[SECOND_PARENT]
    for prime in range(len(here)):
        here[prime], there[prime] = (0.0, 1.0) if copy else (-here[prime], there[prime])
    _clear(point)
    _add_multiple(point, there, first, modular.primes)
    _add_multiple(point, here, second, modular.primes)


@inlined
def _clear(vector: Array) -> None:
    for k in range(vector.shape[0]):
        for prime in range(vector.shape[1]):
            vector[k, prime] = 0.0


@inlined
def _reduced(value: float, primes: Array, prime: int) -> float:
    return value - primes[0, at(prime)] * np.rint(value * primes[1, at(prime)])


@compiled
def _add_multiple(total: Array, factor: Array, vector: Array, primes: Array) -> None:
    for k in range(len(total)):
        for prime in range(len(factor)):
            total[k, prime] = _reduced(total[k, prime] + factor[prime] * vector[k, prime], primes, prime)


@compiled
def _dot(form: Array, point: Array, primes: Array, value: Array) -> None:
    for prime in range(len(value)):
        value[prime] = 0.0
    for k in range(len(form)):
        for prime in range(len(value)):
            value[prime] = _reduced(value[prime] + form[k, prime] * point[k, prime], primes, prime)
