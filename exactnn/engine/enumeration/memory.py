"""Makes and enlarges the kernel's arrays. No capacity is fixed; only the total is limited."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import numpy as np

from exactnn.engine.kernel import state
from exactnn.engine.kernel.state import (
    COUNT,
    FIRST,
    FIRST_WORD,
    GAUGE,
    KNOWN_LAYERS,
    KNOWN_VERTICES,
    LINES,
    REFINED,
    SLOTS,
    SNAP,
    STRIDE,
    SUM,
    VERTICES,
    WIDTH,
    WORDS,
    Goals,
    ModularTables,
    Output,
    Program,
    Scratch,
    Stack,
    Tape,
    Zonotope,
)
from exactnn.engine.kernel.vertices import evaluation_error
from exactnn.engine.lowering.packing import aligned_zeros, to_words
from exactnn.engine.lowering.plan import Plan
from exactnn.engine.lowering.residues import no_residues
from exactnn.errors import LimitError
from exactnn.numbers.floats import SAFETY, TINY, Array

MAX_BYTES = 2**30  # for any one array of a walk
_MAX_REFINED = 24  # coordinates; beyond, elimination costs more than the rare exact sign
_MAX_TABLE = 2**18  # floats in a zonotope; one with more symbols is too loose to be worth its time
_ROUNDS = 16  # of the game that weighs the rows of a goal
_GROWING = {
    state.NO_FRAMES: ("frames", "opens"),
    state.NO_SLOTS: ("path",),
    state.NO_ARENA: ("arena",),
    state.NO_VERTICES: ("points", "tight", "signs", "facts"),
    state.NO_MEMBERS: ("members",),
}


def new_stack(program: Program) -> Stack:
    layers, size = program.layers, int(program.layers[0, WIDTH])
    words, slot_words = int(layers[-1, FIRST_WORD]), size // 64 + 1
    vertices = 4 * size + 2 ** (min(size, 8) + 4)
    return Stack(
        registers=np.zeros(SNAP + 1, np.int64),
        frames=np.zeros((64, LINES + 1), np.int64),
        opens=np.zeros((64, layers[:, WORDS].max()), np.int64),
        members=np.empty(8 * vertices, np.int64),
        path=np.zeros(64 * slot_words, np.int64),
        sides=np.zeros(layers[-1, FIRST], np.int8),
        required=np.zeros(2 * words, np.int64),
        arena=aligned_zeros((size + 2) * int(layers[:, STRIDE].sum()) + 2**14),
        maps=np.zeros(len(layers), np.int64),
        points=np.empty((vertices, size + 1)),
        tight=np.zeros((vertices, slot_words), np.int64),
        signs=np.zeros((vertices, 2 * words), np.int64),
        facts=np.zeros((vertices, REFINED + 1), np.int64),
        few_open=np.zeros((len(layers), 2), np.int64),
    )


def reset(program: Program, stack: Stack, required: Array) -> None:
    """Start from the whole space: the origin, and a line along each coordinate, which is its gauge."""
    layers, size = program.layers, stack.points.shape[1] - 1
    points, tight, gauges = _whole_space(size)
    count, stride = len(points), layers[0, STRIDE]
    stack.registers[:SNAP] = 0
    stack.registers[KNOWN_LAYERS], stack.registers[KNOWN_VERTICES] = 1, count
    stack.frames[0] = 0
    stack.frames[0, [COUNT, VERTICES, SLOTS, SUM, LINES]] = count, count, size, (size + 2) * stride, size - 1
    stack.members[:count], stack.path[:size] = np.arange(count), np.arange(1, size + 1)
    stack.points[:count], stack.tight[:count, : tight.shape[1]] = points, tight
    stack.facts[:count] = 0
    stack.facts[:count, GAUGE], stack.facts[:count, REFINED] = gauges, 1
    # The first layer's map is the identity, and the second has no biases.
    stack.arena[: (size + 2) * (stride + layers[1, STRIDE])] = 0
    table = stack.arena[: (size + 2) * stride].reshape(size + 2, stride)
    table[:size, :size], table[size], table[size + 1] = np.identity(size), TINY, SAFETY
    stack.opens[0, : layers[0, WORDS]] = to_words(np.ones(size, bool))
    stack.required[:] = required_rows(program, required)


def required_rows(program: Program, required: Array) -> Array:
    """As in `Stack.required`, from the side that each of the plan's units must have, or 0."""
    sides = np.where(program.names >= 0, required[program.names], 0)
    units = np.flatnonzero(sides)
    layers = program.layers[program.layer_of[units]]
    rows, words = units - layers[:, FIRST], np.zeros(2 * program.layers[-1, FIRST_WORD], np.int64)
    np.bitwise_or.at(words, 2 * (layers[:, FIRST_WORD] + (rows >> 6)) + (sides[units] < 0), 1 << (rows & 63))
    return words


@cache
def _whole_space(size: int) -> tuple[Array, Array, Array]:
    gauges = np.array([*(sign * k for k in range(1, size) for sign in (-1, 1)), 0])
    points = np.zeros((len(gauges), size + 1))
    points[np.arange(len(gauges)), np.abs(gauges)] = np.where(gauges < 0, -1, 1)
    points[:, size] = evaluation_error(size)
    return points, np.array([to_words(point[:size] == 0) for point in points]), gauges


def new_scratch(program: Program, stack: Stack) -> Scratch:
    size, vertices = stack.points.shape[1] - 1, len(stack.points)
    widest = int(program.layers[:, STRIDE].max())
    return Scratch(
        signs=np.zeros(2 * stack.opens.shape[1], np.int64),
        rows=np.empty(widest, np.int64),
        slopes=np.empty(widest),
        starts=np.empty(widest, np.int64),
        stops=np.empty(widest, np.int64),
        shares=np.empty((max(size + 1, 12), widest)),
        sorted=np.empty((4, vertices), np.int64),
        counts=np.zeros(4, np.int64),
        edges=np.empty((vertices, 2), np.int64),
        table=np.empty(4 * size * vertices + size + 64, np.int64),
        keys=_keys(len(stack.path)),
        walls=np.empty(len(stack.path), np.int64),
        values=np.empty(2 * len(stack.path) + 2, np.int64),
        system=np.empty((2 * size + 4, size) if size <= _MAX_REFINED else (0, 0)),
    )


@cache
def _keys(slots: int) -> Array:
    """Distinct words that look random: the SplitMix64 mixer, which is a bijection."""
    keys = np.arange(1, slots + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return keys.view(np.int64)


def new_modular_tables(plan: Plan, program: Program, stack: Stack) -> ModularTables:
    """A restriction has the denominators of its units, and no residues."""
    size, units, names = plan.chart.dimension + 1, len(stack.sides), program.names
    residues = no_residues() if len(program.settled) else plan.residues
    primes, grain, grid = residues.primes.shape[1], np.full(units, np.inf), np.zeros(units)
    if plan.knows_denominators:
        grain[names >= 0], grid[names >= 0] = (table[names[names >= 0]] for table in plan.denominators)
    maps, points = np.empty((units, size, primes)), np.empty((len(stack.points), size, primes))
    if primes:
        maps[:size] = np.identity(size)[:, :, None]
        points[: 2 * size - 1] = _whole_space(size)[0][:, :size, None]
    return ModularTables(grain, grid, *residues, maps, points, np.empty((size + 2, primes)))


def new_goals(plan: Plan, stack: Stack, goals: Sequence[Sequence[int]], aim: int) -> Goals:
    rows = np.array([row for goal in goals for row in goal], np.int64)
    return Goals(
        aim=aim,
        starts=np.array(list(accumulate(map(len, goals), initial=0))),
        rows=rows,
        thresholds=np.zeros(len(goals)),
        alive=np.ones((len(stack.frames), len(goals)), np.int8),
        excess=np.full(len(stack.frames), np.inf),
        finds=np.zeros((2, plan.chart.dimension + 1)),
        dead_layers=np.full(len(plan.stages), -np.inf),
        tie_breaks=plan.chart.tie_breaks,
        log=np.empty(2**14 + 4 * (len(rows) + len(goals)) if aim == state.CERTIFY else 0, np.int64),
    )


NO_TAPE = Tape(np.zeros((0, 0), np.int64), np.zeros((0, 0, 0)), np.zeros((0, 0)))


def new_zonotope(program: Program, stack: Stack, goals: Goals | None) -> Zonotope:
    size, widest = stack.points.shape[1] - 1, int(program.layers[:, STRIDE].max())
    table = max((size + 1) * widest, min((size + 1 + len(stack.sides)) * widest, _MAX_TABLE))
    rows = 0 if goals is None else np.diff(goals.starts).max(initial=0)
    return _zonotope(len(stack.points), size, table, widest, size + 1 + len(stack.sides), rows)


def _zonotope(vertices: int, size: int, table: int, widest: int, lines: int, rows: int) -> Zonotope:
    return Zonotope(
        vertices=np.empty((vertices, size)),
        radius=np.empty(1),
        tables=np.zeros((2, table)),
        bounds=np.empty((5, widest)),
        lines=np.empty(lines, np.int64),
        ones=np.ones((1, lines)),
        shifts=np.empty(widest),
        facts=np.zeros(2, np.int64),
        origins=np.empty(widest, np.int64),
        scores=np.empty(widest),
        combined=np.empty(lines),
        weights=np.empty(rows, np.int64),
        payoffs=np.empty((_ROUNDS, rows)),
        tableau=np.empty((_ROUNDS + 1, rows + 1)),
        labels=np.empty(_ROUNDS + rows, np.int64),
    )


NO_ZONOTOPE = _zonotope(0, 0, 0, 0, 0, 0)


def deepened(goals: Goals) -> Goals:
    """With room for twice as many frames."""
    return goals._replace(alive=_doubled(goals.alive), excess=_doubled(goals.excess))


def new_output(plan: Plan, stack: Stack, detail: int, cells: int = 0, vertices: int = 0) -> Output:
    size = plan.chart.dimension + 1
    return Output(
        detail=detail,
        filled=np.zeros(2, np.int64),
        maps=np.empty((cells, (size + 2) * plan.program.layers[-2, STRIDE])),
        sides=np.empty((cells, len(plan.program.names)), np.int8),
        paths=np.empty((cells if vertices else 0, len(stack.path)), np.int32),
        upper_bounds=np.full((cells, 2), [-np.inf, np.inf]),
        ends=np.empty(cells, np.int64),
        points=np.empty((vertices, size + 1)),
        tight=np.empty((vertices, stack.tight.shape[1]), np.int64),
        gauges=np.empty(vertices, np.int64),
    )


def widened(output: Output, stack: Stack) -> Output:
    """With room for as many slots as the stack has."""
    paths, tight = padded(output.paths, len(stack.path)), padded(output.tight, stack.tight.shape[1])
    return output._replace(paths=paths, tight=tight)


def grown(stack: Stack, status: int) -> Stack:
    """With twice the room for what the kernel lacked."""
    stack = stack._replace(**{name: _doubled(getattr(stack, name)) for name in _GROWING[status]})
    return stack._replace(tight=padded(stack.tight, len(stack.path) // 64))


def padded(table: Array, columns: int) -> Array:
    return table if table.shape[1] >= columns else np.pad(table, ((0, 0), (0, columns - table.shape[1])))


def _doubled(array: Array) -> Array:
    if 2 * array.nbytes > MAX_BYTES:
        raise LimitError(
            "The cells have too many vertices to list; fix some inputs, or take a line or a plane."
        )
    larger = np.zeros((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
