"""Which vertices of different cells are one point, by their patterns alone.

Let two cells of a continuous network differ only in units that vanish at a vertex v of the first. Layer by layer,
the second cell's forms then have the true values at v. If a vertex of the second is defined by those very units,
it is v. At a maximum, read "the candidates that tie" for "units that vanish". The converse fails where more
walls meet than must, so this finds most copies and never a false one.

Pooled ReLUs tie at 0 all the time. A winner that only repeats a ReLU which is off, or which vanishes at v, is 0 there,
so it does not matter which of those wins.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from exactnn.engine.enumeration.cells import Batch
from exactnn.engine.enumeration.faces import first_alike
from exactnn.engine.lowering.plan import Plan
from exactnn.engine.lowering.stages import first_units
from exactnn.numbers.floats import Array, chunks
from exactnn.numbers.structured import Structured

_BYTES = 2**22  # of patterns that are compared at once
_VERTICES = 2**14  # at once, for the cache


def originals(batches: Sequence[Batch]) -> Array:
    """For each vertex, numbered through batches of one plan: a vertex that is the same point, and its own original."""
    plan, every = batches[0].plan, np.arange(sum(len(batch.points) for batch in batches))
    if not plan.program.continuous:
        return every
    repeaters, repeated = _repeated_relus(plan)
    patterns = np.concatenate([_patterns(batch, repeaters, repeated) for batch in batches])
    firsts, marked = np.cumsum([0, *map(len, batches)]), _marked_units(plan)
    cells = np.concatenate([batch.owners + first for batch, first in zip(batches, firsts)])
    ignored = marks = _marks(batches, marked)
    if len(repeaters):
        ignored = _marks(batches, np.hstack([marked, _table(repeated, repeaters, len(marked))]))
    # A hash proposes, and a comparison decides.
    factors = np.random.default_rng(0).integers(-(2**63), 2**63, 9 * patterns.shape[1])
    hashes = np.einsum("cb,b->c", patterns, factors[: patterns.shape[1]])[cells]
    bits = ignored.astype(np.uint8)
    for own in chunks(len(cells), _VERTICES):
        places = ignored[own] >> 3
        bits[own] = patterns[cells[own, None], places] & 128 >> (bits[own] & 7)
        hashes[own] += np.einsum("vk->v", factors[patterns.shape[1] + marks[own]])
        hashes[own] -= np.einsum("vk,vk->v", bits[own], factors[places])
    found, is_copy = first_alike(hashes), ~np.concatenate([batch.at_infinity for batch in batches])
    words = np.pad(patterns, ((0, 0), (0, -patterns.shape[1] % 8))).view(np.uint64)
    for own in chunks(len(cells), _VERTICES):
        is_copy[own] &= (marks[own] == marks.take(found[own], axis=0)).all(axis=1)
        excused = np.count_nonzero(bits[own] != bits.take(found[own], axis=0), axis=1)
        is_copy[own] &= _distances(words, cells[own], cells[found[own]]) == excused
    return np.where(is_copy, found, every)


def _marked_units(plan: Plan) -> Array:
    """[unit, 1 or 2]: the units whose sides mean nothing on its wall. For a comparison, its two candidates."""
    tops = first_units(plan.stages)
    marked = np.repeat(np.arange(tops[-1])[:, None], 2 if any(s.groups for s in plan.stages) else 1, axis=1)
    for top, stage in zip(tops, plan.stages):
        if stage.groups:
            marked[top + stage.comparisons[0]] = top + stage.comparisons[1:].T
    return marked


def _repeated_relus(plan: Plan) -> tuple[Array, Array]:
    """The candidates that are a multiple of one unit which gives 0 unless it is positive, and those units."""
    tops, found = first_units(plan.stages), [np.zeros((2, 0), np.int64)]
    for (first, before), (top, stage) in pairwise(zip(tops, plan.stages)):
        if stage.groups and not isinstance(weights := stage.weights, Structured):
            is_alone = (np.diff(weights.row_starts) == 1) & stage.is_candidate
            is_alone[stage.bias.rows] = False
            rows, sources = np.flatnonzero(is_alone), weights.columns[weights.row_starts[:-1][is_alone]]
            is_relu = np.array([rule.tested and not any(rule.marks[:2]) for rule in before.rules])
            found.append(np.array([top + rows, first + sources])[:, is_relu[before.rule_of[sources]]])
    repeaters, repeated = np.hstack(found)
    return repeaters[order := np.argsort(repeated)], repeated[order]


def _patterns(batch: Batch, repeaters: Array, repeated: Array) -> Array:
    positive = batch.sides > 0
    positive[:, repeaters] &= positive[:, repeated]
    return np.packbits(positive, axis=1)


def _marks(batches: Sequence[Batch], marked: Array) -> Array:
    """[vertex, k]: the units that its walls mark, each once and ascending."""
    tables, shift = [], len(marked).bit_length()
    for batch in batches:
        rows, decisions = batch.walls_at(np.arange(len(batch.points)))
        keys = np.sort(rows[:, None] << shift | marked.take(np.abs(decisions) - 1, axis=0), axis=None)
        units = keys & (1 << shift) - 1
        kept = (np.diff(keys, prepend=-1) != 0) & (units != 0)
        tables.append(_table(keys[kept] >> shift, units[kept], len(batch.points)))
    width = max(table.shape[1] for table in tables)
    return np.concatenate([np.pad(table, ((0, 0), (0, width - table.shape[1]))) for table in tables])


def _table(rows: Array, units: Array, count: int) -> Array:
    """The units of each of the ascending rows. Unit 0, the wall at infinity, is never positive and fills them up."""
    counts = np.bincount(rows, minlength=count)
    table = np.zeros((count, counts.max()), np.int32)
    table[np.arange(table.shape[1]) < counts[:, None]] = units
    return table


def _distances(words: Array, first: Array, second: Array) -> Array:
    """In how many units each two cells differ."""
    parts = chunks(len(first), _BYTES // words[0].nbytes)
    return np.concatenate([np.bitwise_count(words[first[c]] ^ words[second[c]]).sum(axis=1) for c in parts])
