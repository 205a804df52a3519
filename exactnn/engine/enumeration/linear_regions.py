"""Linear regions: activation regions with one affine map, merged across their common facets."""

import math
from collections.abc import Sequence

import numpy as np

from exactnn.engine.enumeration.adjacency import borders, find, neighbours, patterns_of, sides_of
from exactnn.engine.enumeration.cells import Batch, batches
from exactnn.engine.enumeration.count import out_of_time
from exactnn.engine.enumeration.map_reduce import MapReduce
from exactnn.engine.lowering.exact_maps import output_forms
from exactnn.engine.lowering.plan import Plan
from exactnn.engine.lowering.residues import modulo_one_prime
from exactnn.engine.lowering.stages import Stage
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY, Array
from exactnn.parallel.reduction import run_in_parallel
from exactnn.runtime.job import Job

_PROBES = 3  # projections of a map, by which most maps are told apart
_CHUNK = 512  # cells whose exact maps are computed at once
_FEW = 8  # cells that floats cannot tell apart
_ALONE = -1  # the class of a cell whose map no other cell has


Surveyed = tuple[tuple[Array, Array, Array], ...]


class _Survey(MapReduce[Surveyed]):
    """For each batch: its patterns, and the lower and upper ends of its projections."""

    def fresh(self, known: Surveyed) -> Surveyed:
        return ()

    def of_batch(self, batch: Batch, so_far: Surveyed) -> Surveyed:
        return ((patterns_of(self.plan, batch.sides), *_projections(batch)),)

    def merged(self, total: Surveyed, part: Surveyed) -> Surveyed:
        return total + part

    def progress(self, total: Surveyed) -> str:
        return f"{sum(len(patterns) for patterns, _, _ in total):,} regions"


class _Census:
    """All cells, known by their patterns. Two cells have the same class exactly if they have the same map."""

    def __init__(self, plan: Plan, job: Job) -> None:
        nothing: Surveyed = ()
        surveyed, unfinished = run_in_parallel(_Survey(plan, shapes=False), nothing, [()], job)
        if unfinished:
            raise out_of_time(sum(len(patterns) for patterns, _, _ in surveyed), job)
        self.patterns, lows, highs = (np.concatenate(column) for column in zip(*surveyed))
        self.classes = np.full(len(self.patterns), _ALONE)
        suspects = _overlapping(lows, highs)
        if len(suspects) > _FEW:  # weight decay leaves units too faint for floats, but not for residues
            suspects = suspects[
                _classes(plan, self.patterns[suspects], job, *modulo_one_prime(plan.stages)) != _ALONE
            ]
        self.classes[suspects] = _classes(plan, self.patterns[suspects], job, plan.stages)


def count_linear_regions(plan: Plan, job: Job) -> tuple[int, int]:
    """The numbers of activation regions and of linear regions."""
    census = _Census(plan, job)
    cells = len(census.classes)
    if (census.classes == _ALONE).all():
        return cells, cells
    with Job.start_up():
        from scipy.sparse import coo_array, csgraph
    first, second = _neighbours(plan, census, job).T
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(cells, cells))
    return cells, int(csgraph.connected_components(graph, directed=False)[0])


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


def _classes(plan: Plan, patterns: Array, job: Job, stages: Sequence[Stage], prime: int = 0) -> Array:
    numbers: dict[tuple[int, ...], int] = {}
    classes = []
    for start in range(0, len(patterns), _CHUNK):
        job.check_time()
        numerators, denominator = output_forms(
            stages, sides_of(plan, patterns[start : start + _CHUNK]), prime
        )
        for entries in numerators.transpose(1, 0, 2).reshape(numerators.shape[1], -1).tolist():
            common = math.gcd(denominator, *entries)
            classes.append(
                numbers.setdefault(tuple(v // common for v in (denominator, *entries)), len(numbers))
            )
    found = np.array(classes, np.int64)
    return np.where(np.bincount(found)[found] > 1, found, _ALONE)


def _neighbours(plan: Plan, census: _Census, job: Job) -> Array:
    """Pairs of cells of one class that share a facet."""
    parts, classes = [], []
    for batch in batches(plan, job):
        classes.append(census.classes[find(census.patterns, patterns_of(plan, batch.sides))])
        parts.append(borders(batch, np.flatnonzero(classes[-1] != _ALONE)))
    return neighbours(plan, parts, job, np.concatenate(classes))
