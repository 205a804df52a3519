"""Linear regions: activation regions with one affine map, merged across their common facets."""

import math
from collections.abc import Sequence

import numpy as np

from exactnn.engine.enumeration.adjacency import Borders, borders, flipped, neighbours, patterns_of, sides_of
from exactnn.engine.enumeration.cells import Batch, batches
from exactnn.engine.enumeration.count import out_of_time
from exactnn.engine.enumeration.faces import first_alike
from exactnn.engine.enumeration.map_reduce import MapReduce
from exactnn.engine.kernel.state import FIRST
from exactnn.engine.lowering.exact_maps import as_keys, output_forms
from exactnn.engine.lowering.plan import Plan
from exactnn.engine.lowering.residues import modulo_one_prime
from exactnn.engine.lowering.stages import Stage
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY, Array, chunks
from exactnn.parallel.reduction import run_in_parallel
from exactnn.runtime.job import Job

_PROBES = 3  # projections of a map, by which most maps are told apart
_CHUNK = 512  # cells whose exact maps are computed at once
_FEW = 8  # cells that floats cannot tell apart
_ENTRIES = 2**20  # cells times units that are followed back at once

Projected = tuple[tuple[Array, Array, Array], ...]


class _Projection(MapReduce[Projected]):
    """For each batch: its patterns, and the lower and upper ends of its projections."""

    def fresh(self, known: Projected) -> Projected:
        return ()

    def of_batch(self, batch: Batch, so_far: Projected) -> Projected:
        return ((patterns_of(self.plan, batch.sides), *_projections(batch)),)

    def merged(self, total: Projected, part: Projected) -> Projected:
        return total + part

    def progress(self, total: Projected) -> str:
        return f"{sum(len(patterns) for patterns, _, _ in total):,} regions"


def _classes(plan: Plan, job: Job) -> tuple[Array, Array]:
    """The patterns of all cells, and for each a class. Two have the same class exactly if they have the same map."""
    nothing: Projected = ()
    projected, unfinished = run_in_parallel(_Projection(plan, shapes=False), nothing, [()], job)
    if unfinished:
        raise out_of_time(sum(len(patterns) for patterns, _, _ in projected), job)
    patterns, lows, highs = (np.concatenate(column) for column in zip(*projected))
    alike, suspects = np.arange(len(patterns)), _overlapping(lows, highs)
    alike[suspects] = suspects[first_alike(as_keys(_live_patterns(plan, patterns[suspects], job)))]
    suspects = np.unique(alike[suspects])
    suspects = suspects[_overlapping(lows[suspects], highs[suspects])]
    if len(suspects) > _FEW:  # weight decay leaves units too faint for floats, but not for residues
        by_residues = _same_maps(plan, patterns[suspects], job, *modulo_one_prime(plan.stages))
        suspects = suspects[_is_shared(by_residues)]
    same = np.arange(len(alike))
    same[suspects] = suspects[_same_maps(plan, patterns[suspects], job, plan.stages)]
    return patterns, same[alike]


def count_linear_regions(plan: Plan, job: Job) -> tuple[int, int]:
    """The numbers of activation regions and of linear regions."""
    patterns, classes = _classes(plan, job)
    cells = len(classes)
    if not _is_shared(classes).any():
        return cells, cells
    parts, classes = _borders(plan, patterns, classes, job)
    firsts, pairs = np.cumsum([0, *(len(part.patterns) for part in parts)]), np.zeros((0, 2), np.int64)
    if plan.program.continuous:  # most classes are connected across single units, which takes no arithmetic
        patterns = np.concatenate([part.patterns for part in parts])
        own = np.concatenate([part.cells + first for part, first in zip(parts, firsts)])
        other = flipped(patterns, own, np.concatenate([part.units for part in parts]))
        pairs = np.column_stack([own, other])[(other >= 0) & (classes[own] == classes[other])]
        components = _components(pairs, cells)
        is_split = np.isin(classes, classes[components != components[first_alike(classes)]])
        kept = (is_split[part.cells + first] for part, first in zip(parts, firsts))
        parts = [part._replace(cells=part.cells[k], units=part.units[k]) for part, k in zip(parts, kept)]
    pairs = np.concatenate([pairs, neighbours(plan, parts, job, classes)])
    return cells, int(_components(pairs, cells).max()) + 1


def _components(pairs: Array, cells: int) -> Array:
    with Job.start_up():
        from scipy.sparse import coo_array, csgraph
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(cells, cells))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1])


def _is_shared(classes: Array) -> Array:
    return np.bincount(classes)[classes] > 1


def _projections(batch: Batch) -> tuple[Array, Array]:
    """Intervals around some fixed linear functions of each map."""
    entries = batch.maps.reshape(len(batch), -1)
    factors = np.cos(np.arange(1, entries.shape[1] * _PROBES + 1) ** 2).reshape(-1, _PROBES)
    with np.errstate(all="ignore"):
        rounding = np.abs(entries).sum(axis=1) * (entries.shape[1] + 4) * ROUNDOFF
        radii = ((batch.map_errors.sum(axis=1) + rounding) * SAFETY + TINY)[:, None]
        centres = entries @ factors
        known = np.isfinite(centres + radii)
        return np.where(known, centres - radii, -np.inf), np.where(known, centres + radii, np.inf)


def _overlapping(lows: Array, highs: Array) -> Array:
    """The cells that each projection fails to tell from some other."""
    suspects = np.arange(len(lows))
    for probe in range(_PROBES):
        suspects = suspects[np.argsort(lows[suspects, probe])]
        meets = lows[suspects[1:], probe] <= np.maximum.accumulate(highs[suspects[:-1], probe])
        suspects = suspects[np.union1d(np.flatnonzero(meets), np.flatnonzero(meets) + 1)]
    return np.sort(suspects)


def _live_patterns(plan: Plan, patterns: Array, job: Job) -> Array:
    """Without the units that reach no output on the cell, such as those that lose in pooling.

    From the last stage back, cells that agree on the rest have the same such units, and so they have one map.
    """
    firsts, found = plan.program.layers[:, FIRST], np.empty_like(patterns)
    stages = [*enumerate(plan.stages)][: len(plan.chart.stages) : -1]
    links = [stage.weights.multiplier(lambda w: np.ones(w.shape, np.float32)) for _, stage in stages]
    passing = [(stage.float_rules[:, :, 0] != 0)[stage.rule_of].T.copy() for _, stage in stages]
    for chunk in chunks(len(patterns), _ENTRIES // firsts[-1]):
        job.check_time()
        sides = sides_of(plan, patterns[chunk])
        is_live = np.zeros(sides.shape, bool)
        is_live[:, firsts[-2] :] = True
        for (number, _), link, (left, middle, right) in zip(stages, links, passing):
            own = sides[:, (rows := slice(*firsts[number : number + 2]))]
            passes = is_live[:, rows] & ((own < 0) & left | (own == 0) & middle | (own > 0) & right)
            _, distinct, owner = np.unique(as_keys(np.packbits(passes, axis=1)), True, True)
            reads = link.backward(passes[distinct].astype(np.float32)) != 0
            is_live[:, firsts[number - 1] :][:, : reads.shape[1]] = reads[owner]
        found[chunk] = patterns_of(plan, sides * is_live)
    return found


def _same_maps(plan: Plan, patterns: Array, job: Job, stages: Sequence[Stage], prime: int = 0) -> Array:
    """For each cell, the first one with its exact map, or with its residues."""
    firsts: dict[tuple[int, ...], int] = {}
    found: list[int] = []
    for chunk in chunks(len(patterns), _CHUNK):
        job.check_time()
        numerators, denominator = output_forms(stages, sides_of(plan, patterns[chunk]), prime)
        for entries in numerators.transpose(1, 0, 2).reshape(numerators.shape[1], -1).tolist():
            common = math.gcd(denominator, *entries)
            found.append(firsts.setdefault(tuple(v // common for v in (denominator, *entries)), len(found)))
    return np.array(found, np.int64)


def _borders(plan: Plan, patterns: Array, classes: Array, job: Job) -> tuple[list[Borders], Array]:
    """Of the cells that share their class; and the classes of all, in the order of this walk."""
    parts, is_shared = [], _is_shared(classes)
    numbers = {key: number for number, key in enumerate(as_keys(patterns).tolist())}
    order: list[int] = []
    for batch in batches(plan, job):
        order += [numbers[key] for key in as_keys(patterns_of(plan, batch.sides)).tolist()]
        parts.append(borders(batch, np.flatnonzero(is_shared[order[-len(batch) :]])))
    return parts, classes[order]
