"""The arrays that the kernel works on, and the names of their columns.

A point of the domain is a homogeneous vector (1, u), and a direction is (0, u), so a cell is a cone and
all its generators are called vertices. A *row* is one pre-activation of a layer; counted through all
layers it is a *unit*. Within a cell each row is a linear form, and a layer's forms are its *map*.
"""

from typing import NamedTuple

from exactnn.numbers.floats import Array

# Why a walk returned.
GO, DONE, FULL, UNDECIDED, NO_FRAMES, NO_SLOTS, NO_ARENA, NO_VERTICES, NO_MEMBERS, SMALL = range(10)

# Columns of Program.layers.
FIRST, WIDTH, STRIDE, FIRST_WORD, WORDS, TARGETS, FIRST_GROUP, TESTS, TAIL = range(9)

# In Program.ties: the value 0. Lower numbers name values that are no unit's output here.
ZERO = -1


class Program(NamedTuple):
    """A chain of layers, in floats. One more row of `layers` than there are layers closes the ranges.

    It is the plan's network, or the restriction of that to a cell. There the last TAIL rows of a layer are
    partial sums, with which the rows of the next layer begin.
    """

    layers: Array
    layer_of: Array  # per unit
    starts: Array  # per unit: where its outgoing weights begin in `weights`
    weights: Array
    targets: Array  # the row that a weight leads to, at its index less layers[TARGETS]; −1 there means dense
    biases: Array  # per unit
    rule_of: Array  # per unit
    rules: Array  # [rule, side + 1] = (slope, offset) of the unit's output
    tested: Array  # the set of rows whose sign matters
    grouped: Array  # the set of rows that belong to a maximum
    passing: Array  # [word, side + 1]: the set of rows whose output on that side is not 0
    groups: Array  # (first row, candidates) of each maximum; its comparisons follow the candidates
    supports: Array  # per unit of the first two layers: the set of coordinates in its form
    linear: tuple[int, int]  # a range of units whose forms have no constant term
    ties: Array  # per unit, if there are maxima: two values that are equal where it is 0 (see `zeros.is_tie`)
    names: Array  # per unit: its number in the plan, or −1
    settled: Array  # of a restriction: the sides of the plan's other units
    last: int  # the layer in which cells are complete
    is_partial: bool  # whether the network goes on after that layer, so that the driver takes the cells over
    continuous: bool


class ModularTables(NamedTuple):
    """What proves a value zero: denominators, and the program modulo some primes (the last axis)."""

    grain: Array  # per unit: log2 of a common denominator of its form; infinite until it is needed
    grid: Array  # per unit: that denominator, if a double holds it; otherwise 0
    primes: Array  # the primes, and in a second row their reciprocals
    weights: Array
    biases: Array
    rules: Array
    maps: Array  # [unit, coordinate]
    points: Array  # [vertex, coordinate]
    scratch: Array


# Columns of Stack.frames: a cell that is being walked, or waits for its turn.
LAYER, START, COUNT, VERTICES, SLOTS, SUM, LINES = range(7)

# Columns of Stack.facts. A vertex lies where the wall of unit WALL crosses the edge between its parents.
EVALUATED, GAUGE, FIRST_PARENT, SECOND_PARENT, WALL, REFINED = range(6)

# Stack.registers. The frames below BOTTOM belong to another program.
TOP, CELLS, CULPRIT, KNOWN_LAYERS, KNOWN_VERTICES, PRIMES_WANTED, LOGGED, BOTTOM, SNAP = range(9)


class Stack(NamedTuple):
    """One path from the domain down to the current cell, and the siblings that wait beside it."""

    registers: Array
    frames: Array
    opens: Array  # per frame: the set of rows of its layer that are not settled yet
    members: Array  # each frame's vertices, from START on
    path: Array  # per slot, one decision: ±(unit + 1), the side taken
    sides: Array  # per settled unit: −1, 0 or 1
    required: Array  # sets of rows that must be positive (even words) or negative (odd words)
    arena: Array  # maps, and the partial sums of next maps: coordinates, then error, then norm
    maps: Array  # per layer: where its map is in the arena
    points: Array  # per vertex: coordinates of magnitude at most 1, then their error radius
    tight: Array  # per vertex: the set of slots whose walls it lies on
    signs: Array  # per vertex: the positive rows (even words) and negative rows (odd); both if undecided
    facts: Array
    few_open: Array  # per layer: the least and the most open rows with which a cell is SMALL


class Scratch(NamedTuple):
    """Working space. Nothing here outlives a step."""

    signs: Array  # the union of the signs of a cell's vertices, for its layer
    rows: Array  # a queue of rows, with their slopes and the ranges of their outgoing weights
    slopes: Array
    starts: Array
    stops: Array
    shares: Array  # [coordinate or error, position in the queue]
    sorted: Array  # a cell's vertices by sign + 1
    counts: Array  # of each sign
    edges: Array
    table: Array  # a hash table of edges
    keys: Array  # a random word per slot
    walls: Array
    values: Array  # the ties of those walls
    system: Array


class Tape(NamedTuple):
    """A formula as a list of steps, of which the first are its arguments."""

    steps: Array  # an operation, two earlier steps, and a range of `tables`
    jets: Array  # [step, derivative] = (middle, radius)
    tables: Array


class Target(NamedTuple):
    """An error: each of the first outputs, plus a formula in the features that follow."""

    prunes: bool  # whether to leave out the subtrees that stay below the error that is reached
    has_slopes: bool  # whether the derivatives count too
    values: Tape
    slopes: Tape  # of the derivative; its arguments are the features and then their slopes
    outputs: int
    features: int
    sign: int  # of the errors that count; 0 for both
    rates: Array  # per coordinate, as a ball: its derivative by its parameter
    weights: Array  # per feature: the reciprocal of its range on the domain; 0 if the formula is linear in it
    cuts: int  # at most, to sharpen the bound of one cell
    reached: Array  # an error that is surely reached, then a bound on that of the last finished cell
    forms: Array  # per output and feature: its affine part on the cell, then the error of that
    spans: Array
    waits: Array  # per layer: how often a bound has failed in a row, and how many cells to pass untried


# Goals.aim: to find a point that meets a goal; the same with a log of the proof; to pass ever higher thresholds.
DECIDE, CERTIFY, MAXIMISE = range(3)


class Goals(NamedTuple):
    """What a search looks for. A cell in which no goal can be met is pruned."""

    aim: int
    starts: Array  # goal g has the output rows rows[starts[g] : starts[g + 1]]
    rows: Array
    thresholds: Array
    alive: Array  # [frame, goal]: not ruled out yet
    excess: Array  # per frame: by how much a goal can pass its threshold there, at most
    finds: Array  # unless to MAXIMISE: the best trial point (its lead, then its coordinates), and the next
    dead_layers: Array  # to MAXIMISE: per layer, a tie-break that is reached where all its units give 0
    tie_breaks: Array  # per coordinate: the linear function by which equal values are ranked
    log: Array  # to CERTIFY: the tree so far


# Zonotope.facts: how many origins there are; a later layer whose units all give 0, or −1.
ORIGINS, SILENT = range(2)


class Zonotope(NamedTuple):
    """Working space for the zonotope of one cell."""

    vertices: Array
    radius: Array  # one number, for all of them
    tables: Array  # of two successive layers; the outputs end up in the first
    bounds: Array
    lines: Array
    ones: Array
    shifts: Array  # of the queued rows
    facts: Array
    origins: Array  # the open rows of the cell that have a symbol
    scores: Array  # of those rows
    combined: Array  # a weighted sum of output rows
    weights: Array
    payoffs: Array  # [round, row of a goal]
    tableau: Array
    labels: Array


# Output.filled.
CELLS_OUT, VERTICES_OUT = range(2)
# Output.detail: of a finished cell, nothing is kept; its map and sides; or its vertices too.
COUNTS, MAPS, SHAPES = range(3)


class Output(NamedTuple):
    """Finished cells."""

    detail: int
    filled: Array
    maps: Array
    sides: Array
    paths: Array
    upper_bounds: Array  # per cell: an error that is reached, and a bound on its own
    ends: Array  # per cell: where its vertices end
    points: Array
    tight: Array
    gauges: Array
