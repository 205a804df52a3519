"""Which vertices of different cells are one point, by their patterns alone.

Let two cells of a continuous network differ only in units that vanish at a vertex v of the first. Layer by layer,
the second cell's forms then have the true values at v. If a vertex of the second is defined by those very units,
it is v. At a maximum, read "the candidates that tie" for "units that vanish". The converse fails where more
walls meet than must, so this finds most copies and never a false one.
"""

from collections.abc import Sequence

import numpy as np

from exactnn.engine.enumeration.cells import Batch
from exactnn.engine.lowering.plan import Plan
from exactnn.numbers.floats import Array

_BYTES = 2**22  # of patterns that are compared at once


def originals(batches: Sequence[Batch]) -> Array:
    """For each vertex, numbered through batches of one plan: a vertex that is the same point, and its own original."""
    plan, every = batches[0].plan, np.arange(sum(len(batch.points) for batch in batches))
    if not plan.program.continuous:
        return every
    patterns = np.concatenate([np.packbits(batch.sides > 0, axis=1) for batch in batches])
    firsts, marked = np.cumsum([0, *map(len, batches)]), _marked_units(plan)
    cells = np.concatenate([batch.owners + first for batch, first in zip(batches, firsts)])
    tables = [_marks(batch, marked) for batch in batches]
    width = max(table.shape[1] for table in tables)
    marks = np.concatenate([np.pad(table, ((0, 0), (0, width - table.shape[1]))) for table in tables])
    bits = patterns[cells[:, None], marks >> 3] & (128 >> (marks & 7)).astype(np.uint8)
    # A hash proposes, and a comparison decides.
    factors = np.random.default_rng(0).integers(-(2**63), 2**63, 9 * patterns.shape[1])
    hashes = np.einsum("cb,b->c", patterns, factors[: patterns.shape[1]])[cells]
    hashes += (factors[patterns.shape[1] + marks] - bits * factors[marks >> 3]) @ np.ones(width, np.int64)
    found = first_alike(hashes)
    is_copy = (marks == marks[found]).all(axis=1) & ~np.concatenate([batch.at_infinity for batch in batches])
    is_copy &= _distances(patterns, cells, cells[found]) == np.count_nonzero(bits != bits[found], axis=1)
    return np.where(is_copy, found, every)


def first_alike(keys: Array) -> Array:
    """For each key, the position of the first one that equals it."""
    order, found = np.argsort(keys), np.empty(len(keys), np.int64)
    starts = np.flatnonzero(np.append(True, keys[order[1:]] != keys[order[:-1]])[: len(keys)])
    found[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(keys)))
    return found


def _marked_units(plan: Plan) -> Array:
    """[unit, 1 or 2]: the units whose sides mean nothing on its wall. For a comparison, its two candidates."""
    tops = np.cumsum([0, *(stage.width for stage in plan.stages)])
    marked = np.repeat(np.arange(tops[-1])[:, None], 2 if any(s.groups for s in plan.stages) else 1, axis=1)
    for top, stage in zip(tops, plan.stages):
        if stage.groups:
            marked[top + stage.comparisons[0]] = top + stage.comparisons[1:].T
    return marked


def _marks(batch: Batch, marked: Array) -> Array:
    """[vertex, k]: its marked units, ascending. Unit 0, the wall at infinity, fills the rows up."""
    rows, decisions = batch.walls_at(np.arange(len(batch.points)))
    keys = np.sort(rows[:, None] * len(marked) + marked[np.abs(decisions) - 1], axis=None)
    rows, units = np.divmod(keys[np.diff(keys, prepend=-1) != 0], len(marked))
    counts = np.bincount(rows, minlength=len(batch.points))
    table = np.zeros((len(counts), counts.max()), np.int32)
    table[np.arange(table.shape[1]) < counts[:, None]] = units
    return table


def _distances(patterns: Array, first: Array, second: Array) -> Array:
    """In how many units each two cells differ."""
    words = np.pad(patterns, ((0, 0), (0, -patterns.shape[1] % 8))).view(np.uint64)
    step = max(1, _BYTES // patterns.shape[1])
    chunks = (slice(start, start + step) for start in range(0, len(first), step))
    return np.concatenate([np.bitwise_count(words[first[c]] ^ words[second[c]]).sum(axis=1) for c in chunks])
