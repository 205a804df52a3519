"""Which cells share part of a facet, decided exactly.

In a continuous network, the cell whose pattern differs only in the facet's unit is the neighbour, if it exists.
It does not where several walls coincide. Then the facet is named by its *sign vector*: on the relative interior
of a face every unit has one sign and every maximum one set of tied candidates, and the points with those signs
are just that relative interior. So cells meet in whole facets, and two facets are one if their names agree.
With jumps that fails, and the facets on each wall are intersected in pairs.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from exactnn.engine.enumeration.cells import Batch
from exactnn.engine.enumeration.planning import chart_of
from exactnn.engine.enumeration.region import Region
from exactnn.engine.lowering.exact_maps import as_keys, stage_forms
from exactnn.engine.lowering.plan import Plan
from exactnn.engine.lowering.stages import COMPARISON, first_units
from exactnn.errors import UnsupportedError
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Point, Polytope, box_of
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY, Array, chunks
from exactnn.numbers.integers import Integers
from exactnn.runtime.job import Job
from exactnn.runtime.pool import results_of

_ENTRIES = 2**19  # facets times units that are named at once
_PRIME = 2**31 - 1


class Borders(NamedTuple):
    """The patterns of some cells, and the cell and the unit of some of their facets."""

    patterns: Array
    cells: Array
    units: Array
    walls: list[tuple[Region, int]]  # the region and the slot of each facet, where the network jumps


def borders(batch: Batch, cells: Array | None = None) -> Borders:
    """With the facets of these cells, or of all."""
    cells, slots, units = batch.facets(np.arange(len(batch)) if cells is None else cells)
    walls = [] if batch.plan.program.continuous else _with_regions(batch, cells, slots)
    return Borders(patterns_of(batch.plan, batch.sides), cells, units, walls)


def _with_regions(batch: Batch, cells: Array, slots: Array) -> list[tuple[Region, int]]:
    regions = {cell: batch.region(cell) for cell in set(cells.tolist())}
    return [(regions[cell], slot) for cell, slot in zip(cells.tolist(), slots.tolist())]


def neighbouring_cells(batches: Sequence[Batch], known: Mapping[Plan, Array], job: Job) -> Array:
    """Sorted pairs i < j among the cells of all parts of a domain. Two parts can only meet if they are in one flat.

    Those within some parts are `known`.
    """
    firsts, found = np.cumsum([0, *map(len, batches)]), [np.zeros((0, 2), np.int64)]
    plans = [batch.plan for batch in batches]
    found += known.values()
    for plan in (plan for plan in dict.fromkeys(plans) if plan not in known):
        own = [borders(batch) for batch in batches if batch.plan is plan]
        found.append(neighbours(plan, own, job) + firsts[plans.index(plan)])
    for flat in dict.fromkeys(map(_flat_of, dict.fromkeys(plans))):
        if len(parts := [plan for plan in dict.fromkeys(plans) if _flat_of(plan) == flat]) > 1:
            near = [(_near(b, parts), first) for b, first in zip(batches, firsts) if b.plan in parts]
            cells = np.concatenate([own + first for (own, _), first in near])
            walls = [wall for (_, own), _ in near for wall in own]
            pairs = _overlapping_facets(cells, np.zeros(firsts[-1], np.int64), walls, job)
            found.append(np.array([*pairs], np.int64).reshape(-1, 2))
    return _sorted(np.concatenate(found), firsts[-1])


def _flat_of(plan: Plan) -> Hashable:
    """Equal for parts of a domain that have the same free parameters, with the same meaning."""
    solved = frozenset((index, form.terms, form.constant) for index, form in plan.chart.solved.items())
    return plan.chart.polytope.corners, solved


def require_one_flat(plans: Iterable[Plan], purpose: str) -> None:
    if len(set(map(_flat_of, plans))) > 1:
        raise UnsupportedError(
            f"The parts of the domain are not in one flat with the same parameters, so they do not {purpose}; "
            "ask about them one by one."
        )


@np.errstate(all="ignore")
def _near(batch: Batch, parts: Sequence[Plan]) -> tuple[Array, list[tuple[Region, int]]]:
    """The facets, and their cells, that no single constraint surely keeps from each other part."""
    (facets, cells, slots), chart = batch.all_facets, batch.plan.chart
    is_near = np.zeros(len(cells), bool)
    for other in (other for other in parts if other is not batch.plan):
        forms = chart.matrix(other.chart.constraints).to_floats()
        reach = (batch.radii[:, None] + (forms.shape[1] + 4) * ROUNDOFF) * (np.abs(forms).sum(axis=1) + TINY)
        is_outside = batch.points @ forms.T < -reach * SAFETY - TINY
        is_near |= ~np.logical_and.reduceat(is_outside[facets.members], facets.starts[:-1]).any(axis=1)
    return cells[is_near], _with_regions(batch, cells[is_near], slots[is_near])


def neighbours(plan: Plan, parts: Sequence[Borders], job: Job, kinds: Array | None = None) -> Array:
    """Sorted pairs i < j of cells, numbered through all parts; with `kinds`, only pairs of one kind."""
    patterns = np.concatenate([part.patterns for part in parts])
    firsts = np.cumsum([0, *(len(part.patterns) for part in parts)])
    cells = np.concatenate([part.cells + first for part, first in zip(parts, firsts)])
    kinds = np.zeros(len(patterns), np.int64) if kinds is None else kinds
    if plan.program.continuous:
        pairs = _whole_facets(plan, patterns, cells, np.concatenate([part.units for part in parts]), job)
    else:
        walls = [wall for part in parts for wall in part.walls]
        pairs = np.array([*_overlapping_facets(cells, kinds, walls, job)], np.int64).reshape(-1, 2)
    return _sorted(pairs[kinds[pairs[:, 0]] == kinds[pairs[:, 1]]], len(patterns))


def _sorted(pairs: Array, cells: int) -> Array:
    """Each once."""
    keys = np.sort(pairs.min(axis=1) * cells + pairs.max(axis=1))
    return np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], cells))


def patterns_of(plan: Plan, sides: Array) -> Array:
    """A bit per unit. Only at a jump does it matter whether a unit is zero or negative."""
    return np.packbits(sides > 0 if plan.program.continuous else np.hstack([sides > 0, sides < 0]), axis=1)


def sides_of(plan: Plan, patterns: Array) -> Array:
    units = len(plan.program.layer_of)
    bits = np.unpackbits(patterns, axis=1).view(np.int8)
    positive = bits[:, :units]
    return 2 * positive - 1 if plan.program.continuous else positive - bits[:, units : 2 * units]


def flipped(patterns: Array, cells: Array, units: Array) -> Array:
    """For each of these cells, the one whose pattern differs only in the unit beside it; or −1."""
    order, found = np.argsort(keys := as_keys(patterns)), np.empty(len(cells), np.int64)
    for chunk in chunks(len(cells), _ENTRIES // patterns.shape[1]):
        changed, own = patterns[cells[chunk]], units[chunk]
        changed[np.arange(len(own)), own >> 3] ^= (128 >> (own & 7)).astype(np.uint8)
        near = order[np.searchsorted(keys, as_keys(changed), sorter=order).clip(max=len(keys) - 1)]
        found[chunk] = np.where((patterns[near] == changed).all(axis=1), near, -1)
    return found


def _whole_facets(plan: Plan, patterns: Array, cells: Array, units: Array, job: Job) -> Array:
    across = flipped(patterns, cells, units)
    pairs, cells, units = np.column_stack([cells, across])[across >= 0], cells[across < 0], units[across < 0]
    if not len(cells):
        return pairs
    parts = chunks(len(cells), _ENTRIES // len(plan.program.layer_of))
    tasks = [partial(_names, plan, patterns, cells[chunk], units[chunk]) for chunk in parts]
    names = as_keys(np.concatenate([*results_of(tasks, job)]))
    order = np.argsort(names)
    same = np.flatnonzero(names[order[1:]] == names[order[:-1]])
    return np.concatenate([pairs, np.column_stack([cells[order[same]], cells[order[same + 1]]])])


def _names(plan: Plan, patterns: Array, cells: Array, units: Array) -> Array:
    """The sign vector of each facet, in two bits a unit."""
    distinct, owner = np.unique(cells, return_inverse=True)
    sides = sides_of(plan, patterns[distinct])
    forms = np.concatenate([own.numerators[:, k] for own, k in stage_forms(plan.stages, sides)], dtype=object)
    vanishes, positive = _proportional(forms, owner, units), sides[owner] > 0
    is_signed = np.concatenate(
        [np.array([r.tested and r != COMPARISON for r in s.rules])[s.rule_of] for s in plan.stages]
    )
    marks = [(positive & ~vanishes)[:, is_signed], vanishes[:, is_signed], *_ties(plan, positive, vanishes)]
    return np.packbits(np.hstack(marks), axis=1)


def _proportional(forms: Integers, owner: Array, units: Array) -> Array:
    """[facet, unit]: whether forms[unit, owner] is a multiple of the facet's own form.

    Then all 2 by 2 minors of the two vanish, and so does that of two projections modulo a prime, which few pass.
    """
    residues = (forms % _PRIME).astype(np.int64)
    factors = np.random.default_rng(0).integers(_PRIME, size=(2, forms.shape[2]))
    first, second = (((residues * row % _PRIME).sum(axis=2) % _PRIME).T[owner] for row in factors)
    own = np.arange(len(units)), units
    found = (first * second[own][:, None] - second * first[own][:, None]) % _PRIME == 0
    facets, rows = np.nonzero(found & (forms != 0).any(axis=2).T[owner])
    walls, others = (forms[chosen, owner[facets]] for chosen in (units[facets], rows))
    pivot = np.arange(len(rows)), (walls != 0).argmax(axis=1)
    found[facets, rows] = (others * walls[pivot][:, None] == walls * others[pivot][:, None]).all(axis=1)
    return found


def _ties(plan: Plan, positive: Array, vanishes: Array) -> Iterator[Array]:
    """For the maxima of each size, [facet, candidate]: whether it is the cell's winner, or equal to it there."""
    tops = first_units(plan.stages)
    groups = [(top + first, size) for top, stage in zip(tops, plan.stages) for first, size in stage.groups]
    for size in sorted({size for _, size in groups}):
        firsts, rivals = np.array([[first] for first, own in groups if own == size]), np.arange(size)
        winners = positive[:, firsts + rivals].argmax(axis=2)[:, :, None]
        low, high = np.minimum(winners, rivals), np.maximum(winners, rivals)
        rows = np.where(low < high, firsts + size + high * (high - 1) // 2 + low, 0)
        tied = np.take_along_axis(vanishes, rows.reshape(len(rows), -1), axis=1)
        yield tied | (low == high).reshape(len(rows), -1)


class _Facet(NamedTuple):
    cell: int
    region: Region
    generators: tuple[frozenset[Point], ...]


def _overlapping_facets(
    cells: Array, kinds: Array, walls: Sequence[tuple[Region, int]], job: Job
) -> Iterator[tuple[int, int]]:
    by_wall: dict[tuple[int, Inequality], list[_Facet]] = defaultdict(list)
    for cell, (region, slot) in zip(cells.tolist(), walls):
        job.check_time()
        wall = region.wall(slot)
        by_wall[kinds[cell], wall].append(_Facet(cell, region, region.generators_on(wall)))
    for (kind, wall), near in by_wall.items():
        far = by_wall.get((kind, wall.as_equality()[1]), []) if wall.terms[0][1] > 0 else []
        for own, other in product(_by_part(near), _by_part(far)):
            # A facet that two cells share whole has no third beside it in their parts.
            yield from ((own[key].cell, other[key].cell) for key in own.keys() & other.keys())
            rests = ([a[key] for key in a.keys() - b.keys()] for a, b in ((own, other), (other, own)))
            yield from _partly_shared(*rests, job=job)


def _by_part(facets: Sequence[_Facet]) -> Iterable[dict[Hashable, _Facet]]:
    found: dict[int, dict[Hashable, _Facet]] = defaultdict(dict)
    for facet in facets:
        found[id(facet.region.domain)][facet.generators] = facet
    return found.values()


def _partly_shared(near: list[_Facet], far: list[_Facet], *, job: Job) -> Iterator[tuple[int, int]]:
    if not far:
        return
    lows, highs = np.swapaxes([box_of(*facet.generators) for facet in far], 0, 1)
    for first, region, generators in near:
        low, high = box_of(*generators)
        for second, other, _ in compress(far, ((lows <= high) & (low <= highs)).all(axis=1)):
            job.check_time()
            common = chart_of(Polytope(region.domain.dimension, (*region.closure, *other.walls)), job)
            if common and common.dimension == region.dimension - 1:
                yield first, second
