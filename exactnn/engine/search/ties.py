"""The signs of outputs at the vertices of many cells, with the exact zeros that float balls leave open.

A claim that holds with equality has such a zero in every cell, and exact geometry for each would cost a
thousand times as much as listing them.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from exactnn.engine.enumeration.cells import Batch
from exactnn.engine.lowering.exact_maps import Forms, walls_and_outputs
from exactnn.engine.lowering.stages import Stage
from exactnn.numbers.floats import Array
from exactnn.numbers.integers import Integers

_SHORT = 2**48  # integers that a double holds with bits to spare


def may_hold(batch: Batch, strict: Array, goals: Sequence[Sequence[int]]) -> Array:
    """[cell, output]: False only if the output is nowhere ≥ 0 in the cell, or nowhere > 0 if it is `strict`.

    Ties are looked into only on cells where they may rule out a goal, which is a list of outputs.
    """
    values, errors = batch.values()
    firsts, negative = batch.starts[:-1], -values > errors
    possible = np.logical_or.reduceat(~negative, firsts)
    harmless = strict | batch.at_infinity[:, None]  # where a zero does not make the inequality hold
    surely = np.logical_or.reduceat(~negative & ((values > errors) | ~harmless), firsts)
    wanted = np.zeros_like(possible)
    for goal in goals:
        wanted[:, goal] |= possible[:, goal].all(axis=1, keepdims=True)
    doubtful = ~negative & (wanted & ~surely)[batch.owners]
    if not doubtful.any():
        return possible
    with np.errstate(all="ignore"):
        zero = _zeros(batch, doubtful, np.abs(values) + errors)
    return np.logical_or.reduceat(~negative & ~zero, firsts)


def _zeros(batch: Batch, doubtful: Array, sizes: Array) -> Array:
    """[vertex, output]: some of the doubtful values that are exactly 0. `sizes` bound their magnitudes."""
    cells = np.unique(batch.owners[doubtful.any(axis=1)])
    numerators, denominator = _maps(batch, cells)
    maps = np.zeros(batch.maps.shape, numerators.dtype)
    maps[cells] = numerators.transpose(1, 0, 2)
    zero = doubtful & (maps == 0).all(axis=2)[batch.owners]
    if not len(vertices := np.flatnonzero((doubtful & ~zero).any(axis=1))):
        return zero
    places, walls, wall_of = _walls_at(batch, vertices)
    # A vertex is a vector of minors of its walls, so Hadamard's bound makes a value that is not 0 large.
    lengths = np.array([math.log2(max(1, square)) / 2 for square in (walls * walls).sum(axis=1)])
    bits = np.bincount(places, lengths[wall_of], len(vertices)) + math.log2(denominator)
    least = (np.abs(batch.points[vertices]).max(axis=1) - batch.radii[vertices]) * 2.0 ** -(bits + 1)
    zero[vertices] |= doubtful[vertices] & (sizes[vertices] < least[:, None]) & (bits < 900)[:, None]
    # With long weights that shows nothing, but an output is often a multiple of a wall.
    pairs, outputs = np.nonzero((doubtful & ~zero)[vertices[places]])
    at, wall = vertices[places[pairs]], walls[wall_of[pairs]]
    form, lead = maps[batch.owners[at], outputs].astype(object), (wall != 0).argmax(axis=1)[:, None]
    pivot, own = np.take_along_axis(wall, lead, 1), np.take_along_axis(form, lead, 1)
    is_multiple = (form * pivot == wall * own).all(axis=1) & (pivot[:, 0] != 0)
    zero[at[is_multiple], outputs[is_multiple]] = True
    return zero


def _maps(batch: Batch, cells: Array) -> Forms:
    """The exact maps, by rounding if each ball holds only one multiple of their common denominator."""
    denominator = _denominator(batch.plan.stages)
    if denominator < _SHORT:
        scaled = batch.maps[cells] * denominator
        if (batch.map_errors[cells] * denominator < 0.25).all() and (np.abs(scaled) < _SHORT).all():
            return Forms(np.rint(scaled).astype(np.int64).transpose(1, 0, 2), denominator)
    return batch.exact_maps(cells)


def _denominator(stages: Sequence[Stage]) -> int:
    """A common one for the outputs' maps on all cells."""
    common = 1
    for before, stage in pairwise(stages):
        common *= before.integer_rules.denominator * stage.denominator
        common = math.lcm(common, stage.integer_bias.denominator)
    return common


def _walls_at(batch: Batch, vertices: Array) -> tuple[Array, Integers, Array]:
    """For each wall at one of these vertices: the vertex's position, and its row in a table of primitive forms."""
    stages = batch.plan.stages
    is_choice = np.concatenate([stage.is_candidate for stage in stages])
    places, decisions = batch.walls_at(vertices)
    units = np.abs(decisions) - 1
    places, units = places[~is_choice[units]], units[~is_choice[units]]
    cells, owner = np.unique(batch.owners[vertices], return_inverse=True)
    keys, wall_of = np.unique(owner[places] * len(is_choice) + units, return_inverse=True)
    walls, _ = walls_and_outputs(stages, batch.sides[cells], *np.divmod(keys, len(is_choice)))
    return places, walls // np.maximum(np.gcd.reduce(walls, axis=1), 1)[:, None], wall_of
