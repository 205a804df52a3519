"""Cells with their vertices numbered: equal points get one number, and different points never do."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from exactnn.analysis.complexes.frames import Frame, quotients
from exactnn.engine import Batch, originals, primitive, small_parts
from exactnn.errors import LimitError
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY, Array
from exactnn.numbers.integers import Integers
from exactnn.runtime.job import Job
from exactnn.runtime.pool import results_of

MAX_BYTES = 2**32  # of the cells that are held at once, and the work on them
_CELL_BYTES = 800  # at least
_INCIDENCE_BYTES = 64  # for each vertex of each facet, while facets are matched
COARSE = 2.0**-18  # a ball that is wider, for its scale, is replaced by the exact value
_PROBES = 4  # projections, by which most vertices are told apart


def require_room(batches: Sequence[Batch], further_cells: int = 0) -> None:
    incidences = sum(len(batch.points) * batch.plan.chart.dimension for batch in batches)
    held = sum(batch.nbytes for batch in batches) + _CELL_BYTES * further_cells
    if held + _INCIDENCE_BYTES * incidences > MAX_BYTES:
        raise LimitError(
            f"The regions take more than {MAX_BYTES >> 30} GB in memory; take a smaller domain, or iterate over them."
        )


class CellComplex:
    """The cells of some batches, whose domains have the same parameters, numbered in order.

    The batches list each cell's vertices on their own: here those are *corners*. Corner c of batch b is the vertex
    `members[b][c]`. Directions count as vertices, scaled so that their largest coordinate is ±1.
    """

    def __init__(self, batches: Sequence[Batch], job: Job) -> None:
        self.batches, self.job = batches, job
        self.frames = {plan: Frame(plan.chart) for plan in {batch.plan for batch in batches}}
        self.first_cells = np.cumsum([0, *map(len, batches)])
        self._first_corners = np.cumsum([0, *(len(batch.points) for batch in batches)])
        found: list[Array] = []
        for _, own in groupby(batches, lambda batch: batch.plan):
            found.append(originals([*own]) + sum(map(len, found)))
        is_original = np.concatenate(found) == np.arange(self._first_corners[-1])
        self._corners, members = (
            np.flatnonzero(is_original),
            (np.cumsum(is_original) - 1)[np.concatenate(found)],
        )
        self._place()
        self.members = np.split(self._merge()[members], self._first_corners[1:-1])

    def exact(self, vertices: Array) -> Integers:
        """Homogeneous in the parameters, and primitive. Their doubles become the nearest ones."""
        new = np.unique(vertices[~self._is_exact[vertices]])
        if len(new):
            tasks = [
                partial(_exact_vectors, self.batches[number], self.frames[self.batches[number].plan], corners)
                for number, corners in self._by_batch(self._corners[new])
            ]
            vectors = self._vectors[new] = np.concatenate([*results_of(tasks, self.job)])
            scales = np.where(self.is_direction[new], np.abs(vectors).max(axis=1), vectors[:, 0])
            self._is_exact[new], self.vertices[new] = True, quotients(vectors[:, 1:], scales[:, None])
            self.radii[new] = np.abs(self.vertices[new]).max(axis=1) * ROUNDOFF + TINY
        return self._vectors[vertices]

    def _by_batch(self, corners: Array) -> Iterator[tuple[int, Array]]:
        """Of ascending corners."""
        for number, own in enumerate(np.split(corners, np.searchsorted(corners, self._first_corners[1:-1]))):
            if len(own):
                yield number, own - self._first_corners[number]

    def _place(self) -> None:
        parts = []
        for number, corners in self._by_batch(self._corners):
            batch = self.batches[number]
            balls = self.frames[batch.plan].balls(batch.points[corners], batch.radii[corners])
            parts.append((*balls, batch.at_infinity[corners]))
        self.vertices, self.radii, blurs, self.is_direction = map(np.concatenate, zip(*parts))
        self._is_exact = np.zeros(len(blurs), bool)
        self._vectors: Integers = np.zeros((len(blurs), self.vertices.shape[1] + 1), object)
        self.exact(np.flatnonzero(~(blurs <= COARSE) | ~np.isfinite(self.radii) | self.is_direction))

    def _merge(self) -> Array:
        """Compare exactly the vertices that their balls do not tell apart. Returns the new number of each."""
        suspects, firsts = _overlapping(self.vertices, self.radii), np.arange(len(self.radii))
        seen: dict[tuple[int, ...], int] = {}
        vectors = map(tuple, self.exact(suspects).tolist())
        firsts[suspects] = [*map(seen.setdefault, vectors, suspects.tolist())]
        kept = firsts == np.arange(len(firsts))
        self.vertices, self.radii, self.is_direction = (
            self.vertices[kept],
            self.radii[kept],
            self.is_direction[kept],
        )
        self._corners, self._is_exact, self._vectors = (
            self._corners[kept],
            self._is_exact[kept],
            self._vectors[kept],
        )
        return (np.cumsum(kept) - 1)[firsts]


def exact_corners(batch: Batch, corners: Array) -> Iterator[tuple[Integers, Integers]]:
    """For ascending corners, some at a time: their vectors in the chart, and the numerators of their maps."""
    cells, owners = np.unique(batch.owners[corners], return_inverse=True)
    chosen = batch.take(cells)
    corners = corners - batch.starts[cells][owners] + chosen.starts[owners]
    for part in small_parts(chosen):
        own, corners = (
            corners[corners < len(part.points)],
            corners[corners >= len(part.points)] - len(part.points),
        )
        vectors, maps = part.exact_points(own)
        yield part.oriented(own, vectors), maps.numerators


def _exact_vectors(batch: Batch, frame: Frame, corners: Array) -> Integers:
    vectors = frame.vectors(np.concatenate([own for own, _ in exact_corners(batch, corners)]))
    return primitive(vectors)


@np.errstate(all="ignore")
def _overlapping(points: Array, radii: Array) -> Array:
    """The balls that each of some projections fails to tell from another, ascending."""
    size, suspects = points.shape[1], np.arange(len(points))
    factors = np.cos(np.arange(1, size * _PROBES + 1) ** 2).reshape(_PROBES, size)
    reach = (
        size * radii + (size + 4) * ROUNDOFF * (np.abs(points).sum(axis=1) + size * radii)
    ) * SAFETY + TINY
    for probe in factors:
        centres, own = points[suspects] @ probe, reach[suspects]
        known = np.isfinite(np.abs(centres) + own)
        lows, highs = np.where(known, centres - own, -np.inf), np.where(known, centres + own, np.inf)
        order = np.argsort(lows)
        meets = np.flatnonzero(lows[order[1:]] <= np.maximum.accumulate(highs[order[:-1]]))
        suspects = suspects[order[np.union1d(meets, meets + 1)]]
    return np.sort(suspects)
