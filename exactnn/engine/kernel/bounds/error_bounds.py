"""Bounds the error against a target on one cell: an output, plus a formula in the features.

At a point Σ λ_i v_i, a feature is Σ λ_i g(v_i) for its affine part g, plus a shift within its noise. With that
shift held fixed, the formula exceeds the mean of its values at the vertices by at most its *bulge*.
docs/internals/filter.md derives it.
"""

import numpy as np

from exactnn.engine.kernel.bounds.ball_arithmetic import Ball, plus, spanning, times, upper_end
from exactnn.engine.kernel.bounds.jets import part, put, run
from exactnn.engine.kernel.bounds.zonotope import SLACK
from exactnn.engine.kernel.decorators import compiled, inlined
from exactnn.engine.kernel.state import Tape, Target, Zonotope
from exactnn.engine.kernel.vectors import at
from exactnn.numbers.floats import SAFETY, Array

VALUES = 0  # in place of a coordinate to differentiate by
NOISE, LOW, HIGH, BEND = range(4)  # the columns of Target.spans


@inlined
def load_forms(target: Target, zonotope: Zonotope, table: Array, stride: int, symbols: int) -> None:
    """Take the affine parts from a table whose rows are bounded, and note how far each can be from its row."""
    size = zonotope.vertices.shape[1]
    for row in range(len(target.spans)):
        noise = zonotope.bounds[SLACK, row]
        for line in range(size + 1):
            target.forms[row, line] = table[at(line * stride + row)]
        for line in range(size + 1, size + 1 + symbols):
            noise += abs(table[at(line * stride + row)])
        target.spans[row, NOISE] = noise


@compiled
def error_bound(target: Target, vertices: Array, axis: int, to_prune: bool) -> tuple[float, float, int]:
    """Of the error, or of its derivative by one coordinate: an upper bound, its bulge, and the highest vertex.

    A bound that is wanted only `to_prune` is infinite as soon as the vertices show that it cannot.
    """
    tape = target.values if axis == VALUES else target.slopes
    for feature in range(target.features if axis != VALUES else 0):
        put(tape.jets[target.features + feature], 0, _slope(target, target.outputs + feature, axis))
    above, below, place = _at_vertices(target, tape, vertices, axis)
    if to_prune and not max(above, below) < target.reached[0]:
        return np.inf, np.inf, place
    _run_on_box(target, tape)
    jet, bound, bulge = tape.jets[-1], -np.inf, 0.0
    for sign in (1, -1):
        if target.sign != -sign:
            _measure_bends(target, jet, sign)
            own = _bulge(target, tape, vertices)
            smooth = _upper_bound((above if sign > 0 else below, own))
            rough = _upper_bound((_output_top(target, axis, sign) + sign * jet[0, 0], jet[0, 1]))
            if min(smooth, rough) > bound:
                bound, bulge = min(smooth, rough), own
    return bound, bulge, place


@inlined
def _upper_bound(ball: Ball) -> float:
    """Never NaN, so that it can be compared."""
    end = upper_end(ball)
    return end if end < np.inf else np.inf


@inlined
def _value(target: Target, row: int, vertex: Array) -> Ball:
    """Widens the row's span to hold it."""
    value, span = 0.0, target.spans[at(row)]
    for k in range(len(vertex)):
        value += target.forms[at(row), k] * vertex[k]
    span[LOW], span[HIGH] = min(span[LOW], value), max(span[HIGH], value)
    return value, span[NOISE]


@inlined
def _range(target: Target, row: int) -> Ball:
    span = target.spans[at(row)]
    return plus(spanning(span[LOW], span[HIGH]), (0.0, span[NOISE]))


@inlined
def _slope(target: Target, row: int, axis: int) -> Ball:
    """On a finished cell, by the parameter that the coordinate stands for."""
    return times((target.forms[row, axis], target.forms[row, -1]), part(target.rates, axis - 1))


@inlined
def _at_vertices(target: Target, tape: Tape, vertices: Array, axis: int) -> tuple[float, float, int]:
    """Upper bounds on the error and on its negative, if they count, and the highest vertex. Raises `reached`."""
    above, below, reached, place = -np.inf, -np.inf, target.reached[0], 0
    for row in range(len(target.spans)):
        target.spans[row, LOW], target.spans[row, HIGH] = np.inf, -np.inf
    for vertex in range(len(vertices)):
        for feature in range(target.features):
            put(tape.jets[feature], 0, _value(target, target.outputs + feature, vertices[vertex]))
        run(tape, 0)
        rest, before = part(tape.jets[-1], 0), max(above, below)
        for row in range(target.outputs):
            own = _value(target, row, vertices[vertex]) if axis == VALUES else _slope(target, row, axis)
            error, radius = plus(own, rest)
            high, negated_low = _upper_bound((error, radius)), _upper_bound((-error, radius))
            if target.sign >= 0:
                above, reached = max(above, high), max(reached, -negated_low)
            if target.sign <= 0:
                below, reached = max(below, negated_low), max(reached, -high)
        place = vertex if max(above, below) > before else place
    target.reached[0] = reached
    return above, below, place


@inlined
def _run_on_box(target: Target, tape: Tape) -> None:
    """Each feature has its whole range, and half that range is its direction."""
    for feature in range(target.features):
        ball = _range(target, target.outputs + feature)
        put(tape.jets[feature], 0, ball)
        put(tape.jets[feature], 1 + feature, (ball[1], 0.0))
    run(tape, target.features)


@inlined
def _measure_bends(target: Target, jet: Array, sign: int) -> None:
    """Sign · formula + Σ bend · t² is convex, with each feature as t in [−1, 1]. By Gershgorin's discs."""
    features = target.features
    for i in range(features):
        centre, disc = 0.0, 0.0
        for j in range(features):
            middle, radius = part(jet, 1 + features + max(i, j) * (max(i, j) + 1) // 2 + min(i, j))
            centre, disc = (
                (-sign * middle, disc + radius) if i == j else (centre, disc + radius + abs(middle))
            )
        target.spans[at(target.outputs + i), BEND] = max(_upper_bound((centre, disc)), 0.0) / 2


@inlined
def _bulge(target: Target, tape: Tape, vertices: Array) -> float:
    """The greatest Σ bend · t² at a vertex."""
    bulge = 0.0
    for vertex in range(len(vertices)):
        total = 0.0
        for feature in range(target.features):
            row, (middle, reach) = target.outputs + feature, part(tape.jets[feature], 0)
            value, noise = _value(target, row, vertices[vertex])
            total += target.spans[at(row), BEND] * min(
                ((abs(value - middle) + noise) / reach + 2.0**-99) ** 2, 1.0
            )
        bulge = max(bulge, total if total < np.inf else np.inf)
    return bulge * SAFETY


@inlined
def _output_top(target: Target, axis: int, sign: int) -> float:
    """An upper bound on sign · output. With the formula's range it serves where that is not smooth."""
    top = -np.inf
    for row in range(target.outputs):
        middle, radius = _range(target, row) if axis == VALUES else _slope(target, row, axis)
        top = max(top, _upper_bound((sign * middle, radius)))
    return top


@inlined
def is_due(waits: Array, layer: int) -> bool:
    """Whether to try a bound. Where a network fits its target closely, or cells tie, most only cost time."""
    if waits[at(layer), 1] <= 0:
        return True
    waits[at(layer), 1] -= 1
    return False


@inlined
def note_attempt(waits: Array, layer: int, has_helped: bool, patience: int) -> None:
    """After more failures in a row than the patience, each makes the next attempt wait longer."""
    waits[at(layer), 0] = 0 if has_helped else waits[at(layer), 0] + 1
    waits[at(layer), 1] = waits[at(layer), 0] - patience
